//! Reads a field of a value, as `.` and `[]` do.

use std::borrow::Cow::{self, Borrowed};

use rillway_record::{DataError, Value};

use crate::error::{excerpt, expected};
use crate::work;

#[inline]
pub fn field<'a>(parent: &'a Value, name: &str) -> Result<Cow<'a, Value>, DataError> {
    match parent {
        Value::Object(object) => object.get(name).inspect(|found| {
            // A field that was not read ahead is searched for in the object's text.
            if let (Cow::Owned(_), Some(text)) = (found, object.json()) {
                work::add(text.len());
            }
        }),
        Value::Null => Ok(Borrowed(parent)),
        other => Err(expected(&format!("an object with the field `{}`", excerpt(name)), other)),
    }
}
