//! What the leader has heard from one worker, and whether it is still alive.
//!
//! A worker is lost when it sends no heartbeat for a whole lease, or sooner if its long poll is cut and it does not
//! come back.

use std::collections::{BTreeMap, BTreeSet};

use rillway_proto::cluster::{Heartbeat, TaskReport};
use rillway_proto::figures::MemoryUsage;
use rillway_proto::{ProducerId, TaskId};

use crate::cluster::{Cluster, EndReason, MAX_TASKS, Millis};

/// How long a worker whose connection closed has to show that it lives.
const RECONNECT_GRACE: Millis = 250;
const MAX_TEXT_BYTES: usize = 4_096;
const MAX_WARNINGS: usize = 8;
const MAX_FAILURES: usize = 8;
const MAX_DROP_REASONS: usize = 32;

pub(super) struct WorkerLiveness {
    pub heard_at: Millis,
    report: Option<Report>,
    watches: u32,
    disconnected_at: Option<Millis>,
}

/// The latest heartbeat.
pub(super) struct Report {
    pub sequence: u64,
    pub leaving: bool,
    pub memory_usage: MemoryUsage,
    pub producers: BTreeSet<ProducerId>,
    pub tasks: BTreeMap<TaskId, TaskReport>,
}

impl WorkerLiveness {
    pub fn new(now: Millis) -> Self {
        Self { heard_at: now, report: None, watches: 0, disconnected_at: None }
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// Takes in a heartbeat, and says whether more than figures have changed.
    pub fn receive(&mut self, cluster: &Cluster, now: Millis, heartbeat: Heartbeat) -> bool {
        if self.report.as_ref().is_some_and(|report| report.sequence >= heartbeat.sequence) {
            return false;
        }
        let known = heartbeat.tasks.into_iter().filter(|report| cluster.apps.contains_key(&report.task.app));
        let report = Report {
            sequence: heartbeat.sequence,
            leaving: heartbeat.leaving,
            memory_usage: heartbeat.memory_usage,
            producers: heartbeat.producers.into_iter().collect(),
            tasks: known.take(MAX_TASKS).map(|report| (report.task, trimmed(report))).collect(),
        };
        let is_news = self.report.as_ref().is_none_or(|last| !last.agrees_with(&report));
        (self.heard_at, self.disconnected_at, self.report) = (now, None, Some(report));
        is_news
    }

    pub fn watch_opened(&mut self) {
        self.watches += 1;
        self.disconnected_at = None;
    }

    pub fn watch_ended(&mut self, now: Millis, answered: bool) {
        self.watches = self.watches.saturating_sub(1);
        if !answered && self.watches == 0 {
            self.disconnected_at = Some(now);
        }
    }

    /// Extends the lease by a time during which the leader was not listening.
    pub fn extend_lease(&mut self, absence: Millis, now: Millis) {
        self.heard_at = now.min(self.heard_at + absence);
        self.disconnected_at = None;
    }

    pub fn ending(&self, now: Millis, lease: Millis) -> Option<EndReason> {
        if self.disconnected_at.is_some_and(|at| now - at >= RECONNECT_GRACE) {
            Some(EndReason::Disconnected)
        } else {
            (now - self.heard_at >= lease).then_some(EndReason::LeaseExpired)
        }
    }
}

impl Report {
    fn agrees_with(&self, other: &Self) -> bool {
        let phase = |report: &TaskReport| (report.task, report.phase, report.at_rest);
        self.leaving == other.leaving
            && self.producers == other.producers
            && self.tasks.values().map(phase).eq(other.tasks.values().map(phase))
    }
}

fn trimmed(mut report: TaskReport) -> TaskReport {
    let reasons = std::mem::take(&mut report.figures.dropped).into_iter();
    report.figures.dropped =
        reasons.filter(|(reason, _)| reason.len() <= MAX_TEXT_BYTES).take(MAX_DROP_REASONS).collect();
    report.figures.warnings.truncate(MAX_WARNINGS);
    report.detail.passed_over.truncate(MAX_FAILURES);
    report.detail.nodes.iter_mut().for_each(|node| node.dropped.truncate(MAX_DROP_REASONS));
    let failures = report.detail.passed_over.iter_mut().chain(&mut report.detail.stopped_by);
    let texts =
        report.figures.warnings.iter_mut().chain(failures.flat_map(|failure| [&mut failure.node, &mut failure.cause]));
    for text in report.trouble.iter_mut().chain(&mut report.figures.last_error).chain(texts) {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    }
    report
}
