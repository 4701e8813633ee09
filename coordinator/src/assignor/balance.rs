//! Moves tasks from the most loaded workers to the least, for as long as that helps.
//!
//! A worker's *level* is its load per thread. Tasks whose state the receiver already has move first, and then those
//! that do not run yet.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assignment, Task};

/// Tasks on one worker that are equally good to move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    /// The task already runs on that worker, so moving it costs a handover.
    running: bool,
    group: usize,
    weight: u32,
}

/// The tasks of one pool that may move.
struct Movable {
    by_worker: Vec<BTreeMap<Kind, BTreeSet<usize>>>,
    /// For each worker, the tasks that are elsewhere but whose state it has.
    held: Vec<Vec<usize>>,
}

pub(super) fn even_out(assignment: &mut Assignment<'_>) {
    // Each move lowers the higher of two levels, so this ends.
    loop {
        let moves: usize = (0..assignment.eligible.len()).map(|pool| even_out_pool(assignment, pool)).sum();
        if moves == 0 {
            return;
        }
    }
}

fn even_out_pool(assignment: &mut Assignment<'_>, pool: usize) -> usize {
    let mut movable = Movable::new(assignment, pool);
    let mut overloaded = assignment.problem.pools[pool].clone();
    let mut moves = 0;
    while let Some(to) = lowest(assignment.eligible[pool].iter().map(|worker| (assignment.level(*worker, 1), *worker)))
        && let Some(from) = lowest(overloaded.iter().map(|worker| (-assignment.level(*worker, 0), *worker)))
        && assignment.level(to, 1) < assignment.level(from, 0)
    {
        match movable.held_by(assignment, from, to).or_else(|| movable.cheapest(assignment, from, to)) {
            Some(index) => {
                movable.remove(assignment, index);
                assignment.put(index, to);
                moves += 1;
            }
            None => overloaded.retain(|worker| *worker != from),
        }
    }
    moves
}

fn lowest<K: PartialOrd>(keyed: impl Iterator<Item = (K, usize)>) -> Option<usize> {
    keyed.reduce(|best, other| if other.0 < best.0 { other } else { best }).map(|(_, item)| item)
}

impl Kind {
    fn of(task: &Task, worker: usize) -> Self {
        Self { running: task.owner == Some(worker), group: task.group, weight: task.weight }
    }

    /// The cost of moving such a task, where lower is better, or `None` if the move would not help.
    fn cost(self, assignment: &Assignment<'_>, from: usize, to: usize) -> Option<(bool, i64, f64)> {
        let spread = assignment.crowding(self.group, to) - assignment.crowding(self.group, from);
        (assignment.level(to, self.weight) < assignment.level(from, 0)).then_some((
            self.running,
            -i64::from(self.weight),
            spread,
        ))
    }
}

impl Movable {
    fn new(assignment: &Assignment<'_>, pool: usize) -> Self {
        let workers = assignment.loads.len();
        let mut movable = Self { by_worker: vec![BTreeMap::new(); workers], held: vec![Vec::new(); workers] };
        for (index, task) in assignment.problem.tasks.iter().enumerate().filter(|(_, task)| task.pool == pool) {
            let Some(worker) = assignment.targets[index] else { continue };
            let about_to_start = task.owner != Some(worker)
                && (assignment.is_urgent(task) || task.target == Some(worker))
                && (task.warm.contains(&worker) || assignment.is_urgent(task) && task.holders.contains(&worker));
            if about_to_start || task.avoid.is_some() {
                continue;
            }
            movable.by_worker[worker].entry(Kind::of(task, worker)).or_default().insert(index);
            for holder in task.owner.iter().chain(&task.warm).chain(&task.holders).filter(|holder| **holder != worker) {
                movable.held[*holder].push(index);
            }
        }
        movable
    }

    /// A task whose state `to` has, from any worker that is as loaded as `from` and has more of its group.
    fn held_by(&self, assignment: &Assignment<'_>, from: usize, to: usize) -> Option<usize> {
        lowest(self.held[to].iter().filter_map(|index| {
            let (task, source) = (&assignment.problem.tasks[*index], assignment.targets[*index]?);
            let cost = Kind::of(task, source).cost(assignment, source, to)?;
            let spreads =
                task.owner == Some(to) || assignment.crowding(task.group, to) < assignment.crowding(task.group, source);
            (spreads && assignment.level(source, 0) >= assignment.level(from, 0))
                .then_some(((task.owner != Some(to), cost), *index))
        }))
    }

    fn cheapest(&self, assignment: &Assignment<'_>, from: usize, to: usize) -> Option<usize> {
        lowest(
            self.by_worker[from]
                .iter()
                .filter_map(|(kind, tasks)| Some((kind.cost(assignment, from, to)?, *tasks.last()?))),
        )
    }

    fn remove(&mut self, assignment: &Assignment<'_>, index: usize) {
        let task = &assignment.problem.tasks[index];
        if let Some(worker) = assignment.targets[index]
            && let Some(tasks) = self.by_worker[worker].get_mut(&Kind::of(task, worker))
        {
            tasks.remove(&index);
        }
    }
}
