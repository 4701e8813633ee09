//! A user's topic that the application writes and reads back, before a step that depends on order.

use rillway_plan::edit::{check_handing_over, compare};

use crate::script::{compacted, pipeline, plan, shown, sorted};
use crate::simulator::{Simulator, seeds};

const STEPS: &str = "through: middle, group_by: \"'all'\", aggregate: {store: all, fields: {n: list(value)}}";

#[test]
fn own_records_keep_their_order_and_those_of_other_producers_come_once() {
    for (seed, key_format) in (0..seeds()).zip(["string", "json"].into_iter().cycle()) {
        let steps = STEPS.replace("middle", &format!("{{topic: middle, key_format: {key_format}}}"));
        let mut simulator = Simulator::new(&pipeline(&steps), &[("in", 3), ("middle", 2)], seed);
        // Each pair is alike in all but its offset, and the second has no key.
        for time in 1..=20 {
            (0..2).for_each(|_| simulator.produce("in", format!("k{time}"), &time.to_string(), 10 * time));
            (0..2).for_each(|_| simulator.produce_to("in", time as u32 % 3, &time.to_string(), 10 * time + 1));
        }
        // Its key and value are those of a record that the application writes later.
        simulator.produce("middle", if key_format == "json" { "\"k7\"" } else { "k7" }, "7", 0);
        let all: Vec<_> = [7].into_iter().chain((1..=20).flat_map(|time| [time; 4])).map(|n| n.to_string()).collect();
        let expected = format!(r#"all={{"n":[{}]}}"#, all.join(","));
        assert_eq!(shown(&compacted(simulator.run().read("out"))), [expected], "seed {seed}");
        let written = simulator.read("middle").into_iter().map(|line| line.record.value.to_string());
        assert_eq!(sorted(written.collect()), sorted(all), "seed {seed}");
        assert_eq!(simulator.rows_in("middle.unread"), 0, "seed {seed}");
    }
}

#[test]
fn a_record_that_cannot_be_read_back_fails_once() {
    let file = "on_error: skip
sources: {in: {stream: in, value_format: string}, back: {stream: middle}}
pipelines:
  write: {from: in, to: {topic: middle, value_format: string}}
  read: {from: back, steps: [group_by: 0, aggregate: {store: all, fields: {n: list(value)}}], to: out}";
    let mut simulator = Simulator::new(file, &[("in", 2), ("middle", 2)], 0);
    simulator.restarts = 0;
    [("1", 1), ("no JSON", 2), ("3", 3)].iter().for_each(|(value, time)| simulator.produce("in", value, value, *time));
    assert_eq!(shown(&compacted(simulator.run().read("out"))), [r#"0={"n":[1,3]}"#]);
    assert_eq!(simulator.tasks.iter().map(|runner| runner.task.figures().skipped).sum::<u64>(), 1);
}

#[test]
fn a_version_that_reads_every_record_again_must_follow_a_drain() {
    let catalog = [("in", 3), ("middle", 2)];
    let (running, next) = (plan(&pipeline(STEPS), &catalog), plan(&pipeline(&STEPS.replace("list", "max")), &catalog));
    let comparison = compare(&running, &next, &[]).unwrap();
    assert_eq!(comparison.discards, ["all"]);
    let refusal = check_handing_over(&running, &next, &comparison).unwrap_err();
    assert!(refusal.contains("what is left in `middle` a second time"), "{refusal}");
}

#[test]
fn a_window_does_not_wait_for_partitions_that_the_application_leaves_empty() {
    let steps = "through: middle, group_by: 0, aggregate: {store: all, window: {tumbling: 10ms}, emit: final, fields: {n: list(value)}}";
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 1), ("middle", 4)], seed);
        [1, 2, 25].iter().for_each(|time| simulator.produce("in", "k", &time.to_string(), *time));
        let found: Vec<_> = simulator.run().read("out").iter().map(|line| line.record.value.to_string()).collect();
        assert_eq!(found, [r#"{"n":[1,2]}"#], "seed {seed}");
    }
}
