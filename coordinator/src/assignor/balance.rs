//! Moves tasks from the most loaded workers to the least, for as long as that helps.

use std::collections::{BTreeMap, BTreeSet};

use super::{Board, Task};

/// Tasks on one worker that are equally good to move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    /// It runs there already, so moving it costs a handover.
    running: bool,
    group: usize,
    weight: u32,
}

/// The tasks of one pool that may move.
struct Movable {
    by_worker: Vec<BTreeMap<Kind, BTreeSet<usize>>>,
    /// For each worker, those whose state it has.
    held: Vec<Vec<usize>>,
}

pub(super) fn even_out(board: &mut Board<'_>) {
    // Each move lowers the higher of two levels, so this ends.
    loop {
        let moves: usize = (0..board.takers.len()).map(|pool| even_out_pool(board, pool)).sum();
        if moves == 0 {
            return;
        }
    }
}

fn even_out_pool(board: &mut Board<'_>, pool: usize) -> usize {
    let mut movable = Movable::new(board, pool);
    let mut givers = board.problem.pools[pool].clone();
    let mut moves = 0;
    while let Some(to) = lowest(board.takers[pool].iter().map(|worker| (board.level(*worker, 1), *worker)))
        && let Some(from) = lowest(givers.iter().map(|worker| (-board.level(*worker, 0), *worker)))
        && board.level(to, 1) < board.level(from, 0)
    {
        match movable.held_by(board, from, to).or_else(|| movable.cheapest(board, from, to)) {
            Some(index) => {
                movable.remove(board, index);
                board.put(index, to);
                moves += 1;
            }
            None => givers.retain(|worker| *worker != from),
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

    /// Lower is better. Absent if the move would not help.
    fn cost(self, board: &Board<'_>, from: usize, to: usize) -> Option<(bool, i64, f64)> {
        let spread = board.crowding(self.group, to) - board.crowding(self.group, from);
        (board.level(to, self.weight) < board.level(from, 0)).then_some((self.running, -i64::from(self.weight), spread))
    }
}

impl Movable {
    fn new(board: &Board<'_>, pool: usize) -> Self {
        let workers = board.loads.len();
        let mut movable = Self { by_worker: vec![BTreeMap::new(); workers], held: vec![Vec::new(); workers] };
        for (index, task) in board.problem.tasks.iter().enumerate().filter(|(_, task)| task.pool == pool) {
            let Some(worker) = board.targets[index] else { continue };
            let about_to_start = task.owner != Some(worker)
                && (board.is_urgent(task) || task.target == Some(worker))
                && (task.warm.contains(&worker) || board.is_urgent(task) && task.holders.contains(&worker));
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
    fn held_by(&self, board: &Board<'_>, from: usize, to: usize) -> Option<usize> {
        lowest(self.held[to].iter().filter_map(|index| {
            let (task, source) = (&board.problem.tasks[*index], board.targets[*index]?);
            let cost = Kind::of(task, source).cost(board, source, to)?;
            let spreads = task.owner == Some(to) || board.crowding(task.group, to) < board.crowding(task.group, source);
            (spreads && board.level(source, 0) >= board.level(from, 0))
                .then_some(((task.owner != Some(to), cost), *index))
        }))
    }

    fn cheapest(&self, board: &Board<'_>, from: usize, to: usize) -> Option<usize> {
        lowest(
            self.by_worker[from].iter().filter_map(|(kind, tasks)| Some((kind.cost(board, from, to)?, *tasks.last()?))),
        )
    }

    fn remove(&mut self, board: &Board<'_>, index: usize) {
        let task = &board.problem.tasks[index];
        if let Some(worker) = board.targets[index]
            && let Some(tasks) = self.by_worker[worker].get_mut(&Kind::of(task, worker))
        {
            tasks.remove(&index);
        }
    }
}
