use std::sync::Arc;

use rillway_proto::admin::AppState;
use rillway_proto::cluster::{Definition, HeldTopology, Registration};
use rillway_proto::release::FormatLevel;

use super::script::{LEASE, Script};
use crate::cluster::{Change, Duty, Task};
use crate::fixtures::{application, registration};

#[test]
fn an_owner_keeps_running_until_the_next_is_warm() {
    let (mut script, _) = Script::running(["a"], 4, 0);
    let grants = |script: &Script| script.cluster.tasks.values().map(Task::grant).collect::<Vec<_>>();
    let (before, b) = (grants(&script), script.join("b"));
    script.cold.insert(b);
    script.holding_jobs = true;
    script.pass(20_000);
    let summary = script.leader.app_summaries(&script.cluster).remove(0);
    assert_eq!((grants(&script), summary.state, summary.moving), (before.clone(), AppState::Running, 2));

    script.cold.clear();
    script.pass(200);
    assert_eq!((script.owners(), &grants(&script)[..2]), ("aabb".into(), &before[..2]));
    assert_eq!(script.jobs, [], "a release needs no fence");
    script.assert_told(
        "Task part0/3 went to worker b, which had the least load, because worker a had more than its share",
    );
}

#[test]
fn a_move_is_called_off_when_its_worker_is_lost() {
    let (mut script, _) = Script::running(["a"], 2, 0);
    let (before, b) = (script.cluster.tasks.clone(), script.join("b"));
    script.silent.insert(b);
    script.pass(2 * LEASE);
    assert!(
        script
            .cluster
            .tasks
            .values()
            .zip(before.values())
            .all(|(now, then)| now.ownership == then.ownership && now.next.is_none())
    );
}

#[test]
fn an_owner_that_never_releases_is_expelled() {
    let (mut script, [a]) = Script::running(["a"], 2, 0);
    script.clinging.insert(a);
    script.join("b");
    script.pass(59_000);
    assert_eq!(script.owners(), "aa");
    script.pass(4_000);
    assert_eq!(script.owners(), "bb");
    script.assert_told("Worker a did not release a task in time.");
}

#[test]
fn a_drained_worker_loses_tasks_and_standbys() {
    let (mut script, [a, ..]) = Script::running(["a", "b", "c"], 6, 1);
    script.apply([Change::SetDuty { worker: a, duty: Duty::Draining }]);
    script.pass(2_000);
    assert!(script.cluster.workers[&a].roles.is_empty());
    assert_eq!([script.owners().matches('b').count(), script.owners().matches('c').count()], [3, 3]);
    assert!(script.cluster.tasks.values().all(|task| task.followers().count() == 1));
    script.assert_told("because worker a is being drained.");
}

#[test]
fn a_worker_that_shuts_down_hands_over_and_the_last_one_just_releases() {
    let (mut script, [a, b]) = Script::running(["a", "b"], 2, 0);
    script.leaving.insert(a);
    script.pass(1_000);
    assert_eq!(script.owners(), "bb");
    script.leaving.insert(b);
    script.pass(1_000);
    assert_eq!(script.owners(), "--");
    assert!(script.cluster.revoking.is_empty());
    assert_eq!(script.leader.app_summaries(&script.cluster)[0].state, AppState::Waiting);
}

#[test]
fn busy_tasks_are_spread_and_stay_so_under_a_new_leader() {
    let (mut script, [a, _]) = Script::running(["a", "b"], 4, 0);
    script.hot = script.cluster.workers[&a].owned().collect();
    script.pass(45 * LEASE);
    let owners: Vec<_> = script.hot.iter().map(|task| script.cluster.tasks[task].owner()).collect();
    assert_ne!(owners[0], owners[1]);
    let settled = script.owners();
    script.elect();
    script.pass(45 * LEASE);
    assert_eq!(script.owners(), settled);
}

#[test]
fn a_rust_topology_runs_only_where_its_version_is_held() {
    let (mut script, _) = Script::running(["a"], 0, 0);
    let mut spec = application(2, &[2], 0);
    Arc::make_mut(&mut spec).definition = Definition::Rust { version: "2".into() };
    let holding = |name, version: &str| Registration {
        holds: vec![
            HeldTopology { application: "app2".into(), version: version.into() },
            FormatLevel::CURRENT.as_held(),
        ],
        ..registration(name, 1)
    };
    script.apply([Change::Submit(spec)]);
    script.register(holding("b", "1"));
    script.pass(1_000);
    assert_eq!(
        (script.owners(), script.leader.app_summaries(&script.cluster)[1].state),
        ("--".into(), AppState::Waiting)
    );
    script.register(holding("c", "2"));
    script.pass(1_000);
    assert_eq!(script.owners(), "cc");
}

#[test]
fn a_drain_gets_past_a_worker_that_cannot_prepare() {
    let (mut script, [a, b, _]) = Script::running(["a", "b", "c"], 1, 0);
    script.broken.insert(b);
    script.apply([Change::SetDuty { worker: a, duty: Duty::Draining }]);
    script.pass(9 * LEASE);
    assert_eq!(script.owners(), "a");
    script.pass(2 * LEASE);
    assert_eq!(script.owners(), "c");
}

#[test]
fn a_new_task_waits_for_its_worker_even_if_its_standby_is_quicker() {
    let (mut script, [a, ..]) = Script::running(["a", "b", "c"], 0, 0);
    script.silent.insert(a);
    script.apply([Change::Submit(application(2, &[3], 1))]);
    script.pass(1_000);
    assert_eq!(script.owners(), "-bc");
    script.silent.clear();
    script.pass(1_000);
    assert_eq!(script.owners(), "abc");
    assert_eq!(script.cluster.events.iter().filter(|event| event.task.is_some()).count(), 3);
}
