//! Each kind of join, on real Kafka with two workers, against a naive recomputation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Cluster, Table, eventually};

const START: i64 = 1_700_000_000_000;

struct Row {
    key: String,
    value: Value,
    time: i64,
}

/// In time order. Sides with different `phase` never share a timestamp.
fn rows(seed: u64, phase: i64, keys: u8, tombstones: bool) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(seed);
    let row = |index: i64| {
        let value = json!({"id": format!("{phase}-{index}"), "other": format!("k{}", random.u8(..50))});
        let value = if tombstones && random.u8(..4) == 0 { Value::Null } else { value };
        Row { key: format!("k{}", random.u8(..keys)), value, time: START + index * 200 + phase }
    };
    (0..300).map(row).collect()
}

fn produce(cluster: &Cluster, topic: &str, rows: &[Row]) {
    cluster.produce(topic, rows.iter().map(|row| json!({"key": row.key, "value": row.value, "timestamp": row.time})));
}

fn table_at(rows: &[Row], time: i64) -> BTreeMap<&str, &Value> {
    let last: BTreeMap<_, _> = rows.iter().filter(|row| row.time <= time).map(|row| (&*row.key, &row.value)).collect();
    last.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// What a join of this type makes of the two sides, if anything.
fn joined(kind: &str, left: Option<&Value>, right: Option<&Value>) -> Option<Value> {
    let kept = match kind {
        "inner" => left.is_some() && right.is_some(),
        "left" => left.is_some(),
        _ => left.is_some() || right.is_some(),
    };
    kept.then(|| json!({"left": left.map(|value| &value["id"]), "right": right.map(|value| &value["id"])}))
}

/// One pipeline from `left` for each name and its join's settings, into a topic of that name.
fn submit(cluster: &Cluster, sources: &str, joins: &[(String, String)]) {
    let head = format!("application: $joins\nguarantee: exactly_once\nsources: {sources}\npipelines:\n");
    cluster.submit(&joins.iter().fold(head, |text, (name, join)| {
        let step = format!("join: {{{join}, value: {{left: left.id, right: right.id}}}}");
        text + &format!("  {name}:\n    from: l\n    steps:\n      - {step}\n    to: ${name}\n")
    }));
    cluster.await_settled("$joins");
}

/// The topic comes to hold exactly these keys and values, each as often, in any order.
#[track_caller]
fn await_stream(cluster: &Cluster, name: &str, expected: impl Iterator<Item = (String, Value)>) {
    let expected: Vec<String> = expected.map(|(key, value)| json!([key, value]).to_string()).collect();
    assert!(expected.len() > 50, "{name} would test little");
    let difference = || {
        let mut surplus = BTreeMap::<String, i64>::new();
        for record in cluster.consume(&format!("${name}")).iter().filter(|record| record["value"]["left"] != "last") {
            *surplus.entry(json!([record["key"], record["value"]]).to_string()).or_default() += 1;
        }
        expected.iter().for_each(|record| *surplus.entry(record.clone()).or_default() -= 1);
        surplus.into_iter().filter(|(_, count)| *count != 0).take(5).collect::<Vec<_>>()
    };
    eventually(&format!("{name} holds the expected records"), difference, Vec::is_empty);
}

#[test]
fn two_streams_with_unequal_partition_counts() {
    let (left, right) = (rows(1, 0, 30, false), rows(2, 1, 30, false));
    let cluster = Cluster::on_kafka(2);
    cluster.create(&[("$l", 4), ("$r", 3)]);
    // Last records on every partition release the unmatched ones, and match only each other.
    let last = |key| Row { key: format!("last{key}"), value: json!({"id": "last"}), time: START + 1_000_000 };
    for (topic, rows) in [("$l", &left), ("$r", &right)] {
        produce(&cluster, topic, rows);
        produce(&cluster, topic, &Vec::from_iter((0..40).map(last)));
    }
    let kinds = ["inner", "left", "outer"];
    let join = |kind| format!("with: r, type: {kind}, store: {kind}, window: {{before: 2s, after: 3s, grace: 1s}}");
    submit(&cluster, "{l: {stream: $l}, r: {stream: $r}}", &kinds.map(|kind| (format!("{kind}-join"), join(kind))));

    let meet = |l: &Row, r: &Row| l.key == r.key && (l.time - 2_000..=l.time + 3_000).contains(&r.time);
    let mut pairs = Vec::new();
    for l in &left {
        pairs.extend(right.iter().filter(|r| meet(l, r)).map(|r| (&l.key, Some(&l.value), Some(&r.value))));
    }
    pairs.extend(left.iter().filter(|l| !right.iter().any(|r| meet(l, r))).map(|l| (&l.key, Some(&l.value), None)));
    pairs.extend(right.iter().filter(|r| !left.iter().any(|l| meet(l, r))).map(|r| (&r.key, None, Some(&r.value))));
    for kind in kinds {
        let results = pairs.iter().filter_map(|(key, l, r)| Some((key.to_string(), joined(kind, *l, *r)?)));
        await_stream(&cluster, &format!("{kind}-join"), results);
    }
}

#[test]
fn a_stream_with_a_table_a_versioned_table_and_a_global_table() {
    let (mut stream, table) = (rows(3, 0, 30, false), rows(4, 1, 30, true));
    // Some records come late, which tells a versioned table from a plain one.
    stream.iter_mut().skip(50).step_by(5).for_each(|row| row.time -= 8_000);
    let cluster = Cluster::on_kafka(2);
    cluster.create(&[("$l", 4), ("$plain", 4), ("$versioned", 4), ("$global", 3)]);
    produce(&cluster, "$l", &stream);
    ["$plain", "$versioned", "$global"].iter().for_each(|topic| produce(&cluster, topic, &table));
    let sources = "{l: {stream: $l}, plain: {table: $plain}, versioned: {table: $versioned, versioned: 1h}, \
                   global: {global_table: $global}}";
    let cases = ["plain", "versioned", "global"].map(|with| [(with, "inner"), (with, "left")]).concat();
    let join = |(with, kind): &(&str, &str)| {
        let foreign_key = if *with == "global" { ", foreign_key: value.other" } else { "" };
        (format!("{with}-{kind}"), format!("with: {with}, type: {kind}{foreign_key}"))
    };
    submit(&cluster, sources, &Vec::from_iter(cases.iter().map(join)));

    for (with, kind) in cases {
        let mut task_times = BTreeMap::new();
        let results = stream.iter().filter_map(|row| {
            let task_time = task_times.entry(rillway_record::partition_for(row.key.as_bytes(), 4)).or_insert(0);
            *task_time = row.time.max(*task_time);
            let (key, time) = match with {
                "plain" => (&*row.key, *task_time),
                "versioned" => (&*row.key, row.time),
                _ => (row.value["other"].as_str().unwrap(), i64::MAX),
            };
            Some((row.key.clone(), joined(kind, Some(&row.value), table_at(&table, time).get(key).copied())?))
        });
        await_stream(&cluster, &format!("{with}-{kind}"), results);
    }
}

#[test]
fn two_tables_by_key_and_by_foreign_key() {
    let (left, right) = (rows(5, 0, 60, true), rows(6, 1, 45, true));
    let cluster = Cluster::on_kafka(2);
    cluster.create(&[("$l", 4), ("$r", 3)]);
    let cases = [("key", "inner"), ("key", "left"), ("key", "outer"), ("foreign", "inner"), ("foreign", "left")];
    let join = |(by, kind)| {
        let foreign_key = if by == "foreign" { ", foreign_key: value.other" } else { "" };
        (format!("{by}-{kind}"), format!("with: r, type: {kind}, store: {by}-{kind}{foreign_key}"))
    };
    submit(&cluster, "{l: {table: $l}, r: {table: $r}}", &cases.map(join));

    // The second half changes and deletes rows whose results are already out.
    for half in [0..150, 150..300] {
        produce(&cluster, "$l", &left[half.clone()]);
        produce(&cluster, "$r", &right[half.clone()]);
        let (left, right) = (table_at(&left[..half.end], i64::MAX), table_at(&right[..half.end], i64::MAX));
        for (by, kind) in cases {
            let row = |key: &str| {
                let l = left.get(key).copied();
                let other = if by == "foreign" { l?["other"].as_str()? } else { key };
                Some(((key.to_owned(), None), joined(kind, l, right.get(other).copied())?))
            };
            let keys: BTreeSet<&str> = left.keys().chain(right.keys()).copied().collect();
            let expected: Table = keys.into_iter().filter_map(row).collect();
            assert!(expected.len() > 10, "{by}-{kind} would test little");
            cluster.await_table(&format!("${by}-{kind}"), &expected);
        }
    }
}
