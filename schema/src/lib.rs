//! Avro, Protobuf and JSON Schema, plain or in Confluent's wire format, the registry's client, and the
//! envelopes of Kafka Connect and Debezium. Also the formats of SQL's declared columns, which build on those.
//!
//! Records are read and written here, so that only the fields in use are decoded. This crate never knows
//! about topologies.

mod avro;
mod codec;
mod columns;
mod connect;
mod declaration;
mod format;
mod imports;
mod inference;
mod json_schema;
mod numbers;
mod protobuf;
mod registry;
mod sources;
mod types;
mod usable;
mod values;

pub use codec::type_of_subject;
pub use columns::{Columns, Encoding, ProtobufNulls};
pub use connect::{Envelope, EnvelopeReader};
pub use declaration::{Declaration, Subjects};
pub use registry::{RegistryConfig, use_registry};
pub use sources::Language;
pub use types::{Column, Type};
pub use usable::usable;
