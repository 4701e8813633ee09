use rillway_coordinator::assignor::{Availability, Problem, Task, Worker, assign};

fn problem(threads: &[u32], groups: &[usize]) -> Problem {
    let tasks =
        groups.iter().enumerate().flat_map(|(group, count)| vec![Task { group, weight: 1, ..Task::default() }; *count]);
    let mut problem = Problem { workers: Vec::new(), pools: vec![Vec::new()], tasks: tasks.collect() };
    threads.iter().for_each(|threads| add_worker(&mut problem, *threads));
    problem
}

fn add_worker(problem: &mut Problem, threads: u32) {
    problem.pools[0].push(problem.workers.len());
    problem.workers.push(Worker { threads, rack: None, availability: Availability::Ready });
}

/// Carries out an assignment, and counts the tasks that changed owner.
fn settle(problem: &mut Problem) -> usize {
    let mut moved = 0;
    for (placement, task) in assign(problem).into_iter().zip(&mut problem.tasks) {
        moved += usize::from(task.owner != placement.target);
        (task.owner, task.target, task.standbys) = (placement.target, placement.target, placement.standbys);
    }
    moved
}

fn counts(problem: &Problem, is_counted: impl Fn(&Task, usize) -> bool) -> Vec<usize> {
    (0..problem.workers.len())
        .map(|worker| problem.tasks.iter().filter(|task| is_counted(task, worker)).count())
        .collect()
}

fn owned(problem: &Problem) -> Vec<usize> {
    counts(problem, |task, worker| task.owner == Some(worker))
}

#[test]
fn tasks_follow_threads() {
    let mut problem = problem(&[1, 2, 5], &[16]);
    settle(&mut problem);
    assert_eq!(owned(&problem), [2, 4, 10]);
}

#[test]
fn adding_a_worker_moves_the_least_possible() {
    for (workers, groups) in [(1, vec![7]), (3, vec![12, 12]), (10, vec![95, 8]), (500, vec![100; 100])] {
        let mut problem = problem(&vec![4; workers], &groups);
        let tasks = settle(&mut problem);
        add_worker(&mut problem, 4);
        assert_eq!(settle(&mut problem), tasks / (workers + 1));
        let owned = owned(&problem);
        assert!(owned.iter().max().unwrap() - owned.iter().min().unwrap() <= 1, "{owned:?}");
    }
}

#[test]
fn each_sub_topology_is_spread_as_workers_come() {
    let mut problem = problem(&[1], &[6, 6]);
    for share in [6, 3, 2] {
        settle(&mut problem);
        let first = counts(&problem, |task, worker| task.group == 0 && task.owner == Some(worker));
        assert!(first.iter().all(|count| *count == share), "{first:?}");
        add_worker(&mut problem, 1);
    }
}

#[test]
fn a_heavy_task_gets_a_worker_to_itself() {
    let mut problem = problem(&[1, 1], &[6]);
    settle(&mut problem);
    problem.tasks[0].weight = 10;
    assert_eq!(settle(&mut problem), 2);
    assert_eq!(owned(&problem), [1, 5]);
}

#[test]
fn a_returning_worker_gets_the_tasks_whose_state_it_has() {
    let mut problem = problem(&[1, 1], &[6]);
    settle(&mut problem);
    add_worker(&mut problem, 1);
    problem.tasks[..2].iter_mut().for_each(|task| task.holders = vec![2]);
    assert_eq!(settle(&mut problem), 2);
    assert!(problem.tasks[..2].iter().all(|task| task.owner == Some(2)));
}

#[test]
fn a_task_without_an_owner_goes_to_a_warm_worker_however_loaded() {
    let mut problem = problem(&[1, 1, 1], &[3]);
    for task in &mut problem.tasks {
        (task.warm, task.holders) = (vec![1], vec![0, 1]);
    }
    settle(&mut problem);
    assert_eq!(owned(&problem), [0, 3, 0]);
}

#[test]
fn standbys_leave_their_tasks_rack_when_another_appears() {
    let mut problem = problem(&[1, 1], &[4]);
    problem.workers.iter_mut().for_each(|worker| worker.rack = Some(0));
    problem.tasks.iter_mut().for_each(|task| task.standbys_wanted = 1);
    settle(&mut problem);
    assert_eq!(counts(&problem, |task, worker| task.standbys == [worker] && task.owner != Some(worker)), [2, 2]);
    add_worker(&mut problem, 1);
    problem.workers[2].rack = Some(1);
    settle(&mut problem);
    assert!(problem.tasks.iter().all(|task| (task.owner == Some(2)) != (task.standbys == [2])));
}

#[test]
fn any_cluster_comes_to_rest_within_the_rules() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let threads: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.u32(1..9)).collect();
        let mut problem = problem(&threads, &[rng.usize(1..20), rng.usize(1..20)]);
        problem.pools.push((0..threads.len()).filter(|_| rng.bool()).collect());
        for worker in &mut problem.workers {
            worker.rack = rng.bool().then(|| rng.usize(0..3));
            worker.availability = [Availability::Damped, Availability::Draining, Availability::Leaving]
                .get(rng.usize(0..9))
                .map_or(Availability::Ready, |odd| *odd);
        }
        for task in &mut problem.tasks {
            (task.pool, task.weight, task.standbys_wanted) = (task.group, rng.u32(1..12), rng.usize(0..3));
            task.owner = rng.choice(&problem.pools[task.pool]).copied().filter(|_| rng.bool());
        }
        settle(&mut problem);
        assert_eq!(settle(&mut problem), 0, "seed {seed}");
        let standbys = |problem: &Problem| problem.tasks.iter().map(|task| task.standbys.clone()).collect::<Vec<_>>();
        let rests = (0..5).any(|_| {
            let before = standbys(&problem);
            settle(&mut problem) == 0 && standbys(&problem) == before
        });
        assert!(rests, "seed {seed}");
        for task in &problem.tasks {
            let serves = |worker: &&usize| problem.workers[**worker].availability <= Availability::Damped;
            let serving: Vec<_> = problem.pools[task.pool].iter().filter(serves).collect();
            let mut places: Vec<_> = task.owner.iter().chain(&task.standbys).collect();
            places.sort();
            places.dedup();
            if !serving.is_empty() {
                assert!(places.iter().all(|place| serving.contains(place)), "seed {seed}");
                assert_eq!(places.len(), serving.len().min(1 + task.standbys_wanted), "seed {seed}");
            }
        }
    }
}

#[test]
fn holding_state_does_not_gather_a_sub_topology_on_one_worker() {
    let mut problem = problem(&[1], &[4, 4]);
    settle(&mut problem);
    add_worker(&mut problem, 1);
    problem.tasks[..4].iter_mut().for_each(|task| task.holders = vec![1]);
    settle(&mut problem);
    assert_eq!(counts(&problem, |task, worker| task.group == 0 && task.owner == Some(worker)), [2, 2]);
}
