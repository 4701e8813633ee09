use rillway_plan::{Deduplicate, retention_within};
use rillway_record::{Value, key};
use rillway_state::{Cell, Row, Slot, Timeline};

use super::is_late;
use crate::func::Func;
use crate::operators::held;
use crate::runtime::{Change, Context, END_OF_TIME, Failure, Operator};

/// Implements `deduplicate`. It keeps an empty row for each record that has passed, by its time.
#[derive(Clone)]
pub(crate) struct Deduplicator {
    planned: Deduplicate,
    passed: Timeline,
    retention: i64,
}

/// Gives `by` as a record's key, and a value that holds its own key too.
pub(crate) fn enclosing(by: Func<Value>) -> Func<(Value, Value)> {
    Func::new(move |scope| Ok((by.call(scope)?, vec![scope.key.clone(), scope.value.clone()].into())))
}

impl Deduplicator {
    pub fn new(planned: Deduplicate) -> Self {
        let retention = retention_within(planned.within, planned.grace);
        Self { planned, passed: Timeline::new(retention).of_windows(planned.within), retention }
    }
}

impl Operator for Deduplicator {
    fn process(&mut self, Change { mut record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (Deduplicate { within, grace, is_enclosed }, time) = (self.planned, record.timestamp);
        let by = (!record.key.is_null()).then(|| key::encode(&record.key)).transpose()?;
        if is_enclosed {
            [record.key, record.value] = held::parts(&record.value)?.clone();
        }
        let Some(by) = by else {
            cx.emit(record);
            return Ok(());
        };
        if is_late(&record, time + within, grace, cx) {
            return Ok(());
        }
        if self.passed.range(cx.store(), &by, time - within..=time + within, 1)?.is_empty() {
            self.passed.insert(cx.store(), &by, Slot { time, tie: 0 }, Row::new(true, time))?;
            cx.emit(record);
        } else {
            cx.drop_record("duplicate")?;
        }
        let now = cx.store().cell(Cell::CLOCK);
        if cx.follows_marks() { Ok(()) } else { cx.fire_after(now, |cx| self.advance(now, cx)) }
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if now < END_OF_TIME {
            self.passed.expire(cx.store(), now - self.retention)?;
        }
        Ok(())
    }
}
