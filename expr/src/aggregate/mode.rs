//! The most frequent value. A [`multiset`] counts each value, and a [`Heap`] has them by their counts.

use rillway_record::key::ordered;
use rillway_record::{DataError, Value};

use super::heap::{self, Heap};
use super::multiset::{self, MultisetStore};
use super::sort_key::{Direction, representative};

/// Where the heap's slots start.
pub const HEAP: usize = 2;

pub fn initial_slots() -> Vec<Value> {
    multiset::empty().into_iter().chain(Heap::default().into_slots()).collect()
}

pub fn apply(slots: &mut [Value], value: &Value, by: i64, store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let (value, mut entry) = (representative(value)?, Vec::new());
    Direction::default().write(&value, &mut entry)?;
    change(slots, &heap::with_value(entry, &value)?, by, store)
}

fn change(slots: &mut [Value], entry: &[u8], by: i64, store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let (before, mut heap) = (multiset::copies(slots, entry, store)?, Heap::read(&slots[HEAP..])?);
    multiset::change(slots, entry, by, store)?;
    for (copies, change) in [(before + by, 1), (before, -1)].into_iter().filter(|(copies, _)| *copies > 0) {
        heap.change((&[&ordered(-copies), entry].concat(), change), 1, store)?;
    }
    heap.write(&mut slots[HEAP..]);
    Ok(())
}

pub fn merge(slots: &mut [Value], other: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
    let mut smaller = other.to_vec();
    if Heap::read(&slots[HEAP..])?.len() < Heap::read(&other[HEAP..])?.len() {
        slots.swap_with_slice(&mut smaller);
    }
    Heap::read(&smaller[HEAP..])?.drain(store, |(counted, _), store| {
        let mut entry = rillway_record::Reader(counted);
        let copies = rillway_record::key::read_ordered(&mut entry)?.saturating_neg();
        change(slots, entry.0, copies, store)
    })?;
    multiset::release(&smaller[1], store)
}

pub fn finish(slots: &[Value]) -> Result<Value, DataError> {
    Heap::read(&slots[HEAP..])?.first()?.map_or(Ok(Value::Null), |(entry, _)| heap::value_of(entry))
}
