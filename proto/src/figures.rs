//! What a worker measures.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Counts start at 0 with each grant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskFigures {
    pub processed: u64,
    /// Input offsets not yet processed.
    pub lag: Option<u64>,
    pub event_time: Option<i64>,
    /// Changelog offsets read, and still to read.
    pub restored: u64,
    pub restore_lag: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
    /// Records that an operator's rules dropped, by reason.
    pub dropped: Vec<(String, u64)>,
    /// Time spent processing.
    pub busy: Duration,
    /// The last record that was skipped or dead-lettered, with its place and cause.
    pub last_error: Option<String>,
    /// What does not stop the task, but may spoil or lose its results, and what to do about it.
    pub warnings: Vec<String>,
}
