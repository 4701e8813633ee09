//! The `Log` seam: Kafka through rdkafka, and the embedded log.
//!
//! This crate never knows about topologies or stores.

mod error;
mod seam;

pub use error::LogError;
pub use seam::{
    Bounds, Cleanup, Committed, Consumer, ConsumerOptions, Created, Fetched, Log, Producer, ProducerOptions,
    TopicSettings, TopicSpec, Transaction, Waker,
};
