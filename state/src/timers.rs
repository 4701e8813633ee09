//! Event-time timers, kept as rows of a store, so that they are committed and restored with its other rows.
//!
//! A timer's key is its time and then its id, so the due ones are a range scan. A cell holds a lower bound on the first
//! timer, so asking when none is due reads nothing.

use rillway_record::Reader;
use rillway_record::key::{self, KeyBytes, ordered};

use crate::error::stored_time;
use crate::{Cell, Row, Space, StateError, Store, after_prefix};

/// The timers in one key space of a store. A timer's time must not be negative.
#[derive(Debug, Clone, Copy)]
pub struct Timers(pub Space);

#[derive(Debug, Clone, PartialEq)]
pub struct Timer {
    pub time: i64,
    pub id: KeyBytes,
    pub row: Row,
}

const NEVER: i64 = i64::MAX;

impl Timers {
    fn key(self, time: i64, id: &[u8]) -> KeyBytes {
        self.0.key(&[&ordered(time), id])
    }

    pub fn get(self, store: &mut Store, time: i64, id: &[u8]) -> Result<Option<Row>, StateError> {
        store.get(&self.key(time, id))
    }

    pub fn set(self, store: &mut Store, time: i64, id: &[u8], row: Row) {
        let key = self.make_room(store, time, id);
        store.put(key, Some(row));
    }

    /// As [`Timers::set`], for an id that was never used. If it fires before the commit, it leaves no tombstone.
    pub fn add(self, store: &mut Store, time: i64, id: &[u8], row: Row) {
        let key = self.make_room(store, time, id);
        store.insert(key, row);
    }

    /// Lowers the bounds on the first timer to admit this one, and gives its key.
    fn make_room(self, store: &mut Store, time: i64, id: &[u8]) -> KeyBytes {
        let (key, earliest) = (self.key(time, id), Cell::earliest(self.0));
        store.paging.floor.take_if(|floor| floor[0] == key[0] && key < *floor);
        if time < store.cell(earliest) {
            store.set_cell(earliest, time);
        }
        key
    }

    /// Sets a timer that carries nothing, unless it is set.
    pub fn ensure(self, store: &mut Store, time: i64, id: &[u8]) -> Result<(), StateError> {
        if self.get(store, time, id)?.is_none() {
            self.set(store, time, id, Row::default());
        }
        Ok(())
    }

    pub fn cancel(self, store: &mut Store, time: i64, id: &[u8]) {
        store.put(self.key(time, id), None);
    }

    /// Whether a timer may lie at or before `time`. It reads no row.
    #[inline]
    pub fn may_be_due(self, store: &Store, time: i64) -> bool {
        store.cell(Cell::earliest(self.0)) <= time
    }

    /// Removes and gives the timers at or before `time`. Nearly free when there are none.
    #[inline]
    pub fn take_until(self, store: &mut Store, time: i64) -> Result<Vec<Timer>, StateError> {
        if !self.may_be_due(store, time) {
            return Ok(Vec::new());
        }
        let limit = store.paging.allowance.unwrap_or(usize::MAX);
        let due = self.read(store, &self.key(time.saturating_add(1), &[]), limit)?;
        due.iter().for_each(|timer| self.cancel(store, timer.time, &timer.id));
        store.paging.allowance = store.paging.allowance.map(|allowance| allowance - due.len());
        if due.len() < limit {
            store.set_cell(Cell::earliest(self.0), time);
            self.first(store)?;
        } else if let Some(last) = due.last() {
            store.set_cell(Cell::earliest(self.0), last.time);
            store.paging.floor = Some(self.key(last.time, &last.id));
        }
        Ok(due)
    }

    pub fn first(self, store: &mut Store) -> Result<Option<Timer>, StateError> {
        let first = self.read(store, &after_prefix(&[self.0 as u8]), 1)?.pop();
        store.set_cell(Cell::earliest(self.0), first.as_ref().map_or(NEVER, |timer| timer.time));
        Ok(first)
    }

    /// The first timer's time. Unlike [`Timers::first`], it writes nothing.
    pub fn peek(self, store: &mut Store) -> Result<Option<i64>, StateError> {
        Ok(self.read(store, &after_prefix(&[self.0 as u8]), 1)?.pop().map(|timer| timer.time))
    }

    /// Reads timers up to `to`. It starts at the earliest time, and so past the tombstones of timers that have fired.
    fn read(self, store: &mut Store, to: &[u8], limit: usize) -> Result<Vec<Timer>, StateError> {
        let earliest = self.key(store.cell(Cell::earliest(self.0)), &[]);
        let from = store.paging.floor.clone().filter(|floor| floor[0] == earliest[0] && *floor > earliest);
        let from = from.unwrap_or(earliest);
        let timer = |(key, row): (KeyBytes, Row)| {
            let mut rest = Reader(&key[1..]);
            let time = stored_time(key::read_ordered(&mut rest).map_err(StateError::damaged)?)?;
            Ok(Timer { time, id: KeyBytes::from_slice(rest.0), row })
        };
        store.scan_queue(&[self.0 as u8], &from, to, limit)?.into_iter().map(timer).collect()
    }
}
