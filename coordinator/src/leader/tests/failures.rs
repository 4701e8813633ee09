use rillway_proto::Incarnation;
use rillway_proto::admin::{AppState, WorkerState};
use rillway_proto::cluster::{CoordinatorReply, Exactness, Heartbeat, SavedOffset};
use rillway_record::{Offset, Partition, TopicPartition};
use uuid::Uuid;

use super::script::{LEASE, Script};
use crate::cluster::{Change, EndReason};
use crate::fixtures::application;
use crate::leader::{Effects, Job};

#[test]
fn a_lost_worker_is_revoked_then_fenced_then_replaced() {
    let (mut script, [a, _]) = Script::running(["a", "b"], 2, 0);
    let fence = Job::Fence(script.producer(a));
    script.silent.insert(a);
    script.holding_jobs = true;
    script.pass(LEASE - 100);
    assert_eq!(script.owners(), "ab");

    script.now += 100;
    let end = Change::End { worker: a, ending: EndReason::LeaseExpired };
    assert_eq!(script.decide(), Effects { changes: vec![end.clone()], jobs: Vec::new() });
    script.apply([end]);
    script.pass(5_000);
    assert_eq!((script.owners(), script.jobs.as_slice()), ("-b".into(), [fence].as_slice()));

    script.leader.job_ended(fence, script.now, Err("no broker".into()));
    script.pass(5_000);
    assert_eq!((script.owners(), script.jobs.len()), ("-b".into(), 2));
    let summary = script.leader.app_summaries(&script.cluster).remove(0);
    assert_eq!(summary.state, AppState::Troubled);
    assert_eq!(summary.trouble.unwrap(), "task part0/0: cannot fence its last owner: no broker");

    script.leader.job_ended(fence, script.now, Ok(()));
    script.pass(300);
    assert_eq!(script.owners(), "bb");
    script.assert_told("Task part0/0 went to worker b, which had the least load, because worker a was silent");
}

#[test]
fn a_new_leader_fences_again_and_gives_a_full_lease() {
    let (mut script, [a, b, _]) = Script::running(["a", "b", "c"], 3, 0);
    script.silent.insert(a);
    script.holding_jobs = true;
    script.pass(LEASE - 1_000);
    script.silent.insert(b);
    script.pass(1_500);
    script.elect();
    script.pass(LEASE - 100);
    assert_eq!((script.owners(), script.jobs.clone()), ("-bc".into(), vec![Job::Fence(script.producer(a))]));
}

#[test]
fn a_leader_that_was_frozen_expels_nobody() {
    let (mut script, _) = Script::running(["a", "b"], 2, 0);
    script.now += 10 * LEASE;
    assert_eq!(script.decide(), Effects::default());
}

#[test]
fn a_closed_connection_promotes_the_standby_within_the_lease() {
    let (mut script, [a, ..]) = Script::running(["a", "b", "c"], 3, 1);
    let standby = script.cluster.tasks.values().next().unwrap().standbys[0];
    let close = |script: &mut Script| {
        script.leader.watch_opened(a, script.now);
        script.leader.watch_ended(a, script.now, false);
    };
    close(&mut script);
    script.pass(1_000);
    assert_eq!(script.owners(), "abc", "a worker that is heard from again stays");

    close(&mut script);
    script.silent.insert(a);
    script.pass(700);
    assert_eq!(script.cluster.tasks.values().next().unwrap().owner(), Some(standby));
    script.assert_told("which was ready to take over, because worker a lost its connection.");
}

#[test]
fn a_restarted_worker_is_fenced_and_gets_its_own_tasks_back() {
    let (mut script, [_, b, _]) = Script::running(["a", "b", "c"], 6, 0);
    let (before, old) = (script.owners(), script.heartbeat_of(b));
    script.holding_jobs = true;
    script.join("b");
    script.pass(1_000);
    assert_eq!(
        (script.owners(), script.jobs.clone()),
        (before.replace('b', "-"), vec![Job::Fence(script.producer(b))])
    );
    script.holding_jobs = false;
    script.pass(1_000);
    assert_eq!(script.owners(), before);
    assert!(matches!(script.receive(old), CoordinatorReply::Expelled));
}

#[test]
fn a_discarded_producer_is_fenced_and_never_granted_again() {
    let (mut script, [a, _]) = Script::running(["a", "b"], 2, 1);
    let (first, stale) = (script.producer(a), script.heartbeat_of(a));
    script.generations.insert(a, 1);
    script.holding_jobs = true;
    script.pass(1_000);
    assert_eq!((script.owners(), script.jobs.clone()), ("-b".into(), vec![Job::Fence(first)]));

    let task = *script.cluster.tasks.keys().next().unwrap();
    script.apply([Change::Fenced(first), Change::Grant { task, producer: first, sequence: stale.sequence }]);
    assert_eq!(script.owners(), "-b");
    script.pass(500);
    assert_eq!(script.cluster.tasks[&task].grant().unwrap().1, script.producer(a));

    script.elect();
    script.receive(stale);
    assert_eq!(script.decide(), Effects::default(), "an old heartbeat must not revoke the new producer");
}

#[test]
fn strangers_are_expelled_unless_they_may_know_a_later_leader() {
    let (mut script, [a]) = Script::running(["a"], 1, 0);
    let own = script.heartbeat_of(a);
    let foreign = Heartbeat { cluster: Uuid::from_u128(2), ..own.clone() };
    assert!(matches!(script.receive(foreign), CoordinatorReply::Expelled));
    let later = Heartbeat { incarnation: Incarnation(script.cluster.index + 1), ..own };
    assert!(matches!(script.receive(later), CoordinatorReply::NotLeader { .. }));
}

#[test]
fn a_flapping_worker_gets_nothing_for_a_while_unless_it_is_alone() {
    let (mut script, [a, _]) = Script::running(["a", "b"], 2, 0);
    for _ in 0..3 {
        script.join("b");
    }
    script.pass(29_000);
    assert_eq!(script.owners(), "aa");
    assert_eq!(script.leader.worker_statuses(&script.cluster, script.now)[1].state, WorkerState::Damped);
    script.assert_told("It was lost 3 times in 120 s");
    script.pass(3_000);
    assert_eq!(script.owners(), "ab");

    script.join("b");
    script.apply([Change::End { worker: a, ending: EndReason::Left }]);
    script.pass(1_000);
    assert_eq!(script.owners(), "bb");
}

#[test]
fn a_task_goes_elsewhere_if_its_worker_cannot_prepare_it() {
    let (mut script, [a, _]) = Script::running(["a", "b"], 2, 0);
    script.apply([Change::End { worker: a, ending: EndReason::Left }]);
    let again = script.join("a");
    script.broken.insert(again);
    script.pass(9 * LEASE);
    assert_eq!(
        script.leader.app_summaries(&script.cluster)[0].trouble.as_deref(),
        Some("task part0/0: the disk is full")
    );
    script.pass(2 * LEASE);
    assert_eq!(script.owners(), "bb");
}

#[test]
fn topics_are_deleted_only_after_the_producers_are_fenced() {
    let (mut script, [a]) = Script::running(["a"], 2, 0);
    let (app, fence) = (application(1, &[2], 0).id, Job::Fence(script.producer(a)));
    script.holding_jobs = true;
    script.apply([Change::Delete(app)]);
    script.pass(1_000);
    assert_eq!(script.jobs, [fence]);
    script.leader.job_ended(fence, script.now, Ok(()));
    script.pass(1_000);
    assert_eq!((script.jobs.clone(), script.cluster.apps.len()), (vec![fence, Job::CleanUp(app)], 1));
    script.leader.job_ended(Job::CleanUp(app), script.now, Ok(()));
    script.pass(100);
    assert!(script.cluster.apps.is_empty());
}

#[test]
fn a_copy_of_an_offset_is_exact_only_for_the_first_owner_after_it() {
    let (mut script, [a]) = Script::running(["a"], 1, 0);
    let (app, place) = (*script.cluster.apps.keys().next().unwrap(), TopicPartition::new("part0", Partition(0)));
    let copy = SavedOffset { offset: Offset(7), exactness: Exactness::Exact };
    let save = |script: &mut Script| script.apply([Change::SaveOffsets { app, offsets: vec![(place.clone(), copy)] }]);
    let told = |script: &Script, worker| {
        script.cluster.assignment(&script.cluster.workers[&worker], &[]).apps[0].saved_offsets[&place].exactness
    };
    save(&mut script);
    assert_eq!(told(&script, a), Exactness::AtLeast);

    script.silent.insert(a);
    script.pass(2 * LEASE);
    save(&mut script);
    for (name, expected) in [("b", Exactness::Granted), ("c", Exactness::AtLeast)] {
        let worker = script.join(name);
        script.pass(2 * LEASE);
        assert_eq!((script.owners(), told(&script, worker)), (name.into(), expected));
        script.silent.insert(worker);
        script.pass(2 * LEASE);
    }
}
