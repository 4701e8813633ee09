use rillway_record::{Window, key};
use rillway_state::Row;

use super::combine::Partial;
use super::windows::windows_at;
use super::{Fold, WindowStore};
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};

/// Aggregates in windows of one size, which start at each multiple of `advance`. Tumbling windows are a special case.
#[derive(Clone)]
pub(super) struct HoppingAggregate {
    pub fold: Fold,
    pub held: WindowStore,
    pub size: i64,
    pub advance: i64,
    /// Each record is a partial result of one window.
    pub of_partials: bool,
}

impl Operator for HoppingAggregate {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let (key, now) = (key::encode(&record.key)?, cx.clock(record.timestamp));
        let input_time = self.held.input_time(now, record.timestamp, cx);
        let (windows, clocks) = (self.held.windows, cx.clocks(input_time, self.held.windows.grace));
        let (mut missed, mut by_own_time) = (0, true);
        let partial = self.of_partials.then(|| Partial::read_counted(&record.value, cx)).transpose()?;
        let is_its_own = |window: &Window| partial.as_ref().is_none_or(|partial| partial.start == window.start);
        for window in windows_at(record.timestamp, self.size, self.advance).filter(is_its_own) {
            if windows.is_closed(window, clocks.now) {
                (missed, by_own_time) = (missed + 1, by_own_time && windows.is_closed(window, clocks.own));
                continue;
            }
            let old = self.held.timeline.get(cx.store(), &key, self.held.slot(window))?;
            let (state, scope) = (value_of(old.as_ref()), cx.scope(&record));
            let value = match &partial {
                Some(partial) => self.fold.add_partial(&key, state, partial.state, scope, cx.store())?,
                None => self.fold.add(&key, state, scope, cx)?,
            };
            let timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
            self.held.put(&key, &record, window, Row::new(value, timestamp), old, cx)?;
        }
        if missed > 0 {
            cx.missed(&record, missed, windows.grace, by_own_time);
        }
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
