//! Times the assignor on 10,000 tasks with a standby each, over 500 workers on 10 racks.

use std::time::Instant;

use rillway_coordinator::assignor::{Availability, Problem, Task, Worker, assign};

const TASKS: usize = 10_000;
const WORKERS: usize = 500;
const RUNS: usize = 9;

fn add_worker(problem: &mut Problem) {
    let index = problem.workers.len();
    problem.workers.push(Worker { threads: 4, rack: Some(index % 10), availability: Availability::Ready });
    problem.pools[0].push(index);
}

/// Prints the median time, and carries the result out.
fn measure(name: &str, problem: &mut Problem) {
    let mut runs: Vec<_> = (0..RUNS)
        .map(|_| {
            let started = Instant::now();
            let placements = assign(problem);
            (started.elapsed(), placements)
        })
        .collect();
    runs.sort_by_key(|(time, _)| *time);
    let (time, placements) = runs.swap_remove(RUNS / 2);
    let mut moved = 0;
    for (task, placement) in problem.tasks.iter_mut().zip(placements) {
        moved += usize::from(task.owner != placement.target);
        (task.owner, task.target) = (placement.target, placement.target);
        (task.warm, task.holders) = (placement.standbys.clone(), placement.standbys.clone());
        task.standbys = placement.standbys;
    }
    println!("{name:<28}{:>8.1} ms {moved:>6} tasks placed or moved", time.as_secs_f64() * 1e3);
}

fn main() {
    let task = |index| Task { group: index / 100, weight: 1, standbys_wanted: 1, ..Task::default() };
    let mut problem = Problem { workers: Vec::new(), pools: vec![Vec::new()], tasks: (0..TASKS).map(task).collect() };
    (0..WORKERS).for_each(|_| add_worker(&mut problem));
    measure("from nothing", &mut problem);
    measure("nothing changed", &mut problem);
    add_worker(&mut problem);
    measure("one worker added", &mut problem);
    problem.workers[..WORKERS / 2].iter_mut().for_each(|worker| worker.availability = Availability::Draining);
    measure("half the workers drained", &mut problem);
    (0..WORKERS / 2).for_each(|_| add_worker(&mut problem));
    measure("250 workers added", &mut problem);
}
