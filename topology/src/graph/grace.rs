use std::fmt;
use std::time::Duration;

use rillway_record::time::format_duration;

/// How long a window, or a join of two streams, still takes records that are out of order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grace {
    pub(crate) millis: i64,
    /// The topology gives it, and so agrees that later records are dropped.
    pub(crate) is_stated: bool,
}

impl Grace {
    /// That of a step that states none, unless a result waits for its windows to close.
    pub(crate) const DEFAULT_MILLIS: i64 = 24 * 60 * 60 * 1000;

    pub fn new(stated: Option<i64>) -> Self {
        Self { millis: stated.unwrap_or(Self::DEFAULT_MILLIS), is_stated: stated.is_some() }
    }

    /// Shortens a default. A stated grace stays as it is.
    pub(crate) fn at_most(self, millis: i64) -> Self {
        if self.is_stated { self } else { Self { millis: self.millis.min(millis.max(0)), ..self } }
    }

    /// Where a result waits for the window to close, a default would delay it.
    pub(crate) fn awaited(self) -> Self {
        self.at_most(0)
    }
}

impl fmt::Display for Grace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_duration(Duration::from_millis(self.millis as u64)))
    }
}
