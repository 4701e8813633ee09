//! A key leaves every kind of store, and a repartition, as the bytes that it came with.

use std::collections::BTreeSet;

use rillway_engine::{Batching, Driver};
use rillway_record::RawRecord;

use crate::script::{compacted, driver, pipe, pipeline, shown, topology};
use crate::simulator::{Simulator, seeds};

/// No two are equal, and none has the spelling that the canonical form gives back.
const KEYS: [&str; 6] = [r#"{"tenant": "t", "id": 1}"#, "2.0", "1.50", "1E3", r#"["a", 1]"#, r#""\u00e9""#];

fn json_keyed(steps: &str) -> String {
    format!(
        "sources:
           in: {{stream: in, key_format: json}}
           other: {{stream: other, key_format: json}}
           rows: {{table: rows, key_format: json}}
           history: {{table: history, key_format: json, versioned: 1h}}
         pipelines:
           p: {{from: in, steps: [{steps}], to: {{topic: out, key_format: json}}}}
           q: {{from: other, to: others}}
           r: {{from: rows, to: all_rows}}
           s: {{from: history, to: all_history}}"
    )
    .replace("\n         ", "\n")
}

#[test]
fn every_step_that_keeps_a_key_gives_back_its_bytes() {
    for steps in [
        "repartition: {name: moved}",
        "to_table: {store: s}",
        "to_table: {store: s, versioned: 1h}",
        "group_by_key, count: {store: s}",
        "group_by_key, count: {store: s, window: {tumbling: 10ms}}",
        "group_by_key, count: {store: s, window: {tumbling: 10ms}, emit: final}",
        "group_by_key, count: {store: s, window: {sliding: 10ms}}",
        "group_by_key, count: {store: s, window: {session: 10ms}}",
        "to_table: {store: s}, suppress: {store: held, until: 10ms}",
        "join: {with: other, type: left, window: {after: 10ms}, store: s, value: left}",
        "join: {with: history, type: left, grace: 10ms, store: s, value: left}",
        "to_table: {store: s}, join: {with: rows, foreign_key: left, store: j, value: right}",
    ] {
        let mut records: Vec<_> = KEYS.iter().map(|key| ("in", *key, 1)).collect();
        records.extend(KEYS.iter().map(|key| ("in", *key, 2)));
        records.extend([("rows", "7", 3), ("other", "0", 1000), ("in", "0", 1000)]);
        let records: Vec<_> = records
            .iter()
            .map(|(topic, key, time)| (*topic, RawRecord::new(Some(key.as_bytes()), Some(b"7"), *time)))
            .collect();
        let mut driver = Driver::new(&topology(&json_keyed(steps)).plan_lockstep(&[], true).unwrap()).unwrap();
        driver
            .pipe_together(
                &records,
                Batching { records: 1, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: true },
            )
            .unwrap();
        let output = driver.take_output();
        let keys = output.iter().filter(|line| line.topic == "out").map(|line| format!("{:?}", line.record.key));
        let keys: BTreeSet<_> = keys.filter(|key| key != "0").collect();
        assert_eq!(keys, KEYS.map(String::from).into(), "{steps}");
    }
}

#[test]
fn a_row_keeps_its_first_spelling_so_that_its_topic_compacts() {
    for steps in
        ["to_table: {store: s}", "to_table: {store: s, versioned: 1h}", "group_by_key, reduce: {store: s, add: value}"]
    {
        let mut driver = driver(&json_keyed(steps));
        let keys = ["1.0", "1", r#"{"b":1,"a":2}"#, r#"{"a":2,"b":1}"#, "3", "3.00"];
        keys.iter().zip(0..).for_each(|(key, n)| pipe(&mut driver, "in", key, &n.to_string(), n).unwrap());
        let written = ["1.0=0", "1.0=1", r#"{"b":1,"a":2}=2"#, r#"{"b":1,"a":2}=3"#, "3=4", "3=5"];
        assert_eq!(shown(&driver.take_output()), written, "{steps}");
        assert_eq!(shown(&driver.store("s").unwrap()), [written[1], written[5], written[3]], "{steps}");
    }
}

#[test]
fn a_group_has_its_fields_in_written_order() {
    let mut driver = driver(&pipeline("group_by: {zone: value.z, price: value.p}, count: {store: n}"));
    for value in [r#"{"p": 1.50, "z": "a"}"#, r#"{"z": "a", "p": 1.5}"#] {
        pipe(&mut driver, "in", "k", value, 0).unwrap();
    }
    assert_eq!(shown(&driver.take_output()), [r#"{"zone":"a","price":1.50}=1"#, r#"{"zone":"a","price":1.50}=2"#]);
}

#[test]
fn the_cache_loses_no_deletion_of_a_row_that_returns_in_another_spelling() {
    let mut driver =
        Driver::new(&topology(&json_keyed("to_table: {store: s}")).plan_lockstep(&[], true).unwrap()).unwrap();
    pipe(&mut driver, "in", "1.0", "1", 0).unwrap();
    let records = [None, Some(&b"2"[..])].map(|value| ("in", RawRecord::new(Some(b"1"), value, 1)));
    driver
        .pipe_together(
            &records,
            Batching { records: 9, batches_per_commit: 9, piece_bytes: usize::MAX, restarts: false },
        )
        .unwrap();
    assert_eq!(shown(&driver.take_output()), ["1.0=1", "1.0=null", "1=2"]);
}

#[test]
fn keys_with_the_same_text_are_one_group_if_they_are_written_as_text() {
    for (steps, window) in [
        ("group_by: value, count: {store: s}", ""),
        ("group_by: value, count: {store: s, window: {tumbling: 10ms}}", "[0,10]"),
        ("group_by: value, count: {store: s, window: {session: 10ms}}", "[1,1]"),
        ("to_table: {store: t}, group_by: value, count: {store: s}", ""),
    ] {
        for seed in 0..seeds() {
            let mut simulator = Simulator::new(&pipeline(steps), &[("in", 3)], seed);
            for (row, value) in ["42", r#""42""#, "42", r#""true""#, "true", r#""042""#].into_iter().enumerate() {
                simulator.produce("in", row.to_string(), value, 1);
            }
            let counts = [("042", 1), ("42", 3), ("true", 2)].map(|(key, count)| format!("{key}{window}={count}"));
            assert_eq!(shown(&compacted(simulator.close().read("out"))), counts, "{steps}, seed {seed}");
        }
    }
}

#[test]
fn a_group_is_found_by_a_key_of_another_type_after_a_restart() {
    let typed = [("BIGINT", "42"), ("DATE", "2024-03-09"), ("TIMESTAMP", "2024-03-09T14:00:00Z"), ("BLOB", "a")];
    for (of, text) in typed {
        let steps = format!("group_by: \"if(key = 'typed', CAST(value AS {of}), value)\", count: {{store: s}}");
        let value = format!("\"{text}\"");
        for keys in [["typed", "text"], ["text", "typed"]] {
            let records = keys.map(|key| ("in", RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), 1)));
            let batching = Batching { records: 1, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: true };
            let mut driver = driver(&pipeline(&steps));
            driver.pipe_together(&records, batching).unwrap();
            assert_eq!(shown(&driver.take_output()), [format!("{text}=1"), format!("{text}=2")], "{of}, {keys:?}");
        }
    }
}

#[test]
fn keys_of_different_types_stay_apart_if_they_are_written_as_json() {
    let mut driver = driver(&json_keyed("group_by: value, count: {store: s}"));
    for value in ["42", r#""42""#, "42"] {
        pipe(&mut driver, "in", "0", value, 0).unwrap();
    }
    assert_eq!(shown(&driver.take_output()), ["42=1", "42=1", "42=2"]);
}
