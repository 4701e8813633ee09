//! The layout of a table with one row for each key.
//!
//! With a `ttl`, each row has a timer at its timestamp. With `max_entries`, each has a timer at the sequence number of
//! its last use, so the first timer names the least recently used row.
//!
//! An edit may give a table its `ttl` when it already has rows. Those get their timers, a page at a time, before any
//! row is evicted.

use rillway_record::Value;
use rillway_record::key::KeyBytes;

use crate::{Cell, Row, Space, StateError, Store, Timers, after_prefix};

/// Reads and writes a [`Store`] as a table with one row for each key. It holds only the table's settings.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct KeyValue {
    /// A row expires this many milliseconds of event time after its timestamp.
    pub ttl: Option<i64>,
    /// Beyond this many rows, the least recently used one is evicted.
    pub max_entries: Option<i64>,
}

const EXPIRY: Timers = Timers(Space::Expiry);
/// The keys in the order of their last use. A timer's time is the use's sequence number.
const RECENCY: Timers = Timers(Space::OtherExpiry);

/// The values of [`Cell::TTL_TIMERS`]. All are negative, since a reshard carries no negative cell over, and so searches
/// again among the rows that it has brought together.
const UNSEARCHED: i64 = -1;
const SEARCHING: i64 = -2;
const ALL_SET: i64 = -3;

/// The key of the row whose value is the key at which the search for rows without a timer goes on.
const SEARCH_FROM: [u8; 2] = [Space::Cells as u8, 3];

impl KeyValue {
    #[inline]
    pub fn get(self, store: &mut Store, key: &[u8]) -> Result<Option<Row>, StateError> {
        store.get(&Space::Rows.key(&[key]))
    }

    pub fn read_ahead(self, store: &mut Store, keys: impl Iterator<Item = KeyBytes>) -> Result<(), StateError> {
        store.read_ahead(keys.take(8 * store.page_rows()).map(|key| Space::Rows.key(&[&key])))
    }

    /// Writes a row, or deletes it for `None`.
    #[inline]
    pub fn put(self, store: &mut Store, key: &[u8], row: Option<Row>) -> Result<(), StateError> {
        if self.ttl.is_none() {
            store.set_cell(Cell::TTL_TIMERS, UNSEARCHED);
        } else {
            skip_search_if_empty(store)?;
        }
        if let Some(row) = row.as_ref().filter(|_| self.ttl.is_some())
            // A timer that fires early is set again, so a later row needs no new one.
            && self.get(store, key)?.is_none_or(|old| row.timestamp < old.timestamp)
        {
            EXPIRY.ensure(store, row.timestamp, key)?;
        }
        if self.max_entries.is_some() {
            self.note_use(store, key, row.is_some())?;
        }
        store.put(Space::Rows.key(&[key]), row);
        Ok(())
    }

    /// Counts a read as a use, if the table has `max_entries`.
    pub fn touch(self, store: &mut Store, key: &[u8]) -> Result<(), StateError> {
        if self.max_entries.is_some() && self.get(store, key)?.is_some() {
            self.note_use(store, key, true)?;
        }
        Ok(())
    }

    fn note_use(self, store: &mut Store, key: &[u8], present: bool) -> Result<(), StateError> {
        let place = Space::OtherRows.key(&[key]);
        let last_use = store.get(&place)?;
        if let Some(last_use) = &last_use {
            RECENCY.cancel(store, last_use.timestamp, key);
        }
        store.add(Cell::COUNT, i64::from(present) - i64::from(last_use.is_some()));
        let this_use = present.then(|| Row { timestamp: store.next_in_sequence(), ..Row::default() });
        if let Some(this_use) = &this_use {
            RECENCY.set(store, this_use.timestamp, key, Row::default());
        }
        store.put(place, this_use);
        Ok(())
    }

    /// Whether rows are ever evicted, by `ttl` or by `max_entries`.
    pub fn evicts(self) -> bool {
        self.ttl.is_some() || self.max_entries.is_some()
    }

    /// Removes and gives the rows that have expired by `now`, and those beyond `max_entries`, as far as the
    /// store's timer page allows.
    pub fn evict(self, store: &mut Store, now: i64) -> Result<Vec<(KeyBytes, Row)>, StateError> {
        let mut evicted = Vec::new();
        if let Some(horizon) = self.ttl.map(|ttl| now - ttl) {
            if !time_older_rows(store)? {
                return Ok(evicted);
            }
            let due = EXPIRY.take_until(store, horizon)?;
            self.read_ahead(store, due.iter().map(|timer| timer.id.clone()))?;
            for timer in due {
                match self.get(store, &timer.id)? {
                    Some(row) if row.timestamp > horizon => EXPIRY.ensure(store, row.timestamp, &timer.id)?,
                    Some(row) => {
                        self.put(store, &timer.id, None)?;
                        evicted.push((timer.id, row));
                    }
                    None => {}
                }
            }
        }
        while self.max_entries.is_some_and(|most| store.cell(Cell::COUNT) > most) && store.paging.allowance != Some(0) {
            store.paging.allowance = store.paging.allowance.map(|allowance| allowance - 1);
            let Some(oldest) = RECENCY.first(store)? else { break };
            // Removing the row would leave this timer, and find it again for ever.
            if store.get(&Space::OtherRows.key(&[&oldest.id]))?.is_none_or(|used| used.timestamp != oldest.time) {
                return Err(StateError::Damaged("the order of use disagrees with the rows".into()));
            }
            evicted.extend(self.get(store, &oldest.id)?.map(|row| (oldest.id.clone(), row)));
            self.put(store, &oldest.id, None)?;
        }
        Ok(evicted)
    }
}

/// Spares a new store the search, since a scan would make it keep its rows in order from then on.
fn skip_search_if_empty(store: &mut Store) -> Result<(), StateError> {
    if store.cell(Cell::TTL_TIMERS) == UNSEARCHED && store.any_key(Space::Rows)?.is_none() {
        store.set_cell(Cell::TTL_TIMERS, ALL_SET);
    }
    Ok(())
}

/// Sets the timers of rows that were written without a `ttl`, and says whether all rows now have one. If not, it has
/// used up the store's timer page, so that the caller comes back.
fn time_older_rows(store: &mut Store) -> Result<bool, StateError> {
    skip_search_if_empty(store)?;
    while store.cell(Cell::TTL_TIMERS) != ALL_SET {
        if store.paging.allowance == Some(0) {
            return Ok(false);
        }
        let (all, limit) = (Space::Rows.key(&[]), store.page_rows());
        let from = match store.get(&SEARCH_FROM)?.map(|row| row.value) {
            Some(Value::Bytes(key)) if store.cell(Cell::TTL_TIMERS) == SEARCHING => KeyBytes::from_slice(&key),
            _ => all.clone(),
        };
        let mut rows = store.scan(&from, &after_prefix(&all), limit + 1)?;
        let next = rows.drain(limit.min(rows.len())..).next().map(|(key, _)| key);
        for (key, row) in &rows {
            EXPIRY.ensure(store, row.timestamp, &key[1..])?;
        }
        store.set_cell(Cell::TTL_TIMERS, if next.is_some() { SEARCHING } else { ALL_SET });
        if next.is_some() {
            store.paging.allowance = store.paging.allowance.map(|_| 0);
        }
        store.put(KeyBytes::from_slice(&SEARCH_FROM), next.map(|key| Row::new(Value::Bytes(key[..].into()), 0)));
    }
    Ok(true)
}
