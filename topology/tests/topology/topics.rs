//! What reaches users' topics: their names, formats, partitions and headers.

use rillway_engine::Driver;
use rillway_record::{Header, Headers, RawRecord, Route, json, key_hash};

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
    let mut driver = Driver::new(
        &topology(file).plan_lockstep(&["log-a", "log-b", "log-ab", "log-z"].map(String::from), false).unwrap(),
    )
    .unwrap();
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
    // The row has the spelling of whichever partition was read first.
    let rows = compacted(simulator.run().read("out"))
        .into_iter()
        .map(|row| (json::parse(&row.record.key.to_string()).unwrap(), row.record.value));
    assert_eq!(Vec::from_iter(rows), [(json::parse(r#"{"a":1,"b":2}"#).unwrap(), 4.into())]);
}

#[test]
fn map_sets_and_removes_headers() {
    let of = |pairs: &[(&str, &[u8])]| -> Headers {
        pairs.iter().map(|(name, value)| Header { name: (*name).into(), value: Some(value.to_vec()) }).collect()
    };
    let given = of(&[("hop", b"1"), ("kind", b"a"), ("hop", b"2"), ("kind", b"b"), ("secret", b"s")]);
    let set = r#"headers: {kind: headers.kind || key, secret: NULL, n: value.n, raw: "from_base64('/w==')"}"#;
    for (pair, record) in [("", r#"k={"n":7}"#), ("key: value.n, value: 0, ", "7=0")] {
        let mut driver = driver(&pipeline(&format!("map: {{{pair}{set}}}")));
        driver.pipe("in", RawRecord { headers: &given, ..RawRecord::new(Some(b"k"), Some(br#"{"n":7}"#), 0) }).unwrap();
        let output = driver.take_output();
        assert_eq!(shown(&output), [record]);
        let expected = of(&[("hop", b"1"), ("hop", b"2"), ("kind", b"bk"), ("n", b"7"), ("raw", b"\xff")]);
        assert_eq!(output[0].record.headers, expected);
    }
}

#[test]
fn a_map_of_headers_alone_keeps_the_key_and_gets_the_fields_that_it_reads() {
    let steps = "repartition, map: {headers: {n: value.n}}, group_by_key, count: {store: s, window: {tumbling: 1s}}, \
                 to_stream, map: {headers: {start: window.start}}";
    let mut driver = driver(&pipeline(steps));
    assert_eq!(driver.layout().sub_topologies.len(), 2);
    pipe(&mut driver, "in", "k", r#"{"n":7}"#, 1500).unwrap();
    let output = driver.take_output();
    assert_eq!(shown(&output), ["k[1000,2000]=1"]);
    assert_eq!(["n", "start"].map(|name| output[0].record.headers.get(name).unwrap()), [&b"7"[..], b"1000"]);
}

#[test]
fn a_source_reads_back_the_windows_of_its_keys() {
    for (window, expected) in [
        ("tumbling: 1s", vec!["k[1000,2000]=1000"]),
        ("hopping: 2s, advance: 1s", vec!["k[0,2000]=0", "k[1000,3000]=1000"]),
        ("sliding: 1s", vec!["k[500,1500]=500"]),
        ("session: 1s, grace: 1h", vec!["k[1500,1500]=1500"]),
    ] {
        for kind in ["stream", "table"] {
            let mut driver = driver(&format!(
                "sources: {{in: {{stream: in}}, counts: {{{kind}: counts, window: &w {{{window}}}}}}}\npipelines:
                  count: {{from: in, steps: [group_by_key, count: {{store: s, window: *w}}], to: counts}}
                  read: {{from: counts, steps: [map_values: window.start], to: out}}"
            ));
            pipe(&mut driver, "in", "k", "1", 1500).unwrap();
            let output: Vec<_> = driver.take_output().into_iter().filter(|line| line.topic == "out").collect();
            assert_eq!(shown(&output), expected, "{kind} {window}");
        }
    }
}

#[test]
fn an_empty_value_is_told_from_a_tombstone() {
    let mut driver = driver("sources: {in: {table: in}}\npipelines: {p: {from: in, to: out}}");
    let error = pipe(&mut driver, "in", "k", "", 0).unwrap_err().to_string();
    assert!(["it is empty", "nor a tombstone", "`on_error`"].iter().all(|words| error.contains(words)), "{error}");
}
