use std::collections::BTreeMap;
use std::time::Duration;

use rillway_engine::runtime::DROP_REASONS;
use rillway_engine::{Driver, DriverError, Program};
use rillway_expr::Scope;
use rillway_plan::{MAX_TIMESTAMP, TopicRole};
use rillway_record::{self as record, DataError, RecordBuffer, Value, WindowKind, did_you_mean, typed};
use serde::Serialize;

use super::data::{self, Data, Key, Window};
use super::draft::millis;
use super::error::Error;
use super::record::{RawRecord, Record};
use super::topology::Topology;

/// Runs a topology, from Rust or from YAML, with no broker and no threads.
///
/// As Kafka Streams' test driver does, it has one partition, and processes each record to the end
/// before the next. It has no cache, so every update shows. Records pass through their topics' formats.
///
/// ```
/// use rillway::{Config, StreamsBuilder, TestDriver};
///
/// let builder = StreamsBuilder::new();
/// builder.stream::<String, i64>("payments").group_by_key().reduce("totals", |sum, n| sum + n).to("out");
///
/// let mut driver = TestDriver::new(&builder.build(&Config::new("totals", "1"))?)?;
/// driver.pipe("payments", "ada", 5, 1000)?;
/// driver.pipe("payments", "ada", 7, 2000)?;
/// assert_eq!(driver.read::<String, i64>("out")?, [("ada".into(), 5), ("ada".into(), 12)]);
/// assert_eq!(driver.store::<String, i64>("totals")?, [("ada".into(), 12)]);
/// # rillway::Fallible::Ok(())
/// ```
pub struct TestDriver {
    driver: Driver,
    plan: Program,
    unread: BTreeMap<String, RecordBuffer<()>>,
    wall_time: i64,
    /// What stopped the topology.
    failure: Option<Error>,
}

impl TestDriver {
    /// Starts the topology's processors, with the wall clock at 0.
    pub fn new(topology: &Topology) -> Result<Self, Error> {
        Self::with_topics(topology, &[])
    }

    /// As [`new`](Self::new), with topics for the topology's [patterns](crate::Source::pattern) to match.
    pub fn with_topics(topology: &Topology, topics: &[&str]) -> Result<Self, Error> {
        let topics: Vec<String> = topics.iter().map(ToString::to_string).collect();
        let plan = topology.topology.plan_lockstep(&topics, false).map_err(Error::new)?;
        let functions = rillway_functions::Settings::allowing(&plan.logical.graph.functions);
        let driver = Driver::with_functions(&plan, &functions).map_err(Error::new)?;
        Ok(Self { plan: driver.program().clone(), driver, unread: BTreeMap::new(), wall_time: 0, failure: None })
    }

    /// Processes a record, and all that it leads to. `()` and `None` are null.
    ///
    /// Under [`OnError::Fail`](crate::OnError::Fail), a bad record gives an error, and so does every later one.
    pub fn pipe(
        &mut self,
        topic: &str,
        key: impl Serialize,
        value: impl Serialize,
        timestamp: i64,
    ) -> Result<(), Error> {
        self.pipe_parts(topic, Record::new(&key, &value, timestamp), None)
    }

    /// [`pipe`](Self::pipe) for a record with headers or a windowed key.
    pub fn pipe_record<K: Key, V: Serialize>(&mut self, topic: &str, record: Record<K, V>) -> Result<(), Error> {
        let (key, window) = record.key.parts();
        self.pipe_parts(
            topic,
            Record { key, value: record.value, timestamp: record.timestamp, headers: record.headers },
            window,
        )
    }

    /// [`pipe`](Self::pipe) for bytes, which need not fit the topic's formats.
    pub fn pipe_raw(&mut self, topic: &str, record: RawRecord<'_>) -> Result<(), Error> {
        let RawRecord { key, value, timestamp, headers } = record;
        self.run(|driver| driver.pipe(topic, record::RawRecord { key, value, timestamp, headers: &headers.0 }))
    }

    /// Sets the time, in epoch milliseconds, that [`max_future`](crate::Config::max_future) and
    /// [`close_after_silence`](crate::Config::close_after_silence) compare timestamps with. It starts as
    /// the real time, and moves with the wall clock.
    pub fn set_present(&mut self, timestamp: i64) -> Result<(), Error> {
        if !(0..=MAX_TIMESTAMP).contains(&timestamp) {
            return Err(Error::new("the present must be within the years 1970 to 9999"));
        }
        self.driver.set_present(timestamp);
        Ok(())
    }

    /// Moves the wall clock, and runs the punctuators that fall due.
    pub fn advance_wall_clock(&mut self, by: Duration) -> Result<(), Error> {
        let by = millis("the step", by).map_err(Error::new)?;
        if self.wall_time + by > MAX_TIMESTAMP {
            return Err(Error::new("the wall clock cannot pass the year 9999"));
        }
        self.wall_time += by;
        self.run(|driver| driver.advance_wall_clock(by))
    }

    /// The keys and values that have reached a topic since it was last read. To see tombstones,
    /// read an `Option`. A dead-letter topic has `String` keys and `Vec<u8>` values.
    pub fn read<K: Key, V: Data>(&mut self, topic: &str) -> Result<Vec<(K, V)>, Error> {
        Ok(self.read_records(topic)?.into_iter().map(|record| (record.key, record.value)).collect())
    }

    /// [`read`](Self::read), with timestamps and headers.
    pub fn read_records<K: Key, V: Data>(&mut self, topic: &str) -> Result<Vec<Record<K, V>>, Error> {
        let is_written =
            |role: &TopicRole| matches!(role, TopicRole::Output | TopicRole::Through | TopicRole::DeadLetter);
        let written =
            || self.plan.layout().topics.iter().filter(|known| is_written(&known.role)).map(|known| &*known.name);
        if !self.plan.computes_topics() && written().all(|name| name != topic) {
            let hint = did_you_mean(topic, written());
            return Err(Error::new(format_args!("the topology does not write `{topic}`{hint}")));
        }
        for outbox in self.driver.take_raw_output() {
            for (index, _, raw) in outbox.iter() {
                self.unread.entry(outbox.topics()[index].to_string()).or_default().push((), raw);
            }
        }
        let (formats, none) = (self.plan.formats_of(topic), Default::default());
        let records = self.unread.get(topic).into_iter().flat_map(RecordBuffer::iter).map(|((), raw)| {
            let (key, value) = (formats.key_of(raw, &none, None)?, formats.value_of(raw, &none, None)?);
            Record::read(&Scope {
                key: &key,
                value: &value,
                timestamp: raw.timestamp,
                headers: raw.headers,
                ..Scope::empty()
            })
        });
        let records = records.collect::<Result<_, _>>();
        let records = records.map_err(|cause| Error::new(cause.within(format_args!("a record of `{topic}`"))))?;
        self.unread.remove(topic);
        Ok(records)
    }

    /// All of a store's rows, in key order. Those of a window or session store have [`Windowed`](crate::Windowed) keys.
    pub fn store<K: Key, V: Data>(&self, name: &str) -> Result<Vec<(K, V)>, Error> {
        let rows = self.driver.store(name).map_err(Error::new)?.into_iter();
        rows.map(|row| Ok((data::read_key_in(&row.record.key, row.window)?, data::read_value(&row.record.value)?)))
            .collect::<Result<_, DataError>>()
            .map_err(|cause| Error::new(cause.within(format_args!("a row of `{name}`"))))
    }

    /// How many records operators have dropped for a reason: `late`, `null_key`, `null_value`,
    /// `join_miss`, `duplicate`, `no_branch` or `superseded`.
    ///
    /// # Panics
    /// At any other reason, so that a misspelt one cannot pass a test.
    #[track_caller]
    pub fn dropped(&self, reason: &str) -> u64 {
        assert!(DROP_REASONS.contains(&reason), "`{reason}` is not among the reasons: {}", DROP_REASONS.join(", "));
        self.driver.figures().dropped.get(reason).copied().unwrap_or(0)
    }

    /// How many bad records [`OnError::Skip`](crate::OnError::Skip) has passed over.
    pub fn skipped(&self) -> u64 {
        self.driver.figures().skipped
    }

    fn pipe_parts(
        &mut self,
        topic: &str,
        record: Record<impl Serialize, impl Serialize>,
        window: Option<Window>,
    ) -> Result<(), Error> {
        let Record { key, value, timestamp, headers } = record;
        if self.plan.layout().topic(topic).is_none() {
            // The driver refuses it, and names the nearest topic.
            return self.pipe_raw(topic, RawRecord::new(None, None, timestamp));
        }
        let formats = self.plan.formats_of(topic);
        let window = match (window, formats.window) {
            (Some(window), Some(kind)) => Some((window, kind)),
            (None, None) => None,
            (Some(_), None) => return Err(Error::new(format_args!("the keys of `{topic}` are not windowed"))),
            (None, Some(_)) => return Err(Error::new(format_args!("the keys of `{topic}` are windowed"))),
        };
        let key = encode(&key, window, &formats.key).map_err(|cause| Error::new(cause.within("the key")))?;
        let value = encode(&value, None, &formats.value).map_err(|cause| Error::new(cause.within("the value")))?;
        self.pipe_raw(topic, Record { key: key.as_deref(), value: value.as_deref(), timestamp, headers })
    }

    fn run(&mut self, work: impl FnOnce(&mut Driver) -> Result<(), DriverError>) -> Result<(), Error> {
        if let Some(failure) = &self.failure {
            return Err(Error::new(format_args!("the topology has stopped: {failure}")));
        }
        work(&mut self.driver).map_err(|error| match error {
            DriverError::Task(_) => self.failure.insert(Error::new(error)).clone(),
            DriverError::Data(_) => Error::new(error),
        })
    }
}

fn encode(
    data: &impl Serialize,
    window: Option<(Window, WindowKind)>,
    format: &record::Format,
) -> Result<Option<Vec<u8>>, DataError> {
    let mut value = typed::to_value(data)?;
    if *format == record::Format::Bytes && matches!(value, Value::List(_)) {
        value = data::write(&data::read::<Vec<u8>>("it", &value)?)?;
    }
    if let Some((window, kind)) = window {
        value = Value::windowed(value, window, kind);
    }
    Ok(format.encode(&value, &mut Vec::new())?.map(<[u8]>::to_vec))
}
