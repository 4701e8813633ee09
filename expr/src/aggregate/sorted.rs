//! The aggregates that give the first of their values in some order, or the first few, or all: `arg_max`, `max(x, n)`,
//! `histogram`, any with an `ORDER BY`, and `min` and its like where values can leave again.
//!
//! The slots are a [`Heap`], and then its [`Types`].

use rillway_record::{DataError, Object, Text, Value};

use super::heap::{self, Heap};
use super::list;
use super::multiset::MultisetStore;
use super::sort_key::{Direction, Types, representative};
use crate::limits::{Collected, check_list};

/// How many values an aggregate shows that shows all.
pub const ALL: i64 = i64::MAX;

#[derive(Clone, PartialEq)]
pub struct Sorted {
    /// One for each term of the order. Values that tie in all sort by themselves, in the direction `own`.
    pub terms: Vec<Direction>,
    pub own: Direction,
    pub shown: i64,
    pub output: Output,
    /// A record counts only if neither its value nor, with `Nulls::InAny`, a term is NULL.
    pub skips: Nulls,
    /// Equal values count as one entry, however they are written.
    pub is_distinct: bool,
    /// Values can leave again, so those that are not shown must be kept too.
    pub keeps_all: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nulls {
    None,
    InValue,
    InAny,
}

#[derive(Clone, PartialEq)]
pub enum Output {
    First,
    List,
    /// The values as text, with this between them.
    Joined(Text),
    Histogram,
}

impl Sorted {
    pub fn initial_slots() -> Vec<Value> {
        Heap::default().into_slots().into_iter().chain([Value::Null]).collect()
    }

    /// The types that a record is sorted by, unless it is skipped.
    pub fn types(&self, value: &Value, terms: &[&Value]) -> Option<Types> {
        let is_skipped = (self.skips != Nulls::None && value.is_null())
            || (self.skips == Nulls::InAny && terms.iter().any(|term| term.is_null()));
        (!is_skipped).then(|| if terms.is_empty() { Types::of([value]) } else { Types::of(terms.iter().copied()) })
    }

    pub fn apply(
        &self,
        slots: &mut [Value],
        (value, terms): (&Value, &[&Value]),
        by: i64,
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        let Some(types) = self.types(value, terms) else { return Ok(()) };
        types.check_into(&mut slots[Heap::SLOTS])?;
        let (mut heap, mut entry) = (Heap::read(slots)?, Vec::with_capacity(64));
        self.terms.iter().zip(terms).try_for_each(|(direction, term)| direction.write(term, &mut entry))?;
        if !self.keeps_all && heap.is_beyond_top(&entry, self.shown)? {
            return Ok(());
        }
        let value = if self.is_distinct { &representative(value)? } else { value };
        self.own.write(value, &mut entry)?;
        self.change(&mut heap, (&heap::with_value(entry, value)?, by), store)?;
        if heap.len() == 0 {
            slots[Heap::SLOTS] = Value::Null;
        }
        heap.write(slots);
        Ok(())
    }

    fn change(&self, heap: &mut Heap, entry: (&[u8], i64), store: &mut dyn MultisetStore) -> Result<(), DataError> {
        if self.keeps_all { heap.change(entry, self.shown, store) } else { heap.add_to_top(entry, self.shown) }
    }

    pub fn merge(&self, slots: &mut [Value], other: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
        Types::read(&other[Heap::SLOTS]).check_into(&mut slots[Heap::SLOTS])?;
        let (own, other) = (Heap::read(slots)?, Heap::read(other)?);
        let (mut larger, smaller) = if own.len() < other.len() { (other, own) } else { (own, other) };
        smaller.drain(store, |entry, store| self.change(&mut larger, entry, store))?;
        larger.write(slots);
        Ok(())
    }

    pub fn finish(&self, slots: &[Value]) -> Result<Value, DataError> {
        let heap = Heap::read(slots)?;
        let Some((first, _)) = heap.first()? else { return Ok(Value::Null) };
        let entries = heap.head().entries().map(|entry| entry.and_then(|it| Ok((heap::value_of(it.0)?, it.1))));
        match &self.output {
            Output::First => heap::value_of(first),
            Output::List => self.values(entries).map(Value::from),
            Output::Joined(separator) => list::joined(&self.values(entries)?, separator),
            Output::Histogram => {
                let fields = entries.map(|it| it.map(|(value, copies)| (Text::from(value.to_string()), copies.into())));
                fields.collect::<Result<Object, _>>().map(Value::from)
            }
        }
    }

    fn values(&self, entries: impl Iterator<Item = Result<(Value, i64), DataError>>) -> Result<Vec<Value>, DataError> {
        let (mut values, mut collected) = (Vec::new(), Collected::default());
        for entry in entries {
            let (value, copies) = entry?;
            for _ in 0..if self.is_distinct { 1 } else { copies } {
                if values.len() as i64 == self.shown {
                    return Ok(values);
                }
                collected.count(&value).and(check_list(values.len() + 1))?;
                values.push(value.clone());
            }
        }
        Ok(values)
    }
}
