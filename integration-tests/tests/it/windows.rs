//! Each kind of window, after a repartition on real Kafka, against a naive recomputation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Cluster, JavaRecord, Table, last_values, read_with_java};

const START: i64 = 1_700_000_000_000;
const PARTITIONS: u32 = 4;

/// Each name, its window, what follows the window, and how Java reads its keys.
const KINDS: [(&str, &str, &str, &str); 8] = [
    ("tumbling", "tumbling: 10s", "", "10000"),
    ("hopping", "hopping: 10s, advance: 4s", "", "10000"),
    ("sliding", "sliding: 3s", "", "3000"),
    ("session", "session: 2s", "", "session"),
    ("tumbling-final", "tumbling: 10s", ", emit: final", "10000"),
    ("hopping-final", "hopping: 10s, advance: 4s", ", emit: final", "10000"),
    ("sliding-final", "sliding: 3s", ", emit: final", "3000"),
    ("session-final", "session: 2s", ", emit: final", "session"),
];

fn topology() -> String {
    let head = "
application: $windows
guarantee: exactly_once
sources:
  clicks: {stream: $clicks}
pipelines:
  by-user:
    from: clicks
    steps:
      - group_by: value.user
";
    KINDS.iter().fold(head.to_owned(), |text, (name, window, emit, _)| {
        text + &format!(
            "  {name}:
    from: by-user
    steps:
      - aggregate:
          {{store: {name}, window: {{{window}, grace: 5s}}{emit}, fields: {{clicks: count(*), total: sum(value.n)}}}}
    to: ${name}
"
        )
    })
}

/// The windows of one user's times, with inclusive ends.
fn windows(kind: &str, times: &BTreeSet<i64>) -> BTreeSet<(i64, i64)> {
    let hops = |advance: i64| {
        let starts = times.iter().flat_map(|time| (time - 9_999..=*time).filter(|start| start % advance == 0));
        starts.map(|start| (start, start + 9_999)).collect()
    };
    match kind {
        "tumbling" => hops(10_000),
        "hopping" => hops(4_000),
        "sliding" => times.iter().flat_map(|time| [(time - 3_000, *time), (time + 1, time + 3_001)]).collect(),
        _ => {
            let times = Vec::from_iter(times.iter().copied());
            times.chunk_by(|a, b| b - a <= 2_000).map(|session| (session[0], session[session.len() - 1])).collect()
        }
    }
}

fn recompute(kind: &str, clicks: &BTreeMap<String, Vec<(i64, i64)>>) -> Table {
    let mut table = Table::new();
    for (user, clicks) in clicks {
        for (start, last) in windows(kind, &clicks.iter().map(|(time, _)| *time).collect()) {
            let inside: Vec<i64> =
                clicks.iter().filter(|(time, _)| (start..=last).contains(time)).map(|(_, n)| *n).collect();
            let end = last + i64::from(matches!(kind, "tumbling" | "hopping"));
            if !inside.is_empty() {
                let value = json!({"clicks": inside.len(), "total": inside.iter().sum::<i64>()});
                table.insert((user.clone(), Some((start, end))), value);
            }
        }
    }
    table
}

#[test]
fn every_window_kind_gives_the_recomputed_result_and_java_decodes_its_keys() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut clicks, mut lines) = (BTreeMap::<String, Vec<_>>::new(), Vec::new());
    for index in 0..600 {
        // Out of order, but within the grace.
        let (user, time, n) =
            (format!("u{}", random.u8(..8)), START + index * 200 - random.i64(0..30) * 100, random.i64(1..100));
        lines.push(json!({"key": index.to_string(), "value": {"user": user, "n": n}, "timestamp": time}));
        clicks.entry(user).or_default().push((time, n));
    }
    // A last click, on every partition, closes all windows but its own.
    let last = START + 1_000_000;
    lines.extend(
        (0..40).map(|key| json!({"key": key.to_string(), "value": {"user": "last", "n": 0}, "timestamp": last})),
    );
    let closed = clicks.clone();
    clicks.insert("last".into(), vec![(last, 0); 40]);

    let cluster = Cluster::on_kafka(2);
    cluster.create(&[("$clicks", PARTITIONS), ("$scratch", PARTITIONS)]);
    cluster.produce("$clicks", lines);
    cluster.submit(&topology());
    cluster.await_settled("$windows");
    let expected = KINDS.map(|(name, ..)| match name.strip_suffix("-final") {
        Some(kind) => recompute(kind, &closed),
        None => recompute(name, &clicks),
    });
    for ((name, ..), expected) in KINDS.iter().zip(&expected) {
        cluster.await_table(&format!("${name}"), expected);
    }

    let topics = KINDS.map(|(name, _, _, keys)| format!("${name}:{keys}"));
    let read = read_with_java(&cluster, "$scratch", &topics.each_ref().map(String::as_str));
    assert!(read.iter().all(|record| record.partition == record.java_partition));
    for ((name, ..), expected) in KINDS.iter().zip(&expected) {
        let is_own = |record: &&JavaRecord| record.line["topic"] == cluster.name(&format!("${name}"));
        let lines: Vec<Value> = read.iter().filter(is_own).map(|record| record.line.clone()).collect();
        assert_eq!(last_values(&lines), *expected, "{name}, as Java reads it");
        assert!(!name.ends_with("-final") || lines.len() == expected.len(), "{name} has a window twice");
    }
}
