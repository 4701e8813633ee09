use rillway_expr::Scope;
use rillway_record::{DataError, Record, Value};
use rillway_state::Row;

use crate::graph::{Builder, Defines, Func, Grouped, Hints, Step, Stream, Table};
use crate::runtime::{Change, Context, Failure, Operator, guarded};

/// Sends a row's change to its group; if the row changes group, to the old one and then the new.
#[derive(Clone)]
struct GroupTable(Func<(Value, Value)>);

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

impl Builder {
    pub fn group_by(&mut self, stream: Stream, key: Func<Value>) -> Grouped {
        Grouped { by: key.to_string(), records: self.select_key(stream, key), from_table: false }
    }

    pub fn group_by_key(&mut self, stream: Stream) -> Grouped {
        Grouped { by: "key".into(), records: stream, from_table: false }
    }

    /// `pair` gives a row's group and the value to aggregate.
    pub fn group_table_by(&mut self, table: Table, pair: Func<(Value, Value)>) -> Grouped {
        let by = pair.to_string();
        let hints = Hints { keeps_key: pair.keeps_key, ..Hints::default() };
        let step = Step::new("group_by", &by, GroupTable(pair.clone())).defining(Defines::pair(pair.terms()));
        let step = Step { changes_key: true, hints, reads_old_rows: true, ..step };
        Grouped { by, records: self.then(table.changes, step), from_table: true }
    }

    pub fn group_table_by_key(&mut self, table: Table) -> Grouped {
        Grouped { by: "key".into(), records: table.changes, from_table: true }
    }
}
