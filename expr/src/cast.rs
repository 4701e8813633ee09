//! CAST, and the text of a value.

use std::fmt::Write;

use compact_str::{ToCompactString, format_compact};
use rillway_record::time::MILLIS_PER_DAY;
use rillway_record::{DataError, Text, Value, did_you_mean, json};

use crate::arithmetic::{finite, whole};
use crate::calendar;
use crate::error::excerpt;
use crate::limits::check_text;

#[derive(Clone, Copy)]
pub enum Type {
    Boolean,
    Integer { bits: u32 },
    Double,
    Decimal { width: i32, scale: i32 },
    Text,
    Bytes,
    Date,
    Timestamp,
}

const NAMES: &[(&[&str], Type)] = &[
    (&["BOOLEAN", "BOOL"], Type::Boolean),
    (&["TINYINT"], Type::Integer { bits: 8 }),
    (&["SMALLINT"], Type::Integer { bits: 16 }),
    (&["INTEGER", "INT", "INT4"], Type::Integer { bits: 32 }),
    (&["BIGINT", "LONG", "INT8"], Type::Integer { bits: 64 }),
    (&["DOUBLE", "DOUBLE PRECISION", "FLOAT", "FLOAT8", "REAL"], Type::Double),
    (&["DECIMAL", "NUMERIC"], Type::Decimal { width: 18, scale: 3 }),
    (&["VARCHAR", "TEXT", "STRING"], Type::Text),
    (&["BLOB", "BYTEA"], Type::Bytes),
    (&["DATE"], Type::Date),
    (&["TIMESTAMP", "TIMESTAMPTZ", "DATETIME"], Type::Timestamp),
];

impl Type {
    /// Reads a type such as `int` or `DECIMAL(10, 2)`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_uppercase();
        let (name, sizes) = text.split_once('(').unwrap_or((&text, ""));
        let Some(&(_, found)) = NAMES.iter().find(|(names, _)| names.contains(&name)) else {
            let known = NAMES.iter().flat_map(|(names, _)| names.iter().copied());
            return Err(format!("unknown type `{}`{}", excerpt(name), did_you_mean(name, known)));
        };
        let sizes: Result<Vec<i32>, _> =
            sizes.trim_end_matches(')').split_terminator(',').map(|size| size.trim().parse()).collect();
        match (found, sizes.as_deref()) {
            (_, Ok([])) | (Self::Text, Ok([_])) => Ok(found),
            (Self::Decimal { .. }, Ok(&[width @ 1..=38])) => Ok(Self::Decimal { width, scale: 0 }),
            (Self::Decimal { .. }, Ok(&[width @ 1..=38, scale])) if (0..=width).contains(&scale) => {
                Ok(Self::Decimal { width, scale })
            }
            _ => Err(format!("`{}` is not a valid size for {name}", excerpt(&text))),
        }
    }

    pub fn cast(self, value: &Value) -> Result<Value, DataError> {
        let unfit = |name: &str| DataError::new(format_args!("cannot convert {} to {name}", value.describe()));
        match (self, value) {
            (_, Value::Null) => Ok(Value::Null),
            (Self::Boolean, _) => boolean(value).map(Value::Bool).ok_or_else(|| unfit("a boolean")),
            (Self::Integer { bits }, _) => integer(value)
                .filter(|integer| matches!(integer >> (bits - 1), 0 | -1))
                .map(Value::Int)
                .ok_or_else(|| unfit(&format!("a {bits}-bit integer"))),
            (Self::Double, _) => double(value).map(Value::Float).ok_or_else(|| unfit("a number")),
            (Self::Decimal { width, scale }, _) => {
                let scaled = double(value).map(|number| (number * 10f64.powi(scale)).round());
                let scaled = scaled.filter(|scaled| scaled.abs() < 10f64.powi(width));
                let scaled = scaled.ok_or_else(|| unfit(&format!("DECIMAL({width}, {scale})")))?;
                if let Value::Int(_) = value { Ok(value.clone()) } else { finite(scaled / 10f64.powi(scale)) }
            }
            (Self::Text, _) => {
                let mut text = Text::default();
                append_text(value, &mut text)?;
                Ok(text.into())
            }
            (Self::Bytes, Value::Bytes(_)) => Ok(value.clone()),
            (Self::Bytes, Value::Text(text)) => Ok(Value::Bytes(text.as_bytes().into())),
            (Self::Bytes, _) => Err(unfit("bytes")),
            (Self::Date, _) => {
                let days = calendar::millis(value)?.div_euclid(MILLIS_PER_DAY);
                days.try_into().map(Value::Date).map_err(|_| unfit("a date"))
            }
            (Self::Timestamp, _) => calendar::millis(value).map(Value::Timestamp),
        }
    }
}

fn boolean(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::Text(text) => {
            let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
            let (yes, no) = (among(["true", "t", "yes", "y", "1"]), among(["false", "f", "no", "n", "0"]));
            (yes || no).then_some(yes)
        }
        _ => double(value).map(|number| number != 0.0),
    }
}

fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Bool(flag) => Some((*flag).into()),
        Value::Int(integer) => Some(*integer),
        Value::Float(number) => whole(number.round_ties_even()).ok(),
        Value::Text(text) if text.contains(['e', 'E']) => whole(double(value)?.round()).ok(),
        // Digit by digit, since a float would change a long integer.
        Value::Text(text) => {
            let text = text.trim_ascii();
            let (units, fraction) = text.split_once('.').unwrap_or((text, ""));
            fraction.bytes().all(|digit| digit.is_ascii_digit()).then_some(())?;
            let units = if matches!(units, "" | "-" | "+") && !fraction.is_empty() { 0 } else { units.parse().ok()? };
            let away = if text.starts_with('-') { -1 } else { 1 };
            i64::checked_add(units, if fraction >= "5" { away } else { 0 })
        }
        _ => None,
    }
}

fn double(value: &Value) -> Option<f64> {
    // Only the words for infinity may give it: digits that are too large are an overflow.
    let parse = |text: &str| {
        text.parse().ok().filter(|number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
    };
    match value {
        Value::Bool(flag) => Some(u8::from(*flag).into()),
        Value::Int(integer) => Some(*integer as f64),
        Value::Float(number) => Some(*number),
        Value::BigInt(digits) => parse(digits),
        Value::Text(text) => parse(text.trim_ascii()),
        _ => None,
    }
}

/// Appends what `CAST(value AS VARCHAR)` gives; nothing for NULL.
pub fn append_text(value: &Value, out: &mut Text) -> Result<(), DataError> {
    match value {
        Value::Null => {}
        Value::Text(text) => out.push_str(text),
        Value::Int(integer) => out.push_str(itoa::Buffer::new().format(*integer)),
        Value::Float(number) => out.push_str(&float_text(*number)),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => out.push_str(text),
            Err(_) => return Err(DataError::new("the bytes are not UTF-8 text; use hex or base64")),
        },
        Value::Timestamp(millis) => {
            write!(out, "{}", calendar::civil(*millis)?.strftime("%Y-%m-%d %H:%M:%S%.f")).map_err(DataError::new)?
        }
        Value::Bool(_) | Value::Date(_) => out.push_str(&value.to_compact_string()),
        _ => out.push_str(&json::to_string(value)?),
    }
    check_text(out.len())
}

/// The shortest digits that read back, with DuckDB's spelling of the exponent.
fn float_text(number: f64) -> Text {
    let text = format_compact!("{number:?}");
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format_compact!("{digits}e-{exponent:0>2}"),
            None => format_compact!("{digits}e+{exponent}"),
        },
        None => text.to_ascii_lowercase(),
    }
}
