//! Windows after a repartition, whatever the order in which tasks run.

use fastrand::Rng;

use crate::model::{SHAPES, Shape, expected, found, generate};
use crate::script::{compacted, pipeline, shown, sorted};
use crate::simulator::{Simulator, seeds};

/// Each way to get a window's result once.
fn finals(shape: Shape, store: &str, grace: i64, seed: u64) -> String {
    if seed % 4 < 2 {
        return shape.steps(store, grace, "final");
    }
    format!("{}, suppress: {{store: {store}-held, until: window_closes}}", shape.steps(store, grace, "updates"))
}

#[test]
fn updates_end_at_the_same_totals() {
    for (shape, seed) in SHAPES.into_iter().flat_map(|shape| (0..seeds()).map(move |seed| (shape, seed))) {
        let grace = [0, 7, 40][seed as usize % 3];
        let mut simulator = Simulator::new(&pipeline(&shape.steps("sums", grace, "updates")), &[("in", 3)], seed);
        let events = generate(&mut simulator, "in", 3, &mut Rng::with_seed(seed)).concat();
        let lines = compacted(simulator.run().read("out"));
        assert_eq!(found(&lines), expected(&shape.sums(&events, grace)), "{shape:?}, seed {seed}");
    }
}

#[test]
fn the_least_mark_closes_each_window_once_and_the_end_closes_the_rest() {
    for (shape, seed) in SHAPES.into_iter().flat_map(|shape| (0..seeds()).map(move |seed| (shape, seed))) {
        let grace = [0, 7, 40][seed as usize % 3];
        let mut simulator = Simulator::new(&pipeline(&finals(shape, "sums", grace, seed)), &[("in", 4)], seed);
        let partitions = generate(&mut simulator, "in", 4, &mut Rng::with_seed(seed));
        let least_mark = partitions.iter().map(|events| events.last().unwrap().stamp).min().unwrap();
        let all = shape.sums(&partitions.concat(), grace);
        let mut closed = all.clone();
        closed.retain(|sum| shape.closes_at(sum.window.unwrap().1, grace) <= least_mark);
        assert!(closed.len() < all.len());
        assert_eq!(found(&simulator.run().read("out")), expected(&closed), "{shape:?}, seed {seed}");
        assert!(!simulator.all_ended());
        assert_eq!(found(&simulator.close().read("out")), expected(&all), "{shape:?}, seed {seed}");
        assert!(simulator.all_ended());
    }
}

#[test]
fn finals_are_on_time_through_two_and_three_hops() {
    for seed in 0..4 * seeds() {
        let mut rng = Rng::with_seed(seed);
        let hops: Vec<_> = (0..rng.usize(2..=3)).map(|_| (SHAPES[rng.usize(..4)], rng.i64(0..2) * 5)).collect();
        let step = |(hop, (shape, grace)): (usize, &(Shape, i64))| finals(*shape, &format!("hop{hop}"), *grace, seed);
        let steps = hops.iter().enumerate().map(step).collect::<Vec<_>>().join(", to_stream, ");
        // With three keys, some tasks of each hop get no data; nor does the last input partition.
        let mut simulator = Simulator::new(&pipeline(&steps), &[("in", 4)], seed);
        simulator.closed = true;
        let events = generate(&mut simulator, "in", 3, &mut rng).concat();
        let all = hops.iter().fold(events, |events, (shape, grace)| shape.sums(&events, *grace));
        assert_eq!(found(&simulator.run().read("out")), expected(&all), "{hops:?}, seed {seed}");
    }
}

#[test]
fn a_record_keeps_its_first_tasks_time_through_stateless_hops() {
    for seed in 0..seeds() {
        let shape = SHAPES[seed as usize % 4];
        let hops = "select_key: value.id, repartition: {name: one, partitions: 1}, \
                    select_key: value.id + 1, repartition: {name: two, partitions: 2}";
        let file = pipeline(&format!("{hops}, {}", shape.steps("sums", 3, "final")));
        let mut simulator = Simulator::new(&file, &[("in", 3)], seed);
        let events = generate(&mut simulator, "in", 3, &mut Rng::with_seed(seed)).concat();
        assert_eq!(found(&simulator.close().read("out")), expected(&shape.sums(&events, 3)), "seed {seed}");
    }
}

#[test]
fn a_suppressed_row_is_late_only_by_what_exceeds_its_wait() {
    for seed in 0..seeds() {
        let held = "select_key: value.id, to_table: {store: rows}, suppress: {store: held, until: 6ms}, to_stream";
        let file = pipeline(&format!("{held}, {}", SHAPES[0].steps("sums", 0, "final")));
        let mut simulator = Simulator::new(&file, &[("in", 3)], seed);
        let mut events = generate(&mut simulator, "in", 3, &mut Rng::with_seed(seed)).concat();
        events.iter_mut().for_each(|event| event.stamp = event.time.max(event.stamp - 6));
        assert_eq!(found(&simulator.close().read("out")), expected(&SHAPES[0].sums(&events, 0)), "seed {seed}");
    }
}

#[test]
fn finals_of_each_tasks_own_clock_are_on_time_downstream() {
    for seed in 0..seeds() {
        let first = "group_by_key, count: {store: first, emit: final, window: {tumbling: 10ms}}";
        let second = "group_by: 1, reduce: {store: second, add: acc + value, emit: final, window: {tumbling: 20ms}}";
        let mut simulator = Simulator::new(&pipeline(&format!("{first}, to_stream, {second}")), &[("in", 3)], seed);
        for (time, key) in (0..60).flat_map(|time| ["a", "b", "c", "d", "e"].map(|key| (time, key))) {
            simulator.produce("in", key, "1", time);
        }
        assert_eq!(shown(&simulator.close().read("out")), ["1[0,20]=100", "1[20,40]=100", "1[40,60]=100"]);
    }
}

#[test]
fn a_cogroup_of_unequal_topics_is_exact() {
    let file = "
sources: {a: {stream: a}, b: {stream: b}}
pipelines:
  x: {from: a, steps: [group_by: value.id % 3]}
  y: {from: b, steps: [group_by: value.id % 3]}
  both:
    from: [x, y]
    steps:
      - cogroup:
          store: sums
          emit: final
          window: {tumbling: 10ms, grace: 4ms}
          init: {id: 0}
          add: {x: {id: acc.id + value.id}, y: {id: acc.id + value.id}}
    to: out";
    for seed in 0..seeds() {
        let (mut simulator, mut rng) = (Simulator::new(file, &[("a", 1), ("b", 3)], seed), Rng::with_seed(seed));
        let events = [generate(&mut simulator, "a", 1, &mut rng), generate(&mut simulator, "b", 3, &mut rng)];
        let all = SHAPES[0].sums(&events.concat().concat(), 4);
        assert_eq!(found(&simulator.close().read("out")), expected(&all), "seed {seed}");
    }
}

const COUNT: &str = "group_by: value, count: {store: counts, emit: final, window: {tumbling: 10ms, grace: 0s}}";

/// Restarts would begin the wait for idleness anew.
fn without_restarts(steps: &str, partitions: u32, seed: u64) -> Simulator {
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", partitions)], seed);
    simulator.restarts = 0;
    simulator
}

#[test]
fn a_silent_partition_holds_windows_open_for_a_while_and_again_once_it_wakes() {
    let after_a_hop = format!("select_key: value, repartition, {COUNT}");
    for (steps, seed) in [COUNT, &after_a_hop].into_iter().flat_map(|steps| (0..4).map(move |seed| (steps, seed))) {
        let mut simulator = Simulator::new(&format!("late_topic: late\n{}", pipeline(steps)), &[("in", 2)], seed);
        simulator.restarts = 0;
        let mut at = |now, records: &[(u32, i64)]| {
            simulator.now = now;
            records.iter().for_each(|(partition, time)| simulator.produce_to("in", *partition, "7", *time));
            (shown(&simulator.run().read("out")), simulator.dropped("late"))
        };
        assert_eq!(at(0, &[(0, 1), (0, 2)]), (vec![], 0));
        assert_eq!(at(9_999, &[(0, 15)]), (vec![], 0));
        assert_eq!(at(10_000, &[]), (vec!["7[0,10]=2".into()], 0));
        assert_eq!(at(10_001, &[(1, 3), (1, 16)]), (vec!["7[0,10]=2".into()], 1));
        assert_eq!(at(10_002, &[(0, 50)]).0.len(), 1);
        assert_eq!(at(10_003, &[(1, 17), (1, 20)]), (vec!["7[0,10]=2".into(), "7[10,20]=3".into()], 1));
    }
}

#[test]
fn inputs_that_wake_together_lose_nothing_to_the_faster_one() {
    for seed in 0..seeds() {
        let mut simulator = without_restarts(&format!("select_key: value, repartition, {COUNT}"), 3, seed);
        simulator.run().now = 60_000;
        simulator.run();
        for (partition, time) in (0..3).flat_map(|partition| (0..=30).map(move |time| (partition, time))) {
            simulator.produce_to("in", partition, "7", time);
        }
        assert_eq!(shown(&simulator.run().read("out")), ["7[0,10]=30", "7[10,20]=30", "7[20,30]=30"], "seed {seed}");
    }
}

#[test]
fn an_input_that_lags_is_never_idle() {
    let file =
        format!("sources: {{in: {{stream: [a, b]}}}}\npipelines: {{p: {{from: in, steps: [{COUNT}], to: out}}}}");
    let mut simulator = Simulator::new(&file, &[("a", 2), ("b", 1)], 0);
    (simulator.restarts, simulator.stalled) = (0, Some("b"));
    simulator.produce_to("b", 0, "7", 5);
    simulator.produce_to("a", 1, "7", 5);
    simulator.produce_to("a", 1, "7", 99);
    simulator.run().now = 60_000;
    assert_eq!(simulator.run().read("out"), []);
    simulator.stalled = None;
    assert_eq!(shown(&simulator.close().read("out")), ["7[0,10]=2", "7[90,100]=1"]);
}

#[test]
fn marks_and_clocks_survive_a_restart_of_every_task() {
    let mut simulator = without_restarts(COUNT, 2, 0);
    simulator.produce_to("in", 0, "7", 25);
    simulator.produce_to("in", 1, "7", 5);
    simulator.run();
    (0..simulator.tasks.len()).for_each(|index| simulator.restart(index));
    simulator.produce_to("in", 0, "7", 6);
    simulator.produce_to("in", 1, "7", 7);
    simulator.produce_to("in", 1, "7", 10);
    assert_eq!(shown(&simulator.run().read("out")), ["7[0,10]=2"]);
    assert_eq!(simulator.dropped("late"), 1);
}

#[test]
fn with_one_upstream_task_the_operators_own_clock_decides() {
    let mut simulator = without_restarts(&format!("filter: value > 0, {COUNT}"), 1, 0);
    for (value, time) in [("7", 1), ("0", 99), ("7", 2), ("8", 10), ("7", 3)] {
        simulator.produce_to("in", 0, value, time);
    }
    assert_eq!(sorted(shown(&simulator.run().read("out"))), ["7[0,10]=2"]);
}

#[test]
fn held_results_leave_at_the_time_that_is_announced() {
    let windows =
        ["tumbling: 10ms", "sliding: 10ms", "session: 10ms"].map(|shape| format!("window: {{{shape}, grace: 3ms}}"));
    let finals = windows.iter().map(|window| format!("group_by_key, count: {{store: s, emit: final, {window}}}"));
    let suppressed = windows.iter().map(|window| {
        format!("group_by_key, count: {{store: s, {window}}}, suppress: {{store: held, until: window_closes}}")
    });
    for steps in finals.chain(suppressed) {
        let mut driver = crate::script::driver(&pipeline(&steps));
        let mut released_at = |time| {
            crate::script::pipe(&mut driver, "in", &format!("k{time}"), "1", time).unwrap();
            (driver.take_output().len(), driver.pending().unwrap()[0].1)
        };
        let (_, until) = released_at(104);
        assert_eq!((released_at(until - 1), released_at(until).0), ((0, until), 1), "{steps}");
    }
}
