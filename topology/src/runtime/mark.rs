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
    /// Nothing follows.
    Ended,
}

impl Mark {
    pub const UNKNOWN: Self = Self::Active(-1);

    /// The mark where two paths meet.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Active(a), Self::Active(b)) => Self::Active(a.min(b)),
            (active @ Self::Active(_), _) | (_, active @ Self::Active(_)) => active,
            (Self::Idle(a), Self::Idle(b)) => Self::Idle(a.max(b)),
            (idle @ Self::Idle(_), _) | (_, idle @ Self::Idle(_)) => idle,
            (Self::Ended, Self::Ended) => Self::Ended,
        }
    }

    pub fn time(self) -> i64 {
        match self {
            Self::Active(time) | Self::Idle(time) => time,
            Self::Ended => END_OF_TIME,
        }
    }

    pub fn map(self, change: impl FnOnce(i64) -> i64) -> Self {
        match self {
            Self::Active(time) => Self::Active(change(time)),
            Self::Idle(time) => Self::Idle(change(time)),
            Self::Ended => Self::Ended,
        }
    }

    pub fn woken(self) -> Self {
        if let Self::Idle(time) = self { Self::Active(time) } else { self }
    }

    /// One small number for a mark near `base`. This is a stored format.
    pub fn pack(self, base: i64) -> i64 {
        match self {
            Self::Ended => 0,
            Self::Active(-1) => 3,
            Self::Active(time) => (time - base) * 4 + 1,
            Self::Idle(time) => (time - base) * 4 + 2,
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
