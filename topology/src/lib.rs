//! From what users write to a physical plan.
//!
//! `yaml` and the Rust DSL fill a [`builder`] with a logical plan. The `optimizer` rewrites that, and the
//! `planner` makes it physical. This crate never knows about stores, or records in flight.

pub mod builder;
mod error;
mod optimizer;
mod planner;
mod topology;
mod yaml;

pub use error::TopologyError;
pub use topology::{Topology, parameter_values};
pub use yaml::{PARAMETER_PREFIX, json_schema, read_settings};
