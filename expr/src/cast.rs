//! CAST, and the text of a value.

use std::fmt::Write;

use compact_str::{ToCompactString, format_compact};
use rillway_record::{DataError, Decimal, Text, Value, did_you_mean, json};

use crate::arithmetic::whole;
use crate::calendar;
use crate::error::excerpt;
use crate::limits::check_text;

#[derive(Clone, Copy)]
pub enum Type {
    Boolean,
    Integer { bits: u32 },
    Double,
    Decimal { width: u32, scale: u32 },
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
    (&["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "DATETIME"], Type::Timestamp),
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
        let sizes: Result<Vec<u32>, _> =
            sizes.trim_end_matches(')').split_terminator(',').map(|size| size.trim().parse()).collect();
        match (found, sizes.as_deref()) {
            (_, Ok([])) | (Self::Text, Ok([_])) => Ok(found),
            (Self::Decimal { .. }, Ok(&[width @ 1..=38])) => Ok(Self::Decimal { width, scale: 0 }),
            (Self::Decimal { .. }, Ok(&[width @ 1..=38, scale])) if scale <= width => {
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
            (Self::Decimal { width, scale }, _) => decimal(value, width, scale)
                .map(Value::Decimal)
                .ok_or_else(|| unfit(&format!("DECIMAL({width}, {scale})"))),
            (Self::Text, _) => {
                let mut text = Text::default();
                append_text(value, &mut text)?;
                Ok(text.into())
            }
            (Self::Bytes, Value::Bytes(_)) => Ok(value.clone()),
            (Self::Bytes, Value::Text(text)) => Ok(Value::Bytes(text.as_bytes().into())),
            (Self::Bytes, _) => Err(unfit("bytes")),
            (Self::Date, _) => calendar::date_value(calendar::nanos(value)?),
            (Self::Timestamp, _) => calendar::timestamp_value(calendar::nanos(value)?),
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
    match value.plain() {
        Value::Int(integer) => Some(*integer),
        Value::Float(number) => whole(number.round_ties_even()).ok(),
        Value::Text(text) if let Ok(integer) = text.parse() => Some(integer),
        _ => decimal(value, Decimal::MAX_DIGITS, 0)?.units().try_into().ok(),
    }
}

/// A half is rounded away from zero.
fn decimal(value: &Value, width: u32, scale: u32) -> Option<Decimal> {
    let round = |digits: &str| Decimal::parse_rounded(digits, scale);
    let rounded = match value {
        Value::Bool(flag) => Decimal::new((*flag).into(), 0),
        Value::Text(text) => round(text.trim_ascii()),
        Value::Verbatim(verbatim) => match verbatim.decimal_digits() {
            Some(digits) => round(digits),
            None => decimal(verbatim.value(), width, scale),
        },
        Value::Float(number) => match (number * 10f64.powi(scale as i32)).round() {
            units if units.abs() < 1e15 => Decimal::new(units as i128, scale),
            // It has no digits that far down, and scaling it would invent some.
            _ => round(&number.to_compact_string()),
        },
        Value::Decimal(decimal) if decimal.scale() > scale => round(&decimal.to_text()),
        _ => Decimal::exactly(value),
    };
    rounded?.rescaled(scale).filter(|decimal| decimal.units().unsigned_abs() < 10u128.pow(width))
}

fn double(value: &Value) -> Option<f64> {
    // Only the words for infinity may give it: digits that are too large are an overflow.
    let parse = |text: &str| {
        text.parse().ok().filter(|number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
    };
    match value {
        Value::Bool(flag) => Some(u8::from(*flag).into()),
        Value::Text(text) => parse(text.trim_ascii()),
        number => number.to_float(),
    }
}

/// Appends what `CAST(value AS VARCHAR)` gives; nothing for NULL.
pub fn append_text(value: &Value, out: &mut Text) -> Result<(), DataError> {
    match value {
        Value::Null => {}
        Value::Text(text) => out.push_str(text),
        Value::Int(integer) => out.push_str(itoa::Buffer::new().format(*integer)),
        Value::Float(number) => out.push_str(&float_text(*number)),
        Value::Decimal(decimal) => out.push_str(&decimal.to_text()),
        Value::Verbatim(verbatim) if verbatim.decimal_digits().is_none() => append_text(verbatim.value(), out)?,
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => out.push_str(text),
            Err(_) => return Err(DataError::new("the bytes are not UTF-8 text; use hex or base64")),
        },
        Value::Timestamp(_) | Value::FineTimestamp(..) => {
            let time = calendar::civil(calendar::nanos(value)?)?;
            write!(out, "{}", time.strftime("%Y-%m-%d %H:%M:%S%.f")).map_err(DataError::new)?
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
