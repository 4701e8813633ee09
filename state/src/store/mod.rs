//! A task's view of one store: a write buffer and a read cache in one map, over a [`Backend`].
//!
//! Each entry knows the *generation* in which it was last written. A commit seals the open generation, whose rows go to
//! the changelog, and opens the next, so processing goes on meanwhile. Once the backend has a generation, its entries
//! may be evicted.
//!
//! Within a batch, a journal keeps what each write replaced. Swapping those entries back undoes a record that failed,
//! and lets a join read the store as of an earlier record.

mod entries;
mod filters;
mod ordered;
mod paging;
mod read_ahead;
mod scan;
mod undo;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, FieldNames, MAX_RECORD_BYTES, Offset, RawRecord, Value};

use self::entries::{Entries, KeyHash, Place};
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
    /// The cached and uncommitted rows.
    entries: Entries<Entry>,
    /// The entry that was last read. A write most often goes to that one, and need not search.
    last_read: Place,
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
    /// The entries written in the open generation. It may repeat places, and name some that were vacated.
    dirty: Vec<Place>,
    dirty_bytes: usize,
    /// Deletions that are sealed, and can be forgotten once the backend has them.
    deletions: Vec<Place>,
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
            entries: Entries::default(),
            last_read: Place::default(),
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
        let hash = match self.entries.find(key) {
            Ok(place) => {
                let entry = &mut self.entries[place];
                (entry.used, self.last_read) = (true, place);
                return Ok(entry.row.clone());
            }
            Err(_) if self.complete => return Ok(None),
            Err(hash) => hash,
        };
        let mut row = None;
        if self.filters.may_have(Sought::Key(key)) {
            self.recent_misses += 1;
            match self.backend.get(key)? {
                Some(bytes) => row = Some(Row::decode(&bytes, &self.wanted)?),
                None => self.filters.note_absent(Sought::Key(key), &*self.backend)?,
            }
        }
        self.last_read = self.cache(hash, key, row.clone());
        Ok(row)
    }

    /// Keeps what the backend has for a key that is not cached.
    fn cache(&mut self, hash: KeyHash, key: &[u8], row: Option<Row>) -> Place {
        let (bytes, never_stored) = (footprint(key, &row), row.is_none());
        self.note_size(key, bytes);
        self.admit(hash, key.into(), Entry { bytes, never_stored, row, written: Generation(0), used: false })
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
        let is_last_read = self.entries.get(self.last_read).is_some_and(|(known, _)| *known == key);
        let before = match if is_last_read { Ok(self.last_read) } else { self.entries.find(&key) } {
            Err(_) if row.is_none() && absent_unless_cached => None,
            Err(hash) => {
                let entry = Entry { row, written, never_stored: absent_unless_cached, used: true, bytes };
                self.admit(hash, key.clone(), entry);
                self.dirty_bytes += bytes;
                None
            }
            Ok(place) if row.is_none() && self.entries[place].never_stored => Some(self.forget(place).1),
            Ok(place) => {
                let cached = &self.entries[place];
                // Between seals an entry only grows.
                let counted = if cached.written == written { cached.bytes } else { 0 };
                let entry = Entry { row, written, used: true, bytes: bytes.max(counted), ..*cached };
                self.dirty_bytes += entry.bytes - counted;
                Some(self.overwrite(place, entry))
            }
        };
        self.record(Swap::Entry(key, before));
    }

    /// Why [`Store::seal`] would refuse a large row that was written since the last call.
    #[inline]
    pub fn take_unstorable(&mut self) -> Option<DataError> {
        self.unstorable.take()
    }

    fn replace(&mut self, key: &KeyBytes, entry: Option<Entry>) -> Option<Entry> {
        match (self.entries.find(key), entry) {
            (Ok(place), Some(entry)) => return Some(self.overwrite(place, entry)),
            (Ok(place), None) => return Some(self.forget(place).1),
            (Err(hash), Some(entry)) => _ = self.admit(hash, key.clone(), entry),
            (Err(_), None) => {}
        }
        None
    }

    #[inline]
    fn admit(&mut self, hash: KeyHash, key: KeyBytes, entry: Entry) -> Place {
        let (has_row, is_dirty) = (entry.row.is_some(), entry.written == self.open);
        self.bytes += entry.bytes;
        let place = self.entries.insert(hash, key, entry);
        self.ordered.update(self.entries.key(place), place, false, has_row);
        if is_dirty {
            self.dirty.push(place);
        }
        place
    }

    #[inline]
    fn overwrite(&mut self, place: Place, entry: Entry) -> Entry {
        let (has_row, is_dirty, bytes) = (entry.row.is_some(), entry.written == self.open, entry.bytes);
        let before = mem::replace(&mut self.entries[place], entry);
        self.bytes = self.bytes + bytes - before.bytes;
        self.ordered.update(self.entries.key(place), place, before.row.is_some(), has_row);
        if is_dirty && before.written != self.open {
            self.dirty.push(place);
        }
        before
    }

    #[inline]
    fn forget(&mut self, place: Place) -> (KeyBytes, Entry) {
        let (key, entry) = self.entries.remove(place);
        self.bytes -= entry.bytes;
        self.ordered.update(&key, place, entry.row.is_some(), false);
        (key, entry)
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
        let (mut changes, mut scratch) = (Changes::with_capacity(self.dirty.len(), 0), Vec::new());
        let written = |place| self.entries.get(place).filter(|(_, it)| it.written == sealed);
        let dirty = mem::take(&mut self.dirty).into_iter().filter_map(|place| Some((written(place)?.0.clone(), place)));
        let mut dirty = Vec::from_iter(dirty);
        // Sorted keys are also the quickest for RocksDB to take.
        dirty.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        dirty.dedup_by_key(|(_, place)| *place);
        for (key, place) in dirty {
            let entry = &mut self.entries[place];
            push_change(&mut changes, &key, entry.row.as_ref(), &mut scratch)?;
            entry.never_stored = false;
            self.bytes -= entry.bytes;
            entry.bytes = footprint(&key, &entry.row);
            self.bytes += entry.bytes;
            if entry.row.is_none() {
                self.deletions.push(place);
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
        for place in mem::take(&mut self.deletions) {
            match self.entries.get(place) {
                Some((_, Entry { row: None, written, .. })) if *written <= generation => _ = self.forget(place),
                Some((_, Entry { row: None, .. })) => self.deletions.push(place),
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
        // A sweep may visit every entry, so it waits until it can free a fair share of them.
        if self.footprint() <= budget || self.bytes.saturating_sub(self.dirty_bytes) < self.bytes / 4 {
            return;
        }
        self.complete_under = HashMap::default();
        // The first round may only find that all rows were used.
        for _ in 0..2 * self.entries.round() {
            if self.bytes + self.filters.footprint() <= budget / 4 * 3 {
                break;
            }
            let Some(place) = self.entries.sweep() else { continue };
            let entry = &mut self.entries[place];
            if entry.written <= self.committed && !mem::take(&mut entry.used) {
                self.complete = false;
                if let (key, Entry { row: Some(_), .. }) = self.forget(place) {
                    self.filters.note_evicted(&key);
                }
            }
        }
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
