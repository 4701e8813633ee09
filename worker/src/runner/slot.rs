//! One task of a runner: the data of its present stage, and what the coordinator hears of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::TaskState;
use rillway_engine::runtime::{BadRecord, TaskError};
use rillway_proto::cluster::{Intake, Phase, TaskFigures, TaskReport};
use rillway_proto::figures::{Obstacle, TaskDetail};
use rillway_proto::{Epoch, ProducerId, TaskId};
use rillway_state::StateError;

use super::life::Stage;
use super::measures::record_failure;
use super::running::Running;
use crate::application::{Application, Claim};
use crate::restore::{Following, Rewrite};

#[derive(Default)]
pub(super) enum Life {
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
    pub life: Life,
    /// What ended its last run here.
    pub setback: Option<Setback>,
    /// A task that has just started takes no step until this has gone to the writer.
    pub rewrite: Option<Rewrite>,
    told: Option<TaskState>,
}

pub(super) struct Setback {
    pub error: TaskError,
    /// Absent if trying again cannot help.
    retry_at: Option<Instant>,
    pause: Duration,
}

impl Setback {
    /// Someone probably has to act, even if it is tried again meanwhile.
    fn is_failure(&self) -> bool {
        self.retry_at.is_none() || matches!(self.error, TaskError::Node { .. })
    }
}

impl Slot {
    pub fn stage(&self) -> Stage {
        match self.life {
            Life::Waiting => Stage::Waiting,
            Life::Following(..) => Stage::Following,
            Life::Restoring(epoch, ..) => Stage::Restoring(epoch),
            Life::Running(epoch, _) => Stage::Running(epoch),
            Life::Releasing(epoch) => Stage::Releasing(epoch),
            Life::Released(epoch) => Stage::Released(epoch),
        }
    }

    pub fn running(&mut self) -> Option<&mut Running> {
        if let Life::Running(_, running) = &mut self.life { Some(running) } else { None }
    }

    /// A task that has stopped at a record which is now skipped goes on.
    pub fn obey(&mut self, intake: Intake, skips: &[BadRecord]) {
        let is_skipped = |failed: BadRecord| skips.iter().any(|skip| skip.covers(&failed));
        let freed = self.setback.take_if(|setback| setback.error.bad_record().is_some_and(is_skipped)).is_some();
        if let Life::Restoring(_, _, following) = &self.life {
            *following.skips.lock() = skips.into();
        }
        if let Some(running) = self.running() {
            running.obey(intake, skips);
            if freed {
                running.task.resume();
            }
        }
    }

    pub fn set_back(&mut self, error: TaskError) {
        let pause = self
            .setback
            .as_ref()
            .map_or(Duration::from_millis(500), |last| (last.pause * 2).min(Duration::from_secs(30)));
        let may_pass =
            matches!(error, TaskError::Node { .. } | TaskError::State(StateError::Disk(_) | StateError::Damaged(_)));
        self.setback = Some(Setback { error, retry_at: may_pass.then(|| Instant::now() + pause), pause });
    }

    /// A task that failed at a record runs again up to it, so that all before it is committed.
    pub fn may_run(&self) -> bool {
        self.setback.as_ref().is_none_or(|setback| match setback.retry_at {
            Some(at) => Instant::now() >= at,
            None => setback.error.place().is_some(),
        })
    }

    /// A commit shows that a passing trouble has passed.
    pub fn committed(&mut self) {
        self.setback.take_if(|setback| setback.retry_at.is_some());
    }

    /// What Kafka seems to have lost, if the task waits for that.
    fn doubt(&self) -> Option<BadRecord> {
        if let Life::Restoring(_, _, following) = &self.life {
            following.progress.lock().skippable.clone()
        } else {
            None
        }
    }

    /// `settled` says that no commit is in flight.
    pub fn phase(
        &self,
        app: &Application,
        task: TaskId,
        producer: Option<ProducerId>,
        settled: bool,
        now: i64,
    ) -> Phase {
        match (&self.life, producer) {
            (Life::Released(epoch), _) => Phase::Released { epoch: *epoch },
            (Life::Waiting, _) | (_, None) => Phase::Preparing,
            (Life::Following(_, following), Some(producer)) => {
                let has_globals = app.globals.revision().is_some()
                    || app.program.global_tables(task.sub_topology as usize).is_empty();
                Phase::Standby { producer, warm: following.progress.lock().warm && has_globals }
            }
            (Life::Restoring(epoch, ..), _)
                if !self.may_run() && self.setback.as_ref().is_some_and(Setback::is_failure) =>
            {
                Phase::Failed { epoch: *epoch }
            }
            (Life::Restoring(epoch, ..), _) if self.doubt().is_some() => Phase::Failed { epoch: *epoch },
            (Life::Restoring(epoch, ..), _) => Phase::Restoring { epoch: *epoch },
            (Life::Running(epoch, running), _) if running.awaits_global_tables() && app.globals.has_failed() => {
                Phase::Failed { epoch: *epoch }
            }
            (Life::Running(epoch, running), _) if running.awaits_global_tables() => Phase::Restoring { epoch: *epoch },
            (Life::Running(epoch, running), _)
                if running.task.has_stopped()
                    && (self.told == Some(TaskState::Failed) || settled && !running.is_dirty(now)) =>
            {
                Phase::Failed { epoch: *epoch }
            }
            (Life::Running(epoch, _) | Life::Releasing(epoch), _) => Phase::Running { epoch: *epoch },
        }
    }

    /// `refused` says that `shared_trouble` is the log's refusal of the runner's output.
    pub fn report(&self, task: TaskId, phase: Phase, shared_trouble: Option<&String>, refused: bool) -> TaskReport {
        let (trouble, figures) = match &self.life {
            Life::Following(_, following) | Life::Restoring(_, _, following) => {
                let progress = following.progress.lock();
                (
                    progress.trouble.clone(),
                    TaskFigures { restored: progress.restored, restore_lag: progress.lag, ..TaskFigures::default() },
                )
            }
            Life::Running(_, running) => (running.trouble(), running.figures()),
            _ => Default::default(),
        };
        let shows_setback = |setback: &&Setback| setback.retry_at.is_some() || matches!(phase, Phase::Failed { .. });
        let setback = self.setback.as_ref().filter(shows_setback);
        let mut detail =
            if let Life::Running(_, running) = &self.life { running.detail() } else { TaskDetail::default() };
        detail.stopped_by = setback.and_then(|setback| record_failure(&setback.error));
        detail.skippable = setback.and_then(|setback| setback.error.bad_record()).or_else(|| self.doubt());
        if refused && setback.is_none() && trouble.is_none() {
            detail.obstacle = Some(Obstacle::OutputRefused);
        }
        let setback = setback.map(|setback| setback.error.to_string());
        let trouble = setback.or(trouble).or_else(|| shared_trouble.cloned());
        TaskReport { task, phase, at_rest: false, trouble, figures, detail }
    }

    /// Tells the log and the listener of a change. Without a phase, the task has gone.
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
            app.hooks.tell(|listener| listener.task_changed(&task, state));
        }
    }
}
