//! One librdkafka consumer, with a reader for each partition. It is the simple consumer, which has no group.

use std::collections::BTreeMap;

use rdkafka::bindings::rd_kafka_poll;
use rillway_record::{Offset, TopicPartition};

use super::client::{Client, Cluster, Role};
use super::deadlock::Calls;
use super::partition_reader::PartitionReader;
use crate::{Fetched, LogError, Waker, rules};

/// About what librdkafka allocates for each fetched record, beside its bytes.
pub const BYTES_PER_MESSAGE: usize = 384;

/// What librdkafka fixes when a consumer starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fetching {
    /// The memory for each partition's queue.
    pub prefetch_bytes: usize,
    /// The most compressed bytes in one answer of a broker. It always sends one whole batch.
    pub answer_bytes: usize,
    /// How long a broker may wait for records before it answers.
    pub wait_ms: usize,
}

pub struct Fetcher {
    /// A reader for each assigned partition. They must be dropped before the client, so this field comes first.
    readers: BTreeMap<TopicPartition, PartitionReader>,
    pub client: Client,
    waker: Waker,
    calls: Calls,
}

impl Fetcher {
    pub fn new(cluster: &Cluster, name: &str, fetching: Fetching, waker: Waker) -> Result<Self, LogError> {
        let Fetching { prefetch_bytes, answer_bytes, wait_ms } = fetching;
        let settings = [
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("auto.commit.enable", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", &wait_ms.to_string()),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.error.backoff.ms", "50"),
            ("socket.timeout.ms", "15000"),
            ("queued.min.messages", &(prefetch_bytes / BYTES_PER_MESSAGE).to_string()),
            ("queued.max.messages.kbytes", &(prefetch_bytes >> 10).to_string()),
            // A queue may overshoot by one answer, which grows severalfold when it is unpacked.
            (
                "max.partition.fetch.bytes",
                &(prefetch_bytes / 16).clamp(32 << 10, 1 << 20).min(answer_bytes).to_string(),
            ),
            ("fetch.max.bytes", &answer_bytes.to_string()),
            // This limits nothing that a consumer reads. librdkafka refuses to fetch less, and its buffer for unpacking
            // a batch starts no larger.
            ("message.max.bytes", &answer_bytes.min(1_000_000).to_string()),
        ];
        let client = Client::new(cluster, Role::Consumer, name, &settings)?;
        Ok(Self { readers: BTreeMap::new(), client, waker, calls: Calls::watched() })
    }

    pub fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError> {
        self.unassign(place);
        let reader = self.calls.make(|| PartitionReader::start(&self.client, place, from, self.waker.clone()));
        self.readers.insert(place.clone(), reader.map_err(|fault| fault.offset_error("read", place, from))?);
        Ok(())
    }

    pub fn unassign(&mut self, place: &TopicPartition) {
        self.calls.make(|| drop(self.readers.remove(place)));
    }

    pub fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError> {
        self.calls.make(|| {
            // The main queue only repeats what the log has told, but it must not grow.
            // SAFETY: the client is live.
            unsafe { rd_kafka_poll(self.client.get(), 0) };
            self.readers.get_mut(place).ok_or_else(|| rules::not_assigned(place))?.fetch(&self.client, max_records)
        })
    }

    /// How many messages have been fetched ahead.
    pub fn queued(&self) -> usize {
        self.readers.values().map(PartitionReader::queued).sum()
    }

    /// Closes it on another thread, since that may wait for the network.
    pub fn close(self) {
        _ = std::thread::Builder::new().name("closing".into()).spawn(move || drop(self));
    }
}
