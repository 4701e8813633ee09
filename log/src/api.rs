//! The traits through which the rest of Rillway uses a log, and the types of their calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rillway_record::{Offset, Outbox, RawRecord, RecordBuffer, Route, TopicPartition, time};
use serde::{Deserialize, Serialize};

use crate::LogError;

/// A consumer or producer that has been idle for this long may let go of its connections and threads.
pub const REST_AFTER: Duration = Duration::from_secs(10);

/// Topics, offsets and transactions. Every call may block, for a bounded time.
pub trait Log: Send + Sync {
    /// Every topic but the log's own, with its partition count.
    fn topics(&self) -> Result<BTreeMap<String, u32>, LogError>;

    /// Fails if the log does not answer within a few seconds. It costs next to nothing.
    fn reach(&self) -> Result<(), LogError> {
        Ok(())
    }

    /// Creates a topic, and returns when it can be written to and read.
    fn create_topic(&self, spec: &TopicSpec) -> Result<Created, LogError>;

    /// A topic's id and partition count. It is never cached, so it tells of a topic that has grown or was made anew.
    fn topic_shape(&self, topic: &str) -> Result<TopicShape, LogError>;

    /// A topic's settings in force, defaults included.
    fn topic_settings(&self, topic: &str) -> Result<TopicSettings, LogError>;

    /// Deletes a topic, and returns when the name is free. Deleting a missing topic succeeds.
    fn delete_topic(&self, topic: &str) -> Result<(), LogError>;

    /// The start and end offsets of each of `places`, in order.
    fn bounds(&self, places: &[TopicPartition]) -> Result<Vec<Bounds>, LogError>;

    /// The first offset whose timestamp is `timestamp` or later, or else the end.
    fn offset_at(&self, place: &TopicPartition, timestamp: i64) -> Result<Offset, LogError>;

    /// Deletes the records below each offset.
    fn delete_before(&self, offsets: &[(TopicPartition, Offset)]) -> Result<(), LogError>;

    /// The group's committed offset for each of `places`, in order. It waits for open transactions that hold one.
    /// Partitions that are not committed together may be read at different moments.
    fn committed(&self, group: &str, places: &[TopicPartition]) -> Result<Vec<Option<Committed>>, LogError>;

    /// Forgets a group's offsets. Deleting a missing group succeeds.
    fn delete_group(&self, group: &str) -> Result<(), LogError>;

    fn consumer(&self, options: ConsumerOptions) -> Result<Box<dyn Consumer>, LogError>;

    /// Opens a producer. A transactional one is initialised by the time this returns.
    fn producer(&self, options: ProducerOptions) -> Result<Box<dyn Producer>, LogError>;

    /// Fences a producer. After `Ok`, the one with this id has no open transaction and can never commit another.
    fn fence(&self, transactional_id: &str) -> Result<(), LogError>;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSpec {
    pub name: String,
    pub partitions: u32,
    pub settings: TopicSettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TopicShape {
    pub partitions: u32,
    /// The topic's id. A later topic of the same name has another. Brokers before Kafka 2.8 give 0.
    pub id: u128,
}

/// A topic's configuration. `None` leaves a setting to the log's default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSettings {
    pub cleanup: Option<Cleanup>,
    /// -1 keeps records for ever.
    pub retention_ms: Option<i64>,
    /// For each partition; -1 is no limit.
    pub retention_bytes: Option<i64>,
    pub replication: Option<u16>,
    /// Further Kafka topic settings, by Kafka's names. The embedded log acts only on `delete.retention.ms`.
    pub other: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cleanup {
    Delete,
    Compact,
    CompactAndDelete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Created {
    New,
    AlreadyThere,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    /// The offset past everything written, open transactions included: a consumer whose position has reached it has
    /// seen every commit that had returned.
    pub end: Offset,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committed {
    /// The next offset to read.
    pub offset: Offset,
    pub metadata: String,
}

/// Tells a consumer's owner that records have arrived. It is called from any thread, must return at once, and must not
/// call the log.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub struct ConsumerOptions {
    /// Identifies the client in the broker's logs.
    pub name: String,
    /// Roughly the most memory that each assigned partition takes for records fetched ahead.
    pub prefetch_bytes: usize,
    /// The most partitions that it is likely to be assigned.
    pub partitions: usize,
    /// Called when a fetch that last gave no records may now give something new.
    pub waker: Waker,
}

/// Reads committed records of the partitions that it is assigned. Its calls never wait for the network, so a thread
/// that runs tasks may make them; dropping it may wait.
pub trait Consumer: Send {
    /// Starts reading at `from`. Assigning an assigned partition starts it afresh.
    fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError>;

    fn unassign(&mut self, place: &TopicPartition) -> Result<(), LogError>;

    /// What has arrived: at most `max_records`, and not much over 1 MiB. A partition that is not
    /// fetched from holds back no other. An outage is not an error; see [`Consumer::trouble`].
    fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError>;

    /// Changes [`ConsumerOptions::prefetch_bytes`], now that it has so many partitions. It may take effect only once that
    /// makes a difference.
    fn limit_prefetch(&mut self, _bytes: usize, _partitions: usize) {}

    /// Why nothing can arrive at present, if that is so.
    fn trouble(&mut self) -> Option<String>;

    /// How often it has refreshed its topics' metadata. After that, Kafka's client may read on at its offset in a new
    /// topic of the same name, without an error. A consumer that never does so gives 0.
    fn lookups(&self) -> u64 {
        0
    }
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub records: RecordBuffer,
    /// The next offset to read after `records`. It passes transaction markers, aborted records
    /// and gaps left by compaction.
    pub position: Offset,
    /// The partition's end as last heard, for showing lag.
    pub end: Option<Offset>,
    /// No committed record is known to follow. False until the log has answered once.
    pub at_end: bool,
    /// At the end, and the topic will never get another record. Kafka never says so.
    pub closed: bool,
}

pub struct ProducerOptions {
    /// Identifies the client in the broker's logs.
    pub name: String,
    pub transaction: Option<Transaction>,
    /// Roughly the most memory for records that are not yet acknowledged.
    pub buffer_bytes: usize,
}

pub struct Transaction {
    pub id: String,
    /// The consumer group whose offsets it commits.
    pub group: String,
    pub timeout: Duration,
}

/// Writes records in order and without repeats. Dropping it commits nothing.
pub trait Producer: Send {
    /// Queues the records, and waits only while the buffer is full. A transactional producer
    /// opens a transaction if it has none. A missing topic is an error, and is never created.
    fn send(&mut self, records: &Outbox) -> Result<(), LogError>;

    /// As [`Producer::send`], for bare keys and values that go to one partition, as a changelog's do. They get no headers,
    /// and the present as their timestamp. Kafka's client takes such records together, at much less cost.
    fn send_rows(&mut self, place: &TopicPartition, rows: &RecordBuffer) -> Result<(), LogError> {
        // So that many rows are not held twice.
        const PART_BYTES: usize = 64 << 10;
        let (mut part, now) = (Outbox::default(), time::now());
        for (_, RawRecord { key, value, .. }) in rows.iter() {
            part.push(&place.topic, Route::To(place.partition), RawRecord::new(key, value, now));
            if part.footprint() > PART_BYTES {
                self.send(&std::mem::take(&mut part))?;
            }
        }
        self.send(&part)
    }

    /// Waits until the log has acknowledged everything sent.
    fn flush(&mut self) -> Result<(), LogError>;

    /// Commits what was sent together with `offsets`. Only for a transactional producer.
    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError>;

    /// After a flush or commit, the offset past the last record that this producer wrote there, if
    /// the broker told it.
    fn written(&self, place: &TopicPartition) -> Option<Offset>;

    /// Lets go of its connections and threads until it next writes, unless a transaction is open. A fence still holds.
    fn rest(&mut self) -> Result<(), LogError> {
        Ok(())
    }
}
