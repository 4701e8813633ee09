//! Decides where each task and its standbys should be. It knows tasks and workers only by index.
//!
//! It is sticky: a task stays where it is unless it has to move, or moving it lowers the load per thread of the worker
//! that it leaves without making the other one as loaded. Tasks without a worker are placed first, where their state is
//! if possible. Then `balance` evens out the load, and `standbys` places the copies.

mod balance;
mod standbys;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct Problem {
    pub workers: Vec<Worker>,
    /// Sets of workers that can run the same applications.
    pub pools: Vec<Vec<usize>>,
    pub tasks: Vec<Task>,
}

#[derive(Debug, Clone)]
pub struct Worker {
    /// The worker's thread count, which is at least 1.
    pub threads: u32,
    pub rack: Option<usize>,
    pub availability: Availability,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Availability {
    Ready,
    /// The worker was lost repeatedly, so it gets only what no ready worker can run.
    Damped,
    /// The worker is being drained, and keeps only what no other worker can run.
    Draining,
    /// The worker is shutting down, and keeps nothing.
    Leaving,
}

#[derive(Debug, Clone, Default)]
pub struct Task {
    pub pool: usize,
    /// Tasks of one group do like work, and are spread out. Groups are numbered densely.
    pub group: usize,
    /// The task's load, which is at least 1.
    pub weight: u32,
    /// The worker that runs it, and could go on doing so.
    pub owner: Option<usize>,
    /// The worker that the last assignment chose for it.
    pub target: Option<usize>,
    /// Workers that could take over at once.
    pub warm: Vec<usize>,
    /// Workers that have some of its state.
    pub holders: Vec<usize>,
    /// A worker that has failed to start it.
    pub avoid: Option<usize>,
    pub standbys: Vec<usize>,
    pub standbys_wanted: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placement {
    pub target: Option<usize>,
    pub reason: Reason,
    pub standbys: Vec<usize>,
}

/// Why a worker was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Warm,
    HoldsState,
    LeastLoaded,
}

/// Gives one placement for each task, in order.
pub fn assign(problem: &Problem) -> Vec<Placement> {
    let mut assignment = Assignment::new(problem);
    let mut unassigned = Vec::new();
    for (index, task) in problem.tasks.iter().enumerate() {
        match assignment.kept(task) {
            Some(worker) => assignment.put(index, worker),
            None => unassigned.push(index),
        }
    }
    unassigned.sort_by_key(|index| {
        let task = &problem.tasks[*index];
        (task.warm.is_empty() && task.holders.is_empty(), Reverse(task.weight))
    });
    for index in unassigned {
        if let Some(worker) = assignment.choose(&problem.tasks[index]) {
            assignment.put(index, worker);
        }
    }
    balance::even_out(&mut assignment);
    let standbys = standbys::place(problem, &assignment.targets);
    let placement = |((task, target), standbys): ((&Task, Option<usize>), _)| {
        let reason = match target {
            Some(worker) if task.warm.contains(&worker) => Reason::Warm,
            Some(worker) if task.holders.contains(&worker) => Reason::HoldsState,
            _ => Reason::LeastLoaded,
        };
        Placement { target, reason, standbys }
    };
    problem.tasks.iter().zip(assignment.targets).zip(standbys).map(placement).collect()
}

/// The assignment as it takes shape.
struct Assignment<'a> {
    problem: &'a Problem,
    /// For each pool, the workers that may be given tasks.
    eligible: Vec<Vec<usize>>,
    targets: Vec<Option<usize>>,
    /// The sum of weights on each worker.
    loads: Vec<u32>,
    /// Task counts by group, and then by worker.
    counts: Vec<u32>,
}

impl<'a> Assignment<'a> {
    fn new(problem: &'a Problem) -> Self {
        let eligible = |pool: &Vec<usize>| {
            let availability = |worker: &usize| problem.workers[*worker].availability;
            let best = pool.iter().map(availability).min().filter(|best| *best <= Availability::Damped);
            pool.iter().copied().filter(|worker| Some(availability(worker)) == best).collect()
        };
        let groups = problem.tasks.iter().map(|task| task.group + 1).max().unwrap_or(0);
        Self {
            problem,
            eligible: problem.pools.iter().map(eligible).collect(),
            targets: vec![None; problem.tasks.len()],
            loads: vec![0; problem.workers.len()],
            counts: vec![0; groups * problem.workers.len()],
        }
    }

    fn put(&mut self, index: usize, worker: usize) {
        let Task { group, weight, .. } = self.problem.tasks[index];
        let row = group * self.loads.len();
        if let Some(from) = self.targets[index].replace(worker) {
            self.loads[from] -= weight;
            self.counts[row + from] -= 1;
        }
        self.loads[worker] += weight;
        self.counts[row + worker] += 1;
    }

    /// The load per thread that `worker` would have with `extra` more.
    fn level(&self, worker: usize, extra: u32) -> f64 {
        f64::from(self.loads[worker] + extra) / f64::from(self.problem.workers[worker].threads)
    }

    /// The group's tasks per thread on `worker`.
    fn crowding(&self, group: usize, worker: usize) -> f64 {
        f64::from(self.counts[group * self.loads.len() + worker]) / f64::from(self.problem.workers[worker].threads)
    }

    fn may_keep(&self, task: &Task, worker: usize) -> bool {
        self.problem.workers[worker].availability <= Availability::Damped && task.avoid != Some(worker)
    }

    /// Whether nothing runs the task, or soon nothing will, so that a quick start counts for more than balance.
    fn is_urgent(&self, task: &Task) -> bool {
        task.owner.is_none_or(|owner| self.problem.workers[owner].availability == Availability::Leaving)
    }

    fn warm(&self, task: &Task) -> impl Iterator<Item = usize> {
        task.warm.iter().copied().filter(|worker| self.may_keep(task, *worker))
    }

    fn holders(&self, task: &Task) -> impl Iterator<Item = usize> {
        let takes = |worker: &usize| task.avoid != Some(*worker) && self.eligible[task.pool].contains(worker);
        task.holders.iter().copied().filter(takes)
    }

    fn kept(&self, task: &Task) -> Option<usize> {
        let worker = [task.target, task.owner].into_iter().flatten().find(|worker| self.may_keep(task, *worker))?;
        let outdone = self.is_urgent(task)
            && !task.warm.contains(&worker)
            && (self.warm(task).next().is_some()
                || !task.holders.contains(&worker) && self.holders(task).next().is_some());
        (!outdone).then_some(worker)
    }

    fn choose(&self, task: &Task) -> Option<usize> {
        let eligible = || self.eligible[task.pool].iter().copied();
        self.least_loaded(task, self.warm(task))
            .or_else(|| self.least_loaded(task, self.holders(task)))
            .or_else(|| self.least_loaded(task, eligible().filter(|worker| task.avoid != Some(*worker))))
            .or_else(|| self.least_loaded(task, eligible()))
            .or(task.owner.filter(|owner| self.problem.workers[*owner].availability != Availability::Leaving))
    }

    fn least_loaded(&self, task: &Task, workers: impl Iterator<Item = usize>) -> Option<usize> {
        let (mut best, mut lowest) = (None, (f64::INFINITY, 0.0));
        for worker in workers {
            let level = self.level(worker, task.weight);
            if level <= lowest.0 && (level, self.crowding(task.group, worker)) < lowest {
                (best, lowest) = (Some(worker), (level, self.crowding(task.group, worker)));
            }
        }
        best
    }
}
