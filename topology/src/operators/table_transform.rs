//! `filter` and `map_values` on tables. They keep no state: joins look through them.

use rillway_expr::Scope;
use rillway_record::{DataError, Value};
use rillway_state::Row;

use crate::graph::{Builder, Defines, Func, Step, Table, Transform, ViewPart};
use crate::runtime::{Change, Context, Failure, Operator, guarded};

#[derive(Clone)]
struct TableTransform {
    transform: Transform,
    /// A change from no row to no row is left out.
    omits_nothings: bool,
}

impl Transform {
    /// NULL where the row is left out.
    pub(crate) fn apply(&self, key: &Value, value: &Value, timestamp: i64) -> Result<Value, DataError> {
        let scope = Scope { key, value, timestamp, ..Scope::empty() };
        guarded(|| match self {
            _ if value.is_null() => Ok(Value::Null),
            Self::Filter(keeps) => Ok(if keeps.call(&scope)? { value.clone() } else { Value::Null }),
            Self::Map(map) => map.call(&scope),
        })
    }

    /// A row that fails here failed when it was new too, and has been absent since.
    pub(crate) fn apply_again(&self, key: &Value, row: Row) -> Option<Row> {
        let value = self.apply(key, &row.value, row.timestamp).ok().filter(|value| !value.is_null())?;
        Some(Row { value, ..row })
    }
}

impl Operator for TableTransform {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        change.old = change.old.and_then(|old| self.transform.apply_again(&record.key, old));
        record.value = match self.transform.apply(&record.key, &record.value, record.timestamp) {
            Ok(value) => value,
            Err(cause) => {
                cx.fail(record, false, cause);
                // The old row is gone upstream, so it must not live on downstream.
                change.expired = true;
                Value::Null
            }
        };
        if !(self.omits_nothings && record.value.is_null() && change.old.is_none()) {
            cx.emit(change);
        }
        Ok(())
    }
}

impl Builder {
    pub fn filter_table(&mut self, table: Table, keeps: Func<bool>) -> Table {
        self.transform_table(table, "filter", keeps.to_string(), Transform::Filter(keeps), !table.versioned)
    }

    pub fn map_table_values(&mut self, table: Table, value: Func<Value>) -> Table {
        self.transform_table(table, "map_values", value.to_string(), Transform::Map(value), false)
    }

    fn transform_table(
        &mut self,
        table: Table,
        name: &'static str,
        detail: String,
        transform: Transform,
        omits_nothings: bool,
    ) -> Table {
        let view = Some(ViewPart::Derived(transform.clone()));
        let defines =
            if let Transform::Map(map) = &transform { Defines::value(map.term()) } else { Defines::default() };
        let step = Step::new(name, detail, TableTransform { transform, omits_nothings }).defining(defines);
        Table {
            changes: self.then(table.changes, Step { one_to_one: true, reads_old_rows: omits_nothings, view, ..step }),
            ..table
        }
    }
}
