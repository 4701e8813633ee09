//! How one key is found again after a trip through a topic's format.

use rillway_record::{DataError, Format, Value, json, key, key_hash};

/// `key` as a topic in this format would hold it, if it can: `42` for `"42"`, or the reverse.
pub(crate) fn fit_key(format: &Format, key: &Value) -> Option<Value> {
    match key {
        Value::Windowed(windowed) => {
            Some(Value::windowed(fit_key(format, &windowed.key)?, windowed.window, windowed.kind))
        }
        _ => format.coerce(key.clone()).ok().or_else(|| format.coerce(respelt(key)?).ok()),
    }
}

/// The key of the other type that has the same text, and so the same partition: `"42"` for `42`, or the reverse.
pub(crate) fn respelt(key: &Value) -> Option<Value> {
    match key.plain() {
        Value::Null => None,
        Value::Windowed(windowed) => Some(Value::windowed(respelt(&windowed.key)?, windowed.window, windowed.kind)),
        Value::Text(text) if text.starts_with(|c: char| c.is_ascii_digit() || "-[{tf".contains(c)) => {
            let parsed = key::canonical(json::parse(text).ok()?).ok()?;
            (json::to_string(&parsed).ok()? == text.as_str()).then_some(parsed)
        }
        Value::Text(_) => None,
        _ => Format::String.coerce(key.clone()).ok(),
    }
}

/// The hash of `key` as a topic in this format would hold it.
#[inline]
pub(crate) fn hash_as(format: &Format, key: &Value, scratch: &mut Vec<u8>) -> Result<u32, DataError> {
    if let (Format::String, Value::Text(text)) = (format, key) {
        return Ok(key_hash(text.as_bytes()));
    }
    if let Format::Schema(_) = format {
        // The planner never assumes where keys with a schema lie, so any hash will do that is the same everywhere.
        return Ok(key_hash(&key::encode(key)?));
    }
    // A key that the format cannot hold meets no row of the other input, wherever it goes.
    Ok(match fit_key(format, key).and_then(|key| format.encode(&key, scratch).ok()?.map(key_hash)) {
        Some(hash) => hash,
        None if let Value::Bytes(bytes) = key => key_hash(bytes),
        None => key_hash(&key::encode(key)?),
    })
}
