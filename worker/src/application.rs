//! One version of an application on this worker.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rillway_log::Log;
use rillway_proto::TaskId;
use rillway_proto::cluster::{AppSpec, Definition, SavedOffset};
use rillway_proto::release::FormatLevel;
use rillway_record::{Partition, TopicPartition};
use rillway_state::{Shelf, StateError};
use rillway_topology::layout::Layout;
use rillway_topology::{Figures, Plan, Topology};

use crate::budget::Budget;
use crate::hooks::Hooks;
use crate::metrics::Meters;
use crate::planning;
use crate::restore::Globals;
use crate::retention::Retentions;
use crate::shelves::{Lease, ShelfId, Shelves, shelf_name};

pub(crate) struct Application {
    pub spec: AppSpec,
    pub topology: Topology,
    pub plan: Plan,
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
    /// Plans it again, since a plan holds code and only its layout travels.
    pub fn new(
        spec: AppSpec,
        held: &[Topology],
        log: Arc<dyn Log>,
        budget: Arc<Budget>,
        meters: Meters,
        shelves: Arc<Shelves>,
    ) -> Result<Self, String> {
        if spec.level != FormatLevel::CURRENT {
            return Err("another release of Rillway planned it; restart the coordinators with this worker's".into());
        }
        let name = &spec.layout.settings.application;
        let topology = match &spec.definition {
            Definition::Yaml { text, files } => {
                Topology::from_files(text, name, files).map_err(|error| error.to_string())?
            }
            Definition::Rust { version } => planning::find(held, name, version)?.clone(),
        };
        let plan = topology.plan_as_submitted(&spec.layout).map_err(|error| error.to_string())?;
        if !plan.layout().runs_as(&spec.layout) {
            return Err(
                "this worker's plan differs from the submitted one: its code or its Rillway release is another".into(),
            );
        }
        let (span, hooks) =
            (tracing::error_span!("application", application = %name), Hooks(topology.listener().cloned()));
        let (globals, retentions, figures, saved_offsets, claims) = Default::default();
        Ok(Self {
            spec,
            topology,
            plan,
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
        self.plan.layout()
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
        self.plan.stores(task.sub_topology as usize).into_iter().map(move |store| self.shelf_id(store, task.partition))
    }

    /// May open the database, and so block.
    pub fn shelf(&self, store: usize, partition: Partition) -> Result<Arc<dyn Shelf>, StateError> {
        let id = self.shelf_id(store, partition);
        if self.plan.in_memory(store) { Ok(self.shelves.in_memory(id)) } else { self.shelves.on_disk(&id) }
    }
}
