//! Changing an application that runs.

mod commands;
mod edits;
mod outputs;
mod partitioners;
mod rolling;
mod topics;

use serde_json::{Value, json};

use crate::harness::{Cluster, Table};

/// It counts the records of `$in` by key, after `steps`.
fn counting(steps: &str) -> String {
    format!(
        "
application: $app
guarantee: exactly_once
sources: {{events: {{stream: $in}}}}
pipelines:
  counting: {{from: events, steps: [{steps} group_by_key, count: {{store: counts}}], to: $out}}
"
    )
}

/// One record for each of the words.
fn events(keys: &str) -> Vec<Value> {
    keys.split(' ').map(|key| json!({"key": key, "value": {"n": 1}})).collect()
}

fn counts(rows: &[(&str, u64)]) -> Table {
    rows.iter().map(|(key, count)| ((key.to_string(), None), json!(count))).collect()
}

/// Has `$app` count `a` three times.
fn start_counting(cluster: &Cluster, partitions: u32, steps: &str) {
    cluster.create(&[("$in", partitions)]);
    cluster.produce("$in", events("a a a"));
    cluster.submit(&counting(steps));
    cluster.await_table("$out", &counts(&[("a", 3)]));
}

#[track_caller]
fn await_trouble(cluster: &Cluster, words: &str) {
    cluster.await_status("$app", &format!("it says {words:?}"), |status| {
        status["summary"]["trouble"].as_str().is_some_and(|trouble| trouble.contains(words))
    });
}
