//! The state of an application's global tables, which one restore thread writes and all its tasks read.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::Thread;

use parking_lot::Mutex;
use rillway_engine::runtime::Figures;
use rillway_proto::figures::RecordFailure;

/// Each goes with every report of a task.
const KEPT_FAILURES: usize = 5;

#[derive(Default)]
pub(crate) struct Globals {
    pub loaded: AtomicBool,
    /// Rises after each change, so that tasks know to forget what they have cached.
    pub revision: AtomicU64,
    pub trouble: Mutex<Option<String>>,
    /// The record that cannot be read, if that is the trouble, under `on_error: fail`.
    pub stopped_by: Mutex<Option<RecordFailure>>,
    /// The last few records that were skipped, the latest last.
    pub skipped: Mutex<Vec<RecordFailure>>,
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
        self.stopped_by.lock().is_some()
    }

    pub fn note_skipped(&self, records: impl DoubleEndedIterator<Item = RecordFailure>) {
        let mut skipped = self.skipped.lock();
        skipped.extend(Vec::from_iter(records.rev().take(KEPT_FAILURES)).into_iter().rev());
        let excess = skipped.len().saturating_sub(KEPT_FAILURES);
        skipped.drain(..excess);
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }
}
