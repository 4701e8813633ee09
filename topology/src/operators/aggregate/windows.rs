//! What all kinds of window share: when they close, how they are stored, and how finals leave.

use std::fmt;

use rillway_record::key::{self, ordered};
use rillway_record::time::MAX_DURATION;
use rillway_record::{Reader, Record, Value, Window, WindowKind};
use rillway_state::{Cell, Row, Slot, Space, Store, Timeline, Timers};

use super::{Fold, release_multisets};
use crate::Mistake;
use crate::graph::Grace;
use crate::runtime::{Change, Context, END_OF_TIME, Failure};

/// The most windows that one record may fall in.
const MAX_OVERLAP: i64 = 10_000;

/// How far one input of a cogroup may lag behind another, unless `retention` says.
const DEFAULT_LAG: i64 = 24 * 60 * 60 * 1000;

/// All in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Windows {
    pub shape: WindowShape,
    pub grace: Grace,
    /// Each window is emitted once, when it closes.
    pub finals_only: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowShape {
    /// Tumbling, when `advance` is `size`.
    Hopping {
        size: i64,
        advance: i64,
    },
    Sliding {
        difference: i64,
    },
    Session {
        gap: i64,
    },
}

impl Windows {
    pub fn kind(self) -> WindowKind {
        match self.shape {
            WindowShape::Hopping { size, .. } | WindowShape::Sliding { difference: size } => WindowKind::Time { size },
            WindowShape::Session { .. } => WindowKind::Session,
        }
    }

    /// The last instant that is in the window.
    #[inline]
    pub(crate) fn last_open(self, window: Window) -> i64 {
        window.end - i64::from(matches!(self.shape, WindowShape::Hopping { .. }))
    }

    /// A window is closed once the clock is this far past its last instant.
    #[inline]
    pub(crate) fn closing_delay(self) -> i64 {
        1 + self.grace.millis + if let WindowShape::Session { gap } = self.shape { gap } else { 0 }
    }

    #[inline]
    pub(super) fn is_closed(self, window: Window, now: i64) -> bool {
        self.last_open(window) + self.closing_delay() <= now
    }

    /// Its size, or a session's gap.
    fn length(self) -> i64 {
        let (WindowShape::Hopping { size: length, .. }
        | WindowShape::Sliding { difference: length }
        | WindowShape::Session { gap: length }) = self.shape;
        length
    }

    /// How far behind the clock the timestamp of an open window's result can be.
    pub(crate) fn span(self) -> i64 {
        self.length() + self.grace.millis
    }

    /// As they are when a result waits for them to close.
    pub(crate) fn awaited(self) -> Self {
        Self { grace: self.grace.awaited(), ..self }
    }

    /// Whether the final result with this windowed key is in `store`, and has yet to be emitted.
    pub(crate) fn is_pending(self, store: &mut Store, key: &Value) -> Result<bool, Failure> {
        let Some(window) = key.window() else { return Ok(false) };
        let (time, id) = self.timer(&key::encode(key.unwindowed())?, window);
        Ok(FINALS.get(store, time, &id)?.is_some())
    }

    /// The time and id of a window's timer in [`FINALS`].
    fn timer(self, key: &[u8], window: Window) -> (i64, Vec<u8>) {
        (self.last_open(window), [&ordered(window.start), key].concat())
    }

    /// How far past a record the clock must be to close the last window that holds it.
    pub(crate) fn closes_within(self) -> i64 {
        self.span() + i64::from(!matches!(self.shape, WindowShape::Hopping { .. }))
    }

    /// How much longer windows stay open under marks. There a record is late or not as a whole, since
    /// which windows it would change depends on the records that other tasks have sent so far.
    pub(crate) fn reach(self) -> i64 {
        match self.shape {
            WindowShape::Hopping { .. } => 0,
            WindowShape::Sliding { difference: reach } | WindowShape::Session { gap: reach } => reach,
        }
    }

    /// A new sliding window starts from one that ended up to a whole window earlier.
    fn least_retention(self) -> i64 {
        self.span() + if let WindowShape::Sliding { difference } = self.shape { 2 * difference } else { 0 }
    }

    fn check(self) -> Result<(), Mistake> {
        let fits = |duration: i64| (0..=MAX_DURATION.as_millis() as i64).contains(&duration);
        match self.shape {
            _ if !fits(self.grace.millis) || !fits(self.length()) => {
                Err("a window's durations must be from 0 to 1000 years".into())
            }
            WindowShape::Hopping { size: ..=0, .. } => Err("a window's size must be above 0".into()),
            WindowShape::Hopping { size, advance } if !(1..=size).contains(&advance) => {
                Err("`advance` must be above 0, and at most the window's size".into())
            }
            WindowShape::Hopping { size, advance } if size / advance > MAX_OVERLAP => {
                Err(format!("each record would fall in {} windows, and the limit is {MAX_OVERLAP}", size / advance))
            }
            _ => Ok(()),
        }
        .map_err(Mistake::new)
    }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shape {
            WindowShape::Hopping { size, advance } if size == advance => write!(f, "tumbling windows of {size} ms"),
            WindowShape::Hopping { size, advance } => write!(f, "hopping windows of {size} ms, every {advance} ms"),
            WindowShape::Sliding { difference } => write!(f, "sliding windows of {difference} ms"),
            WindowShape::Session { gap } => write!(f, "sessions with gaps of {gap} ms"),
        }
    }
}

const FINALS: Timers = Timers(Space::Pending);

/// The windows of all keys, in the node's first store.
#[derive(Clone, Copy)]
pub(super) struct WindowStore {
    pub windows: Windows,
    /// Counted from a window's start, or a session's end.
    pub retention: i64,
    pub timeline: Timeline,
    /// How many inputs have clocks of their own, and how far those may lag behind the node's.
    clocks: usize,
    lag: i64,
}

impl WindowStore {
    /// `is_awaited` says that a result waits for each window to close.
    pub fn new(windows: Windows, retention: Option<i64>, inputs: usize, is_awaited: bool) -> Result<Self, Mistake> {
        windows.check()?;
        let mut windows = if is_awaited { windows.awaited() } else { windows };
        // A default gives way to the space that the user has allowed.
        windows.grace = retention.map_or(windows.grace, |kept| windows.grace.at_most(kept - windows.length()));
        if retention.is_some_and(|retention| retention < windows.span()) {
            return Err(Mistake::new(format_args!(
                "`retention` must cover the window and its grace, {} ms",
                windows.span()
            )));
        }
        let least = windows.least_retention();
        let lag = retention.map_or(DEFAULT_LAG, |retention| (retention - least).max(0));
        let retention = retention.unwrap_or(0).max(least);
        // A window that has been emitted as final is closed to all inputs.
        let clocks = if inputs > 1 && !is_awaited { inputs } else { 0 };
        Ok(Self { windows, retention, timeline: Timeline::new(retention).of_windows(windows.length()), clocks, lag })
    }

    /// A window can no longer change once the clock of every input is this far past its end.
    fn settling_delay(&self) -> i64 {
        let closing = self.windows.closing_delay() + self.windows.reach();
        match self.windows.shape {
            WindowShape::Hopping { .. } => closing - 1,
            WindowShape::Sliding { .. } => closing,
            // A closed session that is still kept can be merged into an open one.
            WindowShape::Session { .. } => closing.max(self.retention),
        }
    }

    /// The same by the clock of the fastest input.
    pub fn settles_after(&self) -> i64 {
        self.settling_delay() + if self.clocks > 0 { self.lag } else { 0 }
    }

    /// Tells later joins which windows can no longer change.
    pub fn end_batch(&self, cx: &mut Context<'_>) {
        if cx.precedes_commit() {
            let now = cx.store().cell(Cell::CLOCK);
            let settled = self.slowest_input(now, cx) - self.settling_delay();
            cx.store().advance(Cell::SETTLED, settled);
        }
    }

    #[inline]
    pub fn slot(&self, Window { start, end }: Window) -> Slot {
        if matches!(self.windows.shape, WindowShape::Session { .. }) {
            Slot { time: end, tie: start }
        } else {
            Slot { time: start, tie: end }
        }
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
        let timer = || self.windows.timer(key, window);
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

    #[inline]
    fn expire(&self, fold: &Fold, horizon: i64, store: &mut Store) -> Result<(), Failure> {
        let Some(fields) = fold.with_multisets() else { return Ok(self.timeline.expire(store, horizon)?) };
        let expired = self.timeline.take_expired(store, horizon)?;
        expired.iter().try_for_each(|(key, row)| release_multisets(fields, key, row, store))
    }

    #[inline]
    fn emit_finals(&self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.windows.finals_only {
            for timer in FINALS.take_until(cx.store(), now - self.windows.closing_delay())? {
                let mut id = Reader(&timer.id);
                let window = Window { start: key::read_ordered(&mut id)?, end: timer.row.timestamp };
                if let Some(Row { value, timestamp, spelling }) =
                    self.timeline.get(cx.store(), id.0, self.slot(window))?
                {
                    let key = Value::windowed(spelling.apply(key::read(&mut id)?)?, window, self.windows.kind());
                    cx.fire(&timer);
                    cx.release(Record { key, value, timestamp, ..Record::default() });
                }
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
            WindowShape::Hopping { size, advance } => (advance, size),
            WindowShape::Sliding { difference } => (0, difference),
            // A record that is on time by itself must find the closed session that it belongs to.
            WindowShape::Session { gap } => (if self.windows.grace.is_stated { 0 } else { gap }, 0),
        };
        let closed = self.slowest_input(now, cx) - self.windows.least_retention();
        let unpinned = cx.least_pin().map_or(i64::MAX, |end| end - to_end);
        unpinned.min((now - self.retention).min(closed) - slack - 1)
    }

    /// The earliest time by which any input's records are judged.
    #[inline]
    fn slowest_input(&self, now: i64, cx: &mut Context<'_>) -> i64 {
        let clocks = 0..if cx.follows_marks() { 0 } else { self.clocks };
        let slowest = clocks.map(|input| cx.store().cell(Cell::input_clock(input))).min().unwrap_or(now);
        slowest.max(now - self.lag)
    }

    /// What follows each record, where the node's own clock decides.
    #[inline]
    pub fn after_record(&self, fold: &Fold, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.follows_marks() {
            return Ok(());
        }
        self.emit_finals(now, cx)?;
        let horizon = self.horizon(now, cx);
        Timeline::bounded(cx.store(), |store| self.expire(fold, horizon, store))
    }

    /// The time that says whether a record is late. Each input of a cogroup has its own.
    #[inline]
    pub fn input_time(&self, now: i64, timestamp: i64, cx: &mut Context<'_>) -> i64 {
        if self.clocks == 0 || cx.follows_marks() {
            return now;
        }
        let clock = Cell::input_clock(cx.port());
        cx.store().advance(clock, timestamp).max(now - self.lag)
    }
}
