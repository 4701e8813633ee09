use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::skim;
use crate::compact::nested;
use crate::object::FieldValues;
use crate::{DataError, FieldNames, Object, Text, Value};

/// Checks all of `bytes`, and decodes in the same pass the fields named in `wanted`, at any depth.
/// Other fields stay readable, at the cost of another pass each.
pub fn read(bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
    let text = std::str::from_utf8(bytes).map_err(invalid)?.trim_matches([' ', '\t', '\n', '\r']);
    if !text.starts_with('{') {
        serde_json::from_str::<IgnoredAny>(text).map_err(invalid)?;
    }
    decode(text, wanted, 0)
}

/// [`read`], for when speed does not matter.
pub fn parse(text: &str) -> Result<Value, DataError> {
    read(text.as_bytes(), &FieldNames::default())
}

pub(crate) fn read_field(object: &str, name: &str) -> Result<Value, DataError> {
    let mut found = None;
    scan(object, |field| (field == name).then_some(()), |(), text| found = Some(text))?;
    found.map_or(Ok(Value::Null), |text| decode(text, &FieldNames::default(), 0))
}

pub(crate) fn read_entries(object: &str) -> Result<Vec<(Text, Value)>, DataError> {
    let mut entries = Vec::new();
    let mut places = std::collections::HashMap::new();
    scan(
        object,
        |field| Some(Text::from(field)),
        |name, text| {
            // Of a repeated name the last counts, as in every other read.
            let place = *places.entry(name.clone()).or_insert(entries.len());
            match entries.get_mut(place) {
                Some(entry) => *entry = (name, text),
                None => entries.push((name, text)),
            }
        },
    )?;
    let none = FieldNames::default();
    entries.into_iter().map(|(name, text)| Ok((name, decode(text, &none, 0)?))).collect()
}

fn invalid(cause: impl fmt::Display) -> DataError {
    DataError::new(format_args!("not valid JSON: {cause}"))
}

/// `text` is an object, or other JSON whose syntax has been checked.
fn decode(text: &str, wanted: &FieldNames, depth: usize) -> Result<Value, DataError> {
    Ok(match text.as_bytes().first() {
        Some(b'{') => decode_object(text, wanted, nested(depth)?)?,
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

fn decode_number(text: &str) -> Result<Value, DataError> {
    if let Ok(integer) = text.parse() {
        return Ok(Value::Int(integer));
    }
    if !text.contains(['.', 'e', 'E']) {
        return Ok(Value::BigInt(text.into()));
    }
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Value::Float(number)),
        _ => Err(DataError::new(format_args!("the number {text:.40} is out of range"))),
    }
}

fn decode_object(text: &str, wanted: &FieldNames, depth: usize) -> Result<Value, DataError> {
    let mut values = FieldValues::with_capacity(wanted.len());
    wanted.iter().for_each(|_| values.push(Value::Null));
    let slots = &mut values[..];
    let mut failure = None;
    scan(
        text,
        |field| wanted.iter().position(|name| name == field),
        |index, field| match field.parse() {
            Ok(integer) => slots[index] = Value::Int(integer),
            Err(_) => match decode(field, wanted, depth) {
                Ok(value) => slots[index] = value,
                Err(error) => failure = Some(error),
            },
        },
    )?;
    failure.map_or_else(|| Ok(Object::from_json(text, wanted.clone(), values).into()), Err)
}

/// Hands `take` the text of each field that `select` picks. It may start over once.
#[inline]
fn scan<'a, K>(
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
