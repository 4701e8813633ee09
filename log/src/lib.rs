//! Topics, offsets and transactions behind one trait, [`Log`], with two implementations.
//!
//! [`KafkaLog`] talks to a Kafka cluster through librdkafka. [`EmbeddedLog`] keeps topics in a local folder, for a
//! single process. One test suite runs against both.
//!
//! This crate never knows about topologies or stores.

mod api;
mod embedded;
mod error;
#[doc(hidden)]
pub mod fault_points;
mod kafka;
mod rules;
mod single_use;

pub use api::{
    Bounds, Cleanup, Committed, Consumer, ConsumerOptions, Created, Fetched, Log, Producer, ProducerOptions,
    REST_AFTER, TopicSettings, TopicShape, TopicSpec, Transaction, Waker,
};
pub use embedded::EmbeddedLog;
pub use error::LogError;
pub use kafka::{KafkaConfig, KafkaLog};
pub use rules::MAX_METADATA_BYTES;
