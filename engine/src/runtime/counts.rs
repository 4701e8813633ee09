//! Counts the records that each node receives, emits and drops, for metrics and for `rillway why`.

use std::collections::{BTreeMap, VecDeque};

use rillway_plan::{Op, Transform};
use rillway_record::Partition;
use rillway_state::{Space, Timers};
use smallvec::SmallVec;

use super::Node;
use super::input::Input;
use super::task_state::TaskState;
use super::{Task, TaskError};

const MAX_RECENT_ERRORS: usize = 4;
pub(super) const FAILED: &str = "failed";
const FILTERED: &str = "filtered";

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
    recent_errors: VecDeque<TaskError>,
}

/// The task's counts before one node runs a batch. Whatever is added to them meanwhile is charged to that node.
pub(super) struct CountsBefore {
    dropped: SmallVec<[(&'static str, u64); 8]>,
    faults: usize,
}

pub struct InputClock {
    pub time: Option<i64>,
    /// The input is at its end, and holds no other input back.
    pub idle: bool,
    /// The upstream task that sets the time of a repartition topic.
    pub upstream: Option<Partition>,
}

/// A node that keeps results until event time reaches `until`.
pub struct Pending {
    pub node: usize,
    pub until: i64,
    pub follows_marks: bool,
}

impl NodeCounts {
    fn add_drops(&mut self, reason: &'static str, count: u64) {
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

impl CountsBefore {
    pub fn take(state: &TaskState) -> Self {
        let dropped = state.figures.dropped.iter().map(|(reason, count)| (*reason, *count)).collect();
        Self { dropped, faults: state.faults.len() }
    }

    pub fn charge(self, state: &mut TaskState, index: usize, node: &Node, received: usize, emitted: usize) {
        let (counts, failed) = (&mut state.counts.nodes[index], state.faults.len().saturating_sub(self.faults));
        counts.received += received as u64;
        counts.emitted += emitted as u64;
        counts.add_drops(FAILED, failed as u64);
        if matches!(node.step.op(), Op::Filter(_) | Op::Table { transform: Transform::Filter(_), .. }) {
            counts.add_drops(FILTERED, received.saturating_sub(emitted + failed) as u64);
        }
        for (reason, count) in &state.figures.dropped {
            let before = self.dropped.iter().find(|(known, _)| known == reason).map_or(0, |(_, count)| *count);
            counts.add_drops(reason, count - before);
        }
    }
}

impl Task {
    /// The counts of each node of the task's sub-topology.
    pub fn counts(&self) -> Vec<NodeCounts> {
        self.shared.state.borrow().counts.nodes.clone()
    }

    /// The last few failures that were skipped or dead-lettered, the latest last.
    pub fn recent_errors(&self) -> Vec<TaskError> {
        self.shared.state.borrow().counts.recent_errors.iter().cloned().collect()
    }

    /// How far each of [`Program::inputs`](crate::Program::inputs) has come in event time.
    pub fn input_clocks(&self, now: i64) -> Vec<InputClock> {
        let batch = self.shared.batch.borrow();
        let newest = batch.own_probe().and(batch.probes.heard).newest;
        batch.inputs.iter().map(|input| clock_of(input, newest, now)).collect()
    }

    /// The nodes that hold results back, and until when. This may read the disk.
    pub fn pending(&self) -> Result<Vec<Pending>, TaskError> {
        let (mut state, mut pending) = (self.shared.state.borrow_mut(), Vec::new());
        for (index, node) in self.shared.sub_topology().nodes.iter().enumerate() {
            if let Some(store) = node.step.holds_back.and(node.step.stores.first())
                && let Some(first) = Timers(Space::Pending).peek(&mut state.store(store.0).store)?
            {
                let until = first + node.step.fires_after + if node.follows_marks { node.step.reaches_back } else { 0 };
                pending.push(Pending { node: index, until, follows_marks: node.follows_marks });
            }
        }
        Ok(pending)
    }
}

/// Describes an input's event time. `newest` is the greatest timestamp that the application has read.
fn clock_of(input: &Input, newest: i64, now: i64) -> InputClock {
    let (mark, upstream) = (input.mark(now), input.progress.upstream.iter().zip(0..));
    let idle = mark.has_ended() || (input.is_caught_up() && mark.closing >= newest);
    let has_marks = !mark.has_ended() && mark.closing >= 0;
    let time = if idle { mark.newest } else { mark.closing };
    let setter =
        if idle { upstream.max_by_key(|(mark, _)| mark.newest) } else { upstream.min_by_key(|(mark, _)| mark.closing) };
    InputClock {
        time: Some(if has_marks || input.progress.upstream.len() > 1 { time } else { input.progress.time })
            .filter(|time| (0..=super::MAX_TIMESTAMP).contains(time)),
        idle,
        upstream: setter.map(|(_, partition)| Partition(partition)),
    }
}
