use std::fmt;

use rillway_record::envelope;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::AppSummary;
use crate::cluster::HeldTopology;
use crate::{Incarnation, WorkerId};

/// What any coordinator knows of the leader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Leadership {
    /// The coordinator that answered leads.
    pub leading: bool,
    pub leader: Option<String>,
    pub coordinators: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ClusterStatus {
    pub cluster: Uuid,
    /// Kafka's bootstrap servers. The embedded log has none.
    pub brokers: Option<String>,
    pub members: Vec<Member>,
    pub workers: Vec<WorkerStatus>,
    pub applications: Vec<AppSummary>,
}

/// A coordinator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Member {
    pub id: String,
    pub address: String,
    pub leader: bool,
    /// False while it catches up after joining.
    pub voter: bool,
    /// The leader's last call to it was answered.
    pub reachable: bool,
    /// Raft entries that it lacks.
    pub behind: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WorkerStatus {
    pub id: WorkerId,
    pub incarnation: Incarnation,
    pub address: String,
    pub state: WorkerState,
    pub threads: u32,
    pub rack: Option<String>,
    pub holds: Vec<HeldTopology>,
    /// The tasks that it owns.
    pub tasks: u32,
    /// The tasks whose changelogs it follows.
    pub standbys: u32,
    pub last_heard_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    Live,
    /// It was lost repeatedly, so for a while it gets only what no other worker can run.
    Damped,
    /// Its tasks are moving away.
    Draining,
    /// It has no tasks, and gets none until it registers again.
    Drained,
    /// It is shutting down.
    Leaving,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Event {
    /// Rises by one with each event.
    pub sequence: u64,
    /// Epoch milliseconds, by the leader's clock.
    pub at: i64,
    pub application: Option<String>,
    pub task: Option<String>,
    pub worker: Option<WorkerId>,
    /// What happened and why, as a whole sentence.
    pub message: String,
    /// The name of the token whose request did this. The servers' own are `admin` and `read`.
    #[serde(default, with = "envelope::since_2")]
    pub token: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    /// Only this application's events, and those of workers.
    pub application: Option<String>,
    /// Only events with a higher sequence.
    pub after: Option<u64>,
    /// Only events with a lower sequence. With `limit`, it pages back.
    pub before: Option<u64>,
    /// Only the latest so many.
    pub limit: Option<u32>,
}

impl fmt::Display for WorkerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
