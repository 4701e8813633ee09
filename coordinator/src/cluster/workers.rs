//! Applies the changes that register and remove workers, and those that revoke their producers.

use rillway_proto::cluster::{Registration, Revision};
use rillway_proto::{Incarnation, ProducerId, WorkerId};

use super::cause::Cause;
use super::{Cluster, Duty, EndReason, MAX_WORKERS, Millis, Ownership, Worker};

/// A worker that is lost this often within [`FLAP_WINDOW`] is *damped* when it returns: for a while it gets only what
/// no other worker can run.
const FLAPS: usize = 3;
const FLAP_WINDOW: Millis = 120_000;
pub(super) const DAMPING: Millis = 30_000;
/// For so long, a worker that was lost counts against the cluster's health.
pub const MISSED_FOR: Millis = 15 * 60_000;

impl Cluster {
    /// How many workers were lately lost, and have not been here since.
    pub fn missed_workers(&self, now: Millis) -> usize {
        let is_missed = |(worker, losses): &(&WorkerId, &Vec<Millis>)| {
            losses.last().is_some_and(|lost| {
                let mut since = self.events.iter().rev().take_while(|event| event.at > *lost);
                now - lost < MISSED_FOR
                    && self.worker_named(&worker.0).is_none()
                    && !since.any(|event| event.worker.as_ref() == Some(*worker) && event.task.is_none())
            })
        };
        self.losses.iter().filter(is_missed).count()
    }

    pub(super) fn register(&mut self, registration: Registration) {
        let id = registration.worker.clone();
        if let Some((earlier, _)) = self.worker_named(&id.0) {
            self.end(earlier, EndReason::Restarted);
        }
        if self.workers.len() >= MAX_WORKERS {
            return;
        }
        let losses = self.losses.get(&id).into_iter().flatten().filter(|lost| self.at - **lost < FLAP_WINDOW).count();
        let mut message = format!("Worker {id} joined from {}.", registration.address);
        let mut damped_until = 0;
        if losses >= FLAPS {
            damped_until = self.at + DAMPING;
            message += &format!(
                " It was lost {losses} times in {} s, so for {} s it gets only what no other worker can run.",
                FLAP_WINDOW / 1000,
                DAMPING / 1000
            );
        }
        self.workers.insert(Incarnation(self.index), Worker::new(registration, damped_until, Revision(self.index)));
        self.add_event(None, None, Some(id), message);
    }

    pub(super) fn end(&mut self, incarnation: Incarnation, ending: EndReason) {
        let Some(worker) = self.workers.get(&incarnation).cloned() else { return };
        let cause = Cause::Ended(worker.id.clone(), ending);
        for producer in worker.producers.keys() {
            self.revoke(*producer, &cause);
        }
        for id in worker.roles.keys() {
            self.edit_task(*id, |task| {
                task.next.take_if(|next| next.worker == incarnation);
                task.standbys.retain(|standby| *standby != incarnation);
            });
        }
        self.workers.remove(&incarnation);
        if ending != EndReason::Left && worker.duty != Duty::Leaving {
            self.count_loss(worker.id.clone());
        }
        self.add_event(None, None, Some(worker.id.clone()), format!("Worker {} {ending}.", worker.id));
    }

    fn count_loss(&mut self, worker: WorkerId) {
        let now = self.at;
        self.losses.retain(|_, losses| losses.last().is_some_and(|lost| now - lost < MISSED_FOR));
        if self.losses.len() < MAX_WORKERS {
            let losses = self.losses.entry(worker).or_default();
            losses.push(now);
            losses.drain(..losses.len().saturating_sub(FLAPS));
        }
    }

    pub(super) fn set_duty(&mut self, incarnation: Incarnation, duty: Duty) {
        let Some(worker) = self.workers.get_mut(&incarnation).filter(|worker| worker.duty < duty) else { return };
        worker.duty = duty;
        let id = worker.id.clone();
        let doing = if duty == Duty::Leaving { "is shutting down" } else { "is being drained" };
        self.add_event(None, None, Some(id.clone()), format!("Worker {id} {doing}."));
    }

    pub(super) fn revoke_dropped(&mut self, producer: ProducerId, sequence: u64) {
        let Some(worker) = self.workers.get_mut(&producer.incarnation) else { return };
        if sequence >= worker.sequence {
            worker.sequence = sequence;
            let cause = Cause::ProducerDropped(worker.id.clone());
            self.revoke(producer, &cause);
        }
    }

    pub(super) fn revoke(&mut self, producer: ProducerId, cause: &Cause) {
        let Some(worker) = self.workers.get_mut(&producer.incarnation) else { return };
        let Some(app) = worker.producers.remove(&producer) else { return };
        self.revoking.insert(producer, app);
        let writes_for = |id: &_| self.tasks[id].grant().is_some_and(|(_, writer)| writer == producer);
        for id in worker.owned().filter(writes_for).collect::<Vec<_>>() {
            self.take_from_owner(id, Ownership::Fencing { producer }, cause.clone());
        }
    }
}
