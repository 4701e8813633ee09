use std::sync::Arc;

use rillway_plan::{Globs, Sink, SinkTopic};
use rillway_record::{
    DataError, Formats, Partition, RawRecord, Record, Route, Text, Value, WindowKind, check_topic, is_internal_topic,
};

use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::TopicWatch;

#[derive(Clone)]
pub(super) struct Writer {
    computed: Option<Func<Value>>,
    /// The topics that may be computed, if not all.
    scope: Option<Globs>,
    watch: TopicWatch,
    /// The topic that was last written, and its formats.
    topic: Arc<str>,
    formats: Formats,
    partitioner: Option<Func<u32>>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Writer {
    /// `formats` are those of the sink's topic, if that has a fixed name.
    pub fn new(sink: &Sink, formats: Option<Formats>, link: &mut Linker<'_>) -> Self {
        let (topic, computed) = match &sink.topic {
            SinkTopic::Named(name) => (name.as_str().into(), None),
            SinkTopic::Computed(name) => ("".into(), Some(link.value(name))),
        };
        let formats = formats.unwrap_or_else(|| link.formats(&sink.formats, ""));
        let partitioner = sink.partitioner.as_ref().map(|pick| link.closure(pick));
        Self {
            computed,
            scope: link.topic_scope.clone(),
            watch: link.watches.topics.clone(),
            topic,
            formats,
            partitioner,
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    /// Encodes the record, and calls `then` with it and its topic.
    #[inline]
    pub fn encode<T>(
        &mut self,
        record: &Record,
        cx: &mut Context<'_>,
        then: impl FnOnce(&Arc<str>, RawRecord<'_>, &mut Context<'_>) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        if let Some(topic) = &self.computed {
            let topic = topic_name(topic.call(&cx.scope(record))?)?;
            if *self.topic != *topic {
                if let Some(scope) = self.scope.as_ref().filter(|scope| !scope.covers(&topic)) {
                    let message =
                        format!("`{topic}` is beyond the token that submitted the topology, which is for: {scope}");
                    return Err(DataError::new(message));
                }
                self.watch.note(&topic);
                (self.topic, self.formats) = (topic.as_str().into(), self.formats.for_topic(&topic));
            }
        }
        let key = self.formats.key.encode(&record.key, &mut self.key).map_err(|error| error.within("its key"))?;
        let value = self.formats.value.encode(&record.value, &mut self.value).map_err(|it| it.within("its value"))?;
        let kept = cx.without_stale_ids(&record.headers, [key, value]);
        let headers = kept.as_ref().unwrap_or(&record.headers);
        then(&self.topic, RawRecord { key, value, timestamp: record.timestamp, headers }, cx)
    }
}

impl Writer {
    /// Calls `then` with the record that the change gives, if any, and with its topic and route.
    #[inline]
    pub fn address(
        &mut self,
        Change { record, expired, .. }: Change,
        cx: &mut Context<'_>,
        then: impl FnOnce(&Arc<str>, Route, RawRecord<'_>, &mut Context<'_>) -> Result<(), DataError>,
    ) -> Result<(), Failure> {
        if expired {
            return Ok(());
        }
        let chosen = self.partitioner.as_ref().map(|pick| pick.call(&cx.scope(&record))).transpose()?;
        Ok(self.encode(&record, cx, |topic, raw, cx| {
            then(topic, chosen.map_or_else(|| route(&record.key, raw, cx.partition()), Route::Hash), raw, cx)
        })?)
    }
}

impl Operator for Writer {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.address(change, cx, |topic, route, raw, cx| cx.send(topic, route, raw))
    }
}

/// Where Java's producer would put a record, which has `key` before it is encoded.
#[inline]
pub(super) fn route(key: &Value, raw: RawRecord<'_>, task: Partition) -> Route {
    match key {
        // As Java's windowed partitioner: all of a key's windows share a partition.
        Value::Windowed(windowed) => {
            let bounds = if windowed.kind == WindowKind::Session { 16 } else { 8 };
            Route::by_key(raw.key.map(|bytes| &bytes[..bytes.len() - bounds]), 0)
        }
        _ => Route::by_key(raw.key, spread(task)),
    }
}

/// The hash for records without a key. Those of one task go to one partition, and so stay in order.
pub(super) fn spread(partition: Partition) -> u32 {
    partition.0
}

fn topic_name(computed: Value) -> Result<Text, DataError> {
    let Value::Text(name) = computed else {
        return Err(DataError::new(format_args!("a topic's name must be text, not {}", computed.describe())));
    };
    check_topic(&name)?;
    if is_internal_topic(&name) || name.starts_with("__") {
        return Err(DataError::new(format_args!("`{name}` is named as internal topics are, and is never written to")));
    }
    Ok(name)
}
