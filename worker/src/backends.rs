//! One application's local state, which its versions hand on to each other.
//!
//! A backend goes by its store's name, so a version that keeps a store neither copies nor restores it. A store that
//! version N cleared is named `STORE@N`, so a worker that missed the switch cannot use its old rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rillway_record::Partition;
use rillway_state::{Backend, Database, DiskBudget, MemoryBackend, StateError};

/// Names a backend: the store's name, with `@` and a version if that one cleared it, and a partition.
pub(crate) type BackendId = (String, Partition);

pub(crate) struct Backends {
    folder: PathBuf,
    budget: DiskBudget,
    database: Mutex<Option<Database>>,
    in_memory: Mutex<BTreeMap<BackendId, Arc<MemoryBackend>>>,
    taken: Mutex<BTreeSet<BackendId>>,
    failure: Mutex<Option<StateError>>,
}

/// The lock on some backends, which gives the sole right to write them until it is dropped.
pub(crate) struct Lease {
    backends: Arc<Backends>,
    ids: Vec<BackendId>,
}

pub(crate) fn backend_name(store: &str, cleared_in: Option<u32>) -> String {
    cleared_in.map_or_else(|| store.to_owned(), |version| format!("{store}@{version}"))
}

/// The version of the application that created the backend.
pub(crate) fn begun_in((name, _): &BackendId) -> u32 {
    name.split_once('@').and_then(|(_, version)| version.parse().ok()).unwrap_or(1)
}

impl Backends {
    pub fn new(folder: PathBuf, budget: DiskBudget) -> Arc<Self> {
        let (database, in_memory, taken, failure) = Default::default();
        Arc::new(Self { folder, budget, database, in_memory, taken, failure })
    }

    /// Locks these backends, or gives `None` while an earlier holder has not let go of one of them.
    pub fn lease(self: &Arc<Self>, ids: Vec<BackendId>) -> Option<Lease> {
        let mut taken = self.taken.lock();
        if ids.iter().any(|id| taken.contains(id)) {
            return None;
        }
        taken.extend(ids.iter().cloned());
        Some(Lease { backends: self.clone(), ids })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn in_memory(&self, id: BackendId) -> Arc<dyn Backend> {
        self.in_memory.lock().entry(id).or_default().clone()
    }

    /// A backend on RocksDB. This may open the database, and so block.
    pub fn on_disk(&self, (name, partition): &BackendId) -> Result<Arc<dyn Backend>, StateError> {
        let mut database = self.database.lock();
        let database = match &mut *database {
            Some(open) => open,
            closed => closed.insert(Database::open(&self.folder, &self.budget)?),
        };
        Ok(database.backend(name, *partition))
    }

    /// Empties the backends that `is_unwanted` picks and nobody holds.
    pub fn clear(self: &Arc<Self>, is_unwanted: impl Fn(&BackendId) -> bool) -> Result<(), StateError> {
        let database = self.database.lock().clone();
        let mut ids = database.as_ref().map(Database::backends).transpose()?.unwrap_or_default();
        ids.extend(self.in_memory.lock().keys().cloned());
        for id in ids.into_iter().filter(is_unwanted) {
            if let Some(_lease) = self.lease(vec![id.clone()]) {
                self.in_memory.lock().remove(&id);
                database.iter().try_for_each(|database| database.backend(&id.0, id.1).wipe())?;
            }
        }
        Ok(())
    }

    /// Writes the memtables to disk, which bounds what a crash makes the changelogs replay.
    pub fn flush(&self) -> Result<(), StateError> {
        let database = self.database.lock().clone();
        database.iter().try_for_each(Database::flush)
    }

    /// Records an error for which the database must be closed. Damage may lie anywhere in it, so all of it is then
    /// rebuilt from the changelogs. After a failed flush RocksDB refuses writes until it is opened again.
    pub fn note(&self, error: &StateError) {
        match error {
            StateError::Damaged(_) => *self.failure.lock() = Some(error.clone()),
            StateError::Disk(_) => _ = self.failure.lock().get_or_insert_with(|| error.clone()),
            _ => {}
        }
    }

    /// Why the database has to be closed, if it has.
    pub fn failure(&self) -> Option<StateError> {
        self.failure.lock().clone()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut taken = self.backends.taken.lock();
        self.ids.iter().for_each(|id| _ = taken.remove(id));
    }
}
