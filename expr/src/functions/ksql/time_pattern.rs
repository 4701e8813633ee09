//! The patterns of Java's `DateTimeFormatter`, in English.

use std::collections::HashMap;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};
use rillway_record::DataError;

use crate::calendar::out_of_range;
use crate::error::{excerpt, expected};

const DATE_LETTERS: &str = "GyuMLdDE";
const TIME_LETTERS: &str = "ahHkKmsSn";
const ZONE_LETTERS: &str = "XxZzV";

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// As in Java, an abbreviation names a zone and not an offset: `PST` in July is read as summer time.
const ABBREVIATIONS: [(&[&str], &str); 9] = [
    (&["PST", "PDT"], "America/Los_Angeles"),
    (&["MST", "MDT"], "America/Denver"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["EST", "EDT"], "America/New_York"),
    (&["BST"], "Europe/London"),
    (&["CET", "CEST"], "Europe/Paris"),
    (&["EET", "EEST"], "Europe/Bucharest"),
    (&["JST"], "Asia/Tokyo"),
    (&["AEST", "AEDT"], "Australia/Sydney"),
];

/// What a pattern may show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parts {
    Date,
    Time,
    Both,
}

pub(super) struct Pattern(Vec<Item>);

enum Item {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    Optional(Pattern),
}

/// What has been read so far, by the letters of the pattern.
#[derive(Clone, Default)]
struct Fields {
    numbers: HashMap<char, i64>,
    zone: Option<TimeZone>,
}

pub(super) fn instant(millis: i64) -> Result<Timestamp, DataError> {
    Timestamp::from_millisecond(millis).map_err(|_| out_of_range())
}

/// A name of the IANA database, or an offset such as `+02:00` or `UTC+2`.
pub(super) fn zone(name: &str) -> Result<TimeZone, DataError> {
    let rest = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let fixed = offset(rest).filter(|(_, length)| *length == rest.len()).map(|(offset, _)| TimeZone::fixed(offset));
    let named = || TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    fixed.or_else(named).ok_or_else(|| expected("a time zone such as Europe/Berlin or +02:00", &name.into()))
}

/// The offset that `text` starts with, and its length.
fn offset(text: &str) -> Option<(Offset, usize)> {
    if text.starts_with(['Z', 'z']) {
        return Some((Offset::UTC, 1));
    }
    let rest = text.strip_prefix(['+', '-'])?;
    let written = &rest[..rest.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(rest.len())];
    let digits = written.replace(':', "");
    let part = |at: usize| {
        digits.get(at..digits.len().min(at + 2)).filter(|it| !it.is_empty()).and_then(|it| it.parse::<i32>().ok())
    };
    let seconds = part(0)? * 3600 + part(2).unwrap_or(0) * 60 + part(4).unwrap_or(0);
    let is_valid = [1, 2, 4, 6].contains(&digits.len()) && seconds <= 18 * 3600 && part(2).max(part(4)) < Some(60);
    let offset = Offset::from_seconds(if text.starts_with('-') { -seconds } else { seconds }).ok()?;
    is_valid.then_some((offset, 1 + written.len()))
}

impl Pattern {
    pub fn read(text: &str, parts: Parts) -> Result<Self, DataError> {
        let wrong = |why: &str| DataError::new(format_args!("the pattern '{}' {why}", excerpt(text)));
        let (mut items, mut outer, mut chars) = (Vec::new(), None, text.chars().peekable());
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_some() => items.push(Item::Literal('\'')),
                '\'' => loop {
                    match chars.next().ok_or_else(|| wrong("has no closing quote"))? {
                        '\'' if chars.next_if_eq(&'\'').is_none() => break,
                        other => items.push(Item::Literal(other)),
                    }
                },
                '[' if outer.is_none() => outer = Some(std::mem::take(&mut items)),
                ']' if let Some(before) = outer.take() => {
                    let optional = std::mem::replace(&mut items, before);
                    items.push(Item::Optional(Self(optional)));
                }
                '[' | ']' => return Err(wrong("has brackets that are nested or do not match")),
                _ if c.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                    let is_allowed = match parts {
                        Parts::Date => DATE_LETTERS.contains(c),
                        Parts::Time => TIME_LETTERS.contains(c),
                        Parts::Both => [DATE_LETTERS, TIME_LETTERS, ZONE_LETTERS].iter().any(|it| it.contains(c)),
                    };
                    if !is_allowed || count > 9 || (matches!(c, 'z' | 'Z') && count == 4) {
                        return Err(wrong(&format!(
                            "has `{}`, which is not supported here",
                            c.to_string().repeat(count.min(10))
                        )));
                    }
                    items.push(Item::Field(c, count));
                }
                _ => items.push(Item::Literal(c)),
            }
        }
        if outer.is_some() { Err(wrong("has no closing bracket")) } else { Ok(Self(items)) }
    }

    pub fn format(&self, time: &ZonedDateTime) -> String {
        let item = |item: &Item| match item {
            Item::Literal(c) => c.to_string(),
            Item::Field(letter, count) => format_field(*letter, *count, time),
            Item::Optional(inner) => inner.format(time),
        };
        self.0.iter().map(item).collect()
    }

    /// Epoch milliseconds. What the pattern leaves out is that of 1970's first instant. If it `is_lenient`, numbers
    /// may have any width, and text may follow.
    pub fn parse(&self, text: &str, zone: TimeZone, is_lenient: bool) -> Option<i64> {
        let mut fields = Fields::default();
        self.consume(text, &mut fields, is_lenient).filter(|rest| rest.is_empty() || is_lenient)?;
        let get = |letter| fields.numbers.get(&letter).copied();
        let small = |letter, default| i8::try_from(get(letter).unwrap_or(default)).ok();
        let first = Date::new(get('y').unwrap_or(1970).try_into().ok()?, small('M', 1)?, 1).ok()?;
        let date = match get('D') {
            Some(day) => first.with().day_of_year(day.try_into().ok()?).build().ok()?,
            // Java takes a day that the month lacks for its last.
            None => first
                .with()
                .day(Some(small('d', 1)?).filter(|day| *day <= 31)?.min(first.days_in_month()))
                .build()
                .ok()?,
        };
        if [('h', 12), ('K', 11), ('k', 24)].into_iter().any(|(letter, last)| get(letter) > Some(last)) {
            return None;
        }
        let on_clock = get('h').or(get('K')).map(|hour| hour % 12 + 12 * get('a').unwrap_or(0));
        let hour = get('H').or(get('k').map(|hour| hour % 24)).or(on_clock).unwrap_or(0);
        let time =
            Time::new(hour.try_into().ok()?, small('m', 0)?, small('s', 0)?, get('n').unwrap_or(0).try_into().ok()?)
                .ok()?;
        let instant = fields.zone.unwrap_or(zone).to_timestamp(date.to_datetime(time)).ok()?;
        Some(instant.as_nanosecond().div_euclid(1_000_000) as i64)
    }

    /// Gives the text that is left.
    fn consume<'t>(&self, mut text: &'t str, fields: &mut Fields, is_lenient: bool) -> Option<&'t str> {
        for (index, item) in self.0.iter().enumerate() {
            text = match item {
                Item::Literal(c) => text.strip_prefix(|own: char| own.eq_ignore_ascii_case(c))?,
                Item::Optional(inner) => {
                    let mut tried = fields.clone();
                    inner.consume(text, &mut tried, is_lenient).inspect(|_| *fields = tried).unwrap_or(text)
                }
                Item::Field(letter, count) if is_number(*letter, *count) => {
                    // In `yyyyMMdd`, the year leaves the last four digits to the fields after it.
                    let following = self.0[index + 1..].iter().map_while(|item| match item {
                        Item::Field(letter, count) if is_number(*letter, *count) => Some(count),
                        _ => None,
                    });
                    let (reserved, digits) =
                        (following.sum::<usize>(), text.bytes().take_while(u8::is_ascii_digit).count());
                    let is_fixed = if is_lenient { reserved > 0 } else { *letter == 'S' || *count == 2 };
                    let width = if is_fixed { *count } else { digits.saturating_sub(reserved) };
                    let number: i64 = text
                        .get(..width)
                        .filter(|_| width <= digits && (is_lenient || width >= *count))?
                        .parse()
                        .ok()?;
                    let (letter, number) = match letter {
                        'y' | 'u' if *count == 2 && width == 2 => ('y', 2000 + number),
                        'u' => ('y', number),
                        'L' => ('M', number),
                        'S' => ('n', number.checked_mul(10i64.pow(9 - *count as u32))?),
                        other => (*other, number),
                    };
                    fields.numbers.insert(letter, number);
                    &text[width..]
                }
                Item::Field(letter, _) => &text[consume_word(*letter, text, fields)?..],
            };
        }
        Some(text)
    }
}

fn is_number(letter: char, count: usize) -> bool {
    "yudDhHkKmsSn".contains(letter) || (matches!(letter, 'M' | 'L') && count < 3)
}

/// Gives the length of the word.
fn consume_word(letter: char, text: &str, fields: &mut Fields) -> Option<usize> {
    let starts_with = |word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let (letter, words, first): (_, &[&str], _) = match letter {
        'M' | 'L' => ('M', &MONTHS, 1),
        'E' => ('E', &DAYS, 1),
        'a' => ('a', &["AM", "PM"], 0),
        'G' => ('G', &["AD"], 1),
        _ => {
            let is_named = matches!(letter, 'z' | 'V') && !text.starts_with(['+', '-']);
            let (found, length) = if is_named {
                let name = &text
                    [..text.find(|c: char| !c.is_ascii_alphanumeric() && !"/_+-:".contains(c)).unwrap_or(text.len())];
                let known =
                    ABBREVIATIONS.iter().find(|(names, _)| names.iter().any(|it| it.eq_ignore_ascii_case(name)));
                (zone(known.map_or(name, |(_, zone)| zone)).ok()?, name.len())
            } else {
                offset(text).map(|(offset, length)| (TimeZone::fixed(offset), length))?
            };
            fields.zone = Some(found);
            return Some(length);
        }
    };
    let spellings = |word: &&'static str| [*word, &word[..word.len().min(3)]].into_iter().find(|it| starts_with(it));
    let (number, word) = (first..).zip(words).find_map(|(number, word)| Some((number, spellings(word)?)))?;
    fields.numbers.insert(letter, number);
    Some(word.len())
}

fn format_field(letter: char, count: usize, time: &ZonedDateTime) -> String {
    let word = |word: &str| match count {
        4 => word.to_owned(),
        5 => word[..1].into(),
        _ => word[..3].into(),
    };
    let number: i32 = match letter {
        'G' => return if time.year() > 0 { "AD" } else { "BC" }.into(),
        'y' | 'u' if count == 2 => time.year().rem_euclid(100).into(),
        'y' if time.year() < 1 => (1 - time.year()).into(),
        'y' | 'u' => time.year().into(),
        'M' | 'L' if count > 2 => return word(MONTHS[time.month() as usize - 1]),
        'M' | 'L' => time.month().into(),
        'd' => time.day().into(),
        'D' => time.day_of_year().into(),
        'E' => return word(DAYS[time.weekday().to_monday_zero_offset() as usize]),
        'a' => return if time.hour() < 12 { "AM" } else { "PM" }.into(),
        'h' => ((time.hour() + 11) % 12 + 1).into(),
        'H' => time.hour().into(),
        'k' => ((time.hour() + 23) % 24 + 1).into(),
        'K' => (time.hour() % 12).into(),
        'm' => time.minute().into(),
        's' => time.second().into(),
        'S' => time.subsec_nanosecond() / 10i32.pow(9 - count as u32),
        'n' => time.subsec_nanosecond(),
        'z' if time.time_zone().iana_name().is_some() => return time.strftime("%Z").to_string(),
        'V' if let Some(name) = time.time_zone().iana_name() => return name.into(),
        _ => return format_offset(letter, count, time.offset().seconds()),
    };
    format!("{number:0count$}")
}

fn format_offset(letter: char, count: usize, seconds: i32) -> String {
    if seconds == 0 && (matches!(letter, 'X' | 'z' | 'V') || (letter, count) == ('Z', 5)) {
        return "Z".into();
    }
    let (sign, hours, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60);
    match (letter, count) {
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3 | 5) | ('Z', 5) | ('z' | 'V', _) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}
