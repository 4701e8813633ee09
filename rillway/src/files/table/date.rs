//! Dates and times as people write them, turned into ISO 8601.

use std::fmt::Write;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use regex::{Captures, Regex};
use rillway_record::{Value, time};

use crate::files::options::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u) ^
        (?: (?:mon|tue|wed|thu|fri|sat|sun) [a-z]* ,? \x20 )?
        (?<first> \d{1,4} | [a-z]{3,9} ) (?:st|nd|rd|th)? (?<mark> [-/.] | \.?\x20 )
        (?<second> \d{1,2} | [a-z]{3,9} ) (?:st|nd|rd|th)? (?<other_mark> [-/.] | [.,]?\x20 )
        (?<third> \d{1,4} )
        (?: (?: T | ,?\x20+ (?:at\x20)? )
            (?<hour> \d{1,2} ) : (?<minute> \d\d ) (?: : (?<seconds> \d\d ) (?: [.,] (?<fraction> \d{1,9} ) )? )?
            (?: (?u:\s)? (?<half> [ap] ) \.?m\.? )?
            \x20? (?<utc> z | utc | gmt )? (?: (?<zone_hours> [-+]\d\d ) :? (?<zone_minutes> \d\d )? )?
        )? $";
    Regex::new(pattern).expect("the pattern is valid")
});

/// ISO 8601 stays as it is written.
pub fn parse(cell: &str, order: DateOrder) -> Option<Value> {
    let is_iso = cell.as_bytes().get(4) == Some(&b'-') && !cell.ends_with("UTC") && !cell.ends_with("GMT");
    if is_iso && time::parse_timestamp(cell).is_ok() {
        return Some(cell.into());
    }
    let parts = SPELLING.captures(cell)?;
    let mut iso = day(&parts, order)?.to_string();
    if parts.name("hour").is_some() {
        write!(iso, "T{}", clock(&parts)?).ok()?;
        match (parts.name("zone_hours"), parts.name("zone_minutes")) {
            (Some(hours), minutes) => {
                write!(iso, "{}:{}", hours.as_str(), minutes.map_or("00", |m| m.as_str())).ok()?
            }
            _ if parts.name("utc").is_some() => iso.push('Z'),
            _ => {}
        }
    }
    Some(iso.into())
}

/// A spreadsheet's count of days from the end of 1899, to the nearest second.
pub fn from_serial(cell: &str) -> Option<Value> {
    const EPOCH_SERIAL: f64 = 25_569.0;
    // Earlier ones are off by the leap day that 1900 lacked, and later ones are hardly dates.
    let days = cell.replace(',', ".").parse::<f64>().ok().filter(|days| (61.0..100_000.0).contains(days))?;
    let iso = time::format_timestamp(((days - EPOCH_SERIAL) * 86_400.0).round() as i64 * 1000);
    Some(iso.trim_end_matches('Z').trim_end_matches("T00:00:00").into())
}

fn day(parts: &Captures<'_>, order: DateOrder) -> Option<Date> {
    let (first, second, third, mark) = (&parts["first"], &parts["second"], &parts["third"], &parts["mark"]);
    let (year, month, day) = match (month_named(first), month_named(second)) {
        (Some(month), _) => (third, month, second),
        (_, Some(month)) if first.len() == 4 => (first, month, third),
        (_, Some(month)) => (third, month, first),
        _ if mark != &parts["other_mark"] || mark == " " => return None,
        _ if first.len() == 4 => (first, second.parse().ok()?, third),
        // `1.2.10` is a version and `12-10-33` a part number.
        _ if third.len() < 4 && (mark == "-" || (mark == "." && first.len() + second.len() < 4)) => return None,
        // No country writes the month first with dots.
        _ if mark.starts_with('.') || order == DateOrder::Dmy => (third, second.parse().ok()?, first),
        _ => (third, first.parse().ok()?, second),
    };
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year @ 1000..) => year,
        // As POSIX has it.
        (2, year @ ..69) => 2000 + year,
        (2, year) => 1900 + year,
        _ => return None,
    };
    Date::new(year, month, day.parse().ok()?).ok()
}

fn month_named(word: &str) -> Option<i8> {
    let word = word.to_ascii_lowercase();
    MONTHS.iter().zip(1..).find(|(month, _)| month.starts_with(&word)).map(|(_, number)| number)
}

fn clock(parts: &Captures<'_>) -> Option<Time> {
    let part = |name| parts.name(name).map_or("0", |found| found.as_str());
    let hour = match (part("hour").parse::<i8>().ok()?, part("half")) {
        (hour, "0") => hour,
        (hour @ 1..=12, "a" | "A") => hour % 12,
        (hour @ 1..=12, _) => hour % 12 + 12,
        _ => return None,
    };
    let nanoseconds = format!("{:0<9}", part("fraction")).parse().ok()?;
    Time::new(hour, part("minute").parse().ok()?, part("seconds").parse().ok()?, nanoseconds).ok()
}
