//! One window for each distinct set of records that lie within `difference` of each other.
//!
//! A record at `t` ends a *left* window, `[t - difference, t]`, and is followed by a *right* one
//! that starts at `t + 1`, which exists only once it holds a record. A row's timestamp is that of
//! its latest record, which is how a record finds its neighbours.

use rillway_record::{Record, Value, Window, key};
use rillway_state::Row;

use super::{Fold, WindowStore};
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
pub(super) struct SlidingAggregate {
    pub fold: Fold,
    pub held: WindowStore,
    pub difference: i64,
}

/// Adds one record to all its windows, and opens those that it calls for.
struct Insertion<'a, 'b> {
    aggregate: &'a SlidingAggregate,
    cx: &'a mut Context<'b>,
    record: &'a Record,
    key: &'a [u8],
    now: i64,
    /// The key's windows near the record, by start, as they were before it.
    windows: &'a [(i64, Row)],
    /// The record's windows that have closed.
    missed: Vec<Window>,
}

impl<'a> Insertion<'a, '_> {
    fn existing(&self, start: i64) -> Option<&'a Row> {
        self.windows.binary_search_by_key(&start, |(known, _)| *known).ok().map(|index| &self.windows[index].1)
    }

    fn window(&self, start: i64) -> Window {
        Window { start, end: start + self.aggregate.difference }
    }

    /// Adds the record to the window at `start`, which begins as a copy of `base` if it is new.
    fn add_to(&mut self, start: i64, base: &Value) -> Result<(), Failure> {
        let (SlidingAggregate { fold, held, .. }, old) = (self.aggregate, self.existing(start));
        if held.windows.is_closed(self.window(start), self.now) {
            self.missed.push(self.window(start));
            return Ok(());
        }
        let state = old.map_or_else(|| fold.copy(self.key, base, self.cx.store()), |old| Ok(old.value.clone()))?;
        let value = fold.add(self.key, &state, self.cx.scope(self.record), self.cx)?;
        let timestamp = self.record.timestamp.max(old.map_or(0, |old| old.timestamp));
        held.put(self.key, self.record, self.window(start), Row::new(value, timestamp), old.cloned(), self.cx)
    }

    /// Opens the right window of the previous record, which was empty until this record came.
    fn open_right_of(&mut self, previous: Option<i64>) -> Result<(), Failure> {
        match previous.map(|time| time + 1) {
            Some(start) if self.existing(start).is_none() && self.window(start).end >= self.record.timestamp => {
                self.add_to(start, &Value::Null)
            }
            _ => Ok(()),
        }
    }

    /// The row of the record's own right window, if that must be opened. The last window that starts from
    /// `earliest` up to the record holds what follows the record, and is copied before the record is added to it.
    fn own_right(&mut self, earliest: i64) -> Result<Option<Row>, Failure> {
        let time = self.record.timestamp;
        let later = self.windows.iter().rfind(|(start, _)| (earliest..=time).contains(start));
        match later.filter(|(_, row)| row.timestamp > time && self.existing(time + 1).is_none()) {
            Some((_, row)) => {
                Ok(Some(Row::new(self.aggregate.fold.copy(self.key, &row.value, self.cx.store())?, row.timestamp)))
            }
            None => Ok(None),
        }
    }

    fn open_own_right(&mut self, row: Option<Row>) -> Result<(), Failure> {
        let window = self.window(self.record.timestamp + 1);
        row.map_or(Ok(()), |row| self.aggregate.held.put(self.key, self.record, window, row, None, self.cx))
    }

    /// No window starts before 0, so all early records share the left window `[0, difference]`.
    fn early(&mut self) -> Result<(), Failure> {
        let (time, first, own_right) = (self.record.timestamp, self.existing(0), self.own_right(0)?);
        for (start, _) in self.windows.iter().filter(|(start, _)| (1..=time).contains(start)) {
            self.add_to(*start, &Value::Null)?;
        }
        self.open_own_right(own_right)?;
        self.open_right_of(first.map(|row| row.timestamp).filter(|latest| *latest < time))?;
        self.add_to(0, &Value::Null)
    }

    fn usual(&mut self) -> Result<(), Failure> {
        let time = self.record.timestamp;
        let left_start = time - self.aggregate.difference;
        // An earlier record at this very time has opened all that there is to open.
        let is_repeat = self.existing(left_start).is_some_and(|left| left.timestamp >= time);
        let own_right = if is_repeat { None } else { self.own_right(left_start + 1)? };
        let (mut earlier, mut previous) = (None, None);
        for (start, row) in self.windows.iter().rev().filter(|(start, _)| *start <= time) {
            if *start < left_start {
                (earlier, previous) = (Some(row), Some(row.timestamp));
                break;
            }
            self.add_to(*start, &Value::Null)?;
            if *start == left_start {
                previous = Some(row.timestamp);
            }
        }
        if is_repeat {
            return Ok(());
        }
        self.open_right_of(previous)?;
        if self.existing(left_start).is_none() {
            self.add_to(left_start, value_of(earlier.filter(|row| row.timestamp >= left_start)))?;
        }
        self.open_own_right(own_right)
    }
}

impl Operator for SlidingAggregate {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() || record.value.is_null() {
            return cx.drop_record(if record.key.is_null() { "null_key" } else { "null_value" });
        }
        let (key, time, now) = (key::encode(&record.key)?, record.timestamp, cx.clock(record.timestamp));
        let input_time = self.held.input_time(now, time, cx);
        let (grace, last) = (self.held.windows.grace, Window { start: time, end: time + self.difference });
        let clocks = cx.clocks(input_time, grace);
        if self.held.windows.is_closed(last, clocks.now) {
            cx.missed(&record, 1, grace, self.held.windows.is_closed(last, clocks.own));
            return Ok(());
        }
        let near =
            self.held.timeline.range(cx.store(), &key, (time - 2 * self.difference).max(0)..=time + 1, usize::MAX)?;
        let windows: Vec<_> = near.into_iter().map(|(slot, row)| (slot.time, row)).collect();
        let input_time = clocks.now - if cx.follows_marks() { self.held.windows.reach() } else { 0 };
        let mut insertion = Insertion {
            aggregate: self,
            cx,
            record: &record,
            key: &key,
            now: input_time,
            windows: &windows,
            missed: Vec::new(),
        };
        if time < self.difference { insertion.early() } else { insertion.usual() }?;
        let missed = insertion.missed;
        if !missed.is_empty() {
            let by_own_time = missed.iter().all(|window| self.held.windows.is_closed(*window, clocks.own));
            cx.missed(&record, missed.len(), grace, by_own_time);
        }
        self.held.after_record(&self.fold, now, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.held.advance(&self.fold, now, cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.held.end_batch(cx);
        self.fold.end_batch(cx)
    }
}
