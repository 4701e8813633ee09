//! Loads many changes as a sorted file (RocksDB's SST ingestion), which skips the memtable. Restores use it.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocksdb::{DB, IngestExternalFileOptions, Options, SstFileWriter};

use crate::backend::key_of;
use crate::{Changes, StateError};

const FOLDER: &str = "ingest";

/// A file that is ready to be ingested. Dropping this removes it, as RocksDB keeps a link of its own.
struct StagedFile(PathBuf);

impl Drop for StagedFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

pub(crate) fn remove_leftovers(db: &DB) {
    _ = fs::remove_dir_all(db.path().join(FOLDER));
}

/// Ingests the rows and the checkpoint in one atomic step. Any earlier write to the backend that is still in the
/// memtable has this checkpoint's key, so RocksDB flushes it first, and a crash leaves no gap.
pub(crate) fn ingest(
    db: &DB,
    options: &Options,
    prefix: &[u8],
    changes: &Changes,
    checkpoint: (&[u8], &[u8]),
) -> Result<(), StateError> {
    let mut sorted = Vec::with_capacity(changes.len());
    for (_, change) in changes.iter().rev() {
        sorted.push((key_of(change.key)?, change.value));
    }
    // The sort is stable, so each key's last change comes first. It is also quick on a changelog's sorted runs.
    sorted.sort_by_key(|(key, _)| *key);
    sorted.dedup_by_key(|(key, _)| *key);
    let mut files = vec![stage(db, options, &[], &[(checkpoint.0, Some(checkpoint.1))])?];
    if !sorted.is_empty() {
        files.push(stage(db, options, prefix, &sorted)?);
    }
    let mut options = IngestExternalFileOptions::default();
    options.set_move_files(true);
    Ok(db.ingest_external_file_opts(&options, files.iter().map(|file| &file.0).collect())?)
}

fn stage(
    db: &DB,
    options: &Options,
    prefix: &[u8],
    sorted: &[(&[u8], Option<&[u8]>)],
) -> Result<StagedFile, StateError> {
    static FILES: AtomicU64 = AtomicU64::new(0);
    let folder = db.path().join(FOLDER);
    fs::create_dir_all(&folder).map_err(|error| StateError::Disk(error.to_string()))?;
    let staged = StagedFile(folder.join(format!("{}.sst", FILES.fetch_add(1, Relaxed))));
    let mut writer = SstFileWriter::create(options);
    writer.open(&staged.0)?;
    let mut full_key = prefix.to_vec();
    for (key, row) in sorted {
        full_key.truncate(prefix.len());
        full_key.extend_from_slice(key);
        match row {
            Some(row) => writer.put(&full_key, row)?,
            None => writer.delete(&full_key)?,
        }
    }
    writer.finish()?;
    Ok(staged)
}
