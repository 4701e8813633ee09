//! A worker's data folder: its id, the coordinators that it knows, and one database for each application.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rillway_proto::{AppId, WorkerId};
use rillway_record::check_name;

use crate::WorkerError;

/// The folder of the databases. The number is the version of its layout.
const STORES: &str = "stores-1";
const ID_FILE: &str = "worker-id";
const COORDINATORS_FILE: &str = "coordinators";

#[derive(Clone)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    /// The worker's id: the given name, or else the one that is kept here, or else a new one.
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

    /// The coordinators' addresses that the last run knew.
    pub fn coordinators(&self) -> Vec<String> {
        fs::read_to_string(self.0.join(COORDINATORS_FILE)).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn remember_coordinators<'a>(&self, addresses: impl Iterator<Item = &'a String>) {
        let path = self.0.join(COORDINATORS_FILE);
        let (draft, lines) = (path.with_extension("new"), addresses.flat_map(|address| [address, "\n"]));
        if let Err(error) = fs::write(&draft, String::from_iter(lines)).and_then(|()| fs::rename(&draft, &path)) {
            tracing::warn!(?path, %error, "cannot keep the coordinators' addresses for the next start");
        }
    }

    pub fn of(&self, app: AppId) -> PathBuf {
        self.0.join(STORES).join(app.0.to_string())
    }

    /// The applications that have a database here.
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
