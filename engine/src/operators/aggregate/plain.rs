use rillway_expr::Scope;
use rillway_record::{Record, Value, key};

use super::Fold;
use super::combine::Partial;
use crate::func::guarded;
use crate::operators::table::{Rows, value_of};
use crate::runtime::{Change, Context, Failure, Operator};

/// An aggregation without windows, of a grouped stream or table.
#[derive(Clone)]
pub(super) struct Aggregate {
    pub fold: Fold,
    pub rows: Rows,
    pub from_table: bool,
    /// Each record is a partial result.
    pub of_partials: bool,
}

impl Aggregate {
    /// Subtracts the old row and adds the new one. Each may fail alone, so a bad new value does not keep the old one in
    /// the total.
    fn replace(&self, key: &[u8], mut state: Value, change: &Change, cx: &mut Context<'_>) -> Result<Value, Failure> {
        let (record, scope) = (&change.record, Scope::new(&change.record));
        if let Some(old) = change.old.as_ref().filter(|_| !state.is_null()) {
            let scope = Scope { value: &old.value, timestamp: old.timestamp, ..scope };
            state = attempt(record, cx, |cx| self.fold.subtract(key, &state, scope, cx.store()))?.unwrap_or(state);
        }
        if !record.value.is_null() {
            state = attempt(record, cx, |cx| self.fold.add(key, &state, scope, cx))?.unwrap_or(state);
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

impl Operator for Aggregate {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &change.record;
        match (record.key.is_null(), record.value.is_null()) {
            (true, _) => return cx.drop_record("null_key"),
            (_, true) if !self.from_table => return cx.drop_record("null_value"),
            (_, absent) if change.superseded || (absent && change.old.is_none()) => return Ok(()),
            _ => {}
        }
        let key = key::encode(&record.key)?;
        let old = self.rows.get(&key, record.timestamp, cx)?;
        let state = match value_of(old.as_ref()) {
            state if self.from_table => self.replace(&key, state.clone(), &change, cx)?,
            state if self.of_partials => {
                let partial = Partial::read_counted(&record.value, cx)?;
                self.fold.add_partial(&key, state, partial.state, cx.scope(record), cx.store())?
            }
            state => self.fold.add(&key, state, cx.scope(record), cx)?,
        };
        let mut record = change.record;
        record.value = state;
        record.timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
        self.rows.update(&key, record, old, cx)
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn may_pause(&self) -> bool {
        self.rows.may_pause()
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.fold.end_batch(cx)
    }
}
