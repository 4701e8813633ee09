//! `submit --rebuild`: the new version's stores are computed beside the running one.

use rillway_log::Log;
use rillway_record::{Offset, Partition, TopicPartition};
use serde_json::json;

use super::{await_no_leftovers, await_same_records, counting, counts, events, sell, start_counting};
use crate::harness::{Cluster, eventually, last_values};

/// Three tables, a stream that is behind a repartition, and final windows.
fn shop(name: &str, fields: &str, items: &str) -> String {
    format!(
        "
application: {name}
sources: {{sales: {{stream: $in}}}}
pipelines:
  shops: {{from: sales, steps: [group_by: value.shop, aggregate: {{store: shops, fields: {{{fields}}}}}], to: {name}-shops}}
  items: {{from: sales, steps: [filter: {items}, group_by: {{shop: value.shop, item: value.item}}, count: {{store: items}}], to: {name}-items}}
  first: {{from: sales, steps: [filter: value.n < 50, group_by_key, count: {{store: first}}], to: {name}-first}}
  copies: {{from: sales, steps: [select_key: value.item, repartition: {{name: by-item}}], to: {name}-copies}}
  finals:
    from: sales
    steps: [group_by: value.shop, count: {{store: finals, window: {{tumbling: 100ms}}, emit: final}}]
    to: {name}-finals
"
    )
}

#[test]
fn a_rebuild_under_load_ends_as_a_fresh_run_would_and_repeats_no_stream_output() {
    let cluster = Cluster::on_kafka(2);
    let feed = sell(&cluster, 2000);
    cluster.submit(&shop("$app", "sales: count(*)", "value.price >= 0"));
    cluster.await_busy("$app", "w1");

    let edited = |name| shop(name, "sales: count(*), total: sum(value.price)", "value.item <> 'item-3'");
    cluster.try_submit(&edited("$app"), "").refused(&["`shops` is incompatible", "--rebuild"]);
    let plan = cluster.run("plan topology.yaml --rebuild").ok().stdout;
    assert!(plan.contains("the rebuild reads its"), "{plan}");
    cluster.try_submit(&edited("$app"), "--rebuild").ok();
    // An edit takes over whatever rows are still to be published.
    cluster.submit(&format!("{}cache: 1MiB", edited("$app")));
    cluster.await_busy("$app", "w1");
    let sold = 2000 + feed.stop();

    cluster.submit(&edited("$fresh"));
    let sales = || last_values(&cluster.consume("$fresh-shops")).values().map(|it| it["sales"].as_u64().unwrap()).sum();
    eventually("the fresh run has counted all", sales, |sales: &u64| *sales == sold as u64);
    await_same_records(&cluster, "$app-copies", "$fresh-copies");
    await_same_records(&cluster, "$app-finals", "$fresh-finals");
    for table in ["shops", "items", "first"] {
        let rows = || ["$app", "$fresh"].map(|name| cluster.run(&format!("query {name} {table}")).ok().stdout);
        let [rows, _] = eventually("the stores are alike", rows, |[own, fresh]| own == fresh);
        assert!(!rows.is_empty());
        cluster.await_table(&format!("$app-{table}"), &last_values(&cluster.consume(&format!("$fresh-{table}"))));
    }
    let items = cluster.consume("$app-items");
    let deleted: Vec<_> = items.iter().filter(|it| it["value"].is_null()).map(|it| it["key"].to_string()).collect();
    assert!(deleted.len() == 7 && deleted.iter().all(|key| key.contains("item-3")), "{deleted:?}");
    let first = cluster.consume("$app-first");
    let is_repeat =
        |at: usize| first[..at].iter().any(|it| (&it["key"], &it["value"]) == (&first[at]["key"], &first[at]["value"]));
    assert!(!(0..first.len()).any(is_repeat), "rows that had not changed were written again: {first:?}");
    await_no_leftovers(&cluster);
}

#[test]
fn a_rebuild_needs_consent_for_lost_input_and_can_be_withdrawn_or_helped_past_a_bad_record() {
    let cluster = Cluster::on_kafka(1);
    start_counting(&cluster, 1, "");
    cluster.produce("$in", [json!({"key": "b", "value": {"n": "one"}})].into_iter().chain(events("a")));
    cluster.await_table("$out", &counts(&[("a", 4), ("b", 1)]));
    cluster.log().delete_before(&[(TopicPartition::new(cluster.name("$in"), Partition(0)), Offset(2))]).unwrap();

    let edited = counting("filter: value.n > 0,");
    cluster.try_submit(&edited, "--rebuild").refused(&["has lost the offsets 0 to 1", "--partial-history"]);
    let await_stuck = || {
        cluster.try_submit(&edited, "--rebuild --partial-history --no-wait").ok();
        let status = || cluster.run("status $app").ok().stdout;
        eventually("status tells of the record", status, |it| {
            it.contains("is rebuilding, ") && it.contains("% done") && it.contains("offset 3")
        });
    };
    await_stuck();
    assert_eq!(last_values(&cluster.run("query $app counts").records()), counts(&[("a", 4), ("b", 1)]));
    cluster.try_submit(&counting("map_values: value,"), "").refused(&["withdraw it"]);
    let written = cluster.consume("$out");
    cluster.submit(&counting(""));
    await_no_leftovers(&cluster);
    assert_eq!(cluster.consume("$out"), written);

    await_stuck();
    cluster.run("skip $app").ok();
    cluster.await_table("$out", &counts(&[("a", 2)]));
    assert_eq!(cluster.run("status $app --json").json()["summary"]["version"], 3);
}

#[test]
fn a_reshard_waits_for_the_rows_of_a_rebuild_and_for_a_new_leader_to_hear_of_them() {
    let file = |least: u32, partitions: u32| {
        let count = format!("count: {{store: counts, repartition: {{partitions: {partitions}}}}}");
        counting(&format!("filter: value.n > {least},")).replace("count: {store: counts}", &count)
    };
    let mut cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", events("a a a").into_iter().chain([json!({"key": "b", "value": {"n": 2}})]));
    cluster.submit(&file(0, 2));
    cluster.await_table("$out", &counts(&[("a", 3), ("b", 1)]));

    // A version leaves its first second to the input.
    cluster.try_submit(&file(1, 2), "--rebuild").ok();
    cluster.submit(&file(1, 3));
    cluster.await_table("$out", &counts(&[("b", 1)]));

    cluster.try_submit(&file(0, 3), "--rebuild").ok();
    cluster.await_table("$out", &counts(&[("a", 3), ("b", 1)]));
    cluster.restart_coordinator(libc::SIGKILL);
    cluster.submit(&file(0, 2));
    cluster.produce("$in", events("a"));
    cluster.await_table("$out", &counts(&[("a", 4), ("b", 1)]));
}

#[test]
fn each_final_window_is_written_once_though_the_versions_place_keys_otherwise() {
    let file = |options: &str| {
        let step = format!("count: {{store: counts, window: {{tumbling: 10s, grace: 0s}}, emit: final{options}}}");
        counting("").replace("count: {store: counts}", &step)
    };
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 2)]);
    let produce = |keys: &str, time: i64| {
        let record = |key| json!({"key": key, "value": 1, "timestamp": 1_700_000_000_000 + time});
        cluster.produce("$in", keys.split(' ').map(record));
    };
    produce("a b c d e f", 0);
    produce("a", 3_000_000);
    cluster.submit(&file(""));
    eventually("one partition has closed its windows", || cluster.consume("$out").len(), |count| *count > 0);
    cluster.try_submit(&file("").replace("grace: 0s", "grace: 1m"), "--rebuild").refused(&["for another time"]);
    cluster.try_submit(&file("").replace("10s", "5s"), "--rebuild").refused(&["other results", "rename the store"]);

    cluster.try_submit(&file(", repartition: {partitions: 3}"), "--rebuild --no-wait").ok();
    let events = || cluster.run("events").ok().stdout;
    eventually("the swap is put off", events, |it| it.contains("that the other still holds back"));
    produce("a b c d e f", 9_000_000);
    cluster.await_status("$app", "the rebuild runs", |status| status["summary"]["version"] == 2);
    produce("a b c d e f", 20_000_000);
    let written = eventually("all are closed", || cluster.consume("$out"), |records| records.len() >= 13);
    assert_eq!((written.len(), last_values(&written).len()), (13, 13));
}
