//! Checks a running task for two things that cause no error: a stall, and output that is past its topic's retention.

use rillway_engine::runtime::Task;
use rillway_log::Consumer;
use rillway_record::Outbox;

use crate::application::Application;
use crate::retention::OldOutput;

/// A gap this long between fetches counts as a stall. All times here are in milliseconds.
const PAUSE: i64 = 1000;
const TIME_TO_CATCH_UP: i64 = 2000;
const REVIEW_INTERVAL: i64 = 250;

#[derive(Default)]
pub(super) struct HealthChecks {
    /// The warnings that hold now. Each was logged when it first appeared.
    pub warnings: Vec<String>,
    old_output: OldOutput,
    fetched_at: Option<i64>,
    reviewed_at: i64,
}

impl HealthChecks {
    /// Tells the task to distrust its inputs' ends after a stall or an outage. The consumer then says `at_end` of what
    /// it knew before, which does not prove that they are idle.
    pub fn before_fetching(&mut self, task: &mut Task, consumer: &mut dyn Consumer, now: i64) {
        self.before_commit(task, now);
        self.fetched_at = Some(now);
        if consumer.trouble().is_some() {
            task.doubt_ends(now + TIME_TO_CATCH_UP);
        }
    }

    pub fn before_commit(&self, task: &mut Task, now: i64) {
        if self.fetched_at.is_some_and(|at| now - at > PAUSE) {
            task.doubt_ends(now + TIME_TO_CATCH_UP);
        }
    }

    pub fn note_output(&mut self, output: &Outbox, app: &Application, now: i64) {
        self.old_output.note(output, app, now);
    }

    pub fn review(&mut self, app: &Application, span: &tracing::Span, now: i64) {
        if (now - self.reviewed_at).abs() < REVIEW_INTERVAL {
            return;
        }
        let warnings = self.old_output.warnings(app);
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            span.in_scope(|| tracing::warn!("{warning}"));
        }
        (self.warnings, self.reviewed_at) = (warnings, now);
    }
}
