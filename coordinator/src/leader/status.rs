//! The cluster as the admin API shows it.

use rillway_proto::admin::{
    AppState, AppStatus, AppSummary, StandbyStatus, TaskState, TaskStatus, VersionSummary, WorkerState, WorkerStatus,
};
use rillway_proto::cluster::{Definition, Phase};
use rillway_proto::{Incarnation, TaskId};

use super::{Job, Leader};
use crate::cluster::{App, Cluster, Duty, Millis, Ownership, Task, Version};

impl Leader {
    pub fn worker_statuses(&self, cluster: &Cluster, now: Millis) -> Vec<WorkerStatus> {
        let mut statuses = Vec::new();
        for (incarnation, worker) in &cluster.workers {
            let tasks = worker.owned().count();
            statuses.push(WorkerStatus {
                id: worker.id.clone(),
                incarnation: *incarnation,
                address: worker.address.clone(),
                state: match worker.duty {
                    Duty::Serving if worker.is_damped(now) => WorkerState::Damped,
                    Duty::Serving => WorkerState::Live,
                    Duty::Draining if tasks == 0 => WorkerState::Drained,
                    Duty::Draining => WorkerState::Draining,
                    Duty::Leaving => WorkerState::Leaving,
                },
                threads: worker.threads,
                rack: worker.rack.clone(),
                holds: worker.holds.iter().filter(|held| held.is_topology()).cloned().collect(),
                tasks: tasks as u32,
                standbys: (worker.roles.len() - tasks) as u32,
                last_heard_ms: self.workers.get(incarnation).map_or(0, |heard| (now - heard.heard_at).max(0) as u64),
            });
        }
        statuses.sort_by(|a, b| a.id.cmp(&b.id));
        statuses
    }

    pub fn app_summaries(&self, cluster: &Cluster) -> Vec<AppSummary> {
        let summary = |app| self.summary(cluster, app, &self.task_statuses(cluster, app));
        let mut summaries: Vec<_> = cluster.applications().map(summary).collect();
        summaries.sort_by(|a, b| a.name.cmp(&b.name));
        summaries
    }

    pub fn app_status(&self, cluster: &Cluster, app: &App) -> AppStatus {
        let tasks = self.task_statuses(cluster, app);
        let summary = self.summary(cluster, app, &tasks);
        let version = |version: &Version| VersionSummary {
            version: version.number,
            at: version.at,
            origin: version.origin.clone(),
            current: version.definition == app.spec.definition,
            parameters: version.parameters(),
            declared_version: if let Definition::Rust { version } = &version.definition {
                Some(version.clone())
            } else {
                None
            },
        };
        AppStatus {
            summary,
            definition: app.spec.definition.clone(),
            layout: app.spec.layout().clone(),
            tasks,
            versions: app.versions.iter().map(version).collect(),
            rollout: self.rollout_status(cluster, app),
            abandoned: app.abandoned.clone(),
        }
    }

    pub(super) fn summary(&self, cluster: &Cluster, app: &App, tasks: &[TaskStatus]) -> AppSummary {
        let count = |is: fn(&TaskStatus) -> bool| tasks.iter().filter(|task| is(task)).count() as u32;
        let running = count(|task| task.state == TaskState::Running);
        let explain = |task: &TaskStatus| task.trouble.as_ref().map(|trouble| format!("task {}: {trouble}", task.name));
        let can_be_run =
            cluster.workers.values().any(|worker| worker.duty == Duty::Serving && worker.can_run(&app.spec));
        let rollout = self.rollout_status(cluster, app);
        let (state, trouble) = if app.deleting {
            (AppState::Deleting, self.deletion_trouble(cluster, app))
        } else if let Some(rollout) = rollout.clone().filter(|it| !it.stage.is_in_background()) {
            (AppState::Upgrading, rollout.waits_for)
        } else if app.halt.is_some() {
            (AppState::Paused, app.halt.clone())
        } else if let Some(failed) = tasks.iter().find(|task| task.state == TaskState::Failed) {
            (AppState::Failed, explain(failed))
        } else if let Some(trouble) = self.topic_troubles.get(&app.spec.id).cloned().or(tasks.iter().find_map(explain))
        {
            (AppState::Troubled, Some(trouble))
        } else if running as usize == tasks.len() {
            (if app.paused { AppState::Paused } else { AppState::Running }, None)
        } else if can_be_run {
            (AppState::Starting, None)
        } else {
            let why = match &app.spec.definition {
                _ if app.spec.is_outdated() => {
                    "an earlier release planned it, and none of that release's workers can take its tasks; it goes on \
                     once every coordinator, and a worker that can run it, has the new release; see `rillway events`"
                        .to_owned()
                }
                _ if let Some(flags) = cluster.missing_flags(&app.spec) => {
                    format!("no worker may call its functions; start one with {flags}")
                }
                Definition::Yaml { .. } => "no worker can take its tasks; start one with `rillway worker`".to_owned(),
                Definition::Rust { version } => format!("no worker that holds version {version:?} can take its tasks"),
            };
            (AppState::Waiting, Some(why))
        };
        AppSummary {
            name: app.name().to_owned(),
            id: app.spec.id,
            life: app.spec.life,
            version: app.spec.version,
            state,
            guarantee: app.spec.layout().settings.guarantee,
            tasks: tasks.len() as u32,
            running,
            moving: count(|task| task.owner.is_some() && task.moving_to.is_some()),
            processed: tasks.iter().map(|task| task.figures.processed).fold(0, u64::saturating_add),
            lag: tasks.iter().try_fold(0, |sum: u64, task| Some(sum.saturating_add(task.figures.lag?))),
            filling: rollout.filter(|it| it.stage.fills_stores()),
            trouble,
        }
    }

    fn deletion_trouble(&self, cluster: &Cluster, app: &App) -> Option<String> {
        let fences = cluster.revoking.iter().filter(|(_, of)| **of == app.spec.id).map(|(id, _)| Job::Fence(*id));
        fences.chain([Job::CleanUp(app.spec.id)]).find_map(|job| self.jobs.trouble(job)).map(str::to_owned)
    }

    pub(super) fn task_statuses(&self, cluster: &Cluster, app: &App) -> Vec<TaskStatus> {
        cluster.tasks_of(app.spec.id).map(|(id, task)| self.task_status(cluster, *id, task)).collect()
    }

    pub(super) fn task_status(&self, cluster: &Cluster, id: TaskId, task: &Task) -> TaskStatus {
        let name = |worker: Incarnation| cluster.workers[&worker].id.clone();
        let report = task.owner().or(task.next_worker()).and_then(|worker| self.task_report(worker, id));
        let mut trouble = report.and_then(|report| report.trouble.clone());
        let state = match task.ownership {
            Ownership::Free if task.next.is_none() => TaskState::Unassigned,
            Ownership::Free => TaskState::Preparing,
            Ownership::Releasing { .. } => TaskState::Releasing,
            Ownership::Fencing { producer } => {
                let failure = self.jobs.trouble(Job::Fence(producer));
                trouble = failure.map(|cause| format!("cannot fence its last owner: {cause}")).or(trouble);
                TaskState::Fencing
            }
            Ownership::Owned { epoch: granted, .. } => match report.map(|report| report.phase) {
                Some(Phase::Restoring { epoch }) if epoch == granted => TaskState::Restoring,
                Some(Phase::Running { epoch }) if epoch == granted => TaskState::Running,
                Some(Phase::Failed { epoch }) if epoch == granted => TaskState::Failed,
                _ => TaskState::Preparing,
            },
        };
        let standby = |worker| StandbyStatus {
            worker: name(worker),
            warm: self.is_warm(worker, id),
            lag: self
                .task_report(worker, id)
                .filter(|report| matches!(report.phase, Phase::Standby { .. }))
                .map(|report| report.figures.restore_lag),
        };
        TaskStatus {
            name: cluster.task_name(id),
            sub_topology: id.sub_topology,
            partition: id.partition,
            owner: task.owner().map(name),
            state,
            moving_to: task.next_worker().map(name),
            standbys: task.followers().map(standby).collect(),
            trouble,
            figures: report.map(|report| report.figures.clone()).unwrap_or_default(),
        }
    }
}
