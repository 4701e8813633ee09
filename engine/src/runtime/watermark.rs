//! Watermarks, or *marks* for short: how far event time has come on a path through the topology.
//!
//! Each input makes one before every commit. It flows through the nodes, and crosses a repartition by the
//! [progress topic](super::progress_topic). Where paths meet, the slowest one counts.

use rillway_record::{DataError, Reader};

use super::END_OF_TIME;
use super::order::Frontier;

/// A watermark. Its three times start at -1, and differ only while an input is [quiet](super::quiet).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Watermark {
    /// The greatest timestamp that any input of the path has read. Only records move time, so no clock passes it.
    pub newest: i64,
    /// No input holds results back before this time.
    pub closing: i64,
    /// No input needs state from before this time.
    pub keeping: i64,
    /// Set once all inputs have been at their ends for `close_after_silence`.
    pub silence: Option<Silence>,
    pub frontier: Frontier,
}

/// What the sources of a path know while none of them has a record to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Silence {
    /// The greatest timestamp that any of them has read.
    pub newest: i64,
    /// Clocks stop here, since live records with later timestamps may be on their way.
    pub limit: i64,
    /// The latest wall-clock time at which all of them were known to be silent.
    pub as_of: i64,
    /// When this task last read a record of the path. It is not sent to other tasks.
    pub heard_at: i64,
}

impl Silence {
    fn and(self, other: Self) -> Self {
        Self {
            newest: self.newest.max(other.newest),
            limit: self.limit.min(other.limit),
            as_of: self.as_of.min(other.as_of),
            heard_at: self.heard_at.max(other.heard_at),
        }
    }
}

impl Watermark {
    pub const UNKNOWN: Self = Self::at(-1);
    /// The mark of an input that has ended for good.
    pub const ENDED: Self = Self { newest: -1, frontier: Frontier::ENDED, ..Self::at(END_OF_TIME) };

    /// A mark which promises that no later record has a stamp before `time`.
    pub const fn at(time: i64) -> Self {
        Self { newest: time, closing: time, keeping: time, silence: None, frontier: Frontier::UNKNOWN }
    }

    pub fn has_ended(self) -> bool {
        self.keeping == END_OF_TIME
    }

    /// The mark where two paths meet.
    pub fn and(self, other: Self) -> Self {
        if self.has_ended() && other.has_ended() {
            return Self { newest: self.newest.max(other.newest), ..Self::ENDED };
        }
        if self.has_ended() || other.has_ended() {
            return if self.has_ended() { other } else { self };
        }
        Self {
            newest: self.newest.max(other.newest),
            closing: self.closing.min(other.closing),
            keeping: self.keeping.min(other.keeping),
            silence: self.silence.zip(other.silence).map(|(one, other)| one.and(other)),
            frontier: self.frontier.and(other.frontier),
        }
    }

    /// The clock of a step whose results wait for time to pass.
    pub fn time(self) -> i64 {
        if self.has_ended() { END_OF_TIME } else { self.closing.min(self.newest) }
    }

    /// The clock of a step that only frees state as time passes.
    pub fn retention_time(self) -> i64 {
        self.time().min(self.keeping)
    }

    pub fn map(self, change: impl Fn(i64) -> i64) -> Self {
        if self.has_ended() {
            return self;
        }
        Self { newest: change(self.newest), closing: change(self.closing), keeping: change(self.keeping), ..self }
    }

    /// The silence, unless a record has come since it was reported: its source may then have stalled with more to read.
    pub fn silence(self) -> Option<Silence> {
        self.silence.filter(|silence| silence.as_of >= silence.heard_at)
    }

    /// Packs the mark into a number that is small if it is near `base`. This is a stored format. It keeps only the
    /// least of the times, as a task that starts asks for all marks again.
    pub fn pack(self, base: i64) -> i64 {
        match self.retention_time() {
            END_OF_TIME => 0,
            -1 => 3,
            time => (time - base) * 4 + 1,
        }
    }

    pub fn unpack(packed: i64, base: i64) -> Result<Self, DataError> {
        let time = base.checked_add(packed >> 2).filter(|time| (-1..END_OF_TIME).contains(time));
        match packed & 3 {
            0 => Some(Self::ENDED),
            3 => Some(Self::UNKNOWN),
            _ => time.map(Self::at),
        }
        .ok_or_else(Reader::damaged)
    }
}
