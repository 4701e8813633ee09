//! The keys that typed text may stand for. Any key that a query prints can be typed back.

use std::collections::BTreeSet;

use rillway_plan::KeyPlacement;
use rillway_record::{Decimal, Format, Object, Partition, RecordLine, Text, Value, json, time};

use super::{QueryError, invalid};
use crate::keys::{fit_key, hash_as};

/// One day, in nanoseconds.
pub(super) const DAY: i128 = 86_400_000_000_000;
/// The most keys that one text may stand for: enough for a key with four times in it.
const MAX_SPELLINGS: usize = 81;

/// The keys that typed text may stand for: the text itself, and what it spells as JSON.
pub(super) fn spellings(text: &str) -> Result<Vec<Value>, QueryError> {
    let mut keys = Vec::new();
    for key in [Some(Value::from(text)), as_json(text)].into_iter().flatten() {
        if let Value::Text(text) = &key {
            keys.push(Value::Bytes(text.as_bytes().into()));
        }
        keys.extend(printed_alike(key)?);
    }
    // JSON has no `+1.5` or `.5`, and rounds a number that has an exponent.
    keys.extend(Decimal::parse(text).map(Value::from));
    Ok(keys)
}

pub(super) fn as_json(text: &str) -> Option<Value> {
    json::parse(text).ok().filter(|key| !key.is_null())
}

/// Parses a date or a time, as nanoseconds since the epoch.
pub(super) fn as_time(text: &str) -> Option<i128> {
    // The parser also takes `20240309`, which no time is printed as.
    text.contains('-').then(|| time::exact_time(&text.into()).ok()).flatten()
}

/// The bytes of `{"base64": "..."}`.
pub(super) fn as_bytes(key: &Value) -> Option<Value> {
    let bytes = matches!(key, Value::Object(_)).then(|| RecordLine::bytes(key, &Format::Bytes).ok().flatten());
    Some(Value::Bytes(bytes??.into()))
}

/// `key`, and the keys that differ from it in having times, dates or bytes where JSON shows none.
pub(super) fn printed_alike(key: Value) -> Result<Vec<Value>, QueryError> {
    let mut keys = match &key {
        Value::Text(text) => {
            let nanos = as_time(text);
            let date = nanos.filter(|nanos| nanos % DAY == 0).map(|nanos| Value::Date((nanos / DAY) as i32));
            [Some(key.clone()), nanos.and_then(Value::of_nanos), date].into_iter().flatten().collect()
        }
        Value::List(items) => combinations(items.iter().cloned())?.into_iter().map(Value::from).collect(),
        Value::Object(object) => {
            let (names, fields): (Vec<Text>, Vec<Value>) = object.entries().map_err(invalid)?.into_iter().unzip();
            let object = |fields| names.iter().cloned().zip(fields).collect::<Object>().into();
            combinations(fields.into_iter())?.into_iter().map(object).collect()
        }
        _ => vec![key.clone()],
    };
    keys.extend(as_bytes(&key));
    Ok(keys)
}

fn combinations(parts: impl Iterator<Item = Value>) -> Result<Vec<Vec<Value>>, QueryError> {
    let mut all = vec![Vec::new()];
    for part in parts {
        let choices = printed_alike(part)?;
        if all.len() * choices.len() > MAX_SPELLINGS {
            return Err(invalid("the key has too many times in it to be looked up; list the store instead"));
        }
        let before = all.len();
        (1..choices.len()).for_each(|_| all.extend_from_within(..before));
        all.iter_mut().enumerate().for_each(|(index, parts)| parts.push(choices[index / before].clone()));
    }
    Ok(all)
}

/// The partitions that a typed key belongs on: usually one, and none if the store cannot hold it.
pub fn partitions_of_key(placed: &KeyPlacement, text: &str) -> Result<BTreeSet<Partition>, QueryError> {
    let can_be_held = |key: &&Value| !placed.typed || fit_key(&placed.format, key).as_ref() == Some(*key);
    let home = |key| Some(Partition(hash_as(&placed.format, key, &mut Vec::new()).ok()? % placed.partitions));
    Ok(spellings(text)?.iter().filter(can_be_held).filter_map(home).collect())
}
