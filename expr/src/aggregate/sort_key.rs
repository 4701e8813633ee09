//! Bytes that sort as SQL sorts values, so that a store can keep an aggregate's values in order.
//!
//! The canonical form of keys will not do: it sorts an object's fields by name, and long numbers as text.
//! No sort key is a prefix of another, so inverting its bytes reverses the order.

use rillway_record::{DataError, Decimal, MAX_NESTING, Value, key, time};

use crate::compare::digits;

const END: u8 = 0;
/// NULL sorts last inside a list or an object.
const NULL: u8 = 7;
const TYPES: [&str; 6] = ["booleans", "numbers", "text", "times", "lists", "objects"];

/// One term of an `ORDER BY`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Direction {
    pub descends: bool,
    pub nulls_first: bool,
}

impl Direction {
    pub fn reversed(self) -> Self {
        Self { descends: !self.descends, nulls_first: !self.nulls_first }
    }

    pub fn write(self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        let start = out.len();
        if value.is_null() {
            out.push(if self.nulls_first { 0 } else { u8::MAX });
        } else {
            write_nested(value, out, 0)?;
            if self.descends {
                invert(&mut out[start..]);
            }
        }
        Ok(())
    }
}

pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// A number for each type whose values sort among each other, and 0 for NULL.
pub fn type_of(value: &Value) -> u8 {
    match value.unwindowed().plain() {
        Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Text(_) | Value::Bytes(_) => 3,
        Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) => 4,
        Value::List(_) => 5,
        Value::Object(_) => 6,
        _ => 2,
    }
}

/// The [type](type_of) of each term that an aggregate sorts by, a byte each. Sort keys put any two types in some
/// order, where comparing them is an error, so this is checked first.
#[derive(Clone, Copy, Default)]
pub struct Types(pub [u8; Self::MOST_TERMS]);

impl Types {
    pub const MOST_TERMS: usize = 8;

    pub fn of<'a>(terms: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut types = Self::default();
        types.0.iter_mut().zip(terms).for_each(|(own, term)| *own = type_of(term));
        types
    }

    pub fn read(slot: &Value) -> Self {
        if let Value::Int(packed) = slot { Self(packed.to_le_bytes()) } else { Self::default() }
    }

    /// Adds these types to those in `slot`.
    pub fn check_into(self, slot: &mut Value) -> Result<(), DataError> {
        let mut known = Self::read(slot);
        for (known, new) in known.0.iter_mut().zip(self.0).filter(|(_, new)| *new != 0) {
            if *known != 0 && *known != new {
                let [new, known] = [new, *known].map(|it| TYPES.get(usize::from(it) - 1).unwrap_or(&"values"));
                return Err(DataError::new(format_args!(
                    "cannot compare {new} with the {known} so far; convert one of them with CAST"
                )));
            }
            *known = new;
        }
        *slot = Value::Int(i64::from_le_bytes(known.0));
        Ok(())
    }
}

/// The one value that stands for all those equal to `value`. A number with a fraction stays exact.
pub fn representative(value: &Value) -> Result<Value, DataError> {
    Ok(match key::canonical(value.clone())? {
        Value::Float(number) if let Some(exact) = Decimal::of_float(number) => exact.into(),
        other => other,
    })
}

fn write_nested(value: &Value, out: &mut Vec<u8>, depth: usize) -> Result<(), DataError> {
    if depth > MAX_NESTING {
        return Err(DataError::new(format_args!("nested more than {MAX_NESTING} levels deep")));
    }
    out.push(if value.is_null() { NULL } else { type_of(value) });
    match value.unwindowed().plain() {
        Value::Null => {}
        Value::Bool(flag) => out.push(u8::from(*flag)),
        Value::Text(text) => write_terminated(text.as_bytes(), out),
        Value::Bytes(bytes) => write_terminated(bytes, out),
        instant @ (Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_)) => {
            out.extend_from_slice(&(time::exact_time(instant)? ^ i128::MIN).to_be_bytes());
        }
        Value::List(items) => {
            items.iter().try_for_each(|item| write_nested(item, out, depth + 1))?;
            out.push(END);
        }
        Value::Object(object) => {
            for (name, field) in object.entries()? {
                out.push(END + 1);
                write_terminated(name.as_bytes(), out);
                write_nested(&field, out, depth + 1)?;
            }
            out.push(END);
        }
        Value::Float(number) if !number.is_finite() => out.push(match *number {
            f64::NEG_INFINITY => 0,
            f64::INFINITY => 4,
            _ => 5,
        }),
        Value::Int(integer) => write_number(itoa::Buffer::new().format(*integer), out),
        _ => write_number(&digits(value.unwindowed()), out),
    }
    Ok(())
}

fn write_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    for (index, part) in bytes.split(|byte| *byte == 0).enumerate() {
        out.extend_from_slice(if index > 0 { &[0, 1] } else { &[] });
        out.extend_from_slice(part);
    }
    out.extend_from_slice(&[0, END]);
}

/// Writes the sign, the number of digits before the point, and the digits without the zeros at their end.
fn write_number(text: &str, out: &mut Vec<u8>) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    if whole.is_empty() && fraction.is_empty() {
        return out.push(2);
    }
    let is_negative = unsigned.len() < text.len();
    out.push(if is_negative { 1 } else { 3 });
    let start = out.len();
    match u8::try_from(whole.len()) {
        Ok(length) if length < u8::MAX => out.push(length),
        _ => out.extend([u8::MAX].into_iter().chain((whole.len() as u32).to_be_bytes())),
    }
    out.extend_from_slice(if fraction.is_empty() { whole.trim_end_matches('0') } else { whole }.as_bytes());
    out.extend_from_slice(fraction.as_bytes());
    out.push(END);
    if is_negative {
        invert(&mut out[start..]);
    }
}
