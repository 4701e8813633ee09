//! Runs the tasks that the coordinator assigns: node actors, commits, restores and store queries.
//!
//! `control` talks to the coordinator, and hands each task to the `runner` of one thread and application. A runner has
//! its tasks' stores brought up to date by `restore`, pushes batches through their `actors`, and commits through its
//! `writer`. Queries read the committed `backends` directly.
//!
//! This crate never knows about Raft, or how a topology is written and planned: it runs the plan that it is sent.

mod actors;
mod application;
mod backends;
mod budget;
mod changelog_ends;
mod compiled;
mod control;
mod error;
mod global_tables;
mod hooks;
mod listener;
mod metrics;
mod query;
mod restore;
mod retention;
mod runner;
mod server;
mod trail;
mod worker;
mod writer;

pub use compiled::CompiledTopology;
pub use control::LogSource;
pub use error::WorkerError;
pub use listener::{Listener, TaskState};
pub use worker::{Worker, WorkerConfig};
