//! A Rust topology is upgraded by replacing its workers one by one.

use std::process::Command;

use serde_json::json;

use super::topics::widen;
use crate::harness::{Cluster, Process, eventually};

fn start(cluster: &Cluster, version: &str, arguments: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_versioned-under-test"));
    command.args(cluster.name(arguments).split(' ')).args(["--coordinator", &cluster.address]);
    command.env("VERSION", version).env("PREFIX", cluster.name("$"));
    cluster.sandbox.spawn(arguments, command)
}

#[test]
fn the_new_version_takes_over_when_half_of_the_workers_hold_it() {
    let cluster = Cluster::on_kafka(0);
    let worker =
        |version, name: &str| start(&cluster, version, &format!("worker --data-dir {name} --name {name} --threads 1"));
    let count_once = |expected: &str| {
        cluster.run("produce $in word.jsonl --records --value-format string").ok();
        let last = || cluster.run("consume $out --value-format string").records().pop().map(|it| it["value"].clone());
        eventually("the word is counted", last, |last| *last == Some(json!(expected)));
    };
    cluster.sandbox.write("word.jsonl", r#"{"key": "k", "value": "word"}"#);
    cluster.create(&[("$in", 2)]);
    let [w1, w2, _w3] = ["w1", "w2", "w3"].map(|name| worker("1", name));
    start(&cluster, "1", "submit $app").finish().ok();
    count_once("1 by 1");

    start(&cluster, "2", "submit $app --no-wait").finish().ok();
    w1.stop(libc::SIGTERM).ok();
    let _w1 = worker("2", "w1");
    cluster.await_status("$app", "it runs on", |status| status["summary"]["state"] == "running");
    let waits_for = || cluster.run("versions $app --json").json()["rollout"]["waits_for"].to_string();
    eventually("the new worker is counted", waits_for, |why| why.contains("have 1 threads, and 2 are needed"));
    count_once("2 by 1");

    w2.stop(libc::SIGTERM).ok();
    let _w2 = worker("2", "w2");
    cluster.await_status("$app", "the new version runs", |status| status["summary"]["version"] == 2);
    count_once("3 by 2");
}

#[test]
fn a_rust_topology_takes_up_added_partitions() {
    let cluster = Cluster::with_lease(0, "2s");
    cluster.create(&[("$in", 1)]);
    let _worker = start(&cluster, "1", "worker --data-dir w1 --threads 1");
    start(&cluster, "1", "submit $app").finish().ok();
    widen(&cluster, 3);
    cluster
        .sandbox
        .write("words.jsonl", String::from_iter((0..9).map(|n| format!("{}\n", json!({"key": n, "value": "w"})))));
    cluster.run("produce $in words.jsonl --records --value-format string").ok();
    let last = || cluster.run("consume $out --value-format string").records().pop().map(|it| it["value"].clone());
    eventually("every partition is read", last, |last| *last == Some(json!("9 by 1")));
}

#[test]
fn a_version_that_waits_for_workers_gives_way_only_to_an_accepted_one() {
    let cluster = Cluster::on_kafka(0);
    let submit = |version| _ = start(&cluster, version, "submit $app --no-wait").finish().ok();
    let waits_for = || cluster.run("versions $app --json").json()["rollout"]["waits_for"].clone();
    let wanted = |version| format!("workers that hold version \"{version}\" have 0 threads, and 1 are needed");
    cluster.create(&[("$in", 2)]);
    submit("1");
    submit("2");

    let stateless = "{application: $app, sources: {words: {stream: $in}}, pipelines: {copy: {from: words, to: $out}}}";
    cluster.try_submit(stateless, "--no-wait").refused(&["--discard counts"]);
    assert_eq!(waits_for(), wanted("2"));
    submit("3");
    assert_eq!(waits_for(), wanted("3"));
    submit("1");
    assert_eq!(waits_for(), json!(null));
}
