//! Rillway runs Kafka Streams-style topologies as a standing cluster.
//!
//! This crate is what users install and depend on: the `rillway` binary, and [`main`], which gives
//! a binary of their own the same commands.

mod cli;
mod files;

pub use cli::main;
pub use rillway_topology::Topology;
