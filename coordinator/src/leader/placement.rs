//! Describes the cluster to the assignor, and turns its answer into changes.

use std::collections::BTreeMap;

use rillway_proto::cluster::Phase;
use rillway_proto::{Incarnation, TaskId};

use super::Leader;
use crate::assignor::{self, Availability, Problem};
use crate::cluster::{Change, Cluster, Duty, Millis, Next, Ownership, Task};

/// How many leases a task that has to move waits for a worker that fails to prepare it, and then
/// keeps away from that worker.
const START_TIMEOUT: Millis = 10;

impl Leader {
    pub(super) fn place(&mut self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        if !self.has_heard_from_all() {
            return;
        }
        self.avoid_failing_workers(cluster, now);
        let incarnations: Vec<_> = cluster.workers.keys().copied().collect();
        let problem = self.problem(cluster, &incarnations, now);
        let placements = assignor::assign(&problem);
        for ((id, before), after) in cluster.tasks.keys().zip(&problem.tasks).zip(placements) {
            let target = after.target.filter(|target| Some(*target) != before.owner);
            let recorded = cluster.tasks[id].next;
            let next = target.map(|target| Next { worker: incarnations[target], reason: after.reason });
            let next = next.map(|next| recorded.filter(|recorded| recorded.worker == next.worker).unwrap_or(next));
            let standbys: Vec<_> = after.standbys.iter().map(|standby| incarnations[*standby]).collect();
            if next != recorded || standbys != cluster.tasks[id].standbys {
                changes.push(Change::Plan { task: *id, next, standbys });
            }
        }
    }

    /// Whether all workers from before this term have reported. Until then, a new leader cannot tell who is warm.
    pub(super) fn has_heard_from_all(&self) -> bool {
        self.workers.range(..=Incarnation(self.first_index)).all(|(_, liveness)| liveness.report().is_some())
    }

    pub(super) fn is_warm(&self, worker: Incarnation, task: TaskId) -> bool {
        self.task_report(worker, task).is_some_and(|report| matches!(report.phase, Phase::Standby { warm: true, .. }))
    }

    fn is_following(&self, worker: Incarnation, task: TaskId) -> bool {
        self.task_report(worker, task).is_some_and(|report| matches!(report.phase, Phase::Standby { .. }))
    }

    fn avoid_failing_workers(&mut self, cluster: &Cluster, now: Millis) {
        let max_wait = START_TIMEOUT * self.lease;
        self.avoided.retain(|_, (_, until)| now < *until);
        let mut failing_since = BTreeMap::new();
        let must_move = |task: &Task| task.owner().is_none_or(|owner| cluster.workers[&owner].duty != Duty::Serving);
        for (id, task) in cluster.tasks.iter().filter(|(_, task)| must_move(task)) {
            let Some(next) = task.next_worker() else { continue };
            if self.task_report(next, *id).is_some_and(|report| report.trouble.is_some()) {
                let since = self.failing_since.get(&(*id, next)).copied().unwrap_or(now);
                failing_since.insert((*id, next), since);
                if now - since >= max_wait {
                    self.avoided.insert(*id, (next, now + max_wait));
                }
            }
        }
        self.failing_since = failing_since;
    }

    fn problem(&self, cluster: &Cluster, incarnations: &[Incarnation], now: Millis) -> Problem {
        let mut problem = Problem::default();
        let mut racks = Vec::new();
        for worker in cluster.workers.values() {
            let availability = match worker.duty {
                Duty::Serving if worker.is_damped(now) => Availability::Damped,
                Duty::Serving => Availability::Ready,
                Duty::Draining => Availability::Draining,
                Duty::Leaving => Availability::Leaving,
            };
            let rack = worker.rack.as_ref().map(|rack| intern(&mut racks, rack));
            problem.workers.push(assignor::Worker { threads: worker.threads, rack, availability });
        }
        let index = |worker: Incarnation| incarnations.binary_search(&worker).ok();
        let by_name: BTreeMap<_, _> = cluster.workers.values().map(|worker| &worker.id).zip(0..).collect();
        let mut groups = 0;
        for (app_id, app) in &cluster.apps {
            let able = cluster.workers.values().zip(0..).filter(|(worker, _)| worker.can_run(&app.spec));
            let pool = intern(&mut problem.pools, able.map(|(_, index)| index).collect());
            let layout = app.spec.layout();
            let stateful: Vec<_> = (0..layout.sub_topologies.len()).map(|sub| app.has_changelog(sub as u32)).collect();
            // A leader of an earlier release may have chosen a worker that cannot run the application.
            let able = |worker| index(worker).filter(|worker| problem.pools[pool].binary_search(worker).is_ok());
            for (id, task) in cluster.tasks_of(*app_id) {
                let is_stateful = stateful[id.sub_topology as usize];
                let owner = task.owner().filter(|_| matches!(task.ownership, Ownership::Owned { .. })).and_then(index);
                let standbys: Vec<_> = task.standbys.iter().copied().filter_map(able).collect();
                let following = task.standbys.iter().copied().filter(|worker| self.is_following(*worker, *id));
                let has_state = is_stateful && task.last_owner.is_some();
                let former = task.former_holders(now).filter_map(|worker| by_name.get(worker).copied());
                let former = former.filter(|worker| problem.pools[pool].binary_search(worker).is_ok());
                problem.tasks.push(assignor::Task {
                    pool,
                    group: groups + id.sub_topology as usize,
                    weight: 1 + u32::from(task.load),
                    owner,
                    target: task.next_worker().and_then(able).or(owner),
                    warm: self.warm_workers(*id, task).filter_map(index).collect(),
                    holders: following.filter_map(index).chain(former).filter(|_| has_state).collect(),
                    avoid: self.avoided.get(id).and_then(|(worker, _)| index(*worker)),
                    standbys,
                    standbys_wanted: if is_stateful { layout.settings.standbys as usize } else { 0 },
                });
            }
            groups += stateful.len();
        }
        problem
    }

    fn warm_workers(&self, id: TaskId, task: &Task) -> impl Iterator<Item = Incarnation> {
        // The last owner counts as warm while it has the task's stores open.
        let just_stopped = task.last_owner.filter(|last| match task.ownership {
            Ownership::Owned { .. } => false,
            Ownership::Releasing { .. } => true,
            Ownership::Free | Ownership::Fencing { .. } => task.followers().any(|follower| follower == *last),
        });
        // Before a task has run, every standby is warm at once, and the quickest would get every task.
        let counts = move |worker: &Incarnation| task.last_owner.is_some() || task.next_worker() == Some(*worker);
        task.followers().filter(move |worker| counts(worker) && self.is_warm(*worker, id)).chain(just_stopped)
    }
}

fn intern<T: PartialEq>(known: &mut Vec<T>, item: T) -> usize {
    known.iter().position(|other| *other == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    })
}
