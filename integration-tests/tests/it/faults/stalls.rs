//! An application that makes no progress never just says "running", and holds up no other.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use rillway_log::{Log, TopicSettings};
use rillway_proto::admin::AppState;
use rillway_record::{Offset, Partition, TopicPartition};

use super::counter::{Counter, keys};
use super::{LONG_LEASE, await_trouble, events, rig};
use crate::chaos::network::{Harm, Link};
use crate::harness::eventually;

#[test]
fn refused_output_shows_its_cause_throughout_and_is_tried_again_with_backoff() {
    let rig = rig(LONG_LEASE, &["w1"]);
    // There must be room for a transaction's marker, or the broker could never end one.
    let tiny = BTreeMap::from([("max.message.bytes".into(), "200".into())]);
    rig.create("$refused-out", 1, TopicSettings { other: tiny, ..TopicSettings::default() });
    // The idle tasks share a producer with the refused one, and can commit.
    let (mut refused, mut other) = (Counter::submit(&rig, "$refused", 4, 0), Counter::submit(&rig, "$other", 1, 0));
    rig.await_settled("$refused", &["w1"]);
    refused.send([&String::from_iter((0..300).map(|_| fastrand::alphanumeric())); 3]);
    await_trouble(&rig, "$refused", AppState::Troubled, "max.message.bytes");
    other.round(&rig, 10);

    let tries = || {
        let summary = rig.await_status("$refused", "it answers", |_| true).summary;
        assert_eq!(summary.state, AppState::Troubled, "{summary:?}");
        let grants = events(&rig, "discarded the producer").into_iter();
        grants.filter(|event| event.task.as_ref().unwrap().ends_with("/0")).map(|event| event.at).collect::<Vec<_>>()
    };
    let tries = eventually("the pauses have grown", tries, |at| at.windows(2).any(|pair| pair[1] - pair[0] >= 3000));
    assert!(tries.len() <= 8, "{tries:?}");

    rig.log.delete_topic(&rig.name("$refused-out")).unwrap();
    rig.create("$refused-out", 1, TopicSettings::default());
    refused.await_exact(&rig);
    rig.await_settled("$refused", &["w1"]);
}

#[test]
fn a_stuck_commit_and_a_stuck_thread_show_and_only_the_thread_holds_up_others() {
    let rig = rig(LONG_LEASE, &["w1"]);
    let (mut stuck, mut other) = (Counter::submit(&rig, "$stuck", 1, 0), Counter::submit(&rig, "$other", 1, 0));
    [&mut stuck, &mut other].into_iter().for_each(|counter| counter.round(&rig, 10));
    for (point, cause) in [("commit-begun", "a commit has waited"), ("batch-midway", "its thread has been stuck")] {
        rig.arm(point);
        stuck.send(keys(10));
        let held = rig.await_point(point).unwrap();
        if point == "commit-begun" {
            other.round(&rig, 10);
        }
        await_trouble(&rig, "$stuck", AppState::Troubled, cause);
        drop(held);
        stuck.await_exact(&rig);
        rig.await_settled("$stuck", &["w1"]);
    }
}

#[test]
fn a_broker_outage_is_explained_and_outlived() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    counter.round(&rig, 10);
    rig.arm("commit-offsets-sent");
    counter.send(keys(10));
    let held = rig.await_point("commit-offsets-sent").unwrap();
    rig.harm("w1", &[Link::Brokers], Harm::Reset);
    drop(held);
    counter.send(keys(10));
    let mut newcomer = Counter::submit(&rig, "$newcomer", 1, 0);
    await_trouble(&rig, "$count", AppState::Troubled, "cannot read from Kafka");
    await_trouble(&rig, "$newcomer", AppState::Troubled, "its producer has waited");

    assert!(rig.network.heal());
    for counter in [&mut counter, &mut newcomer] {
        counter.round(&rig, 10);
        rig.await_settled(counter.name, &["w1"]);
    }
}

#[test]
fn answers_that_are_lost_at_any_step_of_a_commit_stall_nothing() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    counter.round(&rig, 10);
    for point in ["batch-midway", "commit-begun", "commit-changelogs-sent", "commit-offsets-sent"] {
        rig.await_settled("$count", &["w1"]);
        rig.arm(point);
        counter.send(keys(10));
        let held = rig.await_point(point).unwrap();
        rig.harm("w1", &[Link::Brokers], Harm::Mute);
        drop(held);
        eventually("the harm meets traffic", || rig.network.was_hit(), |was_hit| *was_hit);
        sleep(Duration::from_millis(300));
        rig.harm("w1", &[Link::Brokers], Harm::Reset);
        sleep(Duration::from_millis(200));
        assert!(rig.network.heal());
        counter.round(&rig, 10);
    }
}

#[test]
fn a_task_whose_actor_dies_commits_nothing_and_is_tried_again() {
    let rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    counter.round(&rig, 10);
    rig.arm("dying-actors");
    counter.send(keys(10));
    await_trouble(&rig, "$count", AppState::Failed, "one of its actors has died");
    assert_eq!(counter.outstanding(&rig), 10);

    rig.disarm("dying-actors");
    counter.await_exact(&rig);
    rig.await_settled("$count", &["w1"]);
}

#[test]
fn input_that_was_deleted_unread_is_never_skipped() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    counter.round(&rig, 10);
    rig.stop("w1");
    counter.send(keys(10));
    rig.log.delete_before(&[(TopicPartition::new(rig.name("$count-in"), Partition(0)), Offset(15))]).unwrap();
    rig.revive();
    await_trouble(&rig, "$count", AppState::Troubled, "offset 10 is outside");
    assert_eq!(counter.outstanding(&rig), 10);
}
