//! How one version of an application gives way to the next.
//!
//! A rollout waits for workers that can run the new version, drains the repartition topics, stops the tasks, and
//! switches topics and offsets on the log. One entry then replaces the tasks, and offers each new one to the last owner
//! of its stores. The leader decides when each stage ends; this module records it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_plan::edit::Switch;
use rillway_plan::{Layout, LogicalPlan};
use rillway_proto::admin::Stage;
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_proto::release::{FirstLayout, FormatLevel, StoredPlan};
use rillway_proto::{AppId, Incarnation, TaskId};
use rillway_record::envelope;
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::task::task_ids;
use super::{App, Cluster, Duty, Millis, Next, Ownership, Task, Worker};
use crate::assignor::Reason;

const MAX_VERSIONS: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub next: Arc<AppSpec>,
    pub switch: Switch,
    /// How the version came about.
    pub origin: String,
    /// The running version must first work off what it has written for itself.
    pub drains: bool,
    pub stage: Stage,
    /// The index of the entry that began the stage.
    since: u64,
    /// When the rollout began to keep the input waiting.
    pub began_at: Millis,
    /// The [shadow](super::shadows) that fills the next version's stores.
    #[serde(default, with = "envelope::since_2")]
    pub shadow: Option<AppId>,
    /// How often the swap with the shadow was broken off.
    #[serde(default, with = "envelope::since_2")]
    pub setbacks: u32,
}

/// Identifies one visit of a rollout to one stage, so that a decision that was made for it cannot apply to a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    /// The version that runs.
    pub app: AppId,
    since: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    pub at: Millis,
    pub origin: String,
    pub definition: Definition,
    /// The layout of a Rust topology of 0.1.0. Only a coordinator of that release reads it, to roll back.
    first_layout: Option<FirstLayout>,
    /// The logical plan of a Rust topology, which has no file to be read again.
    #[serde(default, with = "envelope::since_2")]
    pub logical: Option<LogicalPlan>,
}

impl Version {
    /// The values that its parameters were given.
    pub fn parameters(&self) -> std::collections::BTreeMap<String, String> {
        let Definition::Yaml { files, .. } = &self.definition else { return Default::default() };
        let named = |(path, value): (&String, &String)| {
            Some((path.strip_prefix(rillway_topology::PARAMETER_PREFIX)?.into(), value.clone()))
        };
        files.iter().filter_map(named).collect()
    }
}

impl Rollout {
    pub fn new(next: Arc<AppSpec>, switch: Switch, origin: String, drains: bool) -> Self {
        let (since, began_at, shadow, setbacks) = Default::default();
        Self { next, switch, origin, drains, stage: Stage::AwaitingWorkers, since, began_at, shadow, setbacks }
    }
}

impl Version {
    pub(super) fn of(spec: &AppSpec, at: Millis, origin: String) -> Self {
        let (first_layout, logical) = match (&spec.definition, &spec.plan) {
            (Definition::Yaml { .. }, _) => (None, None),
            (_, StoredPlan::First(first)) => (Some(first.0.clone()), None),
            (_, StoredPlan::Current(plan)) => (None, Some(plan.logical.clone())),
        };
        Self { number: spec.version, at, origin, definition: spec.definition.clone(), first_layout, logical }
    }
}

impl App {
    pub fn step(&self) -> Option<Step> {
        self.rollout.as_ref().filter(|_| !self.deleting).map(|rollout| Step { app: self.spec.id, since: rollout.since })
    }
}

impl Cluster {
    /// The application, for as long as its rollout is at this step.
    pub fn at_step(&self, step: Step) -> Option<(&App, &Rollout)> {
        let app = self.apps.get(&step.app).filter(|app| app.step() == Some(step))?;
        Some((app, app.rollout.as_ref()?))
    }

    pub fn has_stopped(&self, app: AppId) -> bool {
        self.tasks_of(app).all(|(_, task)| task.ownership == Ownership::Free)
    }

    /// The total threads of the serving workers that `counts` picks.
    pub fn threads_of(&self, counts: impl Fn(&Worker) -> bool) -> u32 {
        self.workers.values().filter(|it| it.duty == Duty::Serving && counts(it)).map(|worker| worker.threads).sum()
    }

    /// The workers that the application's rollout still waits for, in words. Every rollout begins at `AwaitingWorkers`,
    /// so the stage alone does not tell.
    pub fn workers_wanted(&self, app: &App) -> Option<String> {
        let next = &app.rollout.as_ref().filter(|rollout| rollout.stage == Stage::AwaitingWorkers)?.next;
        self.workers_wanted_by(next, next.plan.level(), &app.spec)
    }

    /// The workers that `next` lacks, in words. It needs as many threads as those that can run only the old version:
    /// halfway through a rolling restart, the old version can still drain and the new one can carry the load. `level`
    /// is that of the release which plans `next`.
    pub fn workers_wanted_by(&self, next: &AppSpec, level: FormatLevel, running: &AppSpec) -> Option<String> {
        let wanted = match (&next.definition, level == running.plan.level()) {
            (Definition::Yaml { .. }, true) => return None,
            (Definition::Yaml { .. }, false) => "of the new release".into(),
            (Definition::Rust { version }, true) => format!("that hold version {version:?}"),
            (Definition::Rust { version }, false) => format!("of the new release that hold version {version:?}"),
        };
        let is_new = |worker: &Worker| worker.level() == level && worker.has_code_of(next);
        let (new, only_old) = (self.threads_of(is_new), self.threads_of(|it| it.can_run(running) && !is_new(it)));
        let needed = match (&running.definition, &next.definition) {
            // Any worker can run a file, so stock workers would outnumber those that are needed.
            (Definition::Yaml { .. }, Definition::Rust { .. }) => 1,
            _ => only_old.max(1),
        };
        (new < needed).then(|| format!("workers {wanted} have {new} threads, and {needed} are needed"))
    }

    pub fn admits_rollout(&self, id: AppId) -> bool {
        self.apps.get(&id).is_some_and(|app| app.rollout.is_none() || self.workers_wanted(app).is_some())
    }

    pub(super) fn roll_out(&mut self, id: AppId, rollout: Rollout) {
        // Otherwise a redrive that halted tasks cannot finish would bar every version.
        let resets = rollout.next.reset_in == rollout.next.version;
        let is_free =
            |app: &&mut App| app.rollout.is_none() && (resets || app.redrives.open.is_none()) && !app.deleting;
        let Some(app) = self.apps.get_mut(&id).filter(is_free) else { return };
        if let Some(open) = app.redrives.open.take() {
            (app.redrives.ended, app.redrives.outcome) = (open.number, None);
        }
        let message =
            format!("Version {} of {} is to take over: {}.", rollout.next.version, app.name(), rollout.origin);
        (app.rollout, app.abandoned) = (Some(Rollout { since: self.index, ..rollout }), None);
        self.announce(id, message);
    }

    pub(super) fn advance(&mut self, step: Step, to: Stage) {
        let Some((app, rollout)) = self.at_step(step) else { return };
        if rollout.stage == Stage::Switching || (to == Stage::Switching && !self.has_stopped_with_shadow(app)) {
            return;
        }
        let began_at = if rollout.stage.is_in_background() { self.at } else { rollout.began_at };
        let setbacks = rollout.setbacks + u32::from(to.fills_stores() && !rollout.stage.is_in_background());
        let rollout = Rollout { stage: to, since: self.index, began_at, setbacks, ..rollout.clone() };
        self.apps.entry(step.app).and_modify(|app| app.rollout = Some(rollout));
        self.revise_all_assignments();
    }

    pub(super) fn abandon(&mut self, step: Step, reason: String) {
        let Some((app, rollout)) = self.at_step(step).filter(|(_, it)| it.stage != Stage::Switching) else { return };
        let message = format!("Version {} of {} does not take over: {reason}.", rollout.next.version, app.name());
        let Rollout { next, shadow, .. } = rollout.clone();
        self.end_shadow(shadow, next.layout());
        self.apps.entry(step.app).and_modify(|app| {
            (app.rollout, app.abandoned) = (None, Some(reason));
            app.withdrawn = shadow.map_or(app.withdrawn, |_| next.version);
        });
        self.announce(step.app, message);
    }

    pub(super) fn switched(&mut self, step: Step) {
        let Some((app, _)) = self.at_step(step).filter(|(_, rollout)| rollout.stage == Stage::Switching) else {
            return;
        };
        // A shadow's tasks have the stores that they have filled.
        let before: Vec<_> = self.shadow_of(app).into_iter().chain([app]).map(|app| app.spec.clone()).collect();
        let former = before.iter().flat_map(|spec| self.tasks_of(spec.id));
        let former: BTreeMap<TaskId, Task> = former.map(|(id, task)| (*id, task.clone())).collect();
        self.remove_tasks(step.app);
        let mut app = self.apps.remove(&step.app).expect("it was at the step");
        let Rollout { next, switch, origin, shadow, .. } = app.rollout.take().expect("it was at the step");
        let old = std::mem::replace(&mut app.spec, next.clone());
        self.end_shadow(shadow, old.layout());
        let is_rewritten =
            |topic: &str| switch.restart_inputs.iter().chain(&switch.delete_topics).any(|it| it == topic);
        app.saved_offsets.retain(|place, _| next.layout().reads(&place.topic) && !is_rewritten(&place.topic));
        (app.halt, app.skips) = (None, Vec::new());
        app.versions.drain(..app.versions.len().saturating_sub(MAX_VERSIONS - 1));
        app.versions.push_back(Version::of(&next, self.at, origin));
        let message = format!("Version {} of {} has taken over.", next.version, app.name());
        self.apps.insert(next.id, app);
        for id in task_ids(&next) {
            let predecessor = before.iter().find_map(|earlier| {
                let sub_topology = predecessor(earlier.layout(), next.layout(), id.sub_topology as usize)?;
                former.get(&TaskId { app: earlier.id, sub_topology, ..id })
            });
            let successor = self.successor_of(predecessor.cloned().unwrap_or_default(), &next);
            self.tasks.insert(id, Task::default());
            self.edit_task(id, |task| *task = successor);
        }
        self.announce(next.id, message);
    }

    /// Makes a new version's task from its predecessor, so that it starts on the worker that has its state.
    fn successor_of(&self, mut task: Task, spec: &AppSpec) -> Task {
        let is_able = |worker: &Incarnation| {
            self.workers.get(worker).is_some_and(|worker| worker.duty == Duty::Serving && worker.can_run(spec))
        };
        task.next = task.last_owner.filter(is_able).map(|worker| Next { worker, reason: Reason::Warm });
        let next = task.next_worker();
        task.standbys.retain(|standby| is_able(standby) && Some(*standby) != next);
        task.cause = Cause::Rollout;
        task
    }
}

/// The sub-topology of `old` that had one of the same stores, or else one of the same inputs.
fn predecessor(old: &Layout, new: &Layout, sub_topology: usize) -> Option<u32> {
    let mut stores = new.stores.iter().filter(|store| store.sub_topology == Some(sub_topology));
    let inputs = &new.sub_topologies[sub_topology].inputs;
    let by_input = || old.sub_topologies.iter().position(|part| part.inputs.iter().any(|input| inputs.contains(input)));
    stores.find_map(|store| old.store(&store.name)?.sub_topology).or_else(by_input).map(|index| index as u32)
}
