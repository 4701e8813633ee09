//! An application that counts by key, whose every committed update is checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_log::{Log, Producer, ProducerOptions, TopicSettings};
use rillway_record::{Outbox, RawRecord, Route, time};

use crate::chaos::reader::{Reader, places};
use crate::chaos::rig::Rig;
use crate::harness::eventually;

pub struct Counter {
    pub name: &'static str,
    input: Arc<str>,
    producer: Box<dyn Producer>,
    reader: Option<Reader>,
    /// By key: how many were sent, and how many have come out.
    counts: BTreeMap<String, (u64, u64)>,
}

pub fn keys(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("key-{number}"))
}

impl Counter {
    /// It reads `NAME-in` and writes `NAME-out`. Its store `counts` also keeps each key's last value.
    pub fn submit(rig: &Rig, name: &'static str, partitions: u32, standbys: u32) -> Self {
        rig.create(&format!("{name}-in"), partitions, TopicSettings::default());
        rig.submit(&format!(
            "
application: {name}
guarantee: exactly_once
cache: 0
standbys: {standbys}
sources:
  values: {{stream: {name}-in}}
pipelines:
  counting:
    from: values
    steps:
      - group_by_key
      - aggregate: {{store: counts, fields: {{count: count(*), last: last(value)}}}}
      - to_stream
      - map_values: value.count
    to: {name}-out
"
        ));
        Self::feeding(rig, name)
    }

    /// For an application that the caller submits.
    pub fn feeding(rig: &Rig, name: &'static str) -> Self {
        let producer = rig.log.producer(ProducerOptions { name: "test".into(), transaction: None, buffer_bytes: 0 });
        let input = rig.name(&format!("{name}-in")).into();
        Self { name, input, producer: producer.unwrap(), reader: None, counts: BTreeMap::new() }
    }

    pub fn send(&mut self, keys: impl IntoIterator<Item = impl ToString>) {
        self.send_bulky(keys, 1);
    }

    /// Each value has so many bytes, which do not compress.
    pub fn send_bulky(&mut self, keys: impl IntoIterator<Item = impl ToString>, bytes: usize) {
        let mut records = Outbox::default();
        for key in keys.into_iter().map(|key| key.to_string()) {
            let value = format!("\"{}\"", String::from_iter((0..bytes).map(|_| fastrand::alphanumeric())));
            let record = RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), time::now());
            records.push(&self.input, Route::by_key(record.key, 0), record);
            self.counts.entry(key).or_default().0 += 1;
        }
        self.producer.send(&records).and_then(|()| self.producer.flush()).unwrap();
    }

    /// How many records have yet to be counted. Each key's counts must go 1, 2, 3, and no further than was sent.
    #[track_caller]
    pub fn outstanding(&mut self, rig: &Rig) -> u64 {
        let output = rig.name(&format!("{}-out", self.name));
        let open = || Reader::new(&rig.log, places(rig.topics().into_iter().filter(|(topic, _)| *topic == output)));
        self.reader.get_or_insert_with(open).read_what_arrived(|_, _, record| {
            let [key, count] = [record.key, record.value].map(|bytes| str::from_utf8(bytes.unwrap()).unwrap());
            let (sent, seen) = self.counts.get_mut(key).unwrap();
            *seen += 1;
            assert!(count == seen.to_string() && seen <= sent, "update {seen} of `{key}`, of {sent}, is {count}");
        });
        self.counts.values().map(|(sent, seen)| sent - seen).sum()
    }

    #[track_caller]
    pub fn await_exact(&mut self, rig: &Rig) {
        eventually("every record is counted", || self.outstanding(rig), |outstanding| *outstanding == 0);
    }

    /// Sends each of so many keys once more, and waits for the counts.
    #[track_caller]
    pub fn round(&mut self, rig: &Rig, count: usize) {
        self.send(keys(count));
        self.await_exact(rig);
    }
}
