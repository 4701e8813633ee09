use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rillway_engine::Func;
use rillway_plan::{MAX_TIMESTAMP, Mistake, Start, Topics};
use rillway_record::{DataError, Formats, Value, WindowKind, json};
use rillway_schema::Envelope;
use rillway_topology::builder::Builder;

use super::closure::{formula, func};
use super::data::{self, Data, Key, Windowed};
use super::format::Format;
use super::record::Record;
use super::windows::Windows;

type Lowered = Result<rillway_plan::Source, Mistake>;

/// Which topics to read, and how. A topic's name will do in its place.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// let source = Source::topics(["north", "south"]).timestamp(|record: &Record<char, i64>| record.value * 1000);
/// builder.stream(source).to("out");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe("south", 'a', 5, 0)?;
/// assert_eq!(driver.read_records("out")?, [Record::new('a', 5, 5000)]);
/// # Fallible::Ok(())
/// ```
#[must_use]
pub struct Source<K: Key, V> {
    topics: Result<Topics, Mistake>,
    key: Format<K::Plain>,
    value: Format<V>,
    envelope: Option<Envelope>,
    window: Option<Result<WindowKind, Mistake>>,
    timestamp: Option<Func<Value>>,
    start: Start,
    misplaced_keys: bool,
}

impl<K: Key, V: Data> Source<K, V> {
    fn of(topics: Result<Topics, Mistake>) -> Self {
        let (key, value, envelope, window, timestamp, start, misplaced_keys) = Default::default();
        Self { topics, key, value, envelope, window, timestamp, start, misplaced_keys }
    }

    /// One topic.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::topics([name])
    }

    /// Several topics, read as one in timestamp order.
    pub fn topics(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Ok(Topics::Named(names.into_iter().map(Into::into).collect())))
    }

    /// The topics whose whole names match a regular expression when the application is submitted.
    pub fn pattern(pattern: &str) -> Self {
        Self::of(Topics::matching(pattern))
    }

    /// In place of the [default](Format) for `K`.
    pub fn key_format(self, key: Format<K::Plain>) -> Self {
        Self { key, ..self }
    }

    /// In place of the [default](Format) for `V`.
    pub fn value_format(self, value: Format<V>) -> Self {
        Self { value, ..self }
    }

    /// For Debezium's change events: the value is the row in `after`, and a delete is a tombstone.
    /// It does all that [`Source::connect_envelope`] does, where records have that envelope too.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Item {
    ///     stock: i64,
    /// }
    /// let items = Source::topic("items").debezium_envelope();
    /// builder.stream::<String, Option<Item>>(items).map_values(|_, item| item.map_or(0, |it| it.stock)).to("stock");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe_raw("items", RawRecord::new(Some(b"a"), Some(br#"{"op": "c", "after": {"stock": 7}}"#), 0))?;
    /// driver.pipe_raw("items", RawRecord::new(Some(b"a"), Some(br#"{"op": "d", "after": null}"#), 1))?;
    /// assert_eq!(driver.read::<String, i64>("stock")?, [("a".into(), 7), ("a".into(), 0)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn debezium_envelope(self) -> Self {
        Self { envelope: Some(Envelope::Debezium), ..self }
    }

    /// For what Kafka Connect's converters write: keys and values are taken out of `payload`, and the
    /// decimals, dates and timestamps that their schema names are read as such.
    pub fn connect_envelope(self) -> Self {
        Self { envelope: Some(Envelope::Connect), ..self }
    }

    /// Takes event time, in epoch milliseconds, from each record. One with a negative time is dropped.
    ///
    /// A tombstone has no fields to take a time from, and gets its partition's time so far. That is
    /// so for a table's tombstones, and for those of a stream for which `extract` gives `None`.
    #[track_caller]
    pub fn timestamp<T: Into<Option<i64>>>(self, extract: impl Fn(&Record<K, V>) -> T + Send + Sync + 'static) -> Self {
        Self { timestamp: Some(func(move |scope| Ok(extract(&Record::read(scope)?).into().into()))), ..self }
    }

    /// A new application reads only what is written after it starts.
    pub fn start_at_latest(self) -> Self {
        Self { start: Start::Latest, ..self }
    }

    /// A new application starts at the first record with this timestamp or a later one.
    pub fn start_at(self, timestamp: i64) -> Self {
        Self { start: Start::At(timestamp), ..self }
    }

    /// For topics whose producers do not place keys as Java's does: records go through a repartition
    /// before they reach any state.
    pub fn repartition(self) -> Self {
        Self { misplaced_keys: true, ..self }
    }

    /// Starts the names of the nodes that read it.
    pub(super) fn label(&self) -> String {
        match &self.topics {
            Ok(Topics::Named(names)) => names.first().cloned().unwrap_or_default(),
            _ => "pattern".into(),
        }
    }

    /// Its records' types are checked while `wanted` is set, unless the extractor does it anyway.
    #[track_caller]
    pub(super) fn of_stream(self, wanted: Arc<AtomicBool>) -> impl FnOnce(&mut Builder) -> Lowered + use<K, V> {
        let is_timed = self.is_timed();
        let check = func(move |scope| {
            if !is_timed && wanted.load(Ordering::Relaxed) {
                Record::<K, V>::read(scope)?;
            }
            rewritten::<K>(scope.key)
        });
        move |builder| self.lower(check, builder)
    }

    /// A bad row is refused as it arrives, so that it fails none of the records that would look it up.
    #[track_caller]
    pub(super) fn of_table(mut self) -> impl FnOnce(&mut Builder) -> Lowered + use<K, V> {
        let check = func(|scope| match scope.key {
            Value::Null => Ok(None),
            key => {
                data::read_key::<K>(key).and(data::read_optional::<V>("its value", scope.value))?;
                rewritten::<K>(key)
            }
        });
        self.timestamp = self.timestamp.map(|extract| {
            Func::new(move |scope| match (scope.key, scope.value) {
                (_, Value::Null) => Ok(Value::Null),
                // The table drops the record, which must not move its time either.
                (Value::Null, _) => Ok(Value::Int(0)),
                _ => extract.call(scope),
            })
        });
        move |builder| self.lower(check, builder)
    }

    pub(super) fn is_timed(&self) -> bool {
        self.timestamp.is_some()
    }

    fn lower(self, check: Func<Option<Value>>, builder: &mut Builder) -> Lowered {
        let Self { topics, key, value, envelope, window, timestamp, start, misplaced_keys } = self;
        if K::WINDOWED && window.is_none() {
            return Err(Mistake::new(
                "a source of windowed keys needs `Source::windowed`, to say what its windows are",
            ));
        }
        if matches!(start, Start::At(time) if !(0..=MAX_TIMESTAMP).contains(&time)) {
            return Err(Mistake::new("`start_at` needs epoch milliseconds within the years 1970 to 9999"));
        }
        let formats = Formats { key: key.format?, value: value.format?, window: window.transpose()? };
        let (timestamp, check) = (timestamp.map(|extract| formula(builder, extract)), Some(builder.closure(check)));
        Ok(rillway_plan::Source { topics: topics?, formats, envelope, timestamp, start, check, misplaced_keys })
    }
}

/// A JSON key may have fields that its type ignores, or lack some that have defaults. It must still
/// equal the key that a closure makes.
fn rewritten<K: Key>(key: &Value) -> Result<Option<Value>, DataError> {
    if !matches!(key.unwindowed().plain(), Value::Object(_) | Value::List(_)) {
        return Ok(None);
    }
    let plain = data::write(&data::read::<K::Plain>("its key", key.unwindowed())?)?;
    // An equal key keeps its bytes. Comparing text is the quick way to see that the usual one loses nothing.
    if json::to_string(&plain).ok() != json::to_string(key.unwindowed()).ok() && plain == *key.unwindowed() {
        return Ok(None);
    }
    Ok(Some(match key {
        Value::Windowed(windowed) => Value::windowed(plain, windowed.window, windowed.kind),
        _ => plain,
    }))
}

impl<K: Data, V: Data> Source<Windowed<K>, V> {
    /// Says which windows the topic's keys have, as its bytes do not.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let source = Source::topic("in").windowed(TimeWindows::tumbling(Duration::from_millis(10)));
    /// builder.stream::<Windowed<char>, i64>(source).select_key(|key, _| key.window.end).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe_record("in", Record::new(Windowed::new('a', 20, 30), 7, 25))?;
    /// assert_eq!(driver.read("out")?, [(30, 7)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn windowed(self, windows: impl Windows) -> Self {
        Self { window: Some(windows.spec().lower().map(rillway_plan::Windows::kind)), ..self }
    }
}

impl<K: Key, V: Data, S: Into<String>> From<S> for Source<K, V> {
    fn from(topic: S) -> Self {
        Self::topic(topic)
    }
}
