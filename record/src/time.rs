//! Times and durations as users write them.

use std::time::{Duration, SystemTime};

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::{Pieces, TimeZoneAnnotationKind};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use crate::{DataError, Value, did_you_mean};

pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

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
    let wrong = || {
        let found = Value::from(text).describe();
        DataError::new(format_args!("{found} is not an ISO 8601 time such as 2024-03-09T14:00:00Z"))
    };
    // SQL writes a zone's name after a space, and RFC 9557 in brackets.
    let named = text.rsplit_once(' ').filter(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()));
    let pieces = Pieces::parse(named.map_or(text, |(time, _)| time)).map_err(|_| wrong())?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let has_offset = pieces.offset().is_some();
    let offset = match (named, pieces.to_numeric_offset(), pieces.time_zone_annotation().map(|zone| zone.kind())) {
        (Some((_, name)), _, None) if !has_offset => Zone::named(name)?.offset_of_local(local),
        (Some(_), ..) => return Err(wrong()),
        (None, Some(offset), _) => offset,
        (None, None, Some(TimeZoneAnnotationKind::Named(name))) => Zone::named(name.as_str())?.offset_of_local(local),
        (None, None, Some(TimeZoneAnnotationKind::Offset(offset))) => *offset,
        (None, None, Some(_)) => return Err(wrong()),
        (None, None, None) => Offset::UTC,
    };
    Ok(local.duration_since(EPOCH).as_nanos() - i128::from(offset.seconds()) * NANOS_PER_SECOND)
}

/// A zone of the IANA database. Its rules are built in, so that workers agree whatever their hosts have.
pub struct Zone(TimeZone);

impl Zone {
    /// Case does not matter.
    pub fn named(name: &str) -> Result<Self, DataError> {
        let database = TimeZoneDatabase::bundled();
        database.get(name).ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| {
            let known: Vec<_> = database.available().collect();
            let hint = did_you_mean(name, known.iter().map(|zone| zone.as_str()));
            DataError::new(format_args!(
                "{} is not a time zone such as Europe/Berlin{hint}",
                Value::from(name).describe()
            ))
        })
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// The offset by which a day's local midnight is its first instant, also if clocks skip or repeat that.
    pub(crate) fn first_offset_of(&self, day: jiff::civil::Date) -> Offset {
        match self.0.to_ambiguous_timestamp(day.into()).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        }
    }

    /// The offset that its clocks have at an instant, given in nanoseconds since the epoch.
    pub fn offset_at(&self, nanos: i128) -> Offset {
        let (first, last) = (Timestamp::MIN.as_second().into(), Timestamp::MAX.as_second().into());
        let second = nanos.div_euclid(NANOS_PER_SECOND).clamp(first, last) as i64;
        self.0.to_offset(Timestamp::from_second(second).expect("it is clamped to the range"))
    }

    /// A time that its clocks skip or repeat is taken for the later instant, as in DuckDB.
    pub fn offset_of_local(&self, time: DateTime) -> Offset {
        match self.0.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        }
    }
}

/// Refuses a number that is a time from 2001 to 2099 in another unit than milliseconds. Read as
/// milliseconds, it would be early in 1970 or beyond the year 30,000.
#[inline]
fn check_unit(millis: i64) -> Result<(), DataError> {
    let (unit, function) = match millis {
        1_000_000_000..=4_100_000_000 => ("seconds", "to_timestamp"),
        1_000_000_000_000_000..=4_100_000_000_000_000 => ("microseconds", "make_timestamp"),
        1_000_000_000_000_000_000..=4_100_000_000_000_000_000 => ("nanoseconds", "make_timestamp_ns"),
        _ => return Ok(()),
    };
    Err(DataError::new(format_args!(
        "{millis} looks like epoch {unit}, but a number is read as milliseconds; convert it with {function}(...), \
         or with epoch_ms(...) if it is milliseconds"
    )))
}

/// Epoch milliseconds of a time, or of a number that is known to count them.
pub fn event_time(value: &Value) -> Result<i64, DataError> {
    match value {
        Value::Int(millis) | Value::Timestamp(millis) | Value::FineTimestamp(millis, _) => Ok(*millis),
        Value::Decimal(millis) => event_time(&millis.to_float().into()),
        Value::Verbatim(verbatim) => event_time(verbatim.value()),
        Value::Float(millis) if millis.abs() < i64::MAX as f64 => Ok(millis.floor() as i64),
        Value::Date(days) => Ok(i64::from(*days) * MILLIS_PER_DAY),
        Value::Text(text) => parse_timestamp(text),
        other => Err(DataError::new(format_args!(
            "expected epoch milliseconds or an ISO 8601 text, found {}",
            other.describe()
        ))),
    }
}

/// As [`event_time`] for a value of users' data, where a number may be in another unit by mistake.
#[inline]
pub fn checked_time(value: &Value) -> Result<i64, DataError> {
    let millis = event_time(value)?;
    if value.is_number() {
        check_unit(millis)?;
    }
    Ok(millis)
}

/// As [`checked_time`], in nanoseconds, so that nothing is cut off.
pub fn exact_time(value: &Value) -> Result<i128, DataError> {
    match value {
        Value::FineTimestamp(millis, nanos) => Ok(i128::from(*millis) * 1_000_000 + i128::from(*nanos)),
        Value::Text(text) => parse_nanos(text),
        other => checked_time(other).map(|millis| i128::from(millis) * 1_000_000),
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
