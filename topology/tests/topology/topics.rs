//! What reaches users' topics: their names, formats, partitions and headers.

use rillway_record::{Header, Headers, RawRecord, Route, key_hash};
use rillway_topology::Driver;

use crate::script::{compacted, driver, pipe, pipeline, shown, topology};
use crate::simulator::Simulator;

#[test]
fn a_computed_topic_must_be_a_users_topic() {
    let mut driver =
        driver("on_error: skip\nsources: {in: {stream: in}}\npipelines: {p: {from: in, to: {topic_expr: value}}}");
    for name in [r#""eu""#, "7", "null", r#""a b""#, r#""app.s.changelog""#, r#""__consumer_offsets""#, r#""us""#] {
        pipe(&mut driver, "in", "k", name, 0).unwrap();
    }
    assert_eq!(driver.take_output().iter().map(|line| &*line.topic).collect::<Vec<_>>(), ["eu", "us"]);
    assert_eq!(driver.figures().skipped, 5);
}

#[test]
fn a_pattern_reads_whole_matches_but_never_the_output() {
    let file = "sources: {in: {stream: {pattern: 'a|log-.'}}}\npipelines: {p: {from: in, steps: [map_values: [topic, offset]], to: log-z}}";
    let mut driver = Driver::new(&topology(file), &["log-a", "log-b", "log-ab", "log-z"].map(String::from)).unwrap();
    ["log-a", "log-b", "log-a"].iter().for_each(|topic| pipe(&mut driver, topic, "k", "1", 0).unwrap());
    assert_eq!(shown(&driver.take_output()), [r#"k=["log-a",0]"#, r#"k=["log-b",0]"#, r#"k=["log-a",1]"#]);
    assert!(pipe(&mut driver, "log-ab", "k", "1", 0).is_err());
}

#[test]
fn headers_pass_through_repartitions_and_buffers() {
    let header = |name: &str, value: Option<&[u8]>| Header { name: name.into(), value: value.map(Vec::from) };
    let headers = Headers::from_iter([header("h", Some(b"1")), header("none", None), header("h", Some(b"\xff"))]);
    for steps in [
        "flat_map_values: '[1]', repartition, through: t",
        "group_by: value, count: {store: n}, suppress: {store: s, until: 1s}",
        "join: {with: quiet, type: left, store: j, window: {after: 1s}}",
    ] {
        let file = pipeline(steps).replace("sources: {", "sources: {quiet: {stream: quiet}, ");
        let mut simulator = Simulator::new(&file, &[("in", 2), ("quiet", 1)], 1);
        simulator.append(
            "in",
            Route::Hash(0),
            RawRecord { headers: &headers, ..RawRecord::new(Some(b"a"), Some(b"1"), 0) },
        );
        assert_eq!(simulator.close().read("out")[0].record.headers, headers, "{steps}");
    }
}

#[test]
fn sinks_write_javas_bytes_to_javas_partitions() {
    let file = |steps: &str, formats: &str| {
        format!(
            "sources: {{in: {{stream: in}}}}\npipelines: {{p: {{from: in, steps: [{steps}], to: {{topic: out, {formats}}}}}}}"
        )
    };
    let (seven, windowed) = (7_i64.to_be_bytes(), [&b"7"[..], &10_i64.to_be_bytes()].concat());
    let cases = [
        (file("select_key: value", "key_format: long, value_format: int"), &seven[..], &seven[..], &seven[4..]),
        (file("", "key_format: json, value_format: double"), b"\"7\"", b"\"7\"", &7_f64.to_be_bytes()),
        (file("map_values: {a: NULL}", "key_format: bytes"), b"7", b"7", br#"{"a":null}"#),
        (file("group_by_key, count: {store: s, window: {tumbling: 10ms}}", ""), b"7", &windowed, b"1"),
    ];
    for (file, hashed, key, value) in cases {
        let mut driver = driver(&file);
        pipe(&mut driver, "in", "7", "7", 12).unwrap();
        let output = driver.take_raw_output();
        assert_eq!(
            output[0].get(0),
            (0, Route::Hash(key_hash(hashed)), RawRecord::new(Some(key), Some(value), 12)),
            "{file}"
        );
    }
}

#[test]
fn json_keys_that_are_spelt_differently_are_one_key() {
    let file = pipeline("group_by_key, count: {store: n}").replace("stream: in", "stream: in, key_format: json");
    let mut simulator = Simulator::new(&file, &[("in", 5)], 0);
    for key in [r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#, r#"{ "a": 1.0, "b": 2 }"#, r#"{"b":2,"\u0061":1}"#] {
        simulator.produce("in", key, "1", 0);
    }
    assert_eq!(shown(&compacted(simulator.run().read("out"))), [r#"{"a":1,"b":2}=4"#]);
}
