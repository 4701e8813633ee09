//! When a runner commits, and what goes into the commit.
//!
//! A commit is due after `commit_interval`, when the buffers are full, or when a task is to be released. Each task with
//! changes is flushed and sealed, and the writer's thread commits them all in one transaction. Processing goes on
//! meanwhile, and `complete_commit` tells the stores when it has succeeded.
//!
//! A commit waits a little for suspended batches to end, since it must otherwise store what is left of them.

use std::mem;
use std::time::{Duration, Instant};

use rillway_log::fault_points;
use rillway_proto::TaskId;
use rillway_proto::cluster::{Intake, Role};
use rillway_state::Generation;

use super::running::{FlushLimits, Running};
use super::slot::{Slot, SlotState};
use super::tasks::Failure;
use super::{PROBATION, Runner};
use crate::writer::Commit;

/// How often even an idle task commits. Brokers forget offsets that are not committed for a week, and tombstones after
/// a day.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3600);

/// How often a shadow commits while it has a backlog. Nobody waits for its output, and each commit costs the brokers.
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(1);

/// How long a suspended batch may hold a commit up, and the release of its task.
const WAIT_FOR_BATCH: Duration = Duration::from_millis(100);
const WAIT_FOR_BATCH_TO_RELEASE: Duration = Duration::from_secs(2);
/// How long the tasks' flushes may take together.
const WAIT_FOR_FLUSHES: Duration = Duration::from_secs(1);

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

    pub(super) fn is_behind(&self) -> bool {
        self.running().any(|(_, running)| running.is_behind())
    }

    fn is_due_for_release(&self, task: TaskId, running: &Running) -> bool {
        matches!(self.roles.get(&task), Some(Role::Release { .. }))
            && running.suspended_since.is_none_or(|since| since.elapsed() > WAIT_FOR_BATCH_TO_RELEASE)
    }

    /// The memory that the commit buffers take.
    pub(super) fn uncommitted_bytes(&self) -> usize {
        self.running().map(|(_, running)| running.task.uncommitted_bytes()).sum()
    }

    pub(super) fn has_uncommitted_work(&self, now: i64) -> bool {
        let in_flight = self.clients.as_ref().is_some_and(|clients| clients.commits.in_flight.is_some());
        in_flight || self.running().any(|(_, running)| running.is_dirty(now))
    }

    /// Whether a commit would have to wait for some suspended batch.
    fn awaits_batch(&self) -> bool {
        self.running().any(|(_, running)| {
            let is_young = running
                .suspended_since
                .is_some_and(|since| since.elapsed() < WAIT_FOR_BATCH && !fault_points::is_set("tiny-pieces"));
            !running.task.can_commit() || (is_young && self.uncommitted_bytes() <= self.share.uncommitted(0))
        })
    }

    pub(super) fn is_commit_held_up(&self, now: i64) -> bool {
        self.awaits_batch() && self.time_until_due(now).is_some_and(|wait| wait.is_zero())
    }

    /// How long until the next commit, or `None` while one is in flight or held up, or there is nothing to commit.
    pub(super) fn time_to_commit(&self, now: i64) -> Option<Duration> {
        if self.awaits_batch() { None } else { self.time_until_due(now) }
    }

    fn time_until_due(&self, now: i64) -> Option<Duration> {
        let commits = &self.clients.as_ref().filter(|clients| clients.commits.in_flight.is_none())?.commits;
        let is_due = |(task, running): (TaskId, &Running)| {
            self.is_due_for_release(task, running)
                || self.slots[&task].rewrite.is_some()
                || (running.task.commit_requested() && running.is_dirty(now))
                || (running.task.is_suspended() && fault_points::is_set("tiny-pieces"))
                || commits.renewed_at.elapsed() > RENEWAL_INTERVAL
        };
        if self.running().any(is_due)
            || self.uncommitted_bytes() > self.share.uncommitted(self.app.layout().settings.cache)
        {
            return Some(Duration::ZERO);
        }
        let hurries = self.finishing || self.orders.intake != Intake::Open || self.orders.swaps;
        let interval = match self.app.layout().settings.commit_interval {
            _ if hurries => Duration::ZERO,
            usual if self.turns.uses_spare_time && self.is_behind() => usual.max(CATCH_UP_INTERVAL),
            usual => usual,
        };
        self.has_uncommitted_work(now).then(|| interval.saturating_sub(commits.began_at.elapsed()))
    }

    pub(super) async fn commit(&mut self, now: i64) -> Result<(), Failure> {
        let releasing: Vec<TaskId> = self
            .running()
            .filter(|(task, running)| self.is_due_for_release(*task, running))
            .map(|(task, _)| task)
            .collect();
        // Whatever `cache` is, marks may release as much as may ever await a commit.
        let uncommitted_bytes = self.share.uncommitted(0) / self.running().count().max(1);
        let limits = FlushLimits {
            until: Instant::now() + WAIT_FOR_FLUSHES,
            uncommitted_bytes,
            output_bytes: self.share.output(),
        };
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
                running.task.limit_release(uncommitted_bytes);
                let sealed = running.seal(&clients.writer, &mut self.turns, limits, &owner, now).await;
                let sealed = sealed.map_err(|error| (*task, error))?;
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
