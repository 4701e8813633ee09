use std::collections::BTreeMap;
use std::ops::Bound;

use parking_lot::{RwLock, RwLockReadGuard};
use rillway_record::key::KeyBytes;

use crate::backend::key_of;
use crate::{Access, Backend, Changes, Checkpoint, Snapshot, StateError, StoredRows, Visitor, Walk};

/// A backend in memory. It is gone with its process, and so always restores from the start of its changelog.
#[derive(Default)]
pub struct MemoryBackend(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    rows: BTreeMap<KeyBytes, Vec<u8>>,
    checkpoint: Option<Checkpoint>,
}

impl Backend for MemoryBackend {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.0.read().rows.get(key).cloned())
    }

    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Result<StoredRows, StateError> {
        let contents = self.0.read();
        let range = contents.rows.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to.max(from))));
        Ok(range.take(limit).map(|(key, row)| (key.clone(), row.clone())).collect())
    }

    fn write(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError> {
        changes.iter().try_for_each(|(_, change)| key_of(change.key).map(drop))?;
        let mut contents = self.0.write();
        for (_, change) in changes.iter() {
            let key = key_of(change.key)?;
            match change.value {
                Some(row) => contents.rows.insert(KeyBytes::from_slice(key), row.to_vec()),
                None => contents.rows.remove(key),
            };
        }
        contents.checkpoint = Some(checkpoint.clone());
        Ok(())
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError> {
        Ok(self.0.read().checkpoint.clone())
    }

    fn snapshot(&self, _: Access) -> Box<dyn Snapshot + '_> {
        Box::new(self.0.read())
    }

    fn wipe(&self) -> Result<(), StateError> {
        *self.0.write() = Contents::default();
        Ok(())
    }
}

impl Snapshot for RwLockReadGuard<'_, Contents> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.rows.get(key).cloned())
    }

    fn walk(&self, from: &[u8], to: &[u8], visit: &mut Visitor<'_>) -> Result<(), StateError> {
        let rows_from =
            |from: &[u8]| self.rows.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to.max(from))));
        let mut rows = rows_from(from);
        while let Some((key, row)) = rows.next() {
            match visit(key, row)? {
                Walk::Next => {}
                Walk::SkipTo(later) => rows = rows_from(&later),
                Walk::Stop => break,
            }
        }
        Ok(())
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError> {
        Ok(self.checkpoint.clone())
    }
}
