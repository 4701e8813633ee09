//! The benchmark's own Kafka clients, which share no code with the product's.

use std::collections::HashMap;
use std::pin::pin;
use std::task::{Context as TaskContext, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::workloads::script::Record;

pub const PARTITIONS: i32 = 4;
pub const COMPRESSION: &str = "lz4";

/// How long anything may go without progress.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Broker {
    pub address: String,
    pub pid: Option<u32>,
    admin: AdminClient<DefaultClientContext>,
}

pub fn client_config(address: &str) -> ClientConfig {
    ClientConfig::from_iter([("bootstrap.servers".into(), address.into())])
}

impl Broker {
    pub fn connect(address: &str, pid: Option<u32>) -> Result<Self> {
        let admin: AdminClient<_> = client_config(address).create()?;
        let answer = admin.inner().fetch_metadata(None, Duration::from_secs(5));
        answer.with_context(|| format!("cannot reach Kafka at {address}"))?;
        Ok(Self { address: address.into(), pid, admin })
    }

    pub fn create_topic(&self, name: &str) -> Result<()> {
        self.create_topic_with(name, PARTITIONS, false)
    }

    pub fn create_topic_with(&self, name: &str, partitions: i32, compacted: bool) -> Result<()> {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1))
            .set("cleanup.policy", if compacted { "compact" } else { "delete" });
        for outcome in block_on(self.admin.create_topics([&topic], &AdminOptions::new()))? {
            outcome.map_err(|(name, code)| anyhow!("cannot create topic {name}: {code}"))?;
        }
        wait_until(&format!("leaders for {name}"), || {
            // Asked for offsets alone, the client would go on believing an early "no such topic".
            let metadata = self.admin.inner().fetch_metadata(Some(name), TIMEOUT)?;
            let has_leader = |partition| self.admin.inner().fetch_watermarks(name, partition, TIMEOUT).is_ok();
            Ok(metadata.topics().iter().all(|topic| topic.error().is_none()) && (0..partitions).all(has_leader))
        })
    }

    pub fn delete_topics(&self, prefix: &str) -> Result<()> {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT)?;
        let names = metadata.topics().iter().map(|topic| topic.name()).filter(|name| name.starts_with(prefix));
        for outcome in block_on(self.admin.delete_topics(&names.collect::<Vec<_>>(), &AdminOptions::new()))? {
            outcome.map_err(|(name, code)| anyhow!("cannot delete topic {name}: {code}"))?;
        }
        Ok(())
    }

    pub fn progress(&self, group: &str, partitions: i32) -> Result<Progress> {
        let consumer = client_config(&self.address)
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .create()?;
        Ok(Progress { consumer, partitions, ends: HashMap::new() })
    }

    pub fn writer(&self, topics: Vec<String>, partitions: i32) -> Result<Writer> {
        let producer: BaseProducer = client_config(&self.address)
            .set("transactional.id", &topics[0])
            .set("partitioner", "murmur2_random")
            .set("transaction.timeout.ms", "900000")
            .set("compression.type", COMPRESSION)
            .set("linger.ms", "20")
            .create()?;
        producer.init_transactions(TIMEOUT)?;
        producer.begin_transaction()?;
        Ok(Writer { producer, dealt: vec![0; topics.len()], topics, partitions })
    }

    /// Keys go to the partitions that Java's producer picks, and records are seen at once.
    pub fn keyed_writer(&self, topic: &str) -> Result<KeyedWriter> {
        self.lingering_writer(topic, "5")
    }

    /// The same, for measuring delays.
    pub fn prompt_writer(&self, topic: &str) -> Result<KeyedWriter> {
        self.lingering_writer(topic, "1")
    }

    fn lingering_writer(&self, topic: &str, linger_ms: &str) -> Result<KeyedWriter> {
        let producer = client_config(&self.address)
            .set("linger.ms", linger_ms)
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("compression.type", COMPRESSION)
            .create()?;
        Ok(KeyedWriter { producer, topic: topic.into() })
    }

    pub fn reader(&self, topic: &str) -> Result<Reader> {
        self.reader_of(topic, PARTITIONS)
    }

    pub fn reader_of(&self, topic: &str, partitions: i32) -> Result<Reader> {
        let consumer: BaseConsumer = client_config(&self.address)
            .set("group.id", format!("{topic}-reader"))
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            // Records that were deleted unread must fail the run.
            .set("auto.offset.reset", "error")
            .set("fetch.wait.max.ms", "20")
            .set("fetch.queue.backoff.ms", "5")
            .create()?;
        consumer.assign(&places(&[topic], partitions, Offset::Offset(0))?)?;
        Ok(Reader { consumer, topic: topic.into(), positions: vec![0; partitions as usize] })
    }
}

pub fn places(topics: &[impl AsRef<str>], partitions: i32, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for topic in topics {
        (0..partitions).try_for_each(|partition| list.add_partition_offset(topic.as_ref(), partition, offset))?;
    }
    Ok(list)
}

/// Follows an application by offsets alone, which costs next to nothing.
pub struct Progress {
    consumer: BaseConsumer,
    partitions: i32,
    ends: HashMap<String, i64>,
}

impl Progress {
    /// Whether more of `topic` is committed than at the last call.
    pub fn has_grown(&mut self, topic: &str) -> Result<bool> {
        let end = self.stable_ends(&[topic])?.iter().sum();
        Ok(self.ends.insert(topic.into(), end).unwrap_or(0) < end)
    }

    /// Whether the group has committed all records of `topics`, each of which ends in a marker.
    pub fn has_consumed(&self, topics: &[String]) -> Result<bool> {
        let committed = self.consumer.committed_offsets(places(topics, self.partitions, Offset::Invalid)?, TIMEOUT)?;
        Ok(offsets(&committed).iter().zip(self.stable_ends(topics)?).all(|(committed, end)| *committed >= end - 1))
    }

    fn stable_ends(&self, topics: &[impl AsRef<str>]) -> Result<Vec<i64>> {
        Ok(offsets(&self.consumer.offsets_for_times(places(topics, self.partitions, Offset::End)?, TIMEOUT)?))
    }
}

fn offsets(list: &TopicPartitionList) -> Vec<i64> {
    list.elements().iter().map(|entry| entry.offset().to_raw().unwrap_or(0).max(0)).collect()
}

/// Writes records that nobody sees until they are released.
pub struct Writer {
    producer: BaseProducer,
    topics: Vec<String>,
    partitions: i32,
    /// For each topic, the partition of its last record.
    dealt: Vec<i32>,
}

impl Writer {
    pub fn send(&mut self, record: &Record<'_>) -> Result<()> {
        let sent = BaseRecord::to(&self.topics[record.topic]).payload(record.value).timestamp(record.timestamp);
        let dealt = &mut self.dealt[record.topic];
        *dealt = (*dealt + 1) % self.partitions;
        enqueue(&self.producer, if record.key.is_empty() { sent.partition(*dealt) } else { sent.key(record.key) })
    }

    pub fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(TIMEOUT)?)
    }

    /// Fails if any record was not written.
    pub fn release(&self) -> Result<()> {
        self.producer.commit_transaction(TIMEOUT)?;
        Ok(self.producer.begin_transaction()?)
    }
}

pub struct KeyedWriter {
    producer: BaseProducer,
    topic: String,
}

impl KeyedWriter {
    pub fn send(&self, key: &[u8], value: &[u8]) -> Result<()> {
        enqueue(&self.producer, BaseRecord::to(&self.topic).key(key).payload(value))
    }

    /// Waits until the record after `sent` is due, at `rate` records a second since `began`.
    pub fn pace(&self, began: Instant, sent: usize, rate: u32) {
        while began.elapsed() < Duration::from_secs(sent as u64) / rate {
            self.pause(Duration::from_millis(1));
        }
    }

    /// Waits, and meanwhile frees the queue of what has been delivered.
    pub fn pause(&self, time: Duration) {
        std::thread::sleep(time);
        // Each call takes one batch's report. One that waited would spin for its last millisecond.
        (0..4 * PARTITIONS).for_each(|_| self.producer.poll(Duration::ZERO));
    }

    pub fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(TIMEOUT)?)
    }
}

fn enqueue(producer: &BaseProducer, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
    while let Err((error, returned)) = producer.send(record) {
        ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), "cannot write the input: {error}");
        producer.poll(Duration::from_millis(2));
        record = returned;
    }
    Ok(())
}

/// Reads a topic's committed records.
pub struct Reader {
    consumer: BaseConsumer,
    topic: String,
    positions: Vec<i64>,
}

impl Reader {
    /// Hands a key and a value to `take`, for each record that has arrived.
    pub fn read_some(&mut self, mut take: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        while let Some(message) = self.consumer.poll(Duration::ZERO) {
            match message {
                Ok(message) => take(message.key().unwrap_or_default(), message.payload().unwrap_or_default())?,
                Err(error) => bail!("cannot read {}: {error}", self.topic),
            }
        }
        for entry in self.consumer.position()?.elements() {
            if let Offset::Offset(position) = entry.offset() {
                self.positions[entry.partition() as usize] = position;
            }
        }
        Ok(())
    }

    /// Hands a partition, a key and a value to `take`, as soon as one record arrives.
    pub fn read_one(&self, wait: Duration, take: impl FnOnce(usize, &[u8], &[u8]) -> Result<()>) -> Result<()> {
        let Some(message) = self.consumer.poll(wait) else { return Ok(()) };
        let message = message.with_context(|| format!("cannot read {}", self.topic))?;
        take(message.partition() as usize, message.key().unwrap_or_default(), message.payload().unwrap_or_default())
    }

    pub fn read_to_end(&mut self, mut take: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let end = |partition| Ok(self.consumer.fetch_watermarks(&self.topic, partition, TIMEOUT)?.1);
        let ends = (0..self.positions.len() as i32).map(end).collect::<Result<Vec<_>>>()?;
        wait_for_progress("the output to be read", ends.iter().sum::<i64>() as u64, || {
            self.read_some(&mut take)?;
            Ok(self.positions.iter().zip(&ends).map(|(position, end)| *position.min(end) as u64).sum())
        })
    }
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for_progress(what, 1, || condition().map(u64::from))
}

/// Waits for as long as `progress` keeps moving towards `goal`.
pub fn wait_for_progress(what: &str, goal: u64, mut progress: impl FnMut() -> Result<u64>) -> Result<()> {
    let (mut best, mut since) = (0, Instant::now());
    loop {
        match progress()? {
            reached if reached >= goal => return Ok(()),
            reached if reached > best => (best, since) = (reached, Instant::now()),
            _ => ensure!(since.elapsed() < TIMEOUT, "gave up waiting for {what}, at {best} of {goal}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The admin client answers on its own thread, within its own time limit.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(outcome) = future.as_mut().poll(&mut TaskContext::from_waker(Waker::noop())) {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
