use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rillway::{Listener, Origin, RawRecord, TaskState};

/// Reports on standard error what the worker does.
#[derive(Default)]
pub struct Progress {
    consumed: AtomicU64,
    sent: AtomicU64,
    acknowledged: AtomicU64,
    /// The sum of the three at the last report.
    reported: AtomicU64,
}

impl Listener for Progress {
    fn task_changed(&self, task: &str, state: TaskState) {
        eprintln!("shop: task {task} is {state:?}");
    }

    fn restored(&self, store: &str, partition: u32, remaining: u64) {
        eprintln!("shop: restoring {store}/{partition}, with {remaining} to go");
    }

    fn consumed(&self, _: Origin<'_>, _: &RawRecord<'_>) {
        self.consumed.fetch_add(1, Relaxed);
    }

    fn sent(&self, _: &str, _: &RawRecord<'_>) {
        self.sent.fetch_add(1, Relaxed);
    }

    fn acknowledged(&self, _: &str, records: u64) {
        self.acknowledged.fetch_add(records, Relaxed);
    }

    fn committed(&self, _: Origin<'_>) {
        let [consumed, sent, acknowledged] = [&self.consumed, &self.sent, &self.acknowledged].map(|n| n.load(Relaxed));
        let sum = consumed + sent + acknowledged;
        if self.reported.fetch_max(sum, Relaxed) < sum {
            eprintln!("shop: committed, with {consumed} consumed, {sent} sent and {acknowledged} acknowledged");
        }
    }
}
