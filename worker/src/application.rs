//! One version of an application on this worker.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rillway_engine::Program;
use rillway_engine::runtime::{Figures, LetterWriter};
use rillway_log::Log;
use rillway_plan::Layout;
use rillway_proto::TaskId;
use rillway_proto::cluster::{AppSpec, Definition, HeldTopology, SavedOffset};
use rillway_record::{Partition, TopicPartition};
use rillway_state::{Backend, StateError};

use crate::backends::{BackendId, Backends, Lease, backend_name};
use crate::budget::Budget;
use crate::compiled;
use crate::compiled::CompiledTopology;
use crate::global_tables::Globals;
use crate::hooks::Hooks;
use crate::metrics::AppMetrics;
use crate::retention::Retentions;
use crate::trail::Trail;

pub(crate) struct Application {
    pub spec: AppSpec,
    pub program: Program,
    pub log: Arc<dyn Log>,
    pub budget: Arc<Budget>,
    pub hooks: Hooks,
    pub meters: AppMetrics,
    pub globals: Globals,
    pub retentions: Retentions,
    /// Each task's counts, as of its last commit on this worker.
    pub figures: Mutex<BTreeMap<TaskId, Figures>>,
    /// Raft's copies of the committed offsets, as of the last assignment.
    pub saved_offsets: Mutex<BTreeMap<TopicPartition, SavedOffset>>,
    pub trail: Arc<Trail>,
    pub span: tracing::Span,
    pub backends: Arc<Backends>,
    claims: Mutex<BTreeMap<TaskId, Weak<Claim>>>,
}

/// The lock on a task's backends. Every thread that may still write them holds it, so that no later restore of the task
/// can start meanwhile.
pub(crate) struct Claim {
    pub app: Arc<Application>,
    pub task: TaskId,
    pub freshness: Mutex<Freshness>,
    _lease: Lease,
}

/// How up to date a task's backends are, which decides whether a query may read them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Unknown,
    /// They lack this many of their changelogs' offsets.
    Behind(u64),
    /// They have all that was committed.
    Current,
}

impl Application {
    /// Builds the operators of the plan, with this worker's own closures for a Rust topology.
    pub fn new(
        spec: AppSpec,
        held: &[CompiledTopology],
        functions: &rillway_functions::Settings,
        log: Arc<dyn Log>,
        budget: Arc<Budget>,
        meters: AppMetrics,
        backends: Arc<Backends>,
    ) -> Result<Self, String> {
        let Some(mut plan) = spec.plan.current().cloned() else {
            return Err("another release of Rillway planned it; restart the coordinators with this worker's".into());
        };
        let (application, mut hooks) = (plan.logical.settings.application.clone(), Hooks::default());
        let span = tracing::error_span!("application", application = %spec.group());
        if let Definition::Rust { version } = spec.definition.clone() {
            let own = compiled::find(held, &HeldTopology { application, version })?;
            plan = plan.with_code_of(&own.plan.graph).map_err(|error| error.to_string())?;
            hooks = Hooks(own.listener.clone().filter(|_| spec.shadow.is_none()));
        }
        let program = Program::link_with(&plan, functions).map_err(|error| error.to_string())?;
        let trail = Trail::start(&spec, &log).map_err(|error| format!("cannot start a thread: {error}"))?;
        let (globals, retentions, figures, saved_offsets, claims) = Default::default();
        Ok(Self {
            spec,
            program,
            log,
            budget,
            hooks,
            meters,
            globals,
            retentions,
            figures,
            saved_offsets,
            trail,
            span,
            backends,
            claims,
        })
    }

    pub fn layout(&self) -> &Layout {
        self.program.layout()
    }

    pub fn name(&self) -> &str {
        &self.layout().settings.application
    }

    pub fn letter_writer(&self) -> LetterWriter {
        LetterWriter { application: self.spec.life.0.to_string(), version: self.spec.version }
    }

    pub fn task_name(&self, task: TaskId) -> String {
        format!("{}/{}", self.layout().sub_topologies[task.sub_topology as usize].name, task.partition)
    }

    pub fn changelog(&self, store: usize, partition: Partition) -> Option<TopicPartition> {
        Some(TopicPartition::new(self.layout().stores[store].changelog.as_deref()?, partition))
    }

    /// Locks a task's backends, or gives `None` while an earlier holder has not let go.
    pub fn claim(self: &Arc<Self>, task: TaskId) -> Option<Arc<Claim>> {
        let mut claims = self.claims.lock();
        if claims.get(&task).is_some_and(|claim| claim.strong_count() > 0) {
            return None;
        }
        let _lease = self.backends.lease(self.backends_of(task).collect())?;
        let claim = Arc::new(Claim { app: self.clone(), task, freshness: Freshness::Unknown.into(), _lease });
        claims.insert(task, Arc::downgrade(&claim));
        Some(claim)
    }

    /// The claim that someone has on a task. Holding it keeps its backends from being cleared.
    pub fn claim_on(&self, task: TaskId) -> Option<Arc<Claim>> {
        self.claims.lock().get(&task)?.upgrade()
    }

    pub fn backend_id(&self, store: usize, partition: Partition) -> BackendId {
        let name = &self.layout().stores[store].name;
        (backend_name(name, self.spec.cleared_in.get(name).copied()), partition)
    }

    pub fn backends_of(&self, task: TaskId) -> impl Iterator<Item = BackendId> {
        self.program
            .stores(task.sub_topology as usize)
            .into_iter()
            .map(move |store| self.backend_id(store, task.partition))
    }

    /// The backend of a store's partition. This may open the database, and so block.
    pub fn backend(&self, store: usize, partition: Partition) -> Result<Arc<dyn Backend>, StateError> {
        let id = self.backend_id(store, partition);
        if self.layout().stores[store].in_memory { Ok(self.backends.in_memory(id)) } else { self.backends.on_disk(&id) }
    }
}
