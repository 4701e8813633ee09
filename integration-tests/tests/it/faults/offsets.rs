//! Brokers that forget committed offsets or changelog records never change a count without consent.

use std::time::Duration;

use rillway_log::{Committed, Log, ProducerOptions, TopicSettings, Transaction};
use rillway_proto::admin::AppState;
use rillway_record::{Offset, Outbox, Partition, RawRecord, Route, TopicPartition};

use super::counter::Counter;
use super::{LONG_LEASE, await_count, await_trouble, events, rig, skip};
use crate::chaos::rig::Rig;
use crate::harness::eventually;

const TOPOLOGY: &str = "
application: $app
guarantee: exactly_once
cache: 0
sources: {values: {stream: $app-in}}
pipelines:
  counting: {from: values, steps: [repartition: {name: r}, group_by_key, count: {store: counts}], to: $app-out}
";

/// The leader has a copy of both places' offsets, the input's first.
fn start() -> (Rig, Counter, [TopicPartition; 2]) {
    let rig = rig("2s", &["w1"]);
    rig.create("$app-in", 1, TopicSettings::default());
    rig.submit(TOPOLOGY);
    let mut counter = Counter::feeding(&rig, "$app");
    counter.round(&rig, 10);
    let places = ["$app-in", "$app.r.repartition"].map(|topic| TopicPartition::new(rig.name(topic), Partition(0)));
    await_copy(&rig, &places[1], Offset(1));
    (rig, counter, places)
}

/// The leader trims a repartition topic just after it has copied the offsets.
fn await_copy(rig: &Rig, repartition: &TopicPartition, least: Offset) {
    let start = || rig.log.bounds(std::slice::from_ref(repartition)).unwrap()[0].start;
    eventually("the repartition topic is trimmed", start, |start| *start >= least);
}

fn commit(rig: &Rig, records: &Outbox, offsets: &[(TopicPartition, Committed)]) {
    let transaction = Transaction { id: rig.name("$test"), group: rig.name("$app"), timeout: Duration::from_secs(60) };
    let options = ProducerOptions { name: "test".into(), transaction: Some(transaction), buffer_bytes: 0 };
    let mut producer = rig.log.producer(options).unwrap();
    producer.send(records).and_then(|()| producer.commit(offsets)).unwrap();
}

#[test]
fn a_task_waits_while_its_offset_is_forgotten_or_old() {
    let (mut rig, mut counter, places) = start();
    let group = rig.name("$app");
    for is_forgotten in [true, false] {
        counter.round(&rig, 10);
        rig.servers().iter().for_each(|server| rig.kill(server));
        let last = rig.log.committed(&group, &places).unwrap().into_iter().map(Option::unwrap);
        let last: Vec<_> = places.iter().cloned().zip(last).collect();
        if is_forgotten {
            rig.log.delete_group(&group).unwrap();
        } else {
            let old = Committed { offset: Offset(0), ..last[0].1.clone() };
            commit(&rig, &Outbox::default(), &[(places[0].clone(), old)]);
        }
        rig.revive();
        await_trouble(&rig, "$app", AppState::Failed, "the brokers have forgotten the last offset");

        commit(&rig, &Outbox::default(), &last);
        counter.round(&rig, 10);
    }
}

#[test]
fn a_task_waits_while_its_changelog_is_a_commit_ahead_of_its_offsets() {
    // With so long a lease, the leader's copy of the offsets cannot tell.
    let mut rig = rig("60s", &["w1"]);
    let mut counter = Counter::submit(&rig, "$app", 1, 0);
    let input = TopicPartition::new(rig.name("$app-in"), Partition(0));
    for keeps_store in [true, false] {
        let [earlier, last] = [(); 2].map(|()| {
            counter.round(&rig, 10);
            let committed = rig.log.committed(&rig.name("$app"), std::slice::from_ref(&input)).unwrap();
            (input.clone(), committed[0].clone().unwrap())
        });
        rig.stop("w1");
        if !keeps_store {
            rig.wipe("w1");
        }
        commit(&rig, &Outbox::default(), &[earlier]);
        rig.revive();
        await_trouble(&rig, "$app", AppState::Failed, "holds a commit whose input offsets the brokers have forgotten");

        commit(&rig, &Outbox::default(), &[last]);
        counter.round(&rig, 10);
    }
}

#[test]
fn a_forgotten_offset_that_is_skipped_repeats_what_followed_it() {
    let mut rig = rig("2s", &["w1"]);
    let mut counter = Counter::submit(&rig, "$app", 1, 0);
    let input = TopicPartition::new(rig.name("$app-in"), Partition(0));
    counter.round(&rig, 1);
    let earlier = rig.log.committed(&rig.name("$app"), std::slice::from_ref(&input)).unwrap().remove(0).unwrap();
    counter.round(&rig, 1);
    rig.stop("w1");
    commit(&rig, &Outbox::default(), &[(input, earlier)]);
    rig.revive();
    await_trouble(&rig, "$app", AppState::Failed, &rig.name("`rillway skip $app` go on from offset 1"));
    skip(&rig, "$app");
    await_count(&rig, "$app", "\"count\":3,");
}

/// No broker truncates a topic on request, so the last commit is made to claim more than the changelog has.
#[test]
fn a_restore_waits_for_all_that_was_committed_to_its_changelog() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$app", 1, 0);
    let input = TopicPartition::new(rig.name("$app-in"), Partition(0));
    counter.round(&rig, 10);
    // One offset further on is the commit's marker: the changelog is long enough, and lacks the record.
    for (excess, comes_back) in [(1, true), (1000, true), (1000, false)] {
        counter.round(&rig, 1);
        rig.stop("w1");
        let last = rig.log.committed(&rig.name("$app"), std::slice::from_ref(&input)).unwrap().remove(0).unwrap();
        let [digest, gap, end, rest] = Vec::from_iter(last.metadata.rsplitn(4, ':'))[..] else { panic!("{last:?}") };
        let metadata = format!("{rest}:{:x}:{gap}:{digest}", i64::from_str_radix(end, 16).unwrap() + excess);
        commit(&rig, &Outbox::default(), &[(input.clone(), Committed { metadata, ..last })]);
        rig.revive();
        counter.send(["key-0"]);
        await_trouble(&rig, "$app", AppState::Failed, "ends before what was committed");
        assert_eq!(counter.outstanding(&rig), 1);

        if comes_back {
            commit(&rig, &Outbox::default(), &[(input.clone(), last)]);
        } else {
            skip(&rig, "$app");
        }
        counter.await_exact(&rig);
    }
    rig.stop("w1");
    rig.wipe("w1");
    rig.revive();
    counter.round(&rig, 10);
}

#[test]
fn offsets_that_expire_while_no_worker_runs_go_on_from_the_copy() {
    let (mut rig, mut counter, [_, repartition]) = start();
    counter.round(&rig, 10);
    rig.stop("w1");
    // A record that counts as read gives the leader something to trim.
    let end = rig.log.bounds(std::slice::from_ref(&repartition)).unwrap()[0].end;
    let (mut record, offset) = (Outbox::default(), Offset(end.0 + 1));
    record.push(&repartition.topic, Route::To(Partition(0)), RawRecord::new(None, None, 1));
    commit(&rig, &record, &[(repartition.clone(), Committed { offset, metadata: String::new() })]);
    await_copy(&rig, &repartition, offset);

    rig.log.delete_group(&rig.name("$app")).unwrap();
    eventually("the loss is told", || events(&rig, "partition 0. It was 20."), |told| !told.is_empty());
    rig.revive();
    counter.round(&rig, 10);
}
