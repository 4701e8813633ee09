use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::skim::plain_length;
use crate::compact::nested;
use crate::object::Contents;
use crate::{DataError, Value};

/// Appends `value` as JSON. Bytes that are not UTF-8 become `{"base64": "..."}`.
pub fn write(value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
    write_nested(value, out, 0)
}

pub fn to_string(value: &Value) -> Result<String, DataError> {
    let mut out = Vec::new();
    write(value, &mut out)?;
    String::from_utf8(out).map_err(DataError::new)
}

/// As [`to_string`], but without the white space of objects that have kept their text.
pub fn compact(value: &Value) -> Result<String, DataError> {
    let (mut text, mut is_quoted, mut is_escaped) = (to_string(value)?, false, false);
    text.retain(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    });
    Ok(text)
}

fn scalar(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) -> Result<(), DataError> {
    serde_json::to_writer(out, value).map_err(DataError::new)
}

#[inline]
fn string(text: &str, out: &mut Vec<u8>) -> Result<(), DataError> {
    if plain_length(text.as_bytes()) < text.len() {
        return scalar(text, out);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
    Ok(())
}

fn write_nested(value: &Value, out: &mut Vec<u8>, depth: usize) -> Result<(), DataError> {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(flag) => scalar(flag, out)?,
        Value::Int(integer) => scalar(integer, out)?,
        Value::Float(number) if number.is_finite() => scalar(number, out)?,
        Value::Float(number) => return Err(DataError::new(format_args!("JSON cannot hold the number {number}"))),
        Value::BigInt(digits) => out.extend_from_slice(digits.as_bytes()),
        Value::Text(text) => string(text, out)?,
        Value::Decimal(decimal) => out.extend_from_slice(decimal.to_text().as_bytes()),
        Value::Verbatim(verbatim) => out.extend_from_slice(verbatim.text().as_bytes()),
        Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) => scalar(&value.to_string(), out)?,
        Value::Bytes(bytes) => match std::str::from_utf8(bytes) {
            Ok(text) => scalar(text, out)?,
            Err(_) => scalar(&serde_json::json!({"base64": BASE64_STANDARD.encode(bytes)}), out)?,
        },
        Value::List(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_nested(item, out, nested(depth)?)?;
            }
            out.push(b']');
        }
        Value::Object(object) => match object.contents()? {
            Contents::Json(text) => out.extend_from_slice(text.as_bytes()),
            Contents::Built(names, values) => {
                out.push(b'{');
                for (index, (name, field)) in names.iter().zip(values).enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    string(name, out)?;
                    out.push(b':');
                    write_nested(field, out, nested(depth)?)?;
                }
                out.push(b'}');
            }
        },
        Value::Windowed(windowed) => {
            out.extend_from_slice(b"{\"key\":");
            write_nested(&windowed.key, out, nested(depth)?)?;
            out.extend_from_slice(b",\"window\":");
            scalar(&windowed.window, out)?;
            out.push(b'}');
        }
    }
    Ok(())
}
