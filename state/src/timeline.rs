//! The layout of window stores, session stores and the buffers of stream joins.
//!
//! A row's stored key is its key and then its [`Slot`], so a key's rows lie together in time order. Time is cut into
//! segments, and one timer for each key and segment deletes all its rows at once.

use std::ops::RangeInclusive;

use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{Reader, Window, WindowKind};

use crate::{Row, Space, StateError, Store, Timer, Timers};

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
        Ok(Self { time: next()?, tie: next()? })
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

    /// Keeps a segment to a few windows of this length, however long the retention is, since all of a
    /// key's rows in one segment are deleted at once.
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

    /// Adds a row to an empty slot.
    pub fn insert(self, store: &mut Store, key: &[u8], slot: Slot, row: Row) -> Result<(), StateError> {
        store.insert(self.key(key, slot), row);
        let segment_end = slot.time.max(0) / self.segment * self.segment + self.segment - 1;
        self.expiry.ensure(store, segment_end, key)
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
        let bound = |time| self.rows.key(&[key, &ordered(time)]);
        let (from, to) = (bound(*times.start()), bound(times.end().saturating_add(1)));
        let rows = store.scan_tail(&self.rows.key(&[key]), &from, &to, limit)?;
        rows.into_iter().map(|(key, row)| Ok((Slot::of(&key)?, row))).collect()
    }

    /// Deletes the segments that lie wholly at or before `time`.
    #[inline]
    pub fn expire(self, store: &mut Store, time: i64) -> Result<(), StateError> {
        for timer in self.expiry.take_until(store, time)? {
            let (from, to) = self.due_rows(&timer);
            store.delete_range(&from, &to)?;
        }
        Ok(())
    }

    /// [`Timeline::expire`] that gives the deleted rows, each with its key.
    pub fn take_expired(self, store: &mut Store, time: i64) -> Result<Vec<(KeyBytes, Row)>, StateError> {
        let mut expired = Vec::new();
        for timer in self.expiry.take_until(store, time)? {
            let (from, to) = self.due_rows(&timer);
            for (place, row) in store.scan(&from, &to, usize::MAX)? {
                store.put(place, None);
                expired.push((timer.id.clone(), row));
            }
        }
        Ok(expired)
    }

    /// The range of rows that a timer deletes. It starts at the key's very first row, since an earlier version may have
    /// had segments of another size.
    fn due_rows(self, timer: &Timer) -> (KeyBytes, KeyBytes) {
        (self.rows.key(&[&timer.id]), self.rows.key(&[&timer.id, &ordered(timer.time.saturating_add(1))]))
    }

    /// A bounded share of [`Timeline::expire`], for a caller that comes back with each record.
    #[inline]
    pub fn expire_some(self, store: &mut Store, time: i64) -> Result<(), StateError> {
        Self::bounded(store, |store| self.expire(store, time))
    }

    /// Lets `expire` take only a few segments. That is more than a record adds, so a caller that comes
    /// back with each record catches up after a jump in time.
    #[inline]
    pub fn bounded<T>(store: &mut Store, expire: impl FnOnce(&mut Store) -> T) -> T {
        const SEGMENTS: usize = 64;
        store.begin_timer_page(SEGMENTS);
        let outcome = expire(store);
        store.end_timer_page();
        outcome
    }
}
