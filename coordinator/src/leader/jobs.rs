//! Work on the log that must succeed before the cluster's state may move on, such as a fence.
//!
//! The jobs that are needed follow from the replicated state, so a new leader finds them again. Each is retried with
//! backoff, and its success is then recorded as a change.

use std::collections::BTreeMap;

use rillway_proto::admin;
use rillway_proto::{AppId, ProducerId};

use super::{Effects, Leader};
use crate::cluster::{App, Change, Cluster, Millis, Step};

const FIRST_RETRY: Millis = 100;
const LONGEST_RETRY: Millis = 2_000;
/// How many leases a deletion waits for workers to say that they have dropped its tasks.
const STOP_TIMEOUT: Millis = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Fence(ProducerId),
    /// Deletes a deleted application's internal topics and offsets.
    CleanUp(AppId),
    /// Waits until a shadow is so close behind the running version that their swap will be quick.
    CatchUp(Step),
    /// Waits a little for a version to have processed all that it wrote for itself.
    AwaitDrain(Step),
    /// Checks the drain again, now that nothing can write any more.
    ConfirmDrain(Step),
    /// Makes topics and offsets ready for the next version.
    Switch(Step),
}

impl Job {
    fn outcome(self) -> Change {
        match self {
            Self::Fence(producer) => Change::Fenced(producer),
            Self::CleanUp(app) => Change::Forget(app),
            Self::CatchUp(step) => Change::Advance { step, to: admin::Stage::Draining },
            Self::AwaitDrain(step) => Change::Advance { step, to: admin::Stage::Stopping },
            Self::ConfirmDrain(step) => Change::Advance { step, to: admin::Stage::Switching },
            Self::Switch(step) => Change::Switched(step),
        }
    }
}

#[derive(Default)]
pub(super) struct Jobs(BTreeMap<Job, Progress>);

struct Progress {
    stage: Stage,
    wanted_since: Millis,
    retry_after: Millis,
    trouble: Option<String>,
}

#[derive(Clone, Copy)]
enum Stage {
    Due(Millis),
    Running,
    Done,
}

impl Jobs {
    pub fn ended(&mut self, job: Job, now: Millis, outcome: Result<(), String>) {
        let Some(progress) = self.0.get_mut(&job) else { return };
        progress.stage = if outcome.is_ok() { Stage::Done } else { Stage::Due(now + progress.retry_after) };
        progress.retry_after = LONGEST_RETRY.min(progress.retry_after * 2);
        progress.trouble = outcome.err();
    }

    pub fn has_begun(&self, job: Job) -> bool {
        self.0.contains_key(&job)
    }

    /// Why the job's last attempt failed.
    pub fn trouble(&self, job: Job) -> Option<&str> {
        self.0.get(&job)?.trouble.as_deref()
    }
}

impl Leader {
    /// Starts the jobs that are due, and records those that are done. A job starts only once Raft shows the need for
    /// it, and counts only once it has succeeded.
    pub(super) fn advance_jobs(&mut self, cluster: &Cluster, now: Millis, effects: &mut Effects) {
        let fences = cluster.revoking.keys().map(|producer| Job::Fence(*producer));
        // An application's name is free only when no shadow's topics have it.
        let has_shadow =
            |app: &App| cluster.apps.values().any(|it| it.spec.life == app.spec.life && it.spec.shadow.is_some());
        let deleted = cluster.apps.iter().filter(|(id, app)| {
            app.deleting
                && !cluster.revoking.values().any(|of| of == *id)
                && (app.spec.shadow.is_some() || !has_shadow(app))
        });
        let rollouts: Vec<_> = cluster.apps.values().filter_map(|app| self.rollout_job(cluster, app)).collect();
        let mut earlier = std::mem::take(&mut self.jobs.0);
        for job in fences.chain(deleted.map(|(id, _)| Job::CleanUp(*id))).chain(rollouts) {
            let fresh = Progress { stage: Stage::Due(now), wanted_since: now, retry_after: FIRST_RETRY, trouble: None };
            let mut progress = earlier.remove(&job).unwrap_or(fresh);
            match (progress.stage, job) {
                (Stage::Due(_), Job::CleanUp(app))
                    if self.is_still_run(app) && now - progress.wanted_since < STOP_TIMEOUT * self.lease => {}
                (Stage::Due(due), _) if due <= now => {
                    progress.stage = Stage::Running;
                    effects.jobs.push(job);
                }
                (Stage::Due(_) | Stage::Running, _) => {}
                (Stage::Done, _) => effects.changes.push(job.outcome()),
            }
            self.jobs.0.insert(job, progress);
        }
    }

    fn is_still_run(&self, app: AppId) -> bool {
        let runs = |report: &super::liveness::Report| report.tasks.keys().any(|task| task.app == app);
        self.workers.values().any(|liveness| liveness.report().is_none_or(runs))
    }
}
