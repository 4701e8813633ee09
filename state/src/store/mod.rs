//! A task's view of one store: a write buffer and a read cache in one map, over a [`Backend`].
//!
//! Each entry knows the *generation* in which it was last written. A commit seals the open generation, whose rows go to
//! the changelog, and opens the next, so processing goes on meanwhile. Once the backend has a generation, its entries
//! may be evicted.
//!
//! Within a batch, a journal keeps what each write replaced. Swapping those entries back undoes a record that failed,
//! and lets a join read the store as of an earlier record.

mod filters;
mod ordered;
mod paging;
mod read_ahead;
mod scan;
mod undo;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::raw_entry_v1::{RawEntryApiV1, RawEntryMut};
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, FieldNames, MAX_RECORD_BYTES, Offset, RawRecord, Value};

use self::filters::{KeyFilters, Sought};
use self::ordered::OrderedKeys;
use self::paging::{LARGEST_ROW, Paging};
use self::scan::Loaded;
pub use self::undo::Undo;
use crate::snapshot::decode_cells;
use crate::{Backend, Cell, Changes, KeyRange, Row, Space, StateError, StoredRows};

/// The number of a store's commit buffer. It rises with each [`Store::seal`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u64);

/// A point in the current batch's writes, to roll back or seek to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Savepoint(usize);

/// One task's view of a backend: decoded rows, some of them not yet committed.
///
/// Writes collect here until [`Store::seal`]. They shadow the backend until [`Store::mark_committed`] says
/// that it has them, and then stay as a read cache. There is no abort: the store is dropped.
pub struct Store {
    backend: Arc<dyn Backend>,
    wanted: FieldNames,
    /// The cached and uncommitted rows, roughly oldest first. A plain hash table would be mostly empty room when keys
    /// come and go.
    entries: IndexMap<KeyBytes, Entry, RandomState>,
    /// The index of the entry that was last read. A write most often goes to that one, and need not search.
    last_read: usize,
    ordered: OrderedKeys,
    /// Every row of the backend is also in `entries`, so a miss needs no read.
    complete: bool,
    /// For each prefix that [`Store::scan_under`] has loaded, the range in which all its rows are in `entries`.
    complete_under: HashMap<KeyBytes, Loaded>,
    filters: KeyFilters,
    /// Nothing but this store's commits changes the backend.
    is_only_writer: bool,
    /// What the backend has in the ranges that will be scanned next in this batch.
    scanned_ahead: VecDeque<(KeyRange, StoredRows)>,
    /// How many rows were lately read from the backend. It decays with each batch.
    recent_misses: usize,
    cells: Vec<i64>,
    sealed_cells: Vec<i64>,
    /// The keys written in the open generation. It may repeat keys, and name vanished ones.
    dirty: Vec<KeyBytes>,
    dirty_bytes: usize,
    /// Deletions that are sealed, and can be forgotten once the backend has them.
    deletions: Vec<KeyBytes>,
    open: Generation,
    committed: Generation,
    bytes: usize,
    /// What each write of this batch replaced. Writes before `applied` are in force, and later ones are undone for now.
    journal: Vec<Swap>,
    applied: usize,
    unstorable: Option<DataError>,
    pub(crate) paging: Paging,
    /// The size of the largest row so far, or 0 while all are small. It sets the length of a page.
    largest_row: usize,
    sealed_largest_row: usize,
    traffic: usize,
    /// For each join that holds back the expiry of rows, the time up to which it needs them no more. Pins are not
    /// stored, and are `None` until the store's writer has counted those joins.
    pub pins: Option<Vec<i64>>,
}

struct Entry {
    row: Option<Row>,
    written: Generation,
    /// Neither the backend nor the changelog has the key, so deleting it needs no tombstone.
    never_stored: bool,
    used: bool,
    /// The entry's size. Between seals it only grows.
    bytes: usize,
}

enum Swap {
    Entry(KeyBytes, Option<Entry>),
    Cell(Cell, i64),
}

fn footprint(key: &[u8], row: &Option<Row>) -> usize {
    // Twice, for the hash table and the ordered keys.
    2 * (size_of::<(KeyBytes, Entry)>() + key.len())
        + row.as_ref().map_or(0, |row| row.value.footprint() + row.spelling.footprint())
}

impl Store {
    /// Opens the view of the backend's only writer. `wanted` names the JSON fields worth decoding early.
    pub fn open(backend: Arc<dyn Backend>, wanted: FieldNames) -> Result<Self, StateError> {
        let mut store = Self { is_only_writer: true, ..Self::reader(backend, wanted) };
        if let Some(bytes) = store.backend.get(&[Space::Cells as u8])? {
            store.cells = decode_cells(&bytes)?;
            store.sealed_cells = store.cells.clone();
        }
        if let Some(bytes) = store.backend.get(&LARGEST_ROW)? {
            store.largest_row = Row::decode(&bytes, &store.wanted)?.timestamp.max(0) as usize;
            store.sealed_largest_row = store.largest_row;
        }
        store.complete = store.backend.scan(&[Space::Rows as u8], &[u8::MAX], 1)?.is_empty();
        Ok(store)
    }

    /// Opens a read cache over a backend that another thread writes. Replace it when the backend changes.
    pub fn reader(backend: Arc<dyn Backend>, wanted: FieldNames) -> Self {
        Self {
            backend,
            wanted,
            entries: IndexMap::default(),
            last_read: 0,
            ordered: OrderedKeys::default(),
            complete: false,
            complete_under: HashMap::default(),
            filters: KeyFilters::default(),
            is_only_writer: false,
            scanned_ahead: VecDeque::new(),
            recent_misses: 0,
            cells: Vec::new(),
            sealed_cells: Vec::new(),
            dirty: Vec::new(),
            dirty_bytes: 0,
            deletions: Vec::new(),
            open: Generation(1),
            committed: Generation(0),
            bytes: 0,
            journal: Vec::new(),
            applied: 0,
            unstorable: None,
            paging: Paging::default(),
            largest_row: 0,
            sealed_largest_row: 0,
            traffic: 0,
            pins: None,
        }
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Row>, StateError> {
        if let Some((index, _, entry)) = self.entries.get_full_mut(key) {
            (entry.used, self.last_read) = (true, index);
            return Ok(entry.row.clone());
        }
        if self.complete {
            return Ok(None);
        }
        let mut row = None;
        if self.filters.may_have(Sought::Key(key)) {
            self.recent_misses += 1;
            match self.backend.get(key)? {
                Some(bytes) => row = Some(Row::decode(&bytes, &self.wanted)?),
                None => self.filters.note_absent(Sought::Key(key), &*self.backend)?,
            }
        }
        self.last_read = self.entries.len();
        self.cache(key, row.clone());
        Ok(row)
    }

    fn cache(&mut self, key: &[u8], row: Option<Row>) {
        let (bytes, never_stored) = (footprint(key, &row), row.is_none());
        self.note_size(key, bytes);
        self.replace(key, Some(Entry { bytes, never_stored, row, written: Generation(0), used: false }));
    }

    /// Writes a row, or deletes it for `None`.
    pub fn put(&mut self, key: KeyBytes, row: Option<Row>) {
        self.write(key, row, self.complete);
    }

    /// As [`Store::put`], for a key that is known to have no row. If it is deleted before the commit, nothing is
    /// written.
    pub fn insert(&mut self, key: KeyBytes, row: Row) {
        self.write(key, Some(row), true);
    }

    fn write(&mut self, key: KeyBytes, row: Option<Row>, absent_unless_cached: bool) {
        debug_assert_eq!(self.applied, self.journal.len(), "only the present can be written");
        let (written, bytes) = (self.open, footprint(&key, &row));
        if bytes > MAX_RECORD_BYTES / 2
            && let Err(error) = push_change(&mut Changes::default(), &key, row.as_ref(), &mut Vec::new())
        {
            self.unstorable = Some(DataError::new(error));
        } else {
            self.note_size(&key, bytes);
        }
        let cached = match self.entries.get_index_mut(self.last_read).filter(|(known, _)| **known == key) {
            Some((_, entry)) => entry,
            None => {
                let hash = self.entries.hasher().hash_one(&key);
                match self.entries.raw_entry_mut_v1().from_key_hashed_nocheck(hash, &key) {
                    RawEntryMut::Occupied(known) => known.into_mut(),
                    RawEntryMut::Vacant(place) => {
                        if row.is_some() || !absent_unless_cached {
                            self.ordered.update(&key, false, row.is_some());
                            let entry = Entry { row, written, never_stored: absent_unless_cached, used: true, bytes };
                            place.insert_hashed_nocheck(hash, key.clone(), entry);
                            self.dirty.push(key.clone());
                            (self.bytes, self.dirty_bytes) = (self.bytes + bytes, self.dirty_bytes + bytes);
                        }
                        return self.record(Swap::Entry(key, None));
                    }
                }
            }
        };
        let before = if row.is_none() && cached.never_stored {
            self.replace(&key, None)
        } else {
            // Between seals an entry only grows.
            let counted = if cached.written == written { cached.bytes } else { 0 };
            if counted == 0 {
                self.dirty.push(key.clone());
            }
            self.ordered.update(&key, cached.row.is_some(), row.is_some());
            let bytes = bytes.max(counted);
            (self.bytes, self.dirty_bytes) = (self.bytes + bytes - cached.bytes, self.dirty_bytes + bytes - counted);
            Some(mem::replace(cached, Entry { row, written, used: true, bytes, ..*cached }))
        };
        self.record(Swap::Entry(key, before));
    }

    /// Why [`Store::seal`] would refuse a large row that was written since the last call.
    #[inline]
    pub fn take_unstorable(&mut self) -> Option<DataError> {
        self.unstorable.take()
    }

    fn replace(&mut self, key: &[u8], entry: Option<Entry>) -> Option<Entry> {
        let has_row = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.row.is_some());
        let is_present = has_row(&entry);
        self.bytes += entry.as_ref().map_or(0, |entry| entry.bytes);
        let before = match entry {
            Some(entry) => self.entries.insert(KeyBytes::from_slice(key), entry),
            None => self.entries.swap_remove(key),
        };
        self.bytes -= before.as_ref().map_or(0, |entry| entry.bytes);
        self.ordered.update(key, has_row(&before), is_present);
        before
    }

    #[inline]
    pub fn cell(&self, cell: Cell) -> i64 {
        self.cells.get(cell.0).copied().unwrap_or(-1)
    }

    #[inline]
    pub fn set_cell(&mut self, cell: Cell, number: i64) {
        if self.cell(cell) != number {
            self.cells.resize(self.cells.len().max(cell.0 + 1), -1);
            let before = mem::replace(&mut self.cells[cell.0], number);
            self.record(Swap::Cell(cell, before));
        }
    }

    /// Moves a clock forward to `time`, and gives its reading.
    #[inline]
    pub fn advance(&mut self, clock: Cell, time: i64) -> i64 {
        let now = self.cell(clock).max(time);
        self.set_cell(clock, now);
        now
    }

    /// Changes a cell that counts from 0, and gives the total.
    pub fn add(&mut self, cell: Cell, amount: i64) -> i64 {
        let total = self.cell(cell).max(0) + amount;
        self.set_cell(cell, total);
        total
    }

    pub fn next_in_sequence(&mut self) -> i64 {
        self.add(Cell::SEQUENCE, 1)
    }

    #[inline]
    fn record(&mut self, swap: Swap) {
        self.journal.push(swap);
        self.applied += 1;
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.journal.len())
    }

    /// Shows the store as it was at a savepoint of this batch, by undoing or redoing writes.
    pub fn seek(&mut self, to: Savepoint) {
        let mut journal = mem::take(&mut self.journal);
        while self.applied != to.0 {
            let forward = self.applied < to.0;
            let index = if forward { self.applied } else { self.applied - 1 };
            match &mut journal[index] {
                Swap::Entry(key, entry) => *entry = self.replace(key, entry.take()),
                Swap::Cell(cell, number) => mem::swap(number, &mut self.cells[cell.0]),
            }
            self.applied = index + usize::from(forward);
        }
        self.journal = journal;
    }

    /// Undoes for good what was written since `to`.
    pub fn roll_back(&mut self, to: Savepoint) {
        self.seek(to);
        self.journal.truncate(to.0);
        self.paging = Paging::default();
        // An undone write may have stood for a row that was never loaded.
        self.complete_under.clear();
    }

    /// Forgets all savepoints. The store must show the present.
    #[inline]
    pub fn forget_savepoints(&mut self) {
        debug_assert_eq!(self.applied, self.journal.len(), "what is undone would be lost");
        self.journal.clear();
        self.applied = 0;
    }

    /// Returns to the present and forgets all savepoints.
    pub fn end_batch(&mut self) {
        self.seek(self.savepoint());
        self.forget_savepoints();
        self.scanned_ahead.clear();
        self.recent_misses = self.recent_misses * 7 / 8;
    }

    /// Roughly the memory that only a commit can free.
    pub fn uncommitted_bytes(&self) -> usize {
        self.dirty_bytes
    }

    /// Closes the commit buffer and opens another. Gives the last row of each key written.
    pub fn seal(&mut self) -> Result<(Generation, Changes), StateError> {
        self.end_batch();
        let sealed = self.open;
        let mut changes = Changes::default();
        let mut scratch = Vec::new();
        let mut dirty = mem::take(&mut self.dirty);
        // Sorted keys are also the quickest for RocksDB to take.
        dirty.sort_unstable();
        dirty.dedup();
        for key in dirty {
            let Some(entry) = self.entries.get_mut(&key[..]).filter(|entry| entry.written == sealed) else { continue };
            push_change(&mut changes, &key, entry.row.as_ref(), &mut scratch)?;
            entry.never_stored = false;
            self.bytes -= entry.bytes;
            entry.bytes = footprint(&key, &entry.row);
            self.bytes += entry.bytes;
            if entry.row.is_none() {
                self.deletions.push(key);
            }
        }
        if self.cells != self.sealed_cells {
            let row = Row::new(self.cells.iter().map(|cell| Value::Int(*cell)).collect::<Vec<_>>(), 0);
            push_change(&mut changes, &[Space::Cells as u8], Some(&row), &mut scratch)?;
            self.sealed_cells.clone_from(&self.cells);
        }
        if let Some(row) = self.largest_row_to_seal() {
            push_change(&mut changes, &LARGEST_ROW, Some(&row), &mut scratch)?;
        }
        self.dirty_bytes = 0;
        self.open.0 += 1;
        Ok((sealed, changes))
    }

    /// Tells the store that the backend has everything sealed up to `generation`. Call it only between batches.
    pub fn mark_committed(&mut self, generation: Generation) {
        self.committed = generation;
        for key in mem::take(&mut self.deletions) {
            match self.entries.get(&key[..]) {
                Some(Entry { row: None, written, .. }) if *written <= generation => _ = self.replace(&key, None),
                Some(Entry { row: None, .. }) => self.deletions.push(key),
                _ => {}
            }
        }
    }

    /// Roughly the memory that the decoded rows take.
    pub fn footprint(&self) -> usize {
        self.bytes + self.filters.footprint() + self.complete_under.len() * 2 * size_of::<(KeyBytes, Loaded)>()
    }

    /// Evicts committed rows, unused ones first, if over `budget`. Only between batches.
    pub fn trim(&mut self, budget: usize) {
        debug_assert!(self.journal.is_empty(), "the journal may hold what is evicted");
        self.filters.set_limit(if self.is_only_writer { budget / 4 } else { 0 });
        // A sweep visits every entry, so it waits until it can free a fair share of them.
        if self.footprint() <= budget || self.bytes.saturating_sub(self.dirty_bytes) < self.bytes / 4 {
            return;
        }
        self.complete_under = HashMap::default();
        let is_unused = |entry: &&Entry| entry.written <= self.committed && !entry.used;
        let unused: usize = self.entries.values().filter(is_unused).map(|entry| entry.bytes).sum();
        let excess = (self.bytes + self.filters.footprint()).saturating_sub(budget / 4 * 3);
        // The bytes to take from unused rows, and from used ones.
        let mut quotas = [excess, excess.saturating_sub(unused)];
        self.entries.retain(|key, entry| {
            if entry.written > self.committed {
                return true;
            }
            let quota = &mut quotas[usize::from(mem::take(&mut entry.used))];
            if *quota == 0 {
                return true;
            }
            *quota = quota.saturating_sub(entry.bytes);
            self.bytes -= entry.bytes;
            self.complete = false;
            if entry.row.is_some() {
                self.filters.note_evicted(key);
                self.ordered.update(key, true, false);
            }
            false
        });
    }
}

fn push_change(changes: &mut Changes, key: &[u8], row: Option<&Row>, scratch: &mut Vec<u8>) -> Result<(), StateError> {
    scratch.clear();
    let unstorable = |cause: String| {
        let key = String::from_utf8_lossy(&key[..key.len().min(80)]).replace(|c: char| c.is_control(), "");
        StateError::Unstorable(format!("the row whose key holds {key:?} {cause}"))
    };
    row.map(|row| row.encode(scratch)).transpose().map_err(|error| unstorable(format!("is {error}")))?;
    let change = RawRecord::new(Some(key), row.map(|_| &scratch[..]), 0);
    if change.size() > MAX_RECORD_BYTES {
        return Err(unstorable(format!("takes {} bytes, and the limit is {MAX_RECORD_BYTES}", change.size())));
    }
    changes.push(Offset::default(), change);
    Ok(())
}
