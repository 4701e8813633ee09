//! What `run` and `test` promise, beyond the examples.

use std::io::Write;

use serde_json::{Value, json};

use crate::harness::{Sandbox, eventually};

const WINDOWED: &str = "
application: windowed
sources:
  clicks: {stream: clicks}
pipelines:
  counts:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {tumbling: 10s, grace: 0s}, emit: final}
    to: counts
";

fn fields(records: &[Value], names: [&str; 2]) -> Value {
    records.iter().map(|record| json!([record[names[0]], record[names[1]]])).collect()
}

#[test]
fn the_end_of_record_lines_closes_no_window() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", WINDOWED);
    let lines = r#"{"topic":"clicks","key":"a","value":1,"timestamp":1000}
        {"topic":"clicks","key":"a","value":1}

        {"topic":"clicks","key":"b","value":1,"timestamp":10000}
        {"topic":"clicks","key":"a","value":1,"timestamp":2000}"#;
    let run = sandbox.start("run t.yaml --records -").typing(lines).finish().ok();
    let closed = r#"{"topic":"counts","key":"a","window":{"start":0,"end":10000},"value":2,"timestamp":1000}"#;
    assert_eq!(run.stdout.trim_end(), closed);
    assert!(run.stderr.starts_with("dropped 1 record: "), "{}", run.stderr);

    let run = sandbox.start("run t.yaml --records -").typing("\n{\"topic\":\"click\"}").finish();
    run.refused(&["line 2", "did you mean `clicks`"]);
}

#[test]
fn a_table_and_all_that_it_feeds_is_whole_before_the_stream() {
    let sandbox = Sandbox::new();
    let topology = "
application: teams
sources:
  people: {table: people}
  visits: {stream: visits, timestamp: value.at, start: latest}
pipelines:
  sizes:
    from: people
    steps:
      - group_by: value.team
      - count: {store: sizes}
  named:
    from: visits
    steps:
      - join: {with: people, value: right.team}
      - select_key: value
      - join: {with: sizes, store: by-team, value: right}
    to: team-sizes
";
    sandbox.write("t.yaml", topology);
    sandbox
        .write("people.csv", (0..3000).fold("id,team\n".to_owned(), |rows, id| rows + &format!("{id},t{}\n", id % 3)));
    sandbox.write("visits.csv", "id,at\n2999,1999-01-01\n0,1999-01-02\n");
    let run = sandbox.run("run t.yaml --input visits=visits.csv people=people.csv --key id --partitions 4 --final");
    assert_eq!(fields(&run.records(), ["key", "value"]), json!([["t0", 1000], ["t2", 1000]]));

    sandbox.run("run t.yaml --input visits=visits.csv people=people.csv").refused(&["--key people=FIELD"]);
}

#[test]
fn computed_topics_and_through_topics_are_sinks_too() {
    let sandbox = Sandbox::new();
    let topology = "
application: routes
sources:
  events: {stream: events, timestamp: value.at}
pipelines:
  routed:
    from: events
    steps:
      - map_values: value.kind
    to: {topic_expr: \"concat('kind-', value)\"}
  counted:
    from: events
    steps:
      - map: {key: value.kind, value: value.at}
      - through: middle
      - group_by_key
      - count: {store: counts, window: {tumbling: 1d}, emit: final}
    to: counts
";
    sandbox.write("t.yaml", topology);
    sandbox.write("events.json", r#"[{"kind": "a", "at": 5}, {"kind": "a", "at": 5}, {"kind": "b", "at": 5}]"#);
    let mut found = sandbox.run("run t.yaml --input events=events.json --partitions 2").records();
    found.sort_by_key(|record| json!([record["topic"], record["value"]]).to_string());
    let expected = json!([
        ["counts", 1],
        ["counts", 2],
        ["kind-a", "a"],
        ["kind-a", "a"],
        ["kind-b", "b"],
        ["middle", 5],
        ["middle", 5],
        ["middle", 5]
    ]);
    assert_eq!(fields(&found, ["topic", "value"]), expected);
}

#[test]
fn the_end_passes_through_topics_in_the_order_in_which_they_feed_each_other() {
    let sandbox = Sandbox::new();
    let stage = |from: &str, to: &str| {
        let count = format!("count: {{store: {to}, window: {{tumbling: 1d}}, emit: final}}");
        format!(
            "  {to}-counts:\n    from: {from}\n    steps: [group_by: \"'all'\", {count}, to_stream, select_key: \"'all'\"]\n    to: {to}\n"
        )
    };
    let head = "application: chain\nsources: {a: {stream: a}, b: {stream: b}, c: {stream: c}}\npipelines:\n";
    sandbox.write("t.yaml", [head.into(), stage("a", "out"), stage("b", "a"), stage("c", "b")].concat());
    sandbox.write("c.jsonl", "1\n2\n3\n");
    let run = sandbox.run("run t.yaml --input c=c.jsonl --partitions 2");
    assert_eq!(fields(&run.records(), ["topic", "value"]), json!([["a", 1], ["b", 3], ["out", 1]]));
}

#[test]
fn a_loop_runs_until_it_is_empty_and_fails_if_the_end_feeds_it_again() {
    let sandbox = Sandbox::new();
    let looping = |steps: &str| {
        let pipelines = format!("pipelines: {{again: {{from: n, steps: [{steps}], to: n}}}}");
        sandbox.write("t.yaml", format!("application: loop\nsources: {{n: {{stream: n}}}}\n{pipelines}"));
        sandbox.start("run t.yaml --input n=- --format jsonl").typing("3").finish()
    };
    let records = looping("filter: value > 1, map_values: value - 1").records();
    assert_eq!(fields(&records, ["topic", "value"]), json!([["n", 2], ["n", 1]]));
    looping("group_by: value, count: {store: s, window: {tumbling: 1d, grace: 0s}, emit: final}, to_stream, select_key: value")
        .refused(&["`n`", "its input has ended"]);
}

#[test]
fn check_and_run_print_notes_and_refuse_a_loop_without_end() {
    let sandbox = Sandbox::new();
    let write = |pipeline: &str| {
        let head = "application: noted\nsources: {n: {table: n, ttl: 1h}}";
        sandbox.write("t.yaml", format!("{head}\npipelines: {{p: {{from: n, {pipeline}}}}}"));
    };
    sandbox.write("none.jsonl", "");
    for command in ["check t.yaml", "run t.yaml --records none.jsonl"] {
        write("steps: [group_by: value, count: {store: s}], to: out");
        let notes = sandbox.run(command).ok().stderr;
        assert!(notes.contains("note: t.yaml:3:") && notes.contains("`expiry: silent`"), "{notes}");
        write("to: n");
        sandbox.run(command).refused(&["`n`", "without end"]);
    }
}

#[test]
fn a_field_that_the_file_lacks_is_reported_and_peek_is_shown() {
    let sandbox = Sandbox::new();
    let topology = "
application: typo
sources:
  rows: {stream: rows}
pipelines:
  late:
    from: rows
    steps:
      - peek: concat('saw ', value.delay)
      - map_values: {minutes: value.dealy}
      - filter: value.minutes > 15
    to: late
";
    sandbox.write("t.yaml", topology);
    let run = sandbox.start("run t.yaml --input rows=-").typing("carrier;delay\nUA;20\n").finish().ok();
    assert!(run.stderr.contains("`dealy`") && run.stderr.contains("did you mean `delay`"), "{}", run.stderr);
    assert!(run.stderr.contains("saw 20") && !run.stderr.contains("minutes"), "{}", run.stderr);
}

const ONE_STEP: &str = "
application: one-step
sources: {in: {stream: in}, users: {table: users}}
pipelines: {main: {from: in, steps: [STEP], to: out}}
";

#[test]
fn a_run_of_record_lines_warns_of_fields_and_keys() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", ONE_STEP.replace("STEP", "peek: value.a.b, join: {with: users}"));
    let lines = r#"{"topic":"users","key":"user-7","value":1}
        {"topic":"in","key":"7","value":{"a":{},"b":1}}"#;
    let run = sandbox.start("run t.yaml --records -").typing(lines).finish().ok();
    assert!(run.stderr.contains("`value.a.b`") && run.stderr.contains(r#"right is text ("user-7")"#), "{}", run.stderr);
}

#[test]
fn no_record_drives_the_terminal_through_a_log_or_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", ONE_STEP.replace("STEP", "print, map_values: value + 1"));
    let hostile = "\u{9b}31m\u{202e}\u{2066}é";
    let line = json!({"topic": "in", "key": hostile, "value": hostile}).to_string();
    for format in ["text", "json"] {
        let run = sandbox.start(&format!("run t.yaml --records - --log-format {format}")).typing(&line).finish();
        let (logged, error) = run.stderr.split_once('\n').unwrap();
        assert!(logged.contains(r"\u009b31m\u202e\u2066é"), "{logged:?}");
        assert!(error.starts_with("error: ") && error.contains(r"\u{9b}31m\u{202e}\u{2066}é"), "{error:?}");
        assert!(!run.stderr.contains(['\u{9b}', '\u{202e}', '\u{2066}']), "{:?}", run.stderr);
        assert_eq!(serde_json::from_str::<Value>(logged).is_ok(), format == "json");
    }
}

#[test]
fn event_time_in_another_unit_is_an_error_that_names_the_way_out() {
    let sandbox = Sandbox::new();
    for (time, unit, function) in [
        ("1709993106", "seconds", "to_timestamp"),
        ("1709993106.0", "seconds", "to_timestamp"),
        ("1709993106000000", "microseconds", "make_timestamp"),
        ("1709993106000000000", "nanoseconds", "make_timestamp_ns"),
    ] {
        let run = |timestamp: &str| {
            let timed = ONE_STEP.replace("stream: in", &format!("stream: in, timestamp: {timestamp}"));
            sandbox.write("t.yaml", timed.replace("STEP", ""));
            sandbox.start("run t.yaml --records -").typing(&format!(r#"{{"topic":"in","value":{time}}}"#)).finish()
        };
        run("value").refused(&[&format!("epoch {unit}"), &format!("{function}(")]);
        assert!(run(&format!("{function}(value)")).ok().stdout.contains(r#""timestamp":1709993106000}"#));
    }
}

#[test]
fn an_interrupted_run_fails_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.start("run @word-count.yaml --input lines=-");
    let mut stdin = run.stdin();
    // More than a pipe holds, so this returns only once the run is reading.
    stdin.write_all("word\n".repeat(100_000).as_bytes()).unwrap();
    let leftovers = || sandbox.path("tmp").read_dir().unwrap().count();
    eventually("the run has its folder", leftovers, |count| *count == 1);
    run.stop(libc::SIGINT).refused(&["interrupted"]);
    assert_eq!(leftovers(), 0);
}

#[test]
fn a_failing_case_shows_the_difference() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", WINDOWED);
    let cases = "topology: t.yaml
cases:
  - name: wrong count
    input: &clicks
      - {topic: clicks, key: a, value: 1, timestamp: 1000}
      - {topic: clicks, key: b, value: 1, timestamp: 10000}
    output:
      - {topic: counts, key: a, value: 2}
  - name: right count
    input: *clicks
    output:
      - {topic: counts, key: a, window: {start: 0, end: 10000}, value: 1}
  - name: no error
    input: *clicks
    error: overflow
";
    sandbox.write("cases.yaml", cases);
    let run = sandbox.run("test cases.yaml");
    let expected = r#"FAILED  cases.yaml:3  wrong count
        topic `counts` has 1 record and should have 1; they differ from record 1 on:
        - expected {"topic":"counts","key":"a","value":2}
        + found    {"topic":"counts","key":"a","window":{"start":0,"end":10000},"value":1,"timestamp":1000}
ok      cases.yaml:9  right count
FAILED  cases.yaml:13  no error
        no record failed, but an error with "overflow" is expected
"#;
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), (expected, "error: 2 of 3 cases failed\n"));
    assert_eq!(run.status.code(), Some(1));
    sandbox.run("test cases.yaml --only right").ok();
}

#[test]
fn a_run_prints_no_internal_topic() {
    let sandbox = Sandbox::new();
    let topology = "
application: stock
sources: {shelves: {table: shelves}}
pipelines:
  levels: {from: shelves, steps: [map_values: value.units], to: levels}
  aisles: {from: shelves, steps: [group_by: value.aisle, count: {store: aisles}]}
";
    sandbox.write("t.yaml", topology);
    sandbox.write("shelves.csv", "shelf,aisle,units\ns1,north,12\n");
    let records = sandbox.run("run t.yaml --input shelves=shelves.csv --key shelf").records();
    assert_eq!(fields(&records, ["topic", "value"]), json!([["levels", 12]]));
}
