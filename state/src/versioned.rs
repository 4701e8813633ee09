//! The layout of a versioned table, as Kafka Streams' versioned store.
//!
//! A key's versions lie together, newest first, so a lookup as of a time is one short scan. Each write also deletes the
//! versions that have left the history.

use rillway_record::key::{KeyBytes, ordered};

use crate::{Cell, Row, Space, StateError, Store, Timers, after_prefix};

/// Keeps every version of a key for `history` milliseconds, and its latest for ever. A version whose value is NULL is a
/// deletion. Versions from the store's least [pin](Store::pins) on stay for longer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Versioned {
    pub history: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Put {
    Latest,
    /// The row was stored, but the key has a later version.
    Superseded,
    /// The row is older than the history that is kept, and was not stored.
    Rejected,
}

/// Timers for when a version leaves the history, at which point all older versions of its key can be deleted.
const EXPIRY: Timers = Timers(Space::Expiry);

impl Versioned {
    /// A version's stored key. Versions sort newest first, so the one that is valid at a time is the first of a scan.
    fn key(key: &[u8], time: i64) -> KeyBytes {
        Space::Rows.key(&[key, &ordered(!time)])
    }

    fn versions(store: &mut Store, key: &[u8], until: i64, limit: usize) -> Result<Vec<(KeyBytes, Row)>, StateError> {
        let prefix = Space::Rows.key(&[key]);
        store.scan_under(&prefix, &Self::key(key, until), &after_prefix(&prefix), limit)
    }

    fn version(store: &mut Store, key: &[u8], time: i64) -> Result<Option<Row>, StateError> {
        Ok(Self::versions(store, key, time, 1)?.pop().map(|(_, row)| row))
    }

    pub fn latest(self, store: &mut Store, key: &[u8]) -> Result<Option<Row>, StateError> {
        self.as_of(store, key, i64::MAX)
    }

    /// The earliest time that is still in the history.
    pub fn horizon(self, store: &Store) -> i64 {
        store.cell(Cell::CLOCK) - self.history
    }

    /// The version that was valid at `time`. Before the history that is kept, only the latest version can answer.
    pub fn as_of(self, store: &mut Store, key: &[u8], time: i64) -> Result<Option<Row>, StateError> {
        let in_history = time >= self.horizon(store);
        let row = Self::version(store, key, if in_history { time } else { i64::MAX })?;
        Ok(row.filter(|row| row.timestamp <= time && !row.value.is_null()))
    }

    pub fn put(self, store: &mut Store, key: &[u8], row: Row) -> Result<Put, StateError> {
        let horizon = store.advance(Cell::CLOCK, row.timestamp) - self.history;
        if row.timestamp < horizon {
            return Ok(Put::Rejected);
        }
        let latest = Self::version(store, key, i64::MAX)?;
        let outcome = if latest.as_ref().is_some_and(|latest| latest.timestamp > row.timestamp) {
            Put::Superseded
        } else {
            Put::Latest
        };
        if latest.is_some() || row.value.is_null() {
            EXPIRY.ensure(store, latest.map_or(0, |latest| latest.timestamp).max(row.timestamp), key)?;
        }
        store.put(Self::key(key, row.timestamp), Some(row));
        let needed_from = store.pins.iter().flatten().fold(horizon, |least, pin| least.min(*pin));
        for timer in store.one_timer_page(|store| EXPIRY.take_until(store, needed_from - 1))? {
            for (index, (place, old)) in
                Self::versions(store, &timer.id, timer.time, usize::MAX)?.into_iter().enumerate()
            {
                if index > 0 || old.value.is_null() {
                    store.put(place, None);
                }
            }
        }
        Ok(outcome)
    }
}
