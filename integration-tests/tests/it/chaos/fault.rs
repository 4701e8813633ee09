//! Each kind of fault, and how it is brought about.

use std::mem::discriminant;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::brokers::Brokers;
use super::network::{Harm, Link};
use super::rig::Rig;
use super::trial::{Edit, Trial, WORKERS, await_success};
use crate::harness::Process;

/// A rebuild reads all the load so far, and so takes longer the later it comes.
const LONGEST_ROLLOUT: Duration = Duration::from_secs(480);
const BOTH_LINKS: &[Link] = &[Link::Coordinators, Link::Brokers];

/// A text names a fault point. Whichever process comes to it is the victim.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Victim),
    KillBroker,
    KillEverything,
    /// SIGKILL, and the loss of its folder.
    Wipe(Victim),
    /// SIGSTOP until others have taken over, and then SIGCONT.
    Freeze(Victim),
    FreezeInCommit(&'static str),
    /// Until others have taken over.
    Cut(Victim, &'static [Link]),
    /// A worker's links, for a while.
    Disturb(Harm, &'static [Link]),
    KillInCommit(&'static str),
    /// After a commit that has part of one record's output.
    KillBetweenPieces,
    KillInFence(&'static str),
    KillInHandover(&'static str),
    /// A new version.
    Upgrade(Edit, Option<Kill>),
    Redrive(Kill),
}

/// Who is killed when some process comes to a fault point.
pub type Kill = (Victim, &'static str);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Worker,
    Leader,
}

const LISTED: [Fault; 34] = [
    Fault::Kill(Victim::Worker),
    Fault::Kill(Victim::Leader),
    Fault::KillBroker,
    Fault::KillEverything,
    Fault::Wipe(Victim::Worker),
    Fault::Wipe(Victim::Leader),
    Fault::Freeze(Victim::Worker),
    Fault::Freeze(Victim::Leader),
    Fault::FreezeInCommit("commit-begun"),
    Fault::FreezeInCommit("commit-offsets-sent"),
    Fault::FreezeInCommit("commit-returned"),
    Fault::Cut(Victim::Worker, &[Link::Coordinators]),
    Fault::Cut(Victim::Worker, BOTH_LINKS),
    Fault::Cut(Victim::Leader, BOTH_LINKS),
    Fault::Disturb(Harm::Delay(Duration::from_millis(150)), BOTH_LINKS),
    Fault::Disturb(Harm::Mute, &[Link::Brokers]),
    Fault::Disturb(Harm::Reset, BOTH_LINKS),
    Fault::KillInCommit("commit-begun"),
    Fault::KillInCommit("commit-changelogs-sent"),
    Fault::KillInCommit("commit-offsets-sent"),
    Fault::KillInCommit("commit-returned"),
    Fault::KillInCommit("commit-backend-written"),
    Fault::KillBetweenPieces,
    Fault::KillInFence("fence-begun"),
    Fault::KillInFence("fence-returned"),
    Fault::KillInFence("fence-recorded"),
    Fault::KillInHandover("handover-ordered"),
    Fault::KillInHandover("handover-stopped"),
    Fault::KillInHandover("handover-committed"),
    Fault::KillInHandover("handover-recorded"),
    Fault::KillInHandover("handover-restored"),
    Fault::Upgrade(Edit::Plain, None),
    Fault::Upgrade(Edit::Plain, Some((Victim::Leader, "rollout-draining"))),
    Fault::Upgrade(Edit::Rollback, Some((Victim::Leader, "rollout-draining"))),
];

/// The stages of a rebuild or a reshard, and those of a redrive.
const SWAP_POINTS: [&str; 6] = [
    "rollout-filling",
    "rollout-draining",
    "rollout-stopping",
    "rollout-switching",
    "rollout-offsets-written",
    "rollout-switched",
];
const REDRIVE_POINTS: [&str; 3] = ["redrive-begun", "redrive-fed", "redrive-committed"];

fn deck() -> Vec<Fault> {
    let kills = |points: &'static [&str]| points.iter().flat_map(|at| [(Victim::Worker, *at), (Victim::Leader, *at)]);
    let swaps =
        kills(&SWAP_POINTS).flat_map(|kill| [Edit::Rebuild, Edit::Reshard].map(|it| Fault::Upgrade(it, Some(kill))));
    LISTED.into_iter().chain(swaps).chain(kills(&REDRIVE_POINTS).map(Fault::Redrive)).collect()
}

/// How many faults it takes for [`deal`] to give one of each variant.
pub const FAMILIES: usize = 13;

/// Shuffled decks, each beginning with one fault of every family. Only faults whose names have `only` in them are dealt.
pub fn deal(rng: &mut Rng, count: usize, only: &str) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let (mut deck, mut families) = (deck(), Vec::new());
        rng.shuffle(&mut deck);
        let (first, rest): (Vec<_>, Vec<_>) = deck.into_iter().partition(|fault| {
            // Rebuilds, reshards and redrives are slow, so a run that is only as long as this beginning has none.
            let is_first = LISTED.contains(fault) && !families.contains(&discriminant(fault));
            families.extend(is_first.then(|| discriminant(fault)));
            is_first
        });
        assert_eq!(first.len(), FAMILIES);
        faults.extend(first.into_iter().chain(rest).filter(|fault| format!("{fault:?}").contains(only)));
        assert!(!faults.is_empty(), "no fault has {only:?} in its name");
    }
    faults.truncate(count);
    faults
}

impl Fault {
    /// On a healthy cluster. Says whether it hit live work. Killed servers stay down.
    pub fn inject(self, trial: &mut Trial, brokers: &Brokers, rng: &mut Rng) -> bool {
        let Some(worker) = rng.choice(trial.busy_workers()) else { return false };
        let choose = |victim, rig: &Rig| if victim == Victim::Worker { worker.clone() } else { rig.leader() };
        let await_successor = |victim, trial: &Trial, name: &str| match victim {
            Victim::Worker => trial.await_takeover_from(name),
            Victim::Leader => _ = trial.rig.await_leader_other_than(name),
        };
        // Most of the time, so that the workers are not all damped.
        if rng.u8(..3) > 0 {
            trial.rig.rename(&worker);
        }
        match self {
            Self::Kill(victim) | Self::Wipe(victim) => {
                let name = choose(victim, &trial.rig);
                trial.rig.kill(&name);
                if self == Self::Wipe(victim) {
                    trial.rig.wipe(&name);
                }
                if rng.bool() {
                    await_successor(victim, trial, &name);
                }
                true
            }
            Self::KillBroker => {
                trial.rig.network.take_broker_traffic();
                trial.await_progress();
                let (bytes, busiest) = trial.rig.network.take_broker_traffic().into_iter().zip(1..).max().unwrap();
                brokers.kill(&[busiest]);
                brokers.revive(&[busiest]);
                bytes > 0
            }
            Self::KillEverything => {
                trial.rig.servers().iter().for_each(|server| trial.rig.kill(server));
                brokers.kill(&[1, 2, 3]);
                brokers.revive(&[1, 2, 3]);
                true
            }
            Self::Freeze(victim) => {
                let name = choose(victim, &trial.rig);
                trial.rig.process(&name).signal(libc::SIGSTOP);
                await_successor(victim, trial, &name);
                trial.rig.process(&name).signal(libc::SIGCONT);
                true
            }
            Self::FreezeInCommit(point) => freeze_in_commit(trial, point),
            Self::Cut(victim, links) => {
                let name = choose(victim, &trial.rig);
                trial.rig.harm(&name, links, Harm::Cut);
                await_successor(victim, trial, &name);
                trial.rig.network.heal()
            }
            Self::Disturb(harm, links) => {
                trial.rig.harm(&worker, links, harm);
                sleep(Duration::from_millis(rng.u64(500..2000)));
                if harm == Harm::Mute {
                    // The brokers have acted on requests whose answers are now lost.
                    trial.rig.harm(&worker, links, Harm::Reset);
                    sleep(Duration::from_millis(200));
                }
                trial.rig.network.heal()
            }
            Self::KillInCommit(point) => {
                trial.rig.arm(point);
                kill_at(&mut trial.rig, point)
            }
            Self::KillBetweenPieces => {
                const POINT: &str = "commit-between-pieces";
                [POINT, "tiny-pieces"].into_iter().for_each(|point| trial.rig.arm(point));
                let hit = kill_at(&mut trial.rig, POINT);
                trial.rig.disarm("tiny-pieces");
                hit
            }
            Self::KillInFence(point) => {
                trial.rig.arm(point);
                trial.rig.kill(&worker);
                kill_at(&mut trial.rig, point)
            }
            Self::KillInHandover(point) => {
                trial.rig.arm(point);
                trial.rig.process(&worker).signal(libc::SIGTERM);
                let hit = kill_at(&mut trial.rig, point);
                trial.rig.await_exit(&worker);
                hit
            }
            Self::Upgrade(edit, kill) => upgrade(trial, edit, kill),
            Self::Redrive(kill) => {
                trial.fix(false);
                let (hit, commands) = run_with(trial, Some(kill), |trial| trial.redrive());
                // A command whose leader dies cannot tell what came of it. Another joins a redrive that is under way.
                commands.into_iter().for_each(|command| _ = command.finish());
                await_success(trial.redrive());
                hit
            }
        }
    }
}

pub fn upgrade(trial: &mut Trial, edit: Edit, kill: Option<Kill>) -> bool {
    let before = trial.versions();
    let edit = if edit == Edit::Rollback && before.contains(&1) { Edit::Plain } else { edit };
    let (hit, commands) = run_with(trial, kill, |trial| trial.change_version(edit));
    await_success(commands);
    assert_eq!(trial.versions(), Vec::from_iter(before.iter().map(|version| version + 1)));
    hit
}

/// Starts commands, and says whether the kill came about.
fn run_with(
    trial: &mut Trial,
    kill: Option<Kill>,
    start: impl FnOnce(&mut Trial) -> Vec<Process>,
) -> (bool, Vec<Process>) {
    let (leader, worker) = (trial.rig.leader(), fastrand::choice(trial.busy_workers()).unwrap_or(WORKERS[0].into()));
    kill.iter().for_each(|(_, point)| trial.rig.arm(point));
    let (mut commands, started) = (start(trial), Instant::now());
    let hit = kill.is_none_or(|(victim, point)| {
        let may_come = || started.elapsed() < LONGEST_ROLLOUT && trial.tend(&mut commands);
        let Some(held) = trial.rig.await_point_while(point, may_come) else { return false };
        let is_victim = WORKERS.contains(&&*held.server) == (victim == Victim::Worker);
        let other = if victim == Victim::Worker { &worker } else { &leader };
        trial.rig.kill(if is_victim { &held.server } else { other });
        true
    });
    while started.elapsed() < LONGEST_ROLLOUT && trial.tend(&mut commands) {
        sleep(Duration::from_millis(20));
    }
    (hit, commands)
}

fn kill_at(rig: &mut Rig, point: &str) -> bool {
    rig.await_point(point).map(|held| rig.kill(&held.server)).is_some()
}

/// Makes a zombie: it wakes in the middle of a commit, for tasks that others now run.
pub fn freeze_in_commit(trial: &mut Trial, point: &str) -> bool {
    trial.rig.arm(point);
    let Some(held) = trial.rig.await_point(point) else { return false };
    trial.rig.process(&held.server).signal(libc::SIGSTOP);
    trial.await_takeover_from(&held.server);
    trial.rig.process(&held.server).signal(libc::SIGCONT);
    true
}
