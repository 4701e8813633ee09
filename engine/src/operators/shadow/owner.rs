//! Finds the task that is to have an entry, from the key that it is about.

use std::time::Instant;

use rillway_plan::Keeper;
use rillway_record::{DataError, Format, Partition, Partitioner, RawRecord, Reader, Value, json, key, key_hash};
use rillway_state::{Multisets, Row, Space};

use crate::func::guarded;
use crate::keys::{fit_key, hash_as};
use crate::source::Source;

/// Places keys as a topic with this key format and partition count would.
#[derive(Clone)]
pub(super) struct Placement {
    format: Format,
    pub partitions: u32,
    scratch: Vec<u8>,
}

impl Placement {
    pub fn new(format: Format, partitions: u32) -> Self {
        Self { format, partitions, scratch: Vec::new() }
    }

    pub fn of_key(&mut self, key: &Value) -> Result<Partition, DataError> {
        Ok(Partition(hash_as(&self.format, key, &mut self.scratch)? % self.partitions))
    }

    /// Whether `partitioner` would put the key on this one of so many partitions.
    pub fn had_put(&mut self, partitioner: Partitioner, key: &Value, (at, of): (Partition, u32)) -> bool {
        if partitioner == Partitioner::Murmur2 {
            return hash_as(&self.format, key, &mut self.scratch).is_ok_and(|hash| hash % of == at.0);
        }
        let key = fit_key(&self.format, key);
        let bytes = key.as_ref().and_then(|key| self.format.encode(key, &mut self.scratch).ok()?);
        bytes.is_some_and(|bytes| partitioner.allows(bytes, at, of))
    }

    /// The task that most likely writes this key of an output topic. A format can lose a key's type, so it is a guess.
    /// It fails only while the key's schema cannot be had.
    pub fn of_output(&mut self, source: &Source, bytes: &[u8]) -> Result<Partition, DataError> {
        let read = || source.key_of(RawRecord::new(Some(bytes), None, 0), &Default::default(), Some(Instant::now()));
        let key = DataError::blocking(|| guarded(read)).map(|key| match key.plain() {
            Value::Text(text) if text.starts_with(['{', '[']) => json::parse(text).unwrap_or(key),
            _ => key,
        });
        match key.and_then(|key| self.of_key(&key)) {
            Err(error) if !error.is_unavailable() => Ok(Partition(key_hash(bytes) % self.partitions)),
            outcome => outcome,
        }
    }
}

/// The key, without any window, that an entry of a store is about. Those that are about the whole store have none.
pub(super) fn key_of_entry(keeper: Keeper, entry: &[u8], row: Option<&[u8]>) -> Result<Option<Value>, DataError> {
    const TIME: usize = 8;
    let is_in = |spaces: &[Space]| spaces.iter().any(|space| entry.first() == Some(&(*space as u8)));
    let before_key = match keeper {
        _ if is_in(&[Space::Rows, Space::OtherRows, Space::Multisets]) => 0,
        _ if is_in(&[Space::Expiry, Space::OtherExpiry]) => TIME,
        _ if is_in(&[Space::Cells, Space::InFlight]) => return Ok(None),
        // A multiset that awaits deletion must be known where its entries go.
        _ if is_in(&[Space::Released]) => {
            let item = row.map(|row| Row::decode(row, &Default::default())).transpose().map_err(DataError::new)?;
            let prefix = item.as_ref().and_then(Multisets::released_prefix);
            return prefix.map_or(Ok(None), |prefix| key_of_entry(keeper, prefix, None));
        }
        _ if !is_in(&[Space::Pending]) => return Err(Reader::damaged()),
        // These put a window's start, a record's time and side, or the kind of timer before the key.
        Keeper::Aggregate => TIME + TIME,
        Keeper::StreamJoin => TIME + TIME + 1,
        Keeper::Sequence => TIME + 1,
        Keeper::LimitedTable | Keeper::Suppress | Keeper::Other => TIME,
    };
    let key = key::read(&mut Reader(entry.get(1 + before_key..).ok_or_else(Reader::damaged)?))?;
    Ok(Some(key.unwindowed().clone()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rillway_state::{MemoryBackend, Store};

    use super::*;

    fn empty_store() -> Store {
        Store::open(Arc::new(MemoryBackend::default()), Default::default()).unwrap()
    }

    fn entries(store: &mut Store, space: Space) -> Vec<(key::KeyBytes, Row)> {
        store.scan(&[space as u8], &[space as u8 + 1], 100).unwrap()
    }

    #[test]
    fn multisets_that_await_deletion_follow_their_keys_and_are_swept_there() {
        let mut new = empty_store();
        // Each old partition has its item at the same place of its own stack.
        for owner in [Value::Int(1), Value::Int(2)] {
            let (mut old, encoded) = (empty_store(), key::encode(&owner).unwrap());
            let mut multisets = Multisets { store: &mut old, key: &encoded };
            let (gone, kept) = (multisets.create(), multisets.create());
            multisets.set_copies(gone, b"gone", 1);
            multisets.set_copies(kept, b"kept", 1);
            multisets.release(gone).unwrap();
            entries(&mut old, Space::Multisets).into_iter().for_each(|(entry, row)| new.put(entry, Some(row)));

            let mut owners = Vec::new();
            for (entry, row) in entries(&mut old, Space::Released) {
                let mut bytes = Vec::new();
                row.encode(&mut bytes).unwrap();
                assert_eq!(key_of_entry(Keeper::Aggregate, &entry, None).unwrap(), None);
                if let Some(found) = key_of_entry(Keeper::Aggregate, &entry, Some(&bytes[..])).unwrap() {
                    owners.push(found);
                    Multisets::push_released(&mut new, row).unwrap();
                }
            }
            assert_eq!(owners, [owner]);
        }
        while Multisets::sweep(&mut new, 10).unwrap() {}
        let left = entries(&mut new, Space::Multisets);
        assert!(left.len() == 2 && left.iter().all(|(entry, _)| entry.ends_with(b"kept")));
        assert!(entries(&mut new, Space::Released).is_empty());
    }
}
