//! The producer with which the leader writes offsets and changelogs.

use std::time::Duration;

use rillway_log::{Log, LogError, Producer, ProducerOptions, Transaction};
use uuid::Uuid;

/// The leader's own transactional producer, which writes for an application that does not run. Its id is fixed, so
/// opening it fences that of an earlier leader.
pub struct AdminProducer {
    pub id: String,
    pub producer: Box<dyn Producer>,
}

impl AdminProducer {
    pub fn open(log: &dyn Log, cluster: Uuid, application: &str) -> Result<Self, LogError> {
        let id = format!("rillway-{cluster}-clerk");
        let transaction =
            Some(Transaction { id: id.clone(), group: application.into(), timeout: Duration::from_secs(60) });
        let producer =
            log.producer(ProducerOptions { name: "rillway-clerk".into(), transaction, buffer_bytes: 8 << 20 })?;
        Ok(Self { id, producer })
    }
}
