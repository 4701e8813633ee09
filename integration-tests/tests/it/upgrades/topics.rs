//! Input topics that change under an application.

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use rillway_log::Log;
use rillway_record::{Offset, Partition, TopicPartition};

use super::{await_trouble, counting, counts, events, start_counting};
use crate::harness::{Cluster, brokers, eventually};

fn widen(cluster: &Cluster, partitions: u32) {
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
fn added_partitions_pause_state_that_lies_by_them_until_it_is_submitted_again() {
    let cluster = Cluster::with_lease(1, "2s");
    cluster.create(&[("$in", 4)]);
    cluster.submit(&counting(""));
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_table("$out", &each_counted(1));

    widen(&cluster, 6);
    cluster.produce("$in", events(&KEYS.join(" ")));
    cluster.await_status("$app", "it is paused", |status| status["summary"]["state"] == "paused");
    await_trouble(&cluster, "submit the topology again");
    cluster.run("resume $app").refused(&["has 6 partitions"]);
    cluster.submit(&counting(""));
    cluster.await_table("$out", &each_counted(2));
    let firsts = cluster.consume("$out").into_iter().filter(|record| record["value"] == 1);
    assert_eq!(firsts.count(), KEYS.len(), "no key was counted from 1 again");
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
