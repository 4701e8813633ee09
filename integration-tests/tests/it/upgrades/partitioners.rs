//! Inputs that another partitioner than Java's has written.

use std::time::Duration;

use rillway_log::{Cleanup, Committed, Log, ProducerOptions, TopicSettings, TopicSpec, Transaction};
use rillway_record::{Offset, Outbox, Partition, Partitioner, RawRecord, Route, TopicPartition, key, time};
use rillway_state::{Row, Space};
use serde_json::{Value, json};

use super::{counting, counts, events};
use crate::harness::{Cluster, eventually};

const PARTITIONS: u32 = 3;
const KEYS: [&str; 8] = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"];

/// Where librdkafka's default partitioner puts the key.
fn by_crc32(key: &[u8]) -> Route {
    let mut partitions = (0..PARTITIONS).map(Partition);
    Route::To(partitions.find(|partition| Partitioner::Crc32.allows(key, *partition, PARTITIONS)).unwrap())
}

fn write(cluster: &Cluster, topic: &str, records: impl IntoIterator<Item = (Route, Vec<u8>, Vec<u8>)>) {
    let (topic, mut outbox) = (cluster.name(topic).into(), Outbox::default());
    for (route, key, value) in records {
        outbox.push(&topic, route, RawRecord::new(Some(&key), Some(&value), time::now()));
    }
    let options = ProducerOptions { name: "other".into(), transaction: None, buffer_bytes: 1 << 20 };
    let mut producer = cluster.log().producer(options).unwrap();
    producer.send(&outbox).and_then(|()| producer.flush()).unwrap();
}

fn send_as_librdkafka(cluster: &Cluster) {
    write(cluster, "$in", KEYS.map(|key| (by_crc32(key.as_bytes()), key.into(), "{}".into())));
}

fn send_as_java(cluster: &Cluster) {
    cluster.produce("$in", events(&KEYS.join(" ")));
}

#[track_caller]
fn await_counts(cluster: &Cluster, count: u64) {
    cluster.await_table("$out", &counts(&KEYS.map(|key| (key, count))));
}

fn layout(cluster: &Cluster) -> Value {
    cluster.run("status $app --json").json()["layout"].take()
}

#[test]
fn a_join_is_right_from_its_first_record() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$seats", PARTITIONS), ("$scans", PARTITIONS)]);
    let tickets = || (0..40_i64).map(|ticket| (ticket.to_be_bytes().to_vec(), ticket.to_string().into_bytes()));
    write(&cluster, "$seats", tickets().map(|(key, seat)| (by_crc32(&key), key, seat)));
    write(&cluster, "$scans", tickets().map(|(key, seat)| (Route::by_key(Some(&key), 0), key, seat)));
    cluster.submit(
        "application: $app
sources: {scans: {stream: $scans, key_format: long}, seats: {table: $seats, key_format: long}}
pipelines: {admitted: {from: scans, steps: [join: {with: seats, type: left, value: left = right}], to: $out}}",
    );
    let admitted = eventually("every scan is joined", || cluster.consume("$out"), |found| found.len() == 40);
    assert!(admitted.iter().all(|record| record["value"] == true), "{admitted:?}");
    let status = cluster.run("status $app --json").json();
    assert_eq!(status["summary"]["version"], 1);
    let repartitions = status["layout"]["topics"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let repartitions = Vec::from_iter(repartitions.filter(|name| name.ends_with(".repartition")));
    assert_eq!(repartitions, [cluster.name("$app.seats.repartition")], "the scans stay where they are");
}

#[test]
fn the_first_misplaced_key_brings_a_repartition_that_no_later_version_forgets() {
    let mut cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", PARTITIONS)]);
    cluster.submit(&counting(""));
    send_as_java(&cluster);
    await_counts(&cluster, 1);
    send_as_librdkafka(&cluster);
    await_counts(&cluster, 2);
    assert_eq!(cluster.consume("$out").len(), 2 * KEYS.len(), "no key was counted on two partitions");

    // Enough keys in their places follow for no sample to show the others.
    cluster.produce("$in", (0..6000).map(|n| json!({"key": format!("k{n}"), "value": null})));
    let partitioners = json!({cluster.name("$in"): "arbitrary"});
    cluster.submit(&counting("filter: true,"));
    for command in ["status $app", "rollback $app --to 1", "reset $app --to latest --yes"] {
        cluster.run(command).ok();
        assert_eq!(layout(&cluster)["settings"]["partitioners"], partitioners, "after {command}");
    }

    cluster.stop_worker("w1", libc::SIGTERM).ok();
    let heir = Cluster::on_kafka(0);
    cluster.kill_coordinator();
    heir.try_submit(&cluster.name(&counting("")), "--adopt --no-wait").ok();
    let adopted = heir.run(&cluster.name("status $app --json")).json();
    assert_eq!(adopted["layout"]["settings"]["partitioners"], partitioners);
}

#[test]
fn records_that_wait_behind_a_misplaced_row_are_joined_by_the_next_version() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$rooms", PARTITIONS), ("$guests", PARTITIONS)]);
    cluster.submit(
        "application: $app
sources: {guests: {stream: $guests}, rooms: {table: $rooms, value_format: string}}
pipelines:
  seated: {from: guests, steps: [select_key: value, join: {with: rooms, store: seated, type: left, value: left = right}], to: $out}",
    );
    let rooms = || (0..40).map(|room| format!("r{room}"));
    write(&cluster, "$rooms", rooms().map(|room| (by_crc32(room.as_bytes()), room.clone().into(), room.into())));
    write(&cluster, "$guests", rooms().map(|room| (Route::Hash(0), "g".into(), json!(room).to_string().into())));
    let seated = eventually("every guest is joined", || cluster.consume("$out"), |found| found.len() == 40);
    assert!(seated.iter().all(|record| record["value"] == true), "{seated:?}");
}

#[test]
fn rows_that_another_partitioner_placed_go_on_where_they_lie_and_are_moved_when_a_key_would_split() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", PARTITIONS)]);
    // What 0.1.0 stored after five records of each key.
    let settings = TopicSettings { cleanup: Some(Cleanup::Compact), ..TopicSettings::default() };
    let changelog = TopicSpec { name: cluster.name("$app.counts.changelog"), partitions: PARTITIONS, settings };
    cluster.log().create_topic(&changelog).unwrap();
    let row = |name: &str| {
        let (key, mut row) = (Space::Rows.key(&[&key::encode(&name.into()).unwrap()]), Vec::new());
        Row::new(5_i64, 0).encode(&mut row).unwrap();
        (by_crc32(name.as_bytes()), key.to_vec(), row)
    };
    write(&cluster, &changelog.name, KEYS.map(row));
    let (id, group) = (cluster.name("$old"), cluster.name("$app"));
    let transaction = Some(Transaction { id, group, timeout: Duration::from_secs(60) });
    let mut old = cluster.log().producer(ProducerOptions { name: "old".into(), transaction, buffer_bytes: 0 }).unwrap();
    let places = (0..PARTITIONS).map(|partition| TopicPartition::new(cluster.name("$in"), Partition(partition)));
    let start = Committed { offset: Offset(0), metadata: String::new() };
    old.commit(&Vec::from_iter(places.map(|place| (place, start.clone())))).unwrap();
    cluster.try_submit(&counting(""), "--adopt").ok();
    send_as_librdkafka(&cluster);
    await_counts(&cluster, 6);

    send_as_java(&cluster);
    await_counts(&cluster, 7);
    send_as_librdkafka(&cluster);
    await_counts(&cluster, 8);
    let written = cluster.consume("$out");
    assert!(written.iter().all(|record| record["value"].as_u64() >= Some(6)), "{written:?}");
    assert_eq!(cluster.run("query $app counts").records().len(), KEYS.len());
}
