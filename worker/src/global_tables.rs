//! The state of an application's global tables, which one restore thread writes and all its tasks read.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::Thread;

use parking_lot::Mutex;
use rillway_engine::runtime::Figures;

#[derive(Default)]
pub(crate) struct Globals {
    pub loaded: AtomicBool,
    /// Rises after each change, so that tasks know to forget what they have cached.
    pub revision: AtomicU64,
    pub trouble: Mutex<Option<String>>,
    /// The trouble is a record that cannot be read, under `on_error: fail`.
    pub failed: AtomicBool,
    pub figures: Mutex<Figures>,
    pub stopped: AtomicBool,
    pub thread: OnceLock<Thread>,
}

impl Globals {
    /// Stops the thread, which frees the backends for the next version.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.thread.get().inspect(|thread| thread.unpark());
    }

    /// The tables' revision, or `None` until they hold all that their topics held when loading began.
    pub fn revision(&self) -> Option<u64> {
        self.loaded.load(SeqCst).then(|| self.revision.load(SeqCst))
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }
}
