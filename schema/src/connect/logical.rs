//! The types that Kafka Connect and Debezium make from plain ones by giving their schemas a name.

use rillway_record::time::{self, MILLIS_PER_DAY};
use rillway_record::{DataError, Object, Value};
use serde_json::Value as Json;

use crate::numbers::{days, read_decimal, time_in, unscaled_bytes};

/// Times of day and durations are not among them: they stay numbers in their own units, as Avro's do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Logical {
    /// Bytes, with the schema's scale.
    Decimal(i64),
    /// A struct of `scale` and the bytes in `value`.
    VariableScaleDecimal,
    /// Days since the epoch, ISO 8601 text, or a struct of calendar fields.
    Date,
    /// Likewise, where a number counts units of so many nanoseconds.
    Timestamp(i128),
}

impl Logical {
    pub fn named(name: &Json, parameters: &Json) -> Option<Self> {
        let name = name.as_str()?;
        let own = name.strip_prefix("org.apache.kafka.connect.data.").or(name.strip_prefix("io.debezium.time."));
        Some(match own.or(name.strip_prefix("io.debezium.data."))? {
            "Decimal" => {
                let scale = &parameters["scale"];
                Self::Decimal(scale.as_i64().or_else(|| scale.as_str()?.parse().ok())?)
            }
            "VariableScaleDecimal" => Self::VariableScaleDecimal,
            "Date" | "IsoDate" | "StructuredDate" => Self::Date,
            "Timestamp" | "ZonedTimestamp" | "IsoTimestamp" | "StructuredTimestamp" | "StructuredZonedTimestamp" => {
                Self::Timestamp(1_000_000)
            }
            "MicroTimestamp" => Self::Timestamp(1_000),
            "NanoTimestamp" => Self::Timestamp(1),
            _ => return None,
        })
    }

    /// What is no day of the calendar, such as PostgreSQL's `infinity` or MySQL's `0000-00-00`, stays as it is.
    pub fn read(self, plain: Value) -> Result<Value, DataError> {
        let typed = match (self, &plain) {
            (Self::Decimal(scale), Value::Bytes(units)) => Some(read_decimal(units, scale)?),
            (Self::VariableScaleDecimal, Value::Object(parts)) => {
                match (&*parts.get("value")?, &*parts.get("scale")?) {
                    (Value::Bytes(units), Value::Int(scale)) => Some(read_decimal(units, *scale)?),
                    _ => None,
                }
            }
            (Self::Date, Value::Int(days)) => i32::try_from(*days).ok().map(Value::Date),
            (Self::Date, Value::Text(text)) => date(text.trim_end_matches('Z')),
            (Self::Date, Value::Object(parts)) => calendar_day(parts).and_then(|day| date(&day)),
            (Self::Timestamp(unit), Value::Int(units)) => Value::of_nanos(i128::from(*units) * unit),
            (Self::Timestamp(_), Value::Text(_)) => time::exact_time(&plain).ok().and_then(Value::of_nanos),
            (Self::Timestamp(_), Value::Object(parts)) => calendar_time(parts),
            _ => None,
        };
        Ok(typed.unwrap_or(plain))
    }

    /// The plain value for a typed one, where the plain type is a number, bytes or a decimal's struct.
    /// Any other value is taken to be plain already.
    pub fn write(self, value: &Value) -> Result<Value, DataError> {
        let is_time = matches!(value, Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_));
        Ok(match self {
            Self::Decimal(scale) if value.is_number() => {
                Value::Bytes(unscaled_bytes(value, Some(scale), u32::MAX)?.0.into())
            }
            Self::VariableScaleDecimal if value.is_number() => {
                let (units, scale) = unscaled_bytes(value, None, u32::MAX)?;
                Object::from_iter([("scale", scale.into()), ("value", Value::Bytes(units.into()))]).into()
            }
            Self::Date if is_time => days(value)?.into(),
            Self::Timestamp(unit) if is_time => time_in(value, unit)?.into(),
            _ => value.clone(),
        })
    }
}

fn date(text: &str) -> Option<Value> {
    time::parse_timestamp(text).ok().map(|millis| Value::Date(millis.div_euclid(MILLIS_PER_DAY) as i32))
}

fn part(parts: &Object, name: &str) -> Option<i64> {
    if let Value::Int(number) = *parts.get(name).ok()? { Some(number) } else { None }
}

fn calendar_day(parts: &Object) -> Option<String> {
    Some(format!("{:04}-{:02}-{:02}", part(parts, "year")?, part(parts, "month")?, part(parts, "day")?))
}

fn calendar_time(parts: &Object) -> Option<Value> {
    let [hour, minute, second, nanos, offset] =
        ["hour", "minute", "second", "nanos", "offsetSeconds"].map(|name| part(parts, name).map(i128::from));
    let midnight = i128::from(time::parse_timestamp(&calendar_day(parts)?).ok()?) * 1_000_000;
    let seconds = hour? * 3600 + minute? * 60 + second? - offset.unwrap_or(0);
    Value::of_nanos(midnight + seconds * 1_000_000_000 + nanos?)
}
