//! The applications on this worker: which thread runs each task, and when local state is deleted.
//!
//! Each assignment is the coordinator's whole view, so [`Hosting::apply`] compares it with what runs here. It opens new
//! versions, spreads new tasks over the threads, and gives each runner its roles. An application has two ids: each
//! version has its own, and all versions share a `life`, by which the local database goes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use actix_web::rt::task::{JoinHandle, spawn_blocking};
use rillway_log::Log;
use rillway_proto::cluster::{AppOrders, AppSpec, Assignment, Heartbeat, Phase, Role, TaskFigures, TaskReport};
use rillway_proto::{AppId, TaskId};
use rillway_state::StateError;

use super::WorkerShared;
use super::folder::{self, Folder};
use super::retries::{self, DatabaseRetries};
use crate::application::Application;
use crate::backends::{BackendId, Backends, begun_in};
use crate::budget::Budget;
use crate::compiled::CompiledTopology;
use crate::restore::follow_global_tables;
use crate::runner::{RunnerHandle, Session};

/// State outlives its task this long, since a task that left in a restart often comes back.
const KEEP_UNUSED: Duration = Duration::from_secs(600);
/// How often stores are flushed and unused ones are cleared.
const TIDY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Hosting {
    pub shared: Arc<WorkerShared>,
    pub folder: Folder,
    pub log: Arc<dyn Log>,
    pub budget: Arc<Budget>,
    pub threads: Vec<ArbiterHandle>,
    pub topologies: Vec<CompiledTopology>,
    pub functions: rillway_functions::Settings,
    pub state: HostingState,
}

#[derive(Default)]
pub(super) struct HostingState {
    /// The versions that run here, by their ids. The maps of databases and retries go by an application's `life`.
    hosted: BTreeMap<AppId, Hosted>,
    /// The open databases, each with the last time at which one of its tasks was here.
    open: BTreeMap<AppId, (Arc<Backends>, Instant)>,
    /// Closed databases, until every thread has let go of them and their folders are deleted, if they are to be.
    retired: BTreeMap<AppId, Retired>,
    retries: DatabaseRetries,
    /// The names whose metrics are kept for a next version, which may never come here, each with its `life`.
    kept_metrics: BTreeMap<String, AppId>,
    /// The tasks of the last assignment, including those of applications that are closed.
    assigned: Vec<TaskId>,
    orders: BTreeMap<AppId, AppOrders>,
    /// Folders that an earlier run left, and when they were found.
    unopened: BTreeMap<AppId, Instant>,
    tidying: Option<(Instant, JoinHandle<()>)>,
}

struct Hosted {
    /// The linked application, or why this worker cannot run it.
    app: Result<Arc<Application>, String>,
    life: AppId,
    name: String,
    roles: BTreeMap<TaskId, (usize, Role)>,
    runners: BTreeMap<usize, RunnerHandle>,
    /// No store is cleared for `KEEP_UNUSED` after this.
    kept_since: Instant,
    left_at: BTreeMap<TaskId, Instant>,
}

struct Retired {
    backends: Weak<Backends>,
    keeps_folder: bool,
    removal: Option<JoinHandle<()>>,
}

impl Hosting {
    pub fn find_old_folders(&mut self) {
        self.state.unopened = self.folder.applications().into_iter().map(|app| (app, Instant::now())).collect();
    }

    pub fn apply(&mut self, assignment: Assignment, session: &Arc<Session>) {
        self.state.orders = assignment.apps.into_iter().map(|orders| (orders.id, orders)).collect();
        let lives: Vec<AppId> = self.state.orders.values().map(|orders| orders.life).collect();
        let superseded = self.state.hosted.extract_if(.., |id, _| !self.state.orders.contains_key(id));
        for (id, hosted) in superseded.collect::<Vec<_>>() {
            let is_shadow = hosted.app.as_ref().is_ok_and(|app| app.spec.shadow.is_some());
            self.stop_hosting(id, &hosted, lives.contains(&hosted.life) && !is_shadow);
        }
        for spec in assignment.specs {
            let HostingState { hosted, retired, retries, .. } = &self.state;
            if !hosted.contains_key(&spec.id) && !retired.contains_key(&spec.life) && !retries.is_backing_off(spec.life)
            {
                self.open(spec);
            }
        }
        self.close_failed_databases();
        self.state.retries.keep_only(&lives);
        for hosted in self.state.hosted.values().filter(|hosted| !hosted.roles.is_empty()) {
            self.state.open.entry(hosted.life).and_modify(|(_, used_at)| *used_at = Instant::now());
        }
        self.keep_possible_last_copies();
        let is_done = |life: &AppId, used_at: &Instant| !lives.contains(life) || used_at.elapsed() > KEEP_UNUSED;
        let closing = self.state.open.iter().filter(|(life, (_, used_at))| is_done(life, used_at));
        let mut done: Vec<AppId> = closing.map(|(life, _)| *life).collect();
        done.extend(self.state.unopened.extract_if(.., |life, found_at| is_done(life, found_at)).map(|(life, _)| life));
        done.into_iter().for_each(|life| self.retire(life, false));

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
        for (id, hosted) in &mut self.state.hosted {
            hosted.instruct(&self.threads, session, &self.state.orders[id]);
        }
    }

    /// Keeps unused stores that may be the only copies, as if their tasks had only just left.
    fn keep_possible_last_copies(&mut self) {
        let (HostingState { orders, hosted, open, unopened, .. }, now) = (&mut self.state, Instant::now());
        for AppOrders { id, life, .. } in orders.values().filter(|orders| orders.keeps_stores) {
            hosted.entry(*id).and_modify(|hosted| hosted.kept_since = now);
            open.entry(*life).and_modify(|(_, used_at)| *used_at = now);
            unopened.entry(*life).and_modify(|found_at| *found_at = now);
        }
    }

    fn open(&mut self, spec: AppSpec) {
        let (id, life, name) = (spec.id, spec.life, spec.group());
        let fresh = || (Backends::new(self.folder.of(life), self.budget.disk.clone()), Instant::now());
        let (meters, backends) =
            (self.shared.metrics.of(&name), self.state.open.entry(life).or_insert_with(fresh).0.clone());
        let app = Application::new(
            spec,
            &self.topologies,
            &self.functions,
            self.log.clone(),
            self.budget.clone(),
            meters,
            backends,
        )
        .map(Arc::new);
        let app = app.and_then(|app| {
            follow_global_tables(&app).map(|()| app).map_err(|error| format!("cannot start a thread: {error}"))
        });
        match &app {
            Ok(app) => _ = self.shared.applications.lock().insert(id, app.clone()),
            Err(error) => tracing::error!(application = %name, "cannot run the application: {error}"),
        }
        self.state.unopened.remove(&life);
        self.state.kept_metrics.remove(&name);
        let (roles, runners, left_at) = Default::default();
        self.state.hosted.insert(id, Hosted { app, life, name, roles, runners, kept_since: Instant::now(), left_at });
    }

    /// Closes each application whose database has failed. When that is opened again it lacks its latest writes, so no
    /// task or commit that knew of them may touch it.
    fn close_failed_databases(&mut self) {
        let failed = self.state.open.iter().filter_map(|(life, (backends, _))| Some((*life, backends.failure()?)));
        for (life, error) in failed.collect::<Vec<_>>() {
            let application = self.state.hosted.values().find(|hosted| hosted.life == life).map(|hosted| &hosted.name);
            tracing::warn!(application, "{}", retries::describe(&error));
            self.retire(life, !matches!(error, StateError::Damaged(_)));
            self.state.retries.add(life, error);
        }
    }

    /// Forgets a version. `has_successor` says that another version goes on, with the same metrics.
    fn stop_hosting(&mut self, id: AppId, hosted: &Hosted, has_successor: bool) {
        self.shared.applications.lock().remove(&id).inspect(|app| app.globals.stop());
        if has_successor {
            self.state.kept_metrics.insert(hosted.name.clone(), hosted.life);
        } else {
            self.shared.metrics.forget(&hosted.name);
        }
    }

    fn retire(&mut self, life: AppId, keeps_folder: bool) {
        for (id, hosted) in self.state.hosted.extract_if(.., |_, hosted| hosted.life == life).collect::<Vec<_>>() {
            self.stop_hosting(id, &hosted, false);
        }
        for (name, _) in self.state.kept_metrics.extract_if(.., |_, kept_for| *kept_for == life) {
            self.shared.metrics.forget(&name);
        }
        let open = self.state.open.remove(&life).map(|(backends, _)| backends);
        let last = open.as_ref().map(Arc::downgrade).or_else(|| Some(self.state.retired.get(&life)?.backends.clone()));
        self.state.retired.insert(life, Retired { backends: last.unwrap_or_default(), keeps_folder, removal: None });
        if keeps_folder {
            self.state.unopened.insert(life, Instant::now());
        }
        // Closing its database may take a while.
        spawn_blocking(move || drop(open));
    }

    /// The thread for a new task. Tasks of one sub-topology are alike in their load, so they are spread first.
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
            // A runner that has panicked is replaced. Its producer is then missing from the heartbeat, and so is
            // fenced.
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
                at_rest: false,
                task,
                phase: Phase::Preparing,
                trouble,
                figures,
                detail: Default::default(),
            });
        }
        self.state.retries.explain(&mut heartbeat.tasks, |app| Some(self.state.orders.get(&app)?.life));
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
            if retired.removal.is_none() && retired.backends.strong_count() == 0 {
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
        let job_of = |(id, hosted): (&AppId, &Hosted)| hosted.cleanup_job(self.state.orders.get(id)?.withdrawn);
        let cleanup_job: Vec<_> = self.state.hosted.iter().filter_map(job_of).collect();
        self.state.tidying =
            Some((Instant::now(), spawn_blocking(move || cleanup_job.into_iter().for_each(|chore| chore()))));
    }

    /// Has every runner commit and stop, and then closes the stores.
    pub async fn close(&mut self, max_wait: Duration) {
        let deadline = Instant::now() + max_wait;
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
        std::mem::take(&mut *self.shared.applications.lock()).values().for_each(|app| app.globals.stop());
        let open = std::mem::take(&mut self.state.open);
        let closing = spawn_blocking(move || {
            open.values().for_each(|(backends, _)| flush(backends));
            let closing: Vec<_> = open.into_values().map(|(backends, _)| Arc::downgrade(&backends)).collect();
            // The next worker in this folder cannot open a database that a thread still holds.
            while closing.iter().any(|backends| backends.strong_count() > 0) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        _ = closing.await;
    }
}

impl Hosted {
    fn instruct(&mut self, threads: &[ArbiterHandle], session: &Arc<Session>, orders: &AppOrders) {
        let Ok(app) = &self.app else { return };
        app.trail.set_swaps(orders.swaps);
        app.saved_offsets.lock().clone_from(&orders.saved_offsets);
        let mut by_thread = BTreeMap::<usize, BTreeMap<TaskId, Role>>::new();
        self.roles
            .iter()
            .for_each(|(task, (thread, role))| _ = by_thread.entry(*thread).or_default().insert(*task, *role));
        self.runners.retain(|thread, _| by_thread.contains_key(thread));
        for (thread, roles) in by_thread {
            self.runners
                .entry(thread)
                .or_insert_with(|| RunnerHandle::spawn(&threads[thread], app.clone(), session.clone()))
                .assign(roles, orders.clone());
        }
    }

    /// Makes the job that clears unused stores and flushes the rest. It may block on the disk.
    fn cleanup_job(&self, withdrawn: u32) -> Option<impl FnOnce() + Send + use<>> {
        let app = self.app.as_ref().ok()?.clone();
        let recent = self.left_at.iter().filter(|(_, at)| at.elapsed() < KEEP_UNUSED).map(|(task, _)| task);
        let wanted: BTreeSet<BackendId> =
            self.roles.keys().chain(recent).flat_map(|task| app.backends_of(*task)).collect();
        let may_clear = self.kept_since.elapsed() > KEEP_UNUSED;
        Some(move || {
            let stores = 0..app.layout().stores.len();
            let is_unwanted = |id: &BackendId| match stores.clone().find(|store| app.backend_id(*store, id.1) == *id) {
                Some(store) => may_clear && app.layout().stores[store].sub_topology.is_some() && !wanted.contains(id),
                // A later version may have created the backend since this job was made.
                None => app.spec.shadow.is_none() && begun_in(id) <= app.spec.version.max(withdrawn),
            };
            let _span = app.span.enter();
            if let Err(error) = app.backends.clear(is_unwanted) {
                tracing::warn!(%error, "cannot clear unused stores");
                app.backends.note(&error);
            }
            flush(&app.backends);
        })
    }
}

fn flush(backends: &Backends) {
    if let Err(error) = backends.flush() {
        tracing::warn!(%error, "cannot flush the stores");
        backends.note(&error);
    }
}
