//! The worker's one memory budget, `--memory`.
//!
//! A quarter each goes to RocksDB, to decoded rows, and to records fetched ahead. An eighth each goes to bulk loads and
//! to output. Runners share their parts equally, and one that has used its share commits early or pauses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rillway_state::DiskBudget;

/// Divides a worker's memory among its uses, and each use among the runners that exist.
pub(crate) struct Budget {
    total: usize,
    runners: AtomicUsize,
    /// The quarter for RocksDB's blocks and memtables.
    pub disk: DiskBudget,
}

/// One runner's part of the budget. It shrinks as runners are added.
pub(crate) struct Share(Arc<Budget>);

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        let total = total as usize;
        Arc::new(Self { total, runners: AtomicUsize::new(0), disk: DiskBudget::new(total / 4) })
    }

    pub fn total(&self) -> u64 {
        self.total as u64
    }

    pub fn share(self: &Arc<Self>) -> Share {
        self.runners.fetch_add(1, Relaxed);
        Share(self.clone())
    }

    /// The bytes of changelog records that one restore thread may sort and load at once.
    pub fn bulk_load(&self) -> usize {
        self.total / 8 / self.runners.load(Relaxed).max(1)
    }

    /// The bytes that a consumer may fetch ahead, for each of this many partitions.
    pub fn prefetch(&self, partitions: usize) -> usize {
        self.total / 8 / partitions.max(4)
    }

    /// As [`Budget::prefetch`], for a task's input. A longer queue only falls out of the processor's cache.
    pub fn input_prefetch(&self, partitions: usize) -> usize {
        self.prefetch(partitions).min(2 << 20)
    }
}

impl Share {
    fn of(&self, bytes: usize) -> usize {
        bytes / self.0.runners.load(Relaxed).max(1)
    }

    /// The bytes for decoded rows, committed or not.
    pub fn rows(&self) -> usize {
        self.of(self.0.total / 4)
    }

    /// The part of [`Share::rows`] that may await a commit. `cache` is the application's setting.
    pub fn uncommitted(&self, cache: u64) -> usize {
        let most = self.0.total / 8;
        self.of(if cache == 0 { most } else { most.min(cache as usize) })
    }

    /// The bytes for output that awaits the writer. A producer's own buffer takes as much again.
    pub fn output(&self) -> usize {
        self.of(self.0.total / 16)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.runners.fetch_sub(1, Relaxed);
    }
}
