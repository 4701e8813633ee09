//! Whole clusters under load and under faults, judged by what they commit.
//!
//! `RILLWAY_CHAOS_SEEDS` clusters, with seeds from `RILLWAY_CHAOS_FIRST_SEED` on, each suffer
//! `RILLWAY_CHAOS_FAULTS` faults. A seed fixes their order, but not their timing.
//! `RILLWAY_CHAOS_ONLY` keeps to the faults that have this text in their names.

mod brokers;
mod checker;
mod checker_tests;
mod fault;
pub mod network;
pub mod reader;
pub mod rig;
pub mod stores;
mod trial;
mod workload;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rillway_plan::Guarantee;

use self::brokers::Brokers;
use self::checker::Flaw;
use self::fault::{FAMILIES, Fault, Victim, deal, freeze_in_commit, upgrade};
use self::rig::Rig;
use self::trial::{Edit, Trial};
use self::workload::Variant;
use crate::harness::{brokers, eventually};

const LEASE: &str = "2s";
/// A fault can miss, as when its victim has just lost its tasks.
const TRIES: usize = 3;
/// By then a zombie's transaction has been committed, or has timed out.
const ZOMBIE_TIME: Duration = Duration::from_secs(45);

fn setting(name: &str, default: u64) -> u64 {
    let positive = |text: String| text.parse().ok().filter(|number| *number > 0);
    std::env::var(name).map_or(Some(default), positive).unwrap_or_else(|| panic!("{name} must be a positive number"))
}

#[test]
fn faults_lose_nothing_and_exactly_once_repeats_nothing() {
    let (first, seeds) = (setting("RILLWAY_CHAOS_FIRST_SEED", 1), setting("RILLWAY_CHAOS_SEEDS", 1));
    let faults = setting("RILLWAY_CHAOS_FAULTS", FAMILIES as u64);
    let (started, brokers) = (Instant::now(), Brokers::start());
    let (mut tally, mut updates) = (BTreeMap::<Fault, (u32, Duration)>::new(), 0);
    for seed in first..first + seeds {
        let (mut rng, rig) = (fastrand::Rng::with_seed(seed), Rig::new(&brokers.addresses, 3, LEASE));
        rig.arm("lasting-transactions");
        let variant = |guarantee| Variant { guarantee, cached: seed % 3 == 0, standbys: (seed % 2) as u32 };
        let mut trial = Trial::start(rig, [1, 1, 2], &[Guarantee::ExactlyOnce, Guarantee::AtLeastOnce].map(variant));
        for fault in deal(&mut rng, faults as usize, &std::env::var("RILLWAY_CHAOS_ONLY").unwrap_or_default()) {
            println!("{:6.1} s  seed {seed}: {fault:?}", started.elapsed().as_secs_f64());
            let began = Instant::now();
            let hits = |_| {
                let hit = fault.inject(&mut trial, &brokers, &mut rng);
                if !hit {
                    println!("          it hit no live work");
                }
                brokers.tended(|| trial.await_recovery());
                hit
            };
            assert!((0..TRIES).any(hits), "{fault:?} hit no live work in {TRIES} tries");
            let (count, time) = tally.entry(fault).or_default();
            (*count, *time) = (*count + 1, *time + began.elapsed());
        }
        updates += trial.finish();
    }
    println!("\n count  mean time  fault");
    for (fault, (count, time)) in tally {
        println!("{count:6} {:8.1} s  {fault:?}", time.as_secs_f64() / f64::from(count));
    }
    let (faults, time) = (faults * seeds, started.elapsed().as_secs());
    println!("{faults} faults over {seeds} seeds in {time} s; all {updates} committed updates are right");
}

#[test]
fn two_upgrades_and_a_rollback_under_load_process_each_record_once_by_one_version() {
    let variant = Variant { guarantee: Guarantee::ExactlyOnce, cached: false, standbys: 1 };
    let mut trial = Trial::start(Rig::new(&brokers(), 3, "10s"), [1, 1, 1], &[variant]);
    for (edit, kill) in
        [(Edit::Plain, None), (Edit::Plain, Some((Victim::Leader, "rollout-draining"))), (Edit::Rollback, None)]
    {
        assert!(upgrade(&mut trial, edit, kill));
        trial.await_recovery();
    }
    assert_eq!((trial.versions(), trial.check_signatures()), (vec![4], [0, 1, 2].into()));
    trial.finish();
}

#[test]
fn a_zombie_is_harmless_until_fencing_is_turned_off_and_then_the_checker_fails() {
    let variant = Variant { guarantee: Guarantee::ExactlyOnce, cached: false, standbys: 0 };
    let mut trial = Trial::start(Rig::new(&brokers(), 1, LEASE), [1, 1, 1], &[variant]);
    let repeats = |trial: &mut Trial| trial.flaws(None).into_iter().find(|(flaw, _)| *flaw == Flaw::Repeated);

    assert!((0..TRIES).any(|_| freeze_in_commit(&mut trial, "commit-begun")), "no commit began in {TRIES} tries");
    trial.await_recovery();
    assert_eq!(repeats(&mut trial), None);

    trial.rig.arm("no-fencing");
    // Even an unfenced zombie repeats nothing if its transaction times out while it is frozen.
    let causes_repeat = |_| {
        if !freeze_in_commit(&mut trial, "commit-begun") {
            return false;
        }
        let woken = Instant::now();
        let is_over = |repeat: &Option<(Flaw, String)>| repeat.is_some() || woken.elapsed() > ZOMBIE_TIME;
        eventually("the zombie's transaction ends", || repeats(&mut trial), is_over).is_some()
    };
    assert!((0..TRIES).any(causes_repeat), "the checker found no repeat after {TRIES} zombies");
}
