//! Turns workers' reports into live figures, and those into the answer to "why is there no output?".
//!
//! The `recorder` samples each task's counts once a second, and sums them by node. `tasks`, `flow` and `waiting` each
//! look at the result for one kind of cause, and [`diagnose`] sorts their findings, the worst first. All of it is pure:
//! reports and the time go in.

mod cluster;
mod flow;
mod graph;
mod recorder;
mod tasks;
mod waiting;
mod words;

use std::cmp::Reverse;

pub use cluster::concerns;
pub use recorder::{Recorder, Report, STEP};
use rillway_proto::admin::diagnosis::{AppLive, Cause, Diagnosis, Finding, Health};
use rillway_proto::cluster::AppSpec;

/// The most findings that are shown for one cause, as more would tell nothing new.
const MAX_FINDINGS_PER_CAUSE: usize = 5;

pub fn diagnose(live: &AppLive, spec: &AppSpec) -> Diagnosis {
    let mut findings = tasks::findings(live, spec);
    // What reached the nodes before is no reason while nothing is meant to run.
    if !findings.iter().any(|finding| matches!(finding.cause, Cause::Deleting | Cause::Paused)) {
        findings.extend(flow::findings(live, spec.layout()));
    }
    if let Some(outage) = &live.outage {
        // Nothing can arrive then, so silence says nothing of a topic's producer.
        findings.retain(|finding| finding.cause != Cause::NoInput);
        let advice = "Nothing is lost meanwhile. It goes on by itself once the brokers are back.";
        findings.push(finding(Cause::BrokersDown, Health::Failing, outage.clone(), Some(advice)));
    }
    findings.sort_by_key(|finding| (Reverse(finding.health), finding.cause));
    let causes = findings.chunk_by(|a, b| a.cause == b.cause);
    let findings: Vec<_> = causes.flat_map(|alike| alike.iter().take(MAX_FINDINGS_PER_CAUSE)).cloned().collect();
    let (health, headline) = match findings.first().filter(|worst| worst.health > Health::Healthy) {
        Some(worst) => (worst.health, worst.message.clone()),
        None => {
            let (input, output) = (words::rate(live.rates.input), words::rate(live.rates.output));
            (Health::Healthy, format!("All tasks run. Each second it reads {input} records and writes {output}."))
        }
    };
    Diagnosis { application: live.summary.name.clone(), health, headline, findings }
}

fn finding(cause: Cause, health: Health, message: String, advice: Option<&str>) -> Finding {
    Finding { cause, health, message, advice: advice.map(Into::into), node: None, task: None }
}
