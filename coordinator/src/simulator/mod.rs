//! A seeded simulation: a storm of faults, and then a calm.
//!
//! `RILLWAY_SIMULATOR_SEEDS=10000` runs more seeds, and `RILLWAY_SIMULATOR_SEEDS=7..8` only one.

mod broker;
mod worker;
mod world;

use std::ops::Range;

use broker::Broker;
use world::{STEP, Sabotage, World};

use crate::cluster::{Duty, Millis, Ownership};

const DEFAULT_SEEDS: Range<u64> = 0..300;
const STORM: Millis = 20_000;
/// How long the cluster may take to come to rest. It is longer than a worker stays damped.
const RECOVERY: Millis = 60_000;
/// How long the cluster must stay balanced and unchanged. It outlasts the longest delay.
const STILLNESS: Millis = 4_000;

fn simulate(seed: u64, sabotage: Sabotage) -> Result<Broker, String> {
    let mut world = World::new(seed, sabotage);
    // The time, index and offsets when the cluster was first seen at rest.
    let mut rest = None;
    loop {
        world.stormy = world.now < STORM;
        world.step();
        if let Some(violation) = world.broker.violations.first() {
            return Err(format!("at {} ms, {violation}", world.now));
        } else if world.stormy || world.now % (5 * STEP) != 0 {
            continue;
        }
        let unrest = unrest(&world);
        rest = rest.filter(|(_, index, _)| unrest.is_none() && *index == world.cluster.index);
        match &rest {
            None if world.now > STORM + RECOVERY => return Err(format!("it never came to rest: {unrest:?}")),
            None => rest = unrest.is_none().then(|| (world.now, world.cluster.index, world.broker.offsets.clone())),
            Some((since, _, offsets)) if world.now - since >= STILLNESS => {
                let stuck = world.cluster.tasks.keys().find(|task| world.broker.offsets.get(task) <= offsets.get(task));
                return stuck.map_or(Ok(world.broker), |task| Err(format!("{task:?} commits nothing")));
            }
            Some(_) => {}
        }
    }
}

/// What keeps the cluster from being whole and balanced.
fn unrest(world: &World) -> Option<String> {
    let cluster = &world.cluster;
    let workers = || cluster.workers.values();
    if !cluster.revoking.is_empty() || cluster.apps.values().any(|app| app.deleting) {
        return Some("a fence or a deletion is unfinished".into());
    } else if workers().filter(|worker| worker.duty == Duty::Serving && !worker.is_damped(world.now)).count()
        != world.hosts.len()
    {
        return Some("a worker is missing".into());
    }
    for (id, task) in &cluster.tasks {
        let mut running = world.hosts.iter().flat_map(|host| &host.worker).filter(|worker| worker.runs(*id));
        let is_run =
            running.next().is_some_and(|worker| Some(worker.incarnation) == task.owner()) && running.next().is_none();
        if !is_run || !matches!(task.ownership, Ownership::Owned { .. }) || task.next.is_some() {
            return Some(format!("{id:?} is not settled: {task:?}"));
        }
        let wanted = if id.sub_topology == 0 { cluster.apps[&id.app].spec.layout().settings.standbys } else { 0 };
        let rack = |worker| &cluster.workers[&worker].rack;
        let own_rack = rack(task.owner()?);
        let could_be_apart = own_rack.is_some() && wanted > 0 && workers().any(|worker| worker.rack != *own_rack);
        if task.followers().count() != (wanted as usize).min(world.hosts.len() - 1) {
            return Some(format!("{id:?} has the wrong number of standbys: {task:?}"));
        } else if could_be_apart && task.followers().all(|follower| rack(follower) == own_rack) {
            return Some(format!("{id:?} has all its copies on one rack"));
        }
    }
    let shares: Vec<_> = workers().map(|worker| (worker.owned().count() as u32, worker.threads)).collect();
    let could_take =
        |(tasks, threads): &(u32, u32)| shares.iter().any(|(others, theirs)| (tasks + 1) * theirs < others * threads);
    shares.iter().any(could_take).then(|| format!("tasks and threads are out of balance: {shares:?}"))
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("RILLWAY_SIMULATOR_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("RILLWAY_SIMULATOR_SEEDS is a count, or FIRST..END");
    number(first)..number(end)
}

#[test]
fn no_task_has_a_second_unfenced_owner_and_the_cluster_balances() {
    let (mut takeovers, mut releases) = (0, 0);
    for seed in seeds() {
        let broker = simulate(seed, Sabotage::None).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        (takeovers, releases) = (takeovers + broker.takeovers, releases + broker.releases);
    }
    println!("seeds {:?}: {takeovers} takeovers by fencing, {releases} releases", seeds());
    let runs = seeds().count() as u64;
    assert!(takeovers >= runs && releases >= runs, "the faults hit too little live work");
}

#[test]
fn broken_fencing_is_found() {
    for (sabotage, at_least) in [(Sabotage::FenceDoesNothing, 18), (Sabotage::FailedFenceCounts, 8)] {
        let is_caught =
            |seed: &u64| simulate(*seed, sabotage).is_err_and(|why| why.contains("a second unfenced owner"));
        let caught = (0..20).filter(is_caught).count();
        assert!(caught >= at_least, "only {caught} of 20 seeds noticed");
    }
}
