//! Raft's vote, entries and snapshot in one RocksDB. Every write is synced before it returns.

use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::path::Path;

use parking_lot::{Mutex, RwLock};
use rillway_proto::release::FormatLevel;
use rillway_record::envelope::{self, EnvelopeError, Versioned};
use rocksdb::{DB, IteratorMode, Options, ReadOptions, WriteBatch, WriteOptions};
use uuid::Uuid;

use super::stored::{Applied, Entry, EntryId, Identity, Vote};
use crate::CoordinatorError;

const IDENTITY: &[u8] = b"identity";
const PURGED: &[u8] = b"purged";
const SNAPSHOT: &[u8] = b"snapshot";
const VOTE: &[u8] = b"vote";
const ENTRY_PREFIX: u8 = b'e';

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error(transparent)]
    Rocks(#[from] rocksdb::Error),
    #[error(transparent)]
    Format(#[from] EnvelopeError),
    #[error("the coordinator is shutting down")]
    Closed,
}

pub struct Disk {
    /// The database, and the lock on its folder.
    open: RwLock<Option<(DB, File)>>,
    marks: Mutex<Marks>,
    /// The cluster's format level. Until it is raised, the release before must be able to open this folder.
    pub level: Mutex<FormatLevel>,
}

/// How far entries are purged, and how far the saved snapshot reaches. openraft may purge entries before the snapshot
/// that replaces them is saved. A crash in between must lose neither, so purged entries are hidden at once but deleted
/// only under a snapshot.
#[derive(Default)]
struct Marks {
    purged: Option<EntryId>,
    snapshot: Option<u64>,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self, CoordinatorError> {
        let unusable =
            |cause: &dyn ToString| CoordinatorError::Folder { folder: folder.into(), cause: cause.to_string() };
        fs::create_dir_all(folder).map_err(|error| unusable(&error))?;
        // RocksDB has a lock too, but rotates the running process's log file before it tries that.
        let lock = File::options().create(true).append(true).open(folder.join("raft.lock"));
        let lock = lock.map_err(|error| unusable(&error))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(CoordinatorError::FolderInUse(folder.into())),
            Err(TryLockError::Error(error)) => return Err(unusable(&error)),
        }
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_write_buffer_size(4 << 20);
        options.set_keep_log_file_num(2);
        let db = DB::open(&options, folder.join("raft")).map_err(|error| unusable(&error))?;
        let disk = Self { open: RwLock::new(Some((db, lock))), marks: Mutex::default(), level: Mutex::default() };
        let snapshot = disk.get::<Applied>(SNAPSHOT).map_err(|error| unusable(&error))?;
        *disk.marks.lock() = Marks {
            purged: disk.get(PURGED).map_err(|error| unusable(&error))?,
            snapshot: snapshot.and_then(|applied| applied.last).map(|last| last.index),
        };
        Ok(disk)
    }

    /// Frees the folder, whoever still holds this.
    pub fn close(&self) {
        self.open.write().take();
    }

    /// The identity that the folder was made with, or else a new one.
    pub fn identity(&self, embedded_log: bool) -> Result<Identity, DiskError> {
        if let Some(identity) = self.get(IDENTITY)? {
            return Ok(identity);
        }
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let identity = Identity { member: high ^ low, embedded_log };
        self.put(IDENTITY, &identity)?;
        Ok(identity)
    }

    pub fn vote(&self) -> Result<Option<Vote>, DiskError> {
        self.get(VOTE)
    }

    pub fn save_vote(&self, vote: &Vote) -> Result<(), DiskError> {
        self.put(VOTE, vote)
    }

    pub fn purged(&self) -> Option<EntryId> {
        self.marks.lock().purged
    }

    /// Reads entries, and stops after the one that takes them past `max_bytes`.
    pub fn entries(&self, indexes: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>, DiskError> {
        self.scan(indexes, IteratorMode::Start, max_bytes)
    }

    pub fn last_entry(&self) -> Result<Option<Entry>, DiskError> {
        Ok(self.scan(0..u64::MAX, IteratorMode::End, 0)?.pop())
    }

    pub fn append(&self, entries: &[Entry]) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        for entry in entries {
            batch.put(entry_key(entry.id.index), self.seal(entry)?);
        }
        self.write(batch)
    }

    /// Deletes the entries from `index` on.
    pub fn truncate(&self, index: u64) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        batch.delete_range(entry_key(index), entry_key(u64::MAX));
        self.write(batch)
    }

    /// Forgets the entries up to and including `last`.
    pub fn purge(&self, last: EntryId) -> Result<(), DiskError> {
        let mut marks = self.marks.lock();
        marks.purged = Some(last);
        self.write_and_trim(WriteBatch::default(), &marks)
    }

    /// The saved snapshot: an [`Applied`] in its envelope.
    pub fn snapshot(&self) -> Result<Option<Vec<u8>>, DiskError> {
        self.with(|db| Ok(db.get(SNAPSHOT)?))
    }

    /// Saves a snapshot, unless a later one is there: one may be installed while another is being built.
    pub fn save_snapshot(&self, last: Option<EntryId>, sealed: &[u8]) -> Result<(), DiskError> {
        let mut marks = self.marks.lock();
        let index = last.map(|last| last.index);
        if index < marks.snapshot {
            return Ok(());
        }
        let mut batch = WriteBatch::default();
        batch.put(SNAPSHOT, sealed);
        self.write_and_trim(batch, &Marks { purged: marks.purged, snapshot: index })?;
        marks.snapshot = index;
        Ok(())
    }

    pub fn seal(&self, contents: &impl Versioned) -> Result<Vec<u8>, EnvelopeError> {
        envelope::seal_preferring(contents, self.level.lock().0)
    }

    fn write_and_trim(&self, mut batch: WriteBatch, marks: &Marks) -> Result<(), DiskError> {
        if let Some(purged) = marks.purged.filter(|purged| Some(purged.index) <= marks.snapshot) {
            batch.delete_range(entry_key(0), entry_key(purged.index + 1));
            batch.put(PURGED, self.seal(&purged)?);
        }
        self.write(batch)
    }

    fn scan(&self, indexes: Range<u64>, from: IteratorMode<'_>, max_bytes: usize) -> Result<Vec<Entry>, DiskError> {
        let start = indexes.start.max(self.purged().map_or(0, |purged| purged.index + 1));
        if start >= indexes.end {
            return Ok(Vec::new());
        }
        let mut options = ReadOptions::default();
        options.set_iterate_range(entry_key(start)..entry_key(indexes.end));
        self.with(|db| {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            for row in db.iterator_opt(from, options) {
                let (_, sealed) = row?;
                entries.push(envelope::open(&sealed)?);
                bytes += sealed.len();
                if bytes > max_bytes {
                    break;
                }
            }
            Ok(entries)
        })
    }

    fn get<T: Versioned>(&self, key: &[u8]) -> Result<Option<T>, DiskError> {
        self.with(|db| Ok(db.get_pinned(key)?.map(|sealed| envelope::open(&sealed)).transpose()?))
    }

    fn put(&self, key: &[u8], value: &impl Versioned) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        batch.put(key, self.seal(value)?);
        self.write(batch)
    }

    fn write(&self, batch: WriteBatch) -> Result<(), DiskError> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.with(|db| Ok(db.write_opt(batch, &options)?))
    }

    fn with<T>(&self, use_db: impl FnOnce(&DB) -> Result<T, DiskError>) -> Result<T, DiskError> {
        use_db(&self.open.read().as_ref().ok_or(DiskError::Closed)?.0)
    }
}

fn entry_key(index: u64) -> [u8; 9] {
    let mut key = [ENTRY_PREFIX; 9];
    key[1..].copy_from_slice(&index.to_be_bytes());
    key
}
