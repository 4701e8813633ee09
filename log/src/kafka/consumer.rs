use std::collections::BTreeMap;

use rdkafka::bindings::rd_kafka_poll;
use rillway_record::{Offset, TopicPartition};

use super::client::{Client, Cluster, Role};
use super::partition_reader::PartitionReader;
use crate::{Consumer, ConsumerOptions, Fetched, LogError, Waker, rules};

/// About what librdkafka allocates for each fetched record, beside its bytes.
const BYTES_PER_MESSAGE: usize = 384;

/// Reads through librdkafka's simple consumer, which has a queue for each partition and no group.
pub struct KafkaConsumer {
    /// A reader for each assigned partition. They must be dropped before the client, so this field comes first.
    readers: BTreeMap<TopicPartition, PartitionReader>,
    client: Client,
    waker: Waker,
}

impl KafkaConsumer {
    pub fn new(cluster: &Cluster, options: ConsumerOptions) -> Result<Self, LogError> {
        let prefetch = options.prefetch_bytes.clamp(256 << 10, 256 << 20);
        // librdkafka refuses to start a consumer that fetches less than the largest message.
        let fetch_bytes = cluster.config.number("message.max.bytes").unwrap_or(0).max(16 << 20);
        let settings = [
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("auto.commit.enable", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            // A broker has one fetch outstanding. A partition that was just assigned, or whose
            // queue was full, waits this long behind the idle ones. But each fetch names every
            // partition, so asking often for many is costly at rest.
            ("fetch.wait.max.ms", &options.partitions.clamp(10, 30).to_string()),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.error.backoff.ms", "50"),
            ("socket.timeout.ms", "15000"),
            ("queued.min.messages", &(prefetch / BYTES_PER_MESSAGE).to_string()),
            ("queued.max.messages.kbytes", &(prefetch >> 10).to_string()),
            // A queue may overshoot by one answer, which grows severalfold when it is unpacked.
            ("max.partition.fetch.bytes", &(prefetch / 16).clamp(32 << 10, 1 << 20).to_string()),
            ("fetch.max.bytes", &fetch_bytes.to_string()),
        ];
        let client = Client::new(cluster, Role::Consumer, &options.name, &settings)?;
        Ok(Self { readers: BTreeMap::new(), client, waker: options.waker })
    }
}

impl Consumer for KafkaConsumer {
    fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError> {
        self.readers.remove(place);
        rules::check_offset(place, from)?;
        let reader = PartitionReader::start(&self.client, place, from, self.waker.clone());
        self.readers.insert(place.clone(), reader.map_err(|fault| fault.offset_error("read", place, from))?);
        Ok(())
    }

    fn unassign(&mut self, place: &TopicPartition) -> Result<(), LogError> {
        self.readers.remove(place);
        Ok(())
    }

    fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError> {
        // The main queue only repeats what the log has told, but it must not grow.
        // SAFETY: the client is live.
        unsafe { rd_kafka_poll(self.client.get(), 0) };
        self.readers.get_mut(place).ok_or_else(|| rules::not_assigned(place))?.fetch(&self.client, max_records)
    }

    fn trouble(&mut self) -> Option<String> {
        let connection_error = self.client.health.connection_error().filter(|_| !self.readers.is_empty())?;
        Some(format!("cannot read from Kafka: {connection_error}"))
    }

    fn lookups(&self) -> u64 {
        self.client.health.lookups()
    }
}
