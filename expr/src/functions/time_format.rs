//! DuckDB's `%` formats, rewritten for `jiff`.

use std::borrow::Cow;

use jiff::civil::{Date, Time, Weekday};
use jiff::fmt::strtime::{self, BrokenDownTime};
use rillway_record::time::{NANOS_PER_SECOND, Zone};
use rillway_record::{DataError, Value};

use super::Outcome;
use crate::calendar::{civil, from_civil, timestamp_value};
use crate::error::excerpt;
use crate::limits::check_text;

/// The specifiers that mean the same in both.
const SHARED: &str = "YmdHMSaAbBGIjpuUVwWy%";
const UNPADDED: &str = "dHIjmMSy";

pub fn check(format: &str) -> Result<(), DataError> {
    translate(format, "", "").map(drop)
}

pub fn format(nanos: i128, format: &str) -> Outcome {
    let text = strtime::format(&*translate(format, "+00", "UTC")?, civil(nanos)?).map_err(DataError::new)?;
    check_text(text.len()).map(|()| text.into())
}

pub fn parse(text: &str, format: &str) -> Outcome {
    // DuckDB's `%z` reads +0530, +05:30 and +05, each of which `jiff` spells differently.
    for offset in ["%z", "%:z", "%:::z"] {
        if let Ok(parsed) = BrokenDownTime::parse(&*translate(format, offset, "%Q")?, text.trim())
            && let Some(nanos) = resolve(parsed)
        {
            return timestamp_value(nanos);
        }
    }
    Err(DataError::new(format_args!("{} is no time in the format '{}'", Value::from(text).describe(), excerpt(format))))
}

/// What the format leaves out is taken from 1900-01-01 00:00:00 UTC.
fn resolve(mut parsed: BrokenDownTime) -> Option<i128> {
    if parsed.iso_week_year().is_some() && parsed.iso_week().is_none() && parsed.year().is_none() {
        parsed.set_iso_week(Some(1)).ok()?;
    }
    // A week without a day stands for its first.
    if parsed.weekday().is_none() && parsed.day_of_year().is_none() {
        let monday = parsed.iso_week().or(parsed.monday_based_week()).map(|_| Weekday::Monday);
        let sunday = parsed.sunday_based_week().map(|_| Weekday::Sunday);
        parsed.set_weekday(monday.or(sunday));
    }
    let date = if parsed.day().is_none() && (parsed.day_of_year().is_some() || parsed.weekday().is_some()) {
        parsed.to_date()
    } else {
        Date::new(parsed.year().unwrap_or(1900), parsed.month().unwrap_or(1), parsed.day().unwrap_or(1))
    };
    let [hour, minute, second] = [parsed.hour(), parsed.minute(), parsed.second()].map(|part| part.unwrap_or(0));
    let time = Time::new(hour, minute, second, parsed.subsec_nanosecond().unwrap_or(0));
    let local = date.ok()?.to_datetime(time.ok()?);
    let offset_seconds = match (parsed.offset(), parsed.iana_time_zone()) {
        (Some(offset), _) => offset.seconds(),
        (None, Some(zone)) => Zone::named(zone).ok()?.offset_of_local(local).seconds(),
        (None, None) => 0,
    };
    Some(from_civil(local) - i128::from(offset_seconds) * NANOS_PER_SECOND)
}

/// It runs for each record, so a format that needs no change is not copied.
fn translate<'a>(format: &'a str, offset: &str, zone: &str) -> Result<Cow<'a, str>, DataError> {
    let (mut out, mut copied, mut end) = (String::new(), 0, 0);
    while let Some(start) = format.as_bytes()[end..].iter().position(|byte| *byte == b'%').map(|at| end + at) {
        let unpadded = format[start..].starts_with("%-");
        end = format.ceil_char_boundary(start + if unpadded { 3 } else { 2 });
        let specifier = &format[start..end];
        let known = if unpadded { UNPADDED } else { SHARED };
        if specifier.len() > 1 && known.bytes().any(|letter| specifier.as_bytes().ends_with(&[letter])) {
            continue;
        }
        out.push_str(&format[copied..start]);
        out.push_str(match specifier {
            "%c" => "%Y-%m-%d %H:%M:%S",
            "%x" => "%Y-%m-%d",
            "%X" | "%T" => "%H:%M:%S",
            "%h" => "%b",
            "%g" => "%3f",
            "%f" => "%6f",
            "%n" => "%9f",
            "%z" => offset,
            "%Z" => zone,
            _ => return Err(DataError::new(format_args!("`{}` is not a known format specifier", excerpt(specifier)))),
        });
        copied = end;
    }
    Ok(if copied == 0 { format.into() } else { (out + &format[copied..]).into() })
}
