//! Checks a running task for two things that cause no error: a stall, and output that is past its topic's retention.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rillway_engine::runtime::Task;
use rillway_log::Consumer;
use rillway_record::Outbox;
use rillway_record::time::format_duration;

use crate::application::Application;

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

/// Output that is younger than this many milliseconds is live, and costs no request to the log.
const LIVE: i64 = 10_000;

/// Watches the age of one task's output. A warning stays until the retention covers the oldest record that was written.
#[derive(Default)]
struct OldOutput {
    /// By topic, the greatest age at which a record was written, unless that is known to be safe.
    ages: BTreeMap<Arc<str>, i64>,
}

impl OldOutput {
    fn note(&mut self, output: &Outbox, app: &Application, now: i64) {
        let is_users = |topic: &Arc<str>| app.layout().topic(topic).is_none_or(|known| !known.role.is_internal());
        if !output.topics().iter().any(is_users) {
            return;
        }
        let mut ages = vec![0; output.topics().len()];
        output.iter().for_each(|(topic, _, record)| ages[topic] = ages[topic].max(now - record.timestamp));
        for (topic, age) in output.topics().iter().zip(ages).filter(|(topic, age)| *age > LIVE && is_users(topic)) {
            self.ages.entry(topic.clone()).and_modify(|known| *known = age.max(*known)).or_insert(age);
        }
    }

    fn warnings(&mut self, app: &Application) -> Vec<String> {
        let mut warnings = Vec::new();
        self.ages.retain(|topic, age| match app.retentions.of(topic, &app.log) {
            Some(retention) if *age > retention => {
                warnings.push(format!(
                    "records written to `{topic}` have timestamps older than its retention of {}, so the log may \
                     delete them within minutes; raise the topic's `retention.ms`, or set it to -1",
                    format_duration(Duration::from_millis(retention as u64))
                ));
                true
            }
            known => known.is_none(),
        });
        warnings
    }
}
