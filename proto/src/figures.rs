//! What a worker measures.

use std::collections::BTreeMap;
use std::time::Duration;

use rillway_engine::Observations;
use rillway_engine::runtime::BadRecord;
use rillway_record::{Offset, Partition, TopicPartition, envelope};
use serde::{Deserialize, Serialize};

/// A task's counts, as its status shows them. They start at 0 with each grant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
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
    pub dropped: BTreeMap<String, u64>,
    /// Time spent processing.
    pub busy_ms: u64,
    /// The last record that was skipped or dead-lettered, with its place and cause.
    pub last_error: Option<String>,
    /// What does not stop the task, but may spoil or lose its results, and what to do about it.
    pub warnings: Vec<String>,
}

/// The part of a task's report that only the diagnosis reads. Counts start at 0 with each grant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskDetail {
    /// How long the task had run when this was measured. Rates by this clock ignore a heartbeat's delays.
    pub age: Duration,
    /// The counts of each node of its sub-topology, while it runs.
    pub nodes: Vec<NodeFigures>,
    pub inputs: Vec<InputFigures>,
    pub holding: Vec<Holding>,
    pub commits: u64,
    pub commit_time: Duration,
    /// The last few failures that `on_error` passed over, the latest last.
    pub passed_over: Vec<RecordFailure>,
    /// What has stopped the task.
    pub stopped_by: Option<RecordFailure>,
    /// The record that `rillway skip` would pass over.
    pub skippable: Option<BadRecord>,
    pub obstacle: Option<Obstacle>,
    /// What the field and join watches have seen, in all the application's tasks on this worker.
    #[serde(default, with = "envelope::since_2")]
    pub observations: Observations,
    #[serde(default, with = "envelope::since_2")]
    pub neighbour: Option<Neighbour>,
    /// The task runs, and has no rows of a rebuild left to publish.
    #[serde(default, with = "envelope::since_2")]
    pub has_published: bool,
    /// The last few records of global tables that its worker has skipped.
    #[serde(default, with = "envelope::since_2")]
    pub skipped_in_global_tables: Vec<RecordFailure>,
}

/// Another application that takes much of the thread that a task is on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Neighbour {
    /// Its name, or nothing for a caller who may not see it.
    pub application: String,
    pub percent: u8,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeFigures {
    pub received: u64,
    pub emitted: u64,
    pub dropped: Vec<(String, u64)>,
    pub busy: Duration,
}

/// One partition that a task reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct InputFigures {
    pub topic: String,
    /// The next offset to process.
    pub offset: Offset,
    pub lag: Option<u64>,
    /// How far its event time has come.
    pub event_time: Option<i64>,
    /// It has been at its end for so long that it holds no window back.
    pub idle: bool,
    /// For a repartition topic, the partition of the upstream task that sets its event time.
    pub upstream: Option<Partition>,
}

/// A node keeps results back until event time moves on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Holding {
    /// An index into its sub-topology's nodes.
    pub node: usize,
    /// The event time at which the first of them leaves.
    pub until: i64,
    /// The slowest upstream task sets its clock, rather than the newest record.
    pub follows_marks: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordFailure {
    pub node: String,
    pub place: Option<(TopicPartition, Offset)>,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The log will not take what the task writes.
    OutputRefused,
    InputUnreadable,
    /// An input's next records have a key that state would look for on another partition.
    MisplacedKey,
}

/// The memory that a worker's process holds, and its budget.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryUsage {
    pub resident_bytes: Option<u64>,
    pub budget_bytes: u64,
    /// What its stores and unwritten output take of the budget.
    #[serde(default, serialize_with = "where_it_fits", deserialize_with = "envelope::since_2::deserialize")]
    pub used_bytes: Option<u64>,
}

/// Version 1 goes without this figure. Every heartbeat has it, so an older coordinator would otherwise refuse them all.
fn where_it_fits<S: serde::Serializer>(figure: &Option<u64>, to: S) -> Result<S::Ok, S::Error> {
    envelope::since_2::serialize(&figure.filter(|_| !envelope::is_version_1()), to)
}
