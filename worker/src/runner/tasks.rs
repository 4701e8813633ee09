//! Carries out each task's moves, and gives the running ones their turns.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_engine::runtime::{Task, TaskError};
use rillway_functions::Waker;
use rillway_log::fault_points;
use rillway_proto::TaskId;
use rillway_record::Partition;

use super::Runner;
use super::lifecycle::{self, Move};
use super::running::{Room, Running};
use super::slot::SlotState;

/// After this long a round of turns breaks off, so that orders are read and a commit that is due goes first.
const ROUND: Duration = Duration::from_millis(20);
/// Each suspended batch holds its pieces in memory, so beyond this many no task begins another batch.
const MAX_SUSPENDED: usize = 4;

pub(super) type Failure = (TaskId, TaskError);

impl Runner {
    /// Moves each task one step towards its role, and says whether any changed its stage.
    pub(super) fn follow_roles(&mut self, now: i64) -> bool {
        self.roles.keys().for_each(|task| _ = self.slots.entry(*task).or_default());
        let mut moved = false;
        for task in self.slots.keys().copied().collect::<Vec<_>>() {
            let before = self.slots[&task].stage();
            self.make_move(task, lifecycle::next(before, self.roles.get(&task).copied(), self.producer()));
            if let Err(error) = self.start_if_restored(task, now) {
                self.fail(task, error);
            }
            moved |= self.slots.get(&task).is_none_or(|slot| slot.stage() != before);
        }
        moved
    }

    fn make_move(&mut self, task: TaskId, next: Move) {
        let slot = self.slots.get_mut(&task).expect("the caller saw it");
        match next {
            Move::Stay | Move::CommitAndRelease => return,
            Move::Abort => return self.abort(),
            Move::Forget => {
                slot.announce(&self.app, task, None);
                self.slots.remove(&task);
            }
            Move::Release(epoch) => slot.state = SlotState::Released(epoch),
            Move::Follow => {
                // The task's own earlier claim is dropped first.
                slot.state = SlotState::Waiting;
                if let Some(claim) = self.app.claim(task) {
                    slot.state = SlotState::Following(claim.clone(), self.follower.follow(self.session.cluster, claim));
                }
            }
            Move::Restore(epoch) => {
                if let SlotState::Following(claim, following) = mem::take(&mut slot.state) {
                    following.skips.lock().clone_from(&self.orders.skips);
                    self.follower.finish(&following);
                    slot.state = SlotState::Restoring(epoch, claim, following);
                }
            }
        }
        self.follower.wake_up();
    }

    fn start_if_restored(&mut self, task: TaskId, now: i64) -> Result<(), TaskError> {
        let Some(slot) = self.slots.get_mut(&task).filter(|slot| slot.may_run() && !self.finishing) else {
            return Ok(());
        };
        let SlotState::Restoring(epoch, claim, following) = &slot.state else { return Ok(()) };
        let (outcome, count) = {
            let mut progress = following.progress.lock();
            (progress.outcome.take(), progress.restored)
        };
        let Some((restored, rewrite)) = outcome else { return Ok(()) };
        fault_points::reach("handover-restored");
        let mut running = Running::start(claim.clone(), restored, count, &self.checks, now)?;
        let wake = self.wake.clone();
        running.task.wake_by(&Waker(Some(Arc::new(move || wake.notify_one()))));
        running.apply_orders(&self.orders);
        // Another owner may have got past the record that failed here.
        slot.last_failure.take_if(|it| it.error.place().is_some_and(|(place, at)| !running.task.stop_at(place, at)));
        (slot.state, slot.rewrite) = (SlotState::Running(*epoch, Box::new(running)), rewrite);
        Ok(())
    }

    /// Records a task's failure and aborts, since its half-done batch is in the shared transaction. Always gives
    /// `true`, as there is more to do.
    pub(super) fn fail(&mut self, task: TaskId, error: TaskError) -> bool {
        tracing::error!(task = %self.app.task_name(task), error = ?error.to_string(), "the task failed");
        if let TaskError::State(error) = &error {
            self.app.backends.note(error);
        }
        self.slots.entry(task).or_default().note_failure(error);
        self.abort();
        true
    }

    /// Runs a round of turns, and a commit if one is due. Says whether there was any work.
    pub(super) async fn work(&mut self, now: i64) -> Result<bool, Failure> {
        let worked = self.take_turns(now).await?;
        self.turns.set_behind(self.is_behind());
        let commits = self.time_to_commit(now).is_some_and(|wait| wait.is_zero());
        if commits {
            self.commit(now).await?;
        }
        Ok(worked || commits)
    }

    /// Lets each task in turn run one batch, or one piece of its suspended batch.
    async fn take_turns(&mut self, now: i64) -> Result<bool, Failure> {
        let (most_bytes, mut uncommitted) = (self.share.uncommitted(0), self.uncommitted_bytes());
        let cache_bytes = self.share.uncommitted(self.app.layout().settings.cache);
        // A task that has stopped at a bad record, or waits for a function, must not keep the others waiting.
        let is_under_way = |task: &Task| task.is_suspended() && !task.has_stopped() && !task.awaits_calls();
        let mut under_way =
            BTreeSet::from_iter(self.running().filter(|(_, it)| is_under_way(&it.task)).map(|(task, _)| task));
        // Otherwise there might never be a moment at which no batch holds the commit up.
        let awaits_commit = self.running().any(|(_, it)| it.task.is_suspended() && !it.task.has_stopped())
            && self.is_commit_held_up(now);
        let bytes = most_bytes / 2 / self.running().count().clamp(1, 8);
        let piece_bytes = if fault_points::is_set("tiny-pieces") { 0 } else { bytes.clamp(256 << 10, 4 << 20) };
        let mut tasks: Vec<TaskId> = self.running().map(|(task, _)| task).collect();
        let first = tasks.partition_point(|task| Some(*task) < self.next_turn);
        tasks.rotate_left(first);
        let (began, mut worked) = (Instant::now(), false);
        for task in tasks {
            let slot = self.slots.get_mut(&task).filter(|slot| slot.rewrite.is_none());
            let (Some(slot), Some(clients)) = (slot, &mut self.clients) else { continue };
            let (room, Some(running)) =
                (Room { bytes, piece_bytes, one_by_one: slot.goes_one_by_one() }, slot.running())
            else {
                continue;
            };
            if clients.writer.queued_bytes() > self.share.output() || (worked && began.elapsed() > ROUND) {
                self.next_turn = Some(task);
                break;
            }
            let may_go_on = match running.task.is_suspended() {
                true => uncommitted <= most_bytes || !running.task.can_commit(),
                false => {
                    uncommitted <= cache_bytes && under_way.len() < MAX_SUSPENDED && !awaits_commit && !self.finishing
                }
            };
            if !may_go_on {
                continue;
            }
            let (busy, bytes_before) = (running.busy, running.task.uncommitted_bytes());
            let output = running.step(&mut *clients.consumer, room, now).await.map_err(|error| (task, error))?;
            let Some(output) = output else { continue };
            clients.writer.send(output);
            uncommitted = (uncommitted + running.task.uncommitted_bytes()).saturating_sub(bytes_before);
            _ = if is_under_way(&running.task) { under_way.insert(task) } else { under_way.remove(&task) };
            // If this has used the room up, the next round begins behind it.
            (worked, self.next_turn) = (true, Some(TaskId { partition: Partition(task.partition.0 + 1), ..task }));
            self.turns.charge(running.busy - busy).await;
        }
        Ok(worked)
    }

    /// Evicts rows, so that the tasks' stores stay within the runner's share.
    pub(super) fn trim_caches(&mut self) {
        let running = self.slots.values_mut().filter_map(|slot| slot.running());
        let running: Vec<_> = running.filter(|running| running.task.footprint() > 0).collect();
        let each = self.share.rows() / running.len().max(1);
        running.into_iter().for_each(|running| running.task.trim(each));
    }
}
