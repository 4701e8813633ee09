//! The entries of the Raft log.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_engine::runtime::BadRecord;
use rillway_proto::admin::{RedriveOutcome, Stage};
use rillway_proto::cluster::{AppSpec, Redrive, Registration, SavedOffset};
use rillway_proto::release::FormatLevel;
use rillway_proto::{AppId, Epoch, Incarnation, ProducerId, TaskId};
use rillway_record::TopicPartition;
use rillway_record::envelope::{self, Versioned};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Duty, EndReason, Millis, Next, Refill, Rollout, Step, StoredToken};

/// One Raft entry: changes that are applied in order, and the time at which the leader proposed them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub at: Millis,
    pub changes: Vec<Change>,
}

/// One change to the cluster's state. Variants are stored by position, so add new ones only at the end. See
/// [`rillway_proto::release`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// A leader's first entry. The very first one names the cluster.
    Lead {
        cluster: Uuid,
        address: String,
    },
    /// Records an event, and changes nothing else.
    Note {
        app: Option<AppId>,
        message: String,
    },
    /// Adds a worker. Its incarnation is the entry's index, so an entry holds at most one of these.
    Register(Registration),
    /// Forgets a worker, and revokes all its producers.
    End {
        worker: Incarnation,
        ending: EndReason,
    },
    SetDuty {
        worker: Incarnation,
        duty: Duty,
    },
    /// Revokes a producer, because the heartbeat numbered `sequence` no longer listed it.
    Revoke {
        producer: ProducerId,
        sequence: u64,
    },
    Fenced(ProducerId),
    Submit(Arc<AppSpec>),
    /// Takes an application's tasks away, and revokes its producers.
    Delete(AppId),
    /// Removes a deleted application, whose topics and offsets are now gone.
    Forget(AppId),
    SaveOffsets {
        app: AppId,
        offsets: Vec<(TopicPartition, SavedOffset)>,
    },
    Plan {
        task: TaskId,
        next: Option<Next>,
        standbys: Vec<Incarnation>,
    },
    /// Tells the owner to release the task, if it is still meant for `to`.
    Release {
        task: TaskId,
        epoch: Epoch,
        to: Option<Incarnation>,
    },
    Released {
        task: TaskId,
        epoch: Epoch,
    },
    /// Gives a free task to the producer that the heartbeat numbered `sequence` offered.
    Grant {
        task: TaskId,
        producer: ProducerId,
        sequence: u64,
    },
    Weigh {
        task: TaskId,
        load: u8,
    },
    /// Pauses or resumes an application, whichever of its versions runs.
    Pause {
        life: AppId,
        paused: bool,
    },
    Halt {
        app: AppId,
        reason: String,
    },
    Skip {
        app: AppId,
        record: BadRecord,
    },
    /// Begins a rollout, unless another is under way.
    RollOut {
        app: AppId,
        rollout: Box<Rollout>,
    },
    Advance {
        step: Step,
        to: Stage,
    },
    Abandon {
        step: Step,
        reason: String,
    },
    /// The log is ready for the next version, which now replaces the running one.
    Switched(Step),
    /// Raises the format level. From now on the cluster records what only coordinators of this level can read.
    Raise(#[serde(with = "envelope::since_2")] FormatLevel),
    BeginRefill {
        life: AppId,
        refill: Refill,
    },
    EndRefill {
        life: AppId,
        version: u32,
    },
    /// Records the ids of a version's internal and `through` topics. It may be the next version of a rollout.
    IdentifyTopics {
        app: AppId,
        ids: BTreeMap<String, u128>,
    },
    BeginRedrive {
        app: AppId,
        redrive: Redrive,
        topic_id: u128,
    },
    EndRedrive {
        app: AppId,
        number: u32,
        outcome: RedriveOutcome,
    },
    CreateToken(StoredToken),
    RevokeToken(String),
    /// Names the token whose request caused the changes before it in its entry.
    By(String),
}

impl Versioned for Change {
    const NAME: &'static str = "a change to the cluster";
}
