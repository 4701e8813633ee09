//! Takes each rollout through its stages.

use rillway_proto::admin::{RolloutStatus, Stage};
use rillway_proto::cluster::Phase;
use rillway_proto::figures::Obstacle;

use super::{Job, Leader};
use crate::cluster::{App, Change, Cluster, Millis, Rollout};

/// Why a swap is put off at once, as waiting would not help.
pub const WINDOWS_DIFFER: &str = "one version has released results that the other still holds back";

/// How long a drain may take before it is given up. Input waits for all this time.
const DRAIN_TIMEOUT: Millis = 300_000;

/// The same for a swap with a shadow, beyond the commit interval. It is tried again, so it gives up much sooner.
pub const SWAP_TIMEOUT: Millis = 5_000;
/// Each swap that is put off gives the next that much more, up to this many times, as the input waits for every try.
const MAX_EXTENSIONS: u32 = 3;

impl Leader {
    pub(super) fn steer_rollouts(&self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        let mut notes = Vec::new();
        for (app, rollout, step) in
            cluster.apps.values().filter_map(|app| Some((app, app.rollout.as_ref()?, app.step()?)))
        {
            let advance = |to| Change::Advance { step, to };
            let shadow = cluster.shadow_of(app);
            let filling = shadow
                .and_then(|it| it.spec.shadow.as_ref())
                .map(|it| if it.rebuilds { Stage::Rebuilding } else { Stage::Resharding });
            changes.extend(match rollout.stage {
                Stage::AwaitingWorkers if cluster.workers_wanted(app).is_none() => {
                    Some(advance(filling.unwrap_or(if rollout.drains { Stage::Draining } else { Stage::Stopping })))
                }
                Stage::Rebuilding | Stage::Resharding => shadow
                    .and_then(|shadow| self.why_shadow_fails(cluster, shadow))
                    .map(|reason| Change::Abandon { step, reason }),
                Stage::Draining if let Some(filling) = filling => {
                    self.why_swap_fails(app, rollout, now).map(|reason| {
                        let message = format!(
                            "The swap to version {} of {} is put off: {reason}.",
                            rollout.next.version,
                            app.name()
                        );
                        notes.push(Change::Note { app: Some(step.app), message });
                        advance(filling)
                    })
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
        changes.extend(notes);
    }

    pub(super) fn rollout_job(&self, cluster: &Cluster, app: &App) -> Option<Job> {
        let (rollout, step) = app.rollout.as_ref().zip(app.step())?;
        match rollout.stage {
            Stage::Draining => {
                Some(Job::AwaitDrain(step)).filter(|job| self.jobs.has_begun(*job) || self.is_at_rest(cluster, app))
            }
            Stage::Stopping => {
                Some(Job::ConfirmDrain(step)).filter(|_| rollout.drains && cluster.has_stopped_with_shadow(app))
            }
            Stage::Switching => Some(Job::Switch(step)),
            Stage::Rebuilding | Stage::Resharding => Some(Job::CatchUp(step)),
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

    /// Whether a task may still have rows of a rebuild to publish.
    pub fn is_publishing(&self, cluster: &Cluster, app: &App) -> bool {
        let stores = app.spec.plan.current().into_iter().flat_map(|plan| plan.unpublished());
        let parts: Vec<_> =
            stores.filter_map(|(store, _)| app.spec.layout().store(store.name())?.sub_topology).collect();
        let mut tasks = cluster.tasks_of(app.spec.id).filter(|(id, _)| parts.contains(&(id.sub_topology as usize)));
        tasks.any(|(id, task)| {
            task.owner().and_then(|it| self.task_report(it, *id)).is_none_or(|it| !it.detail.has_published)
        })
    }

    fn why_shadow_fails(&self, cluster: &Cluster, shadow: &App) -> Option<String> {
        shadow.halt.clone().or_else(|| {
            self.obstacles(cluster, shadow).find(|obstacle| *obstacle == Obstacle::MisplacedKey).map(|_| {
                "an input's history has keys on other partitions than expected; give its source `repartition: true`, \
                 and rebuild again"
                    .into()
            })
        })
    }

    fn why_swap_fails(&self, app: &App, rollout: &Rollout, now: Millis) -> Option<String> {
        let left = self.jobs.trouble(Job::AwaitDrain(app.step()?));
        let interval = app.spec.layout().settings.commit_interval.max(rollout.next.layout().settings.commit_interval);
        let timeout = SWAP_TIMEOUT * Millis::from(1 + rollout.setbacks.min(MAX_EXTENSIONS));
        let is_late = now - rollout.began_at > timeout + interval.as_millis() as Millis;
        (is_late || left == Some(WINDOWS_DIFFER)).then(|| left.unwrap_or("the tasks have not all committed").to_owned())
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
        let shadow = cluster.shadow_of(app).filter(|_| rollout.stage.fills_stores());
        let filled = shadow.and_then(|shadow| self.shadows.get(&shadow.spec.id));
        let trouble = shadow.and_then(|it| self.summary(cluster, it, &self.task_statuses(cluster, it)).trouble);
        let waits_for = match rollout.stage {
            Stage::AwaitingWorkers => cluster.workers_wanted(app),
            _ => trouble.or_else(|| filled?.1.clone()).or_else(|| {
                self.rollout_job(cluster, app)
                    .filter(|_| filled.is_none())
                    .and_then(|job| self.jobs.trouble(job))
                    .map(str::to_owned)
            }),
        };
        let (id, version, stage) = (rollout.next.id, rollout.next.version, rollout.stage);
        Some(RolloutStatus { id, version, stage, waits_for, progress: filled.map(|(filled, _)| *filled) })
    }
}
