//! Avro, Protobuf and JSON Schema, plain or in Confluent's wire format, the registry's client, and the
//! envelopes of Kafka Connect and Debezium.
//!
//! Records are read and written here, so that only the fields in use are decoded. This crate never knows
//! about topologies.

mod avro;
mod codec;
mod connect;
mod declaration;
mod format;
mod imports;
mod json_schema;
mod numbers;
mod protobuf;
mod registry;
mod sources;
mod values;

pub use connect::{Envelope, EnvelopeReader};
pub use declaration::{Declaration, Subjects};
pub use format::usable;
pub use registry::{RegistryConfig, use_registry};
pub use sources::Language;
