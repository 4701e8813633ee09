//! Errors that an expression has passed over, so that its task can still count them.

use std::cell::Cell;

use rillway_record::DataError;

thread_local! {
    static RECOVERED: Cell<Option<DataError>> = const { Cell::new(None) };
    /// It is read for each record, and is quicker to reach than what must be dropped.
    static HAS_RECOVERED: Cell<bool> = const { Cell::new(false) };
}

#[cold]
pub(crate) fn note(error: DataError) {
    RECOVERED.set(Some(error));
    HAS_RECOVERED.set(true);
}

/// The last error that an expression on this thread has passed over since the last call.
#[inline]
pub fn take_recovered() -> Option<DataError> {
    if HAS_RECOVERED.get() {
        HAS_RECOVERED.set(false);
        RECOVERED.take()
    } else {
        None
    }
}
