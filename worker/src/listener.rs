use rillway_record::{Offset, Partition, RawRecord};

/// Hears what a worker does for one application.
///
/// Calls come from several threads, in the path of the records, so they should return quickly.
/// A panic in one is logged, and changes nothing else.
pub trait Listener: Send + Sync {
    /// A task has entered another state on this worker.
    fn task_changed(&self, _task: &str, _state: TaskState) {}

    /// More of a store's changelog was read, and `remaining` offsets are still to read.
    fn restored(&self, _store: &str, _partition: Partition, _remaining: u64) {}

    /// A record was fetched from one of the user's topics. After a failure it may be fetched again.
    fn consumed(&self, _topic: &str, _partition: Partition, _offset: Offset, _record: RawRecord<'_>) {}

    /// A record for one of the user's topics was handed to the producer.
    fn sent(&self, _topic: &str, _record: RawRecord<'_>) {}

    /// The log has acknowledged this many more records that were sent to the topic.
    fn acknowledged(&self, _topic: &str, _records: u64) {}

    /// Everything before `next` in this input partition is processed and committed.
    fn committed(&self, _topic: &str, _partition: Partition, _next: Offset) {}
}

/// What a worker is doing with a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// It follows the changelogs, ready to take over.
    Standby,
    /// It owns the task, and reads the rest of the changelogs.
    Restoring,
    /// It processes records.
    Running,
    /// It has stopped at a record that cannot be processed.
    Failed,
    /// It no longer has the task.
    Stopped,
}
