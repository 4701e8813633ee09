//! How a task changes hands.
//!
//! A planned move goes from `Owned` through `Releasing` to `Free`. If the owner's producer is revoked instead, the task
//! is `Fencing` until Kafka has fenced it. Only a `Free` task is granted, so no two producers can ever commit for one
//! task.

use rillway_proto::cluster::Revision;
use rillway_proto::{Epoch, Incarnation, ProducerId, TaskId};

use super::cause::Cause;
use super::{Cluster, Duty, Next, Ownership, Task};
use crate::assignor::Reason;

impl Cluster {
    /// The only way to change a task, since it keeps the workers' roles and revisions in step.
    pub(super) fn edit_task(&mut self, id: TaskId, edit: impl FnOnce(&mut Task)) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        let holders = |task: &Task| task.owner().into_iter().chain(task.standbys.clone()).collect::<Vec<_>>();
        let (before, held) = (task.roles(), holders(task));
        edit(task);
        let (after, holding) = (task.roles(), holders(task));
        for (incarnation, _) in before.iter().filter(|role| !after.contains(role)) {
            let worker = self.workers.get_mut(incarnation).expect("only a registered worker has a role");
            worker.roles.remove(&id);
            worker.revision = Revision(self.index);
        }
        for (incarnation, role) in after.iter().filter(|role| !before.contains(role)) {
            let worker = self.workers.get_mut(incarnation).expect("only a registered worker gets a role");
            worker.roles.insert(id, *role);
            worker.revision = Revision(self.index);
        }
        let has_run = task.last_owner.is_some();
        for incarnation in held.iter().filter(|worker| has_run && !holding.contains(worker)) {
            task.remember_holder(self.workers[incarnation].id.clone(), self.at);
        }
    }

    pub(super) fn plan(&mut self, id: TaskId, next: Option<Next>, mut standbys: Vec<Incarnation>) {
        let Some(task) = self.tasks.get(&id) else { return };
        let serves = |worker: &Incarnation| self.workers.get(worker).is_some_and(|worker| worker.duty == Duty::Serving);
        let keeper = task.owner().filter(|_| matches!(task.ownership, Ownership::Owned { .. }));
        let next = next.filter(|next| serves(&next.worker) && Some(next.worker) != keeper);
        let target = next.map(|next| next.worker).or(keeper);
        standbys.retain(|worker| serves(worker) && Some(*worker) != target);
        let planned_move = keeper.zip(next).filter(|(_, next)| task.next_worker() != Some(next.worker));
        let cause = planned_move.map(|(owner, _)| self.cause_of_move(owner));
        if let Some(((_, next), cause)) = planned_move.zip(cause.as_ref()) {
            self.add_task_event(id, next, "is to move to", cause);
        }
        self.edit_task(id, |task| {
            (task.next, task.standbys) = (next, standbys);
            if let Some(cause) = cause {
                task.cause = cause;
            }
        });
    }

    fn cause_of_move(&self, owner: Incarnation) -> Cause {
        let owner = &self.workers[&owner];
        match owner.duty {
            Duty::Serving => Cause::Unbalanced(owner.id.clone()),
            Duty::Draining => Cause::Draining(owner.id.clone()),
            Duty::Leaving => Cause::Leaving(owner.id.clone()),
        }
    }

    pub(super) fn release(&mut self, id: TaskId, epoch: Epoch, to: Option<Incarnation>) {
        let Some(task) = self.tasks.get(&id).filter(|task| task.next_worker() == to) else { return };
        if let Ownership::Owned { epoch: current, producer } = task.ownership
            && current == epoch
        {
            let is_stopping = self.is_stopping(&self.apps[&id.app]);
            let cause = if is_stopping { Cause::Rollout } else { self.cause_of_move(producer.incarnation) };
            self.edit_task(id, |task| (task.ownership, task.cause) = (Ownership::Releasing { epoch, producer }, cause));
        }
    }

    pub(super) fn released(&mut self, id: TaskId, epoch: Epoch) {
        let Some(task) = self.tasks.get(&id) else { return };
        let Some((_, producer)) = task.grant().filter(|(current, _)| *current == epoch) else { return };
        let owner = &self.workers[&producer.incarnation];
        let cause = match task.ownership {
            Ownership::Releasing { .. } => task.cause.clone(),
            _ if owner.duty == Duty::Leaving => Cause::Leaving(owner.id.clone()),
            _ => Cause::GivenUp(owner.id.clone()),
        };
        self.take_from_owner(id, Ownership::Free, cause);
    }

    /// Ends a task's grant. If it is meant for nobody else, its owner keeps the stores open to take it again.
    pub(super) fn take_from_owner(&mut self, id: TaskId, ownership: Ownership, cause: Cause) {
        let owner = self.tasks[&id].owner().filter(|owner| self.workers[owner].duty == Duty::Serving);
        self.edit_task(id, |task| {
            (task.ownership, task.cause) = (ownership, cause);
            if let (None, Some(worker)) = (task.next, owner) {
                task.next = Some(Next { worker, reason: Reason::Warm });
                task.standbys.retain(|standby| *standby != worker);
            }
        });
    }

    pub(super) fn grant(&mut self, id: TaskId, producer: ProducerId, sequence: u64) {
        let Some(task) = self.tasks.get(&id).filter(|task| task.ownership == Ownership::Free) else { return };
        let Some(next) = task.next.filter(|next| next.worker == producer.incarnation) else { return };
        if self.is_stopping(&self.apps[&id.app]) {
            return;
        }
        let Some(worker) = self.workers.get_mut(&next.worker) else { return };
        // A revoked producer left the heartbeats at `worker.sequence` or before, so only an older
        // heartbeat can offer it, even after it has been fenced and forgotten.
        if sequence < worker.sequence || self.revoking.contains_key(&producer) {
            return;
        }
        if *worker.producers.entry(producer).or_insert(id.app) != id.app {
            return;
        }
        worker.sequence = sequence;
        let (epoch, cause) = (Epoch(self.index), task.cause.clone());
        self.add_task_event(id, next, "went to", &cause);
        self.outdate_offsets(id);
        self.edit_task(id, |task| {
            task.ownership = Ownership::Owned { epoch, producer };
            (task.next, task.last_owner) = (None, Some(next.worker));
        });
    }

    pub(super) fn fenced(&mut self, producer: ProducerId) {
        let Some(app) = self.revoking.remove(&producer) else { return };
        let waiting = self.tasks_of(app).filter(|(_, task)| task.ownership == Ownership::Fencing { producer });
        for id in waiting.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.edit_task(id, |task| task.ownership = Ownership::Free);
        }
    }
}
