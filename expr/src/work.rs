//! The budget of work of one evaluation. Work is counted and never timed, so a replay fails the same records.
//!
//! A unit is roughly a nanosecond. Each node, function and search adds what it costs to a count of the thread, and
//! whatever can repeat checks that count.

use std::cell::Cell;

use rillway_record::DataError;

const MAX_UNITS: usize = 500_000_000;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    static IS_METERED: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub fn add(units: usize) {
    SPENT.set(SPENT.get().saturating_add(units));
}

/// Adds work, and fails if that uses up the budget of the current evaluation.
#[inline]
pub fn spend(units: usize) -> Result<(), DataError> {
    add(units);
    if SPENT.get() <= MAX_UNITS || !IS_METERED.get() { Ok(()) } else { Err(exceeded()) }
}

#[cold]
fn exceeded() -> DataError {
    DataError::new("it takes more work than one record may, about half a second's")
}

/// Restores [`IS_METERED`], also after a panic.
struct Metering(bool);

impl Drop for Metering {
    #[inline]
    fn drop(&mut self) {
        IS_METERED.set(self.0);
    }
}

/// Runs `work`, whose expressions share one budget. An overrun fails it, even if `try` has hidden the error.
#[inline]
pub fn with_one_budget<T>(work: impl FnOnce() -> Result<T, DataError>) -> Result<T, DataError> {
    let outer = Metering(IS_METERED.replace(true));
    if !outer.0 {
        SPENT.set(0);
    }
    let result = work()?;
    spend(0).map(|()| result)
}

/// The work of the current evaluation, or else of the last one.
pub fn spent() -> usize {
    SPENT.get()
}
