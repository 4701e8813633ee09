//! `close_after_silence`.

use fastrand::Rng;

use crate::model::{SHAPES, expected, found, generate};
use crate::script::{driver, pipe, pipeline, shown, sorted};
use crate::simulator::{Simulator, seeds};

const FINALS: &str = "count: {store: counts, emit: final, window: {tumbling: 10s}}";
const SUPPRESSED: &str =
    "count: {store: counts, window: {tumbling: 10s}}, suppress: {store: held, until: window_closes}";

fn closing(file: &str) -> String {
    format!("close_after_silence: 3s\n{file}")
}

/// Restarts would begin the wait anew.
fn simulator(file: &str, catalog: &[(&str, u32)], seed: u64) -> Simulator {
    let mut simulator = Simulator::new(file, catalog, seed);
    simulator.restarts = 0;
    simulator
}

fn output_at(simulator: &mut Simulator, now: i64) -> Vec<String> {
    simulator.now = now;
    sorted(shown(&simulator.run().read("out")))
}

/// On one partition and several, with a repartition and without, as finals and through `suppress`.
fn counts() -> impl Iterator<Item = (String, u32, u64)> {
    let steps = ["group_by_key", "group_by: lower(key)"].map(|by| [FINALS, SUPPRESSED].map(|it| format!("{by}, {it}")));
    let cases = [(1, 0), (1, 1), (3, 0), (3, 1)];
    steps
        .concat()
        .into_iter()
        .flat_map(move |steps| cases.map(|(partitions, seed)| (pipeline(&steps), partitions, seed)))
}

#[test]
fn silence_closes_the_open_window_once_and_later_windows_still_count() {
    for (file, partitions, seed) in counts() {
        let mut simulator = simulator(&closing(&format!("late_topic: late\n{file}")), &[("in", partitions)], seed);
        [1000, 2000].iter().for_each(|time| simulator.produce("in", "a", "1", *time));
        assert_eq!([0, 2999].map(|now| output_at(&mut simulator, now).len()), [0, 0], "{file}");
        assert_eq!(output_at(&mut simulator, 3000), ["a[0,10000]=2"], "{partitions} partitions: {file}");

        // However long the silence, and through a restart, it closes only what was open.
        output_at(&mut simulator, 500_000);
        (0..simulator.tasks.len()).for_each(|index| simulator.restart(index));
        output_at(&mut simulator, 500_000);
        output_at(&mut simulator, 600_000);
        [3000, 10_000, 19_999].iter().for_each(|time| simulator.produce("in", "a", "1", *time));
        assert_eq!(output_at(&mut simulator, 600_001), ["a[0,10000]=2"], "{partitions} partitions: {file}");
        assert_eq!(output_at(&mut simulator, 603_001), ["a[0,10000]=2", "a[10000,20000]=2"], "{file}");
        assert_eq!(simulator.dropped("late"), 1, "{file}");
    }
}

#[test]
fn without_the_setting_silence_closes_nothing() {
    for (file, partitions, seed) in counts() {
        let mut simulator = simulator(&file, &[("in", partitions)], seed);
        simulator.produce("in", "a", "1", 1000);
        assert_eq!([0, 60_000, 600_000].map(|now| output_at(&mut simulator, now).len()), [0; 3], "{file}");
    }
}

#[test]
fn a_lull_in_live_input_closes_no_window_before_its_time() {
    for (file, partitions, seed) in counts() {
        let mut simulator = simulator(&closing(&file), &[("in", partitions)], seed);
        simulator.epoch = 0;
        for now in [1000, 9000] {
            simulator.produce("in", "a", "1", now);
            assert_eq!([now, now + 3999].map(|now| output_at(&mut simulator, now).len()), [0, 0], "{file}");
        }
        assert_eq!(output_at(&mut simulator, 13_000), ["a[0,10000]=2"], "{file}");
    }
}

#[test]
fn nothing_closes_while_an_input_lags_or_its_end_is_in_doubt() {
    for (file, partitions, seed) in counts() {
        let mut simulator = simulator(&closing(&file), &[("in", partitions)], seed);
        simulator.produce("in", "a", "1", 1000);
        simulator.run().stalled = Some("in");
        simulator.produce("in", "a", "1", 2000);
        assert_eq!([1, 60_000].map(|now| output_at(&mut simulator, now).len()), [0, 0], "{file}");
        simulator.stalled = None;
        simulator.run().tasks.iter_mut().for_each(|runner| runner.task.doubt_ends(70_000));
        assert_eq!(output_at(&mut simulator, 69_999).len(), 0, "{file}");
        assert_eq!(output_at(&mut simulator, 70_000), ["a[0,10000]=2"], "{file}");
    }
}

#[test]
fn a_task_that_fell_silent_and_then_stalled_holds_windows_open() {
    let mut simulator = simulator(&closing(&pipeline(&format!("group_by: value, {FINALS}"))), &[("in", 2)], 0);
    [0, 5000].iter().for_each(|now| _ = output_at(&mut simulator, *now));
    simulator.paused = Some(1);
    (0..2).for_each(|partition| simulator.produce_to("in", partition, "7", 1000));
    assert_eq!([6000, 60_000].map(|now| output_at(&mut simulator, now).len()), [0, 0]);
    simulator.paused = None;
    output_at(&mut simulator, 61_000);
    assert_eq!(output_at(&mut simulator, 64_000), ["7[0,10000]=2"]);
}

#[test]
fn through_several_hops_silence_gives_what_the_end_of_the_input_would() {
    for seed in 0..2 * seeds() {
        let mut rng = Rng::with_seed(seed);
        let hops: Vec<_> = (0..rng.usize(1..=3)).map(|_| (SHAPES[rng.usize(..4)], rng.i64(0..2) * 5)).collect();
        let steps =
            hops.iter().enumerate().map(|(hop, (shape, grace))| shape.steps(&format!("s{hop}"), *grace, "final"));
        let file = closing(&pipeline(&Vec::from_iter(steps).join(", to_stream, ")));
        let mut simulator = Simulator::new(&file, &[("in", 4)], seed);
        let events = generate(&mut simulator, "in", 3, &mut rng).concat();
        let all = hops.iter().fold(events, |events, (shape, grace)| shape.sums(&events, *grace));
        simulator.run().now = 3000;
        assert_eq!(found(&simulator.run().read("out")), expected(&all), "{hops:?}, seed {seed}");
    }
}

#[test]
fn silence_releases_what_joins_and_suppress_hold_in_tasks_and_in_the_driver() {
    let outer = "join: {with: b, type: outer, store: j, window: {before: 1m, after: 2m, grace: 1m}, value: left}";
    for (b, steps) in [
        ("stream: b", outer),
        ("stream: b", &format!("select_key: lower(key), {outer}")),
        ("table: b, versioned: 1h", "join: {with: b, type: left, store: j, grace: 1m, value: left}"),
        ("stream: b", "to_table: {store: rows}, suppress: {store: held, until: 1m}"),
    ] {
        let sources = format!("sources: {{a: {{stream: a}}, b: {{{b}}}}}");
        let file = closing(&format!("{sources}\npipelines: {{p: {{from: a, steps: [{steps}], to: out}}}}"));
        for (a, b) in [(1, 1), (3, 3), (3, 2)] {
            let mut simulator = simulator(&file, &[("a", a), ("b", b)], 0);
            simulator.produce("a", "k", "7", 1000);
            assert_eq!([0, 2999].map(|now| output_at(&mut simulator, now).len()), [0, 0], "{steps}");
            assert_eq!(output_at(&mut simulator, 3000), ["k=7"], "{a} and {b} partitions: {steps}");
        }
        let mut driver = driver(&file);
        pipe(&mut driver, "a", "k", "7", 1000).unwrap();
        driver.advance_wall_clock(2999).unwrap();
        assert_eq!(driver.take_output(), []);
        driver.advance_wall_clock(1).unwrap();
        assert_eq!(shown(&driver.take_output()), ["k=7"], "{steps}");
    }
}

#[test]
fn a_join_with_grace_waits_for_its_table_even_in_silence() {
    let file = "
sources: {a: {stream: a}, b: {table: b, versioned: 1h}}
pipelines: {p: {from: a, steps: [join: {with: b, store: j, grace: 1m, value: right}], to: out}}";
    let mut simulator = simulator(&closing(file), &[("a", 1), ("b", 1)], 0);
    simulator.produce("a", "k", "7", 1000);
    simulator.run().stalled = Some("b");
    simulator.produce("b", "k", "8", 500);
    assert_eq!(output_at(&mut simulator, 60_000).len(), 0);
    simulator.stalled = None;
    assert_eq!(output_at(&mut simulator, 61_000), ["k=8"]);
}
