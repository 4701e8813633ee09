use rillway_expr::Scope;
use rillway_record::{Value, key};

use super::Fold;
use crate::operators::table::{Rows, value_of};
use crate::runtime::{Change, Context, Failure, Operator, guarded};

/// An aggregation without windows, of a grouped stream or table.
#[derive(Clone)]
pub(super) struct Aggregate {
    pub fold: Fold,
    pub rows: Rows,
    pub from_table: bool,
}

impl Aggregate {
    /// Each half stands alone, so that one bad value does not keep an old one in the total.
    fn replace(&self, mut state: Value, change: &Change, cx: &mut Context<'_>) -> Value {
        let (record, scope) = (&change.record, Scope::new(&change.record));
        if let Some(old) = change.old.as_ref().filter(|_| !state.is_null()) {
            match guarded(|| self.fold.subtract(&state, Scope { value: &old.value, timestamp: old.timestamp, ..scope }))
            {
                Ok(less) => state = less,
                Err(cause) => cx.fail(record, false, cause),
            }
        }
        if !record.value.is_null() {
            match guarded(|| self.fold.add(0, &state, scope)) {
                Ok(more) => state = more,
                Err(cause) => cx.fail(record, false, cause),
            }
        }
        state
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
            state if self.from_table => self.replace(state.clone(), &change, cx),
            state => self.fold.add(cx.port(), state, cx.scope(record))?,
        };
        let mut record = change.record;
        record.value = state;
        record.timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
        self.rows.update(&key, record, old, cx)
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }
}
