//! Results on real Kafka while workers come and go.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, Table, eventually, example, expected_table, last_values, read_with_java};

#[test]
fn flight_delays_stay_exact_through_a_join_a_crash_and_a_restart_and_java_reads_them() {
    let mut cluster = Cluster::on_kafka(2);
    cluster.create(&[("$flights", 6), ("$airlines", 1), ("$airline-delays", 5), ("$scratch", 5)]);
    cluster.run("produce $airlines @data/airlines.csv --key carrier").ok();
    let names = ["application: ", "stream: ", "global_table: ", "to: "];
    let topology = std::fs::read_to_string(example("flight-delays.yaml")).unwrap();
    cluster.submit(&names.iter().fold(topology, |text, name| text.replace(name, &format!("{name}$"))));
    let application = "$flight-delays";

    // As JSON lines, because a table's first 10,000 rows are held back to guess its types.
    cluster.sandbox.write(
        "copy.yaml",
        "{application: copy, sources: {rows: {stream: rows}}, pipelines: {copy: {from: rows, to: out}}}",
    );
    let rows = cluster.sandbox.run("run copy.yaml --input rows=@data/flights.csv").records();
    let flights: Vec<String> = rows.iter().map(|row| json!({"value": row["value"]}).to_string()).collect();
    let (mut sent, third) = (0, flights.len() / 3);
    let mut send = |cluster: &Cluster, fed: usize, count: usize| {
        let end = flights.len().min(sent + fed + count);
        cluster.produce("$flights", &flights[sent + fed..end]);
        sent = end;
        Vec::from(&flights[end..]).into_iter()
    };

    let rest = send(&cluster, 0, third);
    eventually(
        "every airline has figures",
        || last_values(&cluster.consume("$airline-delays")).len(),
        |rows| *rows >= 15,
    );
    let feed = Feed::start(cluster.start("produce $flights - --records"), rest);
    cluster.start_worker("w3");
    let tasks = cluster.await_settled(application);
    let restored = |task: &Value| task["owner"] == "w3" && task["figures"]["restored"].as_u64() > Some(0);
    assert!(tasks.iter().any(restored), "the new worker restored no store: {tasks:?}");

    cluster.await_busy(application, "w1");
    cluster.stop_worker("w1", libc::SIGKILL);
    std::fs::remove_dir_all(cluster.sandbox.path("w1")).unwrap();
    cluster.await_settled(application);

    // `produce` goes through the coordinator, so a backlog keeps the workers busy instead.
    send(&cluster, feed.stop(), third);
    cluster.restart_coordinator(libc::SIGKILL);
    assert_eq!(send(&cluster, 0, flights.len()).len(), 0);

    let expected = expected_table("flight-delays");
    cluster.await_table("$airline-delays", &expected);
    cluster.await_settled(application);
    assert_eq!(last_values(&cluster.run("query $flight-delays delays-by-airline").records()), expected);

    let read = read_with_java(&cluster, "$scratch", &["$airline-delays"]);
    assert!(read.iter().all(|record| record.partition == record.java_partition));
    assert_eq!(read.iter().map(|record| record.partition).collect::<BTreeSet<_>>().len(), 5);
    assert_eq!(last_values(&Vec::from_iter(read.into_iter().map(|record| record.line))), expected);
}

const USERS: usize = 20;

/// Copies each numbered event, and counts them by user. It counts them again behind a repartition
/// and behind a topic of its own, and sums up the table of counts.
fn start_counting(cluster: &Cluster, guarantee: Option<&str>) -> Feed {
    let guarantee = guarantee.map_or_else(String::new, |name| format!("guarantee: {name}"));
    cluster.create(&[("$events", 4)]);
    cluster.submit(&format!(
        "
application: $count
{guarantee}
commit_interval: 500ms
sources:
  events: {{stream: $events}}
pipelines:
  copies: {{from: events, to: $copies}}
  counts:
    from: events
    steps:
      - group_by_key
      - count: {{store: counts}}
    to: $counts
  moved: {{from: events, steps: [repartition: {{name: moved}}, group_by_key, count: {{store: moved}}]}}
  passed: {{from: events, steps: [through: $passed, group_by_key, count: {{store: passed}}]}}
  total:
    from: counts
    steps:
      - group_by: \"'all'\"
      - aggregate: {{store: total, fields: {{users: count(*), events: sum(value)}}}}
"
    ));
    cluster.await_settled("$count");
    let events = (0..).map(|number| json!({"key": format!("u{}", number % USERS), "value": number}).to_string());
    Feed::start(cluster.start("produce $events - --records"), events)
}

/// Waits for exact counts, and gives how many copies each event has.
fn await_counts(cluster: &Cluster, events: usize) -> BTreeMap<u64, usize> {
    let count = |user| ((format!("u{user}"), None), json!((user..events).step_by(USERS).count()));
    let expected: Table = (0..USERS.min(events)).map(count).collect();
    cluster.await_table("$counts", &expected);
    let total = Table::from([(("all".into(), None), json!({"users": expected.len(), "events": events}))]);
    for (store, expected) in [("counts", &expected), ("moved", &expected), ("passed", &expected), ("total", &total)] {
        let stored = || last_values(&cluster.run(&format!("query $count {store}")).records());
        eventually(&format!("the store `{store}` is exact"), stored, |stored| stored == expected);
    }
    let mut copies = BTreeMap::new();
    for record in cluster.consume("$copies") {
        *copies.entry(record["value"].as_u64().unwrap()).or_insert(0) += 1;
    }
    assert!(copies.keys().copied().eq(0..events as u64), "an event was lost or made up");
    copies
}

fn crash_under(guarantee: Option<&str>) -> BTreeMap<u64, usize> {
    let mut cluster = Cluster::on_kafka(2);
    let feed = start_counting(&cluster, guarantee);
    cluster.await_busy("$count", "w1");
    cluster.stop_worker("w1", libc::SIGKILL);
    cluster.await_settled("$count");
    // It comes back to stores that are behind.
    cluster.start_worker("w1");
    cluster.await_settled("$count");
    cluster.await_busy("$count", "w2");
    cluster.stop_worker("w2", libc::SIGKILL);
    cluster.await_settled("$count");
    await_counts(&cluster, feed.stop())
}

#[test]
fn by_default_nothing_is_repeated_after_crashes() {
    assert!(crash_under(None).values().all(|copies| *copies == 1));
}

#[test]
fn at_least_once_loses_nothing_and_keeps_state_exact_after_crashes() {
    assert!(!crash_under(Some("at_least_once")).is_empty());
}

#[test]
fn sigterm_and_drain_hand_over_without_repeating_a_record() {
    // No lease runs out within the test, and at-least-once would show any work that was done twice.
    let mut cluster = Cluster::with_lease(3, "10m");
    let feed = start_counting(&cluster, Some("at_least_once"));
    cluster.await_busy("$count", "w1");
    cluster.stop_worker("w1", libc::SIGTERM).ok();
    cluster.await_settled("$count");

    cluster.await_busy("$count", "w2");
    assert_eq!(cluster.run("drain w2 --json").json()["tasks"], 0);
    cluster.stop_worker("w2", libc::SIGINT).ok();
    cluster.await_settled("$count");

    // The last worker has nobody to hand over to, and still commits.
    cluster.await_busy("$count", "w3");
    cluster.stop_worker("w3", libc::SIGTERM).ok();
    cluster.start_worker("w3");
    assert!(await_counts(&cluster, feed.stop()).values().all(|copies| *copies == 1));
}
