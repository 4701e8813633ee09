//! Messages between processes, in versioned envelopes, and the admin API's types.
//!
//! This crate never knows about operators.

pub mod access;
pub mod admin;
pub mod cluster;
pub mod figures;
pub mod guard;
mod ids;
pub mod probes;
pub mod process_metrics;
pub mod protocol;
pub mod query;
pub mod release;
pub mod wire;

pub use ids::{AppId, Epoch, Incarnation, ProducerId, TaskId, WorkerId};
