//! Table lookups for joins.
//!
//! The table's node has run the whole batch by the time the join does. So a lookup first takes the store back to the
//! position of the current record, and sees what record-at-a-time processing would.

mod windows;

use rillway_plan::{StoreId, Windows};
use rillway_record::{Reader, Value, Window, key};
use rillway_state::{Row, Slot, Space, StateError, Store, Timeline, Timers, Versioned};

use super::item::Item;
use super::{Context, END_OF_TIME, Failure, Shape, StoreDef};
use crate::keys::{fit_key, respelt};
use crate::watch::JoinWatch;

/// The timers of the windows whose final results have yet to be emitted.
pub(crate) const FINALS: Timers = Timers(Space::Pending);

/// The time and id of a window's timer in [`FINALS`].
pub(crate) fn final_timer(windows: Windows, key: &[u8], window: Window) -> (i64, Vec<u8>) {
    (windows.last_open(window), [&key::ordered(window.start), key].concat())
}

/// Which of a store's rows a lookup sees.
#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Current,
    Pending,
    Pinned,
}

impl Context<'_> {
    /// The row of the table on `port`. A versioned table answers as of `at`, if that is given.
    /// A table of final results has only those that it has emitted.
    pub fn look_up(&mut self, port: usize, key: &Value, at: Option<i64>) -> Result<Option<Row>, Failure> {
        self.look_up_where(port, key, at, Visibility::Current)
    }

    /// As [`Context::look_up`], but it also finds a final result that has yet to be emitted.
    pub fn look_up_pending(&mut self, port: usize, key: &Value, at: Option<i64>) -> Result<Option<Row>, Failure> {
        self.look_up_where(port, key, at, Visibility::Pending)
    }

    /// As [`Context::look_up`], but it also finds a version that only the node's pin keeps.
    pub fn look_up_pinned(&mut self, port: usize, key: &Value, at: i64) -> Result<Option<Row>, Failure> {
        self.look_up_where(port, key, Some(at), Visibility::Pinned)
    }

    /// The earliest time in the history of the versioned table on `port`.
    pub fn history_start(&mut self, port: usize) -> i64 {
        let id = self.node.views[port].as_ref().expect("the planner gives a view of every table input").store;
        let Shape::Versioned(table) = self.plan.stores[id.0].shape else { return i64::MIN };
        table.horizon(self.store_at_position(id))
    }

    fn look_up_where(
        &mut self,
        port: usize,
        key: &Value,
        at: Option<i64>,
        visibility: Visibility,
    ) -> Result<Option<Row>, Failure> {
        let view = self.node.views[port].as_ref().expect("the planner gives a view of every table input");
        let Some((key, row)) = self.find(view.store, key, at, visibility)? else { return Ok(None) };
        if let Some(windows) = self.plan.stores[view.store.0].finals.filter(|_| visibility != Visibility::Pending)
            && let Some(window) = key.window()
            && let (time, id) = final_timer(windows, &key::encode(key.unwindowed())?, window)
            && FINALS.get(self.store_by_id(view.store), time, &id)?.is_some()
        {
            return Ok(None);
        }
        // The table's filters and maps must see the key as it was spelt when the row was written.
        let key = if view.transforms.is_empty() { key } else { row.spelling.apply(key)? };
        Ok(view.transforms.iter().try_fold(row, |row, transform| transform.apply_again(&key, row)))
    }

    pub fn look_up_global(&mut self, table: StoreId, key: &Value) -> Result<Option<Row>, Failure> {
        Ok(self.find(table, key, None, Visibility::Current)?.map(|(_, row)| row))
    }

    /// Before a commit, shows a join's watch some key of the table on `port`, or else of the node's global table.
    pub fn sample(&mut self, watch: &JoinWatch, port: usize) {
        let table = self.node.views.get(port).and_then(|view| Some(view.as_ref()?.store));
        if let Some(id) = table.or(self.node.step.globals.first().copied()).filter(|_| self.precedes_commit()) {
            watch.sample(port, || self.any_key_in(id));
        }
    }

    /// Some key of a store. A read error gives `None` here, and fails the next lookup.
    fn any_key_in(&mut self, id: StoreId) -> Option<Value> {
        key::read(&mut Reader(&self.store_at_position(id).any_key(Space::Rows).ok()??[1..])).ok()
    }

    /// Fetches the rows of these items' keys from each table that the node looks up, and from its own.
    pub(super) fn read_ahead(&mut self, items: &[Item], own_rows: bool) -> Result<(), StateError> {
        let views =
            self.node.views.iter().enumerate().filter_map(|(port, view)| Some((Some(port), view.as_ref()?.store)));
        let own = self.node.step.stores.first().filter(|_| own_rows).map(|id| (None, *id));
        for (port, id) in views.chain(own) {
            let (StoreDef { shape, key_format, .. }, store) =
                (&self.plan.stores[id.0], &mut self.state.store(id.0).store);
            if let Shape::KeyValue(table) = shape
                && store.misses_often()
            {
                let askers = items.iter().filter(|item| Some(item.tag.port.into()) != port);
                let keys = askers.filter_map(|Item { change, .. }| match key_format {
                    Some(format) => key::encode(&fit_key(format, &change.record.key)?).ok(),
                    None => key::encode(&change.record.key).ok(),
                });
                table.read_ahead(store, keys)?;
            }
        }
        Ok(())
    }

    /// The key by which another input may know `key`, where no topic's format settles the keys' type.
    #[inline]
    pub fn other_spelling(&self, key: &Value) -> Option<Value> {
        if self.node.mixes_keys { respelt(key) } else { None }
    }

    /// The store, taken back to how it stood at the current record's position.
    fn store_at_position(&mut self, id: StoreId) -> &mut Store {
        let held = self.state.store(id.0);
        if let Some(history) = &held.history {
            let later = history.partition_point(|(position, _)| *position <= self.tag.position);
            held.store.seek(history.get(later).map_or_else(|| held.store.savepoint(), |(_, before)| *before));
        }
        &mut held.store
    }

    fn find(
        &mut self,
        id: StoreId,
        key: &Value,
        at: Option<i64>,
        visibility: Visibility,
    ) -> Result<Option<(Value, Row)>, Failure> {
        let StoreDef { shape, key_format, .. } = &self.plan.stores[id.0];
        let shape = match shape {
            Shape::Versioned(_) if visibility == Visibility::Pinned => {
                Shape::Versioned(Versioned { history: END_OF_TIME })
            }
            shape => *shape,
        };
        let store = self.store_at_position(id);
        let mut find = |key: Option<Value>| -> Result<_, Failure> {
            let Some(key) = key else { return Ok(None) };
            Ok(read(store, shape, &key, at)?.map(|row| (key, row)))
        };
        match key_format {
            Some(format) => find(fit_key(format, key)),
            None => find(Some(key.clone()))?.map_or_else(|| find(respelt(key)), |found| Ok(Some(found))),
        }
    }
}

fn read(store: &mut Store, shape: Shape, key: &Value, at: Option<i64>) -> Result<Option<Row>, Failure> {
    let row: Result<_, StateError> = match (shape, key.window()) {
        (Shape::KeyValue(table), _) => {
            let is_live = |row: &Row| table.ttl.zip(at).is_none_or(|(ttl, at)| row.timestamp + ttl > at);
            table.get(store, &key::encode(key)?).map(|row| row.filter(is_live))
        }
        (Shape::Versioned(table), _) => table.as_of(store, &key::encode(key)?, at.unwrap_or(i64::MAX)),
        (Shape::Windows { kind, retention }, Some(window)) => {
            Timeline::new(retention).get(store, &key::encode(key.unwindowed())?, Slot::of_window(kind, window))
        }
        (Shape::Windows { .. }, None) | (Shape::Buffer | Shape::Records, _) => Ok(None),
    };
    Ok(row?)
}
