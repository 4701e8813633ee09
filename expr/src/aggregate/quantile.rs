//! Exact quantiles, by two [heaps](Heap) that meet at the wanted rank.
//!
//! The lower one has the values up to that rank, greatest first, and the upper one has the rest. A change moves at most
//! one value from one to the other, and the result follows from the first of each. The last slot has the [`Types`].

use rillway_record::{DataError, Value, time};

use super::heap::{self, Heap};
use super::multiset::MultisetStore;
use super::pages::Entry;
use super::sort_key::{Direction, Types, invert};
use crate::arithmetic::{finite, float};
use crate::calendar::timestamp_value;
use crate::error::expected;
use crate::slots::damaged;

const TYPES: usize = 2 * Heap::SLOTS;

#[derive(Clone, Copy, PartialEq)]
pub struct Quantile {
    /// A numerator and a denominator of at most 19 digits, so that ranks are exact.
    pub fraction: (i128, i128),
    pub between: Between,
}

/// What a quantile is that falls between two values.
#[derive(Clone, Copy, PartialEq)]
pub enum Between {
    OneOfThem,
    Interpolated,
    /// Interpolated, if the values are numbers or times.
    WhereItCanBe,
}

struct Halves {
    lower: Heap,
    upper: Heap,
}

fn inverted(entry: &[u8]) -> Vec<u8> {
    let mut entry = entry.to_vec();
    invert(&mut entry);
    entry
}

impl Halves {
    fn read(slots: &[Value]) -> Result<Self, DataError> {
        Ok(Self { lower: Heap::read(slots)?, upper: Heap::read(&slots[Heap::SLOTS..])? })
    }

    fn len(&self) -> i64 {
        self.lower.len().saturating_add(self.upper.len())
    }

    fn change(&mut self, (entry, by): Entry<'_>, store: &mut dyn MultisetStore) -> Result<(), DataError> {
        let inverted = inverted(entry);
        match self.lower.first()? {
            Some((greatest, _)) if *inverted >= *greatest => self.lower.change((&inverted, by), 1, store),
            _ => self.upper.change((entry, by), 1, store),
        }
    }
}

impl Quantile {
    pub fn initial_slots() -> Vec<Value> {
        [Heap::default(), Heap::default()].into_iter().flat_map(Heap::into_slots).chain([Value::Null]).collect()
    }

    /// The index of the value at or below the quantile, and how far on from there to the next value it lies.
    fn rank(self, count: i64) -> (i64, f64) {
        let (units, one) = self.fraction;
        if self.between == Between::OneOfThem {
            return ((((i128::from(count) * units + one - 1) / one) as i64 - 1).max(0), 0.0);
        }
        let scaled = i128::from(count - 1) * units;
        ((scaled / one) as i64, (scaled % one) as f64 / one as f64)
    }

    pub fn apply(
        self,
        slots: &mut [Value],
        value: &Value,
        by: i64,
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        if self.between == Between::Interpolated && !value.is_number() && !is_time(value) {
            return Err(expected("a number or a time", value));
        }
        Types::of([value]).check_into(&mut slots[TYPES])?;
        let (mut halves, mut entry) = (Halves::read(slots)?, Vec::with_capacity(32));
        Direction::default().write(value, &mut entry)?;
        halves.change((&heap::with_value(entry, value)?, by), store)?;
        self.balance(halves, slots, store)
    }

    pub fn merge(self, slots: &mut [Value], other: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
        Types::read(&other[TYPES]).check_into(&mut slots[TYPES])?;
        let (own, other) = (Halves::read(slots)?, Halves::read(other)?);
        let (mut larger, smaller) = if own.len() < other.len() { (other, own) } else { (own, other) };
        smaller.lower.drain(store, |(entry, copies), store| larger.change((&inverted(entry), copies), store))?;
        smaller.upper.drain(store, |entry, store| larger.change(entry, store))?;
        self.balance(larger, slots, store)
    }

    /// Makes the halves meet at the rank, and writes them.
    fn balance(self, mut halves: Halves, slots: &mut [Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
        let wanted = if halves.len() == 0 { 0 } else { self.rank(halves.len()).0 + 1 };
        let Halves { lower, upper } = &mut halves;
        while lower.len() != wanted {
            let surplus = lower.len() - wanted;
            let (from, to) = if surplus > 0 { (&mut *lower, &mut *upper) } else { (&mut *upper, &mut *lower) };
            let (entry, copies) = from.first()?.ok_or_else(damaged)?;
            let (entry, copies) = (entry.to_vec(), copies.min(surplus.abs()));
            from.change((&entry, -copies), 1, store)?;
            to.change((&inverted(&entry), copies), 1, store)?;
        }
        if wanted == 0 {
            slots[TYPES] = Value::Null;
        }
        halves.lower.write(slots);
        halves.upper.write(&mut slots[Heap::SLOTS..]);
        Ok(())
    }

    pub fn finish(self, slots: &[Value]) -> Result<Value, DataError> {
        let halves = Halves::read(slots)?;
        let Some((below, _)) = halves.lower.first()? else { return Ok(Value::Null) };
        let (below, (_, part)) = (heap::value_of(&inverted(below))?, self.rank(halves.len()));
        if self.between == Between::OneOfThem || !(below.is_number() || is_time(&below)) {
            return Ok(below);
        }
        let above = halves.upper.first()?.filter(|_| part > 0.0);
        let above = above.map_or_else(|| Ok(below.clone()), |(entry, _)| heap::value_of(entry))?;
        if below.is_number() {
            let (below, above) = (float(&below)?, float(&above)?);
            return finite(below + part * (above - below));
        }
        let (below, above) = (time::exact_time(&below)?, time::exact_time(&above)?);
        timestamp_value(below + ((above - below) as f64 * part).round() as i128)
    }
}

fn is_time(value: &Value) -> bool {
    matches!(value, Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_))
}
