//! The worker's one memory budget, `--memory`.
//!
//! After a reserve, a quarter each goes to RocksDB, to decoded rows, and to records fetched ahead. An eighth each goes to
//! bulk loads and to output. Busy runners share their parts equally, and one that has used its share commits early or
//! pauses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rillway_state::DiskBudget;

/// However large the budget is, more than this in one commit, bulk load or queue of output would only delay others.
const MOST_AT_ONCE: usize = 128 << 20;
const MOST_OUTPUT: usize = 32 << 20;
/// What is kept for the allocator's spare pages and the libraries' own buffers, unless that is over a third of all.
const RESERVE: usize = 16 << 20;

/// Divides a worker's memory among its uses, and each use among the runners that exist.
pub(crate) struct Budget {
    /// The bytes without the reserve.
    total: usize,
    reserve: usize,
    runners: AtomicUsize,
    /// The runners that do not [rest](Share::set_resting).
    busy_runners: AtomicUsize,
    /// The bytes that all runners hold in rows and output.
    held: AtomicUsize,
    /// The quarter for RocksDB's blocks and memtables.
    pub disk: DiskBudget,
}

/// One runner's part of the budget. It shrinks as runners are added.
pub(crate) struct Share {
    budget: Arc<Budget>,
    rests: bool,
    held: usize,
}

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        let reserve = RESERVE.min(total as usize / 3);
        let total = total as usize - reserve;
        Arc::new(Self {
            total,
            reserve,
            runners: 0.into(),
            busy_runners: 0.into(),
            held: 0.into(),
            disk: DiskBudget::new(total / 4),
        })
    }

    pub fn total(&self) -> u64 {
        (self.total + self.reserve) as u64
    }

    /// The bytes in stores and in output that awaits the log. What Kafka's clients have fetched ahead is not known.
    pub fn used(&self) -> u64 {
        (self.held.load(Relaxed) + self.disk.used()) as u64
    }

    pub fn share(self: &Arc<Self>) -> Share {
        self.runners.fetch_add(1, Relaxed);
        self.busy_runners.fetch_add(1, Relaxed);
        Share { budget: self.clone(), rests: false, held: 0 }
    }

    fn for_each_runner(&self, bytes: usize) -> usize {
        bytes / self.busy_runners.load(Relaxed).max(1)
    }

    /// The bytes of changelog records that one restore thread may sort and load at once.
    pub fn bulk_load(&self) -> usize {
        self.for_each_runner(self.total / 8).min(MOST_AT_ONCE)
    }

    /// The bytes that a runner's consumer may fetch ahead, for each of this many partitions.
    pub fn prefetch(&self, partitions: usize) -> usize {
        (self.for_each_runner(self.total / 8) / partitions.max(2)).min(MOST_OUTPUT)
    }

    /// As [`Budget::prefetch`], for a task's input. A longer queue only falls out of the processor's cache.
    pub fn input_prefetch(&self, partitions: usize) -> usize {
        self.prefetch(partitions).min(2 << 20)
    }
}

impl Share {
    /// Leaves the runner's part to the others while it has no work, and says whether that is a change.
    pub fn set_resting(&mut self, rests: bool) -> bool {
        match (std::mem::replace(&mut self.rests, rests), rests) {
            (false, true) => _ = self.budget.busy_runners.fetch_sub(1, Relaxed),
            (true, false) => _ = self.budget.busy_runners.fetch_add(1, Relaxed),
            _ => return false,
        }
        true
    }

    /// Says how many bytes the runner now holds in rows and output.
    pub fn set_held(&mut self, bytes: usize) {
        // Atomic additions wrap, so this also takes away.
        self.budget.held.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.held, bytes)), Relaxed);
    }

    /// The bytes for decoded rows, committed or not.
    pub fn rows(&self) -> usize {
        let Budget { total, runners, .. } = &*self.budget;
        if self.rests { total / 32 / runners.load(Relaxed).max(1) } else { self.budget.for_each_runner(total / 4) }
    }

    /// The part of [`Share::rows`] that may await a commit. `cache` is the application's setting.
    pub fn uncommitted(&self, cache: u64) -> usize {
        let most = self.budget.total / 8;
        self.budget.for_each_runner(if cache == 0 { most } else { most.min(cache as usize) }).min(MOST_AT_ONCE)
    }

    /// The bytes for output that awaits the writer. A producer's own buffer takes as much again.
    pub fn output(&self) -> usize {
        self.budget.for_each_runner(self.budget.total / 16).min(MOST_OUTPUT)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set_resting(true);
        self.set_held(0);
        self.budget.runners.fetch_sub(1, Relaxed);
    }
}
