//! Input topics that change under an application.

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use rillway_log::Log;
use rillway_record::{Offset, Partition, TopicPartition};
use serde_json::{Value, json};

use super::{await_trouble, counting, counts, events, start_counting};
use crate::harness::{Cluster, brokers, eventually, last_values};

pub(super) fn widen(cluster: &Cluster, partitions: u32) {
    let admin: AdminClient<DefaultClientContext> =
        ClientConfig::new().set("bootstrap.servers", brokers()).create().unwrap();
    let (topic, options) = (cluster.name("$in"), AdminOptions::new());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admin.create_partitions([&NewPartitions::new(&topic, partitions as usize)], &options)).unwrap()[0]
        .as_ref()
        .unwrap();
    eventually(
        "the topic has grown",
        || cluster.log().topic_shape(&topic).unwrap().partitions,
        |count| *count == partitions,
    );
}

/// From 4 partitions to 6, some keys go to new partitions and some to other old ones.
const KEYS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

fn each_counted(times: u64) -> crate::harness::Table {
    counts(&KEYS.map(|key| (key, times)))
}

#[test]
fn keys_that_added_partitions_move_are_routed_to_their_state() {
    let cluster = Cluster::with_lease(1, "2s");
    cluster.create(&[("$in", 4)]);
    cluster.submit(&counting(""));
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_table("$out", &each_counted(1));

    widen(&cluster, 6);
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_table("$out", &each_counted(2));
    let firsts = cluster.consume("$out").into_iter().filter(|record| record["value"] == 1);
    assert_eq!(firsts.count(), KEYS.len(), "no key was counted from 1 again");
}

#[test]
fn a_reset_after_added_partitions_keeps_each_keys_newest_record() {
    let cluster = Cluster::with_lease(1, "2s");
    let rows = |timestamp: i64, value: fn(usize) -> Value| {
        (0..60).map(move |n| json!({"key": format!("k{n}"), "value": value(n), "timestamp": timestamp}))
    };
    let newer = || rows(2000, |n| if n % 3 == 0 { json!("newer") } else { Value::Null });
    let await_newer = || {
        cluster.await_status("$app", "all is read", |status| status["summary"]["lag"] == 0);
        let expected = last_values(&Vec::from_iter(newer()));
        eventually(
            "the rows are the newer ones",
            || last_values(&cluster.run("query $app rows").records()),
            |rows| *rows == expected,
        );
    };
    cluster.create(&[("$in", 2)]);
    cluster.produce("$in", rows(1000, |_| json!("older")));
    cluster.submit("{application: $app, sources: {rows: {table: $in}}}");
    widen(&cluster, 3);
    cluster.await_status("$app", "it takes up the partition", |status| status["summary"]["version"] == 2);
    cluster.produce("$in", newer());
    await_newer();
    cluster.run("reset $app --to earliest --yes").ok();
    await_newer();
}

#[test]
fn a_topic_that_comes_to_match_a_pattern_is_read_from_its_start() {
    let cluster = Cluster::dev("--lease 1s");
    cluster.create(&[("$in-east", 2)]);
    cluster.produce("$in-east", events("early"));
    cluster.submit(&counting("").replace("stream: $in", "stream: {pattern: '$in-.*'}, start: latest"));
    cluster.produce("$in-east", events("a b"));
    cluster.await_table("$out", &counts(&[("a", 1), ("b", 1)]));
    cluster.create(&[("$in-west", 3), ("$inner", 1)]);
    cluster.produce("$in-west", events("b c"));
    cluster.produce("$inner", events("d"));
    cluster.await_table("$out", &counts(&[("a", 1), ("b", 2), ("c", 1)]));
}

#[test]
fn added_partitions_are_taken_up_where_no_state_lies_by_them() {
    let cluster = Cluster::with_lease(1, "2s");
    cluster.create(&[("$in", 4)]);
    cluster.submit(&counting("select_key: key || '',"));
    cluster.submit("{application: $copy, sources: {events: {stream: $in}}, pipelines: {copy: {from: events, steps: [map_values: 1], to: $copies}}}");
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_table("$out", &each_counted(1));

    widen(&cluster, 6);
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_table("$out", &each_counted(2));
    eventually("all is copied", || cluster.consume("$copies").len(), |copies| *copies >= 2 * KEYS.len());
}

#[test]
fn input_that_was_deleted_unread_or_made_anew_waits_for_its_user() {
    let cluster = Cluster::with_lease(1, "2s");
    start_counting(&cluster, 1, "");
    cluster.run("pause $app").ok();
    let (log, topic) = (cluster.log(), cluster.name("$in"));
    // Another version starts its consumers afresh, so that none has fetched these ahead.
    cluster.produce("$in", events("b b c"));
    log.delete_before(&[(TopicPartition::new(topic.as_str(), Partition(0)), Offset(5))]).unwrap();
    cluster.try_submit(&counting("filter: 1 = 1,"), "--no-wait").ok();
    cluster.await_status("$app", "it is upgraded", |status| status["summary"]["version"] == 2);
    cluster.run("resume $app").ok();
    await_trouble(&cluster, "offset 3 is outside");
    assert!(cluster.run("skip $app").ok().stdout.contains("offsets 3 to 4"));
    cluster.await_table("$out", &counts(&[("a", 3), ("c", 1)]));

    log.delete_topic(&topic).unwrap();
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", events(&["d"; 9].join(" ")));
    await_trouble(&cluster, "deleted and created again");
    assert!(cluster.consume("$out").iter().all(|record| record["key"] != "d"));
    cluster.run("reset $app --to earliest --yes").ok();
    cluster.await_table("$out", &counts(&[("a", 3), ("c", 1), ("d", 9)]));
}

#[test]
fn a_rollback_takes_up_again_an_input_and_a_repartition_that_a_version_had_dropped() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1), ("$also", 1)]);
    let first = counting("repartition: {name: moved}, filter: true,").replace("stream: $in", "stream: [$also, $in]");
    let direct = counting("").replace("stream: $in", "stream: [$also, $in]");
    let mut total = 0;
    let mut count_one = || {
        total += 1;
        cluster.produce("$in", events("a"));
        cluster.await_table("$out", &counts(&[("a", total)]));
    };
    for version in [first, direct, counting("")] {
        cluster.submit(&version);
        count_one();
    }
    for version in [2, 1] {
        cluster.run(&format!("rollback $app --to {version}")).ok();
        count_one();
    }
}

#[test]
fn a_reset_creates_an_applications_first_internal_topic() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", events("a a"));
    let local = counting("").replace("store: counts", "store: counts, changelog: false");
    cluster.submit(&local.replace("stream: $in", "stream: {pattern: '$in.*'}"));
    cluster.await_table("$out", &counts(&[("a", 2)]));
    cluster.create(&[("$input", 3)]);
    cluster.produce("$input", events("a"));
    await_trouble(&cluster, "matches a pattern, but is not read");
    cluster.run("reset $app --to earliest --yes").ok();
    cluster.await_table("$out", &counts(&[("a", 3)]));
}
