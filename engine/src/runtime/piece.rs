//! Cuts a batch that gives much, or takes long, into *pieces*.
//!
//! A node that has used up its [`PieceLimit`] pauses, even in the middle of a record, and keeps the rest of its input.
//! Its deliveries then carry a *cut*: the [`Position`] before which it has sent everything. Later nodes stop at the least
//! cut of their parents, so the output is that of an unbroken batch. The batch is *suspended* until no node is paused.
//!
//! Each further piece resumes one node, the one with the least cut. So a node goes on only when all that it has sent is
//! worked off, and no queue holds more than a piece from each parent. A commit may fall between two pieces: see
//! [`in_flight`](super::in_flight).

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use super::Watermark;
use super::item::{Item, Position};

/// How much each node may do in one piece. It does at least one record, or one page of a record's work.
#[derive(Debug, Clone, Copy)]
pub struct PieceLimit {
    /// The bytes that it may emit, read and write.
    pub bytes: usize,
    pub time: Option<Duration>,
}

impl PieceLimit {
    pub const NONE: Self = Self { bytes: usize::MAX, time: None };

    /// When a piece that begins now must end. The clock is a coarse one, as it is read for each record.
    pub(super) fn deadline(self) -> Deadline {
        Deadline(self.time.map(|time| coarsetime::Instant::now_without_cache_update() + time.into()))
    }
}

impl Default for PieceLimit {
    fn default() -> Self {
        Self { bytes: 1 << 20, time: None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<coarsetime::Instant>);

impl Deadline {
    #[inline]
    pub fn has_passed(self) -> bool {
        self.0.is_some_and(|at| coarsetime::Instant::now_without_cache_update() > at)
    }
}

/// How far one node has come in the current batch.
#[derive(Clone, Default)]
pub(super) struct NodeProgress {
    pub started: Option<Box<Started>>,
    pub waiting: VecDeque<Item>,
    /// The node's own cut, while it is paused.
    pub paused_at: Option<Position>,
    /// How many of the batch's inputs it was done with when its last piece ended.
    pub passed: u32,
    pub has_ended: bool,
    /// The mark that it gave its children when it ended the batch.
    pub mark: Option<Watermark>,
    pub family: Family,
}

/// The records that `flat_map`s have made of one, which share a limit. A node counts those of the last that it has met.
#[derive(Clone, Copy, Default)]
pub(crate) struct Family {
    pub number: u32,
    pub records: usize,
}

/// A record whose work is partly done.
#[derive(Clone)]
pub(super) struct Started {
    pub item: Item,
    /// The index of the next record that it emits.
    pub emitted: u32,
    pub rest: Rest,
}

#[derive(Clone)]
pub(super) enum Rest {
    /// The operator gets the record again, and this to tell it where to go on.
    Record(Vec<u8>),
    /// The record is done, but timers up to this time have yet to fire.
    Timers(i64),
}

impl NodeProgress {
    pub fn add(&mut self, items: Vec<Item>, ordered: bool) {
        if self.waiting.is_empty() {
            self.waiting = items.into();
        } else if !items.is_empty() {
            self.waiting.extend(items);
            if ordered {
                self.waiting.make_contiguous().sort_by(|a, b| a.tag.position.cmp(&b.tag.position));
            }
        }
    }

    /// Pauses behind the work that was last done at `position`. The turn before the cut is left free, for what the
    /// node and those behind it flush meanwhile.
    pub fn pause(&mut self, mut position: Position) {
        position.path.push(self.started.as_mut().map_or(u32::MAX, |started| {
            started.emitted += 1;
            started.emitted
        }));
        self.paused_at = Some(position);
    }

    pub fn has_work(&self) -> bool {
        self.started.is_some() || !self.waiting.is_empty()
    }
}

/// The paused node that goes on next. Where paths never meet, positions say nothing, and children go before parents.
pub(super) fn next_to_resume(nodes: &[NodeProgress], ordered: bool) -> Option<usize> {
    let paused = nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node.paused_at.as_ref()?)));
    paused.min_by_key(|(index, cut)| (ordered.then_some(*cut), Reverse(*index))).map(|(index, _)| index)
}
