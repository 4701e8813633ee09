//! Text as Java has it, where lengths and positions count UTF-16 units. Several of these take bytes too.

use std::sync::LazyLock;

use regex::Regex;
use rillway_record::{DataError, Object, Value};

use crate::error::expected;
use crate::functions::{Arguments, Function, Outcome, function, list, size};
use crate::limits::check_text;
use crate::work;

pub static ALL: &[Function] = &[
    function(&["ksql_len"], 1..=1, |a| match &a[0] {
        Value::Text(text) => Ok(size(text.chars().map(char::len_utf16).sum())),
        _ => Ok(size(a.bytes(0)?.len())),
    })
    .skimming(),
    function(&["ksql_substring"], 2..=3, substring),
    function(&["ksql_lpad"], 3..=3, |a| pad(a, true)),
    function(&["ksql_rpad"], 3..=3, |a| pad(a, false)),
    function(&["ksql_split"], 2..=2, split),
    function(&["ksql_instr"], 4..=4, instr),
    function(&["ksql_trim"], 1..=1, |a| Ok(a.text(0)?.trim_matches(|c| c <= ' ').into())),
    function(&["ksql_initcap"], 1..=1, |a| {
        let (mut capitalized, mut starts_word) = (String::new(), true);
        for c in a.text(0)?.to_lowercase().chars() {
            let is_space = c.is_ascii_whitespace() || c == '\x0b';
            match c {
                _ if is_space && capitalized.is_empty() => {}
                _ if starts_word => capitalized.extend(c.to_uppercase()),
                _ => capitalized.push(c),
            }
            starts_word = is_space;
        }
        Ok(capitalized.into())
    })
    .costly(),
    function(&["ksql_chr"], 1..=1, chr),
    function(&["ksql_mask"], 7..=7, mask).seeing_nulls().costly(),
    function(&["ksql_split_to_map"], 3..=3, |a| {
        let (text, between, within) = (a.text(0)?, a.text(1)?, a.text(2)?);
        if between.is_empty() || within.is_empty() || between == within {
            return Ok(Value::Null);
        }
        let entries = text.split(between).filter_map(|entry| {
            let mut parts = entry.split(within);
            Some((parts.next()?.into(), parts.next()?.into()))
        });
        Ok(Object::from_iter(super::collections::last_of_each(entries)).into())
    }),
    function(&["ksql_upper"], 1..=1, |a| Ok(a.text(0)?.to_uppercase().into())),
    function(&["ksql_lower"], 1..=1, |a| Ok(a.text(0)?.to_lowercase().into())),
    function(&["ksql_replace"], 3..=3, |a| {
        let (text, from, to) = (a.text(0)?, a.text(1)?, a.text(2)?);
        check_text(text.len() + text.matches(from).count() * to.len().saturating_sub(from.len()))?;
        Ok(text.replace(from, to).into())
    }),
    function(&["ksql_pattern"], 1..=1, pattern),
    function(&["ksql_replacement"], 2..=2, replacement),
];

/// Text as UTF-16, or bytes, each as one unit.
fn units(a: &Arguments<'_>, index: usize) -> Result<Vec<u16>, DataError> {
    match &a[index] {
        Value::Text(text) => Ok(text.encode_utf16().collect()),
        _ => Ok(a.bytes(index)?.iter().map(|byte| u16::from(*byte)).collect()),
    }
}

/// The reverse of [`units`], for a result of the type of `like`. Half a character becomes `?`, as Java writes it.
fn from_units(units: &[u16], like: &Value) -> Value {
    match like {
        Value::Bytes(_) => Value::Bytes(units.iter().map(|unit| *unit as u8).collect()),
        _ => char::decode_utf16(units.iter().copied()).map(|c| c.unwrap_or('?')).collect::<String>().into(),
    }
}

fn substring(a: &Arguments<'_>) -> Outcome {
    let (all, place) = (units(a, 0)?, a.integer(1)?);
    let length = all.len() as i64;
    let start = if place < 0 { length + place } else { place - 1 }.clamp(0, length);
    let end = start.saturating_add(a.integer_or(2, length)?).clamp(start, length);
    Ok(from_units(&all[start as usize..end as usize], &a[0]))
}

fn pad(a: &Arguments<'_>, on_left: bool) -> Outcome {
    let (mut kept, filler) = (units(a, 0)?, units(a, 2)?);
    let Some(width) = usize::try_from(a.integer(1)?).ok().filter(|_| !filler.is_empty()) else {
        return Ok(Value::Null);
    };
    check_text(width)?;
    kept.truncate(width);
    let padding = Vec::from_iter(filler.into_iter().cycle().take(width - kept.len()));
    Ok(from_units(&if on_left { [padding, kept] } else { [kept, padding] }.concat(), &a[0]))
}

fn find(all: &[u16], part: &[u16], from: usize) -> Result<Option<usize>, DataError> {
    let found = (from..(all.len() + 1).saturating_sub(part.len())).find(|at| all[*at..].starts_with(part));
    work::spend((found.unwrap_or(all.len()).saturating_sub(from) + 1).saturating_mul(1 + part.len() / 8))
        .map(|()| found)
}

fn split(a: &Arguments<'_>) -> Outcome {
    let (all, separator) = (units(a, 0)?, units(a, 1)?);
    if separator.is_empty() && !all.is_empty() {
        return list::collect(all.chunks(1).map(|unit| from_units(unit, &a[0])));
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    while !separator.is_empty()
        && let Some(at) = find(&all, &separator, start)?
    {
        parts.push(start..at);
        start = at + separator.len();
    }
    parts.push(start..all.len());
    list::collect(parts.into_iter().map(|part| from_units(&all[part], &a[0])))
}

/// The place of an occurrence, counted from a place. From a negative place it searches backwards.
fn instr(a: &Arguments<'_>) -> Outcome {
    let (mut all, mut part, place, occurrence) = (units(a, 0)?, units(a, 1)?, a.integer(2)?, a.integer(3)?);
    if place.unsigned_abs() > all.len() as u64 || occurrence < 1 {
        return Ok(0.into());
    }
    if place < 0 {
        all.reverse();
        part.reverse();
    }
    // Java counts a start before the first unit from the end.
    let skipped = if place == 0 { all.len().saturating_sub(1) } else { place.unsigned_abs() as usize - 1 };
    let mut next = skipped;
    for _ in 0..if part.is_empty() { 1 } else { occurrence } {
        let Some(at) = find(&all, &part, next)? else { return Ok(0.into()) };
        next = at + 1;
    }
    let at = (next - 1 - skipped) as i64;
    Ok(Value::Int(if place < 0 { all.len() as i64 + place - at - part.len() as i64 + 2 } else { at + place }))
}

/// From a code point, or from escapes such as `\u00e9`.
fn chr(a: &Arguments<'_>) -> Outcome {
    let Value::Text(escapes) = &a[0] else {
        return Ok(u32::try_from(a.integer(0)?).ok().and_then(char::from_u32).map(String::from).into());
    };
    if escapes.len() < 6 || !escapes.starts_with("\\u") {
        return Ok(Value::Null);
    }
    let mut decoded = Vec::new();
    for escape in escapes.split("\\u").skip(1) {
        let unit = escape.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
        decoded.push(unit.ok_or_else(|| expected("four hexadecimal digits after `\\u`", &a[0]))?);
        decoded.extend(escape[4..].encode_utf16());
    }
    Ok(from_units(&decoded, &a[0]))
}

/// Takes the text, which part to mask, that part's length, and the masks of upper case, lower case, digits and the rest.
fn mask(a: &Arguments<'_>) -> Outcome {
    static CLASSES: LazyLock<[Regex; 3]> =
        LazyLock::new(|| [r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"].map(|class| Regex::new(class).expect("it is valid")));
    if a[0].is_null() || a[2].is_null() {
        return Ok(Value::Null);
    }
    let (text, count) = (a.text(0)?, usize::try_from(a.integer(2)?).map_err(|_| expected("a count", &a[2]))?);
    let length = text.chars().count();
    let masked = match a.text(1)? {
        "left" => 0..count,
        "right" => length.saturating_sub(count)..length,
        "keep_left" => count..length,
        _ => 0..length.saturating_sub(count),
    };
    let mask_at = |index: usize| match &a[index] {
        Value::Null => Ok(None),
        Value::Text(mask) if mask.chars().count() == 1 => Ok(mask.chars().next()),
        other => Err(expected("a mask of one character", other)),
    };
    let masks = [mask_at(3)?, mask_at(4)?, mask_at(5)?, mask_at(6)?];
    let class = |c: char| CLASSES.iter().position(|class| class.is_match(c.encode_utf8(&mut [0; 4]))).unwrap_or(3);
    let shown = |(at, c)| if masked.contains(&at) { masks[class(c)].unwrap_or(c) } else { c };
    Ok(text.chars().enumerate().map(shown).collect::<String>().into())
}

/// Passes a regular expression on, unless it has syntax that means one thing to Java and another to RE2.
fn pattern(a: &Arguments<'_>) -> Outcome {
    let (mut rest, mut in_class) = (a.text(0)?, false);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let flaw = match c {
            '\\' => {
                let end = if rest.starts_with('Q') { "\\E" } else { "}" };
                let is_long = rest.starts_with('Q') || rest.get(1..2) == Some("{") && rest.starts_with(['p', 'P', 'x']);
                let after = if is_long { rest.split_once(end).map(|it| it.1) } else { rest.strip_prefix(|_| true) };
                rest = after.unwrap_or_default();
                continue;
            }
            '[' | '&' if in_class && (c == '[' || rest.starts_with('&')) => "classes within a class",
            '*' | '+' | '?' | '}' if !in_class && rest.starts_with('+') => "possessive quantifiers",
            _ => {
                in_class = c == '[' || (in_class && c != ']');
                continue;
            }
        };
        return Err(expected(&format!("a pattern without {flaw}"), &a[0]));
    }
    Ok(a[0].clone())
}

/// Turns Java's `$1` and `\$` into what `regexp_replace` takes. The second argument is the pattern.
fn replacement(a: &Arguments<'_>) -> Outcome {
    let (mut translated, mut chars) = (String::new(), a.text(0)?.chars());
    let has_ten_groups = a.text(1)?.matches('(').count() >= 10;
    while let Some(c) = chars.next() {
        match (c, matches!(c, '$' | '\\').then(|| chars.next()).flatten()) {
            ('$', Some('1'..='9')) if has_ten_groups && chars.as_str().starts_with(|c: char| c.is_ascii_digit()) => {
                return Err(expected("no group beyond `$9`", &a[0]));
            }
            ('$', Some(digit @ '0'..='9')) => translated.extend(['\\', digit]),
            ('\\', Some('\\')) => translated.push_str("\\\\"),
            ('\\', Some(escaped)) => translated.push(escaped),
            ('$' | '\\', _) => return Err(expected("a group's number after `$`, and a character after `\\`", &a[0])),
            _ => translated.push(c),
        }
    }
    Ok(translated.into())
}
