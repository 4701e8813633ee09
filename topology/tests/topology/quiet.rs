//! An input at its end holds results back as the wall clock would, and state for an hour.

use rillway_record::{Partition, RawRecord, Route};

use crate::script::{compacted, pipeline, shown, sorted};
use crate::simulator::{Simulator, seeds};

const MINUTE: i64 = 60_000;

/// With a repartition and without, on one partition and on several.
fn joins(kind: &str) -> impl Iterator<Item = Simulator> {
    let file = format!(
        "sources: {{orders: {{stream: orders}}, payments: {{stream: payments}}}}\npipelines:
  p: {{from: orders, steps: [join: {{with: payments, type: {kind}, store: j, window: {{after: 1m, grace: 1s}}, value: right}}], to: out}}"
    );
    [(1, 1), (2, 2), (2, 3)].into_iter().map(move |(orders, payments)| {
        let mut simulator = Simulator::new(&file, &[("orders", orders), ("payments", payments)], 0);
        simulator.restarts = 0;
        simulator
    })
}

/// One record every 30 s, for ten minutes.
fn load(simulator: &mut Simulator, topic: &str) {
    (0..20).for_each(|id| simulator.produce(topic, format!("o{id:02}"), "1", id * MINUTE / 2));
}

fn output_at(simulator: &mut Simulator, now: i64) -> Vec<String> {
    simulator.run().now = now;
    sorted(shown(&simulator.run().read("out")))
}

fn all_paid() -> Vec<String> {
    (0..20).map(|id| format!("o{id:02}=1")).collect()
}

#[test]
fn a_side_that_is_loaded_within_the_window_is_matched() {
    for mut simulator in joins("left") {
        output_at(&mut simulator, 300 * MINUTE);
        load(&mut simulator, "orders");
        assert_eq!(output_at(&mut simulator, 301 * MINUTE), [""; 0]);
        load(&mut simulator, "payments");
        assert_eq!(output_at(&mut simulator, 302 * MINUTE), all_paid());
    }
}

#[test]
fn unmatched_records_leave_by_the_wall_clock_and_a_partner_after_that_is_an_error() {
    for mut simulator in joins("left") {
        load(&mut simulator, "orders");
        assert_eq!(output_at(&mut simulator, MINUTE + 1000), [""; 0]);
        assert_eq!(output_at(&mut simulator, MINUTE + 2000), ["o00=null"]);
        load(&mut simulator, "payments");
        let error = simulator.try_run().unwrap_err().to_string();
        assert!(error.contains("quiet") && error.contains("`grace`"), "{error}");
    }
}

#[test]
fn a_side_that_falls_behind_for_long_contradicts_nothing_if_all_its_partners_were_matched() {
    for mut simulator in joins("left") {
        ["orders", "payments"].iter().for_each(|topic| simulator.produce(topic, "first", "1", 0));
        simulator.produce("orders", "second", "1", 20 * MINUTE);
        output_at(&mut simulator, 10 * MINUTE);
        simulator.produce("payments", "first", "2", 1000);
        simulator.produce("payments", "second", "3", 20 * MINUTE);
        assert_eq!(output_at(&mut simulator, 11 * MINUTE), ["first=1", "first=2", "second=3"]);
    }
}

#[test]
fn state_is_kept_for_a_quiet_side_for_an_hour_and_then_freed() {
    for mut simulator in joins("inner") {
        load(&mut simulator, "orders");
        output_at(&mut simulator, 59 * MINUTE);
        load(&mut simulator, "payments");
        assert_eq!(output_at(&mut simulator, 60 * MINUTE), all_paid());
    }
    for mut simulator in joins("inner") {
        load(&mut simulator, "orders");
        let before = simulator.run().stored_entries();
        output_at(&mut simulator, 61 * MINUTE);
        assert!(simulator.stored_entries() < before / 2, "{} of {before}", simulator.stored_entries());
    }
}

#[test]
fn live_results_come_on_time_beside_a_quiet_side_and_after_a_restart() {
    for mut simulator in joins("left") {
        // The only payment is a day old.
        simulator.epoch = 1440 * MINUTE;
        simulator.produce("payments", "old", "1", 0);
        for step in 0..14 {
            simulator.now = step * 10_000;
            if step == 9 {
                (0..simulator.tasks.len()).for_each(|index| simulator.restart(index));
            }
            // Every partition of the orders has records.
            for key in ["a", "d"] {
                simulator.produce("orders", key, "1", simulator.epoch + simulator.now);
            }
            // Those of 70 s ago have waited out their window and grace.
            let due = 2 * (step - 6).max(0) as usize;
            assert_eq!(output_at(&mut simulator, step * 10_000).len(), due, "after {step}0 s");
        }
    }
}

const FINALS: &str = "count: {store: n, emit: final, window: {tumbling: 1m}}";

#[test]
fn a_steady_partition_that_stalls_for_seconds_loses_nothing() {
    let mut simulator = Simulator::new(&pipeline(&format!("group_by: value, {FINALS}")), &[("in", 2)], 0);
    (simulator.restarts, simulator.epoch) = (0, 0);
    for second in 40..=64 {
        simulator.now = second * 1000;
        (0..if second < 57 { 2 } else { 1 })
            .for_each(|partition| simulator.produce_to("in", partition, "7", second * 1000));
        assert_eq!(simulator.run().read("out"), []);
    }
    (57..=64).for_each(|second| simulator.produce_to("in", 1, "7", second * 1000));
    assert_eq!(shown(&simulator.run().read("out")), ["7[0,60000]=40"]);
}

#[test]
fn other_partitions_close_a_quiet_ones_window_without_a_repartition() {
    let mut simulator = Simulator::new(&pipeline(&format!("group_by_key, {FINALS}")), &[("in", 2)], 0);
    simulator.restarts = 0;
    [("a", 1000), ("d", 1000), ("d", 90_000)].iter().for_each(|(key, time)| simulator.produce("in", key, "1", *time));
    assert_eq!(output_at(&mut simulator, 58_000), ["d[0,60000]=1"]);
    assert_eq!(output_at(&mut simulator, 600 * MINUTE), ["a[0,60000]=1", "d[0,60000]=1"]);
}

#[test]
fn a_partition_that_is_loaded_much_later_counts_in_windows_that_send_updates() {
    let steps = "group_by: value, count: {store: n, window: {tumbling: 1s, grace: 1s}}";
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], 1);
    for partition in 0..2 {
        (0..30).for_each(|second| simulator.produce_to("in", partition, "7", second * 1000));
        output_at(&mut simulator, 50 * MINUTE);
    }
    let counts = compacted(simulator.read("out"));
    assert_eq!(counts.iter().filter(|line| line.record.value == 2.into()).count(), 30);
}

#[test]
fn a_row_expires_by_the_time_of_its_sources_other_partitions() {
    let file = "sources: {users: {table: users, ttl: 10s}}
pipelines: {p: {from: users, steps: [group_by: value, count: {store: teams}], to: out}}";
    for (seed, ends) in [(0, true), (1, true), (2, false), (3, false)] {
        let mut simulator = Simulator::new(file, &[("users", 2)], seed);
        for (partition, (user, team, time)) in (0..).map(Partition).zip([("a", "1", 0), ("d", "2", 100_000)]) {
            let record = RawRecord::new(Some(user.as_bytes()), Some(team.as_bytes()), time);
            simulator.append("users", Route::To(partition), record);
        }
        simulator.closed = ends;
        output_at(&mut simulator, MINUTE);
        assert_eq!(sorted(shown(&compacted(simulator.read("out")))), ["1=0", "2=1"], "seed {seed}");
    }
}

#[test]
fn a_table_keeps_its_history_for_the_records_that_wait_in_a_join() {
    let file = "sources: {orders: {stream: orders}, rates: {table: rates, versioned: 1m}}
pipelines: {p: {from: orders, steps: [join: {with: rates, foreign_key: value, grace: 5s, store: j, value: right}], to: out}}";
    for seed in 0..seeds() {
        let mut simulator =
            Simulator::new(file, &[("orders", 1 + seed as u32 % 2), ("rates", 1 + seed as u32 % 3)], seed);
        for turn in 0..9 {
            simulator.produce("rates", "eur", &turn.to_string(), turn * 100_000);
            simulator.produce("orders", format!("o{turn}"), "\"eur\"", turn * 100_000 + 1000);
        }
        let expected = Vec::from_iter((0..9).map(|turn| format!("o{turn}={turn}")));
        assert_eq!(sorted(shown(&simulator.run().close().read("out"))), expected, "seed {seed}");
    }
}
