//! What piles up while one upstream task lags, by the tasks' own accounting.

use crate::script::{pipeline, shown, sorted};
use crate::simulator::Simulator;

const BUDGET: usize = 128 << 10;
const KEYS: i64 = 4000;
const WINDOW: &str = "window: {tumbling: 10s, grace: 0s}";

/// One input partition is far ahead, and the other has just sent what lets everything close.
fn held_back(steps: &str, budget: usize) -> Simulator {
    let file = pipeline(steps).replace("{stream: in}", "{stream: in}, other: {stream: other}");
    let mut simulator = Simulator::new(&file, &[("in", 2), ("other", 2)], 1);
    simulator.budget = Some(budget);
    for key in 0..KEYS {
        simulator.produce_to("in", 0, &key.to_string(), key / 1000);
        // A runner commits before its buffers outgrow their share.
        if key % 100 == 99 {
            simulator.run();
        }
    }
    for (topic, partition) in [("in", 0), ("in", 1), ("other", 0), ("other", 1)] {
        simulator.produce_to(topic, partition, "-1", 100_000);
    }
    simulator
}

#[test]
fn what_a_lagging_task_held_back_leaves_within_the_budget() {
    let count = format!("group_by: value, count: {{store: s, {WINDOW}");
    for steps in [
        format!("{count}, emit: final}}"),
        format!("{count}}}, suppress: {{store: held, until: window_closes}}"),
        // These emit nothing more, but their rows expire.
        format!("{count}}}"),
        "select_key: value, to_table: {store: s, ttl: 10s}".into(),
        "select_key: value, join: {with: other, type: left, store: s, window: {before: 1s}, value: left}".into(),
    ] {
        let [(bounded, peak), (at_once, unbounded_peak)] = [BUDGET, usize::MAX].map(|budget| {
            let mut simulator = held_back(&steps, budget);
            assert!(simulator.stored_entries() >= KEYS as usize, "{steps}");
            let mut output = shown(&simulator.run().read("out"));
            output.retain(|line| !line.starts_with('-'));
            assert!(simulator.stored_entries() < 20, "{steps}");
            (sorted(output), simulator.peak_bytes)
        });
        assert!(bounded == at_once && bounded.len() == KEYS as usize, "{steps}");
        // One budget for cached rows, one for the release, and room for the page that crosses it.
        assert!(peak < 3 * BUDGET && unbounded_peak > 6 * BUDGET, "{peak} and {unbounded_peak} bytes: {steps}");
    }
}

#[test]
fn a_release_survives_a_restart_and_the_next_window_waits_for_all_of_it() {
    let first = format!("group_by: value, count: {{store: s, emit: final, {WINDOW}}}");
    let steps = format!("{first}, to_stream, group_by: 0, count: {{store: keys, emit: final, {WINDOW}}}");
    for ends in [false, true] {
        let mut simulator = held_back(&steps, BUDGET);
        let is_holder = |index: &usize| simulator.tasks[*index].task.stream_time().is_some() && *index > 1;
        let holder = (0..simulator.tasks.len()).find(is_holder).unwrap();
        (simulator.paused, simulator.closed) = (Some(holder), ends);
        simulator.run().catch_up(holder);
        for _ in 0..3 {
            simulator.commit(holder).unwrap();
            simulator.restart(holder);
            assert!(simulator.tasks[holder].task.has_backlog());
            assert_eq!(simulator.run().read("out"), []);
            assert!(!simulator.all_ended());
        }
        simulator.paused = None;
        assert!(shown(&simulator.run().read("out")).contains(&format!("0[0,10000]={KEYS}")));
        assert_eq!((simulator.dropped("late"), simulator.all_ended()), (0, ends));
    }
}
