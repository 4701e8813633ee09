//! Joins over several partitions, whatever the order in which tasks run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::{self, Event, JOINED, KEYS, SHAPES, expected, found, generate};
use crate::script::{compacted, driver, pipe, shown, sorted};
use crate::simulator::{Simulator, seeds};

fn each_kind(kinds: &'static [&'static str]) -> impl Iterator<Item = (&'static str, u64)> {
    kinds.iter().flat_map(|kind| (0..seeds()).map(move |seed| (*kind, seed)))
}

#[test]
fn streams_join_alike_and_a_window_after_them_is_exact() {
    for (kind, seed) in each_kind(&["inner", "left", "outer"]) {
        let (window, shape) = ([[5, 5, 0], [2, 9, 4], [0, 0, 3]][seed as usize % 3], SHAPES[seed as usize % 4]);
        let ([before, after, grace], sums) = (window, shape.steps("sums", 2, "final"));
        let file = format!(
            "
sources: {{a: {{stream: a}}, b: {{stream: b}}}}
pipelines:
  right: {{from: b, steps: [select_key: value.id % {KEYS}]}}
  joined:
    from: a
    steps:
      - select_key: value.id % {KEYS}
      - join:
          {{with: right, type: {kind}, store: pairs, value: {JOINED},
            window: {{before: {before}ms, after: {after}ms, grace: {grace}ms}}}}
    to: out
  summed: {{from: joined, steps: [{sums}], to: sums}}"
        );
        let (mut simulator, mut rng) = (Simulator::new(&file, &[("a", 3), ("b", 2)], seed), Rng::with_seed(seed));
        let left = generate(&mut simulator, "a", 3, &mut rng).concat();
        let joined = model::join(&left, &generate(&mut simulator, "b", 2, &mut rng).concat(), kind, window);
        assert_eq!(found(&simulator.run().close().read("out")), expected(&joined), "{kind}, seed {seed}");
        assert_eq!(found(&simulator.read("sums")), expected(&shape.sums(&joined, 2)), "{kind}, seed {seed}");
    }
}

#[test]
fn with_grace_a_stream_meets_the_version_of_its_time() {
    let direct = "rates: {table: b, versioned: 1h}}\npipelines:";
    let rekeyed = "b: {stream: b}}\npipelines:\n  rates: {from: b, steps: [select_key: key, to_table: {store: rates, versioned: 1h}]}";
    let cases = [(direct, ""), (rekeyed, ""), (direct, "repartition: {partitions: 4},")];
    for ((table, moved), seed) in cases.into_iter().flat_map(|case| (0..seeds()).map(move |seed| (case, seed))) {
        let file = format!(
            "
sources: {{a: {{stream: a}}, {table}
  joined:
    from: a
    steps: [join: {{with: rates, type: left, foreign_key: value.id % {KEYS}, grace: 30ms, store: waiting, {moved} value: {JOINED}}}]
    to: out
  summed: {{from: joined, steps: [{}], to: sums}}",
            SHAPES[0].steps("sums", 0, "final")
        );
        let mut simulator = Simulator::new(&file, &[("a", 3), ("b", 2)], seed);
        for (time, key) in (20..200).step_by(10).flat_map(|time| (0..KEYS).map(move |key| (time, key))) {
            simulator.produce("b", key.to_string(), &format!(r#"{{"id": {time}}}"#), time);
        }
        let version = |time: i64| if time < 20 { 0 } else { time.min(190) / 10 * 10 };
        let join =
            |event: &Event| Event { id: event.id * 1_000_003 + version(event.time), stamp: event.time, ..*event };
        let joined: Vec<_> =
            generate(&mut simulator, "a", 3, &mut Rng::with_seed(seed)).concat().iter().map(join).collect();
        assert_eq!(found(&simulator.close().read("out")), expected(&joined), "seed {seed}: {table}");
        assert_eq!(found(&simulator.read("sums")), expected(&SHAPES[0].sums(&joined, 0)), "seed {seed}: {table}");
    }
}

#[test]
fn a_record_beyond_a_joins_grace_stays_late_for_the_windows_after_it() {
    let file = format!(
        "
sources: {{a: {{stream: a}}, b: {{table: b, versioned: 1h}}}}
pipelines:
  p:
    from: a
    steps: [join: {{with: b, type: left, foreign_key: value.id, grace: 4ms, store: waiting, value: left}}, {}]
    to: out",
        SHAPES[0].steps("sums", 0, "final")
    );
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(&file, &[("a", 3), ("b", 2)], seed);
        let mut events = generate(&mut simulator, "a", 3, &mut Rng::with_seed(seed)).concat();
        events.iter_mut().for_each(|event| event.stamp = event.time.max(event.stamp - 4));
        assert_eq!(found(&simulator.close().read("out")), expected(&SHAPES[0].sums(&events, 0)), "seed {seed}");
    }
}

#[test]
fn a_task_waits_for_a_table_that_lags() {
    let file = "
sources: {orders: {stream: orders}, users: {table: users}}
pipelines: {p: {from: orders, steps: [join: {with: users, value: right}], to: out}}";
    let mut simulator = Simulator::new(file, &[("orders", 2), ("users", 2)], 0);
    simulator.stalled = Some("users");
    [(10, "1"), (12, "2"), (14, "3")].iter().for_each(|(time, row)| simulator.produce("users", "u", row, *time));
    [9, 11, 12].iter().for_each(|time| simulator.produce("orders", "u", "0", *time));
    assert_eq!((simulator.run().read("out"), simulator.dropped("join_miss")), (vec![], 0));
    simulator.stalled = None;
    assert_eq!(shown(&simulator.run().read("out")), ["u=1", "u=2"]);
    assert_eq!(simulator.dropped("join_miss"), 1);
}

/// Writes and deletes rows whose values are small numbers, and gives those that are left.
fn churn(simulator: &mut Simulator, topic: &str, rng: &mut Rng) -> BTreeMap<u32, u32> {
    let mut rows = BTreeMap::new();
    for _ in 0..50 {
        let (key, value) = (rng.u32(..8), (rng.u8(..4) > 0).then(|| rng.u32(..10)));
        let text = value.map_or("null".into(), |value| value.to_string());
        simulator.produce(topic, key.to_string(), &text, rng.i64(0..100));
        rows.insert(key, value);
    }
    rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn tables(steps: &str, seed: u64) -> (Vec<String>, BTreeMap<u32, u32>, BTreeMap<u32, u32>) {
    let file = format!(
        "sources: {{a: {{table: a}}, b: {{table: b}}}}\npipelines: {{p: {{from: a, steps: [{steps}], to: out}}}}"
    );
    let catalog = [("a", 3), ("b", [1, 3, 4][seed as usize % 3])];
    let (mut simulator, mut rng) = (Simulator::new(&file, &catalog, seed), Rng::with_seed(seed));
    let (a, b) = (churn(&mut simulator, "a", &mut rng), churn(&mut simulator, "b", &mut rng));
    (shown(&compacted(simulator.run().read("out"))), a, b)
}

fn row(kind: &str, key: u32, left: Option<&u32>, right: Option<&u32>) -> Option<String> {
    let side = |side: Option<&u32>| side.map_or("null".into(), u32::to_string);
    let present = match kind {
        "inner" => left.and(right),
        "left" => left,
        _ => left.or(right),
    };
    present.map(|_| format!("{key}=[{},{}]", side(left), side(right)))
}

#[test]
fn table_joins_converge() {
    for (kind, seed) in each_kind(&["inner", "left", "outer"]) {
        let (rows, a, b) = tables(&format!("join: {{with: b, type: {kind}, value: [left, right]}}"), seed);
        let joined: Vec<_> = (0..8).filter_map(|key| row(kind, key, a.get(&key), b.get(&key))).collect();
        assert_eq!(rows, joined, "{kind}, seed {seed}");
    }
}

#[test]
fn foreign_key_joins_converge() {
    for (kind, seed) in each_kind(&["inner", "left"]) {
        let join =
            format!("join: {{with: b, type: {kind}, store: j, foreign_key: 'nullif(value, 3)', value: [left, right]}}");
        let (rows, a, b) = tables(&join, seed);
        let joined =
            a.iter().filter_map(|(key, value)| row(kind, *key, Some(value), b.get(value).filter(|_| *value != 3)));
        assert_eq!(rows, joined.collect::<Vec<_>>(), "{kind}, seed {seed}");
    }
}

#[test]
fn a_regrouped_join_converges_with_or_without_suppress() {
    for seed in 0..2 * seeds() {
        let suppress = if seed < seeds() { "" } else { "suppress: {store: held, until: 0ms, max_records: 2}," };
        let file = format!(
            "
sources: {{a: {{table: a}}, b: {{table: b}}}}
pipelines:
  p:
    from: a
    steps: [join: {{with: b, store: j, foreign_key: value, value: right}}, {suppress} group_by: value % 2,
            aggregate: {{store: sums, init: 0, add: acc + value, subtract: acc - value}}, filter: value > 0]
    to: out"
        );
        let (mut simulator, mut rng) = (Simulator::new(&file, &[("a", 3), ("b", 2)], seed), Rng::with_seed(seed));
        let (a, b) = (churn(&mut simulator, "a", &mut rng), churn(&mut simulator, "b", &mut rng));
        let sum = |group| a.values().filter_map(|key| b.get(key)).filter(|value| *value % 2 == group).sum::<u32>();
        let sums: Vec<_> =
            (0..2).filter(|group| sum(*group) > 0).map(|group| format!("{group}={}", sum(group))).collect();
        assert_eq!(shown(&compacted(simulator.close().read("out"))), sums, "seed {seed}");
    }
}

/// The left side's keys are numbers and the right side's are text, in each way that they can be.
#[test]
fn a_number_meets_the_same_key_as_text() {
    let window = "window: {before: 1s, after: 1s},";
    let sides =
        [("", "", window), ("", "to_table: {store: r}", ""), ("to_table: {store: l}", "to_table: {store: r}", "")];
    let lefts = [("long", ""), ("json", ""), ("string", "select_key: key::BIGINT,")];
    for (seed, (left_table, right_table, window)) in (0..).zip(sides) {
        for ((format, to_number), to_text) in lefts.iter().flat_map(|left| [(left, ""), (left, "select_key: key,")]) {
            let file = format!(
                "
sources: {{a: {{stream: a, key_format: {format}}}, b: {{stream: b}}}}
pipelines:
  right: {{from: b, steps: [{to_text} {right_table}]}}
  left: {{from: a, steps: [{to_number} {left_table}]}}
  p: {{from: left, steps: [join: {{with: right, type: left, {window} store: j, value: left + right}}], to: out}}"
            );
            let mut simulator = Simulator::new(&file, &[("a", 4), ("b", 4)], seed);
            let key = |key: i64| if *format == "long" { key.to_be_bytes().to_vec() } else { key.to_string().into() };
            (40..48).for_each(|key| simulator.produce("b", key.to_string(), "1", 0));
            simulator.run();
            (40..48).for_each(|number| simulator.produce("a", key(number), "10", 1));
            let sums: Vec<_> = (40..48).map(|key| format!("{key}=11")).collect();
            assert_eq!(sorted(shown(&simulator.close().read("out"))), sums, "{file}");
        }
    }
}

#[test]
fn a_joined_table_has_one_row_for_both_spellings_of_a_key() {
    let file = "
sources: {a: {stream: a}, b: {stream: b}}
pipelines:
  right: {from: b, steps: [select_key: key, to_table: {store: r}]}
  p: {from: a, steps: [select_key: key::BIGINT, to_table: {store: l}, join: {with: right, type: outer, store: j},
                       group_by: 1, count: {store: rows}], to: out}";
    let mut simulator = Simulator::new(file, &[("a", 3), ("b", 3)], 0);
    ["a", "b"].iter().for_each(|topic| simulator.produce(topic, "42", "1", 0));
    assert_eq!(shown(&compacted(simulator.run().read("out"))), ["1=1"]);
}

const UNCONFIRMED: &str = "
sources: {a: {stream: a}, b: {stream: b}}
pipelines:
  right: {from: b, steps: [REKEY]}
  unconfirmed:
    from: a
    steps:
      - select_key: value
      - join: {with: right, type: left, store: pairs, window: {after: 5ms}}
      - filter: value.right IS NULL
      - map_values: value.left
    to: out";

/// The left side is loaded at `start`, and the right `pause` later. Gives the unmatched records, and how many were late.
fn load_in_turn(setting: &str, start: i64, pause: i64, seed: u64) -> (Vec<String>, u64) {
    let right = if seed % 4 < 2 { "select_key: value" } else { "filter: 'true'" };
    let file = format!("{setting}{}", UNCONFIRMED.replace("REKEY", right));
    let mut simulator = Simulator::new(&file, &[("a", 2), ("b", 2)], seed);
    simulator.restarts = 0;
    simulator.run().now = start;
    simulator.run();
    (10..40).for_each(|id| simulator.produce("a", id.to_string(), &format!("\"{id}\""), id * 10));
    simulator.run().now += pause;
    simulator.run();
    (11..40).for_each(|id| simulator.produce("b", id.to_string(), &format!("\"{id}\""), id * 10 + 2));
    (shown(&simulator.run().close().read("out")), simulator.dropped("late"))
}

#[test]
fn when_one_side_wakes_the_other_is_waited_for() {
    let cases = [("", 9_000, 9_999), ("", 60_000, 9_999), ("close_after_silence: 3s", 60_000, 2_999)];
    for ((setting, start, pause), seed) in cases.into_iter().flat_map(|case| (0..seeds()).map(move |seed| (case, seed)))
    {
        let (unmatched, late) = load_in_turn(setting, start, pause, seed);
        assert_eq!((unmatched.len(), late), (1, 0), "{setting} at {start}, seed {seed}: {unmatched:?}");
    }
}

#[test]
fn each_partner_that_comes_after_its_record_left_unmatched_is_counted_as_late() {
    for seed in 0..seeds() {
        let (unmatched, late) = load_in_turn("late_topic: late", 60_000, 10_000, seed);
        assert!(late > 20, "seed {seed}: {late}");
        assert_eq!(late, unmatched.len() as u64 - 1, "seed {seed}");
    }
}

#[test]
fn a_foreign_key_join_sends_only_the_fields_that_it_reads_and_gives_the_same_rows() {
    for (value, sent) in [("[left, right.name]", Some("name")), ("left", Some("no fields")), ("right", None)] {
        let [plain, pruned] = ["none", "[prune_fields]"].map(|rules| {
            let mut driver = driver(&format!(
                "optimize: {rules}
sources: {{a: {{table: a}}, b: {{table: b}}}}
pipelines: {{p: {{from: a, steps: [join: {{with: b, store: j, foreign_key: value, value: {value}}}], to: out}}}}"
            ));
            let records =
                [("a", "x", "1"), ("b", "1", r#"{"name":"Ada","age":36}"#), ("a", "y", "1"), ("b", "1", "{}")];
            records.into_iter().for_each(|(topic, key, value)| pipe(&mut driver, topic, key, value, 0).unwrap());
            let effects = driver.layout().rewrites.iter().map(|rewrite| rewrite.effect.clone());
            (effects.collect::<Vec<_>>(), shown(&driver.take_output()))
        });
        assert_eq!((pruned.1.len(), &pruned.1), (4, &plain.1), "{value}");
        assert_eq!(pruned.0.first().and_then(|effect| effect.split("sends ").nth(1)), sent);
    }
}
