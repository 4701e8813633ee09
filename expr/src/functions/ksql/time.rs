//! Formats and parses times.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use rillway_record::time::{MILLIS_PER_DAY, format_date};
use rillway_record::{DataError, Value};

use super::time_pattern::{Parts, Pattern, instant, zone};
use crate::error::expected;
use crate::functions::{Arguments, Function, Outcome, Setting, function};

const PATTERN: Setting = Setting::Checked(1, |pattern| Pattern::read(pattern, Parts::Both).map(drop));

pub static ALL: &[Function] = &[
    function(&["ksql_format_timestamp"], 3..=3, |a| format(a, a.integer(0)?, Parts::Both, zone(a.text(2)?)?))
        .with(PATTERN)
        .costly(),
    function(&["ksql_format_date"], 2..=2, |a| {
        format(a, a.integer(0)?.saturating_mul(MILLIS_PER_DAY), Parts::Date, TimeZone::UTC)
    })
    .with(PATTERN)
    .costly(),
    function(&["ksql_format_time"], 2..=2, |a| format(a, a.integer(0)?, Parts::Time, TimeZone::UTC))
        .with(PATTERN)
        .costly(),
    function(&["ksql_parse_timestamp"], 3..=3, |a| parse(a, Parts::Both, zone(a.text(2)?)?, false).map(Value::Int))
        .with(PATTERN)
        .costly(),
    // With a third argument, text may follow the date.
    function(&["ksql_parse_date"], 2..=3, |a| match parse(a, Parts::Both, TimeZone::UTC, a.len() > 2)? {
        millis if a.len() > 2 && millis % MILLIS_PER_DAY != 0 => Err(expected("a date without a time", &a[0])),
        millis => Ok(millis.div_euclid(MILLIS_PER_DAY).into()),
    })
    .with(PATTERN)
    .costly(),
    function(&["ksql_parse_time"], 2..=2, |a| parse(a, Parts::Time, TimeZone::UTC, false).map(Value::Int))
        .with(PATTERN)
        .costly(),
    function(&["ksql_convert_tz"], 3..=3, |a| {
        let at = instant(a.integer(0)?)?;
        let offset = |index| zone(a.text(index)?).map(|zone| i64::from(zone.to_offset(at).seconds()) * 1000);
        Ok((a.integer(0)? + offset(2)? - offset(1)?).into())
    }),
    // The casts from and to text.
    function(&["ksql_timestamp"], 1..=1, |a| partial_timestamp(a.text(0)?.trim()).map(Value::Int)).costly(),
    function(&["ksql_date"], 1..=1, |a| match a.text(0)?.trim() {
        text if text.contains('T') => Err(expected("a date such as 2024-03-09", &a[0])),
        text => Ok((partial_timestamp(text)? / MILLIS_PER_DAY).into()),
    })
    .costly(),
    function(&["ksql_time"], 1..=1, |a| {
        let time = Some(a.text(0)?.trim())
            .filter(|text| text.get(2..3) == Some(":"))
            .and_then(|text| text.parse::<Time>().ok());
        let time = time.ok_or_else(|| expected("a time such as 14:30:00", &a[0]))?;
        Ok(Value::Int(time.duration_since(Time::midnight()).as_millis() as i64))
    }),
    function(&["ksql_date_text"], 1..=1, |a| Ok(format_date(a.integer(0)? as i32).into())),
    function(&["ksql_time_text"], 1..=1, |a| {
        let seconds = a.integer(0)? / 1000;
        let minutes = format!("{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
        Ok(if seconds % 60 == 0 { minutes } else { format!("{minutes}:{:02}", seconds % 60) }.into())
    }),
];

fn format(a: &Arguments<'_>, millis: i64, parts: Parts, zone: TimeZone) -> Outcome {
    Ok(Pattern::read(a.text(1)?, parts)?.format(&instant(millis)?.to_zoned_datetime(zone)).into())
}

fn parse(a: &Arguments<'_>, parts: Parts, zone: TimeZone, is_lenient: bool) -> Result<i64, DataError> {
    let millis = Pattern::read(a.text(1)?, parts)?.parse(a.text(0)?, zone, is_lenient);
    millis.ok_or_else(|| expected(&format!("a time in the pattern {:?}", a[1]), &a[0]))
}

/// `2024-03-09T14:30:00.000+0100`, or any start of that.
fn partial_timestamp(text: &str) -> Result<i64, DataError> {
    const MIDNIGHT: &str = "00:00:00.000";
    let (date, time) = match text.split_once('T') {
        Some((date, time)) => (date.to_owned(), time),
        None => (text.to_owned() + &"-01".repeat(2usize.saturating_sub(text.matches('-').count())), ""),
    };
    let (time, offset) = time.split_at(time.find(['+', '-', 'Z']).unwrap_or(time.len()));
    let whole = format!("{date}T{time}{}", MIDNIGHT.get(time.len()..).unwrap_or_default());
    let zone = if offset.is_empty() { TimeZone::UTC } else { zone(offset)? };
    let millis = Pattern::read("yyyy-MM-dd'T'HH:mm:ss.SSS", Parts::Both)?.parse(&whole, zone, false);
    millis.ok_or_else(|| expected("a time such as 2024-03-09T14:30:00.000, or a start of that", &text.into()))
}
