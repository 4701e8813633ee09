use rillway_record::{Offset, Outbox, RecordBuffer, TopicPartition};

use crate::{Committed, LogError, Producer};

/// Wraps a producer so that, after its first error, every call gives that error. One that went on could commit half of
/// a transaction, or come back after it was fenced.
pub(crate) struct SingleUse<P> {
    producer: P,
    failure: Option<LogError>,
}

impl<P: Producer + 'static> SingleUse<P> {
    pub fn boxed(producer: P) -> Box<dyn Producer> {
        Box::new(Self { producer, failure: None })
    }

    fn call(&mut self, call: impl FnOnce(&mut P) -> Result<(), LogError>) -> Result<(), LogError> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => call(&mut self.producer).inspect_err(|failure| self.failure = Some(failure.clone())),
        }
    }
}

impl<P: Producer + 'static> Producer for SingleUse<P> {
    fn send(&mut self, records: &Outbox) -> Result<(), LogError> {
        self.call(|producer| producer.send(records))
    }

    fn send_rows(&mut self, place: &TopicPartition, rows: &RecordBuffer) -> Result<(), LogError> {
        self.call(|producer| producer.send_rows(place, rows))
    }

    fn flush(&mut self) -> Result<(), LogError> {
        self.call(P::flush)
    }

    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        self.call(|producer| producer.commit(offsets))
    }

    fn rest(&mut self) -> Result<(), LogError> {
        self.call(P::rest)
    }

    fn written(&self, place: &TopicPartition) -> Option<Offset> {
        self.producer.written(place)
    }
}
