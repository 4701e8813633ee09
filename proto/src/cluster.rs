//! What workers and the leading coordinator tell each other.
//!
//! Each side sends its whole view every time, so a lost or repeated message does no harm. A task
//! changes hands like this:
//!
//! 1. The next owner is told [`Role::Standby`]. It restores the task's stores, and reports
//!    [`Phase::Standby`] with the producer that would write for the task.
//! 2. The owner is told [`Role::Release`]. It commits and reports [`Phase::Released`]. If instead
//!    its producer leaves [`Heartbeat::producers`], or its lease ends, that producer is fenced.
//! 3. Raft records the grant and its producer, and the next owner is told [`Role::Active`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use rillway_engine::runtime::BadRecord;
pub use rillway_engine::runtime::Intake;
use rillway_plan::{Layout, Plan};
use rillway_record::envelope::{self, Versioned};
use rillway_record::{Offset, TopicPartition};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use crate::figures::TaskFigures;
use crate::figures::{MemoryUsage, TaskDetail};
pub use crate::ids::HeldTopology;
use crate::release::{FormatLevel, StoredPlan};
use crate::{AppId, Epoch, Incarnation, ProducerId, TaskId, WorkerId};

/// Takes a [`WorkerRequest`] and gives a [`CoordinatorReply`].
pub const WORKER_ROUTE: &str = "/internal/v1/worker";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Ends any earlier incarnation of this worker.
    Register(Registration),
    Heartbeat(Heartbeat),
    /// Answered with `Changed` once the assignment's revision differs from `known`, or else after
    /// a while. A worker always keeps one open, so a connection that closes suggests its death.
    Watch {
        incarnation: Incarnation,
        known: Revision,
    },
    /// The worker has stopped. Whatever it has not released is fenced.
    Leave {
        incarnation: Incarnation,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CoordinatorReply {
    Registered(RegistrationReply),
    Assigned(Assignment),
    Changed,
    Left,
    /// Ask this address, or any other coordinator.
    NotLeader {
        leader: Option<String>,
    },
    /// The incarnation has ended. The worker drops its tasks without committing, and registers.
    Expelled,
    /// Asking again will not help.
    Refused {
        reason: String,
    },
}

impl Versioned for WorkerRequest {
    const NAME: &'static str = "a worker's request";
}

impl Versioned for CoordinatorReply {
    const NAME: &'static str = "a coordinator's reply";
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub worker: WorkerId,
    /// Where it answers store queries.
    pub address: String,
    pub threads: u32,
    pub rack: Option<String>,
    /// The Rust topologies compiled into it, and its [`FormatLevel`].
    pub holds: Vec<HeldTopology>,
    /// The coordinator's `embedded_log_key`, from a worker in the same process. A cluster on the
    /// embedded log refuses any other.
    pub embedded_log_key: Option<Uuid>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RegistrationReply {
    pub cluster: Uuid,
    pub incarnation: Incarnation,
    /// The Kafka brokers to connect to, or `None` on the embedded log.
    pub brokers: Option<String>,
    pub lease: Duration,
    /// The addresses of all coordinators.
    pub coordinators: Vec<String>,
}

/// A worker's whole state. It is sent several times per lease, and at once when a task's phase changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The cluster's id, which guards against an incarnation of the same number in another cluster at this address.
    pub cluster: Uuid,
    pub incarnation: Incarnation,
    /// Rises with each heartbeat, so that a delayed one can be ignored.
    pub sequence: u64,
    /// It wants all its tasks moved away.
    pub leaving: bool,
    /// Every producer that is initialised and still in use.
    pub producers: Vec<ProducerId>,
    /// The applications whose specs it has.
    pub apps: Vec<AppId>,
    pub tasks: Vec<TaskReport>,
    pub memory_usage: MemoryUsage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    pub task: TaskId,
    pub phase: Phase,
    /// The task takes no user's input, and all that it has processed is committed.
    pub at_rest: bool,
    /// What keeps the task from making progress, for people to read.
    pub trouble: Option<String>,
    pub figures: TaskFigures,
    pub detail: TaskDetail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Opening stores and clients, or waiting to try that again.
    Preparing,
    /// Following the changelogs. `warm` says that taking over would be quick.
    Standby {
        producer: ProducerId,
        warm: bool,
    },
    /// Granted, and reading the rest of the changelogs.
    Restoring {
        epoch: Epoch,
    },
    Running {
        epoch: Epoch,
    },
    /// Stopped at a record under `on_error: fail`, which `trouble` names. It can be released.
    Failed {
        epoch: Epoch,
    },
    /// Everything written under this epoch is committed, and nothing more will be written.
    Released {
        epoch: Epoch,
    },
}

/// The index of the Raft entry that last changed a worker's assignment. It never falls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Assignment {
    /// A worker ignores an assignment older than the one that it has.
    pub revision: Revision,
    /// Every application in the cluster. A worker deletes its state of any other.
    pub apps: Vec<AppOrders>,
    /// The specs of the applications in `tasks` that the heartbeat did not list.
    pub specs: Vec<AppSpec>,
    /// The worker's role in each task. A task that is not here is dropped; an owned one is left out without a release
    /// only if its application is gone.
    pub tasks: Vec<(TaskId, Role)>,
    /// The addresses of all coordinators, which may have changed since the worker registered.
    #[serde(default, with = "envelope::since_2")]
    pub coordinators: Vec<String>,
}

/// What holds for all tasks of an application.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AppOrders {
    pub id: AppId,
    pub life: AppId,
    pub intake: Intake,
    /// The records and losses that the user has skipped.
    pub skips: Vec<BadRecord>,
    /// Raft's copies of the offsets, for the partitions of which this worker has a task.
    pub saved_offsets: BTreeMap<TopicPartition, SavedOffset>,
    /// A changelog may be lost, so a store whose task has left this worker may be the only copy.
    #[serde(default, with = "envelope::since_2")]
    pub keeps_stores: bool,
    /// The version and its shadow are to come to rest at the same offsets.
    #[serde(default, with = "envelope::since_2")]
    pub swaps: bool,
    /// The last version whose shadow was given up, so that its stores are of no more use.
    #[serde(default, with = "envelope::since_2")]
    pub withdrawn: u32,
    #[serde(default, with = "envelope::since_2")]
    pub redrive: Option<Redrive>,
}

/// An order to feed dead letters to the steps where they failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Redrive {
    /// The application's redrives are numbered from 1.
    pub number: u32,
    /// The letters' offsets, in the order of their partitions.
    pub letters: Vec<(TopicPartition, Range<Offset>)>,
}

/// Raft's copy of a committed offset. Brokers forget one after a week without a commit, and one
/// that took over a group in a hurry can answer from a part of the group's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedOffset {
    pub offset: Offset,
    pub exactness: Exactness,
}

/// Whether anything can have been committed since an offset was copied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exactness {
    /// Its task has had no owner since.
    Exact,
    /// Its task has been granted once since, so only that owner may start from it.
    Granted,
    AtLeast,
}

impl SavedOffset {
    /// Whether this copy shows the broker's offset to be out of date. Rillway never commits a lower offset, but its
    /// user may.
    pub fn supersedes(self, committed: Offset, metadata: &str) -> bool {
        committed < self.offset && rillway_engine::runtime::metadata_owner(metadata).is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Standby,
    /// The worker owns the task. If it no longer has `producer`, it treats this as `Standby`.
    Active {
        epoch: Epoch,
        producer: ProducerId,
    },
    Release {
        epoch: Epoch,
        producer: ProducerId,
    },
}

/// One version of an application. No two have a task or a producer in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppSpec {
    pub id: AppId,
    /// The id of its first version. Local state goes by this.
    pub life: AppId,
    /// The version's number, counted from 1.
    pub version: u32,
    pub definition: Definition,
    /// What workers run. The definition only serves to plan it again, and to be shown.
    pub plan: StoredPlan,
    /// Where each input begins without a committed offset, fixed at submission. One that is not listed begins at its
    /// start.
    pub start_offsets: Vec<(TopicPartition, Offset)>,
    /// The version in which a store last started empty, unless that was the first.
    pub cleared_in: BTreeMap<String, u32>,
    /// The ids of its inputs and internal topics, to which its offsets belong.
    pub topic_ids: BTreeMap<String, u128>,
    /// Internal topics that have lost their records to a deletion, and whose ids are now the new ones.
    #[serde(default, with = "envelope::since_2")]
    pub recreated: BTreeSet<String>,
    /// The offset of the first record that the stores have counted, for each partition where that is not 0.
    #[serde(default, with = "envelope::since_2")]
    pub counted_from: BTreeMap<TopicPartition, Offset>,
    /// The last versions that were rebuilt, and reset, or 0. Each has read the records of earlier dead letters again.
    #[serde(default, with = "envelope::since_2")]
    pub rebuilt_in: u32,
    #[serde(default, with = "envelope::since_2")]
    pub reset_in: u32,
    /// Present if this is no version, but only prepares the stores of the one that has its number.
    #[serde(default, with = "envelope::since_2")]
    pub shadow: Option<Shadow>,
}

/// How a shadow's tasks stand to those of the running version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    /// The running version.
    pub of: AppId,
    /// It computes the stores from the input, and so has the next version's offsets. Otherwise it copies changelogs.
    pub rebuilds: bool,
    /// The inputs that it reads no further than the running version has committed.
    pub trailed: BTreeSet<String>,
    /// The topics that the running version writes, and that it reads to their ends.
    pub copied: BTreeSet<String>,
}

impl AppSpec {
    /// Whether an earlier release planned this version.
    pub fn is_outdated(&self) -> bool {
        self.plan.level() < FormatLevel::CURRENT
    }

    pub fn layout(&self) -> &Layout {
        self.plan.layout()
    }

    /// The consumer group that has its offsets.
    pub fn group(&self) -> String {
        let name = &self.layout().settings.application;
        if self.shadow.is_some() { format!("{name}.v{}", self.version) } else { name.clone() }
    }

    /// Why an input cannot be read on, if it no longer is the topic that this version was planned for.
    pub fn mismatch(&self, topic: &str, partitions: u32, id: u128) -> Option<String> {
        let name = &self.layout().settings.application;
        let is_recreated = self.topic_ids.get(topic).is_some_and(|known| *known != id);
        if let Some(planned) = self.layout().topic(topic).filter(|it| it.role.is_internal()).map(|it| it.partitions) {
            let what = match is_recreated {
                true => "was deleted and created again".into(),
                false if partitions != planned => format!("has {partitions} partitions, not {planned}"),
                false => return None,
            };
            return Some(self.lost_repartition(topic, &what));
        }
        if is_recreated {
            return Some(format!(
                "topic `{topic}` was deleted and created again, so the offsets and state of `{name}` do not belong \
                 to it; start afresh with `rillway reset {name} --to earliest`"
            ));
        }
        let planned = self.layout().catalog.get(topic).filter(|planned| **planned != partitions)?;
        Some(format!(
            "topic `{topic}` has {partitions} partitions, but version {} was planned for {planned}, so keys may have \
             moved away from their state",
            self.version
        ))
    }

    /// Words the loss of a repartition topic, with the ways out. `what` says what has become of it.
    pub fn lost_repartition(&self, topic: &str, what: &str) -> String {
        let name = &self.layout().settings.application;
        format!(
            "the repartition topic `{topic}` {what}, so its unread records may be lost; `rillway skip {name}` goes on \
             without them, and `rillway reset {name} --to earliest` computes everything again"
        )
    }

    pub fn first(id: AppId, definition: Definition, plan: Plan) -> Self {
        Self {
            id,
            life: id,
            version: 1,
            definition,
            plan: StoredPlan::Current(plan),
            start_offsets: Vec::new(),
            cleared_in: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
            recreated: BTreeSet::new(),
            counted_from: BTreeMap::new(),
            rebuilt_in: 0,
            reset_in: 0,
            shadow: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Yaml {
        text: String,
        /// The schema files that it names, by their paths.
        files: BTreeMap<String, String>,
    },
    /// Runs on the workers that hold this version.
    Rust { version: String },
}
