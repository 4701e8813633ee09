//! What each aggregate keeps in its slots of the state.

use std::cmp::Ordering;
use std::ops::Range;

use rillway_record::{DataError, Value, key};

use crate::arithmetic::float;
use crate::compare::keep_extreme;
use crate::limits::check_list;
use crate::multiset;
use crate::multiset::MultisetStore;
use crate::node::{Env, Node};
use crate::slots::{adjust, count, damaged};
use crate::total::Total;

/// One call of an aggregate.
pub struct Accumulator {
    pub kind: Kind,
    pub argument: Node,
    pub filter: Option<Node>,
    pub span: Range<usize>,
}

/// The discriminant is what a count changes by.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Add = 1,
    Subtract = -1,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The count.
    Count,
    /// A [`multiset`], whose first slot is the count.
    CountDistinct,
    /// A [`Total`].
    Sum,
    Avg,
    /// The value so far.
    Min,
    Max,
    /// Whether a record was seen, since its value may be NULL, and that value.
    First,
    Last,
    /// The list.
    List,
}

const NAMES: [(&str, Kind); 8] = [
    ("count", Kind::Count),
    ("sum", Kind::Sum),
    ("avg", Kind::Avg),
    ("min", Kind::Min),
    ("max", Kind::Max),
    ("first", Kind::First),
    ("last", Kind::Last),
    ("list", Kind::List),
];

/// Only a sum of floats can overflow, and billions of numbers below this do not move one that is about to.
const ORDINARY_NUMBER: f64 = 1e200;
const ORDINARY_BYTES: usize = 4 << 10;

impl Accumulator {
    pub fn apply(
        &self,
        change: Change,
        slots: &mut [Value],
        env: Env<'_>,
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        if change == Change::Subtract && !self.kind.subtracts() {
            return Err(DataError::new(self.kind.cannot_subtract()));
        }
        if let Some(filter) = &self.filter
            && !filter.test(env)?
        {
            return Ok(());
        }
        let computed;
        let value = match self.argument.ready(env.scope) {
            Some(value) => value,
            None => {
                computed = self.argument.evaluate(env)?;
                &*computed
            }
        };
        match self.kind {
            Kind::First if seen(slots)? => {}
            Kind::First | Kind::Last => (slots[0], slots[1]) = (true.into(), value.clone()),
            Kind::List => append(&mut slots[0], std::slice::from_ref(value))?,
            _ if value.is_null() => {}
            Kind::Count => slots[0] = adjust(count(&slots[0])?, change as i64)?.into(),
            Kind::CountDistinct => multiset::change(slots, &key::encode(value)?, change as i64, store)?,
            Kind::Sum | Kind::Avg if change == Change::Add && Total::add_integer(slots, value) => {}
            Kind::Sum | Kind::Avg => self.kind.add_total(slots, Total::of(value, change as i64)?)?,
            Kind::Min | Kind::Max => self.kind.merge(slots, std::slice::from_ref(value), store)?,
        }
        Ok(())
    }

    /// See [`Aggregation::classify`](crate::Aggregation::classify).
    pub fn class(&self, env: Env<'_>) -> Option<u8> {
        let is_total = matches!(self.kind, Kind::Sum | Kind::Avg);
        if !self.filter.as_ref().map_or(Ok(true), |filter| filter.test(env)).ok()? {
            return Some(0);
        }
        match &*self.argument.evaluate(env).ok()? {
            Value::Null => Some(0),
            number if is_total => (float(number).ok()?.abs() < ORDINARY_NUMBER).then_some(0),
            other => class_of(other),
        }
    }
}

/// A number above 0 for each type whose values can all be compared.
pub fn class_of(value: &Value) -> Option<u8> {
    match value {
        large if large.footprint() > ORDINARY_BYTES => None,
        Value::Bool(_) => Some(1),
        Value::Text(_) => Some(2),
        Value::Bytes(_) => Some(3),
        Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) => Some(4),
        number if number.is_number() => Some(5),
        // Whether lists and objects can be compared depends on what is in them.
        _ => None,
    }
}

impl Kind {
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|(name, _)| *name)
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    pub fn subtracts(self) -> bool {
        matches!(self, Self::Count | Self::CountDistinct | Self::Sum | Self::Avg)
    }

    /// Whether its first two slots are a [`multiset`].
    pub fn has_multiset(self) -> bool {
        self == Self::CountDistinct
    }

    /// Whether two states that are good by themselves can fail when they meet.
    pub fn merge_can_fail(self) -> bool {
        !matches!(self, Self::Count | Self::CountDistinct)
    }

    pub fn cannot_subtract(self) -> String {
        let name = NAMES.iter().find(|(_, kind)| *kind == self).map_or("count", |(name, _)| name);
        format!("`{name}` cannot subtract a row's old value, which a grouped table needs; count, sum and avg can")
    }

    pub fn initial_slots(self) -> Vec<Value> {
        match self {
            Self::Count => vec![0.into()],
            Self::CountDistinct => multiset::empty().into(),
            Self::Sum | Self::Avg => Total::default().slots().into(),
            Self::Min | Self::Max => vec![Value::Null],
            Self::First | Self::Last => vec![false.into(), Value::Null],
            Self::List => vec![Vec::new().into()],
        }
    }

    pub fn merge(self, slots: &mut [Value], later: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
        match self {
            Self::Count => slots[0] = adjust(count(&slots[0])?, count(&later[0])?)?.into(),
            Self::CountDistinct => multiset::merge(slots, later, store)?,
            Self::Sum | Self::Avg => self.add_total(slots, Total::read(later)?)?,
            Self::Min => keep_extreme(&mut slots[0], &later[0], Ordering::Less)?,
            Self::Max => keep_extreme(&mut slots[0], &later[0], Ordering::Greater)?,
            Self::First | Self::Last => {
                let (has_earlier, has_later) = (seen(slots)?, seen(later)?);
                if has_later && (self == Self::Last || !has_earlier) {
                    slots.clone_from_slice(later);
                }
            }
            Self::List => append(&mut slots[0], items(&later[0])?)?,
        }
        Ok(())
    }

    pub fn finish(self, slots: &[Value]) -> Result<Value, DataError> {
        match self {
            Self::Count | Self::CountDistinct => count(&slots[0]).map(Value::Int),
            Self::Sum if let Some((1.., sum)) = Total::integers(slots) => Ok(Value::Int(sum)),
            Self::Sum => Total::read(slots)?.sum(),
            Self::Avg => Total::read(slots)?.mean(),
            Self::Min | Self::Max => Ok(slots[0].clone()),
            Self::First | Self::Last => seen(slots).map(|_| slots[1].clone()),
            Self::List => Ok(if items(&slots[0])?.is_empty() { Value::Null } else { slots[0].clone() }),
        }
    }

    fn add_total(self, slots: &mut [Value], other: Total) -> Result<(), DataError> {
        let total = Total::read(slots)?.plus(other)?;
        // An overflow must fail the record that causes it, not every later read of the state.
        if self == Self::Sum {
            total.sum()?;
        }
        slots.swap_with_slice(&mut total.slots());
        Ok(())
    }
}

fn seen(slots: &[Value]) -> Result<bool, DataError> {
    if let Value::Bool(seen) = slots[0] { Ok(seen) } else { Err(damaged()) }
}

fn items(slot: &Value) -> Result<&[Value], DataError> {
    if let Value::List(items) = slot { Ok(items) } else { Err(damaged()) }
}

fn append(slot: &mut Value, more: &[Value]) -> Result<(), DataError> {
    let items = items(slot)?;
    check_list(items.len() + more.len())?;
    *slot = Value::List(items.iter().chain(more).cloned().collect());
    Ok(())
}
