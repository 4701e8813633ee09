//! Messages between processes, in versioned bincode envelopes, and the admin API's types.
//!
//! This crate never knows about operators.

pub mod cluster;
mod ids;
pub mod query;

pub use ids::{AppId, Epoch, Incarnation, ProducerId, TaskId, WorkerId};
