//! A worker's data folder: its id, and one database for each application.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rillway_proto::{AppId, WorkerId};
use rillway_record::check_name;

use crate::WorkerError;

/// The number is the version of the folder's layout.
const STORES: &str = "stores-1";
const ID_FILE: &str = "worker-id";

#[derive(Clone)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    /// The given name, or else the one that is kept here, or else a new one.
    pub fn id(&self, name: Option<String>) -> Result<WorkerId, WorkerError> {
        let path = self.0.join(ID_FILE);
        let id = match name.map_or_else(|| fs::read_to_string(&path), Ok) {
            Ok(name) if !name.trim().is_empty() => name.trim().to_owned(),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(WorkerError::folder(&path, error)),
            _ => format!("worker-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]),
        };
        check_name(&id).map_err(|error| WorkerError::Invalid(format!("the worker's name is wrong: {error}")))?;
        Ok(WorkerId(id))
    }

    pub fn prepare(&self, id: &WorkerId) -> Result<(), WorkerError> {
        let written =
            fs::create_dir_all(self.0.join(STORES)).and_then(|()| fs::write(self.0.join(ID_FILE), format!("{id}\n")));
        written.map_err(|error| WorkerError::folder(&self.0, error))
    }

    pub fn of(&self, app: AppId) -> PathBuf {
        self.0.join(STORES).join(app.0.to_string())
    }

    /// Those that have a database here.
    pub fn applications(&self) -> Vec<AppId> {
        let entries = fs::read_dir(self.0.join(STORES)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(AppId)).collect()
    }
}

pub(super) fn remove(path: &Path) {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(?path, %error, "cannot remove the folder")
        }
        _ => {}
    }
}
