//! Takes each task one step towards the worker that it is meant for.
//!
//! The owner is told to release a task only once the next worker is warm, so a planned move pauses it only briefly. A
//! task without an owner is granted at once.

use std::collections::BTreeMap;

use rillway_proto::TaskId;
use rillway_proto::cluster::Phase;

use super::Leader;
use crate::cluster::{Change, Cluster, Duty, EndReason, Millis, Ownership, Task};

/// A worker that takes longer over a release is expelled, and so fenced.
const RELEASE_TIMEOUT: Millis = 60_000;

impl Leader {
    pub(super) fn hand_over(&mut self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        let mut releasing_since = BTreeMap::new();
        for (id, task) in &cluster.tasks {
            let is_stopping = cluster.is_stopping(&cluster.apps[&id.app]);
            let grant = || self.grant(*id, task).filter(|_| !is_stopping);
            let Some((epoch, producer)) = task.grant() else {
                changes.extend(grant().filter(|_| task.ownership == Ownership::Free));
                continue;
            };
            let owner = producer.incarnation;
            if self.task_report(owner, *id).is_some_and(|report| report.phase == Phase::Released { epoch }) {
                changes.push(Change::Released { task: *id, epoch });
                changes.extend(grant());
            } else if matches!(task.ownership, Ownership::Releasing { .. }) {
                let since = self.releasing_since.get(&(*id, epoch)).copied().unwrap_or(now);
                releasing_since.insert((*id, epoch), since);
                if now - since >= RELEASE_TIMEOUT {
                    changes.push(Change::End { worker: owner, ending: EndReason::ReleaseTimedOut });
                }
            } else if match task.next_worker() {
                _ if is_stopping => true,
                Some(next) => self.is_warm(next, *id),
                None => cluster.workers[&owner].duty == Duty::Leaving && self.has_heard_from_all(),
            } {
                changes.push(Change::Release { task: *id, epoch, to: task.next_worker() });
            }
        }
        self.releasing_since = releasing_since;
        // After the releases, so that a task released just before its producer closed is not held up.
        self.revoke_dropped_producers(cluster, changes);
    }

    /// Grants a free task, once its next worker offers a producer. It need not be warm: it restores under the grant.
    fn grant(&self, id: TaskId, task: &Task) -> Option<Change> {
        let next = task.next_worker()?;
        let report = self.workers.get(&next)?.report()?;
        let Phase::Standby { producer, .. } = report.tasks.get(&id)?.phase else { return None };
        let is_usable = producer.incarnation == next && report.producers.contains(&producer);
        is_usable.then_some(Change::Grant { task: id, producer, sequence: report.sequence })
    }

    fn revoke_dropped_producers(&self, cluster: &Cluster, changes: &mut Vec<Change>) {
        for (incarnation, worker) in &cluster.workers {
            let Some(report) = self.workers.get(incarnation).and_then(|liveness| liveness.report()) else { continue };
            let dropped = worker.producers.keys().filter(|producer| !report.producers.contains(producer));
            changes.extend(dropped.map(|producer| Change::Revoke { producer: *producer, sequence: report.sequence }));
        }
    }
}
