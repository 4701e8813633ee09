use rillway_plan::TableLookup;
use rillway_record::key::{self, ordered};
use rillway_record::{Reader, Record, Value};
use rillway_state::{Cell, Space, Timers};

use super::{Join, JoinType, both};
use crate::func::Func;
use crate::linker::Linker;
use crate::operators::held;
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

const TABLE: usize = 1;
const WAITING: Timers = Timers(Space::Pending);

/// Joins a stream with a table. With a foreign key, records arrive under that key, and their value holds their own key
/// too.
#[derive(Clone)]
pub(crate) struct StreamTableJoin {
    join: Join,
    planned: TableLookup,
    watch: JoinWatch,
    /// The latest start of a window in the stream since the task began.
    newest_start: i64,
}

/// Gives a record's foreign key, and a value that holds its own key too.
pub(crate) fn wrapping(foreign_key: Func<Value>) -> Func<(Value, Value)> {
    Func::new(move |scope| match scope.value {
        Value::Null => Ok((Value::Null, Value::Null)),
        value => {
            Ok((foreign_key.call(&both(*scope, value, value_of(None)))?, vec![scope.key.clone(), value.clone()].into()))
        }
    })
}

impl StreamTableJoin {
    pub fn new(planned: &TableLookup, link: &mut Linker<'_>) -> Self {
        let (join, watch) = (Join::new(&planned.join, link), link.watches.join());
        Self { join, planned: planned.clone(), watch, newest_start: -1 }
    }

    /// Looks the record up and emits the result. `held_with` is its stamp, if it has waited for a versioned table.
    fn join(&self, mut record: Record, held_with: Option<i64>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let row = match if self.planned.strips_window { record.key.unwindowed() } else { &record.key } {
            Value::Null => None,
            key if self.planned.of_finals => cx.look_up_pending(TABLE, key, Some(record.timestamp))?,
            key if held_with.is_some() && cx.runs_in_parallel() => cx.look_up_pinned(TABLE, key, record.timestamp)?,
            key => cx.look_up(TABLE, key, Some(record.timestamp))?,
        };
        self.watch.observe(0, &record.key, row.is_some());
        if row.is_none() && self.join.kind == JoinType::Inner {
            return cx.drop_record("join_miss");
        }
        if self.join.foreign_key.is_some() {
            [record.key, record.value] = held::parts(&record.value)?.clone();
        }
        let held = held_with.is_some();
        let mut scope = both(cx.scope(&record), &record.value, value_of(row.as_ref()));
        scope.origin = scope.origin.filter(|_| !held);
        if let Some(value) = cx.attempt(&self.join.value, &scope, &record, held) {
            record.value = value;
            match held_with.map(|stamp| cx.stamp_after_holding(record.timestamp, stamp)) {
                Some(stamp) => {
                    cx.release(record);
                    cx.restamp(stamp);
                }
                None => cx.emit(record),
            }
        }
        Ok(())
    }
}

impl Operator for StreamTableJoin {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() && self.join.kind == JoinType::Inner {
            return cx.drop_record("null_key");
        }
        if record.value.is_null() {
            return cx.drop_record("null_value");
        }
        if self.planned.grace.is_none() {
            self.newest_start = record.key.window().map_or(self.newest_start, |it| it.start.max(self.newest_start));
            return self.join(record, None, cx);
        }
        // The record is older than the table's history, so waiting cannot help, and would make the result depend on
        // timing.
        if cx.runs_in_parallel() && record.timestamp < cx.history_start(TABLE) {
            return self.join(record, None, cx);
        }
        // As in Kafka Streams, only the records that wait move the clock.
        let now = cx.clock(record.timestamp);
        let id =
            [&key::encode(&record.key)?[..], &ordered(cx.store().next_in_sequence()), &ordered(cx.stamp())].concat();
        WAITING.set(cx.store(), record.timestamp, &id, held::pack(&record));
        let now = if cx.follows_marks() { cx.store().cell(Cell::CLOCK) } else { now };
        cx.fire_after(now, |cx| self.advance(now, cx))
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for timer in WAITING.take_until(cx.store(), now - self.planned.grace.unwrap_or(0))? {
            let mut id = Reader(&timer.id);
            let (key, _, stamp) = (key::read(&mut id)?, key::read_ordered(&mut id)?, key::read_ordered(&mut id)?);
            cx.fire(&timer);
            self.join(held::unpack(key, &timer.row)?, Some(stamp), cx)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.sample(&self.watch, TABLE);
        if let Some(delay) = self.planned.settles_after.filter(|_| cx.precedes_commit()) {
            let settled = cx.settled_on(0)?.unwrap_or(self.newest_start - delay);
            cx.move_pins(settled);
        }
        // Marks come only with commits, and meanwhile the table may run far past the records that wait.
        if self.planned.grace.is_some() && cx.precedes_commit() {
            let (first, start) = (WAITING.peek(cx.store())?, cx.history_start(TABLE));
            cx.move_pins(first.map_or(start, |time| time.min(start)));
        }
        Ok(())
    }
}
