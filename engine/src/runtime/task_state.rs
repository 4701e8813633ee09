//! What the nodes of one task write to: its stores, its counts, and the output and failures of the current batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{DataError, Offset, Outbox, RawRecord, Record, Route, TopicPartition};
use rillway_state::{Savepoint, StateError, Store};

use super::BadRecord;
use super::counts::TaskCounts;
use super::item::Position;

/// Why an operator's rules leave a record out.
pub const DROP_REASONS: [&str; 6] = ["late", "null_key", "null_value", "join_miss", "no_branch", "superseded"];

/// Why a task cannot go on. What it did since its last commit must be discarded.
#[derive(Debug, Clone, thiserror::Error)]
pub enum TaskError {
    /// A record failed under `on_error: fail`. All before it can be processed and committed.
    #[error("the record at offset {offset} of {place} failed in `{node}`: {cause}")]
    Record { place: TopicPartition, offset: Offset, node: String, cause: String },
    /// As `Record`, for a [`BadRecord::Held`].
    #[error("{record} failed in `{node}`: {cause}")]
    Held { record: Box<BadRecord>, node: String, cause: String },
    /// A record of an internal topic. To pass it over would silently lose part of a result.
    #[error("the record at offset {offset} of the internal {place} cannot be read, and is never skipped: {cause}")]
    Unreadable { place: TopicPartition, offset: Offset, cause: String },
    #[error("`{node}` failed: {cause}")]
    Node { node: String, cause: String },
    #[error(transparent)]
    State(#[from] StateError),
}

impl TaskError {
    /// The record that `rillway skip` can skip, so that the task goes on.
    pub fn bad_record(&self) -> Option<BadRecord> {
        match self {
            Self::Record { place, offset, .. } => Some(BadRecord::Input { place: place.clone(), offset: *offset }),
            Self::Held { record, .. } => Some((**record).clone()),
            _ => None,
        }
    }

    /// The input record up to which the task can run.
    pub fn place(&self) -> Option<(&TopicPartition, Offset)> {
        match self {
            Self::Record { place, offset, .. } | Self::Unreadable { place, offset, .. } => Some((place, *offset)),
            _ => None,
        }
    }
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
}

pub(super) struct Fault {
    pub position: Position,
    pub node: String,
    pub cause: DataError,
    /// The record itself, where it does not stem from the input at `position`.
    pub released: Option<Record>,
    /// How many records are in it, if it is a partial result. Otherwise 0.
    pub combined: u32,
}

#[derive(Default)]
pub(super) struct TaskState {
    /// The task's stores, indexed by `StoreId`. Those of other sub-topologies are `None`.
    pub stores: Vec<Option<TaskStore>>,
    pub figures: Figures,
    pub counts: TaskCounts,
    pub faults: Vec<Fault>,
    /// The records that the user has skipped under `on_error: fail`.
    pub passed_over: Vec<BadRecord>,
    pub fatal: Option<TaskError>,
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
    outbox: Outbox,
    /// The position of each record in `outbox`, if the task keeps order across nodes.
    sent_at: Vec<Position>,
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

    /// What was sent, in depth-first order.
    pub fn take_outbox(&mut self) -> Outbox {
        let mut sent = std::mem::take(&mut self.outbox);
        if !self.sent_at.is_sorted() {
            let mut order: Vec<usize> = (0..sent.len()).collect();
            order.sort_by_key(|index| &self.sent_at[*index]);
            let mut sorted = Outbox::default();
            for (topic, route, record) in order.into_iter().map(|index| sent.get(index)) {
                sorted.push(&sent.topics()[topic], route, record);
            }
            sent = sorted;
        }
        self.sent_at.clear();
        sent
    }
}
