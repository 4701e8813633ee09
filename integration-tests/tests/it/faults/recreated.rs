//! Internal topics that are deleted, or deleted and created again.

use rillway_log::{Cleanup, Log, TopicSettings};
use rillway_proto::admin::AppState;

use super::counter::{Counter, keys};
use super::{LONG_LEASE, await_count, await_trouble, events, rig, skip};
use crate::chaos::reader::{Reader, places};
use crate::chaos::rig::{Rig, owners};
use crate::harness::eventually;

const CHANGELOG: &str = "$count.counts.changelog";
const REPARTITION: &str = "$count.moved.repartition";

fn delete(rig: &Rig, topic: &str) {
    rig.log.delete_topic(&rig.name(topic)).unwrap();
}

fn recreate(rig: &Rig, topic: &str, partitions: u32) {
    delete(rig, topic);
    let cleanup = (topic == CHANGELOG).then_some(Cleanup::Compact);
    rig.create(topic, partitions, TopicSettings { cleanup, ..TopicSettings::default() });
}

/// The counts can then come only from the changelog.
fn replace_worker(rig: &mut Rig) {
    rig.stop("w1");
    rig.wipe("w1");
    rig.revive();
}

fn submit_repartitioned(rig: &Rig) -> Counter {
    rig.create("$count-in", 1, TopicSettings::default());
    rig.submit(
        "
application: $count
cache: 0
sources: {values: {stream: $count-in}}
pipelines:
  counting: {from: values, steps: [repartition: {name: moved}, group_by_key, count: {store: counts}], to: $count-out}
",
    );
    Counter::feeding(rig, "$count")
}

#[test]
fn a_recreated_changelog_is_written_again_by_a_worker_that_runs_or_restarts() {
    // With so long a lease, the leader notices nothing.
    let mut rig = rig("60s", &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    counter.round(&rig, 100);
    for is_stopped in [false, true] {
        if is_stopped {
            rig.stop("w1");
        }
        recreate(&rig, CHANGELOG, 1);
        rig.revive();
        counter.round(&rig, 1);
        replace_worker(&mut rig);
        counter.round(&rig, 100);
    }
}

#[test]
fn an_idle_tasks_deleted_changelog_is_created_and_filled_and_its_standby_follows() {
    let mut rig = rig("2s", &["w1", "w2"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 1);
    counter.round(&rig, 10);
    let status = rig.await_status("$count", "the standby is warm", |status| {
        status.tasks[0].standbys.iter().any(|standby| standby.warm) && owners(status).len() == 1
    });
    delete(&rig, CHANGELOG);
    eventually("the leader tells", || events(&rig, "changelog was created again"), |told| !told.is_empty());
    let (mut reader, mut rows) = (Reader::new(&rig.log, places([(rig.name(CHANGELOG), 1)])), 0);
    let read = || {
        reader.read_what_arrived(|_, _, _| rows += 1);
        rows
    };
    eventually("the changelog is filled", read, |rows| *rows >= 10);

    // The new changelog grows past the standby's offset in the old one.
    (0..3).for_each(|_| counter.round(&rig, 5));
    rig.kill(owners(&status)[0]);
    counter.round(&rig, 10);
}

#[test]
fn a_changelog_with_too_few_partitions_is_named_and_can_be_deleted() {
    let mut rig = rig("2s", &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    counter.round(&rig, 10);
    recreate(&rig, CHANGELOG, 1);
    await_trouble(&rig, "$count", AppState::Troubled, "has 1 partitions, not 2; delete it");
    delete(&rig, CHANGELOG);
    eventually("the leader tells", || events(&rig, "changelog was created again"), |told| !told.is_empty());
    counter.round(&rig, 10);
    replace_worker(&mut rig);
    counter.round(&rig, 10);
}

#[test]
fn a_store_that_is_lost_with_its_changelog_starts_empty_only_when_skipped() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    (0..2).for_each(|_| counter.round(&rig, 1));
    rig.stop("w1");
    rig.wipe("w1");
    recreate(&rig, CHANGELOG, 1);
    rig.revive();
    counter.send(keys(1));
    await_trouble(&rig, "$count", AppState::Failed, &rig.name("`rillway skip $count` goes on with the rows"));
    assert_eq!(counter.outstanding(&rig), 1);

    skip(&rig, "$count");
    await_count(&rig, "$count", "\"count\":1,");
}

#[test]
fn a_lost_repartition_topic_stops_its_application_and_none_of_the_new_ones_records_is_skipped() {
    let mut rig = rig("2s", &["w1"]);
    let mut counter = submit_repartitioned(&rig);
    counter.round(&rig, 10);
    for is_stopped in [false, true] {
        if is_stopped {
            rig.stop("w1");
        }
        recreate(&rig, REPARTITION, 1);
        rig.revive();
        // They reach past the task's offset in the old topic.
        counter.send(keys(if is_stopped { 300 } else { 100 }));
        await_trouble(&rig, "$count", AppState::Paused, &rig.name("may be lost; `rillway skip $count`"));
        assert!(counter.outstanding(&rig) >= 100);
        skip(&rig, "$count");
        counter.await_exact(&rig);
        rig.await_settled("$count", &["w1"]);
    }
}

#[test]
fn a_repartition_topic_that_is_missing_or_has_other_partitions_is_made_anew_when_skipped() {
    let rig = rig("2s", &["w1"]);
    let mut counter = submit_repartitioned(&rig);
    counter.round(&rig, 10);
    recreate(&rig, REPARTITION, 3);
    await_trouble(&rig, "$count", AppState::Paused, "was deleted and created again");
    skip(&rig, "$count");
    rig.await_status("$count", "the next version runs", |status| status.summary.version == 2);
    counter.round(&rig, 10);

    delete(&rig, REPARTITION);
    await_trouble(&rig, "$count", AppState::Troubled, "has been deleted, so its unread records may be lost");
    skip(&rig, "$count");
    rig.await_status("$count", "the next version runs", |status| status.summary.version == 3);
    counter.round(&rig, 10);
    assert_eq!(rig.topics()[&rig.name(REPARTITION)], 1);
}

/// Kafka deletes a topic's offsets with it, and so the task's note of where its changelog ended.
#[test]
fn skipping_a_repartition_topic_is_no_consent_to_the_loss_of_a_store() {
    let mut rig = rig("2s", &["w1"]);
    let mut counter = submit_repartitioned(&rig);
    counter.round(&rig, 10);
    rig.stop("w1");
    rig.wipe("w1");
    [REPARTITION, CHANGELOG].iter().for_each(|topic| recreate(&rig, topic, 1));
    eventually("the leader tells", || events(&rig, "changelog was created again"), |told| !told.is_empty());
    skip(&rig, "$count");
    rig.revive();
    await_trouble(&rig, "$count", AppState::Failed, "changelog`, partition 0 was deleted and created again");
}
