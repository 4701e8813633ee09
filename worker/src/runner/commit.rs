//! When a runner commits, and what goes into the commit.
//!
//! A commit is due after `commit_interval`, when the buffers are full, or when a task is to be released. Each task with
//! changes is flushed and sealed, and the writer's thread commits them all in one transaction. Processing goes on
//! meanwhile, and `complete_commit` tells the stores when it has succeeded.

use std::mem;
use std::time::{Duration, Instant};

use rillway_log::fault_points;
use rillway_proto::TaskId;
use rillway_proto::cluster::{Intake, Role};
use rillway_state::Generation;

use super::running::Running;
use super::slot::{Slot, SlotState};
use super::tasks::Failure;
use super::{PROBATION, Runner};
use crate::writer::Commit;

/// How often even an idle task commits. Brokers forget offsets that are not committed for a week, and tombstones after
/// a day.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3600);

/// The state of a runner's commits. At most one is in flight.
pub(super) struct Commits {
    began_at: Instant,
    renewed_at: Instant,
    in_flight: Option<InFlight>,
}

struct InFlight {
    /// The task, store and generation of each sealed buffer in the commit.
    sealed: Vec<(TaskId, usize, Generation)>,
    /// Its success shows that an earlier error has passed, as it holds more than the first commit of tasks that have
    /// read nothing.
    proves_health: bool,
}

impl Commits {
    pub fn new() -> Self {
        Self { began_at: Instant::now(), renewed_at: Instant::now(), in_flight: None }
    }

    pub fn in_flight_for(&self) -> Option<Duration> {
        self.in_flight.as_ref().map(|_| self.began_at.elapsed())
    }
}

impl Runner {
    pub(super) fn running(&self) -> impl Iterator<Item = (TaskId, &Running)> {
        self.slots.iter().filter_map(|(task, slot)| {
            if let SlotState::Running(_, running) = &slot.state { Some((*task, &**running)) } else { None }
        })
    }

    fn is_told_to_release(&self, task: TaskId) -> bool {
        matches!(self.roles.get(&task), Some(Role::Release { .. }))
    }

    /// Whether the commit buffers have taken all the memory that they may.
    pub(super) fn is_full(&self) -> bool {
        let bytes: usize = self.running().map(|(_, running)| running.task.uncommitted_bytes()).sum();
        bytes > self.share.uncommitted(self.app.layout().settings.cache)
    }

    pub(super) fn has_uncommitted_work(&self, now: i64) -> bool {
        let in_flight = self.clients.as_ref().is_some_and(|clients| clients.commits.in_flight.is_some());
        in_flight || self.running().any(|(_, running)| running.is_dirty(now))
    }

    /// How long until the next commit is due, or `None` while one is in flight or there is nothing to commit.
    pub(super) fn time_to_commit(&self, now: i64) -> Option<Duration> {
        let commits = &self.clients.as_ref().filter(|clients| clients.commits.in_flight.is_none())?.commits;
        let is_due = |(task, running): (TaskId, &Running)| {
            self.is_told_to_release(task)
                || self.slots[&task].rewrite.is_some()
                || (running.task.commit_requested() && running.is_dirty(now))
                || commits.renewed_at.elapsed() > RENEWAL_INTERVAL
        };
        if self.running().any(is_due) || self.is_full() {
            return Some(Duration::ZERO);
        }
        let hurries = self.finishing || self.intake != Intake::Open;
        let interval = if hurries { Duration::ZERO } else { self.app.layout().settings.commit_interval };
        self.has_uncommitted_work(now).then(|| interval.saturating_sub(commits.began_at.elapsed()))
    }

    pub(super) async fn commit(&mut self, now: i64) -> Result<(), Failure> {
        let releasing: Vec<TaskId> =
            self.running().map(|(task, _)| task).filter(|task| self.is_told_to_release(*task)).collect();
        // Whatever `cache` is, marks may release as much as may ever await a commit.
        let release_budget = self.share.uncommitted(0) / self.running().count().max(1);
        let clients = self.clients.as_mut().expect("only clients make a commit due");
        let owner = clients.id.transactional_id(self.session.cluster);
        let renews = clients.commits.renewed_at.elapsed() > RENEWAL_INTERVAL;
        let mut commit = Commit { tasks: Vec::new(), renews, rewrites: Vec::new() };
        let mut in_flight = InFlight { sealed: Vec::new(), proves_health: false };
        for (task, slot) in &mut self.slots {
            let SlotState::Running(_, running) = &mut slot.state else { continue };
            if let Some(rewrite) = slot.rewrite.take() {
                commit.rewrites.push(rewrite);
            } else if commit.renews || running.is_dirty(now) {
                running.task.limit_release(release_budget);
                let (output, sealed) = running.seal(&owner, now).await.map_err(|error| (*task, error))?;
                clients.writer.send(output);
                in_flight
                    .sealed
                    .extend(sealed.changes.iter().map(|(store, generation, _)| (*task, *store, *generation)));
                in_flight.proves_health |= running.has_worked();
                commit.tasks.push((running.claim.clone(), sealed));
            }
            if releasing.contains(task)
                && let SlotState::Running(epoch, running) = mem::take(&mut slot.state)
            {
                fault_points::reach("handover-stopped");
                running.stop(&mut *clients.consumer);
                slot.state = SlotState::Releasing(epoch);
            }
        }
        // An idle task's commit says nothing of the one beside it, whose output was refused.
        let is_untried = |(task, slot): (&TaskId, &Slot)| match &slot.state {
            SlotState::Running(_, running) => !running.has_worked(),
            _ => matches!(self.roles.get(task), Some(Role::Active { .. })),
        };
        in_flight.proves_health &= !self.slots.iter().any(is_untried) || self.reconnect_at.elapsed() > PROBATION;
        let commits = &mut clients.commits;
        (commits.began_at, commits.in_flight) = (Instant::now(), Some(in_flight));
        if commit.renews {
            commits.renewed_at = commits.began_at;
        }
        if commit.tasks.is_empty() && commit.rewrites.is_empty() {
            self.complete_commit()
        } else {
            clients.writer.commit(commit)
        }
        Ok(())
    }

    /// Handles the success of the commit in flight: frees the stores' buffers, and completes releases.
    pub(super) fn complete_commit(&mut self) {
        let took = self.clients.as_ref().and_then(|clients| clients.commits.in_flight_for()).unwrap_or_default();
        let Some(InFlight { sealed, proves_health }) =
            self.clients.as_mut().and_then(|clients| clients.commits.in_flight.take())
        else {
            return;
        };
        self.app.meters.commit_duration.observe(took.as_secs_f64());
        self.slots.values_mut().filter_map(Slot::running).for_each(|running| running.metrics.committed(took));
        for (task, store, generation) in sealed {
            self.slots
                .get_mut(&task)
                .and_then(|slot| slot.running())
                .into_iter()
                .for_each(|running| running.task.mark_committed(store, generation));
        }
        for slot in self.slots.values_mut() {
            match slot.state {
                SlotState::Releasing(epoch) => {
                    fault_points::reach("handover-committed");
                    slot.state = SlotState::Released(epoch);
                }
                SlotState::Running(..) if proves_health => slot.committed(),
                _ => {}
            }
        }
        if proves_health {
            (self.trouble, self.backoff) = (None, Duration::ZERO);
        }
    }
}
