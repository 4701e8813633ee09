//! Carries out each task's moves, and gives the running ones their turns.

use std::mem;

use rillway_engine::runtime::TaskError;
use rillway_log::fault_points;
use rillway_proto::TaskId;

use super::Runner;
use super::lifecycle::{self, Move};
use super::running::Running;
use super::slot::SlotState;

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
                    following.skips.lock().clone_from(&self.skips);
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
        let mut running = Running::start(claim.clone(), restored, count, &self.wake, now)?;
        running.apply_orders(self.intake, &self.skips);
        if let Some((place, offset)) = slot.last_failure.as_ref().and_then(|last_failure| last_failure.error.place()) {
            match running.input_of(place).filter(|input| running.task.offset(*input) <= offset) {
                Some(_) => running.task.stop_at(place.clone(), offset),
                // Another owner has got past the record that failed here.
                None => slot.last_failure = None,
            }
        }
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

    /// Runs one batch of each task, and a commit if one is due. Says whether there was any work.
    pub(super) async fn work(&mut self, now: i64) -> Result<bool, Failure> {
        let mut worked = false;
        if !self.finishing && !self.is_full() {
            // One round adds at most half of what may await a commit.
            let room = self.share.uncommitted(0) / 2 / self.running().count().max(1);
            for (task, slot) in self.slots.iter_mut().filter(|(_, slot)| slot.rewrite.is_none()) {
                let (Some(running), Some(clients)) = (slot.running(), &mut self.clients) else { continue };
                if clients.writer.queued_bytes() > self.share.output() {
                    break;
                }
                if let Some(output) =
                    running.step(&mut *clients.consumer, room, now).await.map_err(|error| (*task, error))?
                {
                    clients.writer.send(output);
                    worked = true;
                }
            }
        }
        if self.time_to_commit(now).is_some_and(|wait| wait.is_zero()) {
            self.commit(now).await?;
            worked = true;
        }
        if worked {
            let running: Vec<_> = self
                .slots
                .values_mut()
                .filter_map(|slot| slot.running())
                .filter(|running| running.task.footprint() > 0)
                .collect();
            let each = self.share.rows() / running.len().max(1);
            running.into_iter().for_each(|running| running.task.trim(each));
        }
        Ok(worked)
    }
}
