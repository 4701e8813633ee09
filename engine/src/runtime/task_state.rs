//! What the nodes of one task write to: its stores, its counts, and the output and failures of the current batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{DataError, Outbox, RawRecord, Record, Route};
use rillway_state::{Savepoint, Store};

use super::counts::TaskCounts;
use super::item::Position;
use super::{BadRecord, TaskError};

/// Why an operator's rules leave a record out.
pub const DROP_REASONS: [&str; 6] = ["late", "null_key", "null_value", "join_miss", "no_branch", "superseded"];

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
