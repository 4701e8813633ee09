//! Dates and times. Their parts are those of UTC, so `timezone` moves a time to where it shows the local ones.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use rillway_record::time::{NANOS_PER_SECOND, Zone};
use rillway_record::{DataError, Value};

use super::{Arguments, Function, Outcome, Setting, function, syntax, time_format};
use crate::arithmetic::whole;
use crate::calendar::{Interval, checked_timestamp, civil, date_value, from_civil, look_up, timestamp_value};
use crate::cast::Type;

const UNIT: Setting = Setting::Checked(0, |unit| Interval::unit(unit).map(drop));
const ZONE: Setting = Setting::Checked(0, |name| Zone::named(name).map(drop));
const FORMAT: Setting = Setting::Checked(1, time_format::check);

pub static ALL: &[Function] = &[
    function(&["year"], 1..=1, |a| part(a, "year")),
    function(&["quarter"], 1..=1, |a| part(a, "quarter")),
    function(&["month"], 1..=1, |a| part(a, "month")),
    function(&["week", "weekofyear"], 1..=1, |a| part(a, "week")),
    function(&["day", "dayofmonth"], 1..=1, |a| part(a, "day")),
    function(&["hour"], 1..=1, |a| part(a, "hour")),
    function(&["minute"], 1..=1, |a| part(a, "minute")),
    function(&["second"], 1..=1, |a| part(a, "second")),
    function(&["millisecond"], 1..=1, |a| part(a, "millisecond")),
    function(&["microsecond"], 1..=1, |a| part(a, "microsecond")),
    function(&["nanosecond"], 1..=1, |a| part(a, "nanosecond")),
    function(&["dayofweek", "weekday"], 1..=1, |a| part(a, "dow")),
    function(&["isodow"], 1..=1, |a| part(a, "isodow")),
    function(&["dayofyear"], 1..=1, |a| part(a, "doy")),
    function(&["isoyear"], 1..=1, |a| part(a, "isoyear")),
    function(&["epoch"], 1..=1, |a| part(a, "epoch")),
    function(&["date_part", "datepart"], 2..=2, |a| Ok(part_named(a.text(0)?)?(civil(a.nanos(1)?)?)))
        .with(Setting::Checked(0, |name| part_named(name).map(drop))),
    function(&["dayname"], 1..=1, |a| time_format::format(a.nanos(0)?, "%A")),
    function(&["monthname"], 1..=1, |a| time_format::format(a.nanos(0)?, "%B")),
    function(&["date"], 1..=1, |a| Type::Date.cast(&a[0])),
    function(&["last_day"], 1..=1, |a| date_value(from_civil(civil(a.nanos(0)?)?.last_of_month()))),
    function(&["date_trunc", "datetrunc"], 2..=2, |a| timestamp_value(Interval::unit(a.text(0)?)?.floor(a.nanos(1)?)?))
        .with(UNIT),
    function(&["date_diff", "datediff"], 3..=3, |a| {
        Interval::unit(a.text(0)?)?.boundaries(a.nanos(1)?, a.nanos(2)?).map(Value::Int)
    })
    .with(UNIT),
    function(&["date_add"], 2..=2, |a| syntax::shift(a, 1)).with(Setting::Interval(1)),
    function(&["time_bucket"], 2..=2, |a| {
        let start = syntax::interval(&a[0])?.floor(a.nanos(1)?)?;
        if let Value::Date(_) = a[1] { date_value(start) } else { timestamp_value(start) }
    })
    .with(Setting::Interval(0)),
    function(&["epoch_ms"], 1..=1, |a| match a[0] {
        Value::Int(millis) => Ok(Value::Timestamp(millis)),
        _ => since_epoch(a, 1_000_000),
    }),
    function(&["epoch_us"], 1..=1, |a| since_epoch(a, 1000)),
    function(&["epoch_ns"], 1..=1, |a| since_epoch(a, 1)),
    function(&["to_timestamp"], 1..=1, |a| checked_timestamp(nanos_of_seconds(a.float(0)?)?)),
    function(&["make_date"], 3..=3, |a| date_value(from_civil(make_date(a)?.into()))),
    function(&["make_timestamp"], 1..=6, make_timestamp).with(Setting::FewestOrMost),
    function(&["make_timestamp_ns"], 1..=1, |a| timestamp_value(a.integer(0)?.into())),
    // A date is no instant, so it stands for its local midnight.
    function(&["timezone"], 2..=2, |a| if let Value::Date(_) = a[1] { from_local(a) } else { to_local(a) }).with(ZONE),
    function(&["strftime"], 2..=2, |a| match a[1] {
        Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) | Value::Int(_) => {
            time_format::format(a.nanos(1)?, a.text(0)?)
        }
        _ => time_format::format(a.nanos(0)?, a.text(1)?),
    })
    .with(FORMAT),
    function(&["strptime"], 2..=2, |a| time_format::parse(a.text(0)?, a.text(1)?)).with(FORMAT),
    function(&["try_strptime"], 2..=2, |a| Ok(time_format::parse(a.text(0)?, a.text(1)?).unwrap_or_default()))
        .with(FORMAT),
];

type Part = fn(DateTime) -> Value;

fn int(part: impl Into<i64>) -> Value {
    Value::Int(part.into())
}

const PARTS: &[(&[&str], Part)] = &[
    (&["year", "years"], |t| int(t.year())),
    (&["month", "months"], |t| int(t.month())),
    (&["day", "days", "dayofmonth"], |t| int(t.day())),
    (&["hour", "hours"], |t| int(t.hour())),
    (&["minute", "minutes"], |t| int(t.minute())),
    (&["second", "seconds"], |t| int(t.second())),
    (&["millisecond", "milliseconds"], |t| int(nanos_of_minute(t) / 1_000_000)),
    (&["microsecond", "microseconds"], |t| int(nanos_of_minute(t) / 1000)),
    (&["nanosecond", "nanoseconds"], |t| int(nanos_of_minute(t))),
    (&["quarter", "quarters"], |t| int((t.month() + 2) / 3)),
    (&["week", "weeks", "weekofyear"], |t| int(t.date().iso_week_date().week())),
    (&["dow", "dayofweek", "weekday"], |t| int(t.weekday().to_sunday_zero_offset())),
    (&["isodow"], |t| int(t.weekday().to_monday_one_offset())),
    (&["doy", "dayofyear"], |t| int(t.day_of_year())),
    (&["isoyear"], |t| int(t.date().iso_week_date().year())),
    (&["epoch"], |t| Value::Float(from_civil(t).div_euclid(1000) as f64 / 1e6)),
];

fn nanos_of_minute(time: DateTime) -> i64 {
    i64::from(time.second()) * 1_000_000_000 + i64::from(time.subsec_nanosecond())
}

fn part_named(name: &str) -> Result<Part, DataError> {
    look_up(PARTS, "part of a time", name)
}

fn part(a: &Arguments<'_>, name: &str) -> Outcome {
    Ok(part_named(name)?(civil(a.nanos(0)?)?))
}

fn make_date(a: &Arguments<'_>) -> Result<Date, DataError> {
    let (year, month, day) = (a.integer(0)?, a.integer(1)?, a.integer(2)?);
    let date = || Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
    date().ok_or_else(|| DataError::new(format_args!("there is no date {year}-{month}-{day}")))
}

fn make_timestamp(a: &Arguments<'_>) -> Outcome {
    if a.len() == 1 {
        return checked_timestamp(i128::from(a.integer(0)?) * 1000);
    }
    let (hour, minute, second) = (a.integer(3)?, a.integer(4)?, a.float(5)?);
    if !((0..24).contains(&hour) && (0..60).contains(&minute) && (0.0..60.0).contains(&second)) {
        return Err(DataError::new(format_args!("there is no time {hour}:{minute}:{second:?}")));
    }
    let midnight = from_civil(make_date(a)?.into());
    timestamp_value(midnight + i128::from(hour * 60 + minute) * 60 * NANOS_PER_SECOND + nanos_of_seconds(second)?)
}

/// Rounded to the microsecond, which is as fine as a float holds today's times.
fn nanos_of_seconds(seconds: f64) -> Result<i128, DataError> {
    let micros = (seconds.fract() * 1e6).round() as i128;
    Ok(i128::from(whole(seconds.trunc())?) * NANOS_PER_SECOND + micros * 1000)
}

/// In whole units of this many nanoseconds.
fn since_epoch(a: &Arguments<'_>, unit: i128) -> Outcome {
    let count = a.nanos(0)?.div_euclid(unit).try_into();
    count.map(Value::Int).map_err(|_| DataError::new("overflow: the result does not fit 64 bits"))
}

fn shift_of(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * NANOS_PER_SECOND
}

fn to_local(a: &Arguments<'_>) -> Outcome {
    let instant = a.nanos(1)?;
    checked_timestamp(instant + shift_of(Zone::named(a.text(0)?)?.offset_at(instant)))
}

fn from_local(a: &Arguments<'_>) -> Outcome {
    let local = a.nanos(1)?;
    checked_timestamp(local - shift_of(Zone::named(a.text(0)?)?.offset_of_local(civil(local)?)))
}

/// `timezone` of a time that is already local.
pub static FROM_LOCAL: Function = function(&["timezone"], 2..=2, from_local).with(ZONE);
