//! The applications on this worker: which thread runs each task, and when local state goes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use actix_web::rt::task::{JoinHandle, spawn_blocking};
use rillway_log::Log;
use rillway_proto::cluster::{AppSpec, Assignment, Heartbeat, Phase, Role, TaskFigures, TaskReport};
use rillway_proto::{AppId, TaskId};
use rillway_state::StateError;
use rillway_topology::Topology;

use super::Board;
use super::folder::{self, Folder};
use super::setbacks::{self, Setbacks};
use crate::application::Application;
use crate::budget::Budget;
use crate::restore::Globals;
use crate::runner::{RunnerHandle, Session};

/// State outlives its task this long, since a task that left in a restart often comes back.
const KEEP_UNUSED: Duration = Duration::from_secs(600);
/// How often stores are flushed and unused ones are cleared.
const TIDY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Hosting {
    pub board: Arc<Board>,
    pub folder: Folder,
    pub log: Arc<dyn Log>,
    pub budget: Arc<Budget>,
    pub threads: Vec<ArbiterHandle>,
    pub topologies: Vec<Topology>,
    pub state: HostingState,
}

#[derive(Default)]
pub(super) struct HostingState {
    hosted: BTreeMap<AppId, Hosted>,
    /// Until every thread has let go of them, and their folders are gone if they are to go.
    retired: BTreeMap<AppId, Retired>,
    setbacks: Setbacks,
    /// The tasks of the last assignment, including those of applications that are closed.
    assigned: Vec<TaskId>,
    /// Folders that an earlier run left, and when they were found.
    unopened: BTreeMap<AppId, Instant>,
    tidying: Option<(Instant, JoinHandle<()>)>,
}

struct Hosted {
    /// Or why this worker cannot run it.
    app: Result<Arc<Application>, String>,
    roles: BTreeMap<TaskId, (usize, Role)>,
    runners: BTreeMap<usize, RunnerHandle>,
    opened_at: Instant,
    left_at: BTreeMap<TaskId, Instant>,
}

struct Retired {
    app: Weak<Application>,
    keeps_folder: bool,
    removal: Option<JoinHandle<()>>,
}

impl Hosting {
    pub fn find_old_folders(&mut self) {
        self.state.unopened = self.folder.applications().into_iter().map(|app| (app, Instant::now())).collect();
    }

    pub fn apply(&mut self, assignment: Assignment, session: &Arc<Session>) {
        for spec in assignment.specs {
            let HostingState { hosted, retired, setbacks, .. } = &self.state;
            if !hosted.contains_key(&spec.id) && !retired.contains_key(&spec.id) && !setbacks.is_resting(spec.id) {
                self.open(spec);
            }
        }
        self.close_failed_databases();
        self.state.setbacks.keep_only(&assignment.apps);
        let is_done = |(id, hosted): &(&AppId, &Hosted)| {
            let last_use = hosted.left_at.values().max().unwrap_or(&hosted.opened_at);
            !assignment.apps.contains(id) || (hosted.roles.is_empty() && last_use.elapsed() > KEEP_UNUSED)
        };
        let mut done: Vec<AppId> = self.state.hosted.iter().filter(is_done).map(|(id, _)| *id).collect();
        let unwanted = self
            .state
            .unopened
            .extract_if(.., |id, found_at| !assignment.apps.contains(id) || found_at.elapsed() > KEEP_UNUSED);
        done.extend(unwanted.map(|(id, _)| id));
        done.into_iter().for_each(|id| self.retire(id, false));

        let roles: BTreeMap<TaskId, Role> = assignment.tasks.into_iter().collect();
        self.state.assigned = roles.keys().copied().collect();
        for hosted in self.state.hosted.values_mut() {
            let gone = hosted.roles.extract_if(.., |task, _| !roles.contains_key(task));
            hosted.left_at.extend(gone.map(|(task, _)| (task, Instant::now())));
        }
        for (task, role) in roles {
            let known = self.state.hosted.get(&task.app).and_then(|hosted| hosted.roles.get(&task));
            let thread = known.map_or_else(|| self.quietest_thread(task), |(thread, _)| *thread);
            self.state.hosted.entry(task.app).and_modify(|hosted| _ = hosted.roles.insert(task, (thread, role)));
        }
        self.state.hosted.values_mut().for_each(|hosted| hosted.instruct(&self.threads, session));
    }

    fn open(&mut self, spec: AppSpec) {
        let (id, name) = (spec.id, spec.layout.settings.application.clone());
        let (meters, folder) = (self.board.metrics.of(&name), self.folder.of(id));
        let app = Application::new(spec, &self.topologies, self.log.clone(), self.budget.clone(), meters, folder)
            .map(Arc::new);
        let app = app.and_then(|app| {
            Globals::start(&app).map(|()| app).map_err(|error| format!("cannot start a thread: {error}"))
        });
        match &app {
            Ok(app) => _ = self.board.applications.lock().insert(id, app.clone()),
            Err(error) => tracing::error!(application = %name, "cannot run the application: {error}"),
        }
        self.state.unopened.remove(&id);
        let (roles, runners, left_at) = Default::default();
        self.state.hosted.insert(id, Hosted { app, roles, runners, opened_at: Instant::now(), left_at });
    }

    /// The whole application goes with its database: opened again, that lacks its latest writes,
    /// so no task or commit that knew of them may touch it.
    fn close_failed_databases(&mut self) {
        let apps = self.state.hosted.values().filter_map(|hosted| hosted.app.as_ref().ok());
        let failed: Vec<_> = apps.filter_map(|app| Some((app.spec.id, app.span.clone(), app.failure()?))).collect();
        for (id, span, error) in failed {
            span.in_scope(|| tracing::warn!("{}", setbacks::describe(&error)));
            self.retire(id, !matches!(error, StateError::Damaged(_)));
            self.state.setbacks.add(id, error);
        }
    }

    fn retire(&mut self, id: AppId, keeps_folder: bool) {
        self.state.hosted.remove(&id);
        let app = self.board.applications.lock().remove(&id);
        let last = app.as_ref().map(Arc::downgrade).or_else(|| Some(self.state.retired.get(&id)?.app.clone()));
        self.state.retired.insert(id, Retired { app: last.unwrap_or_default(), keeps_folder, removal: None });
        if keeps_folder {
            self.state.unopened.insert(id, Instant::now());
        }
        if let Some(app) = app {
            self.board.metrics.forget(app.name());
            // Closing its database may take a while.
            spawn_blocking(move || drop(app));
        }
    }

    /// Tasks of one sub-topology are alike in their load, so they are spread first.
    fn quietest_thread(&self, task: TaskId) -> usize {
        let mut loads = vec![(0, 0); self.threads.len()];
        for (other, (thread, _)) in self.state.hosted.values().flat_map(|hosted| &hosted.roles) {
            loads[*thread].0 += usize::from((other.app, other.sub_topology) == (task.app, task.sub_topology));
            loads[*thread].1 += 1;
        }
        (0..loads.len()).min_by_key(|thread| loads[*thread]).expect("a worker has a thread")
    }

    pub fn report(&mut self, heartbeat: &mut Heartbeat) {
        for (id, hosted) in &mut self.state.hosted {
            heartbeat.apps.push(*id);
            // One that has panicked is replaced; its producer is then missed, and so fenced.
            hosted.runners.retain(|_, runner| !runner.has_ended());
            for status in hosted.runners.values().map(RunnerHandle::status) {
                heartbeat.producers.extend(status.producer);
                heartbeat.tasks.extend(status.tasks);
            }
        }
        let reported: BTreeSet<TaskId> = heartbeat.tasks.iter().map(|report| report.task).collect();
        for task in self.state.assigned.iter().filter(|task| !reported.contains(task)) {
            let trouble = self.state.hosted.get(&task.app).and_then(|hosted| hosted.app.as_ref().err().cloned());
            let (task, figures) = (*task, TaskFigures::default());
            heartbeat.tasks.push(TaskReport {
                task,
                phase: Phase::Preparing,
                trouble,
                figures,
                detail: Default::default(),
            });
        }
        self.state.setbacks.explain(&mut heartbeat.tasks);
    }

    pub fn owns_tasks(&self) -> bool {
        self.state.hosted.values().flat_map(|hosted| hosted.roles.values()).any(|(_, role)| *role != Role::Standby)
    }

    /// Stops every task without a commit. Their stores stay.
    pub fn drop_tasks(&mut self) {
        self.state.assigned.clear();
        for hosted in self.state.hosted.values_mut() {
            hosted.runners.clear();
            hosted.left_at.extend(std::mem::take(&mut hosted.roles).into_keys().map(|task| (task, Instant::now())));
        }
    }

    pub fn tidy(&mut self) {
        self.state.retired.retain(|id, retired| {
            if retired.removal.is_none() && retired.app.strong_count() == 0 {
                if retired.keeps_folder {
                    return false;
                }
                let path = self.folder.of(*id);
                retired.removal = Some(spawn_blocking(move || folder::remove(&path)));
            }
            retired.removal.as_ref().is_none_or(|removal| !removal.is_finished())
        });
        if self.state.tidying.as_ref().is_some_and(|(at, job)| at.elapsed() < TIDY_INTERVAL || !job.is_finished()) {
            return;
        }
        let chores: Vec<_> = self.state.hosted.values().filter_map(Hosted::chores).collect();
        self.state.tidying =
            Some((Instant::now(), spawn_blocking(move || chores.into_iter().for_each(|chore| chore()))));
    }

    /// Has every runner commit and stop, and then closes the stores.
    pub async fn close(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        self.state.hosted.values().flat_map(|hosted| hosted.runners.values()).for_each(RunnerHandle::finish);
        while Instant::now() < deadline
            && !self
                .state
                .hosted
                .values_mut()
                .flat_map(|hosted| hosted.runners.values_mut())
                .all(RunnerHandle::has_ended)
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.state.hosted.clear();
        let apps = std::mem::take(&mut *self.board.applications.lock());
        let closing = spawn_blocking(move || {
            apps.values().for_each(|app| app.flush());
            let apps: Vec<_> = apps.into_values().map(|app| Arc::downgrade(&app)).collect();
            // The next worker in this folder cannot open a database that a thread still holds.
            while apps.iter().any(|app| app.strong_count() > 0) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        _ = closing.await;
    }
}

impl Hosted {
    fn instruct(&mut self, threads: &[ArbiterHandle], session: &Arc<Session>) {
        let Ok(app) = &self.app else { return };
        let mut by_thread = BTreeMap::<usize, BTreeMap<TaskId, Role>>::new();
        self.roles
            .iter()
            .for_each(|(task, (thread, role))| _ = by_thread.entry(*thread).or_default().insert(*task, *role));
        self.runners.retain(|thread, _| by_thread.contains_key(thread));
        for (thread, roles) in by_thread {
            self.runners
                .entry(thread)
                .or_insert_with(|| RunnerHandle::spawn(&threads[thread], app.clone(), session.clone()))
                .assign(roles);
        }
    }

    /// Work that may block on the disk.
    fn chores(&self) -> Option<impl FnOnce() + Send + use<>> {
        let app = self.app.as_ref().ok()?.clone();
        let recent = self.left_at.iter().filter(|(_, at)| at.elapsed() < KEEP_UNUSED).map(|(task, _)| task);
        let wanted: Vec<TaskId> = self.roles.keys().chain(recent).copied().collect();
        let may_clear = self.opened_at.elapsed() > KEEP_UNUSED;
        Some(move || {
            let cleared = app.shelved_tasks().and_then(|tasks| {
                tasks
                    .into_iter()
                    .filter(|task| may_clear && !wanted.contains(task))
                    .try_for_each(|task| app.clear(task))
            });
            if let Err(error) = cleared {
                app.span.in_scope(|| tracing::warn!(%error, "cannot clear unused stores"));
                app.note(&error);
            }
            app.flush();
        })
    }
}
