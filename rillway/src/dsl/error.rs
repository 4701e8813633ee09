use std::fmt;

/// What a closure or processor that may fail returns. `?` turns any error into it, and
/// [`OnError`](crate::OnError) then decides what becomes of the record.
pub type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Why a call to a [`Context`](crate::Context), a store or the [`TestDriver`](crate::TestDriver) failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
