//! Avro, Protobuf and JSON Schema, plain or in Confluent's wire format, and the registry's client.
//!
//! Libraries parse the schemas. Records are read and written here, so that only the fields in use
//! are decoded. This crate never knows about topologies.

mod avro;
mod codec;
mod declaration;
mod format;
mod json_schema;
mod numbers;
mod protobuf;
mod registry;

pub use declaration::{Declaration, Language, Subjects};
pub use format::usable;
pub use registry::{RegistryConfig, use_registry};
