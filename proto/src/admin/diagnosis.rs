//! Live figures, and what they say about an application's health.
//!
//! Times are epoch milliseconds, by the leader's clock unless they are event times. Rates are per
//! second, over the last five seconds. Only the leader keeps any of this, in memory.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::Method;
use rillway_record::{Offset, Partition, check_name};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::client::{AdminClient, AdminError, Repeat, valid};
use super::{AppSummary, TaskState, TaskStatus};
use crate::WorkerId;
pub use crate::figures::{Holding, InputFigures, Neighbour, Obstacle};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClusterLive {
    pub at: i64,
    pub workers: Vec<WorkerLive>,
    pub moves: Vec<TaskMove>,
    pub applications: Vec<AppHealth>,
    /// What is wrong with Kafka or the workers.
    #[serde(default)]
    pub concerns: Vec<Concern>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub health: Health,
    /// One or two sentences.
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkerLive {
    pub id: WorkerId,
    /// The share of its threads' time that goes into processing, from 0 to 1.
    pub load: f64,
    /// What its process holds in RAM, where the system tells.
    pub memory_bytes: Option<u64>,
    /// What its stores and unwritten output take of its `--memory`.
    #[serde(default)]
    pub memory_used_bytes: Option<u64>,
    /// Its `--memory`.
    pub memory_budget_bytes: Option<u64>,
    /// How many tasks it owns, by application.
    pub tasks: BTreeMap<String, u32>,
}

/// A task on its way to running on another worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskMove {
    pub application: String,
    pub task: String,
    /// The task's present owner. It has none after a failure.
    pub from: Option<WorkerId>,
    pub to: WorkerId,
    pub state: TaskState,
    /// Changelog offsets that `to` has read, and has yet to read.
    pub restored: u64,
    pub restore_lag: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppHealth {
    pub name: String,
    pub health: Health,
    pub headline: String,
    pub rates: Rates,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rates {
    /// Records read from users' topics, and written to them.
    pub input: f64,
    pub output: f64,
    /// The mean time that a commit took. Absent if there was none.
    pub commit_ms: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppLive {
    pub at: i64,
    /// Counts include all that running tasks had counted by then, and everything after it.
    pub watched_since: i64,
    pub summary: AppSummary,
    pub rates: Rates,
    /// How fast the lag has grown, in offsets per second, if it has grown all through the last half minute.
    pub lag_growth: Option<f64>,
    /// Within a sub-topology, parents come first.
    pub nodes: Vec<NodeLive>,
    pub edges: Vec<Edge>,
    pub tasks: Vec<TaskLive>,
    /// The latest first.
    pub errors: Vec<RecentError>,
    /// A sentence for each field that an expression reads, and that no record has had on any worker.
    #[serde(default)]
    pub missing_fields: Vec<String>,
    /// A sentence for each join that has matched nothing on any worker, with a key of each side.
    #[serde(default)]
    pub unmatched_joins: Vec<String>,
    /// Up to 50 of the topics that its running tasks have computed for records.
    #[serde(default)]
    pub computed_topics: Vec<String>,
    /// A sentence on why Kafka is out of the leader's reach, if it is.
    #[serde(default)]
    pub outage: Option<String>,
}

/// One node of the plan, summed over its tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeLive {
    /// Its index in [`AppLive::nodes`].
    pub id: usize,
    pub sub_topology: u32,
    pub name: String,
    pub operator: String,
    pub detail: String,
    pub role: NodeRole,
    /// Topics, by name.
    pub reads: Vec<String>,
    pub writes: Option<String>,
    pub stores: Vec<String>,
    pub rate_in: f64,
    pub rate_out: f64,
    /// Failed records included.
    pub rate_dropped: f64,
    /// How many threads it keeps busy: 0.5 is half of one.
    pub busy: f64,
    pub total: Counts,
    /// What has reached it since it last passed anything on.
    pub since_output: Counts,
    /// When the first of that came.
    pub silent_since: Option<i64>,
    pub last_input_at: Option<i64>,
    pub last_output_at: Option<i64>,
    /// When it last dropped a record, by reason.
    pub last_dropped_at: BTreeMap<String, i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeRole {
    /// It reads a user's topic.
    Input,
    /// It writes a user's topic.
    Output,
    #[default]
    Inner,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub received: u64,
    pub emitted: u64,
    /// By reason, such as `filtered`, `late`, `join_miss`, `null_key` or `failed`.
    pub dropped: BTreeMap<String, u64>,
}

/// Between two of [`AppLive::nodes`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// The topic that carries it, if it is not within one task.
    pub topic: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskLive {
    #[serde(flatten)]
    pub status: TaskStatus,
    /// Records that it processes.
    pub rate: f64,
    /// The share of one thread that it takes.
    pub busy: f64,
    /// What kind of thing its `trouble` is, where that is known.
    pub obstacle: Option<Obstacle>,
    /// It has stopped because Kafka seems to have lost something. Only the leader's diagnosis reads this.
    #[serde(skip)]
    pub suspects_loss: bool,
    #[serde(skip)]
    pub neighbour: Option<Neighbour>,
    pub inputs: Vec<InputFigures>,
    /// Here `node` is an index into [`AppLive::nodes`].
    pub holding: Vec<Holding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecentError {
    pub at: i64,
    pub task: String,
    pub node: String,
    /// The input record that failed. There is none if the error stems from no one record, as when a window closes.
    pub place: Option<RecordPlace>,
    pub cause: String,
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecordPlace {
    pub topic: String,
    pub partition: Partition,
    pub offset: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Skipped,
    DeadLettered,
    /// It stopped its task.
    Stopped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    /// Only points with a later `at`.
    pub after: Option<i64>,
}

/// One second of an application. The leader keeps the last 15 minutes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryPoint {
    pub at: i64,
    #[serde(flatten)]
    pub rates: Rates,
    pub lag: Option<u64>,
}

/// The answer to "why is there no output?".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub application: String,
    /// The health of the worst finding.
    pub health: Health,
    /// One sentence.
    pub headline: String,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    /// Nothing is wrong, but output waits: for input, event time, a restore or someone's word.
    Waiting,
    /// It runs, but loses records or falls behind.
    Degraded,
    /// Some or all of it has stopped.
    Failing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub cause: Cause,
    pub health: Health,
    /// What was seen, as a whole sentence.
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
    /// An index into [`AppLive::nodes`].
    pub node: Option<usize>,
    pub task: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Deleting,
    Paused,
    Upgrading,
    FailedRecord,
    OutputRefused,
    InputUnreadable,
    TopologyNotHeld,
    NoWorker,
    BrokersDown,
    Trouble,
    Restoring,
    Starting,
    BadRecords,
    LateDrops,
    JoinMisses,
    MissingField,
    AllFiltered,
    Dropped,
    WindowWaiting,
    NothingEmitted,
    FallingBehind,
    SharedThread,
    Warning,
    NoInput,
    /// One that a later release knows.
    #[serde(other)]
    Other,
}

impl AdminClient {
    pub async fn cluster_live(&self) -> Result<ClusterLive, AdminError> {
        self.get(&["live"]).await
    }

    pub async fn live(&self, name: &str) -> Result<AppLive, AdminError> {
        self.get(&["applications", valid(name, check_name)?, "live"]).await
    }

    pub async fn history(&self, name: &str, query: &HistoryQuery) -> Result<Vec<HistoryPoint>, AdminError> {
        let path = ["applications", valid(name, check_name)?, "history"];
        self.call(Method::GET, &path, Repeat::Freely, |request| request.query(query)).await
    }

    pub async fn why(&self, name: &str) -> Result<Diagnosis, AdminError> {
        self.get(&["applications", valid(name, check_name)?, "why"]).await
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for RecordPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} of partition {} of `{}`", self.offset, self.partition, self.topic)
    }
}
