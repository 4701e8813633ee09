//! One bad record costs one record, whether or not records are combined before their repartition.

use rillway_record::Value;

use crate::script::{compacted, pipeline, shown};
use crate::simulator::Simulator;

const FIELDS: &str = "fields: {rows: count(*), sum: sum(value.n), low: min(value.m), far: sum(value.f)}";

/// Each is fine alone, and fails only when it meets the stored row.
const BAD: [&str; 3] = [r#"{"f": 1e308}"#, r#"{"m": "none"}"#, r#"{"m": [1]}"#];

fn simulator(settings: &str, step: &str) -> Simulator {
    let file = format!("optimize: all\n{settings}\n{}", pipeline(&format!("group_by: \"'all'\", {step}")));
    let mut simulator = Simulator::new(&file, &[("in", 2)], 1);
    // Restarts would lose the counts. A task takes all its input into one commit.
    (simulator.restarts, simulator.stalled) = (0, Some("none"));
    simulator
}

fn is_combined(simulator: &Simulator) -> bool {
    simulator.plan.layout().rewrites.iter().any(|rewrite| rewrite.rule == "pre_aggregate")
}

fn skipped(simulator: &Simulator) -> u64 {
    simulator.tasks.iter().map(|runner| runner.task.figures().skipped).sum()
}

/// A stored row, and then each bad record ahead of 200 good ones.
fn with_bad_records(settings: &str) -> Simulator {
    let mut simulator = simulator(settings, &format!("aggregate: {{store: s, {FIELDS}}}"));
    simulator.produce_to("in", 0, r#"{"n": 1000, "m": 5, "f": 1.5e308}"#, 1);
    simulator.run();
    for bad in BAD {
        simulator.produce_to("in", 1, bad, 2);
        (0..200).for_each(|turn| simulator.produce_to("in", 1, [r#"{"n": 1, "m": 3}"#, r#"{"n": 1}"#][turn % 2], 2));
    }
    simulator
}

const WITHOUT_THE_BAD: [&str; 1] = [r#"all={"rows":601,"sum":1600,"low":3,"far":1.5e+308}"#];

#[test]
fn skip_and_dead_letters_cost_only_the_bad_records() {
    let mut skipping = with_bad_records("on_error: skip");
    assert_eq!(shown(&compacted(skipping.run().read("out"))), WITHOUT_THE_BAD);
    assert_eq!(skipped(&skipping), 3);

    let mut copying = with_bad_records("on_error: {dead_letter: dead}");
    assert_eq!(shown(&compacted(copying.run().read("out"))), WITHOUT_THE_BAD);
    let letters: Vec<_> = copying.read("dead").into_iter().map(|line| line.record.value).collect();
    assert_eq!(letters, BAD.map(|bad| Value::Bytes(bad.as_bytes().into())));
}

#[test]
fn skipping_by_command_costs_only_the_bad_records() {
    let (mut simulator, mut passed_over) = (with_bad_records(""), Vec::new());
    assert!(is_combined(&simulator));
    while let Err(error) = simulator.try_run() {
        passed_over.extend(error.bad_record());
        assert!(passed_over.len() <= BAD.len(), "{error}");
        for index in 0..simulator.tasks.len() {
            simulator.restart(index);
            simulator.tasks[index].task.pass_over(passed_over.clone());
        }
    }
    assert_eq!(shown(&compacted(simulator.read("out"))), WITHOUT_THE_BAD);
    assert_eq!(skipped(&simulator), 3);
}

#[test]
fn a_total_at_the_end_of_its_type_takes_a_partial_result() {
    for (start, total) in
        [(i64::MAX.to_string(), "9223372036854775877".to_owned()), ("9".repeat(38), format!("1{}69", "0".repeat(36)))]
    {
        let mut simulator = simulator("", "aggregate: {store: s, fields: {sum: sum(value)}}");
        assert!(is_combined(&simulator));
        simulator.produce_to("in", 0, &start, 1);
        simulator.run();
        (0..70).for_each(|_| simulator.produce_to("in", 1, "1", 2));
        assert_eq!(shown(&compacted(simulator.run().read("out"))), [format!(r#"all={{"sum":{total}}}"#)]);
    }
}

#[test]
fn a_partial_result_of_bad_records_says_how_many_they_are() {
    let mut simulator = simulator("", &format!("aggregate: {{store: s, {FIELDS}}}"));
    simulator.produce_to("in", 0, r#"{"m": 5}"#, 1);
    simulator.run();
    (0..70).for_each(|_| simulator.produce_to("in", 1, BAD[1], 2));
    let error = simulator.try_run().unwrap_err().to_string();
    assert!(error.contains("a partial result of 70 records: in `low: min(value.m)`: cannot compare"), "{error}");
}

#[test]
fn a_late_partial_result_counts_as_all_its_records() {
    for grace in ["", ", grace: 0s"] {
        let count = format!("count: {{store: s, emit: final, window: {{tumbling: 1s{grace}}}}}");
        let mut simulator = simulator("on_error: skip\nidle_after: 1s", &count);
        assert!(is_combined(&simulator));
        // The second partition is quiet for so long that the first alone closes the window.
        simulator.produce_to("in", 0, "1", 1);
        simulator.produce_to("in", 0, "1", 5_000);
        for _ in 0..4 {
            simulator.run().now += 10_000;
        }
        assert_eq!(shown(&simulator.run().read("out")), ["all[0,1000]=1"]);
        (0..70).for_each(|_| simulator.produce_to("in", 1, "1", 2));
        simulator.run();
        assert_eq!((skipped(&simulator), simulator.dropped("late")), (70, 0), "{grace}");
    }
}

#[test]
fn what_cannot_fail_is_combined_under_any_on_error() {
    let combined = |on_error, step: &str| is_combined(&simulator(&format!("on_error: {on_error}"), step));
    let counts = "aggregate: {store: s, fields: {rows: count(*), kinds: count(DISTINCT value.n)}}";
    for on_error in ["skip", "{dead_letter: dead}"] {
        assert!(combined(on_error, "count: {store: s}") && combined(on_error, counts));
        assert!(!combined(on_error, &format!("aggregate: {{store: s, {FIELDS}}}")));
    }
    assert!(!combined("{dead_letter: dead}", "count: {store: s, window: {tumbling: 1s}}"));
}
