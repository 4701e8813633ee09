//! With no settings, results on Kafka follow from the input, whatever the tasks' speeds.

use serde_json::{Value, json};

use crate::harness::{Cluster, Table, eventually};

const PATHS: &str = "
application: $app
sources: {clicks: {stream: $in}}
pipelines:
  paths:
    from: clicks
    steps:
      - filter: CONDITION
      - group_by: value.user
      - aggregate: {store: paths, init: 0, add: (acc * 31 + value.n) % 1000003}
    to: $out";

/// Each has a key of its own, so one user's lie in all partitions.
fn click(n: i64, page: Value) -> Value {
    json!({"key": format!("c{n}"), "value": {"user": format!("u{}", n % 7), "n": n, "page": page}, "timestamp": n})
}

/// Any other order of a user's clicks gives another number.
fn paths(clicks: i64) -> Table {
    let path = |user| (user..clicks).step_by(7).fold(0, |acc, n| (acc * 31 + n) % 1_000_003);
    (0..7).map(|user| ((format!("u{user}"), None), json!(path(user)))).collect()
}

#[test]
fn a_backlog_is_folded_in_order_through_a_pause_and_a_kill() {
    let mut cluster = Cluster::on_kafka(2);
    cluster.create(&[("$in", 4)]);
    cluster.produce("$in", (0..2000).map(|n| click(n, 1.into())));
    cluster.submit(&PATHS.replace("CONDITION", "value.page > 0"));
    cluster.await_table("$out", &paths(2000));
    cluster.await_settled("$app");

    // Every task has said that it is at its end, and half of them will not say otherwise soon.
    cluster.run("pause $app").ok();
    cluster.produce("$in", (2000..12_000).map(|n| click(n, 1.into())));
    cluster.worker("w1").signal(libc::SIGSTOP);
    let resuming = cluster.start("resume $app");
    cluster.await_busy("$app", "w2");
    cluster.stop_worker("w1", libc::SIGKILL);
    resuming.finish().ok();
    cluster.await_table("$out", &paths(12_000));
}

#[test]
fn records_that_wait_for_a_failed_task_keep_their_order_through_the_edit_that_mends_it() {
    let cluster = Cluster::dev("");
    cluster.create(&[("$in", 3)]);
    cluster.produce("$in", (0..600).map(|n| click(n, if n == 100 { "home".into() } else { "1".into() })));
    cluster.try_submit(&PATHS.replace("CONDITION", "CAST(value.page AS INT) > 0"), "--no-wait").ok();
    cluster.await_status("$app", "the other tasks have gone ahead", |status| {
        // Counts of records will not do: they start again whenever a task is granted anew.
        let is_done = |task: &&Value| task["sub_topology"] == 0 && task["figures"]["event_time"].as_u64() > Some(590);
        let done = status["tasks"].as_array().into_iter().flatten().filter(is_done);
        status["summary"]["state"] == "failed" && done.count() == 2
    });
    cluster.submit(&PATHS.replace("CONDITION", "value.page IS NOT NULL"));
    cluster.await_table("$out", &paths(600));
}

#[test]
fn orders_find_earlier_rows_of_a_rekeyed_table_and_wait_for_payments_that_are_loaded_later() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$users", 3), ("$orders", 2), ("$payments", 4)]);
    let order = |n: i64, value: Value| json!({"key": format!("o{n}"), "value": value, "timestamp": 10_000 + n * 1000});
    cluster.produce("$users", (0..5000).map(|n| json!({"key": format!("row{n}"), "value": {"id": n}, "timestamp": n})));
    cluster.produce("$orders", (0..200).map(|n| order(n, json!({"user": 4800 + n}))));
    cluster.submit(
        "
application: $app
sources: {rows: {stream: $users}, orders: {stream: $orders}, payments: {stream: $payments}}
pipelines:
  users: {from: rows, steps: [select_key: value.id, to_table: {store: users}]}
  named:
    from: orders
    steps:
      - join: {with: users, type: left, foreign_key: value.user, store: named, value: right.id}
      - join: {with: payments, type: left, store: paid, window: {after: 5m}, value: [left, right]}
    to: $out",
    );
    let why = || cluster.run("why $app --json").json().to_string();
    eventually("`why` shows the wait", why, |findings| findings.contains("is quiet"));
    cluster.produce("$payments", (0..200).map(|n| order(n, "paid".into())));
    cluster.await_table("$out", &(0..200).map(|n| ((format!("o{n}"), None), json!([4800 + n, "paid"]))).collect());
    assert_eq!(cluster.consume("$out").len(), 200);
}

#[test]
fn order_is_kept_across_a_topic_that_is_read_back_and_through_a_kill() {
    let mut cluster = Cluster::on_kafka(2);
    cluster.create(&[("$in", 4), ("$middle", 3)]);
    cluster.produce("$in", (0..2000).map(|n| click(n, 1.into())));
    cluster.submit(&PATHS.replace("filter: CONDITION", "through: $middle"));
    cluster.await_table("$out", &paths(2000));

    cluster.run("pause $app").ok();
    cluster.produce("$in", (2000..12_000).map(|n| click(n, 1.into())));
    cluster.run("resume $app").ok();
    cluster.stop_worker("w1", libc::SIGKILL);
    cluster.await_table("$out", &paths(12_000));
    assert_eq!(cluster.consume("$middle").len(), 12_000);
}
