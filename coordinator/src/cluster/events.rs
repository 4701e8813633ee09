//! The cluster's event log, which `rillway events` shows: what happened, and why.

use std::fmt;

use rillway_proto::admin::Event;
use rillway_proto::{AppId, TaskId, WorkerId};
use serde::{Deserialize, Serialize};

use super::{Cluster, EndReason, Next};
use crate::assignor::Reason;

const MAX_EVENTS: usize = 5_000;

/// Why a task needs another owner. A worker's id is that of the last owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    #[default]
    Submitted,
    Ended(WorkerId, EndReason),
    ProducerDropped(WorkerId),
    GivenUp(WorkerId),
    Draining(WorkerId),
    Leaving(WorkerId),
    Unbalanced(WorkerId),
    Rollout,
    TopicRecreated,
}

impl Cluster {
    pub(super) fn add_event(
        &mut self,
        app: Option<AppId>,
        task: Option<String>,
        worker: Option<WorkerId>,
        message: String,
    ) {
        let sequence = self.last_event() + 1;
        let application = app.and_then(|app| self.apps.get(&app)).map(|app| app.name().to_owned());
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(Event { sequence, at: self.at, application, task, worker, message });
    }

    pub(super) fn add_task_event(&mut self, task: TaskId, next: Next, verb: &str, cause: &Cause) {
        let (name, worker) = (self.task_name(task), self.workers[&next.worker].id.clone());
        let choice = match next.reason {
            Reason::Warm => "was ready to take over",
            Reason::HoldsState => "has a copy of its state",
            Reason::LeastLoaded => "had the least load",
        };
        let message = format!("Task {name} {verb} worker {worker}, which {choice}, because {cause}.");
        self.add_event(Some(task.app), Some(name), Some(worker), message);
    }

    /// The sequence of the latest event.
    pub fn last_event(&self) -> u64 {
        self.events.back().map_or(0, |event| event.sequence)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Submitted => write!(f, "its application was submitted"),
            Self::Rollout => write!(f, "its application was stopped for a new version"),
            Self::TopicRecreated => write!(f, "an internal topic was created again"),
            Self::Ended(worker, ending) => write!(f, "worker {worker} {ending}"),
            Self::ProducerDropped(worker) => write!(f, "worker {worker} discarded the producer that wrote for it"),
            Self::GivenUp(worker) => write!(f, "worker {worker} gave it up"),
            Self::Draining(worker) => write!(f, "worker {worker} is being drained"),
            Self::Leaving(worker) => write!(f, "worker {worker} is shutting down"),
            Self::Unbalanced(worker) => write!(f, "worker {worker} had more than its share of the load"),
        }
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Restarted => "registered again",
            Self::LeaseExpired => "was silent for a whole lease",
            Self::Disconnected => "lost its connection",
            Self::ReleaseTimedOut => "did not release a task in time",
        })
    }
}
