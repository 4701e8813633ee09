//! The committed side of a store.
//!
//! A backend is written only after Kafka has committed, and always together with a [`Checkpoint`]. So after a crash it
//! is a true but older copy, and a restore reads the changelog on from that checkpoint.

use std::ops::Range;

use rillway_record::RecordBuffer;
use rillway_record::key::KeyBytes;

use crate::Checkpoint;
use crate::{Access, Snapshot, StateError};

/// Keys with their encoded rows, or none for a deletion: exactly the records of a changelog.
pub type Changes = RecordBuffer;

/// Keys in order, with their encoded rows.
pub type StoredRows = Vec<(KeyBytes, Vec<u8>)>;

pub type KeyRange = Range<KeyBytes>;

/// A callback that gets a key, and its encoded row if it has one.
pub type RowCallback<'a> = dyn FnMut(&[u8], Option<&[u8]>) -> Result<(), StateError> + 'a;

/// The committed contents of one partition of one store, as sorted bytes.
pub trait Backend: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;

    /// [`Backend::get`] for each of these sorted keys, in turn.
    fn get_many(&self, keys: &[KeyBytes], take: &mut RowCallback<'_>) -> Result<(), StateError> {
        keys.iter().try_for_each(|key| take(key, self.get(key)?.as_deref()))
    }

    /// The first `limit` entries from `from` up to but not including `to`, in order.
    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Result<StoredRows, StateError>;

    /// All entries of each of the first few ranges, up to `limit` entries in all. It stops wherever reading the ranges
    /// together is no quicker than a [scan](Backend::scan) of each.
    fn scan_many(&self, _ranges: &[KeyRange], _limit: usize) -> Result<Vec<StoredRows>, StateError> {
        Ok(Vec::new())
    }

    /// Applies the changes and the checkpoint, all or none.
    fn write(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError>;

    /// As [`Backend::write`], by whatever way is quickest for very many changes.
    fn load(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError> {
        self.write(changes, checkpoint)
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError>;

    fn snapshot(&self, access: Access) -> Box<dyn Snapshot + '_>;

    /// Removes the contents and the checkpoint.
    fn wipe(&self) -> Result<(), StateError>;
}

pub(crate) fn key_of(change: Option<&[u8]>) -> Result<&[u8], StateError> {
    change.ok_or_else(|| StateError::Damaged("a changelog record has no key".into()))
}
