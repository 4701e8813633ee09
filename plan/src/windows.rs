//! Windows: which there are, when they close, and how long they are kept.

use std::fmt;
use std::time::Duration;

use rillway_record::time::{MAX_DURATION, format_duration};
use rillway_record::{Calendar, Window, WindowKind, envelope};
use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

/// The end of the year 9999. Sums of it and a few durations cannot overflow.
pub const MAX_TIMESTAMP: i64 = 253_402_300_799_999;

/// The most windows that one record may fall in.
const MAX_OVERLAP: i64 = 10_000;

/// How far one input of a cogroup may lag behind another, unless `retention` says.
const DEFAULT_LAG: i64 = 24 * 60 * 60 * 1000;

/// The windows of an aggregation. All durations are in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windows {
    pub shape: WindowShape,
    pub grace: Grace,
    /// Each window is emitted once, when it closes.
    pub finals_only: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowShape {
    /// Tumbling, when `advance` is `size`. They start `offset` after each multiple of `advance`, and it is less than that.
    Hopping {
        size: i64,
        advance: i64,
        offset: i64,
    },
    Sliding {
        difference: i64,
    },
    Session {
        gap: i64,
    },
    Calendar(Calendar),
}

impl WindowShape {
    /// An offset of a whole `advance` is none.
    pub fn hopping(size: i64, advance: i64, offset: i64) -> Self {
        Self::Hopping { size, advance, offset: offset.checked_rem(advance).unwrap_or(0) }
    }

    /// Whether the windows' bounds do not depend on the records. Such a window's end is exclusive.
    #[inline]
    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Hopping { .. } | Self::Calendar(_))
    }

    /// The [fixed](Self::is_fixed) windows that hold `time`, by their start.
    #[inline]
    pub fn windows_at(self, time: i64) -> impl ExactSizeIterator<Item = Window> {
        let (first, advance, count) = match self {
            Self::Hopping { size, advance, offset } => {
                // As in Kafka Streams, the first window of all is the last that starts by 1970.
                let start = ((time - size + advance).max(0) - offset).div_euclid(advance) * advance + offset;
                // A time before that, which a damaged store can give, is in no window.
                (Window { start, end: start + size }, advance, ((time - start).div_euclid(advance) + 1).max(0))
            }
            Self::Calendar(calendar) => (calendar.window_at(time), 0, 1),
            Self::Sliding { .. } | Self::Session { .. } => (Window { start: 0, end: 0 }, 0, 0),
        };
        (0..count as u32).map(move |index| {
            let later = i64::from(index) * advance;
            Window { start: first.start + later, end: first.end + later }
        })
    }

    /// Whether these windows do not overlap, and each lies wholly inside or outside each of `larger`.
    pub fn divides(self, larger: Self) -> bool {
        match (self, larger) {
            (Self::Hopping { size, advance, .. }, _) if size != advance => false,
            (Self::Hopping { size: step, offset: own, .. }, Self::Hopping { size, advance, offset }) => {
                [size, advance, offset - own].iter().all(|it| it % step == 0)
            }
            (Self::Hopping { size, offset, .. }, Self::Calendar(larger)) => larger.is_divided_by(size, offset),
            (Self::Calendar(own), Self::Calendar(larger)) => own.divides(larger),
            _ => false,
        }
    }
}

impl Windows {
    pub fn kind(self) -> WindowKind {
        match self.shape {
            WindowShape::Hopping { size, .. } | WindowShape::Sliding { difference: size } => WindowKind::Time { size },
            WindowShape::Session { .. } => WindowKind::Session,
            WindowShape::Calendar(calendar) => WindowKind::Calendar(calendar),
        }
    }

    /// The last instant that is in the window.
    #[inline]
    pub fn last_open(self, window: Window) -> i64 {
        window.end - i64::from(self.shape.is_fixed())
    }

    /// A window is closed once the clock is this far past its last instant.
    #[inline]
    pub fn closing_delay(self) -> i64 {
        1 + self.grace.millis + if let WindowShape::Session { gap } = self.shape { gap } else { 0 }
    }

    #[inline]
    pub fn is_closed(self, window: Window, now: i64) -> bool {
        self.last_open(window) + self.closing_delay() <= now
    }

    /// Its size, a session's gap, or the size of a calendar's longest.
    pub fn length(self) -> i64 {
        match self.shape {
            WindowShape::Hopping { size: length, .. }
            | WindowShape::Sliding { difference: length }
            | WindowShape::Session { gap: length } => length,
            WindowShape::Calendar(calendar) => calendar.longest(),
        }
    }

    /// How far behind the clock the timestamp of an open window's result can be.
    pub fn span(self) -> i64 {
        self.length() + self.grace.millis
    }

    /// The same windows for a result that waits for them to close, where an unstated grace is 0.
    pub fn awaited(self) -> Self {
        Self { grace: self.grace.awaited(), ..self }
    }

    /// How far past a record the clock must be to close the last window that holds it.
    pub fn closes_within(self) -> i64 {
        self.span() + i64::from(!self.shape.is_fixed())
    }

    /// How much longer windows stay open under marks. There a record is late or not as a whole, since
    /// which windows it would change depends on the records that other tasks have sent so far.
    pub fn reach(self) -> i64 {
        match self.shape {
            WindowShape::Hopping { .. } | WindowShape::Calendar(_) => 0,
            WindowShape::Sliding { difference: reach } | WindowShape::Session { gap: reach } => reach,
        }
    }

    /// How long windows must be kept. A new sliding window starts from one that ended up to a whole window earlier.
    pub fn least_retention(self) -> i64 {
        self.span() + if let WindowShape::Sliding { difference } = self.shape { 2 * difference } else { 0 }
    }

    pub fn check(self) -> Result<(), Mistake> {
        let fits = |duration: i64| (0..=MAX_DURATION.as_millis() as i64).contains(&duration);
        match self.shape {
            _ if !fits(self.grace.millis) || !fits(self.length()) => {
                Err("a window's durations must be from 0 to 1000 years".into())
            }
            WindowShape::Hopping { size: ..=0, .. } => Err("a window's size must be above 0".into()),
            WindowShape::Hopping { size, advance, .. } if !(1..=size).contains(&advance) => {
                Err("`advance` must be above 0, and at most the window's size".into())
            }
            WindowShape::Hopping { advance, offset, .. } if !(0..advance).contains(&offset) => {
                Err("`offset` must be less than `advance`".into())
            }
            WindowShape::Hopping { size, advance, .. } if size / advance > MAX_OVERLAP => {
                Err(format!("each record would fall in {} windows, and the limit is {MAX_OVERLAP}", size / advance))
            }
            _ => Ok(()),
        }
        .map_err(Mistake::new)
    }
}

impl fmt::Display for WindowShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            WindowShape::Hopping { size, advance, offset: offset @ 1.. } => {
                write!(f, "{}, offset by {offset} ms", WindowShape::Hopping { size, advance, offset: 0 })
            }
            WindowShape::Calendar(calendar) => calendar.fmt(f),
            WindowShape::Hopping { size, advance, .. } if size == advance => write!(f, "tumbling windows of {size} ms"),
            WindowShape::Hopping { size, advance, .. } => write!(f, "hopping windows of {size} ms, every {advance} ms"),
            WindowShape::Sliding { difference } => write!(f, "sliding windows of {difference} ms"),
            WindowShape::Session { gap } => write!(f, "sessions with gaps of {gap} ms"),
        }
    }
}

/// How long a window, or a join of two streams, still takes records that are out of order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grace {
    pub millis: i64,
    /// The topology gives it, and so agrees that later records are dropped.
    pub is_stated: bool,
    /// A default is never shortened below this. A roll-up needs as long as the windows that it is made of.
    pub least: i64,
}

impl Grace {
    /// The grace of a step that states none, unless a result waits for its windows to close.
    pub const DEFAULT_MILLIS: i64 = 24 * 60 * 60 * 1000;

    pub fn new(stated: Option<i64>) -> Self {
        Self { millis: stated.unwrap_or(Self::DEFAULT_MILLIS), is_stated: stated.is_some(), least: 0 }
    }

    /// Shortens a default. A stated grace stays as it is.
    pub fn at_most(self, millis: i64) -> Self {
        if self.is_stated { self } else { Self { millis: self.millis.min(millis.max(self.least)), ..self } }
    }

    /// The grace where a result waits for the window to close: a default would delay it, and so becomes 0.
    pub fn awaited(self) -> Self {
        self.at_most(0)
    }
}

impl fmt::Display for Grace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_duration(Duration::from_millis(self.millis as u64)))
    }
}

/// A left record at `t` meets right records from `t - before` to `t + after`, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinWindow {
    pub before: i64,
    pub after: i64,
    pub grace: Grace,
    /// In a left or outer join, a record that has no partner yet leaves at once, and again with each that comes.
    #[serde(default, with = "envelope::since_2")]
    pub is_eager: bool,
}

/// An aggregation's windows, and how long its store keeps them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct KeptWindows {
    pub windows: Windows,
    /// How long a window is kept, counted from its start, or from a session's end.
    pub retention: i64,
    /// How many inputs have clocks of their own, and how far those may lag behind the node's.
    pub clocks: usize,
    pub lag: i64,
}

impl KeptWindows {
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
        Ok(Self { windows, retention, clocks, lag })
    }

    /// A window can no longer change once the clock of every input is this far past its end.
    pub fn settling_delay(&self) -> i64 {
        let closing = self.windows.closing_delay() + self.windows.reach();
        match self.windows.shape {
            WindowShape::Hopping { .. } | WindowShape::Calendar(_) => closing - 1,
            WindowShape::Sliding { .. } => closing,
            // A closed session that is still kept can be merged into an open one.
            WindowShape::Session { .. } => closing.max(self.retention),
        }
    }

    /// As [`Self::settling_delay`], by the clock of the fastest input.
    pub fn settles_after(&self) -> i64 {
        self.settling_delay() + if self.clocks > 0 { self.lag } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_before_the_first_window_is_in_none() {
        let count = |time| WindowShape::hopping(30, 10, 0).windows_at(time).len();
        assert_eq!([-(1 << 32), -25, -1, 0, 10, 20, 30].map(count), [0, 0, 0, 1, 2, 3, 3]);
    }
}
