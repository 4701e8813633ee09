//! What Rillway's processes say to each other, and how.
//!
//! `cluster` and `query` have the messages between workers and coordinators, which `wire` sends over HTTP in versioned
//! envelopes. `admin` has the JSON API's types and its client. `access` and `guard` check tokens and TLS, and `release`
//! lets two releases work together.
//!
//! This crate never knows how an operator works, or what a server does with a message.

pub mod access;
pub mod admin;
pub mod allowed;
pub mod cluster;
mod error;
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
