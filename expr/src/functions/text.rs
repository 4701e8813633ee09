//! Text. Lengths and positions count code points.

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::format_compact;
use foldhash::{HashMap, HashSet};
use md5::{Digest, Md5};
use rillway_record::{DataError, Text, Value};
use sha2::Sha256;

use super::chars::{characters, join, length};
use super::{ANY_NUMBER, Arguments, Function, Outcome, function, list, size};
use crate::cast::Type;
use crate::error::expected;
use crate::limits::check_text;

pub static ALL: &[Function] = &[
    function(&["upper", "ucase"], 1..=1, |a| Ok(change_case(a.text(0)?, str::make_ascii_uppercase, upper))),
    function(&["lower", "lcase"], 1..=1, |a| Ok(change_case(a.text(0)?, str::make_ascii_lowercase, lower))),
    function(&["length", "len", "char_length"], 1..=1, |a| match &a[0] {
        Value::List(items) => Ok(size(items.len())),
        Value::Text(text) => Ok(size(text.chars().count())),
        other => Err(expected("text or a list", other)),
    })
    .skimming(),
    function(&["strlen", "octet_length"], 1..=1, |a| Ok(size(a.bytes(0)?.len()))).skimming(),
    function(&["concat"], 1..=ANY_NUMBER, concat).seeing_nulls(),
    function(&["concat_ws"], 2..=ANY_NUMBER, |a| {
        if a[0].is_null() { Ok(Value::Null) } else { join(a.iter().skip(1), a.text(0)?) }
    })
    .seeing_nulls(),
    function(&["contains"], 2..=2, contains).skimming(),
    function(&["starts_with", "prefix"], 2..=2, |a| Ok(a.text(0)?.starts_with(a.text(1)?).into())).skimming(),
    function(&["ends_with", "suffix"], 2..=2, |a| Ok(a.text(0)?.ends_with(a.text(1)?).into())).skimming(),
    function(&["strpos", "instr", "position"], 2..=2, |a| {
        let text = a.text(0)?;
        Ok(size(text.find(a.text(1)?).map_or(0, |at| text[..at].chars().count() + 1)))
    })
    .skimming(),
    function(&["substring", "substr"], 2..=3, substring),
    function(&["left"], 2..=2, |a| {
        let (text, count) = (a.text(0)?, a.integer(1)?);
        Ok(characters(text, 0..if count < 0 { length(text) + count } else { count }).into())
    }),
    function(&["right"], 2..=2, |a| {
        let (text, count) = (a.text(0)?, a.integer(1)?);
        Ok(characters(text, if count < 0 { count.saturating_neg() } else { length(text) - count }..i64::MAX).into())
    }),
    function(&["trim"], 1..=2, |a| Ok(a.text(0)?.trim_matches(trimmed(a)?).into())),
    function(&["ltrim"], 1..=2, |a| Ok(a.text(0)?.trim_start_matches(trimmed(a)?).into())),
    function(&["rtrim"], 1..=2, |a| Ok(a.text(0)?.trim_end_matches(trimmed(a)?).into())),
    function(&["lpad"], 3..=3, |a| pad(a).map(|(text, padding)| (padding + text).into())),
    function(&["rpad"], 3..=3, |a| pad(a).map(|(text, padding)| (Text::from(text) + &padding).into())),
    function(&["repeat"], 2..=2, |a| {
        let (text, times) = (a.text(0)?, a.integer(1)?.max(0) as usize);
        check_text(text.len().saturating_mul(times)).map(|()| text.repeat(times).into())
    }),
    function(&["replace"], 3..=3, replace),
    function(&["translate"], 3..=3, translate).costly(),
    function(&["reverse"], 1..=1, |a| Ok(a.text(0)?.chars().rev().collect::<Text>().into())),
    function(&["split_part"], 3..=3, |a| {
        let (text, separator, place) = (a.text(0)?, a.text(1)?, a.integer(2)?);
        let index = if place < 0 { split(text, separator).count() as i64 + place } else { place - 1 };
        Ok(usize::try_from(index).ok().and_then(|index| split(text, separator).nth(index)).unwrap_or("").into())
    }),
    function(&["string_split", "str_split", "split", "string_to_array"], 2..=2, |a| match (&a[0], &a[1]) {
        (Value::Null, _) => Ok(Value::Null),
        (_, Value::Null) => Ok(vec![a.text(0)?.into()].into()),
        _ => list::collect(split(a.text(0)?, a.text(1)?).map(Value::from)),
    })
    .seeing_nulls(),
    function(&["ascii"], 1..=1, |a| Ok(a.text(0)?.chars().next().map_or(0, |c| c as i64).into())),
    function(&["unicode", "ord"], 1..=1, |a| Ok(a.text(0)?.chars().next().map_or(-1, |c| c as i64).into())),
    function(&["chr"], 1..=1, |a| {
        let character = u32::try_from(a.integer(0)?).ok().and_then(char::from_u32);
        Ok(Text::from_iter([character.ok_or_else(|| expected("a code point", &a[0]))?]).into())
    }),
    function(&["encode"], 1..=1, |a| Type::Bytes.cast(&a[0])),
    function(&["decode"], 1..=1, |a| a.bytes(0).and_then(|_| Type::Text.cast(&a[0]))),
    function(&["hex", "to_hex"], 1..=1, |a| match &a[0] {
        Value::Int(integer) => Ok(format_compact!("{integer:X}").into()),
        _ => checked(a.bytes(0)?.iter().map(|byte| format_compact!("{byte:02X}")).collect()),
    })
    .costly(),
    function(&["md5"], 1..=1, |a| Ok(digest::<Md5>(a.bytes(0)?))),
    function(&["sha256"], 1..=1, |a| Ok(digest::<Sha256>(a.bytes(0)?))),
    function(&["base64", "to_base64"], 1..=1, |a| checked(BASE64_STANDARD.encode(a.bytes(0)?).into())),
    function(&["from_base64"], 1..=1, |a| {
        BASE64_STANDARD
            .decode(a.text(0)?)
            .map(|bytes| Value::Bytes(bytes.into()))
            .map_err(|_| expected("base64", &a[0]))
    }),
];

fn checked(text: Text) -> Outcome {
    check_text(text.len()).map(|()| text.into())
}

fn digest<D: Digest>(bytes: &[u8]) -> Value {
    D::digest(bytes).iter().map(|byte| format_compact!("{byte:02x}")).collect::<Text>().into()
}

fn change_case(text: &str, ascii: fn(&mut str), unicode: fn(char) -> char) -> Value {
    if !text.is_ascii() {
        return text.chars().map(unicode).collect::<Text>().into();
    }
    let mut changed = Text::from(text);
    ascii(&mut changed);
    changed.into()
}

/// As in DuckDB, one code point always maps to one.
fn upper(c: char) -> char {
    match c.to_uppercase() {
        _ if c == 'ß' => 'ẞ',
        // Greek with a subscript iota, whose full mapping is two letters.
        _ if matches!(c, 'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ') => char::from_u32(c as u32 + 8).unwrap_or(c),
        _ if matches!(c, 'ᾳ' | 'ῃ' | 'ῳ') => char::from_u32(c as u32 + 9).unwrap_or(c),
        mut upper if upper.len() == 1 => upper.next().unwrap_or(c),
        _ => c,
    }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(super) fn contains(a: &Arguments<'_>) -> Outcome {
    match &a[0] {
        Value::List(items) => Ok(list::position(items, &a[1])?.is_some().into()),
        _ => Ok(a.text(0)?.contains(a.text(1)?).into()),
    }
}

/// Joins lists if any argument is one, and text otherwise.
pub(super) fn concat(a: &Arguments<'_>) -> Outcome {
    if a.iter().any(|value| matches!(value, Value::List(_))) { list::concat(a.iter()) } else { join(a.iter(), "") }
}

fn substring(a: &Arguments<'_>) -> Outcome {
    let (text, place, count) = (a.text(0)?, a.integer(1)?, a.integer_or(2, i64::MAX)?);
    let start = if place < 0 { length(text) + place } else { place - 1 };
    let end = if a.len() == 2 { i64::MAX } else { start.saturating_add(count) };
    Ok(characters(text, start.min(end)..start.max(end)).into())
}

/// By default, Unicode's space separators: not tabs or line breaks.
fn trimmed<'a>(a: &'a Arguments<'_>) -> Result<impl Fn(char) -> bool + 'a, DataError> {
    let given = (a.len() > 1).then(|| a.text(1)).transpose()?;
    // Searching a long text for each character would take the product of their lengths.
    let many: Option<HashSet<char>> = given.filter(|given| given.len() > 32).map(|given| given.chars().collect());
    let is_space = |c: char| c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}');
    Ok(move |c| match (&many, given) {
        (Some(many), _) => many.contains(&c),
        (None, Some(few)) => few.contains(c),
        (None, None) => is_space(c),
    })
}

fn translate(a: &Arguments<'_>) -> Outcome {
    let (mut to, mut replacements) = (a.text(2)?.chars(), HashMap::default());
    for known in a.text(1)?.chars() {
        // Of a character that is named twice, the first counts.
        replacements.entry(known).or_insert(to.next());
    }
    checked(a.text(0)?.chars().filter_map(|c| replacements.get(&c).copied().unwrap_or(Some(c))).collect())
}

/// The text cut to the width, and what fills the rest of that.
fn pad<'a>(a: &'a Arguments<'_>) -> Result<(&'a str, Text), DataError> {
    let (width, filler) = (a.integer(1)?.max(0), a.text(2)?);
    check_text(width as usize)?;
    let text = characters(a.text(0)?, 0..width);
    let missing = (width - length(text)) as usize;
    if missing > 0 && filler.is_empty() {
        return Err(DataError::new("the padding is empty"));
    }
    let padding: Text = filler.chars().cycle().take(missing).collect();
    check_text(text.len() + padding.len()).map(|()| (text, padding))
}

fn replace(a: &Arguments<'_>) -> Outcome {
    let (text, from, to) = (a.text(0)?, a.text(1)?, a.text(2)?);
    if from.is_empty() {
        return Ok(text.into());
    }
    if to.len() > from.len() {
        check_text(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    Ok(text.replace(from, to).into())
}

/// An empty separator splits into code points.
fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty())
}
