use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rillway_log::*;
use rillway_record::{Offset, Outbox, Partition, RawRecord, RecordBuffer, Route, TopicPartition, time};
use tempfile::TempDir;

pub const DEADLINE: Duration = Duration::from_secs(60);

pub fn brokers() -> String {
    std::env::var("RILLWAY_TEST_BROKERS").expect("RILLWAY_TEST_BROKERS names a broker; see `scripts/kafka`")
}

/// A log, with names that no other test uses.
pub struct Fixture {
    pub log: Box<dyn Log>,
    prefix: String,
    created: Mutex<Vec<String>>,
    _folder: Option<TempDir>,
}

impl Fixture {
    pub fn kafka() -> Self {
        Self::new(KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap(), None)
    }

    pub fn embedded() -> Self {
        let folder = TempDir::new().unwrap();
        Self::new(EmbeddedLog::open(&folder).unwrap(), Some(folder))
    }

    pub fn new(log: impl Log + 'static, folder: Option<TempDir>) -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let prefix = format!("log-{}-{}-{}", time::now(), std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
        Self { log: Box::new(log), prefix, created: Mutex::default(), _folder: folder }
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}-{name}", self.prefix)
    }

    pub fn topic_with(&self, name: &str, partitions: u32, settings: TopicSettings) -> Vec<TopicPartition> {
        let spec = TopicSpec { name: self.name(name), partitions, settings };
        assert_eq!(self.log.create_topic(&spec).unwrap(), Created::New);
        self.created.lock().unwrap().push(spec.name.clone());
        (0..partitions).map(|partition| TopicPartition::new(spec.name.as_str(), Partition(partition))).collect()
    }

    pub fn topic(&self, name: &str, partitions: u32) -> Vec<TopicPartition> {
        self.topic_with(name, partitions, TopicSettings { retention_ms: Some(-1), ..TopicSettings::default() })
    }

    /// The only partition of a new topic.
    pub fn place(&self, name: &str) -> TopicPartition {
        self.topic(name, 1).remove(0)
    }

    pub fn producer(&self) -> Box<dyn Producer> {
        self.log.producer(ProducerOptions { name: "test".into(), transaction: None, buffer_bytes: 0 }).unwrap()
    }

    pub fn try_transactional(&self, id: &str) -> Result<Box<dyn Producer>, LogError> {
        let transaction = Transaction { id: self.name(id), group: self.name("group"), timeout: DEADLINE };
        self.log.producer(ProducerOptions { name: "test".into(), transaction: Some(transaction), buffer_bytes: 0 })
    }

    pub fn transactional(&self, id: &str) -> Box<dyn Producer> {
        self.try_transactional(id).unwrap()
    }

    pub fn write(&self, records: &Outbox) {
        let mut producer = self.producer();
        producer.send(records).unwrap();
        producer.flush().unwrap();
    }

    pub fn committed(&self, place: &TopicPartition) -> Option<Committed> {
        self.log.committed(&self.name("group"), std::slice::from_ref(place)).unwrap().remove(0)
    }

    pub fn bounds(&self, place: &TopicPartition) -> Bounds {
        self.log.bounds(std::slice::from_ref(place)).unwrap()[0]
    }

    pub fn reader(&self, place: &TopicPartition, from: i64) -> Reader {
        let (wake, woken) = mpsc::sync_channel(1);
        let waker = Arc::new(move || _ = wake.try_send(()));
        let mut consumer = self
            .log
            .consumer(ConsumerOptions { name: "test".into(), prefetch_bytes: 0, partitions: 1, waker })
            .unwrap();
        consumer.assign(place, Offset(from)).unwrap();
        Reader { consumer, woken, place: place.clone(), max_records: 1000 }
    }

    /// Every committed record, found the way that a restore finds them.
    pub fn read_all(&self, place: &TopicPartition) -> RecordBuffer {
        let Bounds { start, end } = self.bounds(place);
        self.reader(place, start.0).until(|fetched| fetched.position >= end).unwrap().records
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.created.lock().unwrap().iter().for_each(|topic| self.log.delete_topic(topic).unwrap());
        }
    }
}

/// It fetches again only when woken, so every test that reads also tests the waker.
pub struct Reader {
    pub consumer: Box<dyn Consumer>,
    pub place: TopicPartition,
    pub max_records: usize,
    woken: Receiver<()>,
}

impl Reader {
    /// The first fetch that is `done`, with the records of those before it too.
    pub fn until(&mut self, mut done: impl FnMut(&Fetched) -> bool) -> Result<Fetched, LogError> {
        let deadline = Instant::now() + DEADLINE;
        let mut records = RecordBuffer::default();
        loop {
            let fetched = self.consumer.fetch(&self.place, self.max_records)?;
            assert!(fetched.records.len() <= self.max_records);
            fetched.records.iter().for_each(|(offset, record)| records.push(*offset, record));
            if done(&fetched) {
                return Ok(Fetched { records, ..fetched });
            }
            if fetched.records.is_empty() {
                let woken = self.woken.recv_timeout(deadline.saturating_duration_since(Instant::now()));
                woken.unwrap_or_else(|_| panic!("never woken after {fetched:?}"));
            }
        }
    }

    pub fn until_end(&mut self) -> Fetched {
        self.until(|fetched| fetched.at_end).unwrap()
    }

    pub fn failure(&mut self) -> LogError {
        self.until(|_| false).unwrap_err()
    }
}

/// Records written as `key=value`, `value` or the tombstone `key=`, each stamped with its index plus one.
pub fn outbox(place: &TopicPartition, records: &[&str]) -> Outbox {
    let mut outbox = Outbox::default();
    for (record, timestamp) in records.iter().zip(1..) {
        let (key, value) = record.split_once('=').map_or((None, *record), |(key, value)| (Some(key), value));
        let record = RawRecord::new(key.map(str::as_bytes), (!value.is_empty()).then_some(value.as_bytes()), timestamp);
        outbox.push(&place.topic, Route::To(place.partition), record);
    }
    outbox
}

/// The form that [`outbox`] takes.
pub fn texts(records: &RecordBuffer) -> Vec<String> {
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    let show =
        |record: RawRecord<'_>| record.key.map_or(String::new(), |key| text(Some(key)) + "=") + &text(record.value);
    records.iter().map(|(_, record)| show(record)).collect()
}

pub fn offsets(records: &RecordBuffer) -> Vec<i64> {
    records.iter().map(|(offset, _)| offset.0).collect()
}

pub fn progress(place: &TopicPartition, offset: i64, metadata: &str) -> [(TopicPartition, Committed); 1] {
    [(place.clone(), Committed { offset: Offset(offset), metadata: metadata.into() })]
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, LogError>, words: &str) {
    match outcome.err() {
        Some(LogError::Refused(message)) => assert!(message.contains(words), "{message:?} lacks {words:?}"),
        other => panic!("expected a refusal, and got {other:?}"),
    }
}
