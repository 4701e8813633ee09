//! Lists. Positions count from 1, and from the end when negative.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::iter::once;

use rillway_record::{DataError, Value, key};

use super::general::extreme;
use super::{ANY_NUMBER, Arguments, Function, Outcome, Setting, chars, function, size};
use crate::compare::{compare, sort_order};
use crate::error::expected;
use crate::field::field;
use crate::limits::{Collected, check_list};
use crate::total::Total;
use crate::work;

pub static ALL: &[Function] = &[
    function(&["list_value", "list_pack"], 0..=ANY_NUMBER, |a| collect(a.iter().cloned())).seeing_nulls(),
    function(&["array_length"], 1..=1, |a| Ok(size(a.list(0)?.len()))).skimming(),
    function(&["list_extract", "list_element", "array_extract"], 2..=2, extract).skimming(),
    function(&["list_slice", "array_slice"], 3..=3, slice).skimming(),
    function(&["list_contains", "list_has", "array_contains"], 2..=2, |a| {
        Ok(position(a.list(0)?, &a[1])?.is_some().into())
    })
    .skimming(),
    function(&["list_position", "list_indexof", "array_position"], 2..=2, |a| {
        Ok(position(items_or_none(&a[0])?, &a[1])?.map(|index| size(index + 1)).into())
    })
    .skimming()
    .seeing_nulls(),
    function(&["list_has_any"], 2..=2, |a| {
        let (have, wanted) = (keys(a.list(0)?)?, keys(a.list(1)?)?);
        Ok((!have.is_disjoint(&wanted)).into())
    }),
    function(&["list_has_all"], 2..=2, |a| Ok(keys(a.list(0)?)?.is_superset(&keys(a.list(1)?)?).into())),
    function(&["list_append", "array_append"], 2..=2, |a| {
        collect(items_or_none(&a[0])?.iter().chain(once(&a[1])).cloned())
    })
    .seeing_nulls(),
    function(&["list_prepend", "array_prepend"], 2..=2, |a| collect(once(&a[0]).chain(items_or_none(&a[1])?).cloned()))
        .seeing_nulls(),
    function(&["list_concat", "list_cat", "array_concat"], 1..=ANY_NUMBER, |a| {
        if a.iter().all(Value::is_null) { Ok(Value::Null) } else { concat(a.iter()) }
    })
    .seeing_nulls(),
    function(&["flatten"], 1..=1, |a| concat(a.list(0)?.iter())),
    function(&["list_reverse", "array_reverse"], 1..=1, |a| collect(a.list(0)?.iter().rev().cloned())),
    function(&["list_sort", "array_sort"], 1..=2, |a| sort(a.list(0)?, is_descending(a.text_or(1, "ASC")?)?))
        .with(Setting::Checked(1, |order| is_descending(order).map(drop))),
    function(&["list_reverse_sort"], 1..=1, |a| sort(a.list(0)?, true)),
    function(&["list_distinct", "array_distinct"], 1..=1, distinct),
    function(&["list_unique"], 1..=1, |a| Ok(size(keys(a.list(0)?)?.len()))),
    function(&["list_count"], 1..=1, |a| Ok(size(present(a.list(0)?).count()))),
    function(&["list_sum"], 1..=1, |a| total(a.list(0)?)?.sum()),
    function(&["list_avg"], 1..=1, |a| total(a.list(0)?)?.mean()),
    function(&["list_min"], 1..=1, |a| extreme(a.list(0)?.iter(), Ordering::Less)),
    function(&["list_max"], 1..=1, |a| extreme(a.list(0)?.iter(), Ordering::Greater)),
    function(&["list_first"], 1..=1, |a| Ok(a.list(0)?.first().cloned().into())).skimming(),
    function(&["list_last"], 1..=1, |a| Ok(a.list(0)?.last().cloned().into())).skimming(),
    function(&["array_to_string"], 2..=2, |a| match a.list(0)? {
        items @ [_, ..] if items.iter().all(Value::is_null) => Ok(Value::Null),
        items => chars::join(items.iter(), a.text(1)?),
    }),
    function(&["range"], 1..=3, |a| range(a, false)),
    function(&["generate_series"], 1..=3, |a| range(a, true)),
];

pub(super) fn items(value: &Value) -> Result<&[Value], DataError> {
    if let Value::List(items) = value { Ok(items) } else { Err(expected("a list", value)) }
}

fn items_or_none(value: &Value) -> Result<&[Value], DataError> {
    if value.is_null() { Ok(&[]) } else { items(value) }
}

fn present(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| !item.is_null())
}

/// Builds a list within the limits.
pub(super) fn collect(items: impl Iterator<Item = Value>) -> Outcome {
    let mut list = Vec::with_capacity(items.size_hint().0);
    let mut collected = Collected::default();
    for item in items {
        check_list(list.len() + 1)?;
        collected.count(&item)?;
        list.push(item);
    }
    Ok(list.into())
}

/// Skips NULLs in place of lists.
pub(super) fn concat<'a>(lists: impl Iterator<Item = &'a Value> + Clone) -> Outcome {
    lists.clone().try_for_each(|list| items_or_none(list).map(drop))?;
    collect(lists.flat_map(items_or_none).flatten().cloned())
}

pub(super) fn position(items: &[Value], wanted: &Value) -> Result<Option<usize>, DataError> {
    work::spend(items.len().saturating_mul(4 + wanted.footprint() / 32))?;
    for (index, item) in items.iter().enumerate() {
        if compare(item, wanted)?.is_eq() {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Counts from 0, and may lie outside the list.
fn index(place: i64, length: i64) -> i64 {
    if place < 0 { length + place } else { place - 1 }
}

pub(super) fn extract(a: &Arguments<'_>) -> Outcome {
    match &a[0] {
        Value::List(items) => {
            let index = usize::try_from(index(a.integer(1)?, items.len() as i64)).ok();
            Ok(index.and_then(|index| items.get(index)).cloned().into())
        }
        Value::Text(text) => {
            let index = index(a.integer(1)?, chars::length(text));
            Ok(chars::characters(text, index..index + 1).into())
        }
        object @ Value::Object(_) => Ok(field(object, a.text(1)?)?.into_owned()),
        other => Err(expected("a list, text or an object", other)),
    }
}

/// Both ends are included.
pub(super) fn slice(a: &Arguments<'_>) -> Outcome {
    let (first, last) = (a.integer(1)?, a.integer(2)?);
    let range = |length: i64| {
        let start = index(first, length).clamp(0, length);
        start..(index(last, length) + 1).clamp(start, length)
    };
    match &a[0] {
        Value::List(items) => {
            let range = range(items.len() as i64);
            Ok(Value::List(items[range.start as usize..range.end as usize].into()))
        }
        Value::Text(text) => Ok(chars::characters(text, range(chars::length(text))).into()),
        other => Err(expected("a list or text", other)),
    }
}

fn keys(items: &[Value]) -> Result<HashSet<key::KeyBytes>, DataError> {
    present(items).map(key::encode).collect()
}

fn distinct(a: &Arguments<'_>) -> Outcome {
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    for item in present(a.list(0)?) {
        if seen.insert(key::encode(item)?) {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn is_descending(order: &str) -> Result<bool, DataError> {
    let descending = order.eq_ignore_ascii_case("DESC");
    let known = descending || order.eq_ignore_ascii_case("ASC");
    if known { Ok(descending) } else { Err(expected("'ASC' or 'DESC'", &order.into())) }
}

/// NULLs come last in both directions.
fn sort(items: &[Value], descending: bool) -> Outcome {
    let mut sorted = merge_sort(present(items).collect(), if descending { Ordering::Greater } else { Ordering::Less })?;
    sorted.resize(items.len(), &Value::Null);
    Ok(Value::List(sorted.into_iter().cloned().collect()))
}

/// The standard sorts cannot stop at a comparison that fails, and may panic on the order that remains.
fn merge_sort(mut items: Vec<&Value>, direction: Ordering) -> Result<Vec<&Value>, DataError> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut merged = Vec::with_capacity(items.len());
    let mut later = merge_sort(items.split_off(items.len() / 2), direction)?.into_iter().peekable();
    for earlier in merge_sort(items, direction)? {
        while let Some(next) = later.peek()
            && sort_order(next, earlier)? == direction
        {
            merged.extend(later.next());
        }
        merged.push(earlier);
    }
    merged.extend(later);
    Ok(merged)
}

fn total(items: &[Value]) -> Result<Total, DataError> {
    present(items).try_fold(Total::default(), |total, item| total.plus(Total::of(item, 1)?))
}

fn range(a: &Arguments<'_>, includes_stop: bool) -> Outcome {
    let (start, stop) = if a.len() == 1 { (0, a.integer(0)?) } else { (a.integer(0)?, a.integer(1)?) };
    counting(start, stop, a.integer_or(2, 1)?, includes_stop)
}

pub(super) fn counting(start: i64, stop: i64, step: i64, includes_stop: bool) -> Outcome {
    let [start, stop, step] = [start, stop, step].map(i128::from);
    let reach = (stop - start) * step.signum() - i128::from(!includes_stop);
    let count = if step == 0 || reach < 0 { 0 } else { reach / step.abs() + 1 };
    check_list(count.try_into().unwrap_or(usize::MAX))?;
    Ok(Value::List((0..count as usize).map(|index| Value::Int((start + index as i128 * step) as i64)).collect()))
}
