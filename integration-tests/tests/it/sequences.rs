//! `deduplicate`, `sort`, `over`, `match` and a ranking on real Kafka, through a failover, a restore and an edit.

use serde_json::{Value, json};

use crate::diagnosis::await_cause;
use crate::harness::{Cluster, eventually, last_values};

const START: i64 = 1_700_000_000_000;
const PAYMENTS: i64 = 1200;

const TOPOLOGY: &str = r#"
application: $fraud
standbys: 1
sources: {payments: {stream: $payments}}
pipelines:
  unique:
    from: payments
    steps:
      - deduplicate: {store: seen, by: value.id, within: 1h}
      - select_key: value.card
      - sort: {store: ordered, grace: 5s}
  recent:
    from: unique
    steps:
      - group_by_key
      - over: {store: recent, range: 5m, value: [value.id, lag(value.amount), median(value.amount)]}
    to: $recent
  tests:
    from: unique
    steps:
      - group_by_key
      - match:
          store: tests
          pattern: small{2,} large
          define: {small: value.amount < 400, large: value.amount > 700}
          within: 20s
          value: "[len(small), large[1].id]"
    to: $tests
  top:
    from: unique
    steps:
      - group_by: value.amount % 200
      - count: {store: counts, window: {tumbling: 1m}}
      - map_values: {amount: key, n: value}
      - group_by: "'all'"
      - aggregate:
          store: top
          window: {calendar: day, zone: Europe/Berlin}
          fields: {top: "arg_max(value.amount, value.n, 3)"}
    to: $top
"#;

/// A third of the payments repeat an earlier one, and all are up to 2 s out of order. The last ones move time on.
fn payments() -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(8);
    let payment = |id: i64, timestamp: i64| {
        let value = json!({"id": id, "card": format!("c{}", id * id % 7), "amount": id * 7919 % 1000});
        json!({"topic": "$payments", "key": id.to_string(), "value": value, "timestamp": timestamp})
    };
    let ids = (0..PAYMENTS).map(|turn| if turn % 3 == 2 { turn - random.i64(1..3) } else { turn });
    let mut all = Vec::from_iter(ids.map(|id| payment(id, START + id * 500 + id % 2 * 1201)));
    all.extend((0..30).map(|key| payment(PAYMENTS + key, START + 1_000_000)));
    all
}

#[test]
fn results_are_those_of_one_task_whatever_becomes_of_the_workers() {
    let mut cluster = Cluster::with_lease(2, "2s");
    let payments = Vec::from_iter(payments().iter().map(|line| cluster.name(&line.to_string())));
    cluster.create(&[("$payments", 3)]);
    cluster.produce("$payments", &payments[..500]);
    cluster.submit(TOPOLOGY);
    cluster.await_settled("$fraud");
    eventually("most of the first payments have passed", || cluster.consume("$recent").len(), |count| *count > 300);
    await_cause(&cluster, "$fraud", "window_waiting", "`unique/sort` holds results");
    assert_eq!(cluster.run("query $fraud seen 3").records()[0]["timestamp"], START + 3 * 500 + 1201);
    assert!(!cluster.run("query $fraud ordered").records().is_empty());
    assert_eq!(cluster.run("query $fraud recent c1").records()[0]["value"].as_array().unwrap().len(), 3);

    cluster.stop_worker("w1", libc::SIGKILL);
    cluster.produce("$payments", &payments[500..800]);
    cluster.await_settled("$fraud");
    cluster.stop_worker("w2", libc::SIGKILL);
    cluster.start_worker("w3");
    cluster.await_settled("$fraud");
    cluster.submit(&TOPOLOGY.replace("within: 1h", "within: 2h"));
    cluster.produce("$payments", &payments[800..]);

    cluster.sandbox.write("all.jsonl", payments.join("\n"));
    let offline = cluster.sandbox.run("run topology.yaml --records all.jsonl").records();
    let of = |topic: &str| Vec::from_iter(offline.iter().filter(|it| it["topic"] == cluster.name(topic)).cloned());
    // The last payments' own results depend on whether the input ends.
    let shown = |records: Vec<Value>| {
        let earlier = records.into_iter().filter(|it| it["timestamp"].as_i64() < Some(START + 1_000_000));
        let mut all = Vec::from_iter(earlier.map(|it| format!("{} {} {}", it["key"], it["value"], it["timestamp"])));
        all.sort();
        all
    };
    let expected = shown(of("$recent"));
    assert_eq!(expected.len() as i64, PAYMENTS / 3 * 2);
    eventually("each payment has its figures", || shown(cluster.consume("$recent")), |found| *found == expected);
    let expected = shown(of("$tests"));
    assert!(expected.len() > 10, "{expected:?}");
    eventually("each match is there once", || shown(cluster.consume("$tests")), |found| *found == expected);
    cluster.await_table("$top", &last_values(&of("$top")));
}
