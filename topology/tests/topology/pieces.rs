//! Records that give much leave in bounded pieces, between which a task commits, restarts and changes its version.

use rillway_engine::Program;
use rillway_engine::runtime::{BadRecord, TaskError};
use rillway_record::{Offset, Partition, TopicPartition};

use crate::script::{compacted, driver, pipe, pipeline, plan, shown};
use crate::simulator::Simulator;

const PIECE: usize = 32 << 10;
const FINAL: &str = "emit: final, window";
const TOPICS: [(&str, u32); 2] = [("in", 1), ("other", 1)];

fn file(sources: &str, steps: &str) -> String {
    pipeline(steps).replace("in: {stream: in}", if sources.is_empty() { "in: {stream: in}" } else { sources })
}

fn start(file: &str) -> Simulator {
    let mut simulator = Simulator::new(file, &TOPICS, 1);
    (simulator.piece_bytes, simulator.budget, simulator.restarts) = (Some(PIECE), Some(PIECE), 0);
    simulator
}

/// Commits after each piece, as a runner does whose buffers are full, and restarts each task now and then.
fn work_off(simulator: &mut Simulator) -> Result<(), TaskError> {
    for round in 1.. {
        let mut is_busy = false;
        for index in 0..simulator.tasks.len() {
            let has_run = simulator.one_piece(index)?;
            let task = &simulator.tasks[index].task;
            if task.can_commit() && task.is_dirty(simulator.now) {
                simulator.commit(index)?;
                is_busy = true;
                if round % 16 == 0 {
                    simulator.restart(index);
                }
            }
            is_busy |= has_run;
        }
        if !is_busy {
            break;
        }
    }
    Ok(())
}

struct Case {
    sources: &'static str,
    steps: String,
    /// The key and the timestamp of the record with this number in `in`.
    record: fn(i64) -> (String, i64),
    /// How many records of the key `hot` come to `other` behind those.
    others: i64,
    /// How many results each of the records in `in` gives.
    results: usize,
}

fn cases() -> Vec<Case> {
    let case =
        |sources, steps: &str, record, others, results| Case { sources, steps: steps.into(), record, others, results };
    let (streams, tables) = ("in: {stream: in}, other: {stream: other}", "in: {table: in}, other: {table: other}");
    let many: fn(i64) -> _ = |number| (format!("k{number}"), 1000);
    let hot: fn(i64) -> _ = |number| ("hot".to_owned(), 1000 + number);
    let count = |rest: &str| format!("group_by_key, count: {{store: s, {rest}}}");
    vec![
        case("", &count(&format!("{FINAL}: {{tumbling: 1m}}")), many, 0, 1),
        case("", &count(&format!("{FINAL}: {{hopping: 200ms, advance: 100ms}}")), many, 0, 2),
        case("", &count(&format!("{FINAL}: {{session: 1m}}")), many, 0, 1),
        case("", &count(&format!("{FINAL}: {{sliding: 100ms}}")), many, 0, 1),
        case("", &count(&format!("{FINAL}: {{tumbling: 1ms, grace: 1m}}")), hot, 0, 1),
        case("", "to_table: {store: s}, suppress: {store: held, until: 1m}", many, 0, 1),
        case("", "to_table: {store: s, ttl: 1m}", many, 0, 1),
        case(streams, "join: {with: other, type: left, store: s, window: {before: 1m}, value: left}", many, 0, 1),
        case(
            streams,
            "join: {with: other, store: s, window: {before: 1m, after: 1m, grace: 0s}, value: left}",
            hot,
            3,
            3,
        ),
        case(tables, "join: {with: other, store: s, foreign_key: \"'hot'\", value: left}", many, 1, 1),
        case(
            "in: {stream: in}, other: {table: other, versioned: 1d}",
            "join: {with: other, grace: 1m, store: s, value: left}",
            |_| ("hot".into(), 60_000),
            1,
            1,
        ),
    ]
}

#[test]
fn no_operator_holds_more_for_ten_times_the_state() {
    for Case { sources, steps, record, others, results } in cases() {
        let [small, large] = [400, 4000].map(|size| {
            let mut simulator = start(&file(sources, &steps));
            for number in 0..size {
                let (key, timestamp) = record(number);
                simulator.produce("in", key, "1", timestamp);
            }
            (0..others).for_each(|number| simulator.produce("other", "hot", "1", 50_000 + number));
            // These close every window, and let all state expire.
            for topic in TOPICS.iter().map(|(topic, _)| *topic).take(if sources.is_empty() { 1 } else { 2 }) {
                simulator.produce(topic, format!("last of {topic}"), "0", 10_000_000);
            }
            work_off(&mut simulator).unwrap();
            let mut output = simulator.read("out");
            output.retain(|line| !line.record.key.to_string().starts_with("last"));
            assert!(output.iter().all(|line| line.record.value == 1.into()), "{steps}");
            assert_eq!(output.len(), size as usize * results, "{steps}");
            if output[0].record.key != "hot".into() {
                assert_eq!(compacted(output).len(), size as usize * results, "{steps}");
            }
            assert!(size < 4000 || simulator.commits_between_pieces > 0, "{steps}");
            simulator.peak_bytes
        });
        assert!(large < 2 * small && large < 16 * PIECE, "{small} and then {large} bytes: {steps}");
    }
}

const JOIN: &str = "join: {with: other, store: s, window: {before: 1m, after: 1m, grace: 0s}, value: left}";
const STREAMS: &str = "in: {stream: in}, other: {stream: other}";

/// A task that has committed some of the 1,000 results of one record.
fn in_mid_record(steps: &str) -> Simulator {
    let mut simulator = start(&format!("optimize: none\n{}", file(STREAMS, steps)));
    (0..1000).for_each(|number| simulator.produce("in", "hot", &number.to_string(), number));
    work_off(&mut simulator).unwrap();
    simulator.produce("other", "hot", "0", 1000);
    simulator.one_piece(0).and_then(|_| simulator.commit(0)).unwrap();
    assert!((1..900).contains(&simulator.read("out").len()) && simulator.tasks[0].task.is_suspended());
    simulator
}

fn change_to(simulator: &mut Simulator, steps: &str) {
    simulator.plan = Program::link(&plan(&format!("optimize: none\n{}", file(STREAMS, steps)), &TOPICS)).unwrap();
    simulator.restart(0);
}

fn values(simulator: &Simulator) -> Vec<i64> {
    simulator.read("out").iter().map(|line| line.record.value.to_string().parse().unwrap()).collect()
}

#[test]
fn a_later_piece_that_fails_stops_at_its_record_until_that_is_skipped_or_the_step_is_mended() {
    let failing = format!("{JOIN}, map_values: \"if(value = 950, error('bad'), value)\"");
    let (place, offset) = (TopicPartition::new("other", Partition(0)), Offset(0));
    for is_mended in [false, true] {
        let mut simulator = in_mid_record(&failing);
        assert_eq!(work_off(&mut simulator).unwrap_err().place(), Some((&place, offset)));
        simulator.restart(0);
        assert!(simulator.tasks[0].task.stop_at(&place, offset) && simulator.tasks[0].task.has_stopped());
        work_off(&mut simulator).unwrap();
        assert!(values(&simulator).len() <= 950);
        if is_mended {
            change_to(&mut simulator, &format!("{JOIN}, filter: value <> 950, map_values: value"));
        } else {
            simulator.tasks[0].task.pass_over(vec![BadRecord::Input { place: place.clone(), offset }]);
            simulator.tasks[0].task.resume();
        }
        simulator.run();
        assert_eq!(values(&simulator), Vec::from_iter((0..1000).filter(|value| *value != 950)));
    }
}

#[test]
fn a_version_that_cannot_finish_a_record_says_so_and_the_last_one_still_can() {
    let mut simulator = in_mid_record(JOIN);
    change_to(&mut simulator, &format!("filter: value >= 0, {JOIN}, filter: value >= 0"));
    let error = simulator.one_piece(0).unwrap_err();
    assert!(error.to_string().contains("`rillway rollback`"), "{error}");
    assert!(matches!(error.bad_record(), Some(BadRecord::InFlight { .. })));
    change_to(&mut simulator, JOIN);
    simulator.run();
    assert_eq!(values(&simulator), Vec::from_iter(0..1000));
}

#[test]
fn a_record_that_one_source_has_read_never_meets_the_steps_that_were_written_for_another() {
    let sources = STREAMS.replace("stream: other", "stream: other, value_format: string");
    let change_source = |simulator: &mut Simulator, steps: &str| {
        simulator.plan = Program::link(&plan(&format!("optimize: none\n{}", file(&sources, steps)), &TOPICS)).unwrap();
        simulator.restart(0);
    };
    let mut simulator = in_mid_record(JOIN);
    change_source(&mut simulator, &format!("{JOIN}, filter: value >= 0"));
    assert!(matches!(simulator.one_piece(0).unwrap_err().bad_record(), Some(BadRecord::InFlight { .. })));
    change_source(&mut simulator, JOIN);
    simulator.run();
    assert_eq!(values(&simulator), Vec::from_iter(0..1000));
}

#[test]
fn a_half_finished_list_goes_on_only_in_the_step_that_began_it() {
    let steps =
        |list: &str, last: &str| format!("to_table: {{store: s}}, to_stream, flat_map_values: '{list}', {last}");
    let first = steps("range(1000)", "map_values: value");
    let mut simulator = start(&format!("optimize: none\n{}", file(STREAMS, &first)));
    simulator.run().produce("in", "k", "1", 0);
    simulator.one_piece(0).and_then(|_| simulator.commit(0)).unwrap();
    assert!((1..900).contains(&simulator.read("out").len()));
    change_to(&mut simulator, &steps("range(500, 1500)", "map_values: value"));
    assert!(matches!(simulator.one_piece(0).unwrap_err().bad_record(), Some(BadRecord::InFlight { .. })));
    change_to(&mut simulator, &steps("range(1000)", "map_values: value + 0"));
    simulator.run();
    assert_eq!(values(&simulator), Vec::from_iter(0..1000));
}

#[test]
fn the_limit_of_flat_maps_in_a_row_outlasts_a_restart() {
    let steps = "to_table: {store: s}, to_stream, flat_map_values: range(value), flat_map_values: range(100000), \
                 filter: value = 7";
    let mut simulator = start(&format!("on_error: skip\n{}", pipeline(steps)));
    simulator.piece_bytes = Some(1 << 20);
    simulator.produce("in", "k", "12", 0);
    work_off(&mut simulator).unwrap();
    assert_eq!(values(&simulator), [7; 10]);
}

#[test]
fn a_long_flat_map_leaves_in_order_and_several_in_a_row_share_one_limit() {
    let mut simulator = start(&pipeline("flat_map: {each: range(value), key: item, value: \"repeat('x', 1000)\"}"));
    simulator.run().produce("in", "k", "3000", 0);
    simulator.one_piece(0).unwrap();
    assert!(simulator.tasks[0].task.is_suspended());
    let keys = simulator.run().read("out").into_iter().map(|line| line.record.key.to_string());
    assert!(keys.eq((0..3000).map(|key| key.to_string())));

    let steps = "flat_map_values: range(value), flat_map_values: range(100000), filter: value = 7";
    let mut driver = driver(&format!("on_error: skip\n{}", pipeline(steps)));
    ["100000", "2"].iter().for_each(|value| pipe(&mut driver, "in", "k", value, 0).unwrap());
    assert_eq!(shown(&driver.take_output()), ["k=7"; 10 + 2]);
    let figures = driver.figures();
    assert!(figures.skipped == 1 && figures.last_error.unwrap().contains("limit of 1000000 records"));
}

#[test]
fn marks_grow_with_the_tasks_and_not_with_their_pairs() {
    for fields in ["{n: count(*)}", "{n: count(*), last: last(value)}"] {
        let steps = format!("group_by: value, aggregate: {{store: s, {FINAL}: {{tumbling: 1s}}, fields: {fields}}}");
        let [small, large] = [6, 24].map(|partitions| {
            let mut simulator = start_with_partitions(&steps, partitions);
            (0..partitions).for_each(|at| simulator.produce_to("in", at, &at.to_string(), 0));
            (0..partitions).for_each(|at| simulator.produce_to("in", at, "-1", 5000));
            work_off(&mut simulator).unwrap();
            assert_eq!(simulator.read("out").len(), partitions as usize, "{fields}");
            assert!(simulator.records_in("app.s.repartition") <= 2 * partitions as usize);
            simulator.records_in("app.tasks.progress")
        });
        assert!(large <= 5 * small, "{small} and then {large} records: {fields}");
    }
    plan(&pipeline(&format!("group_by: value, count: {{store: s, {FINAL}: {{tumbling: 1s}}}}")), &[("in", 2000)]);
}

fn start_with_partitions(steps: &str, partitions: u32) -> Simulator {
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", partitions)], 1);
    simulator.piece_bytes = Some(PIECE);
    simulator
}
