use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::skim;
use crate::compact::nested;
use crate::object::{FieldValues, null_fields, slot_of};
use crate::{DataError, Decimal, FieldNames, Object, Page, Text, Value, Verbatim};

const WHITE_SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// Checks all of `bytes`, and decodes in the same pass the fields named in `wanted`, at any depth.
/// Other fields stay readable, at the cost of another pass each. A field that no value can hold fails only when it is
/// read, so `wanted` never decides whether a record or a stored row is valid.
pub fn read(bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
    let text = text(bytes)?;
    if !text.starts_with('{') {
        serde_json::from_str::<IgnoredAny>(text).map_err(invalid)?;
    }
    decode(text, wanted, 0)
}

/// As [`read`], for bytes that lie in `page`. An object then keeps all of that alive, in place of a copy of its text.
#[inline]
pub fn read_in(page: &Page, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
    match text(bytes)? {
        text if text.starts_with('{') => decode_object((text, Some(page)), wanted, 1).map(Value::Object),
        _ => read(bytes, wanted),
    }
}

/// The text of a document, without the white space around it. Its syntax is not checked.
#[inline]
pub fn text(bytes: &[u8]) -> Result<&str, DataError> {
    Ok(simdutf8::compat::from_utf8(bytes).map_err(invalid)?.trim_matches(WHITE_SPACE))
}

/// The value of a field whose text [`scan`] gave.
#[inline]
pub fn scanned(field: &str) -> Result<Value, DataError> {
    static NONE: std::sync::LazyLock<FieldNames> = std::sync::LazyLock::new(FieldNames::default);
    decode(field, &NONE, 0)
}

/// As [`read`], but text and lists too are written again as these bytes.
#[inline]
pub(crate) fn read_key(bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
    let key = read(bytes, wanted)?;
    let is_written_alike = match &key {
        Value::Text(text) if text.len() + 2 == bytes.len() => true,
        Value::Text(_) | Value::List(_) => super::to_string(&key)?.as_bytes() == bytes,
        _ => true,
    };
    Ok(if is_written_alike { key } else { Verbatim::wrap(str::from_utf8(bytes).map_err(invalid)?, key) })
}

/// [`read`], for when speed does not matter.
pub fn parse(text: &str) -> Result<Value, DataError> {
    read(text.as_bytes(), &FieldNames::default())
}

/// The value that `text` starts with, whatever follows it.
pub fn parse_first(text: &str) -> Result<Value, DataError> {
    parse(&text[..skim::length_of_any(text).unwrap_or(text.len())])
}

pub(crate) fn read_field(object: &str, name: &str) -> Result<Value, DataError> {
    let mut found = None;
    scan(object, |field| (field == name).then_some(()), |(), text| found = Some(text))?;
    found.map_or(Ok(Value::Null), |text| decode(text, &FieldNames::default(), 0))
}

pub(crate) fn read_entries(object: &str) -> Result<Vec<(Text, Value)>, DataError> {
    let mut entries = IndexMap::with_capacity_and_hasher(12, foldhash::fast::RandomState::default());
    // Of a repeated name the last counts, as in every other read.
    scan(object, |field| Some(Text::from(field)), |name, text| _ = entries.insert(name, text))?;
    let (mut values, none) = (Vec::with_capacity(entries.len()), FieldNames::default());
    for (name, text) in entries {
        values.push((name, decode(text, &none, 0)?));
    }
    Ok(values)
}

/// As [`read_entries`], but a repeated name has an entry for each of its values.
pub(crate) fn read_every_entry(object: &str) -> Result<Vec<(Text, Value)>, DataError> {
    // By their places in the text, since a scan that starts over gives the first ones again.
    let (mut entries, none) = (BTreeMap::new(), FieldNames::default());
    scan(object, |field| Some(Text::from(field)), |name, text| _ = entries.insert(text.as_ptr(), (name, text)))?;
    entries.into_values().map(|(name, text)| Ok((name, decode(text, &none, 0)?))).collect()
}

fn invalid(cause: impl fmt::Display) -> DataError {
    DataError::new(format_args!("not valid JSON: {cause}"))
}

/// `text` is an object, or other JSON whose syntax has been checked.
fn decode(text: &str, wanted: &FieldNames, depth: usize) -> Result<Value, DataError> {
    Ok(match text.as_bytes().first() {
        Some(b'{') => decode_object((text, None), wanted, nested(depth)?)?.into(),
        Some(b'[') => {
            let depth = nested(depth)?;
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            Value::List(items.iter().map(|item| decode(item.get(), wanted, depth)).collect::<Result<_, _>>()?)
        }
        Some(b'"') if memchr::memchr(b'\\', text.as_bytes()).is_none() => text[1..text.len() - 1].into(),
        Some(b'"') => Value::Text(serde_json::from_str(text).map_err(invalid)?),
        Some(b't') => Value::Bool(true),
        Some(b'f') => Value::Bool(false),
        Some(b'n') => Value::Null,
        _ => decode_number(text)?,
    })
}

/// Leaves out `-0`, whose sign an integer would lose.
#[inline]
fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|integer| *integer != 0 || text.len() == 1)
}

/// An exponent makes a float, and a point without one a decimal.
fn decode_number(text: &str) -> Result<Value, DataError> {
    if let Some(integer) = integer(text) {
        return Ok(Value::Int(integer));
    }
    let float = || match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Value::Float(number)),
        _ => Err(DataError::new(format_args!("the number {text:.40} is out of range"))),
    };
    let value = match text.bytes().rfind(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        None if text == "-0" => Value::Int(0),
        None => return Ok(Value::BigInt(text.into())),
        Some(b'.') => match Decimal::parse(text).filter(|decimal| decimal.units() != 0 || !text.starts_with('-')) {
            Some(decimal) => return Ok(decimal.marked_from_json().into()),
            None => Decimal::parse_rounded(text, Decimal::MAX_SCALE).map_or_else(float, |it| Ok(it.into()))?,
        },
        Some(_) => float()?,
    };
    Ok(Verbatim::wrap(text, value))
}

fn decode_object((text, page): (&str, Option<&Page>), wanted: &FieldNames, depth: usize) -> Result<Object, DataError> {
    let mut values = null_fields(wanted.len());
    let slots = &mut values[..];
    let (mut has_failed, mut found, mut count) = (false, 0u32, 0);
    scan(
        text,
        |field| slot_of(wanted, field),
        |slot, field| {
            (found, count) = (found | 1u32.unbounded_shl(slot as u32), count + 1);
            match integer(field) {
                Some(integer) => slots[slot] = Value::Int(integer),
                None => match decode(field, wanted, depth) {
                    Ok(value) => slots[slot] = value,
                    Err(_) => has_failed = true,
                },
            }
        },
    )?;
    if has_failed {
        return Ok(Object::from_json((text, page), FieldNames::default(), FieldValues::new(), None));
    }
    let found = (found.count_ones() == count && wanted.len() <= u32::BITS as usize).then_some(found);
    Ok(Object::from_json((text, page), wanted.clone(), values, found))
}

/// Hands `take` the text of each field that `select` picks. It may start over once.
#[inline]
pub fn scan<'a, K>(
    object: &'a str,
    mut select: impl FnMut(&str) -> Option<K>,
    mut take: impl FnMut(K, &'a str),
) -> Result<(), DataError> {
    if skim::fields(object, |name, text| select(name).into_iter().for_each(|picked| take(picked, text))).is_some() {
        return Ok(());
    }
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Scan { select, take }).and_then(|()| parser.end()).map_err(invalid)
}

struct Scan<S, T> {
    select: S,
    take: T,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, K, S: FnMut(&str) -> Option<K>, T: FnMut(K, &'a str)> Visitor<'a> for Scan<S, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Name(name)) = map.next_key()? {
            match (self.select)(&name) {
                Some(picked) => (self.take)(picked, map.next_value::<&RawValue>()?.get()),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
