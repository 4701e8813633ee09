//! A log that makes topics as they are written to, since computed sink topics are not known ahead.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rillway_log::{
    Bounds, Committed, Consumer, ConsumerOptions, Created, Log, LogError, Producer, ProducerOptions, TopicSettings,
    TopicShape, TopicSpec,
};
use rillway_record::{Offset, Outbox, TopicPartition};

const MAX_TOPICS: usize = 10_000;

pub struct CreatingLog(pub Arc<dyn Log>);

impl Log for CreatingLog {
    fn producer(&self, options: ProducerOptions) -> Result<Box<dyn Producer>, LogError> {
        Ok(Box::new(CreatingProducer { inner: self.0.producer(options)?, log: self.0.clone(), known: HashSet::new() }))
    }

    fn topics(&self) -> Result<BTreeMap<String, u32>, LogError> {
        self.0.topics()
    }

    fn create_topic(&self, spec: &TopicSpec) -> Result<Created, LogError> {
        self.0.create_topic(spec)
    }

    fn topic_shape(&self, topic: &str) -> Result<TopicShape, LogError> {
        self.0.topic_shape(topic)
    }

    fn topic_settings(&self, topic: &str) -> Result<TopicSettings, LogError> {
        self.0.topic_settings(topic)
    }

    fn delete_topic(&self, topic: &str) -> Result<(), LogError> {
        self.0.delete_topic(topic)
    }

    fn bounds(&self, places: &[TopicPartition]) -> Result<Vec<Bounds>, LogError> {
        self.0.bounds(places)
    }

    fn offset_at(&self, place: &TopicPartition, timestamp: i64) -> Result<Offset, LogError> {
        self.0.offset_at(place, timestamp)
    }

    fn delete_before(&self, offsets: &[(TopicPartition, Offset)]) -> Result<(), LogError> {
        self.0.delete_before(offsets)
    }

    fn committed(&self, group: &str, places: &[TopicPartition]) -> Result<Vec<Option<Committed>>, LogError> {
        self.0.committed(group, places)
    }

    fn delete_group(&self, group: &str) -> Result<(), LogError> {
        self.0.delete_group(group)
    }

    fn consumer(&self, options: ConsumerOptions) -> Result<Box<dyn Consumer>, LogError> {
        self.0.consumer(options)
    }

    fn fence(&self, transactional_id: &str) -> Result<(), LogError> {
        self.0.fence(transactional_id)
    }
}

struct CreatingProducer {
    inner: Box<dyn Producer>,
    log: Arc<dyn Log>,
    known: HashSet<Arc<str>>,
}

impl Producer for CreatingProducer {
    fn send(&mut self, records: &Outbox) -> Result<(), LogError> {
        for topic in records.topics() {
            if self.known.contains(topic) {
                continue;
            }
            if self.known.len() == MAX_TOPICS {
                return Err(LogError::Refused(format!("`run` writes to at most {MAX_TOPICS} topics")));
            }
            self.log.create_topic(&TopicSpec {
                name: topic.to_string(),
                partitions: 1,
                settings: Default::default(),
            })?;
            self.known.insert(topic.clone());
        }
        self.inner.send(records)
    }

    fn flush(&mut self) -> Result<(), LogError> {
        self.inner.flush()
    }

    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        self.inner.commit(offsets)
    }

    fn written(&self, place: &TopicPartition) -> Option<Offset> {
        self.inner.written(place)
    }
}
