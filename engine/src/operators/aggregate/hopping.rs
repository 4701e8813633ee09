use rillway_plan::Aggregate;
use rillway_record::{Record, Value, Window, key};
use rillway_state::Row;

use super::combine::Partial;
use super::panes::{Pane, PaneId, Panes};
use super::{Fold, WindowStore};
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};

/// Aggregates in windows whose bounds are fixed: hopping, tumbling and calendar windows.
#[derive(Clone)]
pub(super) struct HoppingAggregate {
    windows: Hopping,
    /// Each record is a partial result of one window.
    of_partials: bool,
    /// Each record is a change to a smaller window.
    of_table: bool,
    /// Present if the fold allows them.
    panes: Option<Panes>,
}

#[derive(Clone)]
struct Hopping {
    fold: Fold,
    held: WindowStore,
}

/// What a record brings to its windows.
#[derive(Clone, Copy)]
enum Update<'a> {
    Itself,
    /// A partial result, for the one window with this start if it has one.
    Partial(&'a Value, Option<i64>),
    Row(&'a Change),
}

impl Hopping {
    #[inline]
    fn windows_at(&self, time: i64) -> impl ExactSizeIterator<Item = Window> + use<> {
        self.held.windows.shape.windows_at(time)
    }

    /// Adds a record to one window, or else what it stands for. Gives the window's new state.
    #[inline]
    fn add(
        &self,
        key: &[u8],
        window: Window,
        record: &Record,
        update: Update<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Value, Failure> {
        let old = self.held.timeline.get(cx.store(), key, self.held.slot(window))?;
        let (state, scope) = (value_of(old.as_ref()), cx.scope(record));
        let value = match update {
            Update::Itself => self.fold.add(key, state, scope, cx)?,
            Update::Partial(partial, _) => self.fold.add_partial(key, state, partial, scope, cx.store())?,
            Update::Row(change) => self.fold.replace(key, state, change, cx)?,
        };
        let timestamp = record.timestamp.max(old.as_ref().map_or(0, |old| old.timestamp));
        self.held.put(key, record, window, Row::new(value.clone(), timestamp), old, cx).map(|()| value)
    }

    /// Adds a record to those of its windows that are open, and shows each new state.
    fn add_to_open(
        &self,
        (key, record): (&[u8], &Record),
        update: Update<'_>,
        input_time: i64,
        cx: &mut Context<'_>,
        mut added: impl FnMut(Value),
    ) -> Result<(), Failure> {
        let (windows, clocks) = (self.held.windows, cx.clocks(input_time, self.held.windows.grace));
        let (mut missed, mut by_own_time) = (0, true);
        let is_its_own = |window: &Window| !matches!(update, Update::Partial(_, Some(start)) if start != window.start);
        for window in self.windows_at(record.timestamp).filter(is_its_own) {
            if windows.is_closed(window, clocks.now) {
                (missed, by_own_time) = (missed + 1, by_own_time && windows.is_closed(window, clocks.own));
            } else {
                added(self.add(key, window, record, update, cx)?);
            }
        }
        if missed > 0 {
            cx.missed(record, missed, windows.grace, by_own_time);
        }
        Ok(())
    }

    /// The record's pane, unless it is late for one of its windows, or must be added by itself.
    #[inline]
    fn pane_of(&self, key: &[u8], record: &Record, input_time: i64, cx: &mut Context<'_>) -> Option<PaneId> {
        let mut all = self.windows_at(record.timestamp);
        let (windows, first, mut class) = (all.len(), all.next()?, Default::default());
        let is_open = !self.held.windows.is_closed(first, cx.clocks(input_time, self.held.windows.grace).now);
        (is_open && self.fold.classify(key.len(), cx.scope(record), &mut class)).then_some(PaneId {
            first,
            windows,
            class,
        })
    }

    /// Adds what a pane holds to its windows. They may have closed since, but their rows are still there.
    fn add_pane(&self, key: &[u8], pane: &Pane, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some(record) = &pane.held else { return Ok(()) };
        let add_to_all = |cx: &mut Context<'_>| {
            self.windows_at(record.timestamp).try_for_each(|window| {
                self.add(key, window, record, Update::Partial(&record.value, None), cx).map(drop)
            })
        };
        // Only damage can make it fail, and `on_error` must not pass over records that have been accepted.
        cx.backdate(pane.moment, add_to_all)
            .map_err(|it| if let Failure::Data(cause) = it { cx.stop(cause) } else { it })
    }
}

impl HoppingAggregate {
    pub fn new(fold: Fold, held: WindowStore, &Aggregate { of_partials, of_table, .. }: &Aggregate) -> Self {
        let panes = (fold.merges_exactly() && !of_partials && !of_table).then(Panes::default);
        Self { windows: Hopping { fold, held }, of_partials, of_table, panes }
    }

    fn close_panes(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some(panes) = &mut self.panes else { return Ok(()) };
        panes.holding().into_iter().try_for_each(|(key, pane)| self.windows.add_pane(key, pane, cx))?;
        panes.clear();
        Ok(())
    }
}

impl Operator for HoppingAggregate {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &change.record;
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        if self.of_table && record.value.is_null() && change.old.is_none() {
            return Ok(());
        }
        let (key, now) = (key::encode(&record.key)?, cx.clock(record.timestamp));
        let windows @ Hopping { fold, held, .. } = &self.windows;
        let input_time = held.input_time(now, record.timestamp, cx);
        let is_unseen = cx.has_store_to_itself && (cx.collapses || held.windows.finals_only);
        let Some(panes) = self.panes.as_mut().filter(|_| is_unseen) else {
            let update = match self.of_partials.then(|| Partial::read_counted(&record.value, cx)).transpose()? {
                Some(partial) => Update::Partial(partial.state, Some(partial.start)),
                None if self.of_table => Update::Row(&change),
                None => Update::Itself,
            };
            windows.add_to_open((&key, record), update, input_time, cx, drop)?;
            return held.after_record(fold, now, cx);
        };
        let mut id = windows.pane_of(&key, record, input_time, cx);
        match panes.get_mut(&key) {
            Some(pane) if Some(&pane.id) == id.as_ref() => pane.hold(fold, change.record, cx)?,
            earlier => {
                earlier.into_iter().try_for_each(|pane| windows.add_pane(&key, pane, cx))?;
                windows.add_to_open((&key, record), Update::Itself, input_time, cx, |state| {
                    id.take_if(|id| !fold.takes_class(&state, &id.class));
                })?;
                // Panes cannot be rolled back, so all that may fail comes first.
                cx.store().take_unstorable().map_or(Ok(()), Err)?;
                // A large row may have no room left for a partial result.
                panes.replace(key, id.filter(|_| !cx.store().has_large_rows()), cx);
            }
        }
        if !cx.follows_marks() && held.has_due(now, cx) { Err(cx.fire_later(now)) } else { Ok(()) }
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.windows.held.has_due(now, cx) {
            self.close_panes(cx)?;
        }
        self.windows.held.advance(&self.windows.fold, now, cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.windows.held.end_batch(cx);
        self.windows.fold.end_batch(cx)
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.flushes() { self.close_panes(cx) } else { Ok(()) }
    }
}
