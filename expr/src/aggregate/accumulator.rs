//! What each aggregate keeps in its slots of the state.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use rillway_record::key::KeyBytes;
use rillway_record::{DataError, Text, Value, key};
use smallvec::SmallVec;

use super::bounded::{Bounded, Keeps};
use super::heap::Heap;
use super::multiset::{self, MultisetStore};
use super::quantile::Quantile;
use super::sketch::Sketch;
use super::sort_key::Types;
use super::sorted::{self, Sorted};
use super::variance::{self, Variance};
use super::{list, mode};
use crate::arithmetic::float;
use crate::compare::keep_extreme;
use crate::error::expected;
use crate::node::{Env, Node};
use crate::slots::{adjust, count, damaged};
use crate::total::Total;

/// One call of an aggregate.
pub struct Accumulator {
    pub kind: Kind,
    pub argument: Node,
    /// What it sorts its values by.
    pub terms: Vec<Node>,
    pub filter: Option<Node>,
    pub span: Range<usize>,
}

/// Whether a record comes or goes. The discriminant is what a count changes by.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Add = 1,
    Subtract = -1,
}

#[derive(Clone, PartialEq)]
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
    /// A [`list`]. With a separator it is `string_agg`.
    List(Option<Text>),
    Bounded(Bounded),
    /// The counts of false and of true. One value that is `decisive` is the result.
    Bool {
        decisive: bool,
    },
    Sorted(Sorted),
    Quantile(Quantile),
    Mode,
    Variance(Variance),
    Correlation,
    Sketch(Sketch),
    /// A list of the last values, up to the one that is `back` records back.
    Lag {
        back: usize,
        default: Value,
    },
    /// No aggregate, but a [`Heap`] of the records in a frame of rows.
    Queue,
}

/// Only a sum of floats can overflow, and billions of numbers below this do not move one that is about to.
const ORDINARY_NUMBER: f64 = 1e200;
const ORDINARY_BYTES: usize = 4 << 10;

type Terms<'a> = SmallVec<[Cow<'a, Value>; 2]>;

impl Accumulator {
    #[inline]
    fn admits(&self, env: Env<'_>) -> Result<bool, DataError> {
        self.filter.as_ref().map_or(Ok(true), |filter| filter.test(env))
    }

    fn terms<'a>(&'a self, env: Env<'a>) -> Result<Terms<'a>, DataError> {
        self.terms.iter().map(|term| term.evaluate(env)).collect()
    }

    pub fn apply(
        &self,
        change: Change,
        slots: &mut [Value],
        env: Env<'_>,
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        if !self.admits(env)? {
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
        if self.terms.is_empty() {
            return self.kind.apply(change, slots, (value, &[]), store);
        }
        let terms = self.terms(env)?;
        self.kind.apply(change, slots, (value, &SmallVec::<[_; 2]>::from_iter(terms.iter().map(|it| &**it))), store)
    }

    /// The value and the terms as a list, or NULL if the filter leaves the record out.
    pub fn input(&self, env: Env<'_>) -> Result<Value, DataError> {
        if !self.admits(env)? {
            return Ok(Value::Null);
        }
        let all = [self.argument.evaluate(env)?].into_iter().chain(self.terms(env)?);
        Ok(Value::List(all.map(Cow::into_owned).collect()))
    }

    /// See [`Aggregation::classify`](crate::Aggregation::classify). It appends [`Kind::class_bytes`] bytes.
    pub fn classify(&self, env: Env<'_>, class: &mut KeyBytes) -> Option<()> {
        let mut types = Types::default();
        if self.admits(env).ok()? {
            match (&self.kind, &*self.argument.evaluate(env).ok()?) {
                (Kind::Sorted(sorted), value) => {
                    let terms = self.terms(env).ok()?;
                    let terms = SmallVec::<[_; 2]>::from_iter(terms.iter().map(|it| &**it));
                    terms.iter().chain([&value]).all(|it| it.footprint() <= ORDINARY_BYTES).then_some(())?;
                    types = sorted.types(value, &terms).unwrap_or_default();
                }
                (_, Value::Null) => {}
                (Kind::Sum | Kind::Avg, number) => (float(number).ok()?.abs() < ORDINARY_NUMBER).then_some(())?,
                (_, other) => types.0[0] = class_of(other)?,
            }
        }
        class.extend_from_slice(&types.0[..self.kind.class_bytes()]);
        Some(())
    }
}

/// A number above 0 for each type whose values can all be compared.
fn class_of(value: &Value) -> Option<u8> {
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
    pub fn subtracts(&self) -> bool {
        match self {
            Self::Min | Self::Max | Self::First | Self::Last | Self::List(_) | Self::Sketch(_) => false,
            Self::Sorted(sorted) => sorted.keeps_all,
            Self::Bounded(bounded) => bounded.keeps == Keeps::First,
            _ => true,
        }
    }

    pub fn is_order_free(&self) -> bool {
        !matches!(
            self,
            Self::First
                | Self::Last
                | Self::List(_)
                | Self::Bounded(_)
                | Self::Sketch(Sketch::Quantile(_))
                | Self::Lag { .. }
        )
    }

    /// Whether a record that comes twice changes the result.
    pub fn adds_up(&self) -> bool {
        match self {
            Self::Count | Self::Sum | Self::Avg | Self::Quantile(_) | Self::Mode => true,
            Self::Variance(_) | Self::Correlation => true,
            Self::Sorted(sorted) => sorted.output == sorted::Output::Histogram,
            _ => false,
        }
    }

    /// Which of its slots may hold the id of entries in a [`MultisetStore`].
    pub fn ids(&self) -> &'static [usize] {
        const HEAP: usize = Heap::SLOTS - 1;
        match self {
            Self::CountDistinct => &[1],
            Self::Sorted(sorted) if sorted.keeps_all && sorted.shown < sorted::ALL => &[HEAP],
            Self::Queue => &[HEAP],
            Self::Quantile(_) => &[HEAP, Heap::SLOTS + HEAP],
            Self::Mode => &[1, mode::HEAP + HEAP],
            _ => &[],
        }
    }

    /// The most values that its slots hold where there is no store.
    pub fn most_values(&self) -> i64 {
        match self {
            _ if !self.ids().is_empty() => sorted::ALL,
            Self::List(_) => sorted::ALL,
            Self::Sorted(sorted) => sorted.shown,
            Self::Bounded(bounded) => bounded.limit as i64,
            _ => 1,
        }
    }

    /// How many bytes tell its records' classes apart. With none, no two states that are good by themselves can fail
    /// when they meet.
    pub fn class_bytes(&self) -> usize {
        match self {
            Self::Count
            | Self::CountDistinct
            | Self::Bool { .. }
            | Self::Mode
            | Self::Variance(_)
            | Self::Correlation
            | Self::Sketch(_) => 0,
            Self::Sorted(sorted) => sorted.terms.len().max(1),
            _ => 1,
        }
    }

    /// Whether the slots compare only values of the types in this class.
    pub fn takes_class(&self, slots: &[Value], class: &[u8]) -> bool {
        match self {
            Self::Sorted(_) => {
                class.iter().zip(Types::read(&slots[Heap::SLOTS]).0).all(|(new, known)| *new == 0 || *new == known)
            }
            _ => class.iter().all(|class| *class == 0 || class_of(&slots[0]) == Some(*class)),
        }
    }

    pub fn initial_slots(&self) -> Vec<Value> {
        match self {
            Self::Count => vec![0.into()],
            Self::CountDistinct => multiset::empty().into(),
            Self::Sum | Self::Avg => Total::default().slots().into(),
            Self::Min | Self::Max => vec![Value::Null],
            Self::First | Self::Last => vec![false.into(), Value::Null],
            Self::List(_) | Self::Bounded(_) | Self::Lag { .. } => vec![Vec::new().into()],
            Self::Bool { .. } => vec![0.into(), 0.into()],
            Self::Sorted(_) => Sorted::initial_slots(),
            Self::Quantile(_) => Quantile::initial_slots(),
            Self::Mode => mode::initial_slots(),
            Self::Variance(_) => variance::initial_slots(2),
            Self::Correlation => variance::initial_slots(5),
            Self::Sketch(_) => vec![Value::Null, Value::Null],
            Self::Queue => Heap::default().into_slots().into(),
        }
    }

    #[inline]
    pub fn apply(
        &self,
        change: Change,
        slots: &mut [Value],
        (value, terms): (&Value, &[&Value]),
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        if change == Change::Subtract && !self.subtracts() {
            return Err(DataError::new("this aggregate cannot take a value out again"));
        }
        let by = change as i64;
        match self {
            Self::First if seen(slots)? => {}
            Self::First | Self::Last => (slots[0], slots[1]) = (true.into(), value.clone()),
            Self::List(None) => list::append(&mut slots[0], std::slice::from_ref(value))?,
            Self::Bounded(_) if change == Change::Subtract => Bounded::remove(&mut slots[0], value)?,
            Self::Bounded(bounded) => bounded.add(&mut slots[0], std::slice::from_ref(value))?,
            Self::Sorted(sorted) => sorted.apply(slots, (value, terms), by, store)?,
            Self::Lag { back, .. } => {
                let last = list::items(&slots[0])?;
                slots[0] =
                    Value::List(last[last.len().saturating_sub(*back)..].iter().chain([value]).cloned().collect());
            }
            _ if value.is_null() => {}
            Self::Count => slots[0] = adjust(count(&slots[0])?, by)?.into(),
            Self::CountDistinct => multiset::change(slots, &key::encode(value)?, by, store)?,
            Self::Sum | Self::Avg if change == Change::Add && Total::add_integer(slots, value) => {}
            Self::Sum | Self::Avg => self.add_total(slots, Total::of(value, by)?)?,
            Self::Min | Self::Max => self.merge(slots, std::slice::from_ref(value), store)?,
            Self::List(Some(_)) => list::append(&mut slots[0], std::slice::from_ref(value))?,
            Self::Bool { .. } => {
                let Value::Bool(flag) = value else { return Err(expected("a boolean", value)) };
                slots[usize::from(*flag)] = adjust(count(&slots[usize::from(*flag)])?, by)?.into();
            }
            Self::Quantile(quantile) => quantile.apply(slots, value, by, store)?,
            Self::Mode => mode::apply(slots, value, by, store)?,
            Self::Variance(_) => variance::apply(slots, value, by)?,
            Self::Correlation => variance::apply_pair(slots, value, by)?,
            Self::Sketch(sketch) => sketch.add(slots, value)?,
            Self::Queue => {}
        }
        Ok(())
    }

    pub fn merge(&self, slots: &mut [Value], later: &[Value], store: &mut dyn MultisetStore) -> Result<(), DataError> {
        match self {
            Self::Count | Self::Bool { .. } => {
                for (own, later) in slots.iter_mut().zip(later) {
                    *own = adjust(count(own)?, count(later)?)?.into();
                }
            }
            Self::CountDistinct => multiset::merge(slots, later, store)?,
            Self::Sum | Self::Avg => self.add_total(slots, Total::read(later)?)?,
            Self::Min => keep_extreme(&mut slots[0], &later[0], Ordering::Less)?,
            Self::Max => keep_extreme(&mut slots[0], &later[0], Ordering::Greater)?,
            Self::First | Self::Last => {
                let (has_earlier, has_later) = (seen(slots)?, seen(later)?);
                if has_later && (matches!(self, Self::Last) || !has_earlier) {
                    slots.clone_from_slice(later);
                }
            }
            // A session starts from nothing for each record, and then takes over what it had.
            Self::List(_) if matches!(&slots[0], Value::List(items) if items.is_empty()) => {
                slots.clone_from_slice(later)
            }
            Self::List(_) => list::append(&mut slots[0], &list::items(&later[0])?)?,
            Self::Bounded(bounded) => bounded.add(&mut slots[0], &list::items(&later[0])?)?,
            Self::Sorted(sorted) => sorted.merge(slots, later, store)?,
            Self::Quantile(quantile) => quantile.merge(slots, later, store)?,
            Self::Mode => mode::merge(slots, later, store)?,
            Self::Variance(_) | Self::Correlation => variance::merge(slots, later)?,
            Self::Sketch(_) if slots.iter().all(Value::is_null) => slots.clone_from_slice(later),
            Self::Sketch(sketch) => sketch.merge(slots, later)?,
            Self::Lag { .. } | Self::Queue => return Err(damaged()),
        }
        Ok(())
    }

    pub fn finish(&self, slots: &[Value]) -> Result<Value, DataError> {
        match self {
            Self::Count | Self::CountDistinct => count(&slots[0]).map(Value::Int),
            Self::Sum if let Some((1.., sum)) = Total::integers(slots) => Ok(Value::Int(sum)),
            Self::Sum => Total::read(slots)?.sum(),
            Self::Avg => Total::read(slots)?.mean(),
            Self::Min | Self::Max | Self::Bounded(_) => Ok(slots[0].clone()),
            Self::First | Self::Last => seen(slots).map(|_| slots[1].clone()),
            Self::List(separator) => match (list::items(&slots[0])?, separator) {
                (items, _) if items.is_empty() => Ok(Value::Null),
                (items, None) => Ok(Value::List(items)),
                (items, Some(separator)) => list::joined(&items, separator),
            },
            Self::Bool { decisive } => {
                let mut found = [*decisive, !*decisive].into_iter();
                Ok(found.find(|flag| matches!(slots[usize::from(*flag)], Value::Int(1..))).into())
            }
            Self::Sorted(sorted) => sorted.finish(slots),
            Self::Quantile(quantile) => quantile.finish(slots),
            Self::Mode => mode::finish(slots),
            Self::Variance(variance) => variance.finish(slots),
            Self::Correlation => variance::correlation(slots),
            Self::Sketch(sketch) => sketch.finish(slots),
            Self::Lag { back, default } => {
                list::items(&slots[0]).map(|last| if last.len() > *back { &last[0] } else { default }.clone())
            }
            Self::Queue => Ok(Value::Null),
        }
    }

    fn add_total(&self, slots: &mut [Value], other: Total) -> Result<(), DataError> {
        let total = Total::read(slots)?.plus(other)?;
        // An overflow must fail the record that causes it, not every later read of the state.
        if matches!(self, Self::Sum) {
            total.sum()?;
        }
        slots.swap_with_slice(&mut total.slots());
        Ok(())
    }
}

fn seen(slots: &[Value]) -> Result<bool, DataError> {
    if let Value::Bool(seen) = slots[0] { Ok(seen) } else { Err(damaged()) }
}
