//! Times and durations as users write them.

use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

use crate::{DataError, Value};

pub const MILLIS_PER_DAY: i64 = 86_400_000;

/// Times are counted from here on the calendar, since `jiff::Timestamp` ends before 9999-12-31.
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// The wall clock, in epoch milliseconds.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

/// Epoch milliseconds of an ISO 8601 date or time, which is in UTC if it names no zone.
pub fn parse_timestamp(text: &str) -> Result<i64, DataError> {
    parse_nanos(text).map(|nanos| nanos.div_euclid(1_000_000) as i64)
}

fn parse_nanos(text: &str) -> Result<i128, DataError> {
    let text = text.trim();
    let nanos = Pieces::parse(text).ok().and_then(|pieces| {
        // A zone's name without its offset must not be taken for UTC.
        let offset = match pieces.to_numeric_offset() {
            Some(offset) => offset.seconds(),
            None => pieces.time_zone_annotation().is_none().then_some(0)?,
        };
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default()).duration_since(EPOCH);
        Some(local.as_nanos() - i128::from(offset) * 1_000_000_000)
    });
    nanos.ok_or_else(|| {
        DataError::new(format_args!(
            "{} is not an ISO 8601 time such as 2024-03-09T14:00:00Z",
            Value::from(text).describe()
        ))
    })
}

/// A record's event time, from what its timestamp expression gave.
pub fn event_time(value: &Value) -> Result<i64, DataError> {
    match value {
        Value::Int(millis) | Value::Timestamp(millis) | Value::FineTimestamp(millis, _) => Ok(*millis),
        Value::Decimal(millis) => event_time(&millis.to_float().into()),
        Value::Float(millis) if millis.abs() < i64::MAX as f64 => Ok(millis.floor() as i64),
        Value::Date(days) => Ok(i64::from(*days) * MILLIS_PER_DAY),
        Value::Text(text) => parse_timestamp(text),
        other => Err(DataError::new(format_args!(
            "expected epoch milliseconds or an ISO 8601 text, found {}",
            other.describe()
        ))),
    }
}

/// As [`event_time`], in nanoseconds, so that nothing is cut off.
pub fn exact_time(value: &Value) -> Result<i128, DataError> {
    match value {
        Value::FineTimestamp(millis, nanos) => Ok(i128::from(*millis) * 1_000_000 + i128::from(*nanos)),
        Value::Text(text) => parse_nanos(text),
        other => event_time(other).map(|millis| i128::from(millis) * 1_000_000),
    }
}

pub(crate) fn format_fine_timestamp(millis: i64, nanos: u32) -> String {
    let time = on_calendar(millis).and_then(|time| time.checked_add(SignedDuration::from_nanos(nanos.into())).ok());
    time.map_or_else(|| millis.to_string(), |time| format!("{time}Z"))
}

/// ISO 8601 in UTC; a time outside the years ±9999 stays a number.
pub fn format_timestamp(millis: i64) -> String {
    on_calendar(millis).map_or_else(|| millis.to_string(), |time| format!("{time}Z"))
}

pub fn format_date(days: i32) -> String {
    on_calendar(i64::from(days) * MILLIS_PER_DAY).map_or_else(|| days.to_string(), |time| time.date().to_string())
}

fn on_calendar(millis: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_millis(millis)).ok()
}

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// The longest duration: sums of a few of these and a timestamp cannot overflow.
pub const MAX_DURATION: Duration = Duration::from_secs(365_000 * 86_400);

/// Reads `100ms`, `5s`, `1.5h`, `1h30m`, `7d` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration, DataError> {
    let wrong = || {
        DataError::new(format_args!(
            "`{text}` is not a duration; write a number and one of ms, s, m, h and d, such as 30s"
        ))
    };
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut millis = 0.0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or_else(wrong)?);
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
        let scale = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(wrong)?.1;
        millis += number.parse::<f64>().map_err(|_| wrong())? * scale as f64;
        rest = after.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    if millis > MAX_DURATION.as_millis() as f64 {
        return Err(DataError::new(format_args!(
            "`{text}` is longer than the limit of {}",
            format_duration(MAX_DURATION)
        )));
    }
    if (millis - millis.round()).abs() > 1e-3 {
        return Err(DataError::new(format_args!("`{text}` is not a whole number of milliseconds")));
    }
    Ok(Duration::from_millis(millis.round() as u64))
}

/// In the largest unit that keeps it whole.
pub fn format_duration(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    match UNITS.iter().find(|(_, scale)| millis > 0 && millis.is_multiple_of(*scale)) {
        Some((unit, scale)) => format!("{}{unit}", millis / scale),
        None => "0".into(),
    }
}
