//! Event time under real-world input, on real Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rillway_record::time;
use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, Table, eventually, example, expected_table, last_values};

const DAY: i64 = 86_400_000;

/// As record lines, with keys that spread them over all partitions.
fn flights() -> Vec<String> {
    let text = std::fs::read_to_string(example("data/flights.csv")).unwrap();
    let mut rows = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let names = rows.next().unwrap();
    let cell =
        |text: &str| if text == "NA" { Value::Null } else { text.parse::<i64>().map_or(json!(text), Value::from) };
    let line = |(index, row): (usize, Vec<&str>)| {
        let value: Value = names.iter().zip(row).map(|(name, text)| (*name, cell(text))).collect();
        json!({"key": index.to_string(), "value": value, "timestamp": time::now()}).to_string()
    };
    rows.enumerate().map(line).collect()
}

#[test]
fn daily_departures_are_exact_with_one_worker_slowed_and_another_killed() {
    let mut cluster = Cluster::with_lease(3, "30s");
    cluster.create(&[("$flights", 6)]);
    // Flights trickle in all the time, and days of them at once when `rush_to` says so.
    let (flights, sent, rush_to) = (flights(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (total, position, goal) = (flights.len(), sent.clone(), rush_to.clone());
    let lines = std::iter::from_fn(move || {
        let from = Some(position.load(SeqCst)).filter(|from| *from < total)?;
        let to = goal.load(SeqCst).clamp(from + 1, total);
        position.store(to, SeqCst);
        Some(flights[from..to].join("\n"))
    });
    let rush = |count: usize| {
        let goal = total.min(sent.load(SeqCst) + count);
        rush_to.store(goal, SeqCst);
        eventually("the flights are on their way", || sent.load(SeqCst), |sent| *sent >= goal);
    };
    let feed = Feed::start(cluster.start("produce $flights - --records"), lines);
    let file = std::fs::read_to_string(example("daily-departures.yaml")).unwrap();
    cluster.submit(&file.replace(": daily-departures", ": $daily").replace("stream: flights", "stream: $flights"));
    cluster.await_settled("$daily");
    rush(3000);
    eventually("the first days are out", || cluster.consume("$daily").len(), |count| *count > 0);

    let incarnation = |cluster: &Cluster| {
        let status = cluster.run("status --json").json();
        let slowed = status["workers"].as_array().unwrap().iter().find(|worker| worker["id"] == "w2");
        slowed.expect("it is in the cluster")["incarnation"].to_string()
    };
    let before = incarnation(&cluster);
    cluster.await_busy("$daily", "w2");
    cluster.worker("w2").signal(libc::SIGSTOP);
    rush(5000);
    cluster.await_busy("$daily", "w3");
    cluster.stop_worker("w3", libc::SIGKILL);
    rush(5000);
    cluster.await_busy("$daily", "w1");
    assert!(sent.load(SeqCst) < total, "the faults came after the last flight");
    cluster.worker("w2").signal(libc::SIGCONT);
    rush(total);
    // The feed drops its lines, and their share of the counter, only once it has written the last one.
    eventually("the feed has run dry", || Arc::strong_count(&sent), |holders| *holders == 1);
    feed.stop();

    // The last flight leaves on the last window's day, and the grace is a day.
    let mut closed = expected_table("daily-departures");
    let last_end = closed.keys().map(|(_, window)| window.unwrap().1).max().unwrap();
    closed.retain(|(_, window), _| window.unwrap().1 <= last_end - 2 * DAY);
    cluster.await_table("$daily", &closed);
    cluster.await_settled("$daily");
    cluster.await_status("$daily", "all is processed", |status| status["summary"]["lag"] == 0);
    let output = cluster.consume("$daily");
    assert_eq!((output.len(), last_values(&output)), (closed.len(), closed));
    assert_eq!(incarnation(&cluster), before, "the slowed worker kept its lease");
}

fn warnings(status: &Value) -> Vec<String> {
    let each = status["tasks"].as_array().unwrap().iter().flat_map(|task| task["figures"]["warnings"].as_array());
    each.flatten().map(|warning| warning.as_str().unwrap().to_owned()).collect()
}

#[test]
fn silence_closes_a_window_and_future_late_and_old_records_are_not_lost_quietly() {
    let mut cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 2)]);
    cluster.run("topics create $brief --retention 1h").ok();
    let produce = |cluster: &Cluster, records: &[(&str, i64)]| {
        let line =
            |(user, at): &(&str, i64)| json!({"key": "k", "value": {"user": user, "at": at}, "timestamp": time::now()});
        cluster.produce("$in", records.iter().map(line));
    };
    produce(&cluster, &[("a", 1000), ("b", time::now() + DAY), ("a", 2000)]);
    cluster.submit(
        "
application: $app
guarantee: exactly_once
close_after_silence: 1s
late_topic: $late
on_error: {dead_letter: $dead}
sources: {in: {stream: $in, timestamp: value.at}}
pipelines:
  p:
    from: in
    steps: [group_by: value.user, count: {store: counts, emit: final, window: {tumbling: 10s}}]
    to: [$out, $brief]",
    );
    let count = |start: i64, count: i64| (("a".to_owned(), Some((start, start + 10_000))), json!(count));
    cluster.await_table("$out", &Table::from([count(0, 2)]));
    produce(&cluster, &[("a", 3000), ("a", 15_000)]);
    cluster.await_table("$out", &Table::from([count(0, 2), count(10_000, 1)]));
    assert_eq!(cluster.consume("$out").len(), 2);

    let only = |topic: &str| {
        let read = || cluster.run(&format!("consume {topic} --value-format json")).records();
        let records = eventually("a record is set aside", read, |records| !records.is_empty());
        assert_eq!(records.len(), 1, "{records:?}");
        records[0].clone()
    };
    let (late, dead) = (only("$late"), only("$dead"));
    assert_eq!((&late["value"], &dead["value"]["user"]), (&json!({"user": "a", "at": 3000}), &json!("b")));
    assert!(late["headers"].to_string().contains("rillway.late.node"), "{late}");
    assert!(dead["headers"].to_string().contains("max_future"), "{dead}");

    // Rillway made `out`, and so made it keep everything.
    let found = warnings(&cluster.await_status("$app", "it warns", |status| !warnings(status).is_empty()));
    let expected = cluster.name("`$brief` have timestamps older than its retention of 1h");
    assert!(found.len() == 1 && found[0].contains(&expected), "{found:?}");
    assert!(cluster.worker("w1").logged(&expected).is_some());
}
