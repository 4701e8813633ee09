use rillway_expr::Scope;
use rillway_record::{DataError, Record, Value};
use rillway_state::Row;

use crate::func::Func;
use crate::func::guarded;
use crate::runtime::{Change, Context, Failure, Operator};

/// Sends a row's change to its group; if the row changes group, to the old one and then the new.
#[derive(Clone)]
pub(super) struct GroupTable(pub Func<(Value, Value)>);

impl GroupTable {
    fn group(&self, key: &Value, value: &Value, timestamp: i64) -> Result<Option<(Value, Value)>, DataError> {
        let scope = Scope { key, value, timestamp, ..Scope::empty() };
        let pair = (!value.is_null()).then(|| guarded(|| self.0.call(&scope))).transpose()?;
        Ok(pair.filter(|(key, value)| !key.is_null() && !value.is_null()))
    }
}

impl Operator for GroupTable {
    fn process(&mut self, Change { record, old, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if superseded {
            return Ok(());
        }
        // A row that fails here failed when it was new too, and was never added.
        let old = old.and_then(|Row { value, timestamp, .. }| {
            let (group, value) = self.group(&record.key, &value, timestamp).ok()??;
            Some((group, Row::new(value, timestamp)))
        });
        let new = self
            .group(&record.key, &record.value, record.timestamp)
            .map_err(|cause| cx.fail(&record, false, cause))
            .ok()
            .flatten();
        let mut emit = |key, value, old| {
            let record = Record { key, value, timestamp: record.timestamp, headers: record.headers.clone() };
            cx.emit(Change { old, ..record.into() });
        };
        match (old, new) {
            (Some((old_group, row)), Some((group, value))) if old_group == group => emit(group, value, Some(row)),
            (old, new) => {
                old.into_iter().for_each(|(group, row)| emit(group, Value::Null, Some(row)));
                new.into_iter().for_each(|(group, value)| emit(group, value, None));
            }
        }
        Ok(())
    }
}
