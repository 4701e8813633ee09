//! Takes each rollout through its stages.

use rillway_proto::admin::{RolloutStatus, Stage};
use rillway_proto::cluster::Phase;
use rillway_proto::figures::Obstacle;

use super::{Job, Leader};
use crate::cluster::{App, Change, Cluster, Millis, Rollout};

/// How long a drain may take before it is given up. Input waits for all this time.
const DRAIN_TIMEOUT: Millis = 300_000;

impl Leader {
    pub(super) fn steer_rollouts(&self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        for (app, rollout, step) in
            cluster.apps.values().filter_map(|app| Some((app, app.rollout.as_ref()?, app.step()?)))
        {
            let advance = |to| Change::Advance { step, to };
            changes.extend(match rollout.stage {
                Stage::AwaitingWorkers if cluster.workers_wanted(app).is_none() => {
                    Some(advance(if rollout.drains { Stage::Draining } else { Stage::Stopping }))
                }
                Stage::Draining => {
                    self.why_drain_fails(cluster, app, rollout, now).map(|reason| Change::Abandon { step, reason })
                }
                Stage::Stopping if !rollout.drains && cluster.has_stopped(step.app) => Some(advance(Stage::Switching)),
                // Something was written after the drain, as when a timer fired or a worker was lost.
                Stage::Stopping => self.jobs.trouble(Job::ConfirmDrain(step)).map(|_| advance(Stage::Draining)),
                Stage::AwaitingWorkers | Stage::Switching => None,
            });
        }
    }

    pub(super) fn rollout_job(&self, cluster: &Cluster, app: &App) -> Option<Job> {
        let (rollout, step) = app.rollout.as_ref().zip(app.step())?;
        match rollout.stage {
            Stage::Draining => {
                Some(Job::AwaitDrain(step)).filter(|job| self.jobs.has_begun(*job) || self.is_at_rest(cluster, app))
            }
            Stage::Stopping => {
                Some(Job::ConfirmDrain(step)).filter(|_| rollout.drains && cluster.has_stopped(step.app))
            }
            Stage::Switching => Some(Job::Switch(step)),
            Stage::AwaitingWorkers => None,
        }
    }

    /// Whether every task that has an owner has stopped taking input, and has committed.
    pub fn is_at_rest(&self, cluster: &Cluster, app: &App) -> bool {
        let owned = cluster.tasks_of(app.spec.id).filter_map(|(id, task)| Some((*id, task.owner()?)));
        owned.map(|(id, owner)| self.task_report(owner, id)).all(|report| report.is_some_and(|report| report.at_rest))
    }

    pub fn has_rested_task(&self, cluster: &Cluster, app: &App) -> bool {
        cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.task_report(task.owner()?, *id)).any(|it| it.at_rest)
    }

    fn why_drain_fails(&self, cluster: &Cluster, app: &App, rollout: &Rollout, now: Millis) -> Option<String> {
        let left = self.jobs.trouble(Job::AwaitDrain(app.step()?));
        let mut reports = cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.task_report(task.owner()?, *id));
        let cause = if left.is_some() && cluster.threads_of(|worker| worker.can_run(&app.spec)) == 0 {
            "no worker can run it".into()
        } else if let Some(failed) = reports.find(|it| left.is_some() && matches!(it.phase, Phase::Failed { .. })) {
            format!("a task has stopped: {}", failed.trouble.as_deref().unwrap_or("it has failed"))
        } else if left.is_some() && self.waits_at_unforeseen_key(cluster, app, rollout) {
            "a task has met a key on another partition than expected, for which another version must come first".into()
        } else {
            (now - rollout.began_at > DRAIN_TIMEOUT).then(|| format!("it has had {} s", DRAIN_TIMEOUT / 1000))?
        };
        Some(format!(
            "version {} cannot drain ({}), as {cause}; mend that, or pass --no-drain to leave those records to the new version",
            app.spec.version,
            left.unwrap_or("its tasks have not all committed")
        ))
    }

    /// Whether a task waits at a misplaced key that this rollout does not mend. The drain may wait for that task, and
    /// the version that gets it going cannot begin meanwhile.
    fn waits_at_unforeseen_key(&self, cluster: &Cluster, app: &App, rollout: &Rollout) -> bool {
        rollout.next.layout().settings.partitioners == app.spec.layout().settings.partitioners
            && self.obstacles(cluster, app).any(|obstacle| obstacle == Obstacle::MisplacedKey)
    }

    pub(super) fn rollout_status(&self, cluster: &Cluster, app: &App) -> Option<RolloutStatus> {
        let rollout = app.rollout.as_ref()?;
        let waits_for = match rollout.stage {
            Stage::AwaitingWorkers => cluster.workers_wanted(app),
            _ => self.rollout_job(cluster, app).and_then(|job| self.jobs.trouble(job)).map(str::to_owned),
        };
        Some(RolloutStatus { id: rollout.next.id, version: rollout.next.version, stage: rollout.stage, waits_for })
    }
}
