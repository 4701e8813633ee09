//! The state that Raft replicates. Applying a command reads no clock and calls nothing.
//!
//! [`Cluster`] holds the applications, the workers, and each task's owner. `change` lists what can happen to it, and
//! the other modules apply those changes. Every change checks its own preconditions, and does nothing if they have
//! ceased to hold, so a proposal that is stale or repeated is harmless.

mod applications;
mod cause;
mod change;
mod events;
mod redrives;
mod refills;
mod rollouts;
mod shadows;
mod task;
mod tasks;
mod tokens;
mod workers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use cause::EndReason;
pub use change::{Change, Command};
pub use redrives::Redrives;
pub use refills::Refill;
use rillway_engine::runtime::BadRecord;
use rillway_plan::Allowed;
use rillway_proto::admin::{Event, Stage};
use rillway_proto::cluster::{
    AppOrders, AppSpec, Assignment, Definition, HeldTopology, Intake, Registration, Revision, Role, SavedOffset,
};
use rillway_proto::release::FormatLevel;
use rillway_proto::{AppId, Incarnation, ProducerId, TaskId, WorkerId};
use rillway_record::{Partition, TopicPartition, envelope};
pub use rollouts::{Rollout, Step, Version};
use serde::{Deserialize, Serialize};
pub use task::{Next, Ownership, Task};
pub use tokens::{MAX_TOKENS, StoredToken};
use uuid::Uuid;
pub use workers::MISSED_FOR;

/// Epoch milliseconds.
pub type Millis = i64;

pub const MAX_WORKERS: usize = 2_000;
pub const MAX_APPLICATIONS: usize = 1_000;
pub const MAX_TASKS: usize = 50_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// The cluster's id, which is nil until the first leader has chosen it.
    pub id: Uuid,
    /// The Raft index of the last command. Incarnations, epochs and revisions are such indexes.
    pub index: u64,
    /// When the last command was proposed.
    at: Millis,
    /// The running version of each application, and the [shadows](shadows).
    pub apps: BTreeMap<AppId, App>,
    pub workers: BTreeMap<Incarnation, Worker>,
    pub tasks: BTreeMap<TaskId, Task>,
    /// Producers that get no further grant, and are yet to be fenced.
    pub revoking: BTreeMap<ProducerId, AppId>,
    /// When each worker was lately lost.
    losses: BTreeMap<WorkerId, Vec<Millis>>,
    pub events: VecDeque<Event>,
    /// The newest format that every coordinator is known to read.
    #[serde(default, with = "envelope::since_2")]
    pub level: FormatLevel,
    /// The stores that are being filled again, by their application's `life`.
    #[serde(default, with = "envelope::since_2")]
    pub refills: BTreeMap<AppId, Refill>,
    /// The scoped tokens, by name.
    #[serde(default, with = "envelope::since_2")]
    pub tokens: BTreeMap<String, StoredToken>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct App {
    pub spec: Arc<AppSpec>,
    pub saved_offsets: BTreeMap<TopicPartition, SavedOffset>,
    pub deleting: bool,
    pub paused: bool,
    /// Why this version must take no more input.
    pub halt: Option<String>,
    pub skips: Vec<BadRecord>,
    /// The last few versions, oldest first. The last is the one that runs.
    pub versions: VecDeque<Version>,
    pub rollout: Option<Rollout>,
    /// Why the last rollout was given up.
    pub abandoned: Option<String>,
    /// The last version whose shadow was given up. Its number is not used again, as workers may have stores by it.
    #[serde(default, with = "envelope::since_2")]
    pub withdrawn: u32,
    /// For a shadow that is being deleted: further topics that have lost their use with it.
    #[serde(default, with = "envelope::since_2")]
    pub leftovers: Vec<String>,
    #[serde(default, with = "envelope::since_2")]
    pub redrives: Redrives,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub id: WorkerId,
    pub address: String,
    pub threads: u32,
    pub rack: Option<String>,
    pub holds: Vec<HeldTopology>,
    pub duty: Duty,
    pub damped_until: Millis,
    /// The worker's producers that were ever granted a task, and so may have written.
    pub producers: BTreeMap<ProducerId, AppId>,
    /// The latest heartbeat that granted or revoked a producer. No leader believes an older one.
    pub sequence: u64,
    /// The worker's role in each of its tasks: an index over [`Cluster::tasks`].
    pub roles: BTreeMap<TaskId, Role>,
    pub revision: Revision,
}

/// Whether a worker takes tasks. It only ever moves down this list, until the worker registers again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Duty {
    Serving,
    Draining,
    Leaving,
}

impl Cluster {
    pub fn apply(&mut self, index: u64, command: Command) {
        (self.index, self.at) = (index, command.at);
        let last_event = self.last_event();
        for change in command.changes {
            match change {
                Change::Lead { cluster, address } => self.lead(cluster, &address),
                Change::Note { app, message } => self.add_event(app, None, None, message),
                Change::Register(registration) => self.register(registration),
                Change::End { worker, ending } => self.end(worker, ending),
                Change::SetDuty { worker, duty } => self.set_duty(worker, duty),
                Change::Revoke { producer, sequence } => self.revoke_dropped(producer, sequence),
                Change::Fenced(producer) => self.fenced(producer),
                Change::Submit(spec) => self.submit(spec),
                Change::Delete(app) => self.delete(app),
                Change::Forget(app) => self.forget(app),
                Change::SaveOffsets { app, offsets } => self.save_offsets(app, offsets),
                Change::Pause { life, paused } => self.pause(life, paused),
                Change::Halt { app, reason } => self.halt(app, reason),
                Change::Skip { app, record } => self.skip(app, record),
                Change::RollOut { app, rollout } => self.roll_out(app, *rollout),
                Change::Advance { step, to } => self.advance(step, to),
                Change::Abandon { step, reason } => self.abandon(step, reason),
                Change::Switched(step) => self.switched(step),
                Change::Raise(level) => self.raise(level),
                Change::BeginRefill { life, refill } => self.begin_refill(life, refill),
                Change::EndRefill { life, version } => self.end_refill(life, version),
                Change::IdentifyTopics { app, ids } => self.identify_topics(app, ids),
                Change::BeginRedrive { app, redrive, topic_id } => self.begin_redrive(app, redrive, topic_id),
                Change::EndRedrive { app, number, outcome } => self.end_redrive(app, number, outcome),
                Change::CreateToken(stored) => self.create_token(stored),
                Change::RevokeToken(name) => self.revoke_token(&name),
                Change::By(token) => self.attribute_events(last_event, &token),
                Change::Plan { task, next, standbys } => self.plan(task, next, standbys),
                Change::Release { task, epoch, to } => self.release(task, epoch, to),
                Change::Released { task, epoch } => self.released(task, epoch),
                Change::Grant { task, producer, sequence } => self.grant(task, producer, sequence),
                Change::Weigh { task, load } => self.edit_task(task, |task| task.load = load),
            }
        }
    }

    fn lead(&mut self, cluster: Uuid, address: &str) {
        if self.id.is_nil() {
            self.id = cluster;
        }
        self.add_event(None, None, None, format!("The coordinator at {address} leads."));
    }

    fn raise(&mut self, level: FormatLevel) {
        if level > self.level && !self.apps.is_empty() {
            let message = format!("The cluster is upgraded to format level {level}. No coordinator can go back now.");
            self.add_event(None, None, None, message);
        }
        self.level = self.level.max(level);
    }

    pub fn app_named(&self, name: &str) -> Option<&App> {
        self.applications().find(|app| app.name() == name)
    }

    pub fn app_living(&self, life: AppId) -> Option<&App> {
        self.applications().find(|app| app.spec.life == life)
    }

    pub fn worker_named(&self, id: &str) -> Option<(Incarnation, &Worker)> {
        self.workers.iter().find(|(_, worker)| worker.id.0 == id).map(|(incarnation, worker)| (*incarnation, worker))
    }

    pub fn tasks_of(&self, app: AppId) -> impl Iterator<Item = (&TaskId, &Task)> {
        let first = TaskId { app, sub_topology: 0, partition: Partition(0) };
        self.tasks.range(first..).take_while(move |(task, _)| task.app == app)
    }

    /// If no worker may call all of the application's own functions: the flags that the nearest one lacks.
    pub fn missing_flags(&self, spec: &AppSpec) -> Option<String> {
        let each = self.workers.values().map(|worker| worker.missing_flags(spec)).collect::<Option<Vec<_>>>()?;
        let of_a_new_worker = || Allowed::default().missing_flags(&spec.plan.current()?.logical.graph.functions);
        each.into_iter().min_by_key(String::len).or_else(of_a_new_worker)
    }

    /// A task's name for people: `SUB-TOPOLOGY/PARTITION`. A shadow's has its version in front, as `v3:`.
    pub fn task_name(&self, task: TaskId) -> String {
        let spec = &self.apps[&task.app].spec;
        let of_shadow = spec.shadow.as_ref().map(|_| format!("v{}:", spec.version)).unwrap_or_default();
        format!("{of_shadow}{}/{}", spec.layout().sub_topologies[task.sub_topology as usize].name, task.partition)
    }

    /// A worker's assignment. `known` lists the applications whose specs it has, and need not be sent.
    pub fn assignment(&self, worker: &Worker, known: &[AppId]) -> Assignment {
        let mut needed: Vec<_> = worker.roles.keys().map(|task| task.app).collect();
        needed.dedup();
        needed.retain(|app| !known.contains(app));
        Assignment {
            revision: worker.revision,
            apps: self
                .apps
                .values()
                .filter(|app| !app.deleting)
                .map(|app| app.orders(worker, self.is_swapping(app)))
                .collect(),
            specs: needed.iter().map(|app| AppSpec::clone(&self.apps[app].spec)).collect(),
            tasks: worker.roles.iter().map(|(task, role)| (*task, *role)).collect(),
            coordinators: Vec::new(),
        }
    }
}

impl App {
    pub fn name(&self) -> &str {
        &self.spec.layout().settings.application
    }

    /// Whether a sub-topology has state to restore. In a plan of 0.1.0, a source table's own topic counts as a
    /// changelog.
    pub fn has_changelog(&self, sub_topology: u32) -> bool {
        let stores = &self.spec.layout().stores;
        let mut own = stores.iter().filter(|store| store.sub_topology == Some(sub_topology as usize));
        own.any(|store| store.changelog.is_some() || store.source_topic.is_some())
    }

    pub fn stage(&self) -> Option<Stage> {
        self.rollout.as_ref().map(|rollout| rollout.stage)
    }

    pub fn next_version(&self) -> u32 {
        let of_shadow = self.rollout.as_ref().filter(|it| it.shadow.is_some()).map_or(0, |it| it.next.version);
        self.spec.version.max(self.withdrawn).max(of_shadow) + 1
    }

    fn new(spec: Arc<AppSpec>, at: Millis) -> Self {
        let versions =
            if spec.shadow.is_some() { [].into() } else { [Version::of(&spec, at, "submitted".into())].into() };
        let (saved_offsets, deleting, paused, halt, skips, rollout, abandoned, withdrawn, leftovers, redrives) =
            Default::default();
        Self {
            spec,
            saved_offsets,
            deleting,
            paused,
            halt,
            skips,
            versions,
            rollout,
            abandoned,
            withdrawn,
            leftovers,
            redrives,
        }
    }

    fn orders(&self, worker: &Worker, swaps: bool) -> AppOrders {
        let drains = self.rollout.as_ref().is_some_and(|it| it.drains && !it.stage.is_in_background());
        let intake = match (drains, self.paused || self.halt.is_some()) {
            (true, _) => Intake::Draining,
            (false, true) => Intake::Paused,
            (false, false) => Intake::Open,
        };
        let tasks = worker.roles.keys().filter(|task| task.app == self.spec.id);
        let partitions: BTreeSet<_> = tasks.map(|task| task.partition).collect();
        let saved = self.saved_offsets.iter().filter(|(place, _)| partitions.contains(&place.partition));
        let saved_offsets = saved.map(|(place, saved)| (place.clone(), *saved)).collect();
        // A worker of an earlier release only has to know that the application exists, and may read no more.
        let (intake, skips) = if worker.level() < self.spec.plan.level() {
            (Intake::Paused, Vec::new())
        } else {
            (intake, self.skips.clone())
        };
        let (id, life, withdrawn) = (self.spec.id, self.spec.life, self.withdrawn);
        AppOrders {
            id,
            life,
            intake,
            skips,
            saved_offsets,
            keeps_stores: false,
            swaps,
            withdrawn,
            redrive: self.redrives.open.clone(),
        }
    }
}

impl Worker {
    fn new(registration: Registration, damped_until: Millis, revision: Revision) -> Self {
        Self {
            id: registration.worker,
            address: registration.address,
            threads: registration.threads,
            rack: registration.rack,
            holds: registration.holds,
            duty: Duty::Serving,
            damped_until,
            producers: BTreeMap::new(),
            sequence: 0,
            roles: BTreeMap::new(),
            revision,
        }
    }

    pub fn level(&self) -> FormatLevel {
        FormatLevel::of_worker(&self.holds)
    }

    pub fn can_run(&self, spec: &AppSpec) -> bool {
        self.has_code_of(spec) && self.level() == spec.plan.level() && self.missing_flags(spec).is_none()
    }

    /// The flags that it lacks for the application's own functions.
    pub fn missing_flags(&self, spec: &AppSpec) -> Option<String> {
        let functions = spec.plan.current().map(|plan| &plan.logical.graph.functions).filter(|it| !it.is_empty())?;
        rillway_proto::allowed::of_worker(&self.holds).missing_flags(functions)
    }

    fn has_code_of(&self, spec: &AppSpec) -> bool {
        let name = &spec.layout().settings.application;
        match &spec.definition {
            Definition::Yaml { .. } => true,
            Definition::Rust { version } => {
                self.holds.iter().any(|held| held.application == *name && held.version == *version)
            }
        }
    }

    pub fn is_damped(&self, now: Millis) -> bool {
        // The upper bound keeps an earlier leader's fast clock from prolonging it.
        (1..=2 * workers::DAMPING).contains(&(self.damped_until - now))
    }

    pub fn owned(&self) -> impl Iterator<Item = TaskId> {
        self.roles.iter().filter(|(_, role)| **role != Role::Standby).map(|(task, _)| *task)
    }
}
