//! Another partition count for stores, whose rows move there without the input's history.

use rillway_log::Log;
use rillway_record::{Partition, TopicPartition};
use serde_json::json;

use super::{await_no_leftovers, await_same_records, counting, sale};
use crate::harness::{Cluster, eventually, last_values};

/// Each gives a stream whose records depend on all that its store holds. `STORE` stands for the store's option.
const STREAMS: [(&str, &str); 10] = [
    (
        "distinct",
        "group_by: value.shop, aggregate: {STORE, fields: {n: count(DISTINCT value.n), mid: median(value.n)}}, to_stream",
    ),
    ("expiring", "group_by: value.n // 3 % 200, count: {STORE, ttl: 1s}, to_stream"),
    ("finals", "group_by: value.item, count: {STORE, window: {tumbling: 2s}, emit: final}"),
    ("sessions", "group_by: value.n // 20, count: {STORE, window: {session: 2s}, emit: final}"),
    (
        "held",
        "group_by: value.item, count: {store: counted, window: {tumbling: 2s}}, suppress: {STORE, until: window_closes}",
    ),
    ("unseen", "deduplicate: {STORE, by: value.item, within: 3s}"),
    ("sorted", "select_key: value.item, sort: {STORE, grace: 2s}"),
    ("recent", "group_by: value.item, over: {STORE, range: 2s, value: {n: value.n, sum: sum(value.price)}}"),
    (
        "matches",
        "group_by: value.item, match: {STORE, pattern: 'low high', define: {high: value.price > 7}, within: 2s, value: 'low[1].n'}",
    ),
    (
        "pairs",
        "select_key: value.n // 150, filter: value.n % 50 = 0, join: {with: cheap, type: outer, STORE, window: {before: 1s, after: 1s}, value: [left.n, right.n]}",
    ),
];

const TABLES: [(&str, &str); 3] = [
    ("latest", "select_key: value.item, to_table: {STORE, versioned: 1h}"),
    ("limited", "group_by: value.item, count: {STORE, max_entries: 1000}"),
    (
        "named",
        "select_key: value.item, to_table: {store: sold}, join: {with: shops, foreign_key: value.shop, STORE, value: [left.n, right]}",
    ),
];

fn every_kind(name: &str, partitions: u32) -> String {
    let pipeline = |(store, steps): &(&str, &str)| {
        let steps = steps.replace("STORE", &format!("store: {store}"));
        format!("  {store}: {{from: sales, steps: [{steps}], to: {name}-{store}}}\n")
    };
    format!(
        "
application: {name}
cache: 0
internal_topics: {{partitions: {partitions}}}
sources: {{sales: {{stream: $in}}}}
pipelines:
  cheap: {{from: sales, steps: [select_key: value.n // 150, filter: value.n % 170 = 0]}}
  shops: {{from: sales, steps: [group_by: value.shop, count: {{store: shops}}]}}
{}",
        STREAMS.iter().chain(&TABLES).map(pipeline).collect::<String>()
    )
}

#[test]
fn every_kind_of_store_goes_on_in_another_number_of_partitions() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", (0..520).map(sale));
    cluster.submit(&every_kind("$app", 2));
    cluster.await_status("$app", "all is read", |status| status["summary"]["lag"] == 0);
    cluster.sandbox.write("topology.yaml", cluster.name(&every_kind("$app", 3)));
    let plan = cluster.run("plan topology.yaml --json").json();
    assert!(plan["stores"].as_array().unwrap().iter().all(|store| store["verdict"] == "kept"), "{plan}");
    cluster.run("submit topology.yaml").ok();
    cluster.produce("$in", (520..1000).map(sale));

    cluster.submit(&every_kind("$fresh", 1));
    for (store, _) in STREAMS {
        await_same_records(&cluster, &format!("$app-{store}"), &format!("$fresh-{store}"));
    }
    for (store, _) in TABLES {
        let rows =
            || ["$app", "$fresh"].map(|name| last_values(&cluster.run(&format!("query {name} {store}")).records()));
        eventually(&format!("{store} is alike"), rows, |[own, fresh]| own == fresh && own.len() == 31);
    }
    assert_eq!(cluster.log().topics().unwrap()[&cluster.name("$app.v2.finals.changelog")], 3);
    await_no_leftovers(&cluster);
}

#[test]
fn a_store_outgrows_its_input_without_its_history_and_is_adopted_afterwards() {
    let mut cluster = Cluster::on_kafka(1);
    let counting = |option: &str| super::counting("").replace("store: counts", &format!("store: counts{option}"));
    let each = |count: u64| (0..40).map(|key| ((format!("k{key}"), None), json!(count))).collect();
    let feed =
        |cluster: &Cluster| cluster.produce("$in", (0..40).map(|key| json!({"key": format!("k{key}"), "value": 1})));
    cluster.create(&[("$in", 2)]);
    feed(&cluster);
    cluster.submit(&counting(""));
    cluster.await_table("$out", &each(1));
    let (log, places) = (cluster.log(), [0, 1].map(|at| TopicPartition::new(cluster.name("$in"), Partition(at))));
    let ends = log.bounds(&places).unwrap().into_iter().map(|bounds| bounds.end);
    log.delete_before(&Vec::from_iter(places.into_iter().zip(ends))).unwrap();

    let wider = counting(", repartition: {partitions: 5}");
    cluster.submit(&wider);
    feed(&cluster);
    cluster.await_table("$out", &each(2));
    assert_eq!(cluster.run("query $app counts k7").records()[0]["value"], 2);
    await_no_leftovers(&cluster);

    cluster.stop_worker("w1", libc::SIGTERM);
    std::fs::remove_dir_all(cluster.sandbox.path("coordinator")).unwrap();
    cluster.restart_coordinator(libc::SIGKILL);
    cluster.start_worker("w2");
    cluster.try_submit(&wider, "--adopt").ok();
    feed(&cluster);
    cluster.await_table("$out", &each(3));
}

#[test]
fn joins_outgrow_the_tables_that_they_read_in_place() {
    let file = |name: &str, option: &str| {
        format!(
            "
application: {name}
sources:
  sales: {{stream: $in}}
  tills: {{table: $tills, versioned: 1000d}}
  shops: {{table: $shops}}
  towns: {{table: $towns}}
  items: {{table: $items}}
  makers: {{table: $makers}}
pipelines:
  sold: {{from: sales, steps: [join: {{with: tills, store: sold, {option} value: [left.n, right]}}], to: {name}-sold}}
  placed: {{from: shops, steps: [join: {{with: towns, store: placed, {option} value: [left, right]}}], to: {name}-placed}}
  made:
    from: items
    steps: [join: {{with: makers, foreign_key: value.to, store: made, {option} value: [left, right]}}]
    to: {name}-made
"
        )
    };
    let mut cluster = Cluster::on_kafka(1);
    let tables = ["$tills", "$shops", "$towns", "$items", "$makers"];
    cluster.create(&tables.map(|topic| (topic, 2)));
    cluster.create(&[("$in", 2)]);
    let fill = |cluster: &Cluster, topic: &str, round: u64, step: usize| {
        let row = |n: u64| {
            let value = (n != 4 + round).then(|| json!({"round": round, "to": format!("till-{}", (n + round) % 13)}));
            json!({"key": format!("till-{n}"), "value": value, "timestamp": 1_700_000_000_000 + round})
        };
        cluster.produce(topic, (0..13).step_by(step).map(row));
    };
    tables.iter().for_each(|topic| fill(&cluster, topic, 0, 1));
    cluster.submit(&file("$app", ""));
    eventually("the tables are joined", || last_values(&cluster.consume("$app-made")).len(), |rows| *rows == 12);
    cluster.submit(&file("$app", "repartition: {partitions: 5},"));
    await_no_leftovers(&cluster);

    // The copies must be in their changelogs too.
    cluster.stop_worker("w1", libc::SIGTERM);
    cluster.start_worker("w2");
    cluster.produce("$in", (0..100).map(sale));
    fill(&cluster, "$towns", 1, 1);
    fill(&cluster, "$makers", 1, 2);
    fill(&cluster, "$items", 2, 3);
    cluster.submit(&file("$fresh", ""));
    await_same_records(&cluster, "$app-sold", "$fresh-sold");
    for store in ["placed", "made"] {
        let rows = || ["$app", "$fresh"].map(|name| last_values(&cluster.consume(&format!("{name}-{store}"))));
        eventually(&format!("{store} is alike"), rows, |[own, fresh]| own == fresh && own.len() > 10);
    }
}

#[test]
fn a_window_that_has_closed_in_one_partition_stays_closed() {
    let file = |partitions: u32| {
        let options = format!("window: {{tumbling: 10s, grace: 0s}}, repartition: {{partitions: {partitions}}}");
        counting("").replace("store: counts", &format!("store: counts, {options}"))
    };
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    let produce = |keys: &str, time: i64| {
        let record = |key| json!({"key": key, "value": 1, "timestamp": 1_700_000_000_000 + time});
        cluster.produce("$in", keys.split(' ').map(record));
    };
    let await_rows =
        |rows| eventually("it has its rows", || last_values(&cluster.consume("$out")), |it| it.len() == rows);
    produce("a a a b c d e f", 0);
    produce("a", 55_000);
    cluster.submit(&file(2));
    await_rows(7);
    cluster.submit(&file(3));
    produce("a", 0);
    produce("a", 65_000);
    let rows = await_rows(8).into_iter().filter(|((key, _), _)| key == "a");
    assert_eq!(Vec::from_iter(rows.map(|(_, count)| count)), [3, 1, 1]);
}
