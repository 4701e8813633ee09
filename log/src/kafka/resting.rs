//! A producer that closes its client while it has nothing to write.
//!
//! A new client takes the transactional id over again, which would also undo a fence. But every takeover raises the id's
//! epoch by one. So a producer that finds any other epoch than its own and one more has been fenced, and writes nothing.

use std::sync::Arc;

use rillway_record::{Offset, Outbox, RecordBuffer, TopicPartition};

use super::client::Cluster;
use super::health::Identity;
use super::producer::KafkaProducer;
use crate::{Committed, LogError, Producer, ProducerOptions};

pub struct RestingProducer {
    cluster: Arc<Cluster>,
    options: ProducerOptions,
    producer: Option<KafkaProducer>,
    /// That of its last client, if it is transactional.
    identity: Option<Identity>,
}

impl RestingProducer {
    pub fn new(cluster: &Arc<Cluster>, options: ProducerOptions) -> Result<Self, LogError> {
        let producer = Some(KafkaProducer::new(cluster, &options)?);
        Ok(Self { cluster: cluster.clone(), options, producer, identity: None })
    }

    fn open(&mut self) -> Result<&mut KafkaProducer, LogError> {
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None => {
                let producer = KafkaProducer::new(&self.cluster, &self.options)?;
                let next = |last: Identity| Identity { epoch: last.epoch + 1, ..last };
                if self.identity.is_some_and(|last| producer.identity() != Some(next(last))) {
                    return Err(LogError::Fenced("its transactional id was taken over while it was idle".into()));
                }
                producer
            }
        };
        Ok(self.producer.insert(producer))
    }
}

impl Producer for RestingProducer {
    fn send(&mut self, records: &Outbox) -> Result<(), LogError> {
        if records.is_empty() { Ok(()) } else { self.open()?.send(records) }
    }

    fn send_rows(&mut self, place: &TopicPartition, rows: &RecordBuffer) -> Result<(), LogError> {
        if rows.is_empty() { Ok(()) } else { self.open()?.send_rows(place, rows) }
    }

    fn flush(&mut self) -> Result<(), LogError> {
        self.producer.as_mut().map_or(Ok(()), Producer::flush)
    }

    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        self.open()?.commit(offsets)
    }

    fn written(&self, place: &TopicPartition) -> Option<Offset> {
        self.producer.as_ref()?.written(place)
    }

    fn rest(&mut self) -> Result<(), LogError> {
        let Some(producer) = self.producer.as_mut().filter(|producer| producer.is_between_transactions()) else {
            return Ok(());
        };
        producer.flush()?;
        let is_transactional = self.options.transaction.is_some();
        self.identity = producer.identity().filter(|_| is_transactional);
        if self.identity.is_some() || !is_transactional {
            self.producer = None;
        }
        Ok(())
    }
}
