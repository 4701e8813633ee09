use std::collections::BTreeMap;
use std::fmt;

use reqwest::Method;
use rillway_plan::{Guarantee, Layout, LogicalPlan};
use rillway_record::{Partition, check_name};
use serde::{Deserialize, Serialize};

use super::client::{AdminClient, AdminError, Repeat, valid};
use super::{Consent, RolloutStatus, VersionSummary};
use crate::cluster::{Definition, TaskFigures};
use crate::{AppId, WorkerId};

/// The longest topology file that a coordinator takes.
pub const MAX_TOPOLOGY_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub topology: TopologySource,
    /// Go on from the offsets and internal topics that an earlier application of this name left.
    #[serde(default)]
    pub adopt: bool,
    /// Start a new application's streams at the offsets of this consumer group.
    #[serde(default)]
    pub from_group: Option<String>,
    #[serde(default)]
    pub consent: Consent,
}

impl Submission {
    pub fn of(topology: TopologySource) -> Self {
        Self { topology, adopt: false, from_group: None, consent: Consent::default() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum TopologySource {
    /// `file_name` is for error messages.
    Yaml {
        text: String,
        file_name: String,
        /// The schema files that it names, by their paths.
        #[serde(default)]
        files: BTreeMap<String, String>,
    },
    /// As the user's binary has built it. Its closures are only named.
    Rust {
        version: String,
        #[schema(value_type = Object)]
        plan: Box<LogicalPlan>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Submitted {
    pub application: String,
    /// The id of the version that has this definition.
    pub id: AppId,
    pub version: u32,
    /// False when the same definition was already there.
    pub created: bool,
    pub created_topics: Vec<String>,
    pub tasks: u32,
    /// Ways in which results may differ from those of an application that always had this version.
    pub cautions: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AppState {
    /// No live worker can run it.
    Waiting,
    /// Some tasks are on their way to running.
    Starting,
    /// Every task runs.
    Running,
    /// A task reports trouble, and keeps trying.
    Troubled,
    /// A task has stopped at a record.
    Failed,
    /// It takes no input, because its user or a changed topic has said so.
    Paused,
    /// Another version is taking over.
    Upgrading,
    Deleting,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AppSummary {
    pub name: String,
    /// The id of the version that runs.
    pub id: AppId,
    /// The id that all its versions share. It names its folder on workers.
    pub life: AppId,
    pub version: u32,
    pub state: AppState,
    #[schema(value_type = String)]
    pub guarantee: Guarantee,
    pub tasks: u32,
    /// All tasks run when this equals `tasks`.
    pub running: u32,
    /// Tasks with a planned move under way.
    pub moving: u32,
    /// Records since each task was last granted.
    pub processed: u64,
    /// Input offsets not yet processed. It is absent until every task has reported its own.
    pub lag: Option<u64>,
    /// Why it is waiting, troubled or failed.
    pub trouble: Option<String>,
    /// The version whose stores are being filled beside this one.
    #[serde(default)]
    pub filling: Option<RolloutStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AppStatus {
    pub summary: AppSummary,
    pub definition: Definition,
    #[schema(value_type = Object)]
    pub layout: Layout,
    pub tasks: Vec<TaskStatus>,
    /// The last few versions, oldest first. The last one runs.
    pub versions: Vec<VersionSummary>,
    pub rollout: Option<RolloutStatus>,
    /// Why the last rollout was given up.
    pub abandoned: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TaskStatus {
    /// `SUB-TOPOLOGY/PARTITION`.
    pub name: String,
    pub sub_topology: u32,
    pub partition: Partition,
    pub owner: Option<WorkerId>,
    pub state: TaskState,
    /// The worker that is to own it next.
    pub moving_to: Option<WorkerId>,
    pub standbys: Vec<StandbyStatus>,
    pub trouble: Option<String>,
    /// The figures that its owner reports, or its next owner if it has none.
    pub figures: TaskFigures,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// No worker can take it.
    Unassigned,
    /// Its next owner is getting ready, or its owner has not reported on it yet.
    Preparing,
    Restoring,
    Running,
    Failed,
    /// Its owner is committing for the last time.
    Releasing,
    /// Its last owner's producer is being fenced.
    Fencing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StandbyStatus {
    pub worker: WorkerId,
    pub warm: bool,
    /// Changelog offsets still to read.
    pub lag: Option<u64>,
}

impl AdminClient {
    /// Returns once the application is recorded; [`Self::application`] tells when its tasks run.
    pub async fn submit(&self, submission: &Submission) -> Result<Submitted, AdminError> {
        self.call(Method::POST, &["applications"], Repeat::Freely, |request| request.json(submission)).await
    }

    pub async fn list(&self) -> Result<Vec<AppSummary>, AdminError> {
        self.get(&["applications"]).await
    }

    pub async fn application(&self, name: &str) -> Result<AppStatus, AdminError> {
        self.get(&["applications", valid(name, check_name)?]).await
    }

    /// Returns when its tasks have stopped, and its internal topics and offsets are gone.
    pub async fn delete(&self, name: &str) -> Result<(), AdminError> {
        self.remove(&["applications", valid(name, check_name)?]).await
    }
}

impl fmt::Display for AppState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
