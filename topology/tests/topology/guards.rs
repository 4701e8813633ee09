//! Wrong clocks, other partitioners, and inputs that are read at different speeds.

use rillway_record::{Offset, Partition, RawRecord, RecordBuffer, Route, TopicPartition, time};
use rillway_topology::Topology;

use crate::script::{compacted, driver, pipe, pipeline, program, shown, sorted};
use crate::simulator::{Simulator, seeds};

const HOUR: i64 = 3_600_000;
const COUNT: &str = "group_by_key, count: {store: counts, window: {tumbling: 10s, grace: 0s}}";

#[test]
fn one_future_timestamp_is_an_error_of_that_record_and_closes_nothing() {
    let run = |settings: &str| {
        let mut simulator = Simulator::new(&format!("{settings}\n{}", pipeline(COUNT)), &[("in", 1)], 0);
        (simulator.epoch, simulator.now) = (0, 101_000);
        for (key, time) in [("a", 100_000), ("b", 7_300_000), ("a", 101_000)] {
            simulator.produce("in", key, "1", time);
        }
        simulator.try_run().map(|()| simulator)
    };
    let guarded = run("on_error: {dead_letter: dlq}").unwrap();
    assert_eq!(shown(&compacted(guarded.read("out"))), ["a[100000,110000]=2"]);
    assert_eq!(Vec::from_iter(guarded.read("dlq").iter().map(|line| line.record.key.to_string())), ["b"]);

    let error = run("").err().expect("by default it stops the task").to_string();
    assert!(["offset 1", "more than 1h ahead", "`max_future`"].iter().all(|part| error.contains(part)), "{error}");

    for believing in ["max_future: none", "max_future: 2h"] {
        assert_eq!(run(believing).unwrap().dropped("late"), 1, "{believing}");
    }
}

#[test]
fn the_driver_judges_by_the_real_time_until_it_is_told_another() {
    let mut driver = driver(&format!("on_error: skip\n{}", pipeline("")));
    let accepts = |driver: &mut rillway_engine::Driver, time| {
        pipe(driver, "in", "a", "1", time).unwrap();
        !driver.take_output().is_empty()
    };
    driver.set_present(101_000);
    assert_eq!([101_001 + HOUR, 101_000 + HOUR].map(|time| accepts(&mut driver, time)), [false, true]);
    driver.advance_wall_clock(1).unwrap();
    assert!(accepts(&mut driver, 101_001 + HOUR));

    let mut driver = crate::script::driver(&format!("on_error: skip\n{}", pipeline("")));
    assert_eq!([5, time::now(), time::now() + 2 * HOUR].map(|time| accepts(&mut driver, time)), [true, true, false]);
}

#[test]
fn a_replay_with_one_partition_an_hour_ahead_gives_the_live_totals() {
    let steps = "group_by: value, count: {store: counts, emit: final, window: {tumbling: 1m}}";
    let expected =
        sorted((0..60).map(|minute| format!("7[{},{}]=6", minute * 60_000, (minute + 1) * 60_000)).collect());
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], seed);
        for time in (0..HOUR).step_by(20_000) {
            (0..2).for_each(|partition| simulator.produce_to("in", partition, "7", time));
        }
        simulator.paused = Some(1);
        assert_eq!(simulator.run().read("out"), []);
        simulator.paused = None;
        assert_eq!(sorted(shown(&simulator.close().read("out"))), expected, "seed {seed}");
        assert_eq!(simulator.dropped("late"), 0);
    }
}

#[test]
fn a_task_that_has_stalled_does_not_take_its_partition_for_idle() {
    let steps = "group_by: value, count: {store: counts, emit: final, window: {tumbling: 10ms}}";
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], 0);
    simulator.restarts = 0;
    for (partition, time) in [(0, 1), (0, 50), (1, 2)] {
        simulator.produce_to("in", partition, "7", time);
    }
    // It wakes after 20 s, and its consumer has yet to hear of the next record.
    simulator.run().now = 20_000;
    simulator.tasks[1].task.doubt_ends(22_000);
    assert_eq!(simulator.run().read("out"), []);
    simulator.produce_to("in", 1, "7", 3);
    simulator.run().now = 30_000;
    simulator.run().now = 40_000;
    assert_eq!(shown(&simulator.run().read("out")), ["7[0,10]=3"]);
}

#[test]
fn six_partitions_join_one() {
    let file = "
sources: {orders: {stream: orders}, users: {table: users}}
pipelines: {p: {from: orders, steps: [join: {with: users, value: right}], to: out}}";
    let mut simulator = Simulator::new(file, &[("orders", 6), ("users", 1)], 0);
    let plan = format!("{:?}", simulator.plan.layout().topics);
    assert!(plan.contains("6 partitions meet 1"), "{plan}");
    (10..40).for_each(|user| simulator.produce("users", user.to_string(), &user.to_string(), 0));
    (10..40).for_each(|user| simulator.produce("orders", user.to_string(), "0", 1));
    assert_eq!(
        sorted(shown(&simulator.run().read("out"))),
        Vec::from_iter((10..40).map(|user| format!("{user}={user}")))
    );
}

fn with_source(source: &str, steps: &str) -> String {
    format!("sources: {{in: {{{source}}}}}\npipelines: {{p: {{from: in, steps: [{steps}], to: out}}}}")
}

/// Java's producer puts `TT0124` on partition 10 of 15, and librdkafka's default partitioner on 9.
fn is_misplaced_on(partition: u32, source: &str, steps: &str) -> bool {
    let mut records = RecordBuffer::default();
    records.push(Offset(0), RawRecord::new(None, Some(b"1"), 0));
    records.push(Offset(1), RawRecord::new(Some(b"TT0124"), Some(b"1"), 0));
    let place = TopicPartition::new("in", Partition(partition));
    let found = program(&with_source(source, steps), &[("in", 15)]).first_misplaced(&place, &records);
    found.inspect(|offset| assert_eq!(*offset, Offset(1))).is_some()
}

#[test]
fn a_misplaced_key_is_found_where_state_relies_on_its_place() {
    let count = "filter: value > 0, group_by_key, count: {store: counts}";
    for (source, steps) in [("stream: in", count), ("table: in", "")] {
        assert_eq!([9, 10].map(|partition| is_misplaced_on(partition, source, steps)), [true, false], "{source}");
    }
    for steps in ["filter: value > 0", "group_by: value, count: {store: counts}", &format!("repartition, {count}")] {
        assert!(!is_misplaced_on(9, "stream: in", steps), "{steps}");
    }
}

#[test]
fn the_source_option_brings_misplaced_keys_together_under_every_rule() {
    let with_two_partitioners = |source, steps: &str| {
        assert!(!is_misplaced_on(9, source, steps));
        let mut simulator = Simulator::new(&with_source(source, steps), &[("in", 15)], 0);
        simulator.append("in", Route::To(Partition(9)), RawRecord::new(Some(b"TT0124"), Some(b"1"), 0));
        simulator.produce("in", "TT0124", "1", 0);
        simulator.produce_to("in", 3, "null", 0);
        shown(&compacted(simulator.run().read("out")))
    };
    for group in ["group_by_key", "group_by: key"] {
        let steps = format!("filter: value > 0, {group}, count: {{store: counts}}");
        assert_eq!(with_two_partitioners("stream: in, repartition: true", &steps), ["TT0124=2"]);
    }
    assert_eq!(with_two_partitioners("table: in, repartition: true", "group_by: value, count: {store: n}"), ["1=1"]);
}

#[test]
fn wrong_settings_are_refused() {
    for (file, expected) in [
        (format!("close_after_silence: 0s\n{}", pipeline("")), "must be above 0"),
        (format!("max_future: soon\n{}", pipeline("")), "soon"),
        (format!("late_topic: out\n{}", pipeline("")), "is also an input or output"),
        (format!("late_topic: a.changelog\n{}", pipeline("")), "internal topics"),
        (pipeline("").replace("{stream: in}", "{stream: in}, g: {global_table: g, repartition: true}"), "takes no"),
    ] {
        let error = Topology::from_yaml(&format!("application: app\n{file}"), "f").unwrap_err().to_string();
        assert!(error.lines().next().unwrap().contains(expected), "{error}");
    }
}
