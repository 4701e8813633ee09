//! What all kinds of window share: how they are stored, and how finals leave.

use std::ops::Deref;

use rillway_plan::{KeptWindows, WindowShape};
use rillway_record::{DataError, Reader, Record, Value, Window, key};
use rillway_state::{Cell, Row, Slot, Store, Timeline, Timer};

use super::Fold;
use crate::operators::multisets::release_multisets;
use crate::runtime::{Change, Context, END_OF_TIME, FINALS, Failure, final_timer};

/// The windows of all keys, in the node's first store.
#[derive(Clone, Copy)]
pub(super) struct WindowStore {
    planned: KeptWindows,
    pub timeline: Timeline,
}

impl Deref for WindowStore {
    type Target = KeptWindows;

    fn deref(&self) -> &KeptWindows {
        &self.planned
    }
}

impl WindowStore {
    pub fn new(planned: KeptWindows) -> Self {
        Self { planned, timeline: Timeline::new(planned.retention).of_windows(planned.windows.length()) }
    }

    /// Before a commit, stores which windows can no longer change, for later joins to read.
    pub fn end_batch(&self, cx: &mut Context<'_>) {
        if cx.precedes_commit() {
            let now = cx.store().cell(Cell::CLOCK);
            if now >= 0 && !cx.follows_marks() {
                // An edit may allow a longer lag, which must not take an input back to windows that are gone.
                for input in 0..self.clocks {
                    cx.store().advance(Cell::input_clock(input), (now - self.lag).max(0));
                }
            }
            let settled = self.slowest_input(now, cx) - self.settling_delay();
            cx.store().advance(Cell::SETTLED, settled);
        }
    }

    #[inline]
    pub fn slot(&self, window: Window) -> Slot {
        Slot::of_window(self.windows.kind(), window)
    }

    /// Replaces a window's row, `old`, and emits the change unless only finals are wanted.
    /// `record` gives the key, which is `key` in canonical form, and the headers.
    #[inline]
    pub fn put(
        &self,
        key: &[u8],
        record: &Record,
        window: Window,
        row: Row,
        old: Option<Row>,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let row = row.spelled(&record.key, old.as_ref());
        let (slot, kept) = (self.slot(window), (!row.value.is_null()).then(|| row.clone()));
        let timer = || final_timer(self.windows, key, window);
        match (&old, kept) {
            (None, None) => {}
            (None, Some(kept)) => {
                self.timeline.insert(cx.store(), key, slot, kept)?;
                if let Some((time, id)) = self.windows.finals_only.then(timer) {
                    FINALS.set(cx.store(), time, &id, Row { timestamp: window.end, ..Row::default() });
                }
            }
            (Some(_), kept) => {
                if let Some((time, id)) = (self.windows.finals_only && kept.is_none()).then(timer) {
                    FINALS.cancel(cx.store(), time, &id);
                }
                self.timeline.update(cx.store(), key, slot, kept);
            }
        }
        if !self.windows.finals_only {
            let key = Value::windowed(row.spelling.apply(record.key.clone())?, window, self.windows.kind());
            let record = Record { key, value: row.value, timestamp: row.timestamp, headers: record.headers.clone() };
            cx.emit(Change { old, ..record.into() });
        }
        Ok(())
    }

    /// Emits the windows that have closed by `now`, and then drops those past their retention.
    #[inline]
    pub fn advance(&self, fold: &Fold, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.emit_finals(now, cx)?;
        if now < END_OF_TIME {
            let horizon = self.horizon(now, cx);
            self.expire(fold, horizon, cx.store())?;
        }
        Ok(())
    }

    /// Whether [`WindowStore::advance`] may find a window to emit or to drop.
    #[inline]
    pub fn has_due(&self, now: i64, cx: &mut Context<'_>) -> bool {
        let has_finals = self.windows.finals_only && FINALS.may_be_due(cx.store(), now - self.windows.closing_delay());
        has_finals || (now < END_OF_TIME && self.timeline.may_expire(self.horizon(now, cx), cx.store()))
    }

    #[inline]
    fn expire(&self, fold: &Fold, horizon: i64, store: &mut Store) -> Result<(), Failure> {
        let Some(fields) = fold.with_multisets() else { return Ok(self.timeline.expire(store, horizon)?) };
        self.timeline.expire_each(store, horizon, |key, row, store| release_multisets(fields, key, row, store))
    }

    #[inline]
    fn emit_finals(&self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if !self.windows.finals_only {
            return Ok(());
        }
        let due = FINALS.take_until(cx.store(), now - self.windows.closing_delay())?;
        let places = due.iter().filter_map(|timer| window_of(timer).ok()).map(|(key, it)| (key, self.slot(it)));
        self.timeline.read_ahead(cx.store(), places)?;
        for timer in &due {
            let (key, window) = window_of(timer)?;
            if let Some(Row { value, timestamp, spelling }) = self.timeline.get(cx.store(), key, self.slot(window))? {
                let key = Value::windowed(spelling.apply(key::read(&mut Reader(key))?)?, window, self.windows.kind());
                cx.fire(timer);
                cx.release(Record { key, value, timestamp, ..Record::default() });
            }
        }
        Ok(())
    }

    /// The last start, or end of a session, that is past its retention, closed to every input, and of
    /// no more use to any join.
    #[inline]
    fn horizon(&self, now: i64, cx: &mut Context<'_>) -> i64 {
        let (slack, to_end) = match self.windows.shape {
            // Kafka Streams counts from the newest window's start, and a join must find all that it would.
            WindowShape::Hopping { size, advance, .. } => (advance, size),
            WindowShape::Calendar(calendar) => (0, calendar.longest()),
            WindowShape::Sliding { difference } => (0, difference),
            // A record that is on time by itself must find the closed session that it belongs to.
            WindowShape::Session { gap } => (if self.windows.grace.is_stated { 0 } else { gap }, 0),
        };
        let closed = self.slowest_input(now, cx) - self.windows.least_retention();
        let unpinned = cx.least_pin().map_or(i64::MAX, |end| end - to_end);
        unpinned.min((now - self.retention).min(closed) - slack - 1)
    }

    /// The clock of the slowest input. No window may be dropped that is still open by that clock.
    #[inline]
    fn slowest_input(&self, now: i64, cx: &mut Context<'_>) -> i64 {
        let clocks = 0..if cx.follows_marks() { 0 } else { self.clocks };
        let slowest = clocks.map(|input| cx.store().cell(Cell::input_clock(input))).min().unwrap_or(now);
        slowest.max(now - self.lag)
    }

    /// Emits and expires the windows that a record has closed. A node that follows marks does so in `advance` instead.
    #[inline]
    pub fn after_record(&self, fold: &Fold, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.follows_marks() {
            return Ok(());
        }
        cx.fire_after(now, |cx| self.advance(fold, now, cx))
    }

    /// The time that says whether a record is late. Each input of a cogroup has its own.
    #[inline]
    pub fn input_time(&self, now: i64, timestamp: i64, cx: &mut Context<'_>) -> i64 {
        if self.clocks == 0 || cx.follows_marks() {
            return now;
        }
        let (clock, time) = (Cell::input_clock(cx.port()), cx.own_time(timestamp));
        cx.store().advance(clock, time).max(now - self.lag)
    }
}

/// The key and the window of a timer in [`FINALS`].
fn window_of(timer: &Timer) -> Result<(&[u8], Window), DataError> {
    let mut id = Reader(&timer.id);
    let window = Window { start: key::read_ordered(&mut id)?, end: timer.row.timestamp };
    Ok((id.0, window))
}
