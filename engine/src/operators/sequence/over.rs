//! Implements `over`: a result for each record, from aggregates over a frame of its group's records.
//!
//! A group's row has its last result, its aggregates' state, and for a `range` the times that the state covers. The
//! records of a `range` lie in a second timeline. Each new record moves the frame to its own time, by adding and
//! subtracting only the records between the old bounds and the new ones. That holds out of order too.

use std::ops::RangeInclusive;

use rillway_expr::{Aggregation, Change as Framing, Scope};
use rillway_plan::{Grace, retention_within};
use rillway_record::{DataError, Reader, Value, key};
use rillway_state::{Cell, KeyValue, Row, Slot, Store, Timeline};

use super::is_late;
use crate::func::Func;
use crate::linker::Linker;
use crate::operators::multisets::{self, with_multisets};
use crate::runtime::{Change, Context, END_OF_TIME, Failure, Operator};
use crate::watch::FieldWatches;

#[derive(Clone)]
pub(crate) struct Over {
    fields: Aggregation,
    watches: FieldWatches,
    value: Option<Func<Value>>,
    groups: KeyValue,
    range: Option<Range>,
}

#[derive(Clone, Copy)]
struct Range {
    reach: i64,
    grace: Grace,
    records: Timeline,
    /// So long that a frame which has lost a record to it overlaps that of no record on time, and is never moved.
    retention: i64,
}

struct Group {
    result: Value,
    state: Value,
    /// The state covers the frame of this time, once the `moves` are done.
    time: Option<i64>,
    moves: Vec<Move>,
}

/// Records that have yet to enter the state, or to leave it.
struct Move {
    after: Slot,
    until: i64,
    change: Framing,
}

impl Group {
    fn read(row: &Value) -> Result<Self, DataError> {
        let Value::List(parts) = row else { return Err(Reader::damaged()) };
        let [result, state, time, moves @ ..] = &parts[..] else { return Err(Reader::damaged()) };
        let moves = moves.chunks(4).map(|parts| match parts {
            [Value::Int(time), Value::Int(tie), Value::Int(until), Value::Bool(adds)] => Ok(Move {
                after: Slot { time: *time, tie: *tie },
                until: *until,
                change: if *adds { Framing::Add } else { Framing::Subtract },
            }),
            _ => Err(Reader::damaged()),
        });
        let time = if let Value::Int(time) = time { Some(*time) } else { None };
        Ok(Self { result: result.clone(), state: state.clone(), time, moves: moves.collect::<Result<_, _>>()? })
    }

    fn write(self) -> Value {
        let moves = self.moves.into_iter().flat_map(|Move { after, until, change }| {
            [after.time.into(), after.tie.into(), until.into(), (change == Framing::Add).into()]
        });
        Value::List([self.result, self.state, self.time.into()].into_iter().chain(moves).collect())
    }

    fn plan(&mut self, times: RangeInclusive<i64>, change: Framing) {
        let after = Slot { time: *times.start(), tie: -1 };
        self.moves.extend((!times.is_empty()).then_some(Move { after, until: *times.end(), change }));
    }
}

impl Over {
    pub fn new(planned: &rillway_plan::Over, link: &mut Linker<'_>) -> Self {
        let range = planned.range.map(|(reach, grace)| {
            let retention = retention_within(reach, grace);
            Range { reach, grace, records: Timeline::other(retention).of_windows(reach), retention }
        });
        Self {
            fields: planned.fields.clone(),
            watches: link.watches.fields(&planned.fields.paths()),
            value: planned.value.as_ref().map(|value| link.unwatched(|link| link.value(value))),
            groups: KeyValue { ttl: planned.ttl, max_entries: None },
            range,
        }
    }

    fn release(&self, key: &[u8], row: &Row, store: &mut Store) -> Result<(), Failure> {
        with_multisets(store, key, |multisets| self.fields.release(&Group::read(&row.value)?.state, multisets))
    }

    /// Moves the frame to `time`, and says whether it got there before the piece was full. The group has no record
    /// after `newest`.
    fn move_frame(
        &self,
        (key, group): (&[u8], &mut Group),
        Range { reach, records, .. }: Range,
        (time, newest): (i64, i64),
        cx: &mut Context<'_>,
    ) -> Result<bool, Failure> {
        loop {
            while let Some(next) = group.moves.last_mut() {
                let limit = cx.store().page_rows();
                let after = (next.after.tie >= 0).then_some(next.after);
                let page = records.page(cx.store(), key, next.after.time..=next.until, after, limit)?;
                group.state = with_multisets(cx.store(), key, |multisets| {
                    let apply =
                        |state, (_, row): &(_, Row)| self.fields.reframe(&state, &row.value, next.change, multisets);
                    page.iter().try_fold(group.state.clone(), apply)
                })?;
                let Some((last, _)) = page.get(limit - 1) else {
                    group.moves.pop();
                    continue;
                };
                next.after = *last;
                if cx.is_full() {
                    return Ok(false);
                }
            }
            // The last move is done first. Records leave before others enter, so that the state stays small.
            match group.time.replace(time).filter(|before| (time - before).abs() <= reach) {
                Some(before) if before == time => return Ok(true),
                Some(before) if before < time => {
                    group.plan(before + 1..=time.min(newest), Framing::Add);
                    group.plan(before - reach..=time - reach - 1, Framing::Subtract);
                }
                Some(before) => {
                    group.plan(time - reach..=before - reach - 1, Framing::Add);
                    group.plan(time + 1..=before, Framing::Subtract);
                }
                None => {
                    group.state = with_multisets(cx.store(), key, |it| self.fields.clear(&group.state, it))?;
                    group.plan(time - reach..=time.min(newest), Framing::Add);
                }
            }
        }
    }
}

impl Operator for Over {
    fn process(&mut self, Change { mut record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() || record.value.is_null() {
            return cx.drop_record(if record.key.is_null() { "null_key" } else { "null_value" });
        }
        let (key, time) = (key::encode(&record.key)?, record.timestamp);
        if self.range.is_some_and(|range| is_late(&record, time, range.grace, cx)) {
            return Ok(());
        }
        let mut old = self.groups.get(cx.store(), &key)?;
        let horizon = self.groups.ttl.map_or(-1, |ttl| cx.clock(time) - ttl);
        // Under marks the store's clock lags, but this record must see what its own time says.
        if let Some(stale) = old.take_if(|row| row.timestamp <= horizon && cx.resumed_at().is_empty()) {
            self.release(&key, &stale, cx.store())?;
        }
        let new = || Ok(Group { result: Value::Null, state: self.fields.init(), time: None, moves: Vec::new() });
        let mut group = old.as_ref().map_or_else(new, |row| Group::read(&row.value))?;
        // A short `ttl` may have removed a group whose records are still there.
        let is_whole =
            old.is_some() && self.range.is_none_or(|range| self.groups.ttl.is_none_or(|ttl| ttl >= range.retention));
        let newest = old.as_ref().map_or(-1, |row| row.timestamp);
        let row = |group: Group| Some(Row::new(group.write(), time.max(newest)).spelled(&record.key, old.as_ref()));
        if let Some(range) = self.range
            && !self.move_frame((&key, &mut group), range, (time, if is_whole { newest } else { time }), cx)?
        {
            self.groups.put(cx.store(), &key, row(group))?;
            return Err(cx.pause(vec![1]));
        }
        let (scope, arrival) = (cx.scope(&record), cx.store().next_in_sequence());
        let push = |it: &mut dyn rillway_expr::MultisetStore| {
            self.fields.push(&group.state, self.watches.observe(&scope), arrival, it)
        };
        let (state, inputs) = with_multisets(cx.store(), &key, push)?;
        let mut result = self.fields.finish_with(&state, &scope)?;
        if let Some(value) = &self.value {
            result = value.call(&Scope { value: &result, ..scope })?;
        }
        if let Some(range) = self.range {
            range.records.insert(cx.store(), &key, Slot { time, tie: arrival }, Row::new(inputs, time))?;
        }
        self.groups.put(cx.store(), &key, row(Group { result: result.clone(), state, ..group }))?;
        record.value = result;
        cx.emit(record);
        let now = cx.store().cell(Cell::CLOCK);
        if cx.follows_marks() { Ok(()) } else { cx.fire_after(now, |cx| self.advance(now, cx)) }
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn may_pause(&self) -> bool {
        self.range.is_some()
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if now >= END_OF_TIME {
            return Ok(());
        }
        self.range.iter().try_for_each(|range| range.records.expire(cx.store(), now - range.retention))?;
        self.groups.evict(cx.store(), now)?.iter().try_for_each(|(key, row)| self.release(key, row, cx.store()))
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.precedes_commit() && self.fields.has_multisets() { multisets::sweep(cx) } else { Ok(()) }
    }
}
