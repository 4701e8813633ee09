//! Tasks change hands when they must, and only then.

use std::ops::Bound;
use std::time::Duration;

use rillway_proto::admin::{AdminClient, AppStatus, RowsQuery, WorkerState, WorkerStatus};
use rillway_proto::query::{Paging, QUERY_ROUTE, StoreAnswer, StoreQuery};
use rillway_proto::wire::Peer;
use rillway_record::Partition;

use super::counter::{Counter, keys};
use super::{LONG_LEASE, events, rig};
use crate::chaos::network::{Harm, Link};
use crate::chaos::rig::{Rig, owners};
use crate::harness::{brokers, eventually};

const KEYS: usize = 50;

fn await_worker(rig: &Rig, name: &str, state: WorkerState) -> WorkerStatus {
    let find = async |client: &AdminClient| Ok(client.workers().await?.into_iter().find(|worker| worker.id.0 == name));
    let is_so = |worker: &Option<WorkerStatus>| worker.as_ref().is_some_and(|worker| worker.state == state);
    rig.await_answer(&format!("{name} is {state}"), find, is_so).unwrap()
}

#[test]
fn a_stall_while_a_worker_joins_starts_no_loop_and_a_flapping_worker_is_damped() {
    // Moves are counted, so on a busy machine too, only the stalled worker's lease may run out.
    let mut rig = rig("10s", &["w1", "w2", "w3"]);
    let mut counter = Counter::submit(&rig, "$count", 6, 0);
    counter.round(&rig, KEYS);
    rig.await_settled("$count", &["w1", "w2", "w3"]);
    let before = events(&rig, "went to").len();

    rig.process("w1").signal(libc::SIGSTOP);
    rig.add_worker("w4", "--threads 1");
    counter.round(&rig, KEYS);
    rig.await_settled("$count", &["w2", "w3", "w4"]);
    let moves = events(&rig, "went to").split_off(before);
    let because = |cause: &str| moves.iter().filter(|event| event.message.ends_with(cause)).count();
    // The newcomer may take one task for balance before the stalled worker's two are placed.
    assert_eq!(because("because worker w1 was silent for a whole lease."), 2, "{moves:#?}");
    assert!(moves.len() <= 4 && because("more than its share of the load.") == moves.len() - 2, "{moves:#?}");

    for _ in 0..3 {
        rig.kill("w1");
        rig.revive();
    }
    await_worker(&rig, "w1", WorkerState::Damped);
    counter.round(&rig, KEYS);
    rig.await_settled("$count", &["w2", "w3", "w4"]);
    assert_eq!(await_worker(&rig, "w1", WorkerState::Damped).tasks, 0);
}

fn await_standby(rig: &Rig) -> (String, String) {
    let is_warm = |status: &AppStatus| {
        let standby = status.tasks[0].standbys.first();
        owners(status).len() == 1 && standby.is_some_and(|standby| standby.warm && standby.lag == Some(0))
    };
    let status = rig.await_status("$count", "its standby is warm", is_warm);
    (owners(&status)[0].into(), status.tasks[0].standbys[0].worker.0.clone())
}

#[test]
fn a_standby_takes_over_and_a_drain_never_hides_a_key() {
    let mut rig = rig(LONG_LEASE, &["w1", "w2", "w3"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 1);
    counter.round(&rig, KEYS);
    let (owner, standby) = await_standby(&rig);
    counter.send(keys(KEYS));
    rig.kill(&owner);
    counter.round(&rig, KEYS);
    let promotion = format!("went to worker {standby}, which was ready to take over, because worker {owner} lost");
    assert_eq!(events(&rig, &promotion).len(), 1);

    let (owner, standby) = await_standby(&rig);
    let mut drain = rig.start_command(&format!("drain {owner}"));
    let (name, query) = (rig.name("$count"), RowsQuery { key: Some("key-0".into()), ..RowsQuery::default() });
    let look = || {
        counter.send(keys(KEYS));
        let rows = rig.await_answer("it answers", async |client| client.query(&name, "counts", &query).await, |_| true);
        assert_eq!(rows.rows.len(), 1);
        drain.ended()
    };
    assert!(eventually("the drain ends", look, Option::is_some).unwrap().success());
    rig.await_settled("$count", &[&standby]);
    counter.round(&rig, KEYS);
    assert_eq!(await_worker(&rig, &owner, WorkerState::Drained).standbys, 0);
}

#[test]
fn an_idle_worker_that_is_cut_off_stops_answering_queries() {
    let mut rig = rig("3s", &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    counter.round(&rig, KEYS);
    let (app, address) =
        (rig.await_settled("$count", &["w1"]).summary.id, await_worker(&rig, "w1", WorkerState::Live).address);
    let paging = Paging { start: Bound::Unbounded, max_rows: 1, max_bytes: 1 };
    let query = StoreQuery {
        app,
        store: "counts".into(),
        partition: Partition(0),
        selection: Default::default(),
        paging,
        standby: false,
        changes: None,
    };
    let ask = |rig: &Rig| -> StoreAnswer {
        rig.block_on(Peer::new().call(&address, QUERY_ROUTE, &query, Duration::from_secs(60))).unwrap()
    };
    eventually("it answers", || ask(&rig), |answer| matches!(answer, StoreAnswer::Rows { .. }));

    rig.harm("w1", &[Link::Coordinators], Harm::Cut);
    rig.add_worker("w2", "--threads 1");
    rig.await_settled("$count", &["w2"]);
    assert!(matches!(ask(&rig), StoreAnswer::NotHere));
    counter.round(&rig, KEYS);
}

#[test]
fn losing_the_leader_or_the_quorum_moves_no_task_and_stops_none() {
    let mut rig = Rig::new(&brokers(), 3, LONG_LEASE);
    ["w1", "w2"].iter().for_each(|name| rig.add_worker(name, "--threads 1"));
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    counter.round(&rig, KEYS);
    rig.await_settled("$count", &["w1", "w2"]);
    let moves = events(&rig, "went to");

    let first = rig.leader();
    rig.kill(&first);
    counter.round(&rig, KEYS);
    let second = rig.await_leader_other_than(&first);
    rig.kill(&second);
    counter.round(&rig, KEYS);
    rig.revive();
    rig.await_settled("$count", &["w1", "w2"]);
    assert_eq!(events(&rig, "went to"), moves);

    rig.stop("w1");
    counter.round(&rig, KEYS);
    rig.await_settled("$count", &["w2"]);
}
