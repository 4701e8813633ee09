//! Ends the process when a consumer's client has deadlocked.
//!
//! When a broker leaves while a partition's leader epoch is being checked, two threads of librdkafka 2.16 can take two locks
//! in opposite orders. The next call on that client never returns, and its thread keeps its tasks' stores. Only the end of
//! the process lets other workers take those over.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

/// A call must outlast this many looks. They are counted and not timed, so a process that was suspended is not ended.
const LOOKS: u32 = 6;
const LOOK_INTERVAL: Duration = Duration::from_secs(5);

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// Counts the starts and ends of one client's calls, so it is odd during one.
#[derive(Default)]
pub struct Calls(Arc<AtomicU64>);

struct Watched {
    count: Weak<AtomicU64>,
    /// The count at the last look, and how many looks before that have seen the same.
    seen: (u64, u32),
}

impl Calls {
    pub fn watched() -> Self {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| _ = thread::Builder::new().name("deadlocks".into()).spawn(keep_watching));
        let calls = Self::default();
        WATCHED.lock().push(Watched::of(&calls));
        calls
    }

    /// Makes a call that waits for no broker.
    #[inline]
    pub fn make<T>(&self, call: impl FnOnce() -> T) -> T {
        struct End<'a>(&'a AtomicU64);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.fetch_add(1, Relaxed);
            }
        }
        self.0.fetch_add(1, Relaxed);
        let _end = End(&self.0);
        call()
    }
}

impl Watched {
    fn of(calls: &Calls) -> Self {
        Self { count: Arc::downgrade(&calls.0), seen: (0, 0) }
    }

    fn is_stuck(&mut self) -> bool {
        let count = self.count.upgrade().map_or(0, |count| count.load(Relaxed));
        self.seen = (count, if count % 2 == 1 && count == self.seen.0 { self.seen.1 + 1 } else { 0 });
        self.seen.1 >= LOOKS
    }
}

fn keep_watching() {
    loop {
        thread::sleep(LOOK_INTERVAL);
        let mut watched = WATCHED.lock();
        watched.retain(|client| client.count.strong_count() > 0);
        if watched.iter_mut().any(Watched::is_stuck) {
            tracing::error!(
                "a Kafka client has deadlocked, so this process ends and others take its work; start it again"
            );
            std::process::abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_call_that_outlasts_all_looks_is_stuck() {
        let calls = Calls::default();
        let mut watched = Watched::of(&calls);
        let mut look = |times: u32| (0..times).filter(|_| watched.is_stuck()).count();
        assert_eq!(look(2 * LOOKS), 0);
        assert_eq!([(); 3].map(|()| calls.make(|| look(LOOKS))), [0; 3]);
        assert_eq!(look(2 * LOOKS), 0);
        assert_eq!(calls.make(|| look(LOOKS + 1)), 1);
    }
}
