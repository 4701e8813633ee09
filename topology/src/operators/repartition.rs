use std::sync::Arc;

use rillway_record::{Format, Partition, RawRecord, Route, Value, key, key_hash};

use super::sink::spread;
use crate::Mistake;
use crate::graph::{Builder, Repartition, Step, Stream, Work};
use crate::runtime::{Change, Context, Failure, Mark, Operator, fit_key, repartition};

/// Writes changes to a repartition topic, and the task's mark to each of its partitions.
#[derive(Clone)]
struct RepartitionSink {
    topic: Arc<str>,
    /// Keys are hashed as a topic in this format would hold them.
    format: Format,
    partitions: u32,
    keeps_null_keys: bool,
    last_mark: Option<Mark>,
    scratch: Vec<u8>,
}

/// The hash of `key` as a topic in this format would hold it.
#[inline]
pub(crate) fn hash_as(format: &Format, key: &Value, scratch: &mut Vec<u8>) -> Result<u32, Failure> {
    if let (Format::String, Value::Text(text)) = (format, key) {
        return Ok(key_hash(text.as_bytes()));
    }
    if let Format::Schema(_) = format {
        // No topic's keys are taken to lie by such a format, so it only has to be the same everywhere.
        return Ok(key_hash(&key::encode(key)?));
    }
    // A key that the format cannot hold meets no row of the other input, wherever it goes.
    Ok(match fit_key(format, key).and_then(|key| format.encode(&key, scratch).ok()?.map(key_hash)) {
        Some(hash) => hash,
        None if let Value::Bytes(bytes) = key => key_hash(bytes),
        None => key_hash(&key::encode(key)?),
    })
}

impl Operator for RepartitionSink {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &change.record;
        let hash = match record.key.unwindowed() {
            Value::Null if self.keeps_null_keys => spread(cx.partition()),
            Value::Null => return cx.drop_record("null_key"),
            key => hash_as(&self.format, key, &mut self.scratch)?,
        };
        let key = key::encode(&record.key)?;
        repartition::write_change(&change, cx.stamp(), cx.label_to_send().as_ref(), cx.partition(), &mut self.scratch)?;
        let raw = RawRecord {
            key: Some(&key),
            value: Some(&self.scratch),
            timestamp: record.timestamp,
            headers: &record.headers,
        };
        // By the planned count: no task would read a partition that was added to the topic.
        cx.send(&self.topic, Route::To(Route::Hash(hash).partition(self.partitions)), raw)?;
        // A reader takes a record as a sign that its sender is no longer quiet.
        self.last_mark = self.last_mark.map(Mark::woken);
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let is_news = |mark: &Mark| *mark != Mark::UNKNOWN && (Some(*mark) != self.last_mark || cx.repeats_marks());
        let Some(mark) = cx.mark_to_send().filter(is_news) else { return Ok(()) };
        repartition::write_mark(mark, cx.partition(), &mut self.scratch);
        for partition in (0..self.partitions).map(Partition) {
            cx.send(&self.topic, Route::To(partition), RawRecord::new(None, Some(&self.scratch), cx.wall_time()))?;
        }
        self.last_mark = Some(mark);
        Ok(())
    }
}

pub(crate) fn repartition_sink(topic: &str, format: Format, partitions: u32, keeps_null_keys: bool) -> Step {
    let sink = RepartitionSink {
        topic: topic.into(),
        format,
        partitions,
        keeps_null_keys,
        last_mark: None,
        scratch: Vec::new(),
    };
    Step::new("repartition", topic, sink)
}

impl Builder {
    /// Without `partitions`, it keeps the stream's count.
    pub fn repartition(&mut self, stream: Stream, chosen: Repartition) -> Result<Stream, Mistake> {
        chosen.check()?;
        let Repartition { name, partitions, options } = chosen;
        let name = name.ok_or_else(|| Mistake::new("a repartition that stands beside no store needs a name"))?;
        let node = self.add_node("repartition", Work::Repartition { name, partitions, options }, vec![stream.edge()]);
        Ok(Stream { node, output: 0, ..stream })
    }
}
