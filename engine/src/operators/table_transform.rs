//! `filter` and `map_values` on tables. They keep no state: joins look through them.

use rillway_record::Value;

use crate::linker::Linker;
use crate::runtime::Transform;
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
pub(super) struct TableTransform {
    transform: Transform,
    /// A change from no row to no row is left out.
    omits_nothings: bool,
}

impl TableTransform {
    pub fn new(planned: &rillway_plan::Transform, omits_nothings: bool, link: &mut Linker<'_>) -> Self {
        let (rillway_plan::Transform::Filter(formula) | rillway_plan::Transform::Map(formula)) = planned;
        // What a service now says of the old row does not tell whether that was sent.
        Self { transform: transform(planned, link), omits_nothings: omits_nothings && !formula.is_volatile() }
    }
}

pub(crate) fn transform(planned: &rillway_plan::Transform, link: &mut Linker<'_>) -> Transform {
    match planned {
        rillway_plan::Transform::Filter(keeps) => Transform::Filter(link.condition(keeps)),
        rillway_plan::Transform::Map(value) => Transform::Map(link.value(value)),
    }
}

impl Operator for TableTransform {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        let old = change.old.filter(|_| self.omits_nothings || cx.old_rows_wanted());
        change.old = old.and_then(|old| self.transform.apply_again(&record.key, old));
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
