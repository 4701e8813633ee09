//! Epoch nanoseconds on the UTC calendar: parts, truncation, differences and intervals.

use jiff::civil::{self, Date, DateTime};
use jiff::{SignedDuration, Span};
use rillway_record::time::{self, NANOS_PER_SECOND};
use rillway_record::{DataError, Value, did_you_mean};

use crate::error::{excerpt, expected};

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
const MICROS_PER_DAY: i64 = 86_400_000_000;
const MICROS_PER_WEEK: i64 = 7 * MICROS_PER_DAY;
/// Monday 2000-01-03, where weeks and DuckDB's buckets of fixed length start.
const FIRST_MONDAY: i128 = 10_959 * NANOS_PER_DAY;
/// January 2000, where DuckDB's buckets of months start.
const FIRST_MONTH: i64 = 2000 * 12;

/// Anything that time functions take for a time.
pub fn nanos(value: &Value) -> Result<i128, DataError> {
    match value.plain() {
        Value::Int(_) | Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) | Value::Text(_) => {
            time::exact_time(value)
        }
        other => Err(expected("a timestamp, a date, an ISO 8601 text or epoch milliseconds", other)),
    }
}

pub fn civil(nanos: i128) -> Result<DateTime, DataError> {
    SignedDuration::try_from_nanos_i128(nanos).and_then(|since| EPOCH.checked_add(since).ok()).ok_or_else(out_of_range)
}

pub fn from_civil(time: DateTime) -> i128 {
    time.duration_since(EPOCH).as_nanos()
}

pub fn timestamp_value(nanos: i128) -> Result<Value, DataError> {
    Value::of_nanos(nanos).ok_or_else(out_of_range)
}

/// As [`timestamp_value`] for the result of a calculation, which must lie on the calendar.
pub fn checked_timestamp(nanos: i128) -> Result<Value, DataError> {
    civil(nanos).and_then(|_| timestamp_value(nanos))
}

/// The day that holds this time.
pub fn date_value(nanos: i128) -> Result<Value, DataError> {
    nanos.div_euclid(NANOS_PER_DAY).try_into().map(Value::Date).map_err(|_| out_of_range())
}

#[cold]
pub fn out_of_range() -> DataError {
    DataError::new("the time is outside the years -9999 to 9999")
}

/// Months have no fixed length, so they are kept apart.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub months: i64,
    pub micros: i64,
}

const UNITS: &[(&[&str], Interval)] = &[
    (&["year", "years", "y", "yr"], Interval { months: 12, micros: 0 }),
    (&["quarter", "quarters"], Interval { months: 3, micros: 0 }),
    (&["month", "months", "mon"], Interval { months: 1, micros: 0 }),
    (&["week", "weeks", "w"], Interval { months: 0, micros: MICROS_PER_WEEK }),
    (&["day", "days", "d"], Interval { months: 0, micros: MICROS_PER_DAY }),
    (&["hour", "hours", "h", "hr"], Interval { months: 0, micros: 3_600_000_000 }),
    (&["minute", "minutes", "m", "min", "mins"], Interval { months: 0, micros: 60_000_000 }),
    (&["second", "seconds", "s", "sec", "secs"], Interval { months: 0, micros: 1_000_000 }),
    (&["millisecond", "milliseconds", "ms"], Interval { months: 0, micros: 1000 }),
    (&["microsecond", "microseconds", "us"], Interval { months: 0, micros: 1 }),
];

/// Finds `name` in a table whose entries have several spellings.
pub fn look_up<T: Copy>(table: &[(&[&str], T)], kind: &str, name: &str) -> Result<T, DataError> {
    let found = table.iter().find(|(names, _)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.map(|(_, entry)| *entry).ok_or_else(|| {
        let suggestion = did_you_mean(name, table.iter().map(|(names, _)| names[0]));
        DataError::new(format_args!("unknown {kind} `{}`{suggestion}", excerpt(name)))
    })
}

impl Interval {
    pub fn unit(name: &str) -> Result<Self, DataError> {
        look_up(UNITS, "unit of time", name)
    }

    /// Reads `90 minutes` or `1 day 1.5 hours`.
    pub fn parse(text: &str) -> Result<Self, DataError> {
        let wrong = || DataError::new(format_args!("`{}` is not an interval such as '1 day 2 hours'", excerpt(text)));
        let (mut months, mut micros) = (0.0, 0.0);
        let mut rest = text.trim();
        loop {
            let (count, after) = rest.split_at(rest.find(char::is_alphabetic).ok_or_else(wrong)?);
            let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            let (count, unit) = (count.trim().parse::<f64>().map_err(|_| wrong())?, Self::unit(unit)?);
            months += count * unit.months as f64;
            micros += count * unit.micros as f64;
            rest = after.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        if months.fract() != 0.0 {
            return Err(DataError::new("an interval holds a whole number of months"));
        }
        // Counts that saturate here are far outside the calendar, and fail when they are used.
        Ok(Self { months: months as i64, micros: micros.round() as i64 })
    }

    pub fn times(self, count: i64) -> Result<Self, DataError> {
        let scale = |part: i64| part.checked_mul(count).ok_or_else(out_of_range);
        Ok(Self { months: scale(self.months)?, micros: scale(self.micros)? })
    }

    fn nanos(self) -> i128 {
        i128::from(self.micros) * 1000
    }

    /// A day that the month lacks becomes its last.
    pub fn add_to(self, mut time: i128) -> Result<i128, DataError> {
        if self.months != 0 {
            let start = civil(time)?;
            let moved = Span::new().try_months(self.months).and_then(|months| start.checked_add(months));
            time = from_civil(moved.map_err(|_| out_of_range())?);
        }
        Ok(time + self.nanos())
    }

    /// The start of the bucket of this length that holds `time`.
    pub fn floor(self, time: i128) -> Result<i128, DataError> {
        let on_calendar = civil(time)?;
        match (self.months, self.micros) {
            (0, 1..) => Ok(time - (time - FIRST_MONDAY).rem_euclid(self.nanos())),
            (1.., 0) => {
                let month = month_number(on_calendar);
                let start = month.checked_sub((month - FIRST_MONTH).rem_euclid(self.months)).and_then(|month| {
                    let first = Date::new(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as i8 + 1, 1);
                    Some(from_civil(first.ok()?.into()))
                });
                start.ok_or_else(out_of_range)
            }
            _ => Err(DataError::new("a bucket's length must be positive, and not mix months with days")),
        }
    }

    /// How many boundaries of this unit lie between two times. Weeks, as in DuckDB, are whole sevens of days.
    pub fn boundaries(self, from: i128, to: i128) -> Result<i64, DataError> {
        let (start, end) = (civil(from)?, civil(to)?);
        // The calendar's 20,000 years fit 64 bits even in microseconds.
        let between = |from: i128, to: i128, step: i128| (to.div_euclid(step) - from.div_euclid(step)) as i64;
        Ok(match self.micros {
            0 => between(month_number(start).into(), month_number(end).into(), self.months.into()),
            MICROS_PER_WEEK => between(from, to, NANOS_PER_DAY) / 7,
            _ => between(from, to, self.nanos()),
        })
    }
}

fn month_number(time: DateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month()) - 1
}
