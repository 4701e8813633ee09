use std::sync::Arc;

use rillway_record::{
    DataError, Format, Formats, Partition, RawRecord, Route, Text, Value, WindowKind, check_topic, is_internal_topic,
};

use crate::Mistake;
use crate::graph::{Builder, Func, Provenance, Source, Step, Stream, Topics, Writes};
use crate::layout::Start;
use crate::runtime::{Change, Context, Failure, Operator};

/// Where records go, and how they are written.
#[derive(Clone)]
pub struct Sink {
    pub topic: SinkTopic,
    pub key_format: Format,
    pub value_format: Format,
    /// Picks a record's partition, modulo the topic's count. Without it, as Java's producer would.
    pub partitioner: Option<Func<u32>>,
}

impl Sink {
    fn bind_formats(&mut self, topic: &str) {
        (self.key_format, self.value_format) =
            (self.key_format.for_topic(topic, true), self.value_format.for_topic(topic, false));
    }
}

#[derive(Clone)]
pub enum SinkTopic {
    Named(String),
    Computed(Func<Value>),
}

#[derive(Clone)]
struct Writer {
    sink: Sink,
    /// The last one that it wrote to.
    topic: Arc<str>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Operator for Writer {
    fn process(&mut self, Change { record, expired, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if expired {
            return Ok(());
        }
        if let SinkTopic::Computed(topic) = &self.sink.topic {
            let topic = topic_name(topic.call(&cx.scope(&record))?)?;
            if *self.topic != *topic {
                self.topic = topic.as_str().into();
                self.sink.bind_formats(&topic);
            }
        }
        let key = self.sink.key_format.encode(&record.key, &mut self.key).map_err(|error| error.within("its key"))?;
        let value =
            self.sink.value_format.encode(&record.value, &mut self.value).map_err(|error| error.within("its value"))?;
        let route = match (&self.sink.partitioner, &record.key) {
            (Some(partitioner), _) => Route::Hash(partitioner.call(&cx.scope(&record))?),
            // As Java's windowed partitioner: all of a key's windows share a partition.
            (None, Value::Windowed(windowed)) => {
                let bounds = if windowed.kind == WindowKind::Session { 16 } else { 8 };
                Route::by_key(key.map(|bytes| &bytes[..bytes.len() - bounds]), 0)
            }
            (None, _) => Route::by_key(key, spread(cx.partition())),
        };
        let kept = cx.without_stale_ids(&record.headers, [key, value]);
        let headers = kept.as_ref().unwrap_or(&record.headers);
        Ok(cx.send(&self.topic, route, RawRecord { key, value, timestamp: record.timestamp, headers })?)
    }
}

/// A task's keyless records stay together, and so in order.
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

impl Builder {
    pub fn sink(&mut self, stream: Stream, mut sink: Sink) -> Result<(), Mistake> {
        let (topic, detail) = match &sink.topic {
            SinkTopic::Named(name) => {
                (check_topic(name).map(|()| Some(name.clone())).map_err(Mistake::new)?, name.clone())
            }
            SinkTopic::Computed(name) => (None, name.to_string()),
        };
        topic.iter().for_each(|topic| sink.bind_formats(topic));
        let formats = Formats { key: sink.key_format.clone(), value: sink.value_format.clone(), window: stream.window };
        let writer =
            Writer { sink, topic: topic.as_deref().unwrap_or_default().into(), key: Vec::new(), value: Vec::new() };
        self.then(stream, Step { writes: Some(Writes { topic, formats }), ..Step::new("sink", detail, writer) });
        Ok(())
    }

    /// Writes to a user's topic, and goes on with what is read back from it.
    pub fn through(&mut self, stream: Stream, sink: Sink) -> Result<Stream, Mistake> {
        let SinkTopic::Named(topic) = sink.topic.clone() else {
            return Err(Mistake::new("`through` needs a topic with a fixed name"));
        };
        let formats = Formats { key: sink.key_format.clone(), value: sink.value_format.clone(), window: stream.window };
        self.sink(stream, sink)?;
        let topics = Topics::Named(vec![topic]);
        let start = Start::Earliest;
        let read = self.stream(Source {
            topics,
            formats,
            envelope: None,
            timestamp: None,
            start,
            check: None,
            misplaced_keys: false,
        })?;
        // The topic carries no marks, so nothing tells when its windows have settled.
        *self.provenance(read) = Provenance { settles_after: None, ..*self.provenance(stream) };
        Ok(read)
    }
}
