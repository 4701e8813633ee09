//! The values of an aggregate that must remember many, each with its number of copies.
//!
//! A multiset takes two slots of the state: how many distinct values it has, and where they are.
//! A few values lie in the second slot itself, as bytes: each canonical key with its copies, in key order.
//! Beyond that the slot holds an id, and each value is an entry in a [`MultisetStore`], so that a change
//! costs the same however many there are.
//!
//! Later steps, joins and queries see only the state. So an aggregate keeps its result in its own slots,
//! and reads entries only while it is updated.

use std::cmp::Ordering;

use rillway_record::key::KeyBytes;
use rillway_record::{DataError, Reader, Value, write_bytes, write_int};

use crate::slots::{adjust, count, damaged};

/// The most bytes of values that a state holds itself, where there is a store.
const MAX_INLINE_BYTES: usize = 512;

/// How many entries are read at once.
const PAGE: usize = 256;

/// Keeps the entries of one key's large multisets. Each id belongs to exactly one state.
pub trait MultisetStore {
    /// The id of a new, empty multiset. Without one, all values stay in the state.
    fn create(&mut self) -> Option<i64>;

    fn copies(&mut self, id: i64, value: &[u8]) -> Result<i64, DataError>;

    /// 0 removes the entry.
    fn set_copies(&mut self, id: i64, value: &[u8], copies: i64) -> Result<(), DataError>;

    /// The first `limit` entries whose values are at or above `from`, in order.
    fn scan(&mut self, id: i64, from: &[u8], limit: usize) -> Result<Vec<(KeyBytes, i64)>, DataError>;

    /// No state has the id any more, so its entries can go.
    fn release(&mut self, id: i64) -> Result<(), DataError>;
}

/// For states that must be whole by themselves, such as partial results.
pub struct NoStore;

impl MultisetStore for NoStore {
    fn create(&mut self) -> Option<i64> {
        None
    }

    fn copies(&mut self, _: i64, _: &[u8]) -> Result<i64, DataError> {
        Err(damaged())
    }

    fn set_copies(&mut self, _: i64, _: &[u8], _: i64) -> Result<(), DataError> {
        Err(damaged())
    }

    fn scan(&mut self, _: i64, _: &[u8], _: usize) -> Result<Vec<(KeyBytes, i64)>, DataError> {
        Err(damaged())
    }

    fn release(&mut self, _: i64) -> Result<(), DataError> {
        Err(damaged())
    }
}

type Entry<'a> = (&'a [u8], i64);

pub fn empty() -> [Value; 2] {
    [0.into(), Value::Bytes([].into())]
}

/// Adds copies of the value with this canonical key, or takes some away.
pub fn change(slots: &mut [Value], value: &[u8], by: i64, store: &mut dyn MultisetStore) -> Result<(), DataError> {
    apply(slots, [Ok((value, by))].into_iter(), store)
}

/// Adds all of `other`, which is used up. It costs as much as the smaller of the two has values.
pub fn merge(slots: &mut [Value], other: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let size = |slots: &[Value]| Ok::<_, DataError>((id(slots).is_some(), count(&slots[0])?));
    let mut smaller = [other[0].clone(), other[1].clone()];
    if size(slots)? < size(other)? {
        slots.swap_with_slice(&mut smaller);
    }
    add_all(slots, &smaller, store)?;
    release(&smaller, store)
}

/// Gives the slots entries of their own, in place of those that they share with the state that they were cloned from.
pub fn unshare(slots: &mut [Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
    if id(slots).is_none() {
        return Ok(());
    }
    let mut shared = [0.into(), store.create().ok_or_else(damaged)?.into()];
    slots.swap_with_slice(&mut shared);
    add_all(slots, &shared, store)
}

pub fn release(slots: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
    id(slots).map_or(Ok(()), |id| store.release(id))
}

fn id(slots: &[Value]) -> Option<i64> {
    if let Value::Int(id) = slots[1] { Some(id) } else { None }
}

fn add_all(slots: &mut [Value], other: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let Some(id) = id(other) else { return apply(slots, inline_entries(inline(other)?), store) };
    let mut from = KeyBytes::new();
    loop {
        let page = store.scan(id, &from, PAGE)?;
        apply(slots, page.iter().map(|(value, copies)| Ok((&value[..], *copies))), store)?;
        let Some((last, _)) = page.get(PAGE - 1) else { return Ok(()) };
        from = last.clone();
        from.push(0);
    }
}

/// `changes` are in key order.
fn apply<'a>(
    slots: &mut [Value],
    changes: impl Iterator<Item = Result<Entry<'a>, DataError>>,
    store: &mut dyn MultisetStore,
) -> Result<(), DataError> {
    let mut distinct = count(&slots[0])?;
    let mut recount = |before: i64, by| {
        let after = adjust(before, by)?;
        distinct = adjust(distinct, after.signum() - before.signum())?;
        Ok::<_, DataError>(after)
    };
    if let Some(id) = id(slots) {
        for change in changes {
            let (value, by) = change?;
            let copies = recount(store.copies(id, value)?, by)?;
            store.set_copies(id, value, copies)?;
        }
    } else {
        let mut rest = inline(slots)?;
        let mut out = Vec::with_capacity(rest.len() + size_of::<KeyBytes>());
        for change in changes {
            let (value, by) = change?;
            let (smaller, before, larger) = split(rest, value)?;
            out.extend_from_slice(smaller);
            if let copies @ 1.. = recount(before, by)? {
                write_bytes(value, &mut out);
                write_int(copies, &mut out);
            }
            rest = larger;
        }
        out.extend_from_slice(rest);
        // A single value stays, so that a state of one record can be dropped without a release.
        slots[1] = match (out.len() > MAX_INLINE_BYTES && distinct > 1).then(|| store.create()).flatten() {
            Some(id) => {
                inline_entries(&out).try_for_each(|entry| entry.and_then(|it| store.set_copies(id, it.0, it.1)))?;
                id.into()
            }
            None => Value::Bytes(out.into()),
        };
    }
    slots[0] = distinct.into();
    Ok(())
}

/// The entries before `value`, its copies, and the entries after it.
fn split<'a>(entries: &'a [u8], value: &[u8]) -> Result<(&'a [u8], i64, &'a [u8]), DataError> {
    let mut reader = Reader(entries);
    loop {
        let (smaller, rest) = entries.split_at(entries.len() - reader.0.len());
        match next(&mut reader)?.map(|(known, copies)| (known.cmp(value), copies)) {
            Some((Ordering::Less, _)) => {}
            Some((Ordering::Equal, copies)) => return Ok((smaller, copies, reader.0)),
            Some((Ordering::Greater, _)) | None => return Ok((smaller, 0, rest)),
        }
    }
}

fn inline_entries(bytes: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, DataError>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || next(&mut reader).transpose())
}

fn next<'a>(reader: &mut Reader<'a>) -> Result<Option<Entry<'a>>, DataError> {
    if reader.0.is_empty() {
        return Ok(None);
    }
    match (reader.bytes(), reader.int()) {
        (Ok(value), Ok(copies @ 1..)) => Ok(Some((value, copies))),
        _ => Err(damaged()),
    }
}

fn inline(slots: &[Value]) -> Result<&[u8], DataError> {
    if let Value::Bytes(bytes) = &slots[1] { Ok(bytes) } else { Err(damaged()) }
}
