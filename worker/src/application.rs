//! One application on this worker: its plan, and its shelves.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rillway_log::{Log, LogError};
use rillway_proto::TaskId;
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_record::{Partition, TopicPartition};
use rillway_state::{Database, MemoryShelf, Shelf, StateError};
use rillway_topology::layout::Layout;
use rillway_topology::runtime::Resume;
use rillway_topology::{Figures, Plan, Topology};

use crate::budget::Budget;
use crate::hooks::Hooks;
use crate::metrics::Meters;
use crate::restore::Globals;
use crate::retention::Retentions;

pub(crate) struct Application {
    pub spec: AppSpec,
    pub plan: Plan,
    pub log: Arc<dyn Log>,
    pub budget: Arc<Budget>,
    pub hooks: Hooks,
    pub meters: Meters,
    pub globals: Globals,
    pub retentions: Retentions,
    /// As of each task's last commit here.
    pub figures: Mutex<BTreeMap<TaskId, Figures>>,
    pub span: tracing::Span,
    folder: PathBuf,
    database: Mutex<Option<Database>>,
    in_memory: Mutex<BTreeMap<(usize, Partition), Arc<MemoryShelf>>>,
    claims: Mutex<BTreeMap<TaskId, Weak<Claim>>>,
    failure: Mutex<Option<StateError>>,
}

/// The sole right to write a task's shelves. Every thread that may still write them holds it.
pub(crate) struct Claim {
    pub app: Arc<Application>,
    pub task: TaskId,
    /// The shelves hold all that was committed, so queries may read them.
    pub serving: AtomicBool,
}

impl Application {
    /// Plans it again, since a plan holds code and only its layout travels.
    pub fn new(
        spec: AppSpec,
        held: &[Topology],
        log: Arc<dyn Log>,
        budget: Arc<Budget>,
        meters: Meters,
        folder: PathBuf,
    ) -> Result<Self, String> {
        let name = &spec.layout.settings.application;
        let topology = match &spec.definition {
            Definition::Yaml(text) => Topology::from_yaml(text, name).map_err(|error| error.to_string())?,
            Definition::Rust { version } => {
                let is_it =
                    |topology: &&Topology| topology.application() == name && topology.version() == Some(version);
                held.iter().find(is_it).cloned().ok_or("this worker does not hold that version of the topology")?
            }
        };
        let plan = topology.plan_as_submitted(&spec.layout).map_err(|error| error.to_string())?;
        if !same_on_the_wire(plan.layout(), &spec.layout) {
            return Err(
                "this worker's plan differs from the submitted one: its code or its Rillway release is another".into(),
            );
        }
        let (span, hooks) =
            (tracing::error_span!("application", application = %name), Hooks(topology.listener().cloned()));
        let (globals, figures, database, in_memory, claims, failure) = Default::default();
        Ok(Self {
            spec,
            plan,
            log,
            budget,
            hooks,
            meters,
            globals,
            retentions: Retentions::default(),
            figures,
            span,
            folder,
            database,
            in_memory,
            claims,
            failure,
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

    /// The input that a store restores from. A task beyond that topic's partitions has none, and no rows.
    pub fn source_of(&self, store: usize, partition: Partition) -> Option<TopicPartition> {
        let topic = self.layout().topic(self.layout().stores[store].source_topic.as_ref()?)?;
        (partition.0 < topic.partitions).then(|| TopicPartition::new(topic.name.as_str(), partition))
    }

    /// Where each of these inputs would go on from. It asks the log.
    pub fn resume_points(&self, inputs: &[TopicPartition]) -> Result<Vec<Resume>, LogError> {
        let mut resume = Vec::new();
        for (place, committed) in inputs.iter().zip(self.log.committed(self.name(), inputs)?) {
            let start = self.spec.start_offsets.iter().find(|(known, _)| known == place);
            resume.push(match (committed, start) {
                (Some(committed), _) => Resume { offset: committed.offset, metadata: committed.metadata },
                (None, Some((_, offset))) => Resume { offset: *offset, ..Resume::default() },
                (None, None) => {
                    Resume { offset: self.log.bounds(std::slice::from_ref(place))?[0].start, ..Resume::default() }
                }
            });
        }
        Ok(resume)
    }

    /// `None` while an earlier holder has not let go.
    pub fn claim(self: &Arc<Self>, task: TaskId) -> Option<Arc<Claim>> {
        let mut claims = self.claims.lock();
        if claims.get(&task).is_some_and(|claim| claim.strong_count() > 0) {
            return None;
        }
        let claim = Arc::new(Claim { app: self.clone(), task, serving: false.into() });
        claims.insert(task, Arc::downgrade(&claim));
        Some(claim)
    }

    /// The claim on a task whose shelves may be queried. Holding it keeps them from being wiped.
    pub fn serving(&self, task: TaskId) -> Option<Arc<Claim>> {
        self.claims.lock().get(&task)?.upgrade().filter(|claim| claim.serving.load(SeqCst))
    }

    /// May open the database, and so block.
    pub fn shelf(&self, store: usize, partition: Partition) -> Result<Arc<dyn Shelf>, StateError> {
        if self.plan.in_memory(store) {
            return Ok(self.in_memory.lock().entry((store, partition)).or_default().clone());
        }
        let mut database = self.database.lock();
        let database = match &mut *database {
            Some(open) => open,
            closed => closed.insert(Database::open(&self.folder, &self.budget.disk)?),
        };
        Ok(database.shelf(&self.layout().stores[store].name, partition))
    }

    /// Bounds what a crash makes the changelogs replay.
    pub fn flush(&self) {
        let database = self.database.lock().clone();
        if let Some(Err(error)) = database.map(|database| database.flush()) {
            self.span.in_scope(|| tracing::warn!(%error, "cannot flush the stores"));
            self.note(&error);
        }
    }

    /// Empties the shelves of a task that has not been here for a while.
    pub fn clear(self: &Arc<Self>, task: TaskId) -> Result<(), StateError> {
        let Some(_claim) = self.claim(task) else { return Ok(()) };
        let stores = self.plan.stores(task.sub_topology as usize);
        stores.into_iter().try_for_each(|store| self.shelf(store, task.partition)?.wipe())
    }

    /// The tasks that have rows on this worker.
    pub fn shelved_tasks(&self) -> Result<Vec<TaskId>, StateError> {
        let stores = &self.layout().stores;
        let database = self.database.lock().clone();
        let on_disk = database.map(|database| database.shelves()).transpose()?.unwrap_or_default();
        let on_disk = on_disk
            .into_iter()
            .filter_map(|(name, partition)| Some((stores.iter().position(|store| store.name == name)?, partition)));
        let shelves: Vec<_> = on_disk.chain(self.in_memory.lock().keys().copied()).collect();
        let task = |(store, partition): (usize, Partition)| {
            Some(TaskId { app: self.spec.id, sub_topology: stores[store].sub_topology? as u32, partition })
        };
        Ok(shelves.into_iter().filter_map(task).collect())
    }

    /// Damage may lie anywhere in the database, so all of it is then rebuilt from the changelogs.
    /// After a failed flush RocksDB refuses writes until it is opened again.
    pub fn note(&self, error: &StateError) {
        match error {
            StateError::Damaged(_) => *self.failure.lock() = Some(error.clone()),
            StateError::Disk(_) => _ = self.failure.lock().get_or_insert_with(|| error.clone()),
            _ => {}
        }
    }

    /// Why its database has to be closed.
    pub fn failure(&self) -> Option<StateError> {
        self.failure.lock().clone()
    }
}

/// A custom format travels as `bytes`, so layouts are compared as they are sent.
fn same_on_the_wire(own: &Layout, submitted: &Layout) -> bool {
    let mut own = own.clone();
    for formats in own.topics.iter_mut().filter_map(|topic| topic.formats.as_mut()) {
        for format in [&mut formats.key, &mut formats.value] {
            *format = String::from(format.clone()).parse().expect("a format is sent as a built-in one");
        }
    }
    own == *submitted
}
