//! Joins of windowed tables on a backfill, whatever the order in which tasks run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::script::{compacted, driver, pipe, shown, sorted};
use crate::simulator::{Simulator, seeds};

const SOURCES: &str = "sources: {l: {stream: l}, r: {stream: r}, shops: {table: shops}, all: {global_table: all}}";

/// The ways in which a count's windows can reach a join.
const COUNTS: [&str; 4] = [
    "count: {store: NAME, window: {tumbling: 10ms, grace: 0ms}}",
    "count: {store: NAME, window: {tumbling: 10ms}, emit: final}",
    "count: {store: NAME, window: {tumbling: 10ms}}, suppress: {store: NAME-held, until: window_closes}",
    "count: {store: NAME, window: {tumbling: 10ms, grace: 5ms}}, suppress: {store: NAME-held, until: 15ms}",
];

/// By key and the window's start.
type Counts = BTreeMap<(u32, i64), u32>;

fn counted(name: &str, rng: &mut Rng) -> String {
    let grouping = ["group_by_key", "group_by: value"][rng.usize(..2)];
    format!("{grouping}, {}", COUNTS[rng.usize(..COUNTS.len())].replace("NAME", name))
}

/// Records in order over 150 windows, with gaps of many windows. Each has its key as its value too.
fn backfill(simulator: &mut Simulator, topic: &str, rng: &mut Rng) -> Counts {
    let (mut counts, mut time) = (Counts::new(), 100);
    while time < 1600 {
        let key = rng.u32(..10);
        simulator.produce(topic, key.to_string(), &format!("\"{key}\""), time);
        *counts.entry((key, time / 10 * 10)).or_default() += 1;
        time += if rng.u8(..60) == 0 { 100 } else { rng.i64(0..4) };
    }
    counts
}

fn row(&(key, start): &(u32, i64), value: impl std::fmt::Display) -> String {
    format!("{key}[{start},{}]={value}", start + 10)
}

fn or_null(count: Option<&u32>) -> String {
    count.map_or("null".into(), u32::to_string)
}

/// The rows of the backfill's windows. Once time has moved on, the stores hold none of them.
fn results(mut simulator: Simulator, topics: &[&str], file: &str) -> Vec<String> {
    for time in [3000, 4000, 5000, 6000] {
        for (topic, key) in topics.iter().flat_map(|topic| (0..10).map(move |key| (topic, key))) {
            simulator.produce(topic, key.to_string(), &format!("\"{key}\""), time);
        }
        simulator.run();
    }
    let entries = simulator.stored_entries();
    assert!(entries < 400, "{entries} entries after\n{file}");
    let mut lines = simulator.close().read("out");
    assert!(lines.iter().all(|line| !line.record.value.is_null()), "a tombstone left\n{file}");
    assert_eq!(simulator.dropped("late"), 0, "{file}");
    lines.retain(|line| line.window.unwrap().start < 3000);
    sorted(shown(&compacted(lines)))
}

#[test]
fn two_windowed_counts_meet_in_every_window_and_their_rows_then_go() {
    for seed in 0..seeds() {
        let (mut rng, kind) = (Rng::with_seed(seed), ["inner", "left", "outer"][seed as usize % 3]);
        let (left, right) = (counted("a", &mut rng), counted("b", &mut rng));
        let join = format!("join: {{with: right, type: {kind}, store: j, value: [left, right]}}");
        let file = format!(
            "{SOURCES}\npipelines: {{right: {{from: r, steps: [{right}]}}, p: {{from: l, steps: [{left}, {join}], to: out}}}}"
        );
        let catalog = [("l", 3), ("r", rng.u32(2..=3)), ("shops", 1), ("all", 1)];
        let mut simulator = Simulator::new(&file, &catalog, seed);
        let (left, right) = (backfill(&mut simulator, "l", &mut rng), backfill(&mut simulator, "r", &mut rng));
        let of_left = left.keys().filter(|window| kind != "inner" || right.contains_key(window));
        let only_right = right.keys().filter(|window| kind == "outer" && !left.contains_key(window));
        let pair = |window| row(window, format!("[{},{}]", or_null(left.get(window)), or_null(right.get(window))));
        let expected = sorted(of_left.chain(only_right).map(pair).collect());
        assert_eq!(results(simulator, &["l", "r"], &file), expected, "seed {seed}\n{file}");
    }
}

#[test]
fn a_windowed_count_finds_its_row_by_a_foreign_key_in_every_window() {
    for seed in 0..seeds() {
        let mut rng = Rng::with_seed(seed);
        let join = "join: {with: shops, foreign_key: CAST(key AS INTEGER) % 2, store: j, value: [left, right]}";
        let file =
            format!("{SOURCES}\npipelines: {{p: {{from: l, steps: [{}, {join}], to: out}}}}", counted("a", &mut rng));
        let mut simulator = Simulator::new(&file, &[("l", 3), ("r", 1), ("shops", 2), ("all", 1)], seed);
        (0..2).for_each(|shop| simulator.produce("shops", shop.to_string(), &(shop * 10).to_string(), 0));
        // Later rows show that the table has moved on, in each of its partitions.
        (2..12).for_each(|shop| simulator.produce("shops", shop.to_string(), "0", 9000));
        simulator.produce("shops", "1", "99", 9000);
        let counts = backfill(&mut simulator, "l", &mut rng);
        let named = |(window, count): (&(u32, i64), &u32)| row(window, format!("[{count},{}]", window.0 % 2 * 10));
        let expected = sorted(counts.iter().map(named).collect());
        assert_eq!(results(simulator, &["l"], &file), expected, "seed {seed}\n{file}");
    }
}

fn outputs(pipelines: &str, records: &[(&str, &str, i64)]) -> Vec<String> {
    let mut driver = driver(&format!("{SOURCES}\npipelines: {pipelines}"));
    records.iter().for_each(|(topic, value, time)| pipe(&mut driver, topic, "k", value, *time).unwrap());
    shown(&driver.take_output())
}

fn finals(name: &str) -> String {
    format!("group_by_key, {}", COUNTS[1].replace("NAME", name))
}

#[test]
fn a_join_sees_a_final_result_only_once_it_has_left() {
    let (left, right) = (finals("a"), finals("b"));
    let join = "join: {with: right, type: outer, store: j, value: [left, right]}";
    let pipelines =
        format!("{{right: {{from: r, steps: [{right}]}}, p: {{from: l, steps: [{left}, {join}], to: out}}}}");
    let records = [("l", "1", 1), ("r", "1", 2), ("l", "1", 500), ("r", "1", 3), ("r", "1", 900)];
    assert_eq!(outputs(&pipelines, &records), ["k[0,10]=[1,null]", "k[0,10]=[1,2]"]);
}

#[test]
fn a_window_follows_its_foreign_row_only_while_it_is_open() {
    let count = COUNTS[0].replace("NAME", "a");
    let join = "join: {with: shops, foreign_key: key, store: j, value: right}";
    let pipelines = format!("{{p: {{from: l, steps: [group_by_key, {count}, {join}], to: out}}}}");
    let records = [("shops", "1", 0), ("l", "1", 1), ("shops", "2", 9), ("l", "1", 15), ("shops", "3", 16)];
    assert_eq!(outputs(&pipelines, &records), ["k[0,10]=1", "k[0,10]=2", "k[10,20]=2", "k[10,20]=3"]);
}

#[test]
fn a_windowed_stream_looks_up_a_plain_table_by_its_key_and_a_windowed_one_by_its_window() {
    for (table, records) in
        [("shops", [("shops", "2", 0); 2]), ("all", [("all", "2", 0); 2]), ("right", [("r", "1", 2), ("r", "1", 3)])]
    {
        let (left, right) = (finals("a"), finals("b"));
        let steps = format!("{left}, to_stream, join: {{with: {table}, value: [left, right]}}");
        let pipelines = format!("{{right: {{from: r, steps: [{right}]}}, p: {{from: l, steps: [{steps}], to: out}}}}");
        // The right side's window closes after the stream's, or long before it.
        for right_time in [4, 800] {
            let records = [&records[..], &[("l", "1", 4), ("r", "1", right_time), ("l", "1", 900)]].concat();
            let count = if (table, right_time) == ("right", 4) { 3 } else { 2 };
            assert_eq!(outputs(&pipelines, &records), [format!("k[0,10]=[1,{count}]")], "{table}");
        }
    }
}

#[test]
fn a_join_keeps_its_rows_for_a_later_join() {
    let count = |name: &str| format!("group_by_key, {}", COUNTS[0].replace("NAME", name));
    let pipelines = format!(
        "{{a: {{from: l, steps: [{}]}}, c: {{from: r, steps: [{}]}},
          p: {{from: l, steps: [{}, join: {{with: a, value: left + right}}, join: {{with: c, value: [left, right]}}], to: out}}}}",
        count("a"), count("c"), count("b"),
    );
    let records = [("l", "1", 1), ("l", "1", 200), ("l", "1", 400), ("l", "1", 600), ("r", "1", 2)];
    assert_eq!(outputs(&pipelines, &records), ["k[0,10]=[2,1]"]);
}

#[test]
fn a_quiet_side_cannot_change_a_joined_window_that_has_left_as_final() {
    let count = |name: &str| format!("group_by: value, {}", COUNTS[0].replace("NAME", name));
    let steps =
        "join: {with: right, type: left, store: j, value: [left, right]}, suppress: {store: h, until: window_closes}";
    let pipelines = format!(
        "{{right: {{from: r, steps: [{}]}}, p: {{from: l, steps: [{}, {steps}], to: out}}}}",
        count("b"),
        count("a")
    );
    let catalog = [("l", 1), ("r", 1), ("shops", 1), ("all", 1)];
    let mut simulator = Simulator::new(&format!("{SOURCES}\npipelines: {pipelines}"), &catalog, 0);
    simulator.restarts = 0;
    simulator.produce("r", "k", "7", 1);
    for time in [2, 500, 600] {
        simulator.produce("l", "k", "7", time);
        simulator.run().now += 86_400_000;
    }
    assert_eq!(shown(&simulator.run().read("out"))[0], "7[0,10]=[1,1]");
    simulator.produce("r", "k", "7", 3);
    assert!(simulator.try_run().unwrap_err().to_string().contains("`grace`"));
}
