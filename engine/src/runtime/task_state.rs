//! What the nodes of one task write to: its stores, its counts, and the output and failures of the current batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rillway_record::{DataError, Offset, Outbox, RawRecord, Record, Route, TopicPartition};
use rillway_state::{Savepoint, StateError, Store, Undo};

use super::counts::TaskCounts;
use super::item::Position;
use super::key_types::KeyTypes;
use super::node_calls::NodeCalls;
use super::piece::NodeProgress;
use super::retry::LetterWriter;
use super::{BadRecord, PieceLimit, TaskError, Watermark};

/// Why an operator's rules leave a record out.
pub const DROP_REASONS: [&str; 7] =
    ["late", "null_key", "null_value", "join_miss", "no_branch", "superseded", "duplicate"];

/// Where an input goes on from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resume {
    pub offset: Offset,
    pub metadata: String,
}

/// Counts since the task started.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Figures {
    pub processed: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
    /// Records that operators' rules dropped, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
    /// The last record that was skipped or dead-lettered, with its place and cause.
    pub last_error: Option<String>,
}

pub(super) struct TaskStore {
    pub store: Store,
    /// For a store that joins look up: its savepoint before each record of this batch, so they can read it as of then.
    pub history: Option<Vec<(Position, Savepoint)>>,
    /// Between two pieces: what was replaced by the writes at each position that some node has yet to reach.
    pub ahead: Vec<(Position, Vec<Undo>)>,
    pub key_types: KeyTypes,
}

impl TaskStore {
    pub fn new(store: Store, is_looked_up: bool) -> Self {
        Self { store, history: is_looked_up.then(Vec::new), ahead: Vec::new(), key_types: KeyTypes::Mixed }
    }

    /// Forgets the history, but for that from `cut` on.
    pub fn end_piece(&mut self, cut: Option<&Position>) -> Result<(), StateError> {
        let mut end = self.store.savepoint();
        for (position, start) in self.history.iter_mut().flat_map(|history| history.drain(..).rev()) {
            if cut.is_some_and(|cut| position >= *cut) && start < end {
                self.ahead.push((position, self.store.undos(start, end)?));
            }
            end = start;
        }
        self.ahead.reverse();
        self.store.end_batch();
        Ok(())
    }

    /// Brings back the history that the last piece kept.
    pub fn begin_piece(&mut self) {
        for (position, undos) in self.ahead.drain(..) {
            self.history.iter_mut().for_each(|history| history.push((position.copy(), self.store.savepoint())));
            undos.into_iter().for_each(|undo| self.store.recall(undo));
        }
    }
}

pub(super) struct Fault {
    pub position: Position,
    pub node: String,
    pub cause: DataError,
    /// The record itself, where it does not stem from the input at `position`.
    pub released: Option<Record>,
    /// How many records are in it, if it is a partial result. Otherwise 0.
    pub combined: u32,
    /// Present if the failure has left no trace, so that the record can be tried again.
    pub undone: Option<Undone>,
}

/// The port on which a record came, and the record itself if the node [needs that](rillway_plan::Return::AsItWas).
#[derive(Default)]
pub(super) struct Undone {
    pub port: u16,
    pub record: Option<Record>,
}

#[derive(Default)]
pub(super) struct TaskState {
    /// The task's stores, indexed by `StoreId`. Those of other sub-topologies are `None`.
    pub stores: Vec<Option<TaskStore>>,
    pub figures: Figures,
    pub counts: TaskCounts,
    pub nodes: Vec<NodeProgress>,
    pub piece_limit: PieceLimit,
    /// The last number given to a [`Family`](super::piece::Family).
    pub last_family: u32,
    pub faults: Vec<Fault>,
    /// The inputs of the current batch that have gone to `on_error`.
    pub reported: BTreeSet<u32>,
    /// The marks that the next commit announces, by their topics.
    pub marks: BTreeMap<usize, Watermark>,
    /// The records that the user has skipped under `on_error: fail`.
    pub passed_over: Vec<BadRecord>,
    pub fatal: Option<TaskError>,
    /// Present if dead letters are to say how to retry them.
    pub letter_writer: Option<LetterWriter>,
    /// The memory that the nodes' caches hold.
    pub cached_bytes: usize,
    pub commit_requested: bool,
    /// The memory that marks have released for this commit, and the most that they may.
    pub released_bytes: usize,
    pub release_budget: usize,
    /// Timers are due that did not fit the last commit. Input waits until they have all fired.
    pub has_backlog: bool,
    /// The earliest time at which a node wants its `end_batch` called.
    pub wall_time_due: Option<i64>,
    pub outbox: Outbox,
    /// The position of each record in `outbox`, if the task keeps order across nodes.
    pub sent_at: Vec<Position>,
    /// For each node, if the topology has functions of its own. A host takes its entry out while it runs.
    pub calls: Vec<Option<Box<NodeCalls>>>,
    /// It [withholds](super::waiting) the output of suspended batches, and where the inputs stood before the current one.
    pub withholds: bool,
    pub batch_start: Option<Vec<(TopicPartition, Resume)>>,
    /// A commit has fallen in the middle of the current batch, which calls functions.
    pub was_split: bool,
}

impl TaskState {
    #[inline]
    pub fn store(&mut self, index: usize) -> &mut TaskStore {
        self.stores[index].as_mut().expect("the plan gives a task every store that its nodes use")
    }

    pub fn count_drops(&mut self, reason: &'static str, records: u64) {
        debug_assert!(DROP_REASONS.contains(&reason), "`{reason}` is not among the reasons");
        *self.figures.dropped.entry(reason).or_default() += records;
    }

    #[inline]
    pub fn send(&mut self, at: Option<&Position>, topic: &Arc<str>, route: Route, record: RawRecord<'_>) {
        self.sent_at.extend(at.map(Position::copy));
        self.outbox.push(topic, route, record);
    }

    /// How many records the batch has sent so far.
    pub fn sent(&self) -> usize {
        self.outbox.len()
    }

    /// Roughly the memory that output, failures and caches take.
    #[inline]
    pub fn batch_bytes(&self) -> usize {
        self.outbox.footprint() + self.faults.len() * 2 * size_of::<Fault>() + self.cached_bytes
    }

    /// What was sent, in depth-first order. Records from `cut` on stay, since earlier ones are still to come.
    pub fn take_outbox(&mut self, cut: Option<&Position>) -> Outbox {
        let is_ahead = |position: &Position| cut.is_some_and(|cut| position >= cut);
        let sent = std::mem::take(&mut self.outbox);
        if self.sent_at.is_sorted() && !self.sent_at.last().is_some_and(is_ahead) {
            self.sent_at.clear();
            return sent;
        }
        let (positions, mut sorted) = (std::mem::take(&mut self.sent_at), Outbox::default());
        let mut order: Vec<usize> = (0..sent.len()).collect();
        order.sort_by_key(|index| &positions[*index]);
        for index in order {
            let (topic, route, record) = sent.get(index);
            if is_ahead(&positions[index]) {
                self.send(Some(&positions[index]), &sent.topics()[topic], route, record);
            } else {
                sorted.push(&sent.topics()[topic], route, record);
            }
        }
        sorted
    }
}
