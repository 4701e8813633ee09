use rillway_expr::{Aggregation, Scope};
use rillway_record::{DataError, MAX_RECORD_BYTES, Value, write_value};

use crate::graph::{Func, Uses};
use crate::operators::held::parts;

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
            meaning: "count".into(),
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
            order_free: false,
        }
    }

    pub(crate) fn looks_like_a_sum(add: &Func<Value>) -> bool {
        ["acc +", "+ acc"].iter().any(|part| add.to_string().contains(part))
    }

    /// A group of a table goes with its last row.
    pub fn fields(aggregation: Aggregation, of_table: bool) -> Self {
        let uses = Uses::of(|variable| aggregation.uses(variable), |variable| aggregation.fields_of(variable));
        let part = |work: fn(&Aggregation, &Scope<'_>) -> Result<Value, DataError>| {
            let aggregation = aggregation.clone();
            Func::new("the aggregate's fields", move |scope| work(&aggregation, scope)).using(uses.clone())
        };
        Self {
            init: Some(if of_table {
                part(|fields, _| Ok(fields.init_group()))
            } else {
                part(|fields, _| Ok(fields.init()))
            }),
            add: vec![part(|fields, scope| fields.add(scope.acc, scope))],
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
        }
    }

    pub(super) fn uses(&self) -> Uses {
        let first_value = self.init.is_none().then_some(&Uses::CONTENTS);
        Uses::all(self.add.iter().chain(&self.subtract).map(|func| &func.uses).chain(first_value))
    }

    /// The fold over this one's states, each being the last item of a partial result.
    pub(super) fn of_partials(&self) -> Self {
        let fold = self.clone();
        let add = Func::new("merge", move |scope| fold.merge(scope.acc, &parts::<3>(scope.value)?[2], *scope));
        Self { init: Some(Func::new("NULL", |_| Ok(Value::Null))), add: vec![add], ..self.clone() }
    }

    #[inline]
    pub(super) fn add(&self, port: usize, state: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        let add = |acc: &Value| self.add[port].call(&Scope { acc, ..scope });
        self.storable(match &self.init {
            _ if !state.is_null() => add(state)?,
            Some(init) => add(&init.call(&scope)?)?,
            None => scope.value.clone(),
        })
    }

    pub(super) fn subtract(&self, state: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        let subtract = self.subtract.as_ref().expect("the builder demands it of a grouped table");
        self.storable(subtract.call(&Scope { acc: state, ..scope })?)
    }

    pub(super) fn merge(&self, earlier: &Value, later: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        let merge = self.merge.as_ref().expect("the builder demands it of sessions");
        match &self.init {
            _ if !earlier.is_null() => merge.call(&Scope { left: earlier, right: later, ..scope }),
            Some(init) => merge.call(&Scope { left: &init.call(&scope)?, right: later, ..scope }),
            None => Ok(later.clone()),
        }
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
