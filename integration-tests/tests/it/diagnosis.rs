//! Each cause that `why` knows, brought about in a running cluster.

use rillway_log::{Log, TopicSettings, TopicSpec};
use serde_json::{Value, json};

use crate::harness::{Cluster, eventually};

/// Waits for a finding with this cause, whose message has these words.
#[track_caller]
pub fn await_cause(cluster: &Cluster, application: &str, cause: &str, words: &str) {
    let has_it = |why: &Value| {
        let is_it = |it: &Value| it["cause"] == cause && it["message"].as_str().unwrap().contains(&cluster.name(words));
        why["findings"].as_array().unwrap().iter().any(is_it)
    };
    eventually(
        &format!("{application} shows {cause}"),
        || cluster.run(&format!("why {application} --json")).json(),
        has_it,
    );
}

fn topology(name: &str, settings: &str, input: &str, steps: &str) -> String {
    let table = if steps.contains("with: rows") { ", rows: {table: $empty}" } else { "" };
    format!(
        "application: {name}\n{settings}\nsources: {{events: {{stream: {input}}}{table}}}\n\
         pipelines: {{main: {{from: events, steps: [{steps}], to: {name}-out}}}}"
    )
}

#[test]
fn it_finds_where_records_stop() {
    const FINAL: &str = "group_by_key, count: {store: s, window: {tumbling: 1h}, emit: final}";
    let cluster = Cluster::dev("--lease 60s");
    cluster.create(&[("$in", 1), ("$empty", 1), ("$two", 2)]);
    let record = |n: i64, at: i64| json!({"key": "a", "value": {"n": n}, "timestamp": at});
    cluster.produce("$in", [record(1, 60_000), record(0, 1_000)]);
    cluster.produce("$two", [record(1, 60_000)]);
    let cases = [
        ("no_input", "", "$empty", "filter: value.n > 0", "nothing was ever written to `$empty`"),
        ("all_filtered", "", "$in", "filter: value.m > 0", "`main/filter` filtered out all 2 records"),
        ("missing_field", "", "$in", "map_values: {m: value.m}", "`main` reads `value.m`"),
        ("join_misses", "", "$in", "join: {with: rows}", "found no row in the table for all 2"),
        (
            "late_drops",
            "",
            "$in",
            "group_by_key, count: {store: s, window: {tumbling: 1s, grace: 0s}}",
            "as too late, 1 of 2",
        ),
        ("window_waiting", "", "$two", FINAL, "It waits for partition 0 of `$two`"),
        ("failed_record", "", "$in", "map_values: 1 / value.n", "offset 1 of"),
        ("bad_records", "on_error: skip", "$in", "map_values: 1 / value.n", "at offset 1 of partition 0 of `$in`"),
        ("dropped", "", "$in", "group_by: value.m, count: {store: s}", "for having no key"),
        ("nothing_emitted", "", "$in", "flat_map_values: value.list", "passed nothing on for the last 2"),
    ];
    for (cause, settings, input, steps, _) in cases {
        cluster.try_submit(&topology(cause, settings, input, steps), "--no-wait").ok();
    }
    cases.iter().for_each(|(cause, .., words)| await_cause(&cluster, cause, cause, words));
    assert!(cluster.run("why all_filtered").ok().stdout.starts_with("all_filtered is waiting."));
}

#[test]
fn it_shows_a_key_of_each_side_of_a_join_that_never_matches() {
    let cluster = Cluster::dev("--lease 60s");
    cluster.create(&[("$in", 4), ("$rows", 4)]);
    cluster.produce("$rows", [json!({"key": "user-7", "value": 1})]);
    cluster.produce("$in", [json!({"key": "7", "value": 1})]);
    let join = topology("$app", "", "$in", "join: {with: rows, type: left}").replace("$empty", "$rows");
    cluster.try_submit(&join, "--no-wait").ok();
    await_cause(&cluster, "$app", "join_misses", r#"left is text ("7"), and a key on its right is text ("user-7")"#);
}

#[test]
fn it_finds_what_keeps_tasks_from_running() {
    let mut cluster = Cluster::on_kafka(0);
    let (log, arm) =
        (cluster.log(), |cluster: &Cluster, point: &str| cluster.sandbox.write(&format!("fault-points/{point}"), ""));
    cluster.create(&[("$in", 1), ("$gone", 1)]);
    cluster.produce("$in", [json!({"key": "a", "value": {"text": "long".repeat(50)}, "timestamp": 1000})]);
    let counting = topology("$count", "", "$in", "select_key: key || '', group_by_key, count: {store: s}");
    cluster.try_submit(&counting, "--no-wait").ok();
    await_cause(&cluster, "$count", "no_worker", "No worker can take its tasks");

    let mut rust = std::process::Command::new(env!("CARGO_BIN_EXE_versioned-under-test"));
    rust.args(["submit", &cluster.name("$app"), "--no-wait", "--coordinator", &cluster.address]);
    rust.env("VERSION", "7").env("PREFIX", cluster.name("$"));
    cluster.sandbox.spawn("submit", rust).finish().ok();
    cluster.start_worker("w1");
    await_cause(&cluster, "$app", "topology_not_held", "version \"7\"");

    // A transaction's marker takes 78 bytes, and must still fit.
    let tiny = [("max.message.bytes".into(), "80".into())].into();
    for (name, settings) in [
        ("$refused-out", TopicSettings { other: tiny, ..TopicSettings::default() }),
        ("$old-out", TopicSettings { retention_ms: Some(60_000), ..TopicSettings::default() }),
    ] {
        log.create_topic(&TopicSpec { name: cluster.name(name), partitions: 1, settings }).unwrap();
    }
    for (name, input) in [("$refused", "$in"), ("$old", "$in"), ("$blind", "$gone")] {
        cluster.try_submit(&topology(name, "", input, "filter: 1 = 1"), "--no-wait").ok();
    }
    await_cause(&cluster, "$refused", "output_refused", "`$refused-out`");
    await_cause(&cluster, "$old", "warning", "older than its retention");
    log.delete_topic(&cluster.name("$gone")).unwrap();
    await_cause(&cluster, "$blind", "input_unreadable", "`$gone`");
    ["$refused", "$old", "$blind", "$app"]
        .iter()
        .for_each(|name| _ = cluster.run(&format!("delete {name} --yes")).ok());

    // The worker's thread is held as it is about to start the restored task.
    cluster.stop_worker("w1", libc::SIGTERM).ok();
    arm(&cluster, "handover-restored");
    cluster.start_worker("w2");
    await_cause(&cluster, "$count", "restoring", "restoring state");
    await_cause(&cluster, "$count", "trouble", "stuck in one piece of work");
    cluster.try_submit(&counting.replace("select_key", "filter: 1 = 1, select_key"), "--no-wait").ok();
    await_cause(&cluster, "$count", "upgrading", "taking over");

    cluster.worker("w2").signal(libc::SIGSTOP);
    let _deletion = cluster.start("delete $count --yes");
    await_cause(&cluster, "$count", "deleting", "being deleted");
}

#[test]
fn it_finds_a_task_that_is_starting_and_one_that_falls_behind() {
    let mut cluster = Cluster::with_lease(1, "60s");
    cluster.create(&[("$in", 1)]);
    cluster.worker("w1").signal(libc::SIGSTOP);
    let slow = "flat_map_values: \"string_split(repeat('a ', 300), ' ')\", filter: value = 'b'";
    cluster.try_submit(&topology("$app", "", "$in", slow), "--no-wait").ok();
    await_cause(&cluster, "$app", "starting", "not running yet");
    cluster.worker("w1").signal(libc::SIGCONT);

    let lines = std::iter::repeat("1\n".repeat(50) + "1");
    let feed = crate::harness::Feed::start(cluster.start("produce $in - --format jsonl"), lines);
    await_cause(&cluster, "$app", "falling_behind", "takes the most time");
    feed.stop();
}
