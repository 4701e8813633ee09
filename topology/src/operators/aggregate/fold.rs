use rillway_expr::{Aggregation, Scope};
use rillway_record::{DataError, MAX_RECORD_BYTES, Value, write_value};
use rillway_state::Store;

use super::multisets::{self, with_multisets};
use crate::graph::{Func, Uses};
use crate::runtime::{Context, Failure};
use crate::watch::FieldWatches;

const COUNT: &str = "count";

/// How values are combined. `add` and `subtract` see the state as `acc`; `merge` sees two states
/// as `left` and `right`. A NULL state deletes the row.
#[derive(Clone)]
pub struct Fold {
    /// Without it, the first value is the state, as in `reduce`.
    pub init: Option<Func<Value>>,
    /// One for each input.
    pub add: Vec<Func<Value>>,
    pub subtract: Option<Func<Value>>,
    pub merge: Option<Func<Value>>,
    /// Turns the state, as `value`, into the result.
    pub finish: Option<Func<Value>>,
    /// What it was made from, if by `Fold::fields`, and what shows a record to the watches of its fields.
    pub fields: Option<(Aggregation, Func<()>)>,
    /// Two folds with the same meaning can share their states.
    pub meaning: String,
    /// Any order of records, and any grouping by `merge`, gives the same state.
    pub order_free: bool,
    /// It is known to count or sum, so that a record that comes twice makes it wrong.
    pub adds_up: bool,
}

impl Fold {
    pub fn count() -> Self {
        fn number(state: &Value) -> Result<i64, DataError> {
            if let Value::Int(count) = state {
                Ok(*count)
            } else {
                Err(DataError::new("the stored count is not a number"))
            }
        }
        Self {
            init: Some(Func::new("0", |_| Ok(Value::Int(0)))),
            add: vec![Func::new("acc + 1", |scope| Ok(Value::Int(number(scope.acc)? + 1))).using(Uses::NOTHING)],
            subtract: Some(Func::new("acc - 1", |scope| Ok(Value::Int(number(scope.acc)? - 1))).using(Uses::NOTHING)),
            merge: Some(Func::new("left + right", |scope| Ok(Value::Int(number(scope.left)? + number(scope.right)?)))),
            finish: None,
            fields: None,
            meaning: COUNT.into(),
            order_free: true,
            adds_up: true,
        }
    }

    /// Sessions merge by `add`.
    pub fn reduce(add: Func<Value>, subtract: Option<Func<Value>>) -> Self {
        let adder = add.clone();
        let merge = Func::new(&add, move |scope| adder.call(&Scope { acc: scope.left, value: scope.right, ..*scope }));
        Self {
            init: None,
            meaning: format!("reduce by {add}"),
            adds_up: Self::looks_like_a_sum(&add),
            add: vec![add],
            subtract,
            merge: Some(merge),
            finish: None,
            fields: None,
            order_free: false,
        }
    }

    pub(crate) fn looks_like_a_sum(add: &Func<Value>) -> bool {
        ["acc +", "+ acc"].iter().any(|part| add.to_string().contains(part))
    }

    /// A group of a table goes with its last row.
    pub(crate) fn fields(aggregation: Aggregation, watches: FieldWatches, of_table: bool) -> Self {
        let uses = Uses::of(|variable| aggregation.uses(variable), |variable| aggregation.fields_of(variable));
        let part = |work: fn(&Aggregation, &Scope<'_>) -> Result<Value, DataError>| {
            let aggregation = aggregation.clone();
            Func::new("the aggregate's fields", move |scope| work(&aggregation, scope)).using(uses.clone())
        };
        let (add, watching) = (part(|fields, scope| fields.add(scope.acc, scope)), watches.clone());
        let observe = Func::new("observe", move |scope| {
            watches.observe(scope);
            Ok(())
        });
        Self {
            init: Some(if of_table {
                part(|fields, _| Ok(fields.init_group()))
            } else {
                part(|fields, _| Ok(fields.init()))
            }),
            add: vec![Func::new(add.clone(), move |scope| add.call(watching.observe(scope))).using(uses.clone())],
            subtract: aggregation.cannot_subtract().is_none().then(|| {
                part(|fields, scope| {
                    let rest = fields.subtract(scope.acc, scope)?;
                    Ok(if fields.is_empty(&rest)? { Value::Null } else { rest })
                })
            }),
            merge: Some(part(|fields, scope| fields.merge(scope.left, scope.right))),
            finish: Some(part(|fields, scope| fields.finish(scope.value))),
            meaning: aggregation.to_string(),
            order_free: aggregation.is_order_free(),
            adds_up: aggregation.adds_up(),
            fields: Some((aggregation, observe)),
        }
    }

    pub(super) fn uses(&self) -> Uses {
        let first_value = self.init.is_none().then_some(&Uses::CONTENTS);
        Uses::all(self.add.iter().chain(&self.subtract).map(|func| &func.uses).chain(first_value))
    }

    /// Its fields, if their states can have entries in the store.
    #[inline]
    pub(super) fn with_multisets(&self) -> Option<&Aggregation> {
        self.fields.as_ref().map(|(fields, _)| fields).filter(|fields| fields.has_multisets())
    }

    /// Whether two states that are good by themselves can fail when they meet. Any closure can.
    pub(super) fn merge_can_fail(&self) -> bool {
        self.fields.as_ref().map_or(self.meaning != COUNT, |(fields, _)| fields.merge_can_fail())
    }

    /// For a state that is whole by itself, and in no store.
    #[inline]
    pub(super) fn add_to_partial(&self, port: usize, state: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        let add = |acc: &Value| self.add[port].call(&Scope { acc, ..scope });
        self.storable(match &self.init {
            _ if !state.is_null() => add(state)?,
            Some(init) => add(&init.call(&scope)?)?,
            None => scope.value.clone(),
        })
    }

    /// `state` is that of a row with `key` in the node's store, as in all that follows. The result takes over
    /// its entries there, so it must replace the row.
    #[inline]
    pub(super) fn add(
        &self,
        key: &[u8],
        state: &Value,
        scope: Scope<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Value, Failure> {
        let Some(fields) = self.with_multisets() else { return Ok(self.add_to_partial(cx.port(), state, scope)?) };
        self.fields.iter().try_for_each(|(_, observe)| observe.call(&scope))?;
        let state = self.or_initial(state, scope)?;
        with_multisets(cx.store(), key, |multisets| self.storable(fields.add_in(&state, &scope, multisets)?))
    }

    pub(super) fn add_partial(
        &self,
        key: &[u8],
        state: &Value,
        partial: &Value,
        scope: Scope<'_>,
        store: &mut Store,
    ) -> Result<Value, Failure> {
        Ok(self.storable(self.merge(key, state, partial, scope, store)?)?)
    }

    pub(super) fn subtract(
        &self,
        key: &[u8],
        state: &Value,
        scope: Scope<'_>,
        store: &mut Store,
    ) -> Result<Value, Failure> {
        let subtract = self.subtract.as_ref().expect("the builder demands it of a grouped table");
        let rest = match self.with_multisets() {
            None => subtract.call(&Scope { acc: state, ..scope })?,
            Some(fields) => with_multisets(store, key, |multisets| {
                let rest = fields.subtract_in(state, &scope, multisets)?;
                if fields.is_empty(&rest)? { fields.release(&rest, multisets).map(|()| Value::Null) } else { Ok(rest) }
            })?,
        };
        Ok(self.storable(rest)?)
    }

    /// The result takes over the entries of both.
    pub(super) fn merge(
        &self,
        key: &[u8],
        earlier: &Value,
        later: &Value,
        scope: Scope<'_>,
        store: &mut Store,
    ) -> Result<Value, Failure> {
        let (merge, left) =
            (self.merge.as_ref().expect("the builder demands it of sessions"), self.or_initial(earlier, scope)?);
        match self.with_multisets() {
            Some(fields) => with_multisets(store, key, |multisets| fields.merge_in(&left, later, multisets)),
            None if earlier.is_null() && self.init.is_none() => Ok(later.clone()),
            None => Ok(merge.call(&Scope { left: &left, right: later, ..scope })?),
        }
    }

    /// An equal state, for another row of the key.
    pub(super) fn copy(&self, key: &[u8], state: &Value, store: &mut Store) -> Result<Value, Failure> {
        match self.with_multisets().filter(|_| !state.is_null()) {
            Some(fields) => with_multisets(store, key, |multisets| fields.copy_in(state, multisets)),
            None => Ok(state.clone()),
        }
    }

    /// Before a commit, frees the entries of rows that are gone.
    pub(super) fn end_batch(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.precedes_commit() && self.with_multisets().is_some() { multisets::sweep(cx) } else { Ok(()) }
    }

    fn or_initial(&self, state: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        self.init.as_ref().filter(|_| state.is_null()).map_or_else(|| Ok(state.clone()), |init| init.call(&scope))
    }

    /// A state that outgrows the changelog is the fault of the record that grew it, not of a later commit.
    #[inline]
    fn storable(&self, state: Value) -> Result<Value, DataError> {
        const LIMIT: usize = MAX_RECORD_BYTES - 10_000;
        let may_nest = self.finish.is_none()
            && (matches!(&state, Value::List(_)) || matches!(&state, Value::Object(o) if o.json().is_none()));
        if may_nest || state.footprint() > LIMIT / 2 {
            let mut bytes = Vec::new();
            write_value(&state, &mut bytes).map_err(|error| error.within("the aggregate"))?;
            if bytes.len() > LIMIT {
                return Err(DataError::new(format_args!(
                    "the aggregate would take {} bytes, and the limit is {LIMIT}",
                    bytes.len()
                )));
            }
        }
        Ok(state)
    }
}
