//! SQL's aggregates, for the `fields` of an `aggregate` step and the `value` of an `over` step.
//!
//! Its state is one flat list: a version, then a fixed number of slots for each aggregate, in the
//! order in which the fields name them. For a grouped table, one more slot at the end counts the
//! group's rows, unless a `count(*)` does. A state that lacks it goes on without it.
//!
//! The methods that end in `_in` move large sets of values out of the state, as [`multiset`] describes.

mod frame;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rillway_record::key::KeyBytes;
use rillway_record::{DataError, FieldNames, FieldValues, Object, SharedNames, Text, Value};
use serde::{Deserialize, Serialize};

use crate::aggregate::multiset::{self, NoStore};
use crate::aggregate::{ALL, Accumulator, Change, Input, Kind, MultisetStore};
use crate::error::excerpt;
use crate::lower::{FailingConstants, Lowering, Reads};
use crate::node::{Env, Node};
use crate::slots::{adjust, count, damaged};
use crate::syntax::Source;
use crate::{CompileError, Declared, Scope, Variable, with_functions};

const STATE_VERSION: i64 = 1;

/// Named expressions over aggregates. Clones share it.
///
/// Two that are equal give their states the same meaning. It serializes as what it was compiled from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Aggregation(Arc<Compiled>);

struct Compiled {
    names: SharedNames,
    fields: Vec<Field>,
    parts: Vec<Part>,
    initial: Arc<[Value]>,
    /// The slot of a `count(*)` without a filter.
    row_count: Option<usize>,
    reads: Reads,
    written: Written,
}

#[derive(Clone, Serialize, Deserialize)]
struct Written {
    fields: Vec<(String, String)>,
    allowed: Vec<Variable>,
    input: Input,
    functions: Vec<Declared>,
}

struct Field {
    paths: Vec<crate::FieldPath>,
    result: Node,
    normalised: String,
}

/// An aggregate, the field that it is in, and its slots in the state.
struct Part {
    accumulator: Accumulator,
    field: usize,
    slots: Range<usize>,
}

impl Aggregation {
    /// Takes each field's name and text. An error comes with the index of the field at fault.
    pub fn compile(fields: &[(&str, &str)], allowed: &[Variable]) -> Result<Self, (usize, CompileError)> {
        Self::compile_with(fields, allowed, Input::Stream, FailingConstants::Refuse)
    }

    pub fn compile_with(
        fields: &[(&str, &str)],
        allowed: &[Variable],
        input: Input,
        failing: FailingConstants,
    ) -> Result<Self, (usize, CompileError)> {
        let (mut reads, mut accumulators, mut owners) = (Reads::default(), Vec::new(), Vec::new());
        let mut compiled = Vec::new();
        for (index, (name, text)) in fields.iter().enumerate() {
            if fields[..index].iter().any(|(earlier, _)| earlier == name) {
                let message = format!("the field `{}` is given twice", excerpt(name));
                return Err((index, CompileError::new(message, 0..text.len())));
            }
            let source = Source::parse(text).map_err(|error| (index, error))?;
            let result = Lowering::aggregate_field(&source, allowed, &mut reads, (&mut accumulators, input), failing);
            let (result, paths) = (result.map_err(|error| (index, error))?, std::mem::take(&mut reads.whole_paths));
            compiled.push(Field { result, normalised: source.normalised, paths });
            owners.resize(accumulators.len(), index);
        }
        if matches!(input, Input::LastRows(_)) && accumulators.iter().any(|it| !matches!(it.kind, Kind::Lag { .. })) {
            let (argument, terms, filter) = (Node::NULL, Vec::new(), None);
            accumulators.push(Accumulator { kind: Kind::Queue, argument, terms, filter, span: 0..0 });
            owners.push(0);
        }
        if let Some((it, field)) =
            accumulators.iter().zip(&owners).find(|(it, _)| input.retracts() && !it.kind.subtracts())
        {
            let place = if input.is_over() { "`range` and `rows` need" } else { "a grouped table needs" };
            let message =
                format!("an approximate aggregate cannot take a value out again, which {place}; use an exact one");
            return Err((*field, CompileError::new(message, it.span.clone())));
        }
        let mut initial = vec![Value::Int(STATE_VERSION)];
        let mut parts = Vec::new();
        for (accumulator, field) in accumulators.into_iter().zip(owners) {
            let start = initial.len();
            initial.extend(accumulator.kind.initial_slots());
            parts.push(Part { accumulator, field, slots: start..initial.len() });
        }
        let names = FieldNames::from_iter(fields.iter().map(|(name, _)| Text::from(*name))).into();
        let counts_rows = |Part { accumulator: it, .. }: &&Part| {
            it.kind == Kind::Count && it.filter.is_none() && it.argument.constant().is_some_and(|it| !it.is_null())
        };
        let row_count = parts.iter().find(counts_rows).map(|part| part.slots.start);
        let fields = fields.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
        let written = Written { fields, allowed: allowed.into(), input, functions: reads.functions.clone() };
        let initial = initial.into();
        Ok(Self(Arc::new(Compiled { names, fields: compiled, parts, initial, row_count, reads, written })))
    }

    pub fn input(&self) -> Input {
        self.0.written.input
    }

    /// As [`Expr::paths`](crate::Expr::paths), for each field in turn.
    pub fn paths(&self) -> Vec<crate::FieldPath> {
        self.0.fields.iter().flat_map(|field| field.paths.clone()).collect()
    }

    /// The state before any record.
    pub fn init(&self) -> Value {
        Value::List(self.0.initial.clone())
    }

    /// As [`Aggregation::init`], for a group of a table's rows, of which [`Aggregation::is_empty`] can tell.
    pub fn init_group(&self) -> Value {
        let rows = self.0.row_count.is_none().then_some(Value::Int(0));
        Value::List(self.0.initial.iter().cloned().chain(rows).collect())
    }

    /// Whether the state is known to be that of no rows, and so is deleted.
    pub fn is_empty(&self, state: &Value) -> Result<bool, DataError> {
        let rows = self.slots(state)?.get(self.0.row_count.unwrap_or(self.0.initial.len()));
        Ok(matches!(rows, Some(Value::Int(0))) && self.input() != Input::LastingGroups)
    }

    pub fn add(&self, state: &Value, scope: &Scope<'_>) -> Result<Value, DataError> {
        self.add_in(state, scope, &mut NoStore)
    }

    /// Undoes the `add` of an equal record. That needs an [`Input`] whose records can leave.
    pub fn subtract(&self, state: &Value, scope: &Scope<'_>) -> Result<Value, DataError> {
        self.subtract_in(state, scope, &mut NoStore)
    }

    /// The state of the records of `earlier` followed by those of `later`.
    pub fn merge(&self, earlier: &Value, later: &Value) -> Result<Value, DataError> {
        self.merge_in(earlier, later, &mut NoStore)
    }

    /// The result takes over the entries of `state`. After an error, the caller must undo the store's writes.
    pub fn add_in(&self, state: &Value, scope: &Scope<'_>, store: &mut dyn MultisetStore) -> Result<Value, DataError> {
        self.update(state, 1, |part, slots| part.accumulator.apply(Change::Add, slots, Env::new(scope), store))
    }

    pub fn subtract_in(
        &self,
        state: &Value,
        scope: &Scope<'_>,
        store: &mut dyn MultisetStore,
    ) -> Result<Value, DataError> {
        self.update(state, -1, |part, slots| part.accumulator.apply(Change::Subtract, slots, Env::new(scope), store))
    }

    /// The result takes over the entries of both.
    pub fn merge_in(&self, earlier: &Value, later: &Value, store: &mut dyn MultisetStore) -> Result<Value, DataError> {
        let later = self.slots(later)?;
        let rows = later.get(self.0.initial.len()).map_or(Ok(0), count)?;
        self.update(earlier, rows, |part, slots| part.accumulator.kind.merge(slots, &later[part.slots.clone()], store))
    }

    /// An equal state with entries of its own.
    pub fn copy_in(&self, state: &Value, store: &mut dyn MultisetStore) -> Result<Value, DataError> {
        self.update(state, 0, |part, slots| {
            part.accumulator.kind.ids().iter().try_for_each(|id| multiset::unshare(&mut slots[*id], store))
        })
    }

    /// Lets go of the entries of a state that is no longer kept.
    pub fn release(&self, state: &Value, store: &mut dyn MultisetStore) -> Result<(), DataError> {
        let slots = self.slots(state)?;
        self.ids().try_for_each(|id| multiset::release(&slots[id], store))
    }

    /// Whether its states can have entries in a [`MultisetStore`].
    pub fn has_multisets(&self) -> bool {
        self.ids().next().is_some()
    }

    /// The slots that may hold the id of such entries.
    fn ids(&self) -> impl Iterator<Item = usize> {
        self.0.parts.iter().flat_map(|part| part.accumulator.kind.ids().iter().map(|id| part.slots.start + id))
    }

    /// Whether a state that has no store grows with each new value, without a limit.
    pub fn grows(&self) -> bool {
        self.kinds().any(|kind| kind.most_values() == ALL)
    }

    /// Whether no aggregate keeps more than one value, so that merging states cannot make one too large.
    pub fn is_small(&self) -> bool {
        self.kinds().all(|kind| kind.most_values() == 1)
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.0.parts.iter().map(|part| &part.accumulator.kind)
    }

    /// Whether two states that are good by themselves can fail when they meet, as by an overflow.
    pub fn merge_can_fail(&self) -> bool {
        self.kinds().any(|kind| kind.class_bytes() > 0)
    }

    /// Appends the record's class, or says that it has none. Records of one class have ordinary numbers to
    /// sum and values of one type to compare, so none of them alone makes a merge of their state fail.
    pub fn classify(&self, scope: &Scope<'_>, class: &mut KeyBytes) -> bool {
        let mut fallible = self.0.parts.iter().map(|part| &part.accumulator).filter(|it| it.kind.class_bytes() > 0);
        fallible.all(|accumulator| accumulator.classify(Env::new(scope), class).is_some())
    }

    /// Whether `state` compares only values of the types in this [class](Aggregation::classify). A timestamp, for one,
    /// can be compared with some text but not with all.
    pub fn takes_class(&self, state: &Value, mut class: &[u8]) -> bool {
        let Ok(slots) = self.slots(state) else { return false };
        self.0.parts.iter().all(|Part { accumulator: Accumulator { kind, .. }, slots: own, .. }| {
            class.split_off(..kind.class_bytes()).is_some_and(|class| kind.takes_class(&slots[own.clone()], class))
        })
    }

    /// An object of the fields.
    pub fn finish(&self, state: &Value) -> Result<Value, DataError> {
        self.finish_with(state, &Scope::empty())
    }

    /// As [`Aggregation::finish`], for fields that also see a record.
    pub fn finish_with(&self, state: &Value, scope: &Scope<'_>) -> Result<Value, DataError> {
        let slots = self.slots(state)?;
        let mut results = FieldValues::with_capacity(self.0.parts.len());
        for part in &self.0.parts {
            let result = part.accumulator.kind.finish(&slots[part.slots.clone()]);
            results.push(result.map_err(|error| self.locate(part.field, error))?);
        }
        let is_bare = |(index, field): (usize, &Field)| matches!(field.result, Node::Aggregate(own) if own == index);
        if self.0.fields.len() == results.len() && self.0.fields.iter().enumerate().all(is_bare) {
            return Ok(Object::of_values(self.0.names.local(), results).into());
        }
        let mut values = FieldValues::with_capacity(self.0.fields.len());
        for (index, field) in self.0.fields.iter().enumerate() {
            let value = field.result.evaluate(Env::new(scope).with_aggregates(&results));
            values.push(value.map(Cow::into_owned).map_err(|error| self.locate(index, error))?);
        }
        Ok(Object::of_values(self.0.names.local(), values).into())
    }

    /// Every field name in any path, once: what JSON decoding should read ahead.
    pub fn field_names(&self) -> Vec<Text> {
        self.0.reads.fields.clone()
    }

    /// The only fields of `variable` that it reads; `None` if it may read all of it.
    pub fn fields_of(&self, variable: Variable) -> Option<Vec<Text>> {
        self.0.reads.fields_of(variable)
    }

    /// Whether records give the same result in any order.
    pub fn is_order_free(&self) -> bool {
        self.kinds().all(Kind::is_order_free)
    }

    /// Whether a record that comes twice is counted twice.
    pub fn adds_up(&self) -> bool {
        self.kinds().any(Kind::adds_up)
    }

    /// Whether it is written as the other is, even if a function that they call has changed.
    pub fn reads_states_of(&self, other: &Self) -> bool {
        let mut pairs = self.0.fields.iter().zip(&other.0.fields);
        *self.0.names == *other.0.names
            && self.kinds().eq(other.kinds())
            && pairs.all(|(own, other)| own.normalised == other.normalised)
    }

    /// The topology's own functions that it calls.
    pub fn functions(&self) -> &[Declared] {
        &self.0.reads.functions
    }

    pub fn uses(&self, variable: Variable) -> bool {
        self.0.reads.variables.contains(&variable)
    }

    fn update(
        &self,
        state: &Value,
        more_rows: i64,
        mut change: impl FnMut(&Part, &mut [Value]) -> Result<(), DataError>,
    ) -> Result<Value, DataError> {
        let mut next = self.slots(state)?.clone();
        let slots = Arc::make_mut(&mut next);
        for part in &self.0.parts {
            change(part, &mut slots[part.slots.clone()]).map_err(|error| self.locate(part.field, error))?;
        }
        if let Some(rows) = slots.get_mut(self.0.initial.len()) {
            *rows = adjust(count(rows)?, more_rows)?.into();
        }
        Ok(Value::List(next))
    }

    fn slots<'a>(&self, state: &'a Value) -> Result<&'a Arc<[Value]>, DataError> {
        let Value::List(slots) = state else { return Err(damaged()) };
        let lengths = self.0.initial.len()..=self.0.initial.len() + usize::from(self.0.row_count.is_none());
        match slots.first() {
            Some(Value::Int(STATE_VERSION)) if lengths.contains(&slots.len()) => Ok(slots),
            Some(Value::Int(version)) if *version > STATE_VERSION => Err(DataError::new(format_args!(
                "the aggregation's state has format version {version}, and this Rillway reads version {STATE_VERSION}"
            ))),
            _ => Err(damaged()),
        }
    }

    #[cold]
    fn locate(&self, field: usize, error: DataError) -> DataError {
        let (name, text) = (excerpt(&self.0.names[field]), excerpt(&self.0.fields[field].normalised));
        error.within(format_args!("in `{name}: {text}`"))
    }
}

impl From<Aggregation> for Written {
    fn from(aggregation: Aggregation) -> Self {
        aggregation.0.written.clone()
    }
}

impl TryFrom<Written> for Aggregation {
    type Error = CompileError;

    fn try_from(Written { fields, allowed, input, functions }: Written) -> Result<Self, CompileError> {
        let fields = Vec::from_iter(fields.iter().map(|(name, text)| (name.as_str(), text.as_str())));
        with_functions(functions, || Self::compile_with(&fields, &allowed, input, FailingConstants::Defer))
            .map_err(|(_, error)| error)
    }
}

impl PartialEq for Aggregation {
    fn eq(&self, other: &Self) -> bool {
        self.reads_states_of(other) && self.functions() == other.functions()
    }
}

impl fmt::Display for Aggregation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, field)) in self.0.names.iter().zip(&self.0.fields).enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            if name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                write!(f, "{name}: {}", field.normalised)?;
            } else {
                write!(f, "\"{}\": {}", name.replace('"', "\"\""), field.normalised)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Aggregation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Aggregation({self})")
    }
}
