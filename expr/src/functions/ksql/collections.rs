//! Arrays and maps. In these, NULL is an item like any other.

use std::collections::{HashMap, HashSet};

use rillway_record::{DataError, FieldNames, Object, Text, Value, key};

use crate::error::{excerpt, expected};
use crate::functions::list::{collect, counting, items};
use crate::functions::{ANY_NUMBER, Arguments, Function, Outcome, function};
use crate::limits::check_text;

/// More would give over a million rows.
const MAX_CUBE_COLUMNS: usize = 20;

pub static ALL: &[Function] = &[
    function(&["ksql_union"], 1..=2, |a| distinct(a.iter().flat_map(|list| items(list).unwrap_or_default()), |_| true)),
    function(&["ksql_intersect"], 2..=2, |a| among(a, true)),
    function(&["ksql_except"], 2..=2, |a| among(a, false)),
    function(&["ksql_slice"], 3..=3, slice).seeing_nulls(),
    function(&["ksql_zip"], 1..=ANY_NUMBER, |a| {
        let lists = Vec::from_iter(a.iter().map(|list| items(list).unwrap_or_default()));
        let longest = lists.iter().map(|list| list.len()).max().unwrap_or(0);
        collect((0..longest).map(|at| Value::List(lists.iter().map(|list| list.get(at).cloned().into()).collect())))
    })
    .seeing_nulls(),
    function(&["ksql_cube"], 1..=1, cube),
    function(&["ksql_series"], 2..=3, series),
    function(&["ksql_as_map"], 2..=2, |a| {
        let values = a.list(1)?.iter().cloned().chain(std::iter::repeat(Value::Null));
        Ok(Object::from_iter(last_of_each(a.list(0)?.iter().map(|key| key.to_string().into()).zip(values))).into())
    }),
    function(&["ksql_entries"], 1..=2, |a| {
        let (mut entries, names) = (in_java_order(&a[0])?, FieldNames::from(["K", "V"].map(Text::from)));
        if a.len() > 1 && a[1] == Value::Bool(true) {
            entries.sort_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
        }
        collect(entries.into_iter().map(|(key, value)| Object::new(names.clone(), [key.into(), value]).into()))
    }),
    // From entries, of which the last with a key counts, unless keys must be unique.
    function(&["ksql_map"], 1..=2, |a| {
        let entry = |entry: &Value| match entry {
            Value::Object(entry) => Ok((entry.get("K")?.to_string().into(), entry.get("V")?.into_owned())),
            other => Err(expected("an entry", other)),
        };
        let all = a.list(0)?.iter().map(entry).collect::<Result<Vec<(Text, Value)>, _>>()?;
        let mut seen = HashSet::new();
        match all.iter().find(|(key, _)| a.len() > 1 && !seen.insert(key.clone())) {
            Some((key, _)) => Err(DataError::new(format_args!("two entries get the key `{}`", excerpt(key)))),
            None => Ok(Object::from_iter(last_of_each(all)).into()),
        }
    }),
    // Java's text of a list, a map or a struct whose parts are text already.
    function(&["ksql_show"], 2..=2, |a| {
        let shown =
            |entries: Vec<(Text, Value)>| Vec::from_iter(entries.iter().map(|(key, value)| format!("{key}={value}")));
        let text = match a.text(1)? {
            "array" => format!("[{}]", Vec::from_iter(a.list(0)?.iter().map(Value::to_string)).join(", ")),
            "map" => format!("{{{}}}", shown(in_java_order(&a[0])?).join(", ")),
            _ => format!(
                "Struct{{{}}}",
                shown(entries(&a[0])?.into_iter().filter(|it| !it.1.is_null()).collect()).join(",")
            ),
        };
        check_text(text.len()).map(|()| text.into())
    }),
];

pub(super) fn entries(map: &Value) -> Result<Vec<(Text, Value)>, DataError> {
    if let Value::Object(object) = map { object.entries() } else { Err(expected("a map", map)) }
}

/// As a `HashMap` that was made for so many entries lists them. That is the order of ksqlDB's `MAP_KEYS`.
fn in_java_order(map: &Value) -> Result<Vec<(Text, Value)>, DataError> {
    let mut entries = entries(map)?;
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two();
    entries.sort_by_cached_key(|(key, _)| {
        let hash = key.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
    Ok(entries)
}

/// Each key once, where it first stood, with its last value.
pub(super) fn last_of_each(entries: impl IntoIterator<Item = (Text, Value)>) -> Vec<(Text, Value)> {
    let (mut kept, mut places) = (Vec::new(), HashMap::new());
    for entry in entries {
        let place = *places.entry(entry.0.clone()).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => kept.push(entry),
        }
    }
    kept
}

fn distinct<'a>(items: impl Iterator<Item = &'a Value>, keeps: impl Fn(&key::KeyBytes) -> bool) -> Outcome {
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    for item in items {
        let key = key::encode(item)?;
        if keeps(&key) && seen.insert(key) {
            kept.push(item.clone());
        }
    }
    collect(kept.into_iter())
}

fn among(a: &Arguments<'_>, is_wanted: bool) -> Outcome {
    let others = a.list(1)?.iter().map(key::encode).collect::<Result<HashSet<_>, _>>()?;
    distinct(a.list(0)?.iter(), |key| others.contains(key) == is_wanted)
}

/// A NULL bound is the list's own, and one outside the list gives NULL.
fn slice(a: &Arguments<'_>) -> Outcome {
    let Value::List(items) = &a[0] else { return Ok(Value::Null) };
    let bound = |index, default| if a[index] == Value::Null { Ok(default) } else { a.integer(index) };
    let (start, end) = (bound(1, 1)?.saturating_sub(1), bound(2, items.len() as i64)?);
    match (start, end) {
        _ if start < 0 || end > items.len() as i64 => Ok(Value::Null),
        _ if start > end => Err(DataError::new("the slice ends before it starts")),
        _ => Ok(Value::List(items[start as usize..end as usize].into())),
    }
}

/// Without a step, it counts up or down as it must.
fn series(a: &Arguments<'_>) -> Outcome {
    let (start, end) = (a.integer(0)?, a.integer(1)?);
    match a.integer_or(2, if end > start { 1 } else { -1 })? {
        step if step == 0 || (end != start && (end > start) != (step > 0)) => {
            Err(DataError::new("the step never leads to the end"))
        }
        step => counting(start, end, step, true),
    }
}

/// Each way to replace some of the items with NULL, once.
fn cube(a: &Arguments<'_>) -> Outcome {
    let columns = a.list(0)?;
    if columns.len() > MAX_CUBE_COLUMNS {
        return Err(DataError::new(format_args!("the limit is {MAX_CUBE_COLUMNS} columns")));
    }
    let is_kept = |mask: u32, at: usize| mask >> (columns.len() - 1 - at) & 1 == 1;
    let masks = (0..1 << columns.len())
        .filter(|mask| (0..columns.len()).all(|at| !is_kept(*mask, at) || !columns[at].is_null()));
    let row = |mask| (0..columns.len()).map(|at| is_kept(mask, at).then(|| columns[at].clone()).into()).collect();
    collect(masks.map(|mask| Value::List(row(mask))))
}
