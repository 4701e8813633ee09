//! One task of a runner: the data of its present stage, and what the coordinator hears of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::TaskState;
use rillway_engine::runtime::{BadRecord, TaskError};
use rillway_proto::cluster::{AppOrders, Phase, TaskFigures, TaskReport};
use rillway_proto::figures::{Obstacle, TaskDetail};
use rillway_proto::{Epoch, ProducerId, TaskId};
use rillway_state::StateError;

use super::lifecycle::Stage;
use super::metrics::record_failure;
use super::running::Running;
use crate::application::{Application, Claim};
use crate::restore::{Following, Rewrite};

/// A batch that has been suspended for this long, and could not commit, may have outlasted its transaction.
const OVERLONG_BATCH: Duration = Duration::from_secs(10);
const ONE_BY_ONE_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) enum SlotState {
    #[default]
    Waiting,
    Following(Arc<Claim>, Arc<Following>),
    Restoring(Epoch, Arc<Claim>, Arc<Following>),
    Running(Epoch, Box<Running>),
    Releasing(Epoch),
    Released(Epoch),
}

#[derive(Default)]
pub(super) struct Slot {
    pub state: SlotState,
    /// The error that ended the task's last run on this worker.
    pub last_failure: Option<TaskFailure>,
    /// Lost changelogs to write again. A task that has just started takes no step until this has gone to the writer.
    pub rewrite: Option<Rewrite>,
    /// Until then its batches are single records, so that commits can fall between those of one that took too long.
    one_by_one_until: Option<Instant>,
    told: Option<TaskState>,
}

pub(super) struct TaskFailure {
    pub error: TaskError,
    /// When to run the task again, or `None` if that cannot help.
    retry_at: Option<Instant>,
    pause: Duration,
}

impl TaskFailure {
    /// Whether someone probably has to act, even if the task is tried again meanwhile.
    fn is_failure(&self) -> bool {
        self.retry_at.is_none() || matches!(self.error, TaskError::Node { .. })
    }
}

impl Slot {
    pub fn stage(&self) -> Stage {
        match self.state {
            SlotState::Waiting => Stage::Waiting,
            SlotState::Following(..) => Stage::Following,
            SlotState::Restoring(epoch, ..) => Stage::Restoring(epoch),
            SlotState::Running(epoch, _) => Stage::Running(epoch),
            SlotState::Releasing(epoch) => Stage::Releasing(epoch),
            SlotState::Released(epoch) => Stage::Released(epoch),
        }
    }

    pub fn running(&mut self) -> Option<&mut Running> {
        if let SlotState::Running(_, running) = &mut self.state { Some(running) } else { None }
    }

    /// Passes on the application's intake and skips. A task that has stopped at a record which is now skipped goes on.
    pub fn apply_orders(&mut self, orders: &AppOrders) {
        let skips = &orders.skips[..];
        let is_skipped = |failed: BadRecord| skips.iter().any(|skip| skip.covers(&failed));
        let freed =
            self.last_failure.take_if(|last_failure| last_failure.error.bad_record().is_some_and(is_skipped)).is_some();
        if let SlotState::Restoring(_, _, following) = &self.state {
            *following.skips.lock() = skips.into();
        }
        if let Some(running) = self.running() {
            running.apply_orders(orders);
            if freed {
                running.task.resume();
            }
        }
    }

    /// Whether it is neither running nor a standby that has all of its changelogs.
    pub fn is_catching_up(&self) -> bool {
        match &self.state {
            SlotState::Running(..) | SlotState::Released(_) => false,
            SlotState::Following(_, following) => {
                let progress = following.progress.lock();
                !progress.warm || progress.lag > 0
            }
            _ => true,
        }
    }

    pub fn note_abort(&mut self) {
        let since = self.running().filter(|running| !running.task.can_commit()).and_then(|it| it.suspended_since);
        if since.is_some_and(|since| since.elapsed() > OVERLONG_BATCH) {
            self.one_by_one_until = Some(Instant::now() + ONE_BY_ONE_FOR);
        }
    }

    pub fn goes_one_by_one(&self) -> bool {
        self.one_by_one_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn note_failure(&mut self, error: TaskError) {
        let pause = self
            .last_failure
            .as_ref()
            .map_or(Duration::from_millis(500), |last| (last.pause * 2).min(Duration::from_secs(30)));
        let may_pass =
            matches!(error, TaskError::Node { .. } | TaskError::State(StateError::Disk(_) | StateError::Damaged(_)));
        self.last_failure = Some(TaskFailure { error, retry_at: may_pass.then(|| Instant::now() + pause), pause });
    }

    /// Whether the task may start. One that failed at a record runs again up to it, so that all before it is committed.
    pub fn may_run(&self) -> bool {
        self.last_failure.as_ref().is_none_or(|last_failure| match last_failure.retry_at {
            Some(at) => Instant::now() >= at,
            None => last_failure.error.place().is_some(),
        })
    }

    /// Forgets a transient failure, since a commit has succeeded.
    pub fn committed(&mut self) {
        self.last_failure.take_if(|last_failure| last_failure.retry_at.is_some());
    }

    /// What Kafka seems to have lost, if the task waits for that.
    fn suspected_loss(&self) -> Option<BadRecord> {
        if let SlotState::Restoring(_, _, following) = &self.state {
            following.progress.lock().skippable.clone()
        } else {
            None
        }
    }

    /// The phase to report to the coordinator. `settled` says that no commit is in flight.
    pub fn phase(
        &self,
        app: &Application,
        task: TaskId,
        producer: Option<ProducerId>,
        settled: bool,
        now: i64,
    ) -> Phase {
        match (&self.state, producer) {
            (SlotState::Released(epoch), _) => Phase::Released { epoch: *epoch },
            (SlotState::Waiting, _) | (_, None) => Phase::Preparing,
            (SlotState::Following(_, following), Some(producer)) => {
                let has_globals = app.globals.revision().is_some()
                    || app.program.global_tables(task.sub_topology as usize).is_empty();
                Phase::Standby { producer, warm: following.progress.lock().warm && has_globals }
            }
            (SlotState::Restoring(epoch, ..), _)
                if !self.may_run() && self.last_failure.as_ref().is_some_and(TaskFailure::is_failure) =>
            {
                Phase::Failed { epoch: *epoch }
            }
            (SlotState::Restoring(epoch, ..), _) if self.suspected_loss().is_some() => Phase::Failed { epoch: *epoch },
            (SlotState::Restoring(epoch, ..), _) => Phase::Restoring { epoch: *epoch },
            (SlotState::Running(epoch, running), _) if running.awaits_global_tables() && app.globals.has_failed() => {
                Phase::Failed { epoch: *epoch }
            }
            (SlotState::Running(epoch, running), _) if running.awaits_global_tables() => {
                Phase::Restoring { epoch: *epoch }
            }
            (SlotState::Running(epoch, running), _)
                if running.task.has_stopped()
                    && (self.told == Some(TaskState::Failed) || settled && !running.is_dirty(now)) =>
            {
                Phase::Failed { epoch: *epoch }
            }
            (SlotState::Running(epoch, _) | SlotState::Releasing(epoch), _) => Phase::Running { epoch: *epoch },
        }
    }

    /// The task's part of a heartbeat. `refused` says that `shared_trouble` is the log's refusal of the runner's
    /// output.
    pub fn report(&self, task: TaskId, phase: Phase, shared_trouble: Option<&String>, refused: bool) -> TaskReport {
        let (trouble, figures) = match &self.state {
            SlotState::Following(_, following) | SlotState::Restoring(_, _, following) => {
                let progress = following.progress.lock();
                (
                    progress.trouble.clone(),
                    TaskFigures { restored: progress.restored, restore_lag: progress.lag, ..TaskFigures::default() },
                )
            }
            SlotState::Running(_, running) => (running.trouble(), running.figures()),
            _ => Default::default(),
        };
        let shows_failure =
            |last_failure: &&TaskFailure| last_failure.retry_at.is_some() || matches!(phase, Phase::Failed { .. });
        let last_failure = self.last_failure.as_ref().filter(shows_failure);
        let mut detail =
            if let SlotState::Running(_, running) = &self.state { running.detail() } else { TaskDetail::default() };
        detail.stopped_by =
            last_failure.and_then(|last_failure| record_failure(&last_failure.error)).or(detail.stopped_by);
        detail.skippable =
            last_failure.and_then(|last_failure| last_failure.error.bad_record()).or_else(|| self.suspected_loss());
        if refused && last_failure.is_none() && trouble.is_none() {
            detail.obstacle = Some(Obstacle::OutputRefused);
        }
        let last_failure = last_failure.map(|last_failure| last_failure.error.to_string());
        let trouble = last_failure.or(trouble).or_else(|| shared_trouble.cloned());
        TaskReport { task, phase, at_rest: false, trouble, figures, detail }
    }

    /// Logs a change of the task's state, and tells the listener. Without a phase, the task has gone.
    pub fn announce(&mut self, app: &Application, task: TaskId, phase: Option<Phase>) {
        let state = match phase {
            Some(Phase::Preparing) => return,
            Some(Phase::Standby { .. }) => TaskState::Standby,
            Some(Phase::Restoring { .. }) => TaskState::Restoring,
            Some(Phase::Running { .. }) => TaskState::Running,
            Some(Phase::Failed { .. }) => TaskState::Failed,
            Some(Phase::Released { .. }) | None => TaskState::Stopped,
        };
        if self.told.replace(state) != Some(state) {
            let task = app.task_name(task);
            tracing::info!(%task, ?state, "the task changed state");
            app.hooks.notify(|listener| listener.task_changed(&task, state));
        }
    }
}
