//! The cluster's event log, which `rillway events` shows: what happened, and why.

use rillway_proto::admin::Event;
use rillway_proto::{AppId, TaskId, WorkerId};

use super::cause::Cause;
use super::{Cluster, Next};
use crate::assignor::Reason;

const MAX_EVENTS: usize = 5_000;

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
        self.events.push_back(Event { sequence, at: self.at, application, task, worker, message, token: None });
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

    /// Says of the events after the sequence `after` that this token's request caused them.
    pub(super) fn attribute_events(&mut self, after: u64, token: &str) {
        let fresh = self.events.iter_mut().rev().take_while(|event| event.sequence > after);
        fresh.for_each(|event| event.token = Some(token.into()));
    }

    /// The sequence of the latest event.
    pub fn last_event(&self) -> u64 {
        self.events.back().map_or(0, |event| event.sequence)
    }
}
