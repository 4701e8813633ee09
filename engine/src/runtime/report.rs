//! What a task reports of itself, for metrics and for `rillway why`: its counts, its clocks and what it holds back.

use rillway_record::Partition;
use rillway_state::{Space, Timers};

use super::input::Input;
use super::{NodeCounts, Task, TaskError};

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
    let (mark, upstream_tasks) = (input.mark(now), input.plan.upstream_tasks.unwrap_or(0));
    let idle = mark.has_ended() || (input.is_caught_up() && mark.closing >= newest);
    let has_marks = !mark.has_ended() && mark.closing >= 0;
    let time = if idle { mark.newest } else { mark.closing };
    let setter = input.with_marks(|marks| if idle { marks.newest } else { marks.slowest });
    InputClock {
        time: Some(if has_marks || upstream_tasks > 1 { time } else { input.progress.time })
            .filter(|time| (0..=super::MAX_TIMESTAMP).contains(time)),
        idle,
        upstream: setter.unwrap_or((upstream_tasks > 0).then_some(Partition(0))),
    }
}
