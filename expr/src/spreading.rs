//! A NULL that makes all around it NULL, as an exception does in ksqlDB: even `IFNULL(x + 1, 0)`.

use std::borrow::Cow;
use std::cell::Cell;

use rillway_record::{DataError, Value};

type Evaluated<'a> = Result<Cow<'a, Value>, DataError>;

thread_local! {
    /// For now, no NULL spreads.
    static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) };
}

/// The error that carries the NULL outwards.
fn absent() -> DataError {
    DataError::new("a value that is required is NULL")
}

#[inline]
pub fn require(value: Cow<'_, Value>) -> Evaluated<'_> {
    if value.is_null() && !IS_SUSPENDED.get() { Err(absent()) } else { Ok(value) }
}

/// Gives NULL if one has spread this far, unless `check` then fails.
#[inline]
pub fn stop(outcome: Evaluated<'_>, check: impl FnOnce() -> Result<(), DataError>) -> Evaluated<'_> {
    outcome.or_else(|error| if error == absent() { check().map(|()| Cow::Owned(Value::Null)) } else { Err(error) })
}

/// Fails if the NULL has hidden a result, which `evaluate` gives when none spreads. To hide false does no harm.
#[cold]
pub fn check<'a>(evaluate: impl FnOnce() -> Evaluated<'a>) -> Result<(), DataError> {
    /// Lets NULLs spread again, also after a panic.
    struct Suspension;

    impl Drop for Suspension {
        fn drop(&mut self) {
            IS_SUSPENDED.set(false);
        }
    }
    let _suspension = Suspension;
    IS_SUSPENDED.set(true);
    match &*evaluate()? {
        Value::Null | Value::Bool(false) => Ok(()),
        hidden => Err(DataError::new(format_args!(
            "an operand of arithmetic or logic is NULL, so ksqlDB gives NULL in place of {}; \
             put IFNULL around that operand, or test it with IS NULL first",
            hidden.describe()
        ))),
    }
}
