//! The canonical key encoding: equal keys are equal bytes, whatever format they arrived in.
//!
//! Keys of one type sort as their values do, and no key is a prefix of another, so stores can
//! append to them. Integers and floats count as one type. Integers beyond 64 bits sort as their text.
//! A decimal is the integer or float with the same digits; one that has too many sorts as its text.

use crate::compact::nested;
pub use crate::key_bytes::KeyBytes;
use crate::{DataError, Decimal, Object, Reader, Text, Value, Window, WindowKind, json};

const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const NUMBER: u8 = 4;
const BIG_INT: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const TIMESTAMP: u8 = 8;
const DATE: u8 = 9;
const LIST: u8 = 10;
const OBJECT: u8 = 11;
const TIME_WINDOWED: u8 = 12;
const SESSION_WINDOWED: u8 = 13;
const DECIMAL: u8 = 14;

/// Follows a zero that is part of the text, and sorts above the zero that ends it.
const ESCAPED: u8 = 1;

/// A number is the nearest integer at or below it, if there is one, and then one of these. Its bits
/// follow unless it is whole.
const BELOW: u8 = 0;
const WHOLE: u8 = 1;
const ABOVE: u8 = 2;

const SIGN: u64 = 1 << 63;

#[inline]
pub fn encode(key: &Value) -> Result<KeyBytes, DataError> {
    let mut out = KeyBytes::new();
    write(key, &mut out)?;
    Ok(out)
}

#[inline]
pub fn write(key: &Value, out: &mut KeyBytes) -> Result<(), DataError> {
    write_nested(key, out, 0)
}

/// Reads one key, and leaves `input` at what follows it.
pub fn read(input: &mut Reader<'_>) -> Result<Value, DataError> {
    read_nested(input, 0)
}

/// The one spelling of all keys equal to `key`.
#[inline]
pub fn canonical(key: Value) -> Result<Value, DataError> {
    if is_canonical(&key) { Ok(key) } else { read(&mut Reader(&encode(&key)?)) }
}

/// Whether [`read`] is sure to give `key` back just as it is: with its types, its text and its order of fields.
#[inline]
pub fn is_canonical(key: &Value) -> bool {
    match key.unwindowed() {
        Value::Decimal(_) | Value::Object(_) | Value::Verbatim(_) => false,
        Value::Float(number) => number.fract() != 0.0,
        Value::List(items) => items.iter().all(|item| !matches!(item, Value::List(_)) && is_canonical(item)),
        _ => true,
    }
}

/// Eight bytes that sort as the integers do.
#[inline]
pub fn ordered(integer: i64) -> [u8; 8] {
    (integer as u64 ^ SIGN).to_be_bytes()
}

#[inline]
pub fn read_ordered(input: &mut Reader<'_>) -> Result<i64, DataError> {
    Ok((u64::from_be_bytes(input.array()?) ^ SIGN) as i64)
}

fn write_int(tag: u8, integer: i64, out: &mut KeyBytes) {
    out.extend_from_parts([&[tag][..], &ordered(integer)]);
}

fn write_terminated(tag: u8, mut bytes: &[u8], out: &mut KeyBytes) {
    let mut before = tag;
    while let Some(zero) = bytes.iter().position(|byte| *byte == 0) {
        out.extend_from_parts([&[before], &bytes[..=zero]]);
        (before, bytes) = (ESCAPED, &bytes[zero + 1..]);
    }
    out.extend_from_parts([&[before], bytes, &[0, END]]);
}

fn write_number(floor: i64, side: u8, out: &mut KeyBytes) {
    out.extend_from_parts([&[NUMBER][..], &ordered(floor), &[side]]);
}

fn write_timestamp(millis: i64, nanos: u32, out: &mut KeyBytes) {
    write_int(TIMESTAMP, millis, out);
    out.extend_from_slice(&nanos.to_be_bytes());
}

fn write_float(number: f64, out: &mut KeyBytes) {
    if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
        return write_number(number as i64, WHOLE, out);
    }
    // Every NaN is one key, above all other numbers.
    const NAN: u64 = 0x7ff8 << 48;
    let (floor, bits) = if number.is_nan() { (i64::MAX, NAN) } else { (number.floor() as i64, number.to_bits()) };
    write_number(floor, if number < i64::MIN as f64 { BELOW } else { ABOVE }, out);
    out.extend_from_slice(&if bits & SIGN == 0 { bits ^ SIGN } else { !bits }.to_be_bytes());
}

fn write_nested(key: &Value, out: &mut KeyBytes, depth: usize) -> Result<(), DataError> {
    match key {
        Value::Null => out.push(NULL),
        Value::Bool(flag) => out.push(if *flag { TRUE } else { FALSE }),
        Value::Int(integer) => write_number(*integer, WHOLE, out),
        Value::Float(number) => write_float(*number, out),
        Value::BigInt(digits) => write_terminated(BIG_INT, digits.as_bytes(), out),
        Value::Text(text) => write_terminated(TEXT, text.as_bytes(), out),
        Value::Bytes(bytes) => write_terminated(BYTES, bytes, out),
        Value::Decimal(decimal) => match decimal.as_other_number() {
            Some(number) => write_nested(&number, out, depth)?,
            None => write_terminated(DECIMAL, decimal.trimmed().to_string().as_bytes(), out),
        },
        // A decimal that is too long must not become one key with those that round as it does.
        Value::Verbatim(verbatim) if let Some(digits) = verbatim.decimal_digits() => {
            let digits = digits.trim_end_matches('0').trim_end_matches('.');
            match json::parse(digits)? {
                Value::Verbatim(_) if digits.contains('.') => write_terminated(DECIMAL, digits.as_bytes(), out),
                shorter => write_nested(&shorter, out, depth)?,
            }
        }
        Value::Verbatim(verbatim) => write_nested(verbatim.value(), out, depth)?,
        Value::Timestamp(millis) => write_timestamp(*millis, 0, out),
        Value::FineTimestamp(millis, nanos) => write_timestamp(*millis, *nanos, out),
        Value::Date(days) => write_int(DATE, (*days).into(), out),
        Value::List(items) => {
            let depth = nested(depth)?;
            out.push(LIST);
            items.iter().try_for_each(|item| write_nested(item, out, depth))?;
            out.push(END);
        }
        Value::Object(object) => {
            let depth = nested(depth)?;
            let mut entries = object.entries()?;
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            out.push(OBJECT);
            for (name, field) in &entries {
                write_terminated(TEXT, name.as_bytes(), out);
                write_nested(field, out, depth)?;
            }
            out.push(END);
        }
        Value::Windowed(windowed) => {
            let Window { start, end } = windowed.window;
            // In the order of Java's windowed keys, which decides the order of suppressed results.
            let (tag, bounds) = match windowed.kind {
                WindowKind::Time { .. } | WindowKind::Calendar(_) => (TIME_WINDOWED, [start, end]),
                WindowKind::Session => (SESSION_WINDOWED, [end, start]),
            };
            out.push(tag);
            write_nested(&windowed.key, out, nested(depth)?)?;
            bounds.into_iter().for_each(|bound| out.extend_from_slice(&ordered(bound)));
        }
    }
    Ok(())
}

fn read_terminated(input: &mut Reader<'_>) -> Result<KeyBytes, DataError> {
    let mut bytes = KeyBytes::new();
    loop {
        let zero = memchr::memchr(0, input.0).ok_or_else(Reader::damaged)?;
        bytes.extend_from_slice(&input.0[..zero]);
        input.0 = &input.0[zero + 1..];
        match input.byte()? {
            END => return Ok(bytes),
            ESCAPED => bytes.push(0),
            _ => return Err(Reader::damaged()),
        }
    }
}

fn read_text(input: &mut Reader<'_>) -> Result<Text, DataError> {
    Text::from_utf8(read_terminated(input)?).map_err(|_| Reader::damaged())
}

fn read_nested(input: &mut Reader<'_>, depth: usize) -> Result<Value, DataError> {
    Ok(match input.byte()? {
        NULL => Value::Null,
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        NUMBER => match (read_ordered(input)?, input.byte()?) {
            (integer, WHOLE) => Value::Int(integer),
            (_, BELOW | ABOVE) => {
                let bits = u64::from_be_bytes(input.array()?);
                Value::Float(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
            }
            _ => return Err(Reader::damaged()),
        },
        BIG_INT => Value::BigInt(read_text(input)?.as_str().into()),
        TEXT => Value::Text(read_text(input)?),
        BYTES => Value::Bytes(read_terminated(input)?[..].into()),
        DECIMAL => {
            let digits = read_text(input)?;
            let too_long = || json::parse(&digits).ok().filter(Value::is_number);
            Decimal::parse(&digits).map(Value::from).or_else(too_long).ok_or_else(Reader::damaged)?
        }
        TIMESTAMP => match (read_ordered(input)?, u32::from_be_bytes(input.array()?)) {
            (millis, 0) => Value::Timestamp(millis),
            (millis, nanos @ ..1_000_000) => Value::FineTimestamp(millis, nanos),
            _ => return Err(Reader::damaged()),
        },
        DATE => Value::Date(read_ordered(input)?.try_into().map_err(|_| Reader::damaged())?),
        LIST => {
            let mut items = Vec::new();
            while input.0.first() != Some(&END) {
                items.push(read_nested(input, nested(depth)?)?);
            }
            input.byte()?;
            items.into()
        }
        OBJECT => {
            let mut entries = Vec::new();
            while input.byte()? != END {
                entries.push((read_text(input)?, read_nested(input, nested(depth)?)?));
            }
            Object::from_iter(entries).into()
        }
        tag @ (TIME_WINDOWED | SESSION_WINDOWED) => {
            let key = read_nested(input, nested(depth)?)?;
            let (first, second) = (read_ordered(input)?, read_ordered(input)?);
            let session = tag == SESSION_WINDOWED;
            let window =
                if session { Window { start: second, end: first } } else { Window { start: first, end: second } };
            Value::windowed(key, window, window.kind(session))
        }
        _ => return Err(Reader::damaged()),
    })
}
