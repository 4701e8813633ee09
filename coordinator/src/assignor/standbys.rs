//! Places standbys: never with their task, and on other racks where there are any.

use super::{Availability, Problem, Task};

/// Moving a standby leaves its task without a warm one for a while, so a worker sheds standbys
/// only when it has this many times its share.
const TOLERANCE: f64 = 1.5;

struct Counts<'a> {
    problem: &'a Problem,
    by_worker: Vec<u32>,
    /// Standbys per thread, if they were spread evenly.
    share: f64,
}

pub(super) fn place(problem: &Problem, targets: &[Option<usize>]) -> Vec<Vec<usize>> {
    let serves = |worker: usize| problem.workers[worker].availability <= Availability::Damped;
    let threads: u32 = (0..problem.workers.len()).filter(|w| serves(*w)).map(|w| problem.workers[w].threads).sum();
    let wanted: usize = problem.tasks.iter().map(|task| task.standbys_wanted.min(problem.workers.len())).sum();
    let share = wanted as f64 / f64::from(threads.max(1));
    let mut counts = Counts { problem, by_worker: vec![0; problem.workers.len()], share };

    let keep = |(task, target): (&Task, &Option<usize>)| {
        let valid = task.standbys.iter().copied().filter(|worker| serves(*worker) && Some(*worker) != *target);
        valid.take(task.standbys_wanted).collect::<Vec<_>>()
    };
    let mut placed: Vec<_> = problem.tasks.iter().zip(targets).map(keep).collect();
    placed.iter().flatten().for_each(|worker| counts.by_worker[*worker] += 1);

    for ((task, target), standbys) in problem.tasks.iter().zip(targets).zip(&mut placed) {
        let mut taken: Vec<_> = target.iter().copied().collect();
        for slot in 0..task.standbys_wanted {
            let current = standbys.get(slot).copied();
            let content = |worker| !counts.shares_rack(worker, &taken) && !counts.is_crowded(worker);
            if !current.is_some_and(content) {
                current.inspect(|worker| counts.by_worker[*worker] -= 1);
                let free = |worker: &usize| {
                    Some(*worker) == current
                        || serves(*worker) && Some(*worker) != *target && !standbys.contains(worker)
                };
                let candidates = problem.pools[task.pool].iter().copied().filter(free);
                let Some(best) = counts.best(task, current, &taken, candidates) else { break };
                counts.by_worker[best] += 1;
                match standbys.get_mut(slot) {
                    Some(standby) => *standby = best,
                    None => standbys.push(best),
                }
            }
            taken.push(standbys[slot]);
        }
    }
    placed
}

impl Counts<'_> {
    fn shares_rack(&self, worker: usize, others: &[usize]) -> bool {
        let rack = self.problem.workers[worker].rack;
        rack.is_some() && others.iter().any(|other| self.problem.workers[*other].rack == rack)
    }

    fn limit(&self, worker: usize) -> f64 {
        TOLERANCE * self.share * f64::from(self.problem.workers[worker].threads) + 1.0
    }

    fn is_crowded(&self, worker: usize) -> bool {
        f64::from(self.by_worker[worker]) > self.limit(worker)
    }

    fn best(
        &self,
        task: &Task,
        current: Option<usize>,
        taken: &[usize],
        candidates: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let mut best: Option<((u8, f64, bool), usize)> = None;
        for worker in candidates {
            let stays = Some(worker) == current;
            let count = f64::from(self.by_worker[worker] + 1);
            let has_state = stays || task.owner == Some(worker) || task.holders.contains(&worker);
            let flaws = [
                !stays && self.problem.workers[worker].availability == Availability::Damped,
                self.shares_rack(worker, taken),
                count > self.limit(worker),
                !(has_state && count <= self.limit(worker)),
            ];
            let rank = flaws.iter().fold(0, |rank, flaw| rank << 1 | u8::from(*flaw));
            if best.is_some_and(|((best_rank, ..), _)| rank > best_rank) {
                continue;
            }
            // Among workers with room, a standby that is in place beats any level.
            let level = if stays && !flaws[2] { 0.0 } else { count / f64::from(self.problem.workers[worker].threads) };
            if best.is_none_or(|(lowest, _)| (rank, level, !stays) < lowest) {
                best = Some(((rank, level, !stays), worker));
            }
        }
        best.map(|(_, worker)| worker)
    }
}
