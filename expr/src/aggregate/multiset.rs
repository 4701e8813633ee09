//! The values of an aggregate that must remember many, each with its number of copies.
//!
//! A multiset takes two slots of the state: how many distinct values it has, and where they are.
//! A few values lie in the second slot itself, as bytes: each canonical key with its copies, in key order.
//! Beyond that the slot holds an id, and each value is an entry in a [`MultisetStore`], so that a change
//! costs the same however many there are.
//!
//! Later steps, joins and queries see only the state. So an aggregate keeps its result in its own slots,
//! and reads entries only while it is updated.

use rillway_record::key::KeyBytes;
use rillway_record::{DataError, Value};

use super::pages::{Entry, entries_of, split, write_entry};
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
    match id(&smaller) {
        Some(id) => for_each(id, store, |(value, copies), store| change(slots, value, copies, store))?,
        None => apply(slots, entries_of(inline(&smaller)?), store)?,
    }
    release(&smaller[1], store)
}

pub fn copies(slots: &[Value], value: &[u8], store: &mut dyn MultisetStore) -> Result<i64, DataError> {
    id(slots).map_or_else(|| Ok(split(inline(slots)?, value)?.1), |id| store.copies(id, value))
}

/// If `slot` holds an id, gives it entries of its own, in place of those that it shares with the slot that it was
/// cloned from.
pub fn unshare(slot: &mut Value, store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let Value::Int(id) = slot else { return Ok(()) };
    let (own, shared) = (store.create().ok_or_else(damaged)?, *id);
    *id = own;
    for_each(shared, store, |(value, copies), store| store.set_copies(own, value, copies))
}

/// If `slot` holds an id, lets go of its entries.
pub fn release(slot: &Value, store: &mut dyn MultisetStore) -> Result<(), DataError> {
    if let Value::Int(id) = slot { store.release(*id) } else { Ok(()) }
}

fn id(slots: &[Value]) -> Option<i64> {
    if let Value::Int(id) = slots[1] { Some(id) } else { None }
}

/// Shows each of an id's entries to `take`, in order.
pub fn for_each(
    id: i64,
    store: &mut dyn MultisetStore,
    mut take: impl FnMut(Entry<'_>, &mut dyn MultisetStore) -> Result<(), DataError>,
) -> Result<(), DataError> {
    let mut from = KeyBytes::new();
    loop {
        let page = store.scan(id, &from, PAGE)?;
        page.iter().try_for_each(|(value, copies)| take((value, *copies), store))?;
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
            write_entry((value, recount(before, by)?), &mut out);
            rest = larger;
        }
        out.extend_from_slice(rest);
        // A single value stays, so that a state of one record can be dropped without a release.
        slots[1] = match (out.len() > MAX_INLINE_BYTES && distinct > 1).then(|| store.create()).flatten() {
            Some(id) => {
                entries_of(&out).try_for_each(|entry| entry.and_then(|it| store.set_copies(id, it.0, it.1)))?;
                id.into()
            }
            None => Value::Bytes(out.into()),
        };
    }
    slots[0] = distinct.into();
    Ok(())
}

fn inline(slots: &[Value]) -> Result<&[u8], DataError> {
    if let Value::Bytes(bytes) = &slots[1] { Ok(bytes) } else { Err(damaged()) }
}
