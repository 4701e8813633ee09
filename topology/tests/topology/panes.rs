//! Windows whose records are folded by pane give what they give record by record.

use rillway_engine::{Batching, Driver};
use rillway_record::{Headers, RawRecord, RecordLine};

use crate::script::{compacted, key_of, pipeline, shown, topology};

const FIELDS: &str = "fields: {n: count(*), total: sum(value), least: min(value), mean: avg(value)}";

/// A driver with the cache on, without which every update is owed.
fn driver(body: &str) -> Driver {
    Driver::new(&topology(body).plan_lockstep(&[], true).unwrap()).unwrap()
}

struct Input {
    key: String,
    value: String,
    timestamp: i64,
    headers: Headers,
}

/// Few keys, in runs. Some records are out of order, some late, and some cannot be summed or compared.
fn input(random: &mut fastrand::Rng) -> Vec<Input> {
    let record = |number: i64| {
        let value = match random.u8(..40) {
            0 => "\"text\"".into(),
            1 => "1e308".into(),
            2 => "null".into(),
            3..8 => format!("{}.25", random.u8(..9)),
            _ => random.u8(..99).to_string(),
        };
        let delay = [0, 0, 0, 0, 0, 30, 400, 900][random.usize(..8)] * i64::from(random.bool());
        let mut headers = Headers::default();
        headers.push("number", Some(number.to_string().into()));
        Input { key: format!("k{}", random.u8(..3)), value, timestamp: 1000 + number * 9 - delay, headers }
    };
    (0..600).map(record).collect()
}

fn outcome(mut driver: Driver) -> (Vec<String>, String) {
    let line = |it: &RecordLine| format!("{} {:?}", key_of(it), it.record);
    let figures = driver.figures();
    (compacted(driver.take_output()).iter().map(line).collect(), format!("{:?}", (figures.skipped, figures.dropped)))
}

#[test]
fn values_timestamps_headers_and_errors_are_those_of_single_records() {
    let windows = ["tumbling: 200ms, grace: 50ms", "hopping: 500ms, advance: 200ms, grace: 100ms"];
    let folds = [("count", ""), ("aggregate", FIELDS)];
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ((step, fields), window) = (folds[seed as usize % 2], windows[seed as usize / 2 % 2]);
        let emit = ["updates", "final"][seed as usize / 4 % 2];
        let steps = format!("group_by_key, {step}: {{store: s, emit: {emit}, window: {{{window}}}, {fields}}}");
        let (file, input) = (format!("on_error: skip\n{}", pipeline(&steps)), input(&mut random));
        let records = Vec::from_iter(input.iter().map(|Input { key, value, timestamp, headers }| {
            ("in", RawRecord { headers, ..RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), *timestamp) })
        }));
        // It commits after each record, so no pane ever holds one back.
        let (mut single, mut batched) = (driver(&file), driver(&file));
        records.iter().for_each(|(topic, record)| single.pipe(topic, *record).unwrap());
        let (batches_per_commit, piece_bytes) = (random.usize(1..9), [0, usize::MAX][random.usize(..2)]);
        let batching = Batching { records: 50, batches_per_commit, piece_bytes, restarts: random.bool() };
        batched.pipe_together(&records, batching).unwrap();
        let expected = outcome(single);
        assert!(expected.0.len() > 50, "{steps}");
        assert_eq!(outcome(batched), expected, "seed {seed}: {steps}");
    }
}

fn together(steps: &str, commits: &[&[(&'static str, &'static str, i64)]]) -> Driver {
    let mut driver = driver(&format!("on_error: skip\n{}", pipeline(steps)));
    for records in commits {
        let raw = |(key, value, at): &'_ (&'static str, &'static str, i64)| {
            ("in", RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), *at))
        };
        let batching = Batching { records: 99, batches_per_commit: 99, piece_bytes: usize::MAX, restarts: false };
        driver.pipe_together(&Vec::from_iter(records.iter().map(raw)), batching).unwrap();
    }
    driver
}

#[test]
fn an_update_that_was_held_back_keeps_its_place_among_those_of_other_keys() {
    let count = "group_by_key, count: {store: c, window: {tumbling: 10s, grace: 0s}, retention: 1h}";
    let commits: [&[_]; 2] = [&[("a", "1", 1000)], &[("a", "1", 2000), ("a", "1", 3000), ("b", "1", 11_000)]];
    let updates = shown(&together(count, &commits).take_output());
    assert_eq!(updates, ["a[0,10000]=1", "a[0,10000]=3", "b[10000,20000]=1"]);
    let steps = format!("{count}, to_table: {{store: t}}, suppress: {{store: h, until: window_closes}}");
    assert_eq!(shown(&together(&steps, &commits).take_output()), ["a[0,10000]=3"]);
}

#[test]
fn text_that_cannot_be_compared_with_a_stored_timestamp_fails_alone() {
    let latest = "max(CASE WHEN value = '' THEN TIMESTAMP '2025-01-01 00:00:00' ELSE value END)";
    let fields = format!("fields: {{n: count(*), latest: \"{latest}\"}}");
    let steps =
        format!("group_by_key, aggregate: {{store: s, window: {{tumbling: 1m}}, {fields}}}, map_values: value.n");
    let of_a = [r#""""#, r#""2024-01-01T00:00:00Z""#, r#""abc""#, r#""!""#].map(|value| ("a", value, 1));
    let mut driver = together(&steps, &[&[&of_a[..], &[("b", r#""x""#, 1); 3]].concat()]);
    assert_eq!(shown(&driver.take_output()), ["a[0,60000]=2", "b[0,60000]=3"]);
    assert_eq!(driver.figures().skipped, 2);
}
