use rillway_record::key;
use rillway_state::{Cell, Row, Space, Timers};

use super::Fold;
use super::combine::Partial;
use crate::operators::multisets::release_multisets;
use crate::operators::table::{Rows, value_of};
use crate::runtime::{Change, Context, Failure, Operator};

/// An aggregation without windows, of a grouped stream or table.
#[derive(Clone)]
pub(super) struct Aggregate {
    pub fold: Fold,
    pub rows: Rows,
    pub from_table: bool,
    /// Each record is a partial result.
    pub of_partials: bool,
    /// As in [the plan](rillway_plan::Aggregate::settles_after). A group that has settled keeps its result, but lets go
    /// of the values behind that.
    pub settles_after: Option<i64>,
}

/// A timer for each group of one window's rows, at the timestamp of its first.
const SETTLING: Timers = Timers(Space::Expiry);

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
        if let Some(delay) = self.settles_after {
            cx.clock(record.timestamp);
            if record.timestamp + delay < cx.store().cell(Cell::CLOCK) {
                let cause =
                    "its window has closed, and the values of its group are no longer kept; raise the window's `grace`";
                cx.refuse_late(record, 1, cause.into());
                return Ok(());
            }
            if old.is_none() {
                SETTLING.set(cx.store(), record.timestamp, &key, Row::default());
            }
        }
        let state = match value_of(old.as_ref()) {
            state if self.from_table => self.fold.replace(&key, state, &change, cx)?,
            state if self.of_partials => {
                let partial = Partial::read_counted(&record.value, cx)?;
                self.fold.add_partial(&key, state, partial.state, cx.scope(record), cx.store())?
            }
            state => self.fold.add(&key, state, cx.scope(record), cx)?,
        };
        let mut record = change.record;
        record.value = state;
        record.timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
        self.rows.update(&key, record, old, cx)?;
        if self.settles_after.is_none() || cx.follows_marks() {
            return Ok(());
        }
        let now = cx.store().cell(Cell::CLOCK);
        cx.fire_after(now, |cx| self.advance(now, cx))
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn may_pause(&self) -> bool {
        self.rows.may_pause()
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some((delay, fields)) = self.settles_after.zip(self.fold.with_multisets()) else {
            return self.rows.evict(cx);
        };
        // A group's other rows may be up to a window later than its first, which is less than the delay.
        for timer in SETTLING.take_until(cx.store(), now - 2 * delay - 1)? {
            let row = self.rows.table.get(cx.store(), &timer.id)?;
            row.iter().try_for_each(|row| release_multisets(fields, &timer.id, row, cx.store()))?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.fold.end_batch(cx)
    }
}
