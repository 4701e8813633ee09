//! Reads and changes the counts in an aggregate's state, and words what can go wrong with them.

use rillway_record::{DataError, Value};

#[cold]
pub fn damaged() -> DataError {
    DataError::new("the aggregation's state is damaged, or was written for other fields")
}

#[cold]
pub fn never_added() -> DataError {
    DataError::new("cannot subtract a value that was never added")
}

/// Reads a slot that counts something.
pub fn count(slot: &Value) -> Result<i64, DataError> {
    if let Value::Int(count @ 0..) = slot { Ok(*count) } else { Err(damaged()) }
}

pub fn adjust(count: i64, by: i64) -> Result<i64, DataError> {
    match count.checked_add(by) {
        Some(count @ 0..) => Ok(count),
        Some(_) => Err(never_added()),
        None => Err(damaged()),
    }
}
