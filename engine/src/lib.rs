//! Runs plans: the operators, a task's runtime, the test driver, and reading stores.
//!
//! [`Program::link`] builds the `operators` of a physical plan, and [`runtime`] runs one task of the result.
//! This crate never knows about YAML, SQL statements, the optimizer, actix or rdkafka.

mod driver;
mod finite;
mod func;
mod keys;
mod link;
mod linker;
mod operators;
pub mod query;
pub mod runtime;
mod source;
mod source_table;
mod watch;

pub use driver::{Batching, Driver, DriverError};
pub use func::Func;
pub use operators::processor;
pub use runtime::Program;
pub use source_table::table_changes;
pub use watch::Observations;
