//! Makes a value one of a declared type, and spells such a value for JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use rillway_record::time::MILLIS_PER_DAY;
use rillway_record::{
    DataError, Decimal, FieldNames, Object, SharedNames, Text, Value, java_double, json, null_fields,
};

use crate::types::Type;
use crate::values::unfit;

/// A [`Type`] that is ready to read records.
#[derive(Clone)]
pub(super) enum Reader {
    Scalar(Type),
    Array(Box<Reader>),
    Map(Box<Reader>),
    Struct(SharedNames, Vec<Reader>),
}

impl Reader {
    pub fn new(of: &Type) -> Self {
        match of {
            Type::Array(item) => Self::Array(Self::new(item).into()),
            Type::Map(value) => Self::Map(Self::new(value).into()),
            Type::Struct(fields) => Self::Struct(
                FieldNames::from_iter(fields.iter().map(|field| Text::from(&field.name))).into(),
                fields.iter().map(|field| Self::new(&field.of)).collect(),
            ),
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    /// Reads JSON text. Of an object, only the declared fields are decoded, in one pass, and none that `skips` marks.
    pub fn read_json(&self, text: &str, skips: &[bool]) -> Result<Value, DataError> {
        let Self::Struct(names, fields) = self else { return self.conform(json::parse(text)?) };
        if !text.starts_with('{') {
            return self.conform(json::parse(text)?);
        }
        let mut found = Vec::new();
        let mut few = [None; 16];
        let found: &mut [Option<(&str, bool)>] = match few.get_mut(..fields.len()) {
            Some(few) => few,
            None => {
                found.resize(fields.len(), None);
                &mut found
            }
        };
        json::scan(
            text,
            |name| place_of(names, name),
            |(slot, is_exact), text| {
                if is_exact || !matches!(found[slot], Some((_, true))) {
                    found[slot] = Some((text, is_exact));
                }
            },
        )?;
        let mut values = null_fields(fields.len());
        for (slot, (field, found)) in fields.iter().zip(found).enumerate() {
            let Some((text, _)) = found.filter(|_| skips.get(slot) != Some(&true)) else { continue };
            values[slot] = match field {
                Self::Scalar(Type::BigInt) if let Ok(integer) = text.parse() => Ok(Value::Int(integer)),
                Self::Struct(..) => field.read_json(text, &[]),
                _ => json::scanned(text).and_then(|value| field.conform(value)),
            }
            .map_err(|error| in_field(error, &names[slot]))?;
        }
        Ok(Object::of_values(names.local(), values).into())
    }

    pub fn conform(&self, value: Value) -> Result<Value, DataError> {
        match (self, value.plain()) {
            (_, Value::Null) => Ok(Value::Null),
            (Self::Scalar(of), _) => scalar(of, value),
            (Self::Array(item), Value::List(items)) => {
                items.iter().map(|it| item.conform(it.clone())).collect::<Result<_, _>>().map(Value::List)
            }
            (Self::Map(item), Value::Object(object)) => {
                let entry = |(name, value)| Ok((name, item.conform(value)?));
                object.entries()?.into_iter().map(entry).collect::<Result<Object, DataError>>().map(Value::from)
            }
            // Kafka Connect writes a map as a list of entries.
            (Self::Map(item), Value::List(entries)) => {
                let entry = |entry: &Value| match entry {
                    Value::Object(entry) => {
                        Ok((entry.get("key")?.to_string(), item.conform(entry.get("value")?.into_owned())?))
                    }
                    _ => Err(unfit(&value, "a map")),
                };
                entries.iter().map(entry).collect::<Result<Object, DataError>>().map(Value::from)
            }
            (Self::Struct(names, fields), Value::Object(object)) => object.with_fields(|given, values| {
                let mut conformed = null_fields(fields.len());
                for exact in [false, true] {
                    for (name, value) in given.iter().zip(values) {
                        if let Some((slot, _)) = place_of(names, name).filter(|(_, is_exact)| *is_exact == exact) {
                            conformed[slot] = fields[slot].conform(value.clone()).map_err(|it| in_field(it, name))?;
                        }
                    }
                }
                Ok(Object::of_values(names.local(), conformed).into())
            }),
            (Self::Array(_), _) => Err(unfit(&value, "an array")),
            (Self::Map(_), _) => Err(unfit(&value, "a map")),
            (Self::Struct(..), _) => Err(unfit(&value, "an object")),
        }
    }
}

impl Type {
    /// The value as a column of this type would hold it.
    pub fn conform(&self, value: Value) -> Result<Value, DataError> {
        Reader::new(self).conform(value)
    }
}

#[cold]
fn in_field(error: DataError, name: &str) -> DataError {
    error.within(format_args!("the field `{name}`"))
}

/// The declared name that a field has, or else that its upper case has, and whether it is the first.
#[inline]
fn place_of(names: &[Text], field: &str) -> Option<(usize, bool)> {
    let mut by_case = None;
    for (slot, name) in names.iter().enumerate().filter(|(_, name)| name.len() == field.len()) {
        if name.bytes().zip(field.bytes()).all(|(own, given)| own == given.to_ascii_uppercase()) {
            by_case = Some((slot, false));
        } else if !name.eq_ignore_ascii_case(field) {
            continue;
        }
        if name == field {
            return Some((slot, true));
        }
    }
    if by_case.is_some() || field.is_ascii() {
        return by_case;
    }
    let upper = field.to_uppercase();
    names.iter().position(|name| *name == upper).map(|slot| (slot, false))
}

#[inline]
pub(super) fn scalar(of: &Type, value: Value) -> Result<Value, DataError> {
    let conformed = match (of, value.plain()) {
        (Type::String, Value::Text(_)) if !matches!(value, Value::Verbatim(_)) => return Ok(value),
        (_, Value::Null) => Some(Value::Null),
        (Type::Boolean, Value::Bool(flag)) => Some(Value::Bool(*flag)),
        (Type::Timestamp, Value::Timestamp(millis) | Value::FineTimestamp(millis, _)) => Some(Value::Int(*millis)),
        (Type::Date, Value::Date(days)) => Some((*days).into()),
        (Type::Time, Value::Object(time)) => time_of_day(time)?,
        (Type::BigInt | Type::Timestamp, other) => integer(other).map(Value::Int),
        (Type::Int | Type::Date, other) => integer(other).and_then(|it| i32::try_from(it).ok()).map(Value::from),
        (Type::Time, other) => integer(other).filter(|it| (0..MILLIS_PER_DAY).contains(it)).map(Value::Int),
        (Type::Double, Value::Text(text)) => text.trim().parse().ok().map(Value::Float),
        (Type::Double, _) => value.to_float().map(Value::Float),
        (Type::Decimal { precision, scale }, _) => decimal(&value, *precision, *scale).map(Value::Decimal),
        (Type::String, _) => Some(text(&value)?.into()),
        (Type::Bytes, Value::Bytes(bytes)) => Some(Value::Bytes(bytes.clone())),
        (Type::Bytes, Value::Text(text)) => BASE64_STANDARD.decode(text).ok().map(|bytes| Value::Bytes(bytes.into())),
        _ => None,
    };
    conformed.ok_or_else(|| unfit(&value, &format!("of the type {of}")))
}

/// Only a whole number: to cut a fraction off, as ksqlDB does, would change the data unnoticed.
fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(integer) | Value::Timestamp(integer) => Some(*integer),
        Value::Date(days) => Some((*days).into()),
        Value::Text(text) => text.parse().ok(),
        Value::Decimal(decimal) => decimal.to_whole()?.try_into().ok(),
        Value::Float(number) => (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(*number as i64),
        _ => None,
    }
}

fn time_of_day(time: &Object) -> Result<Option<Value>, DataError> {
    let part = |name| time.get(name).map(|part| integer(&part).filter(|part| (0..1_000_000_000).contains(part)));
    let parts = part("hours")?.zip(part("minutes")?).zip(part("seconds")?.zip(part("nanos")?));
    Ok(parts.map(|((hours, minutes), (seconds, nanos))| {
        Value::Int(((hours * 60 + minutes) * 60 + seconds) * 1000 + nanos / 1_000_000)
    }))
}

/// Only a number that fits without rounding.
fn decimal(value: &Value, precision: u32, scale: u32) -> Option<Decimal> {
    let parse = |text: &str| {
        Decimal::parse(&text.parse::<bigdecimal::BigDecimal>().ok().filter(is_modest)?.normalized().to_plain_string())
    };
    let exact = match value {
        Value::Text(text) => parse(text),
        Value::Verbatim(verbatim) if value.is_number() => parse(verbatim.text()),
        Value::Verbatim(verbatim) => return decimal(verbatim.value(), precision, scale),
        Value::Float(number) => Decimal::of_float(*number),
        other => Decimal::exactly(other),
    }?;
    let scaled = exact.trimmed().rescaled(scale).filter(|_| exact.trimmed().scale() <= scale)?;
    10u128.checked_pow(precision).is_none_or(|limit| scaled.units().unsigned_abs() < limit).then_some(scaled)
}

/// An exponent such as that of `1e999999999` would take as many digits to write out.
fn is_modest(number: &bigdecimal::BigDecimal) -> bool {
    number.fractional_digit_count().abs() <= 1000
}

/// Any value can be read as a STRING.
fn text(value: &Value) -> Result<String, DataError> {
    Ok(match value.plain() {
        Value::Float(number) if !matches!(value, Value::Verbatim(_)) => java_double(*number),
        Value::List(items) => format!("[{}]", items.iter().map(text).collect::<Result<Vec<_>, _>>()?.join(", ")),
        Value::Object(_) => json::compact(value)?,
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
        _ => value.to_string(),
    })
}

/// Whether JSON writes each value of this type as [`spelled`] would.
pub(super) fn is_spelled_alike(of: &Type) -> bool {
    !of.has(&|it| matches!(it, Type::Bytes | Type::Double))
}

/// A value as JSON can hold it: bytes in base64, and the numbers that JSON lacks as words.
pub(super) fn spelled(value: &Value) -> Result<Value, DataError> {
    Ok(match value {
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Value::Float(number) if !number.is_finite() => java_double(*number).into(),
        Value::List(items) => Value::List(items.iter().map(spelled).collect::<Result<_, _>>()?),
        Value::Object(object) => object.with_fields(|names, values| {
            Ok(Object::of_values(names.into(), values.iter().map(spelled).collect::<Result<_, _>>()?).into())
        })?,
        other => other.clone(),
    })
}
