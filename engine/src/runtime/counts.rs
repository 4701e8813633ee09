//! Counts the records that each node receives, emits and drops.

use std::collections::{BTreeMap, VecDeque};

use super::TaskError;

const MAX_RECENT_ERRORS: usize = 4;

pub(super) const FAILED: &str = "failed";

/// One node's counts since the task started.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeCounts {
    pub received: u64,
    /// Records sent to the node's children, or to the topic that it writes.
    pub emitted: u64,
    /// Dropped records by reason: one of [`DROP_REASONS`](super::DROP_REASONS), `filtered` or `failed`.
    pub dropped: BTreeMap<&'static str, u64>,
}

#[derive(Default)]
pub(super) struct TaskCounts {
    pub nodes: Vec<NodeCounts>,
    pub recent_errors: VecDeque<TaskError>,
}

impl NodeCounts {
    pub(super) fn add_drops(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.dropped.entry(reason).or_default() += count;
        }
    }
}

impl TaskCounts {
    /// Counts a record that could not be decoded, and so never reached its source's host.
    pub fn count_unreadable(&mut self, source: usize) {
        self.nodes[source].received += 1;
        self.nodes[source].add_drops(FAILED, 1);
    }

    pub fn remember(&mut self, error: TaskError) {
        if self.recent_errors.len() == MAX_RECENT_ERRORS {
            self.recent_errors.pop_front();
        }
        self.recent_errors.push_back(error);
    }
}
