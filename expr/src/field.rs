//! Reads a field of a value, as `.` and `[]` do.

use std::borrow::Cow::{self, Borrowed};

use rillway_record::{DataError, Value};

use crate::error::{excerpt, expected};

#[inline]
pub fn field<'a>(parent: &'a Value, name: &str) -> Result<Cow<'a, Value>, DataError> {
    match parent {
        Value::Object(object) => object.get(name),
        Value::Null => Ok(Borrowed(parent)),
        other => Err(expected(&format!("an object with the field `{}`", excerpt(name)), other)),
    }
}
