//! Changing an application that runs.

mod commands;
mod edits;
mod outputs;
mod partitioners;
mod rebuilds;
mod redrives;
mod reshards;
mod rolling;
mod topics;

use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, Table, eventually};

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

/// The `n`th of an endless series of sales. They are 10 ms apart in event time, and their keys come round again.
fn sale(n: u64) -> String {
    let value = json!({"n": n, "shop": format!("shop-{}", n % 7), "item": format!("item-{}", n % 31), "price": n % 10});
    json!({"key": format!("till-{}", n % 13), "value": value, "timestamp": 1_700_000_000_000 + 10 * n}).to_string()
}

/// Writes the first sales to `$in` at once, and then trickles further ones.
fn sell(cluster: &Cluster, history: u64) -> Feed {
    cluster.create(&[("$in", 3)]);
    cluster.produce("$in", (0..history).map(sale));
    Feed::start(cluster.start("produce $in - --records"), (history..).map(sale))
}

/// Waits until a topic has the same records as another, in any order.
#[track_caller]
fn await_same_records(cluster: &Cluster, topic: &str, other: &str) {
    let difference = || {
        let mut surplus = std::collections::BTreeMap::<String, i32>::new();
        for (topic, sign) in [(topic, 1), (other, -1)] {
            for record in cluster.consume(topic) {
                *surplus.entry(json!([record["key"], record["window"], record["value"]]).to_string()).or_default() +=
                    sign;
            }
        }
        let is_empty = surplus.is_empty().then(|| ("there are no records".to_owned(), 0));
        surplus.into_iter().filter(|(_, count)| *count != 0).take(5).chain(is_empty).collect::<Vec<_>>()
    };
    eventually(&format!("{topic} has the records of {other}"), difference, Vec::is_empty);
}

/// Waits until the topics that begin with the application's name are exactly those of the version that runs.
#[track_caller]
fn await_no_leftovers(cluster: &Cluster) {
    let layout = cluster.run("status $app --json").json()["layout"].clone();
    let is_used = |topic: &String| layout["topics"].as_array().unwrap().iter().any(|it| it["name"] == **topic);
    let leftovers = || {
        let topics = rillway_log::Log::topics(&cluster.log()).unwrap().into_keys();
        topics.filter(|topic| topic.starts_with(&cluster.name("$app.")) && !is_used(topic)).collect::<Vec<_>>()
    };
    eventually("the other version's topics are deleted", leftovers, Vec::is_empty);
}
