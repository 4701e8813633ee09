//! A server's data folder, which one process holds at a time.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// Locked while a server runs. It holds [`HEADING`] and the command whose folder this is.
const LOCK_FILE: &str = "rillway.lock";
const HEADING: &str = "rillway data folder, version 1, for ";

/// Dropping it before [`DataFolder::keep`] removes a folder that did not exist before.
pub struct DataFolder {
    path: PathBuf,
    lock: File,
    /// What is still to be written in a new lock file.
    label: Option<String>,
    /// The folders that were made for it, innermost first.
    created: Vec<PathBuf>,
}

impl DataFolder {
    pub fn lock(path: &Path, command: &str) -> Result<Self> {
        let unusable = || format!("cannot use the data folder {}", path.display());
        ensure!(!path.is_file(), "{}: it is a file", unusable());
        let missing = path.ancestors().take_while(|folder| folder.file_name().is_some() && !folder.exists());
        let created = missing.map(Path::to_path_buf).collect();
        fs::create_dir_all(path).with_context(unusable)?;
        let mut options = File::options();
        let mut lock =
            options.read(true).append(true).create(true).open(path.join(LOCK_FILE)).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "the data folder {} is in use by another Rillway process; stop it, or choose another --data-dir",
                path.display()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }
        let mut found = String::new();
        (&mut lock).take(200).read_to_string(&mut found).with_context(unusable)?;
        match found.trim_end().strip_prefix(HEADING) {
            Some(owner) => ensure!(
                owner == command,
                "the data folder {} belongs to `rillway {owner}`; `rillway {command}` needs another --data-dir",
                path.display()
            ),
            None => ensure!(found.is_empty(), "{}: another version of Rillway wrote it", unusable()),
        }
        let label = found.is_empty().then(|| format!("{HEADING}{command}\n"));
        Ok(Self { path: path.to_owned(), lock, label, created })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The server has started, so what the folder holds now matters.
    pub fn keep(&mut self) -> Result<()> {
        self.created.clear();
        let label = self.label.take().unwrap_or_default();
        self.lock.write_all(label.as_bytes()).with_context(|| format!("cannot write in {}", self.path.display()))
    }
}

impl Drop for DataFolder {
    fn drop(&mut self) {
        // A leftover folder does no harm, and the reason for the failed start matters more.
        if let Some((own, parents)) = self.created.split_first() {
            let _ = fs::remove_dir_all(own).and_then(|()| parents.iter().try_for_each(fs::remove_dir));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DataFolder;

    #[test]
    fn a_folder_has_one_holder_and_one_purpose() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        let refusal = |command| DataFolder::lock(&path, command).err().expect("it is refused").to_string();
        let mut folder = DataFolder::lock(&path, "worker").unwrap();
        assert!(refusal("worker").contains("is in use"));
        folder.keep().unwrap();
        drop(folder);
        assert!(refusal("coordinator").contains("belongs to `rillway worker`"));
        DataFolder::lock(&path, "worker").unwrap();
        assert!(path.is_dir());
    }

    #[test]
    fn a_failed_start_removes_only_what_it_made() {
        let root = tempfile::tempdir().unwrap();
        drop(DataFolder::lock(&root.path().join("a/b"), "worker").unwrap());
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
        std::fs::write(root.path().join("mine"), "").unwrap();
        drop(DataFolder::lock(root.path(), "worker").unwrap());
        assert!(root.path().join("mine").exists());
    }
}
