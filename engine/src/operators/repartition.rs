use std::sync::Arc;

use rillway_record::{Format, Partition, RawRecord, Route, Value, key};

use super::sink::spread;
use crate::keys::hash_as;
use crate::runtime::{Change, Context, Failure, Operator, Watermark, repartition};

/// Writes changes to a repartition topic, and tells its readers the task's mark.
#[derive(Clone)]
pub(super) struct RepartitionSink {
    topic: Arc<str>,
    /// Keys are hashed as a topic in this format would hold them.
    format: Format,
    partitions: u32,
    keeps_null_keys: bool,
    /// The topic's index among those whose marks go by the progress topic.
    marked: Option<usize>,
    last_mark: Option<Watermark>,
    scratch: Vec<u8>,
}

impl RepartitionSink {
    pub fn new(topic: &str, format: Format, partitions: u32, keeps_null_keys: bool, marked: Option<usize>) -> Self {
        Self { topic: topic.into(), format, partitions, keeps_null_keys, marked, last_mark: None, scratch: Vec::new() }
    }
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
        Ok(cx.send(&self.topic, Route::To(Route::Hash(hash).partition(self.partitions)), raw)?)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let is_news =
            |mark: &Watermark| *mark != Watermark::UNKNOWN && (Some(*mark) != self.last_mark || cx.repeats_marks());
        let Some(mark) = cx.mark_to_send().filter(is_news) else { return Ok(()) };
        if let Some(topic) = self.marked {
            cx.announce(topic, mark);
        } else if mark.has_ended() || !cx.runs_in_parallel() {
            repartition::write_mark(mark, cx.partition(), &mut self.scratch);
            for partition in (0..self.partitions).map(Partition) {
                cx.send(&self.topic, Route::To(partition), RawRecord::new(None, Some(&self.scratch), cx.wall_time()))?;
            }
        }
        self.last_mark = Some(mark);
        Ok(())
    }
}
