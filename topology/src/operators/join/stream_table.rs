use rillway_record::key::{self, ordered};
use rillway_record::{Reader, Record, Value};
use rillway_state::{Cell, Space, Timers};

use super::{Join, JoinType, both};
use crate::Mistake;
use crate::graph::{Builder, Carries, Func, Keyed, Repartition, Shape, Step, Stream, Table, Term, Uses};
use crate::operators::held;
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

const TABLE: usize = 1;
const WAITING: Timers = Timers(Space::Pending);

/// With a foreign key, records arrive under that key, and their value holds their own key too.
#[derive(Clone)]
struct StreamTableJoin {
    join: Join,
    watch: JoinWatch,
    /// The stream has windows and the table none, so keys are looked up without theirs.
    strips_window: bool,
    /// The stream has final results. A final result of the table may close with one, but leave after it.
    of_finals: bool,
    /// Present if both have windows: see [`Provenance`](crate::graph::Provenance).
    settles_after: Option<i64>,
    /// The latest start of a window in the stream since the task began.
    newest_start: i64,
}

impl StreamTableJoin {
    /// `held_with` is the stamp of a record that has waited.
    fn join(&self, mut record: Record, held_with: Option<i64>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let row = match if self.strips_window { record.key.unwindowed() } else { &record.key } {
            Value::Null => None,
            key if self.of_finals => cx.look_up_pending(TABLE, key, Some(record.timestamp))?,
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
        if self.join.grace.is_none() {
            self.newest_start = record.key.window().map_or(self.newest_start, |it| it.start.max(self.newest_start));
            return self.join(record, None, cx);
        }
        // No row that it could find is still to come, and whether the pin has kept an older one is chance.
        if cx.runs_in_parallel() && record.timestamp < cx.history_start(TABLE) {
            return self.join(record, None, cx);
        }
        // As in Kafka Streams, only the records that wait move the clock.
        let now = cx.clock(record.timestamp);
        let id =
            [&key::encode(&record.key)?[..], &ordered(cx.store().next_in_sequence()), &ordered(cx.stamp())].concat();
        WAITING.set(cx.store(), record.timestamp, &id, held::pack(&record));
        let now = if cx.follows_marks() { cx.store().cell(Cell::CLOCK) } else { now };
        self.advance(now, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for timer in WAITING.take_until(cx.store(), now - self.join.grace.unwrap_or(0))? {
            let mut id = Reader(&timer.id);
            let (key, _, stamp) = (key::read(&mut id)?, key::read_ordered(&mut id)?, key::read_ordered(&mut id)?);
            cx.fire(&timer);
            self.join(held::unpack(key, &timer.row)?, Some(stamp), cx)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.watch.sample(TABLE, cx, |cx| cx.any_key(TABLE));
        if let Some(delay) = self.settles_after.filter(|_| cx.precedes_commit()) {
            let settled = cx.settled_on(0)?.unwrap_or(self.newest_start - delay);
            cx.move_pins(settled);
        }
        // Marks come only with commits, and meanwhile the table may run far past the records that wait.
        if self.join.grace.is_some() && cx.precedes_commit() {
            let (first, start) = (WAITING.peek(cx.store())?, cx.history_start(TABLE));
            cx.move_pins(first.map_or(start, |time| time.min(start)));
        }
        Ok(())
    }
}

impl Builder {
    pub fn join_table(&mut self, stream: Stream, table: Table, join: Join) -> Result<Stream, Mistake> {
        join.takes_only("a stream and a table", &["foreign_key", "grace"])?;
        let repartition = join.store.repartition.clone();
        repartition.iter().try_for_each(Repartition::check)?;
        let is_named = repartition.as_ref().is_some_and(|chosen| chosen.name.is_some());
        let keyed = Keyed {
            chosen: is_named || !join.store.implied,
            repartition,
            keeps_null_keys: join.kind == JoinType::Left,
            ..Keyed::named(&join.store.name)
        };
        let (by_key, provenance) = (join.foreign_key.is_none(), *self.provenance(stream));
        let strips_window = by_key && table.window().is_none();
        if by_key && !strips_window && stream.window != table.window() {
            self.note("the stream's keys are not windowed as the table's are, so no record finds a row");
        }
        let by_window = by_key && join.grace.is_none() && stream.window.is_some() && stream.window == table.window();
        let settles_after = provenance.settles_after.filter(|_| by_window);
        let of_finals = provenance.is_final;
        let watch = self.watch_join();
        let operator =
            StreamTableJoin { join: join.clone(), watch, strips_window, of_finals, settles_after, newest_start: -1 };
        let mut step = Step {
            pins_windows: settles_after.is_some() || join.grace.is_some(),
            keyed: Some(keyed.with_inputs(&["left", "right"])),
            one_to_one: join.grace.is_none(),
            needs_order: true,
            changes_key: join.foreign_key.is_some(),
            defines: join.defines(0, join.foreign_key.is_some()),
            ..Step::new("join", join.detail(), operator)
        };
        if join.grace.is_none() && join.foreign_key.is_none() {
            step.hints.uses = join.value.uses.clone();
        }
        if let Some(grace) = join.grace {
            join.needs_store("the records that wait")?;
            if !table.versioned {
                return Err(Mistake::new(
                    "`grace` needs a versioned table, which can say what a row was at a record's time",
                ));
            }
            let by = if join.foreign_key.is_some() { ", under a foreign key" } else { "" };
            step.stores.push(self.add_store(
                &join.store,
                Shape::Buffer,
                format!("records that wait for a table{by}"),
            )?);
            (step.timed, step.holds_back, step.closes_within) = (true, Some(grace), Some(grace));
            step.fires_after = grace;
        }
        let records = match join.foreign_key.clone() {
            Some(foreign_key) => {
                if !is_named {
                    join.needs_store("its repartition topic")?;
                }
                let by = foreign_key.term();
                let wrap = Func::new(foreign_key.clone(), move |scope| match scope.value {
                    Value::Null => Ok((Value::Null, Value::Null)),
                    value => Ok((
                        foreign_key.call(&both(*scope, value, value_of(None)))?,
                        vec![scope.key.clone(), value.clone()].into(),
                    )),
                });
                self.map(stream, wrap.of_pair(by, Term::new("value", Uses::CONTENTS)))
            }
            None => stream,
        };
        let joined = self.add_step(step, vec![records.edge(), table.edge(Carries::Lookup)], stream);
        Ok(Stream { window: stream.window, ..joined })
    }
}
