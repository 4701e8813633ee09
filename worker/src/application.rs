//! One version of an application on this worker.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rillway_engine::Program;
use rillway_engine::runtime::Figures;
use rillway_log::Log;
use rillway_plan::Layout;
use rillway_proto::TaskId;
use rillway_proto::cluster::{AppSpec, Definition, HeldTopology, SavedOffset};
use rillway_record::{Partition, TopicPartition};
use rillway_state::{Shelf, StateError};

use crate::budget::Budget;
use crate::held;
use crate::held::Held;
use crate::hooks::Hooks;
use crate::metrics::Meters;
use crate::restore::Globals;
use crate::retention::Retentions;
use crate::shelves::{Lease, ShelfId, Shelves, shelf_name};

pub(crate) struct Application {
    pub spec: AppSpec,
    pub program: Program,
    pub log: Arc<dyn Log>,
    pub budget: Arc<Budget>,
    pub hooks: Hooks,
    pub meters: Meters,
    pub globals: Globals,
    pub retentions: Retentions,
    /// As of each task's last commit here.
    pub figures: Mutex<BTreeMap<TaskId, Figures>>,
    /// As of the last assignment.
    pub saved_offsets: Mutex<BTreeMap<TopicPartition, SavedOffset>>,
    pub span: tracing::Span,
    pub shelves: Arc<Shelves>,
    claims: Mutex<BTreeMap<TaskId, Weak<Claim>>>,
}

/// The sole right to write a task's shelves. Every thread that may still write them holds it.
pub(crate) struct Claim {
    pub app: Arc<Application>,
    pub task: TaskId,
    pub currency: Mutex<Currency>,
    _lease: Lease,
}

/// What a query would find on a task's shelves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Currency {
    Unknown,
    /// They lack so many of their changelogs' offsets.
    Behind(u64),
    /// All that was committed.
    Current,
}

impl Application {
    /// Builds the operators of the plan, with this worker's own closures for a Rust topology.
    pub fn new(
        spec: AppSpec,
        held: &[Held],
        log: Arc<dyn Log>,
        budget: Arc<Budget>,
        meters: Meters,
        shelves: Arc<Shelves>,
    ) -> Result<Self, String> {
        let Some(mut plan) = spec.plan.current().cloned() else {
            return Err("another release of Rillway planned it; restart the coordinators with this worker's".into());
        };
        let (application, mut hooks) = (plan.logical.settings.application.clone(), Hooks::default());
        let span = tracing::error_span!("application", %application);
        if let Definition::Rust { version } = spec.definition.clone() {
            let own = held::find(held, &HeldTopology { application, version })?;
            plan = plan.with_code_of(&own.plan.graph).map_err(|error| error.to_string())?;
            hooks = Hooks(own.listener.clone());
        }
        let program = Program::link(&plan).map_err(|error| error.to_string())?;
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
            span,
            shelves,
            claims,
        })
    }

    pub fn layout(&self) -> &Layout {
        self.program.layout()
    }

    pub fn name(&self) -> &str {
        &self.layout().settings.application
    }

    pub fn task_name(&self, task: TaskId) -> String {
        format!("{}/{}", self.layout().sub_topologies[task.sub_topology as usize].name, task.partition)
    }

    pub fn changelog(&self, store: usize, partition: Partition) -> Option<TopicPartition> {
        Some(TopicPartition::new(self.layout().stores[store].changelog.as_deref()?, partition))
    }

    /// `None` while an earlier holder has not let go.
    pub fn claim(self: &Arc<Self>, task: TaskId) -> Option<Arc<Claim>> {
        let mut claims = self.claims.lock();
        if claims.get(&task).is_some_and(|claim| claim.strong_count() > 0) {
            return None;
        }
        let _lease = self.shelves.lease(self.shelves_of(task).collect())?;
        let claim = Arc::new(Claim { app: self.clone(), task, currency: Currency::Unknown.into(), _lease });
        claims.insert(task, Arc::downgrade(&claim));
        Some(claim)
    }

    /// The claim that someone has on a task. Holding it keeps its shelves from being cleared.
    pub fn claim_on(&self, task: TaskId) -> Option<Arc<Claim>> {
        self.claims.lock().get(&task)?.upgrade()
    }

    pub fn shelf_id(&self, store: usize, partition: Partition) -> ShelfId {
        let name = &self.layout().stores[store].name;
        (shelf_name(name, self.spec.cleared_in.get(name).copied()), partition)
    }

    pub fn shelves_of(&self, task: TaskId) -> impl Iterator<Item = ShelfId> {
        self.program
            .stores(task.sub_topology as usize)
            .into_iter()
            .map(move |store| self.shelf_id(store, task.partition))
    }

    /// May open the database, and so block.
    pub fn shelf(&self, store: usize, partition: Partition) -> Result<Arc<dyn Shelf>, StateError> {
        let id = self.shelf_id(store, partition);
        if self.layout().stores[store].in_memory { Ok(self.shelves.in_memory(id)) } else { self.shelves.on_disk(&id) }
    }
}
