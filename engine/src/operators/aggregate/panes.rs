//! Folds a run of one key's records into one partial result, so that each of their windows is updated once for all.
//!
//! A *pane* is a stretch of time whose records all belong to the same windows. A key's first record in a pane updates
//! its windows as usual, which creates their rows and shows any error. Only those that follow it are held back here, and
//! only until the key has another pane, a window closes, or the task commits. So no result depends on panes.

use foldhash::HashMap;
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, Record, Window};

use super::Fold;
use crate::operators::table::value_of;
use crate::runtime::{Context, Moment};

/// The most windows that all open panes may belong to, which bounds the work of closing them.
const MOST_WINDOWS: usize = 16 << 10;

/// What records must have in common to share a partial result.
#[derive(Clone, PartialEq)]
pub(super) struct PaneId {
    pub first: Window,
    pub windows: usize,
    /// As [`Fold::classify`] gives it.
    pub class: KeyBytes,
}

#[derive(Clone)]
pub(super) struct Pane {
    pub id: PaneId,
    /// The last record that was held back, with the partial result as its value and the greatest timestamp.
    pub held: Option<Record>,
    pub moment: Moment,
}

/// The open pane of each key.
#[derive(Clone, Default)]
pub(super) struct Panes {
    by_key: HashMap<KeyBytes, Pane>,
    windows: usize,
}

impl Pane {
    #[inline]
    pub fn hold(&mut self, fold: &Fold, record: Record, cx: &mut Context<'_>) -> Result<(), DataError> {
        let (state, latest) = self.held.as_ref().map_or((value_of(None), 0), |it| (&it.value, it.timestamp));
        let value = fold.add_to_partial(0, state, cx.scope(&record))?;
        let kept = |record: &Record| record.key.footprint() + record.value.footprint() + record.headers.size();
        let (before, held) =
            (self.held.as_ref().map_or(0, kept), Record { value, timestamp: latest.max(record.timestamp), ..record });
        cx.hold_until_commit(kept(&held).saturating_sub(before));
        (self.held, self.moment) = (Some(held), cx.moment());
        Ok(())
    }
}

impl Panes {
    #[inline]
    pub fn get_mut(&mut self, key: &KeyBytes) -> Option<&mut Pane> {
        self.by_key.get_mut(key)
    }

    /// Forgets the key's pane, and opens another if there is room.
    pub fn replace(&mut self, key: KeyBytes, id: Option<PaneId>, cx: &mut Context<'_>) {
        let earlier = self.by_key.remove(&key);
        self.windows -= earlier.as_ref().map_or(0, |pane| pane.id.windows);
        if let Some(id) = id.filter(|id| self.windows + id.windows <= MOST_WINDOWS) {
            cx.hold_until_commit(if earlier.is_none() { 2 * (size_of::<(KeyBytes, Pane)>() + key.len()) } else { 0 });
            self.windows += id.windows;
            self.by_key.insert(key, Pane { id, held: None, moment: Moment::default() });
        }
    }

    /// The panes that hold records back, in the order of their last records.
    pub fn holding(&self) -> Vec<(&KeyBytes, &Pane)> {
        let mut panes = Vec::from_iter(self.by_key.iter().filter(|(_, pane)| pane.held.is_some()));
        panes.sort_unstable_by_key(|(_, pane)| pane.moment);
        panes
    }

    pub fn clear(&mut self) {
        let used = self.by_key.len();
        self.by_key.clear();
        self.by_key.shrink_to(used);
        self.windows = 0;
    }
}
