//! The live figures of applications and workers.

use std::collections::BTreeMap;

use rillway_proto::TaskId;
use rillway_proto::admin::diagnosis::{AppLive, HistoryPoint, TaskMove, WorkerLive};
use rillway_proto::cluster::{Phase, Role, TaskReport};
use rillway_proto::figures::{Obstacle, TaskDetail};
use rillway_record::Partition;

use super::Leader;
use crate::cluster::{App, Cluster, Millis, Task};
use crate::diagnosis::{Recorder, Report, STEP};

#[derive(Default)]
pub(super) struct Recorders {
    sampled_at: Millis,
    /// The recorders by application name, so that a history outlives an upgrade.
    by_name: BTreeMap<String, Recorder>,
}

impl Recorders {
    fn of(&self, app: &App) -> Option<&Recorder> {
        self.by_name.get(app.name()).filter(|recorder| recorder.is_of(&app.spec))
    }
}

impl Leader {
    /// Samples every application's figures, if that is due. Call it several times a second.
    pub fn sample(&mut self, cluster: &Cluster, now: Millis) {
        if now - self.recorders.sampled_at < STEP {
            return;
        }
        let (mut earlier, mut by_name) = (std::mem::take(&mut self.recorders.by_name), BTreeMap::new());
        for app in cluster.applications() {
            let mut recorder = match earlier.remove(app.name()) {
                Some(recorder) => recorder.carried_over(&app.spec, now),
                None => Recorder::new(&app.spec, now),
            };
            let tasks = || cluster.tasks_of(app.spec.id);
            let lag = tasks().try_fold(0, |sum: u64, (id, task)| {
                Some(sum.saturating_add(self.owners_report(*id, task)?.figures.lag?))
            });
            let reports = tasks().filter_map(|(id, task)| {
                let (report, (epoch, _)) = (self.owners_report(*id, task)?, task.grant()?);
                Some(Report { name: cluster.task_name(*id), epoch, inherited: epoch.0 < self.first_index, report })
            });
            recorder.sample(now, lag, reports);
            by_name.insert(app.name().to_owned(), recorder);
        }
        self.recorders = Recorders { sampled_at: now, by_name };
    }

    /// The owner's report on a task, if it is about the grant that is in force.
    fn owners_report(&self, id: TaskId, task: &Task) -> Option<&TaskReport> {
        let (epoch, producer) = task.grant()?;
        let report = self.task_report(producer.incarnation, id)?;
        [Phase::Running { epoch }, Phase::Failed { epoch }].contains(&report.phase).then_some(report)
    }

    /// The name, partition and details of each task that reports a trouble.
    pub fn owners_details(&self, cluster: &Cluster, app: &App) -> Vec<(String, Partition, TaskDetail)> {
        let reports = cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.owners_report(*id, task));
        let troubled = reports.filter(|report| report.trouble.is_some());
        troubled.map(|report| (cluster.task_name(report.task), report.task.partition, report.detail.clone())).collect()
    }

    /// What holds up the application's tasks, as their owners report it.
    pub fn obstacles(&self, cluster: &Cluster, app: &App) -> impl Iterator<Item = Obstacle> {
        cluster.tasks_of(app.spec.id).filter_map(|(id, task)| self.owners_report(*id, task)?.detail.obstacle)
    }

    pub fn app_live(&self, cluster: &Cluster, app: &App, now: Millis) -> AppLive {
        let statuses = self.task_statuses(cluster, app);
        let summary = self.summary(cluster, app, &statuses);
        let tasks = cluster.tasks_of(app.spec.id).zip(statuses).map(|((id, task), status)| {
            let report = task.owner().or(task.next_worker()).and_then(|worker| self.task_report(worker, *id));
            (*id, status, report.map(|report| &report.detail))
        });
        let live = match self.recorders.of(app) {
            Some(recorder) => recorder.live(now, summary, tasks),
            None => Recorder::new(&app.spec, now).live(now, summary, tasks),
        };
        AppLive { outage: self.outage.clone(), ..live }
    }

    pub fn history(&self, app: &App, after: Option<Millis>) -> Vec<HistoryPoint> {
        self.recorders.by_name.get(app.name()).map(|recorder| recorder.history(after)).unwrap_or_default()
    }

    pub fn workers_live(&self, cluster: &Cluster) -> Vec<WorkerLive> {
        let mut workers = Vec::new();
        for (incarnation, worker) in &cluster.workers {
            let (mut tasks, mut busy) = (BTreeMap::<String, u32>::new(), 0.0);
            for (task, _) in worker.roles.iter().filter(|(_, role)| **role != Role::Standby) {
                let Some(app) = cluster.apps.get(&task.app) else { continue };
                *tasks.entry(app.name().to_owned()).or_default() += 1;
                busy += self.recorders.of(app).map_or(0.0, |recorder| recorder.pace(*task).1);
            }
            let memory_usage =
                self.workers.get(incarnation).and_then(|heard| heard.report()).map(|report| report.memory_usage);
            workers.push(WorkerLive {
                id: worker.id.clone(),
                load: (busy / f64::from(worker.threads.max(1))).min(1.0),
                memory_bytes: memory_usage.and_then(|memory_usage| memory_usage.resident_bytes),
                memory_used_bytes: memory_usage.and_then(|memory_usage| memory_usage.used_bytes),
                memory_budget_bytes: memory_usage.map(|memory_usage| memory_usage.budget_bytes),
                tasks,
            });
        }
        workers.sort_by(|a, b| a.id.cmp(&b.id));
        workers
    }

    pub fn moves(&self, cluster: &Cluster) -> Vec<TaskMove> {
        let in_progress = |(id, task): (&TaskId, &Task)| {
            let (next, status) = (task.next_worker()?, self.task_status(cluster, *id, task));
            let figures = self.task_report(next, *id).map(|report| &report.figures);
            Some(TaskMove {
                application: cluster.apps.get(&id.app)?.name().to_owned(),
                task: status.name,
                from: status.owner,
                to: status.moving_to?,
                state: status.state,
                restored: figures.map_or(0, |figures| figures.restored),
                restore_lag: figures.map_or(0, |figures| figures.restore_lag),
            })
        };
        cluster.tasks.iter().filter_map(in_progress).collect()
    }
}
