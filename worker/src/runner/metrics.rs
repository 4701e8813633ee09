//! Turns what a running task counts into metrics, and into the detail of its reports.

use std::time::{Duration, Instant};

use rillway_engine::runtime::{Figures, NodeCounts, Pending, Task, TaskError};
use rillway_proto::figures::{Holding, NodeFigures, RecordFailure, TaskDetail};

use crate::actors::Pipeline;
use crate::application::Claim;

pub(super) struct TaskMetrics {
    started: Instant,
    commits: u64,
    commit_time: Duration,
    /// The nodes that held results back at the last commit.
    holding: Vec<Holding>,
    /// What the metrics have counted so far.
    metered: Figures,
    metered_written: u64,
    metered_busy: Duration,
}

impl TaskMetrics {
    pub fn new() -> Self {
        let (commits, commit_time, holding, metered, metered_written, metered_busy) = Default::default();
        Self { started: Instant::now(), commits, commit_time, holding, metered, metered_written, metered_busy }
    }

    pub fn committed(&mut self, took: Duration) {
        self.commits += 1;
        self.commit_time += took;
    }

    /// Adds what the task has counted since the last call to the metrics. Call it after the batch that precedes a
    /// commit.
    pub fn before_commit(&mut self, task: &Task, claim: &Claim, busy: Duration) -> Result<(), TaskError> {
        let (meters, figures) = (&claim.app.meters, task.figures());
        let nodes = &claim.app.layout().sub_topologies[claim.task.sub_topology as usize].nodes;
        let sinks = nodes.iter().zip(task.counts()).filter(|(node, _)| node.kind == rillway_plan::NodeKind::Sink);
        let written = sinks.map(|(_, counts)| counts.emitted).sum();
        meters.processed.inc_by(figures.processed - self.metered.processed);
        meters.skipped.inc_by(figures.skipped - self.metered.skipped);
        meters.dead_lettered.inc_by(figures.dead_lettered - self.metered.dead_lettered);
        meters.written.inc_by(written - self.metered_written);
        meters.busy.inc_by((busy - self.metered_busy).as_secs_f64());
        for (reason, count) in &figures.dropped {
            let fresh = count - self.metered.dropped.get(reason).unwrap_or(&0);
            if fresh > 0 {
                meters.count_drops(reason, fresh);
            }
        }
        (self.metered, self.metered_written, self.metered_busy) = (figures, written, busy);
        let holding = |Pending { node, until, follows_marks }| Holding { node, until, follows_marks };
        self.holding = task.pending()?.into_iter().map(holding).collect();
        Ok(())
    }

    pub fn detail(&self, task: &Task, pipeline: &Pipeline) -> TaskDetail {
        let node = |(NodeCounts { received, emitted, dropped }, busy)| {
            let dropped = dropped.into_iter().map(|(reason, count)| (reason.to_owned(), count)).collect();
            NodeFigures { received, emitted, dropped, busy }
        };
        TaskDetail {
            age: self.started.elapsed(),
            nodes: task.counts().into_iter().zip(pipeline.busy()).map(node).collect(),
            holding: self.holding.clone(),
            commits: self.commits,
            commit_time: self.commit_time,
            passed_over: task.recent_errors().iter().filter_map(record_failure).collect(),
            ..TaskDetail::default()
        }
    }
}

/// Describes a task's error for the coordinator, or gives `None` if the disk is to blame.
pub(super) fn record_failure(error: &TaskError) -> Option<RecordFailure> {
    let (node, cause) = match error {
        TaskError::Record { node, cause, .. } | TaskError::Node { node, cause } => (node.clone(), cause.clone()),
        TaskError::Held { record, node, cause } => (node.clone(), format!("{record}: {cause}")),
        TaskError::Unreadable { place, cause, .. } => (place.topic.to_string(), cause.clone()),
        TaskError::State(_) => return None,
    };
    Some(RecordFailure { node, place: error.place().map(|(place, offset)| (place.clone(), offset)), cause })
}
