//! Avro, Protobuf and JSON Schema, and the schema registry.
//!
//! This crate never knows about topologies.
