use std::sync::Arc;

use rillway_record::{Offset, Partition};
pub use rillway_worker::TaskState;

use super::record::{Headers, Origin, RawRecord};

/// Hears what a worker does for one application. Set it with [`Config::listener`](crate::Config::listener).
///
/// Calls come from several threads, in the path of the records, so they should return quickly.
/// A panic in one is logged, and changes nothing else. The [`TestDriver`](crate::TestDriver) has
/// no worker, and makes no calls.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// struct Progress;
///
/// impl Listener for Progress {
///     fn restored(&self, store: &str, partition: u32, remaining: u64) {
///         eprintln!("{store}/{partition}: {remaining} offsets to go");
///     }
/// }
///
/// builder.stream::<String, i64>("in").group_by_key().count("counts").to("out");
/// builder.build(&Config::new("counting", "1").listener(Progress))?;
/// # Fallible::Ok(())
/// ```
pub trait Listener: Send + Sync {
    /// A task has entered another state on this worker.
    fn task_changed(&self, _task: &str, _state: TaskState) {}

    /// More of a store's changelog was read, and this many offsets are still to read.
    fn restored(&self, _store: &str, _partition: u32, _remaining: u64) {}

    /// A record was fetched from one of your topics. After a failure it may be fetched again.
    fn consumed(&self, _origin: Origin<'_>, _record: &RawRecord<'_>) {}

    /// A record for one of your topics was handed to the producer.
    fn sent(&self, _topic: &str, _record: &RawRecord<'_>) {}

    /// The log has acknowledged this many more records that were sent to the topic.
    fn acknowledged(&self, _topic: &str, _records: u64) {}

    /// Everything before this offset of an input partition is processed and committed.
    fn committed(&self, _next: Origin<'_>) {}
}

/// Keeps the runtime's own types out of the public trait.
pub(super) struct Relay(pub Arc<dyn Listener>);

fn public(record: rillway_record::RawRecord<'_>) -> RawRecord<'_> {
    let rillway_record::RawRecord { key, value, timestamp, headers } = record;
    RawRecord { key, value, timestamp, headers: Headers(headers.clone()) }
}

impl rillway_worker::Listener for Relay {
    fn task_changed(&self, task: &str, state: TaskState) {
        self.0.task_changed(task, state);
    }

    fn restored(&self, store: &str, partition: Partition, remaining: u64) {
        self.0.restored(store, partition.0, remaining);
    }

    fn consumed(&self, topic: &str, partition: Partition, offset: Offset, record: rillway_record::RawRecord<'_>) {
        self.0.consumed(Origin { topic, partition: partition.0, offset: offset.0 }, &public(record));
    }

    fn sent(&self, topic: &str, record: rillway_record::RawRecord<'_>) {
        self.0.sent(topic, &public(record));
    }

    fn acknowledged(&self, topic: &str, records: u64) {
        self.0.acknowledged(topic, records);
    }

    fn committed(&self, topic: &str, partition: Partition, next: Offset) {
        self.0.committed(Origin { topic, partition: partition.0, offset: next.0 });
    }
}
