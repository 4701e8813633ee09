//! The layout of window stores, session stores and the buffers of stream joins.
//!
//! A row's stored key is its key and then its [`Slot`], so a key's rows lie together in time order. Time is cut into
//! segments, and one timer for each key and segment deletes all its rows. The timer's row has the segment's start as its
//! timestamp, and as its value the key up to which a long segment is deleted already.

use std::ops::RangeInclusive;

use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{Reader, Value, Window, WindowKind};

use crate::error::stored_time;
use crate::{KeyRange, Row, Space, StateError, Store, Timer, Timers, after_prefix};

/// How many rows the timers of one page delete, on average at most. A longer segment takes several pages.
const ROWS_PER_TIMER: usize = 8;

/// Where a row lies among its key's: a window's start and end, a session's end and start, or a
/// joined record's timestamp and arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub time: i64,
    pub tie: i64,
}

impl Slot {
    /// The slot of a window. Sessions go by their ends, so that those which a record may join are one range.
    #[inline]
    pub fn of_window(kind: WindowKind, Window { start, end }: Window) -> Self {
        if kind == WindowKind::Session { Self { time: end, tie: start } } else { Self { time: start, tie: end } }
    }

    /// The reverse of [`Slot::of_window`].
    pub fn window(self, kind: WindowKind) -> Window {
        let Self { time, tie } = self;
        if kind == WindowKind::Session { Window { start: tie, end: time } } else { Window { start: time, end: tie } }
    }

    /// Reads the slot from the end of a row's stored key.
    pub fn of(key: &[u8]) -> Result<Self, StateError> {
        let mut input = Reader(&key[key.len().saturating_sub(16)..]);
        let mut next = || key::read_ordered(&mut input).map_err(StateError::damaged);
        Ok(Self { time: stored_time(next()?)?, tie: next()? })
    }
}

/// Reads and writes a [`Store`] as many rows for each key, in time order. It holds only the layout's settings.
#[derive(Debug, Clone, Copy)]
pub struct Timeline {
    rows: Space,
    expiry: Timers,
    segment: i64,
}

impl Timeline {
    /// Makes the store's first timeline. `retention` is about how long rows are kept; it only sizes the segments.
    pub fn new(retention: i64) -> Self {
        Self { rows: Space::Rows, expiry: Timers(Space::Expiry), segment: (retention / 2).max(1) }
    }

    /// Makes a second timeline in the same store, for the right side of a join.
    pub fn other(retention: i64) -> Self {
        Self { rows: Space::OtherRows, expiry: Timers(Space::OtherExpiry), ..Self::new(retention) }
    }

    /// Keeps a segment to a few windows of this length, however long the retention is, since a key's
    /// rows stay until all of their segment is due.
    pub fn of_windows(self, length: i64) -> Self {
        Self { segment: self.segment.min((4 * length).max(1000)), ..self }
    }

    #[inline]
    fn key(self, key: &[u8], slot: Slot) -> KeyBytes {
        self.rows.key(&[key, &ordered(slot.time), &ordered(slot.tie)])
    }

    #[inline]
    pub fn get(self, store: &mut Store, key: &[u8], slot: Slot) -> Result<Option<Row>, StateError> {
        store.get(&self.key(key, slot))
    }

    /// As [`Store::read_ahead`].
    #[inline]
    pub fn read_ahead<'k>(
        self,
        store: &mut Store,
        places: impl Iterator<Item = (&'k [u8], Slot)>,
    ) -> Result<(), StateError> {
        store.read_ahead(places.map(|(key, slot)| self.key(key, slot)))
    }

    /// Adds a row to an empty slot. It never expires, so the caller must delete it.
    #[inline]
    pub fn hold(self, store: &mut Store, key: &[u8], slot: Slot, row: Row) {
        store.insert(self.key(key, slot), row);
    }

    /// Adds a row to an empty slot.
    pub fn insert(self, store: &mut Store, key: &[u8], slot: Slot, row: Row) -> Result<(), StateError> {
        self.hold(store, key, slot, row);
        let start = slot.time.max(0) / self.segment * self.segment;
        let end = start + self.segment - 1;
        // An earlier version may have had segments of another size, with the same end.
        match self.expiry.get(store, end, key)? {
            Some(timer) if timer.timestamp <= start && timer.value.is_null() => {}
            timer => {
                let timestamp = timer.map_or(start, |timer| timer.timestamp.min(start));
                self.expiry.set(store, end, key, Row { timestamp, ..Row::default() });
            }
        }
        Ok(())
    }

    /// Replaces or deletes the row in a slot that has one.
    #[inline]
    pub fn update(self, store: &mut Store, key: &[u8], slot: Slot, row: Option<Row>) {
        store.put(self.key(key, slot), row);
    }

    /// The first `limit` rows of a key at these times. It may include rows that are due to expire.
    pub fn range(
        self,
        store: &mut Store,
        key: &[u8],
        times: RangeInclusive<i64>,
        limit: usize,
    ) -> Result<Vec<(Slot, Row)>, StateError> {
        self.page(store, key, times, None, limit)
    }

    /// As [`Timeline::range`], for the rows behind the slot `after`.
    pub fn page(
        self,
        store: &mut Store,
        key: &[u8],
        times: RangeInclusive<i64>,
        after: Option<Slot>,
        limit: usize,
    ) -> Result<Vec<(Slot, Row)>, StateError> {
        let bound = |time| self.rows.key(&[key, &ordered(time)]);
        let (prefix, to) = (self.rows.key(&[key]), bound(times.end().saturating_add(1)));
        let rows = match after {
            Some(after) => store.scan(&after_prefix(&self.key(key, after)), &to, limit)?,
            None => store.scan_tail(&prefix, &bound(*times.start()), &to, limit)?,
        };
        rows.into_iter().map(|(key, row)| Ok((Slot::of(&key)?, row))).collect()
    }

    /// Whether [`Timeline::expire`] may find something to delete.
    #[inline]
    pub fn may_expire(self, time: i64, store: &Store) -> bool {
        self.expiry.may_be_due(store, time)
    }

    /// Deletes the segments that lie wholly at or before `time`, or as much of them as the store's timer page allows.
    #[inline]
    pub fn expire(self, store: &mut Store, time: i64) -> Result<(), StateError> {
        self.delete_due(store, time, Store::scan_keys, |_, (), _| Ok(()))
    }

    /// [`Timeline::expire`] that shows each deleted row, with its key.
    pub fn expire_each<E: From<StateError>>(
        self,
        store: &mut Store,
        time: i64,
        deleted: impl FnMut(&[u8], &Row, &mut Store) -> Result<(), E>,
    ) -> Result<(), E> {
        self.delete_due(store, time, Store::scan, deleted)
    }

    /// The rows that a timer has yet to delete.
    fn segment_of(self, Timer { time, id, row }: &Timer) -> KeyRange {
        let from = match (&row.value, row.timestamp) {
            (Value::Bytes(last), _) => KeyBytes::from_slice(last),
            // The timers of 0.1.0 name no start.
            (_, 0) => self.rows.key(&[id]),
            (_, start) => self.rows.key(&[id, &ordered(start)]),
        };
        from..self.rows.key(&[id, &ordered(time.saturating_add(1))])
    }

    #[inline]
    fn delete_due<R, E: From<StateError>>(
        self,
        store: &mut Store,
        time: i64,
        scan: impl Fn(&mut Store, &[u8], &[u8], usize) -> Result<Vec<(KeyBytes, R)>, StateError>,
        mut deleted: impl FnMut(&[u8], &R, &mut Store) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut room = store.paging.allowance.map_or(usize::MAX, |_| ROWS_PER_TIMER * store.page_rows());
        let due = self.expiry.take_until(store, time)?;
        if due.len() > 1 {
            store.scan_ahead(due.iter().map(|timer| self.segment_of(timer)), room)?;
        }
        for timer in due {
            let (segment, Timer { time, id, mut row }) = (self.segment_of(&timer), timer);
            let rows = scan(store, &segment.start, &segment.end, room)?;
            room -= rows.len();
            if room == 0 {
                row.value = rows.last().map_or(row.value, |(last, _)| Value::Bytes(last[..].into()));
                self.expiry.set(store, time, &id, row);
                store.paging.allowance = Some(0);
            }
            for (place, contents) in rows {
                store.put(place, None);
                deleted(&id, &contents, store)?;
            }
        }
        Ok(())
    }
}
