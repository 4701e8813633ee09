use rillway_expr::{Aggregation, Scope};
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, MAX_RECORD_BYTES, Record, Value, write_value};
use rillway_state::Store;

use crate::func::{Func, guarded};
use crate::linker::Linker;
use crate::operators::multisets::{self, with_multisets};
use crate::runtime::{Change, Context, Failure};
use crate::watch::FieldWatches;

/// A longer key may leave no room for the state in a row, which then fails for each of its records.
const MAX_SHARED_KEY_BYTES: usize = 8 << 10;

/// The linked form of a [planned fold](rillway_plan::Fold): the functions that update an aggregate's state.
#[derive(Clone, Default)]
pub(super) struct Fold {
    /// Makes the first state. Without it, the first value is the state, as in `reduce`.
    init: Option<Func<Value>>,
    /// The adder of each input. Only a cogroup has several.
    add: Vec<Func<Value>>,
    subtract: Option<Func<Value>>,
    merge: Option<Func<Value>>,
    fields: Option<(Aggregation, FieldWatches)>,
    merges_exactly: bool,
}

impl Fold {
    pub fn new(planned: &rillway_plan::Fold, of_table: bool, link: &mut Linker<'_>) -> Self {
        let mut optional = |formula: &Option<_>| formula.as_ref().map(|formula| link.value(formula));
        match planned {
            rillway_plan::Fold::Count => Self::count(),
            rillway_plan::Fold::Reduce { add, subtract } => {
                let (subtract, add) = (optional(subtract), link.value(add));
                let adder = add.clone();
                let merge =
                    Func::new(move |scope| adder.call(&Scope { acc: scope.left, value: scope.right, ..*scope }));
                Self { add: vec![add], subtract, merge: Some(merge), ..Self::default() }
            }
            rillway_plan::Fold::Custom { init, add, subtract, merge, .. } => Self {
                subtract: optional(subtract),
                merge: optional(merge),
                init: Some(link.value(init)),
                add: add.iter().map(|add| link.value(add)).collect(),
                ..Self::default()
            },
            rillway_plan::Fold::Fields(it) => Self::fields(it, link.watches.fields(&it.paths()), of_table),
        }
    }

    fn count() -> Self {
        fn number(state: &Value) -> Result<i64, DataError> {
            match state {
                // No real count is larger, and two of these can be added.
                Value::Int(count) if count.unsigned_abs() < 1 << 62 => Ok(*count),
                Value::Int(_) => Err(DataError::new("the stored count is damaged")),
                _ => Err(DataError::new("the stored count is not a number")),
            }
        }
        Self {
            init: Some(Func::new(|_| Ok(Value::Int(0)))),
            add: vec![Func::new(|scope| Ok(Value::Int(number(scope.acc)? + 1)))],
            subtract: Some(Func::new(|scope| Ok(Value::Int(number(scope.acc)? - 1)))),
            merge: Some(Func::new(|scope| Ok(Value::Int(number(scope.left)? + number(scope.right)?)))),
            fields: None,
            merges_exactly: true,
        }
    }

    /// The fold of SQL's aggregates. In an aggregation of a table, a group is deleted when its last row leaves.
    fn fields(aggregation: &Aggregation, watches: FieldWatches, of_table: bool) -> Self {
        let [adding, subtracting, merging] = [(); 3].map(|()| aggregation.clone());
        let (initial, watching) =
            (if of_table { aggregation.init_group() } else { aggregation.init() }, watches.clone());
        Self {
            init: Some(Func::new(move |_| Ok(initial.clone()))),
            add: vec![Func::new(move |scope| adding.add(scope.acc, watching.observe(scope)))],
            subtract: Some(Func::new(move |scope| {
                let rest = subtracting.subtract(scope.acc, scope)?;
                Ok(if subtracting.is_empty(&rest)? { Value::Null } else { rest })
            })),
            merge: Some(Func::new(move |scope| merging.merge(scope.left, scope.right))),
            fields: Some((aggregation.clone(), watches)),
            // Panes lie outside the store, where a rehearsal of calls would not find them.
            merges_exactly: aggregation.is_order_free() && aggregation.is_small() && aggregation.functions().is_empty(),
        }
    }

    /// Whether merging the state of some records equals adding each. No such thing is known of a user's closures.
    pub(super) fn merges_exactly(&self) -> bool {
        self.merges_exactly
    }

    /// Appends a record's [class](Aggregation::classify), or says that it may share a partial result with no other.
    #[inline]
    pub(super) fn classify(&self, key_bytes: usize, scope: Scope<'_>, class: &mut KeyBytes) -> bool {
        key_bytes <= MAX_SHARED_KEY_BYTES && self.fields.as_ref().is_none_or(|(it, _)| it.classify(&scope, class))
    }

    /// Whether no record of this class can fail to merge into `state`.
    #[inline]
    pub(super) fn takes_class(&self, state: &Value, class: &[u8]) -> bool {
        self.fields.as_ref().is_none_or(|(fields, _)| fields.takes_class(state, class))
    }

    /// The SQL aggregates, if any of them may keep values outside its row, as `count(DISTINCT)` does.
    #[inline]
    pub(super) fn with_multisets(&self) -> Option<&Aggregation> {
        self.fields.as_ref().map(|(fields, _)| fields).filter(|fields| fields.has_multisets())
    }

    /// Whether a partial result grows with each value that it takes.
    pub(super) fn grows(&self) -> bool {
        self.fields.as_ref().is_some_and(|(fields, _)| fields.grows())
    }

    /// Adds a record to a state that has no entries in a store.
    #[inline]
    pub(super) fn add_to_partial(&self, port: usize, state: &Value, scope: Scope<'_>) -> Result<Value, DataError> {
        let add = |acc: &Value| self.add[port].call(&Scope { acc, ..scope });
        self.storable(match &self.init {
            _ if !state.is_null() => add(state)?,
            Some(init) => add(&init.call(&scope)?)?,
            None => scope.value.clone(),
        })
    }

    /// Adds a record to `state`, that of the row with `key`. The result owns the row's multisets, so it must replace
    /// the row.
    #[inline]
    pub(super) fn add(
        &self,
        key: &[u8],
        state: &Value,
        scope: Scope<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Value, Failure> {
        let Some(fields) = self.with_multisets() else { return Ok(self.add_to_partial(cx.port(), state, scope)?) };
        self.fields.iter().for_each(|(_, watches)| _ = watches.observe(&scope));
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

    /// Subtracts a table's old row and adds the new one. Each may fail alone, so a bad new value does not keep the old
    /// one in the total.
    pub(super) fn replace(
        &self,
        key: &[u8],
        state: &Value,
        change: &Change,
        cx: &mut Context<'_>,
    ) -> Result<Value, Failure> {
        let (record, scope, mut state) = (&change.record, Scope::new(&change.record), state.clone());
        if let Some(old) = change.old.as_ref().filter(|_| !state.is_null()) {
            let scope = Scope { value: &old.value, timestamp: old.timestamp, ..scope };
            state = attempt(record, cx, |cx| self.subtract(key, &state, scope, cx.store()))?.unwrap_or(state);
        }
        if !record.value.is_null() {
            state = attempt(record, cx, |cx| self.add(key, &state, scope, cx))?.unwrap_or(state);
        }
        Ok(state)
    }

    fn subtract(&self, key: &[u8], state: &Value, scope: Scope<'_>, store: &mut Store) -> Result<Value, Failure> {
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

    /// Merges two states of one key. The result owns the multisets of both.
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

    /// Copies a state with its multisets, for another row of the key.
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

    /// Checks a state's size, so that the record which made it too large fails, and not a later commit.
    #[inline]
    fn storable(&self, state: Value) -> Result<Value, DataError> {
        const LIMIT: usize = MAX_RECORD_BYTES - 10_000;
        let may_nest = self.fields.is_none()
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

/// If the record makes `work` fail, only that work is undone, and the record goes to `on_error`.
fn attempt(
    record: &Record,
    cx: &mut Context<'_>,
    work: impl FnOnce(&mut Context<'_>) -> Result<Value, Failure>,
) -> Result<Option<Value>, Failure> {
    let savepoint = cx.store().savepoint();
    match guarded(|| work(cx)) {
        Err(Failure::Data(cause)) => {
            cx.store().roll_back(savepoint);
            cx.fail(record, false, cause);
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
