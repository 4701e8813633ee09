//! Topologies: the YAML file, the logical plan, the physical plan and the operators.
//!
//! `yaml` and the Rust DSL build a [`graph`]; `optimizer` rewrites it; `plan` makes it physical; [`runtime`] runs its tasks
//! over the `operators`. This crate never knows about actix or rdkafka.

mod driver;
mod error;
pub mod graph;
mod internal_topics;
pub mod layout;
mod listener;
mod operators;
mod optimizer;
mod plan;
pub mod query;
pub mod runtime;
mod topology;
pub mod upgrade;
mod watch;
mod yaml;

pub use driver::{Batching, Driver, DriverError};
pub use error::{Mistake, TopologyError};
pub use listener::{Listener, TaskState};
pub use optimizer::{WITHDRAWN_RULE, rule_names};
pub use plan::Plan;
pub use rillway_schema::usable;
pub use runtime::{Figures, input_ended, metadata_owner, with_owner};
pub use topology::Topology;
pub use watch::Sightings;
