//! Finds the task that is to have an entry, from the key that it is about.

use std::time::Instant;

use rillway_plan::Keeper;
use rillway_record::{DataError, Format, Partition, Partitioner, RawRecord, Reader, Value, json, key, key_hash};
use rillway_state::Space;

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
pub(super) fn key_of_entry(keeper: Keeper, entry: &[u8]) -> Result<Option<Value>, DataError> {
    const TIME: usize = 8;
    let is_in = |spaces: &[Space]| spaces.iter().any(|space| entry.first() == Some(&(*space as u8)));
    let before_key = match keeper {
        _ if is_in(&[Space::Rows, Space::OtherRows, Space::Multisets]) => 0,
        _ if is_in(&[Space::Expiry, Space::OtherExpiry]) => TIME,
        _ if is_in(&[Space::Cells, Space::Released, Space::InFlight]) => return Ok(None),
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
