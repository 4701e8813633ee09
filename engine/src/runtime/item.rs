use std::sync::Arc;

use rillway_record::Record;
use rillway_state::Row;
use smallvec::SmallVec;

use super::order::Label;

/// A stream's record, or a change to a table's row.
#[derive(Debug, Clone, Default)]
pub(crate) struct Change {
    pub record: Record,
    /// The row that it replaces, where a later node needs it.
    pub old: Option<Row>,
    /// A versioned table already holds a later row for the key.
    pub superseded: bool,
    /// The row has expired. Tables forget it, but no stream or topic hears of that.
    pub expired: bool,
}

impl From<Record> for Change {
    #[inline]
    fn from(record: Record) -> Self {
        Self { record, old: None, superseded: false, expired: false }
    }
}

/// The first step of a [`Position`]'s path, in a task that labels records: timers come before the input itself.
pub(super) const BEFORE_INPUT: u32 = 0;
pub(super) const OF_INPUT: u32 = 1;

/// A record's place in depth-first order: its input's index in the batch, then its index at each fan-out. Sorting by it
/// gives the order of record-at-a-time processing. Output at the end of a batch comes after the last input.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub index: u32,
    pub path: SmallVec<[u32; 4]>,
}

impl Position {
    #[inline]
    pub fn copy(&self) -> Self {
        let path = if self.path.is_empty() { SmallVec::new() } else { SmallVec::from_slice(&self.path) };
        Self { index: self.index, path }
    }

    /// The free turn before a [cut](super::piece).
    pub fn before_cut(&self) -> Self {
        let mut before = self.copy();
        before.path.last_mut().into_iter().for_each(|turn| *turn = turn.saturating_sub(1));
        before
    }
}

/// What the runtime keeps with a change as it travels.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tag {
    pub position: Position,
    /// The record's *stamp*: the stream time of the task that first read it, at that record. Lateness goes by this.
    pub stamp: i64,
    /// The record left a store or the cache, and so does not stem from the input at its position.
    pub released: bool,
    /// The output of a branching node that it takes, or the port on which it arrives.
    pub port: u16,
    /// How many records are in it, once its operator has found it to be a partial result. Otherwise 0.
    pub combined: u32,
    /// The number of its [`Family`](super::piece::Family), or 0 if no `flat_map` has made it.
    pub family: u32,
    /// The label of the timer that released the record. Without one, the input at its position gives the label.
    pub label: Option<Arc<Label>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Item {
    pub change: Change,
    pub tag: Tag,
}

impl Item {
    /// Roughly the memory that it takes.
    #[inline]
    pub fn footprint(&self) -> usize {
        let Change { record, old, .. } = &self.change;
        let contents = record.key.footprint() + record.value.footprint() + record.headers.size();
        size_of::<Self>() + contents + old.as_ref().map_or(0, |old| old.value.footprint())
    }
}
