//! Topologies: the YAML file, the logical plan, the physical plan and the operators.
//!
//! This crate never knows about actix or rdkafka.

pub mod layout;
