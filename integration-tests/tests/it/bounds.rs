//! Uneven load on real workers: what it may cost in memory, threads and a neighbour's time.

use std::fs;

use rillway_log::{KafkaConfig, KafkaLog, Log, ProducerOptions};
use rillway_record::{Outbox, RawRecord, Route};
use serde_json::{Value, json};

use crate::diagnosis::await_cause;
use crate::harness::{Cluster, brokers, eventually};

/// A number of the worker's `/proc/PID/status`, such as its peak memory in KiB.
fn status_of(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap()
}

fn topology(name: &str, steps: &str) -> String {
    format!(
        "application: {name}\nsources: {{a: {{stream: $in}}}}\npipelines: {{p: {{from: a, steps: [{steps}], to: {name}-out}}}}"
    )
}

fn total(status: &Value, figure: &str) -> u64 {
    status["tasks"].as_array().unwrap().iter().filter_map(|task| task["figures"][figure].as_u64()).sum()
}

#[test]
fn records_that_compress_well_are_unpacked_a_few_at_a_time() {
    const RECORDS: u32 = 600;
    let mut cluster = Cluster::on_kafka(0);
    cluster.start_worker_with("w1", "--memory 64MiB");
    cluster.create(&[("$in", 4)]);
    let log = KafkaLog::connect(&brokers(), &KafkaConfig::parse("compression.type=zstd").unwrap()).unwrap();
    let options = ProducerOptions { name: "test".into(), transaction: None, buffer_bytes: 16 << 20 };
    let (mut producer, value) = (log.producer(options).unwrap(), json!("x".repeat(900_000)).to_string());
    for number in 0..RECORDS {
        let mut records = Outbox::default();
        records.push(&cluster.name("$in").into(), Route::Hash(number), RawRecord::new(None, Some(value.as_bytes()), 1));
        producer.send(&records).unwrap();
    }
    producer.flush().unwrap();
    let worker = cluster.worker("w1").id();
    let before = status_of(worker, "VmHWM:");
    cluster.submit(&topology("$app", "map_values: strlen(value)"));
    cluster.await_status("$app", "it has read all", |status| total(status, "processed") == u64::from(RECORDS));
    let growth = (status_of(worker, "VmHWM:") - before) >> 10;
    assert!(growth < 128, "{growth} MiB more for 515 MiB of records");
}

#[test]
fn idle_applications_close_their_clients_and_go_on_at_the_next_record() {
    const APPLICATIONS: u64 = 4;
    let mut cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 2)]);
    let (worker, names) = (cluster.worker("w1").id(), Vec::from_iter((0..APPLICATIONS).map(|it| format!("$app{it}"))));
    let before = status_of(worker, "Threads:");
    let steps = "group_by: value, count: {store: n, window: {tumbling: 1s}, emit: final}";
    names.iter().for_each(|name| cluster.submit(&topology(name, steps)));
    let record = |key: &str, at: i64| json!({"key": key, "value": "v", "timestamp": rillway_record::time::now() + at});
    let keys = ["a", "b", "c", "d"];
    let first = record("a", 0)["timestamp"].clone();
    cluster.produce("$in", keys.map(|key| json!({"key": key, "value": "v", "timestamp": first})));
    // Each application keeps two threads for each of the worker's own, of its nine.
    let is_few = |threads: &u64| *threads <= before + 12 + 4 * APPLICATIONS;
    eventually("the worker has few threads", || status_of(worker, "Threads:"), is_few);
    cluster.produce("$in", keys.map(|key| record(key, 0)));
    for name in &names {
        let counts =
            || Vec::from_iter(cluster.consume(&format!("{name}-out")).iter().map(|line| line["value"].clone()));
        eventually("the first window has closed", counts, |counts| counts.first() == Some(&json!(4)));
        let events = cluster.run(&format!("events {name}")).ok().stdout;
        assert!(!events.contains("discarded the producer"), "{events}");
    }
}

#[test]
fn a_costly_application_commits_and_is_named_and_its_neighbour_goes_on() {
    let mut cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 64), ("$live", 1)]);
    cluster.produce("$in", (0..40_000).map(|key| json!({"key": key.to_string(), "value": 100_000})));
    cluster.submit(&topology("$cheap", "map_values: value").replace("$in", "$live"));
    cluster.submit(&topology("$costly", "map_values: list_sum(range(value))"));
    await_cause(&cluster, "$cheap", "shared_thread", "`$costly`");
    cluster.produce("$live", [json!({"key": "k", "value": 1})]);
    eventually("the neighbour's record has come out", || cluster.consume("$cheap-out").len(), |count| *count == 1);
    eventually("the costly one has committed", || cluster.consume("$costly-out").len(), |count| *count > 0);
    let status = cluster.await_status("$costly", "it answers", |_| true);
    assert!(total(&status, "processed") < 40_000, "its backlog is gone, and so proves nothing");
    assert!(!cluster.run("events $costly").ok().stdout.contains("discarded the producer"));

    cluster.run("delete $costly --yes").ok();
    let why = || cluster.run("why $cheap").ok().stdout;
    eventually("the thread is free", why, |why| !why.contains("shares its thread"));
    cluster.worker("w1").ended().inspect(|status| panic!("the worker ended with {status}"));
}

const ITEMS: usize = 200;

/// Steps that make [`ITEMS`] records of one, and take longer for that than a handover waits.
fn slow_burst() -> String {
    format!("flat_map_values: range({ITEMS}), filter: list_sum(range(value + 100000)) > 0")
}

#[test]
fn a_version_with_a_new_table_waits_until_the_last_one_has_finished_its_record() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1), ("$names", 1)]);
    cluster.produce("$names", [json!({"key": "k", "value": "joined"})]);
    let steps = format!("to_table: {{store: s}}, to_stream, {}", slow_burst());
    cluster.submit(&topology("$app", &steps));
    cluster.produce("$in", [json!({"key": "k", "value": 1})]);
    eventually("the record is begun", || cluster.consume("$app-out").len(), |count| *count > 0);
    let joining = topology("$app", &format!("{steps}, join: {{with: names, value: right}}"));
    cluster.submit(&joining.replace("sources: {", "sources: {names: {table: $names}, "));
    let values = Vec::from_iter(cluster.consume("$app-out").into_iter().map(|line| line["value"].clone()));
    assert_eq!(values, Vec::from_iter((0..ITEMS).map(Value::from)));
}

#[test]
fn a_store_that_is_filled_again_answers_only_when_its_last_record_is_finished() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", [json!({"key": "k", "value": 1})]);
    cluster.submit(&topology("$app", &format!("{}, group_by_key, count: {{store: s}}", slow_burst())));
    eventually("the record is begun", || cluster.consume("$app-out").len(), |count| *count > 0);
    cluster.run("reset $app --to earliest --yes").ok();
    let answer = eventually("the store answers", || cluster.run("query $app s k").stdout, |answer| !answer.is_empty());
    assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["value"], ITEMS);
}

#[test]
fn servers_raise_their_limit_of_files_and_only_the_first_start_warns_of_a_new_cluster() {
    let sandbox = crate::harness::Sandbox::new();
    let arguments =
        format!("coordinator --brokers {} --data-dir c --listen {}", brokers(), crate::harness::free_address());
    for founds in [true, false] {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", r#"ulimit -Sn 256 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_rillway-under-test")]);
        let server = sandbox.serve_with(command, &arguments);
        let limits = fs::read_to_string(format!("/proc/{}/limits", server.id())).unwrap();
        let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
        assert!(line.split_whitespace().next().unwrap().parse::<u64>().unwrap() > 256, "{line}");
        assert_eq!(
            server.logged("founds a new cluster").map(|line| line["level"].clone()),
            founds.then(|| json!("WARN"))
        );
        server.stop(libc::SIGTERM).ok();
    }
}
