//! Packs a record into a row, for operators that hold records back. The key is in the row's key, not in the row.

use rillway_record::{DataError, Headers, Reader, Record, Value};
use rillway_state::Row;

pub(super) fn pack(record: &Record) -> Row {
    let mut headers = Vec::new();
    if !record.headers.is_empty() {
        record.headers.write(&mut headers);
    }
    let headers = if headers.is_empty() { Value::Null } else { Value::Bytes(headers.into()) };
    Row::new(vec![record.value.clone(), headers], record.timestamp).spelled(&record.key, None)
}

pub(super) fn unpack(key: Value, row: &Row) -> Result<Record, DataError> {
    let (value, headers) = match parts(&row.value)? {
        [value, Value::Bytes(headers)] => (value.clone(), Headers::read(&mut Reader(headers))?),
        [value, _] => (value.clone(), Headers::default()),
    };
    Ok(Record { key: row.spelling.apply(key)?, value, timestamp: row.timestamp, headers })
}

/// The items of a list that an operator wrote for itself.
pub(super) fn parts<const N: usize>(list: &Value) -> Result<&[Value; N], DataError> {
    let Value::List(items) = list else { return Err(Reader::damaged()) };
    items.as_array().ok_or_else(Reader::damaged)
}
