//! Makes a value fit for JSON, where showing it matters more than the type of one number.

use rillway_record::{DataError, Object, Value};

/// The value with each infinity and NaN as text.
pub(crate) fn finite(value: &Value) -> Result<Value, DataError> {
    Ok(match value {
        Value::Float(number) if !number.is_finite() => number.to_string().into(),
        Value::List(items) => items.iter().map(finite).collect::<Result<Vec<_>, _>>()?.into(),
        Value::Object(object) => {
            let fields = object.entries()?.into_iter().map(|(name, field)| Ok((name, finite(&field)?)));
            fields.collect::<Result<Object, DataError>>()?.into()
        }
        other => other.clone(),
    })
}
