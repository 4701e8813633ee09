use rillway_expr::Scope;
use rillway_record::{DataError, Record, Value};
use rillway_state::Row;

use crate::func::Func;
use crate::func::guarded;
use crate::runtime::{Change, Context, Failure, Operator};

/// Sends a row's change to its group; if the row changes group, to the old one and then the new.
#[derive(Clone)]
pub(super) struct GroupTable {
    pub pair: Func<(Value, Value)>,
    /// Timestamps must tell which window a row is of. A join may have given it a later one.
    pub of_windows: bool,
}

impl GroupTable {
    fn group(&self, key: &Value, value: &Value, timestamp: i64) -> Result<Option<(Value, Value)>, DataError> {
        let scope = Scope { key, value, timestamp, ..Scope::empty() };
        let pair = (!value.is_null()).then(|| guarded(|| self.pair.call(&scope))).transpose()?;
        Ok(pair.filter(|(key, value)| !key.is_null() && !value.is_null()))
    }
}

impl Operator for GroupTable {
    fn process(&mut self, Change { record, old, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if superseded {
            return Ok(());
        }
        let window = record.key.window().filter(|_| self.of_windows);
        let within = |time: i64| window.map_or(time, |window| time.min(window.end - 1).max(window.start).max(0));
        // A row that fails here failed when it was new too, and was never added.
        let old = old.and_then(|Row { value, timestamp, .. }| {
            let (group, value) = self.group(&record.key, &value, timestamp).ok()??;
            Some((group, Row::new(value, within(timestamp))))
        });
        let new = self
            .group(&record.key, &record.value, record.timestamp)
            .map_err(|cause| cx.fail(&record, false, cause))
            .ok()
            .flatten();
        let mut emit = |key, value, old| {
            let record = Record { key, value, timestamp: within(record.timestamp), headers: record.headers.clone() };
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
