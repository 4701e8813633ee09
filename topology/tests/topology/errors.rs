//! `on_error`, and the records that operators drop.

use std::collections::BTreeMap;

use rillway_engine::runtime::TaskError;
use rillway_engine::{Batching, Driver, DriverError};
use rillway_record::{Header, Headers, MAX_RECORD_BYTES, Offset, Partition, RawRecord, Route};

use crate::script::{driver, pipe, pipeline, shown};
use crate::simulator::Simulator;

const ONE_BATCH: Batching = Batching { records: 100, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: false };

/// Steps, a value that fails in them, the node where it does, and part of the cause.
fn faults() -> Vec<(&'static str, Vec<u8>, &'static str, &'static str)> {
    let big = br#"{"at":1,"n":"0123456789","times":120000}"#;
    let grow = |rest: &str| &*format!("map_values: \"repeat(value.n::TEXT, coalesce(value.times, 1))\", {rest}").leak();
    vec![
        ("", b"{\"at\":\xff".into(), "in/source", "its value cannot be read"),
        ("", br#"{"at":"noon"}"#.into(), "in/source", "its timestamp"),
        ("", br#"{"n":1}"#.into(), "in/source", "its timestamp"),
        ("", br#"{"at":999999999999999}"#.into(), "in/source", "years 1970 to 9999"),
        ("filter: 1 / value.n > 0", br#"{"at":1,"n":0}"#.into(), "p/filter", "zero"),
        (
            "flat_map: {each: '[1, value.n]', key: 1 / item}, filter: key = 1",
            br#"{"at":1,"n":0}"#.into(),
            "p/flat_map",
            "zero",
        ),
        (
            "group_by_key, aggregate: {store: s, init: 0, add: acc + value.n}",
            br#"{"at":1,"n":[]}"#.into(),
            "p/aggregate",
            "list",
        ),
        (
            "map_values: value.n, through: {topic: t, value_format: long}",
            br#"{"at":1,"n":"x"}"#.into(),
            "p/sink",
            "cannot hold",
        ),
        (grow(""), big.into(), "p/sink", "the limit is 999000"),
        (grow("repartition"), big.into(), "p/repartition", "the limit is 999000"),
        (grow("to_table: {store: s}"), big.into(), "p/to_table", "the limit is 999000"),
        (grow("to_table: {store: s, versioned: 1h}"), big.into(), "p/to_table", "the limit is 999000"),
        (
            grow("join: {with: other, type: left, store: s, window: {after: 0s}}"),
            big.into(),
            "p/join",
            "the limit is 999000",
        ),
        (grow("group_by_key, reduce: {store: s, add: value}"), big.into(), "p/aggregate", "the limit is"),
    ]
}

/// The bad value goes between good ones, in one batch.
fn run(on_error: &str, steps: &str, bad: Option<&[u8]>) -> (Driver, Result<(), DriverError>) {
    let mut driver = driver(&format!(
        "on_error: {on_error}\nsources: {{in: {{stream: in, timestamp: value.at}}, other: {{stream: other}}}}\n\
         pipelines: {{p: {{from: in, steps: [{steps}], to: out}}}}"
    ));
    let headers = Headers::from_iter([Header { name: "trace".into(), value: Some(b"t-1".into()) }]);
    let good = [&br#"{"at":1,"n":1}"#[..], br#"{"at":2,"n":2}"#, br#"{"at":3,"n":3}"#];
    let values = good[..1].iter().chain(&bad).chain(&good[1..]);
    let records: Vec<_> = values
        .map(|value| ("in", RawRecord { headers: &headers, ..RawRecord::new(Some(b"k"), Some(value), 0) }))
        .collect();
    let outcome = driver.pipe_together(&records, ONE_BATCH);
    (driver, outcome)
}

#[test]
fn fail_names_the_record_the_node_and_the_cause() {
    for (steps, bad, expected_node, expected_cause) in faults() {
        let Err(DriverError::Task(TaskError::Record { place, offset, node, cause })) = run("fail", steps, Some(&bad)).1
        else {
            panic!("no record failed in {steps}")
        };
        assert_eq!((&*place.topic, offset, &*node), ("in", Offset(1), expected_node), "{steps}");
        assert!(cause.contains(expected_cause), "{cause}");
    }
}

#[test]
fn skip_gives_what_the_good_records_alone_would() {
    for (steps, bad, ..) in faults() {
        let ((mut with, outcome), (mut without, _)) = (run("skip", steps, Some(&bad)), run("fail", steps, None));
        outcome.unwrap();
        let expected = without.take_output();
        assert!(!expected.is_empty(), "{steps}");
        assert_eq!(with.take_output(), expected, "{steps}");
        assert_eq!(with.store("s").ok(), without.store("s").ok(), "{steps}");
        assert_eq!((with.figures().skipped, with.figures().dead_lettered), (1, 0), "{steps}");
    }
}

#[test]
fn a_dead_letter_has_the_original_bytes_the_place_and_the_cause() {
    for (steps, bad, node, cause) in faults() {
        let (mut driver, outcome) = run("{dead_letter: dlq}", steps, Some(&bad));
        outcome.unwrap();
        let output = driver.take_raw_output();
        let letters = output.iter().flat_map(|sent| sent.iter().filter(|(topic, ..)| &*sent.topics()[*topic] == "dlq"));
        let [(_, _, letter)] = letters.collect::<Vec<_>>()[..] else { panic!("not one letter: {steps}") };
        assert_eq!((letter.key, letter.value), (Some(&b"k"[..]), Some(&bad[..])));
        let header = |name: &str| String::from_utf8_lossy(letter.headers.get(name).unwrap()).into_owned();
        let place = ["topic", "partition", "offset", "node"].map(|name| header(&format!("rillway.error.{name}")));
        assert_eq!((place, header("trace")), (["in", "0", "1", node].map(String::from), "t-1".into()));
        assert!(header("rillway.error.cause").contains(cause));
        assert_eq!(driver.figures().dead_lettered, 1);
    }
}

#[test]
fn a_record_that_fails_in_its_last_window_is_in_none_and_moves_no_clock() {
    let window = "window: {hopping: 10ms, advance: 5ms, grace: 1ms}";
    let steps = format!("group_by_key, aggregate: {{store: s, init: 0, add: acc + value, {window}, retention: 1s}}");
    let mut driver = driver(&format!("on_error: skip\n{}", pipeline(&steps)));
    pipe(&mut driver, "in", "a", &i64::MAX.to_string(), 10).unwrap();
    driver.take_output();
    for (key, value, time) in [("a", "1", 9), ("b", "[]", 500), ("b", "2", 9)] {
        pipe(&mut driver, "in", key, value, time).unwrap();
    }
    assert_eq!(shown(&driver.take_output()), ["b[0,10]=2", "b[5,15]=2"]);
    assert_eq!((driver.store("s").unwrap().len(), driver.figures().skipped), (4, 2));
}

#[test]
fn an_input_is_one_dead_letter_however_many_of_its_parts_fail() {
    let mut driver = driver(&format!(
        "on_error: {{dead_letter: dlq}}\n{}",
        pipeline("flat_map_values: value, map_values: 2 // value")
    ));
    pipe(&mut driver, "in", "a", "[0,1,0]", 0).unwrap();
    assert_eq!(shown(&driver.take_output()), [r#"a="[0,1,0]""#, "a=2"]);
}

#[test]
fn a_result_that_fails_is_dead_lettered_as_itself() {
    let after_repartition = "select_key: key, repartition, map_values: 1 / value.n";
    let after_waiting = "group_by_key, reduce: {store: s, add: acc, emit: final, window: {tumbling: 1ms}}, to_stream, map_values: 1 / value.n";
    for steps in [after_repartition, after_waiting] {
        let mut driver = driver(&format!("on_error: {{dead_letter: dlq}}\n{}", pipeline(steps)));
        pipe(&mut driver, "in", "a", r#"{"n":0}"#, 0).unwrap();
        pipe(&mut driver, "in", "b", r#"{"n":1}"#, 5).unwrap();
        let letter = driver.take_output().remove(0);
        assert_eq!(
            (&*letter.topic, format!("{:?} {:?}", letter.record.key, letter.record.value)),
            ("dlq", r#""a" "{\"n\":0}""#.into())
        );
    }
}

#[test]
fn a_letter_that_is_too_large_keeps_its_place() {
    let mut driver = driver(&format!("on_error: {{dead_letter: dlq}}\n{}", pipeline("")));
    pipe(&mut driver, "in", "a", &"x".repeat(MAX_RECORD_BYTES), 0).unwrap();
    let letter = driver.take_output().remove(0).record;
    assert!(letter.value.is_null() && letter.headers.get("rillway.error.omitted").is_some());
    assert_eq!(letter.headers.get("rillway.error.offset"), Some(&b"0"[..]));
}

#[test]
fn dead_letters_are_written_once_across_restarts() {
    for seed in 0..6 {
        let file = format!(
            "on_error: {{dead_letter: dlq}}\n{}",
            pipeline("select_key: 1, repartition, filter: 1 / value > 0")
        );
        let mut simulator = Simulator::new(&file, &[("in", 3)], seed);
        (0..60).for_each(|n| simulator.produce_to("in", n % 3, ["1", "garbage", "0", "2"][n as usize % 4], 0));
        assert_eq!((simulator.run().read("out").len(), simulator.read("dlq").len()), (30, 30));
    }
}

#[test]
fn an_unreadable_record_of_an_internal_topic_is_never_passed_over() {
    let from_unknown_task = b"\x01\x01\x7e\x00";
    for (on_error, bytes) in
        [("skip", &b"garbage"[..]), ("{dead_letter: dlq}", b"\x01\x00\x00"), ("skip", from_unknown_task)]
    {
        let mut simulator =
            Simulator::new(&format!("on_error: {on_error}\n{}", pipeline("repartition")), &[("in", 2)], 0);
        simulator.append("app.p.repartition", Route::To(Partition(1)), RawRecord::new(None, Some(bytes), 0));
        let error = simulator.try_run().unwrap_err();
        assert!(error.place().is_some_and(|(place, _)| &*place.topic == "app.p.repartition"), "{error}");
        assert_eq!(error.bad_record(), None);
    }
}

#[test]
fn a_global_tables_unreadable_record_fails_or_is_skipped() {
    let file = |on_error| format!("on_error: {on_error}\nsources: {{in: {{stream: in}}, g: {{global_table: g}}}}");
    assert!(pipe(&mut driver(&file("fail")), "g", "a", "garbage", 0).unwrap_err().to_string().contains("`g`"));
    let mut driver = driver(&file("{dead_letter: dlq}"));
    pipe(&mut driver, "g", "a", "garbage", 0).unwrap();
    assert_eq!((driver.figures().skipped, driver.take_output()), (1, vec![]));
}

#[test]
fn drops_are_counted_by_reason() {
    let mut driver = driver(
        "
sources: {in: {stream: in, timestamp: value}, rows: {table: rows}}
pipelines:
  windows: {from: in, steps: [group_by_key, count: {store: w, window: {tumbling: 10ms, grace: 0ms}}]}
  joined: {from: in, steps: [filter: key = 'j', join: {with: rows}]}
  split: {from: in, steps: [branch: [{name: small, when: value IS DISTINCT FROM 21}]]}",
    );
    for (key, value) in [("a", "20"), ("a", "1"), ("a", "2"), ("null", "20"), ("j", "21"), ("j", "null")] {
        pipe(&mut driver, "in", key, value, 0).unwrap();
    }
    let reasons = [("join_miss", 1), ("late", 2), ("no_branch", 1), ("null_key", 1), ("null_value", 1)];
    assert_eq!(driver.figures().dropped, BTreeMap::from(reasons));
    let error = pipe(&mut driver, "in", "a", "-5", 0).unwrap_err().to_string();
    assert!(error.contains("-5 ms, is not within the years 1970 to 9999"), "{error}");
}
