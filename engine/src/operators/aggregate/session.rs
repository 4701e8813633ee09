use rillway_record::{Value, Window, key};
use rillway_state::{Row, Slot};

use super::{Fold, WindowStore};
use crate::runtime::{Change, Context, Failure, Operator};

/// Aggregates in session windows: runs of records that are at most `gap` apart.
#[derive(Clone)]
pub(super) struct SessionAggregate {
    pub fold: Fold,
    pub held: WindowStore,
    pub gap: i64,
}

impl SessionAggregate {
    /// The sessions that a record at `time` joins, by their ends, among those that end at `oldest` or later.
    fn neighbours(
        &self,
        key: &[u8],
        time: i64,
        oldest: i64,
        cx: &mut Context<'_>,
    ) -> Result<Vec<(Window, Row)>, Failure> {
        // Sessions lie more than a gap apart, so a few reach past all that can be near.
        const ENOUGH: usize = 4;
        let ends = (time - self.gap).max(oldest)..=i64::MAX;
        let is_near = |(slot, _): &(Slot, Row)| slot.tie <= time + self.gap;
        let mut found = self.held.timeline.range(cx.store(), key, ends.clone(), ENOUGH)?;
        if found.get(ENOUGH - 1).is_some_and(is_near) {
            found = self.held.timeline.range(cx.store(), key, ends, usize::MAX)?;
        }
        Ok(found
            .into_iter()
            .filter(is_near)
            .map(|(slot, row)| (Window { start: slot.tie, end: slot.time }, row))
            .collect())
    }
}

impl Operator for SessionAggregate {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let (key, time, now) = (key::encode(&record.key)?, record.timestamp, cx.clock(record.timestamp));
        let input_time = self.held.input_time(now, time, cx);
        let (windows, follows_marks) = (self.held.windows, cx.follows_marks());
        let clocks = cx.clocks(input_time, windows.grace);
        let (still_open, retained) = (clocks.now - windows.span(), now.max(clocks.now) - self.held.retention + 1);
        let oldest = if follows_marks || !windows.grace.is_stated { 0 } else { still_open.min(retained) };
        let neighbours = self.neighbours(&key, time, oldest, cx)?;
        let alone = Window { start: time, end: time };
        let merged = neighbours
            .iter()
            .fold(alone, |all, (one, _)| Window { start: all.start.min(one.start), end: all.end.max(one.end) });
        // With a stated grace, a record whose session has closed starts another, as in Kafka Streams.
        let misses_a_session = |now| neighbours.iter().any(|(session, _)| windows.is_closed(*session, now));
        let is_late = |now| match follows_marks {
            true => windows.is_closed(alone, now),
            false => windows.is_closed(merged, now) || (!windows.grace.is_stated && misses_a_session(now)),
        };
        if is_late(clocks.now) {
            cx.missed(&record, 1, windows.grace, is_late(clocks.own));
            return Ok(());
        }
        let (mut state, mut old) = (Value::Null, None);
        for (window, row) in neighbours {
            state = self.fold.merge(&key, &state, &row.value, cx.scope(&record), cx.store())?;
            if merged == alone {
                old = Some(row);
            } else {
                self.held.put(&key, &record, window, Row::new(Value::Null, window.end), Some(row), cx)?;
            }
        }
        let value = self.fold.add(&key, &state, cx.scope(&record), cx)?;
        self.held.put(&key, &record, merged, Row::new(value, merged.end), old, cx)?;
        self.held.after_record(&self.fold, now, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.held.advance(&self.fold, now, cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.held.end_batch(cx);
        self.fold.end_batch(cx)
    }
}
