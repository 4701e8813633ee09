use rillway_engine::Func;
use rillway_plan::{Mistake, SinkTopic};
use rillway_record::{Formats, Value};
use rillway_topology::builder::Builder;

use super::closure::{formula, func};
use super::data::{Data, Key};
use super::format::Format;
use super::record::Record;

/// Where to write records, and how. A topic's name will do in its place.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// let sink = Sink::computed(|record: &Record<char, i64>| format!("out-{}", record.value % 2));
/// builder.stream("in").to(sink.value_format(Format::long()));
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe("in", 'a', 3, 0)?;
/// assert_eq!(driver.read("out-1")?, [('a', 3)]);
/// # Fallible::Ok(())
/// ```
#[must_use]
pub struct Sink<K: Key, V> {
    topic: Destination,
    key: Format<K::Plain>,
    value: Format<V>,
    partitioner: Option<Func<u32>>,
}

enum Destination {
    Named(String),
    Computed(Func<Value>),
}

impl<K: Key, V: Data> Sink<K, V> {
    fn of(topic: Destination) -> Self {
        Self { topic, key: Format::default(), value: Format::default(), partitioner: None }
    }

    /// One topic, which `submit` creates if it is missing.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::of(Destination::Named(name.into()))
    }

    /// A topic for each record, which is created when it is first written.
    #[track_caller]
    pub fn computed(name: impl Fn(&Record<K, V>) -> String + Send + Sync + 'static) -> Self {
        Self::of(Destination::Computed(func(move |scope| Ok(name(&Record::read(scope)?).into()))))
    }

    /// In place of the [default](Format) for `K`.
    pub fn key_format(self, key: Format<K::Plain>) -> Self {
        Self { key, ..self }
    }

    /// In place of the [default](Format) for `V`.
    pub fn value_format(self, value: Format<V>) -> Self {
        Self { value, ..self }
    }

    /// Sends each record to the partition that `pick` gives, modulo the topic's count. Without
    /// this, records go where Java's producer would send their keys.
    #[track_caller]
    pub fn partitioner(self, pick: impl Fn(&Record<K, V>) -> u32 + Send + Sync + 'static) -> Self {
        Self { partitioner: Some(func(move |scope| Ok(pick(&Record::read(scope)?)))), ..self }
    }

    pub(super) fn lower(self, builder: &mut Builder) -> Result<rillway_plan::Sink, Mistake> {
        let Self { topic, key, value, partitioner } = self;
        let topic = match topic {
            Destination::Named(name) => SinkTopic::Named(name),
            Destination::Computed(name) => SinkTopic::Computed(formula(builder, name)),
        };
        let formats = Formats { key: key.format?, value: value.format?, window: None };
        Ok(rillway_plan::Sink { topic, formats, partitioner: partitioner.map(|pick| builder.closure(pick)) })
    }
}

impl<K: Key, V: Data, S: Into<String>> From<S> for Sink<K, V> {
    fn from(topic: S) -> Self {
        Self::topic(topic)
    }
}
