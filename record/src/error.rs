use std::fmt;
use std::time::Duration;

/// What is wrong with one record's data, or why it cannot be judged yet. Boxed, to keep
/// `Result<Value, _>` small.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct DataError(Box<(Blame, String)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Blame {
    Record,
    Pending,
    Outage,
}

impl DataError {
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self::blaming(Blame::Record, cause)
    }

    /// The record's schema has been asked for, and the answer is still to come.
    #[cold]
    pub fn pending(cause: impl fmt::Display) -> Self {
        Self::blaming(Blame::Pending, cause)
    }

    /// The record's schema cannot be had at present.
    #[cold]
    pub fn outage(cause: impl fmt::Display) -> Self {
        Self::blaming(Blame::Outage, cause)
    }

    fn blaming(blame: Blame, cause: impl fmt::Display) -> Self {
        Self(Box::new((blame, cause.to_string())))
    }

    /// Puts what was being done in front of the cause.
    #[cold]
    pub fn within(self, context: impl fmt::Display) -> Self {
        Self::blaming(self.0.0, format_args!("{context}: {self}"))
    }

    /// The record may well be good. It must be tried again, and never go to `on_error`.
    pub fn is_unavailable(&self) -> bool {
        self.0.0 != Blame::Record
    }

    pub fn is_pending(&self) -> bool {
        self.0.0 == Blame::Pending
    }

    /// Repeats `work` while it is [pending](Self::pending), for threads that may block.
    #[inline]
    pub fn blocking<T>(mut work: impl FnMut() -> Result<T, Self>) -> Result<T, Self> {
        loop {
            match work() {
                Err(error) if error.is_pending() => std::thread::sleep(Duration::from_millis(2)),
                outcome => return outcome,
            }
        }
    }
}
