use rillway_record::{Window, key};
use rillway_state::Row;

use super::{Fold, WindowStore};
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};

/// Windows of one size, which start at each multiple of `advance`.
#[derive(Clone)]
pub(super) struct HoppingAggregate {
    pub fold: Fold,
    pub held: WindowStore,
    pub size: i64,
    pub advance: i64,
}

impl Operator for HoppingAggregate {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let (key, now) = (key::encode(&record.key)?, cx.clock(record.timestamp));
        let input_time = self.held.input_time(now, record.timestamp, self.fold.add.len(), cx);
        let first_start = (record.timestamp - self.size + self.advance).max(0) / self.advance * self.advance;
        for start in (first_start..=record.timestamp).step_by(self.advance as usize) {
            let window = Window { start, end: start + self.size };
            if self.held.windows.is_closed(window, input_time) {
                cx.drop_record("late")?;
                continue;
            }
            let old = self.held.timeline.get(cx.store(), &key, self.held.slot(window))?;
            let value = self.fold.add(cx.port(), value_of(old.as_ref()), cx.scope(&record))?;
            let timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
            self.held.put(&key, &record, window, Row { value, timestamp }, old, cx)?;
        }
        self.held.after_record(now, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.held.advance(now, cx)
    }
}
