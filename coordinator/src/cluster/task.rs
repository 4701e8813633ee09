//! One task in the replicated state: who owns it, who is to own it next, and where its standbys are.

use rillway_proto::cluster::{AppSpec, Role};
use rillway_proto::{Epoch, Incarnation, ProducerId, TaskId, WorkerId};
use rillway_record::Partition;
use serde::{Deserialize, Serialize};

use super::Millis;
use super::cause::Cause;
use crate::assignor::Reason;

const MAX_FORMER_HOLDERS: usize = 3;
/// After this long, a worker's copy of a task is taken to be deleted or far behind.
const HOLDING_TIME: Millis = 10 * 60_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub ownership: Ownership,
    pub next: Option<Next>,
    /// The workers that keep a copy. While the task moves, this may list its owner, which will stay on as a standby.
    pub standbys: Vec<Incarnation>,
    /// The present owner, or the last one if there is none.
    pub last_owner: Option<Incarnation>,
    /// The tenths of a thread that the task keeps busy. It is replicated so that leaders agree on balance.
    pub load: u8,
    /// Why it needs another owner.
    pub(super) cause: Cause,
    /// Workers that had its state, latest first, with the time until which they kept it current.
    former_holders: Vec<(WorkerId, Millis)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    /// No producer can write for it. Only such a task is granted.
    #[default]
    Free,
    Owned {
        epoch: Epoch,
        producer: ProducerId,
    },
    Releasing {
        epoch: Epoch,
        producer: ProducerId,
    },
    Fencing {
        producer: ProducerId,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Next {
    pub worker: Incarnation,
    pub reason: Reason,
}

impl Task {
    /// The grant that is in force.
    pub fn grant(&self) -> Option<(Epoch, ProducerId)> {
        match self.ownership {
            Ownership::Owned { epoch, producer } | Ownership::Releasing { epoch, producer } => Some((epoch, producer)),
            Ownership::Free | Ownership::Fencing { .. } => None,
        }
    }

    pub fn owner(&self) -> Option<Incarnation> {
        self.grant().map(|(_, producer)| producer.incarnation)
    }

    pub fn next_worker(&self) -> Option<Incarnation> {
        self.next.map(|next| next.worker)
    }

    /// The workers that follow its changelogs.
    pub fn followers(&self) -> impl Iterator<Item = Incarnation> {
        self.next_worker()
            .into_iter()
            .chain(self.standbys.iter().copied())
            .filter(|worker| Some(*worker) != self.owner())
    }

    pub fn former_holders(&self, now: Millis) -> impl Iterator<Item = &WorkerId> {
        self.former_holders.iter().filter(move |(_, until)| now - until < HOLDING_TIME).map(|(worker, _)| worker)
    }

    pub(super) fn roles(&self) -> Vec<(Incarnation, Role)> {
        let owner = match self.ownership {
            Ownership::Owned { epoch, producer } => Some((producer.incarnation, Role::Active { epoch, producer })),
            Ownership::Releasing { epoch, producer } => Some((producer.incarnation, Role::Release { epoch, producer })),
            Ownership::Free | Ownership::Fencing { .. } => None,
        };
        owner.into_iter().chain(self.followers().map(|worker| (worker, Role::Standby))).collect()
    }

    pub(super) fn remember_holder(&mut self, worker: WorkerId, now: Millis) {
        self.former_holders.retain(|(holder, _)| *holder != worker);
        self.former_holders.insert(0, (worker, now));
        self.former_holders.truncate(MAX_FORMER_HOLDERS);
    }
}

pub(super) fn task_ids(spec: &AppSpec) -> impl Iterator<Item = TaskId> {
    (0..).zip(&spec.layout().sub_topologies).flat_map(|(sub_topology, layout)| {
        let app = spec.id;
        (0..layout.tasks).map(move |partition| TaskId { app, sub_topology, partition: Partition(partition) })
    })
}
