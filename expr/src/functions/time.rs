//! Dates and times, all in UTC.

use jiff::civil::{Date, DateTime};
use rillway_record::{DataError, Value};

use super::{Arguments, Function, Outcome, Setting, function, syntax, time_format};
use crate::arithmetic::whole;
use crate::calendar::{Interval, civil, date_value, from_civil, look_up};
use crate::cast::Type;

const UNIT: Setting = Setting::Checked(0, |unit| Interval::unit(unit).map(drop));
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
    function(&["dayofweek", "weekday"], 1..=1, |a| part(a, "dow")),
    function(&["isodow"], 1..=1, |a| part(a, "isodow")),
    function(&["dayofyear"], 1..=1, |a| part(a, "doy")),
    function(&["isoyear"], 1..=1, |a| part(a, "isoyear")),
    function(&["epoch"], 1..=1, |a| part(a, "epoch")),
    function(&["date_part", "datepart"], 2..=2, |a| Ok(part_named(a.text(0)?)?(civil(a.millis(1)?)?)))
        .with(Setting::Checked(0, |name| part_named(name).map(drop))),
    function(&["dayname"], 1..=1, |a| time_format::format(a.millis(0)?, "%A")),
    function(&["monthname"], 1..=1, |a| time_format::format(a.millis(0)?, "%B")),
    function(&["date"], 1..=1, |a| Type::Date.cast(&a[0])),
    function(&["last_day"], 1..=1, |a| Ok(date_value(civil(a.millis(0)?)?.date().last_of_month()))),
    function(&["date_trunc", "datetrunc"], 2..=2, |a| {
        Interval::unit(a.text(0)?)?.floor(a.millis(1)?).map(Value::Timestamp)
    })
    .with(UNIT),
    function(&["date_diff", "datediff"], 3..=3, |a| {
        Interval::unit(a.text(0)?)?.boundaries(a.millis(1)?, a.millis(2)?).map(Value::Int)
    })
    .with(UNIT),
    function(&["date_add"], 2..=2, |a| syntax::shift(a, 1)).with(Setting::Interval(1)),
    function(&["time_bucket"], 2..=2, |a| {
        let start = Value::Timestamp(syntax::interval(&a[0])?.floor(a.millis(1)?)?);
        if let Value::Date(_) = a[1] { Type::Date.cast(&start) } else { Ok(start) }
    })
    .with(Setting::Interval(0)),
    function(&["epoch_ms"], 1..=1, |a| match a[0] {
        Value::Int(millis) => Ok(Value::Timestamp(millis)),
        _ => a.millis(0).map(Value::Int),
    }),
    function(&["to_timestamp"], 1..=1, |a| {
        let millis = whole((a.float(0)? * 1000.0).round())?;
        civil(millis).map(|_| Value::Timestamp(millis))
    }),
    function(&["make_date"], 3..=3, |a| make_date(a).map(date_value)),
    function(&["make_timestamp"], 6..=6, make_timestamp),
    function(&["strftime"], 2..=2, |a| match a[1] {
        Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) | Value::Int(_) => {
            time_format::format(a.millis(1)?, a.text(0)?)
        }
        _ => time_format::format(a.millis(0)?, a.text(1)?),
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
    (&["millisecond", "milliseconds"], |t| int(i64::from(t.second()) * 1000 + i64::from(t.millisecond()))),
    (&["quarter", "quarters"], |t| int((t.month() + 2) / 3)),
    (&["week", "weeks", "weekofyear"], |t| int(t.date().iso_week_date().week())),
    (&["dow", "dayofweek", "weekday"], |t| int(t.weekday().to_sunday_zero_offset())),
    (&["isodow"], |t| int(t.weekday().to_monday_one_offset())),
    (&["doy", "dayofyear"], |t| int(t.day_of_year())),
    (&["isoyear"], |t| int(t.date().iso_week_date().year())),
    (&["epoch"], |t| Value::Float(from_civil(t) as f64 / 1000.0)),
];

fn part_named(name: &str) -> Result<Part, DataError> {
    look_up(PARTS, "part of a time", name)
}

fn part(a: &Arguments<'_>, name: &str) -> Outcome {
    Ok(part_named(name)?(civil(a.millis(0)?)?))
}

fn make_date(a: &Arguments<'_>) -> Result<Date, DataError> {
    let (year, month, day) = (a.integer(0)?, a.integer(1)?, a.integer(2)?);
    let date = || Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
    date().ok_or_else(|| DataError::new(format_args!("there is no date {year}-{month}-{day}")))
}

fn make_timestamp(a: &Arguments<'_>) -> Outcome {
    let (hour, minute, second) = (a.integer(3)?, a.integer(4)?, a.float(5)?);
    if !((0..24).contains(&hour) && (0..60).contains(&minute) && (0.0..60.0).contains(&second)) {
        return Err(DataError::new(format_args!("there is no time {hour}:{minute}:{second:?}")));
    }
    let midnight = from_civil(make_date(a)?.into());
    Ok(Value::Timestamp(midnight + (hour * 60 + minute) * 60_000 + (second * 1000.0).round() as i64))
}
