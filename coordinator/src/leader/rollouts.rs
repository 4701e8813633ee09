//! Takes each rollout through its stages.

use rillway_proto::admin::{RolloutStatus, Stage};
use rillway_proto::cluster::{AppSpec, Definition, Phase};

use super::{Job, Leader};
use crate::cluster::{App, Change, Cluster, Duty, Millis, Rollout};

/// Input waits for all this time, so a drain that takes longer is given up.
const DRAIN_PATIENCE: Millis = 300_000;

impl Leader {
    pub(super) fn steer_rollouts(&self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        for (app, rollout, step) in
            cluster.apps.values().filter_map(|app| Some((app, app.rollout.as_ref()?, app.step()?)))
        {
            let advance = |to| Change::Advance { step, to };
            changes.extend(match rollout.stage {
                Stage::AwaitingWorkers if workers_wanted(cluster, app, rollout).is_none() => {
                    Some(advance(if rollout.drains { Stage::Draining } else { Stage::Stopping }))
                }
                Stage::Draining => {
                    self.why_hopeless(cluster, app, rollout, now).map(|reason| Change::Abandon { step, reason })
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

    /// Every task that has an owner has stopped taking input, and has committed.
    pub fn is_at_rest(&self, cluster: &Cluster, app: &App) -> bool {
        let owned = cluster.tasks_of(app.spec.id).filter_map(|(id, task)| Some((*id, task.owner()?)));
        owned.map(|(id, owner)| self.task_report(owner, id)).all(|report| report.is_some_and(|report| report.at_rest))
    }

    pub fn has_rested_task(&self, cluster: &Cluster, app: &App) -> bool {
        cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.task_report(task.owner()?, *id)).any(|it| it.at_rest)
    }

    fn why_hopeless(&self, cluster: &Cluster, app: &App, rollout: &Rollout, now: Millis) -> Option<String> {
        let left = self.jobs.trouble(Job::AwaitDrain(app.step()?));
        let mut reports = cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.task_report(task.owner()?, *id));
        let cause = if left.is_some() && threads(cluster, &app.spec, None) == 0 {
            "no worker can run it".into()
        } else if let Some(failed) = reports.find(|it| left.is_some() && matches!(it.phase, Phase::Failed { .. })) {
            format!("a task has stopped: {}", failed.trouble.as_deref().unwrap_or("it has failed"))
        } else {
            (now - rollout.began_at > DRAIN_PATIENCE).then(|| format!("it has had {} s", DRAIN_PATIENCE / 1000))?
        };
        Some(format!(
            "version {} cannot drain ({}), as {cause}; mend that, or pass --no-drain to leave those records to the new version",
            app.spec.version,
            left.unwrap_or("its tasks have not all committed")
        ))
    }

    pub(super) fn rollout_status(&self, cluster: &Cluster, app: &App) -> Option<RolloutStatus> {
        let rollout = app.rollout.as_ref()?;
        let waits_for = match rollout.stage {
            Stage::AwaitingWorkers => workers_wanted(cluster, app, rollout),
            _ => self.rollout_job(cluster, app).and_then(|job| self.jobs.trouble(job)).map(str::to_owned),
        };
        Some(RolloutStatus { id: rollout.next.id, version: rollout.next.version, stage: rollout.stage, waits_for })
    }
}

/// Of the workers that can run `spec`, and cannot run `but_not`.
fn threads(cluster: &Cluster, spec: &AppSpec, but_not: Option<&AppSpec>) -> u32 {
    let able = cluster.workers.values().filter(|worker| worker.duty == Duty::Serving && worker.can_run(spec));
    able.filter(|worker| but_not.is_none_or(|other| !worker.can_run(other))).map(|worker| worker.threads).sum()
}

/// Halfway through a rolling restart, the old version can still drain and the new one can carry the load.
fn workers_wanted(cluster: &Cluster, app: &App, Rollout { next, .. }: &Rollout) -> Option<String> {
    let Definition::Rust { version } = &next.definition else { return None };
    let (new, only_old) = (threads(cluster, next, None), threads(cluster, &app.spec, Some(next)));
    // Any worker can run a file, so stock workers would outnumber those that are needed.
    let needed = if matches!(app.spec.definition, Definition::Rust { .. }) { only_old.max(1) } else { 1 };
    (new < needed).then(|| format!("workers that hold version {version:?} have {new} threads, and {needed} are needed"))
}
