use rillway_record::{DataError, Reader};

/// Later than any timestamp plus any duration.
pub(crate) const END_OF_TIME: i64 = i64::MAX / 2;

/// How far event time has come on some path. Times start at -1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// No record that follows has an earlier stamp.
    Active(i64),
    /// The input has been at its end for a while, and holds nobody back.
    Idle(i64),
    /// Idle, and for so long that `close_after_silence` applies if all other inputs are too.
    Silent(i64, Silence),
    /// Nothing follows.
    Ended,
}

/// What the sources of a path know while none of them has a record to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Silence {
    /// The greatest timestamp that any of them has read.
    pub newest: i64,
    /// Clocks stop here, since live records with later timestamps may be on their way.
    pub limit: i64,
    /// The wall-clock time at which the last of them to say so was still silent.
    pub as_of: i64,
    /// When this task last read a record of the path. It does not travel.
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

impl Mark {
    pub const UNKNOWN: Self = Self::Active(-1);

    /// The mark where two paths meet.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Active(a), Self::Active(b)) => Self::Active(a.min(b)),
            (active @ Self::Active(_), _) | (_, active @ Self::Active(_)) => active,
            (Self::Ended, mark) | (mark, Self::Ended) => mark,
            (Self::Silent(a, one), Self::Silent(b, other)) => Self::Silent(a.max(b), one.and(other)),
            (a, b) => Self::Idle(a.time().max(b.time())),
        }
    }

    pub fn time(self) -> i64 {
        match self {
            Self::Active(time) | Self::Idle(time) | Self::Silent(time, _) => time,
            Self::Ended => END_OF_TIME,
        }
    }

    pub fn map(self, change: impl FnOnce(i64) -> i64) -> Self {
        match self {
            Self::Active(time) => Self::Active(change(time)),
            Self::Idle(time) => Self::Idle(change(time)),
            Self::Silent(time, silence) => Self::Silent(change(time), silence),
            Self::Ended => Self::Ended,
        }
    }

    pub fn woken(self) -> Self {
        if let Self::Idle(time) | Self::Silent(time, _) = self { Self::Active(time) } else { self }
    }

    /// A source that has not spoken since the last record came may have stalled with records to read.
    pub fn silence(self) -> Option<Silence> {
        if let Self::Silent(_, silence) = self { Some(silence).filter(|it| it.as_of >= it.heard_at) } else { None }
    }

    pub fn without_silence(self) -> Self {
        if let Self::Silent(time, _) = self { Self::Idle(time) } else { self }
    }

    /// One small number for a mark near `base`. This is a stored format. Silence is left out, as
    /// sources repeat it.
    pub fn pack(self, base: i64) -> i64 {
        match self {
            Self::Ended => 0,
            Self::Active(-1) => 3,
            Self::Active(time) => (time - base) * 4 + 1,
            Self::Idle(time) | Self::Silent(time, _) => (time - base) * 4 + 2,
        }
    }

    pub fn unpack(packed: i64, base: i64) -> Result<Self, DataError> {
        let time = base.checked_add(packed >> 2).filter(|time| (-1..END_OF_TIME).contains(time));
        match packed & 3 {
            0 => Some(Self::Ended),
            1 => time.map(Self::Active),
            2 => time.map(Self::Idle),
            _ => Some(Self::UNKNOWN),
        }
        .ok_or_else(Reader::damaged)
    }
}
