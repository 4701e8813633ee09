//! The `Log` seam: Kafka through rdkafka, and the embedded log.
//!
//! This crate never knows about topologies or stores.

mod embedded;
mod error;
#[doc(hidden)]
pub mod fault_points;
mod kafka;
mod rules;
mod seam;
mod single_use;

pub use embedded::EmbeddedLog;
pub use error::LogError;
pub use kafka::{KafkaConfig, KafkaLog};
pub use rules::MAX_METADATA_BYTES;
pub use seam::{
    Bounds, Cleanup, Committed, Consumer, ConsumerOptions, Created, Fetched, Log, Producer, ProducerOptions,
    TopicSettings, TopicShape, TopicSpec, Transaction, Waker,
};
