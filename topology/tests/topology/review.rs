//! What `check`, `run` and `submit` point out or refuse in a topology that can be planned.

use rillway_topology::Topology;

use crate::script::{driver, pipe, pipeline, shown, topology};

#[test]
fn each_surprise_has_one_note_and_its_remedy_removes_it() {
    const WINDOWS: &str = "group_by_key, count: {store: w, window: {tumbling: 1s}}";
    const SUM: &str = "to_stream, group_by: 0, aggregate: {store: s, fields: {n: sum(value)}}";
    let graced = ("1s}", "1s, grace: 0s}");
    let suppressed = format!("{WINDOWS}, suppress: {{store: h, until: window_closes}}");
    let expiring = "to_table: {store: t, ttl: 1h}, filter: value > 0, group_by: value, count: {store: s}";
    for (steps, note, (from, to)) in [
        (WINDOWS.replace("}}", "}, emit: final}"), "`w` states no `grace`", graced),
        (format!("{suppressed}, {SUM}"), "`w` states no `grace`", graced),
        (
            "join: {with: in, type: left, store: j, window: {after: 1s}}".into(),
            "`j` states no `grace`",
            ("left", "inner"),
        ),
        (expiring.into(), "expires in `t`", ("1h", "1h, expiry: silent")),
        (expiring.into(), "is taken out of `s`", ("1h", "1h, expiry: retract")),
        (format!("{WINDOWS}, {SUM}"), "`emit: final`", ("1s}", "1s, grace: 0s}, emit: final")),
        (format!("{WINDOWS}, {SUM}"), "adds up every update", ("sum", "max")),
        (
            "to_table: {store: t}, to_stream, group_by: 0, count: {store: s}".into(),
            "the table itself",
            ("to_stream,", ""),
        ),
    ] {
        let notes = topology(&pipeline(&steps)).review().unwrap();
        assert!(
            notes.len() == 1 && notes[0].starts_with("app.yaml:3:") && notes[0].contains(note),
            "{steps}: {notes:?}"
        );
        assert_eq!(topology(&pipeline(&steps.replace(from, to))).review().unwrap(), [""; 0], "{steps}");
    }
}

#[test]
fn a_topic_whose_order_cannot_be_kept_is_pointed_out() {
    let file = "sources: {in: {stream: in}, back: {stream: other, timestamp: value.at}}
pipelines: {write: {from: in, to: other}, read: {from: back, steps: [group_by: value, reduce: {store: s, add: value}]}}";
    let looping = file.replace(", timestamp: value.at", "").replace("value}]", "value}, filter: value > 0], to: other");
    for (file, cause) in [(file, "a `timestamp` of its own"), (&looping, "part of a loop")] {
        let notes = topology(file).review().unwrap();
        assert!(
            matches!(&notes[..], [only] if only.contains("`other` is written") && only.contains(cause)),
            "{notes:?}"
        );
    }
    for harmless in [file.replace(", timestamp: value.at", ""), file.replace("group_by: value", "group_by_key")] {
        assert_eq!(topology(&harmless).review().unwrap(), [""; 0]);
    }
}

#[test]
fn a_table_with_another_kind_of_time_than_its_stream_is_pointed_out() {
    let file = "sources: {in: {stream: in, timestamp: value.at}, rows: {table: rows}}
pipelines: {joined: {from: in, steps: [filter: value.at > 0, join: {with: rows}], to: out}}";
    let notes = topology(file).review().unwrap();
    assert!(matches!(&notes[..], [only] if only.starts_with("app.yaml:3:") && only.contains("such as 0")), "{notes:?}");
    for (from, to) in
        [("table: rows", "table: rows, timestamp: 0"), ("table:", "global_table:"), (", timestamp: value.at", "")]
    {
        assert_eq!(topology(&file.replace(from, to)).review().unwrap(), [""; 0], "{to}");
    }
}

#[test]
fn a_loop_is_refused_only_if_nothing_in_it_can_stop_a_record() {
    let review = |steps: &str| topology(&pipeline(steps).replace("to: out", "to: in")).review();
    for endless in [
        "",
        "map_values: value + 1",
        "select_key: value, through: other, repartition",
        "group_by_key, count: {store: s}",
    ] {
        let error = review(endless).unwrap_err().to_string();
        assert!(error.contains("without end") && error.contains("`filter`"), "{endless}: {error}");
    }
    for bounded in [
        "filter: value > 0, map_values: value - 1",
        "through: other, flat_map_values: value.parts",
        "group_by_key, count: {store: s}, map_values: 'nullif(value, 9)'",
    ] {
        assert!(review(bounded).is_ok(), "{bounded}");
    }
}

#[test]
fn the_driver_stops_a_loop_after_a_million_records_but_no_fan_out() {
    let steps = "flat_map_values: value, through: a, through: b, through: c, filter: value > 0";
    pipe(&mut driver(&pipeline(steps)), "in", "k", &format!("[{}1]", "0,".repeat(340_000)), 0).unwrap();

    let looping = pipeline("filter: value > 0").replace("to: out", "to: in");
    let error = pipe(&mut driver(&looping), "in", "k", "1", 0).unwrap_err().to_string();
    assert!(error.contains("without end"), "{error}");
}

/// `steps` are lines of a block list.
fn in_lines(steps: &str) -> String {
    let steps: String = steps.lines().map(|line| format!("      {line}\n")).collect();
    format!("sources: {{in: {{stream: in}}}}\npipelines:\n  p:\n    from: in\n    to: out\n    steps:\n{steps}")
}

fn result_of(steps: &str, value: &str) -> String {
    topology(&in_lines(steps)).review().unwrap();
    let mut driver = driver(&in_lines(steps));
    pipe(&mut driver, "in", "k", value, 0).unwrap();
    shown(&driver.take_output()).concat()
}

#[test]
fn what_yaml_has_altered_is_refused_but_a_stored_application_still_reads() {
    for (step, words) in [
        ("map_values: {zip: '01234'}", r#"write "'01234'", and for the number leave the quotes out"#),
        (r#"map_values: ["1.10"]"#, r#""'1.10'""#),
        ("group_by_key\n- aggregate: {store: s, fields: {n: count(*), zip: '01234'}}", r#""'01234'""#),
        ("select_key: '2024-03-09'", r#""'2024-03-09'""#),
        (r#"filter: "regexp_matches(value, '\bcat')""#, r"write `\\b`"),
        (r#"filter: "value LIKE 'a\\\_'""#, r"write `\\_`"),
        ("filter: value > 1 -- a remark that\n    goes on", "found `goes`"),
    ] {
        let error = topology(&in_lines(&format!("- {step}"))).review().unwrap_err().to_string();
        assert!(error.contains(words), "{step}: {error}");
    }
    let error = Topology::from_yaml(&format!("application: a\n{}", pipeline("map_values: '12:30'")), "f").unwrap_err();
    assert!(error.to_string().contains(r#""'12:30'""#), "{error}");
    assert!(topology(&pipeline("map_values: 2024-03-09")).review().unwrap()[0].contains("DATE '2024-03-09'"));
    assert!(topology(&pipeline("filter: date(value) > 2024-03-09")).review().unwrap()[0].contains("DATE '2024-03-09'"));
    assert!(topology(&pipeline("filter: value > '2024-03-09' -- not 2024-03-10")).review().unwrap().is_empty());

    let meant = r#"- map_values: ["'01234'", 1234, "[1]", "'\t\x1f'", "regexp_matches(value, '\\bcat')", 'value']"#;
    assert_eq!(result_of(meant, r#""cat""#), r#"k=["01234",1234,[1],"\t\u001f",true,"cat"]"#);
}

#[test]
fn a_constant_that_fails_is_refused_but_a_stored_application_still_runs() {
    for (step, words) in [
        ("map_values: year(1700000000)", "epoch seconds"),
        (r#"map_values: "{a: 1} || 'x'""#, "not an object"),
        ("group_by_key\n- aggregate: {store: s, fields: {n: sum(year(1700000000))}}", "epoch seconds"),
    ] {
        let file = in_lines(&format!("- {step}"));
        let refusal = topology(&file).review().unwrap_err().to_string();
        let failure = pipe(&mut driver(&file), "in", "k", "1", 0).unwrap_err().to_string();
        assert!(refusal.contains(words) && failure.contains(words), "{refusal}\n{failure}");
    }
}

#[test]
fn a_comment_ends_with_its_line_in_every_style() {
    let lines =
        ["length('--') -- it's  two -- really", "+ 10 --- ten", "-- no more é", "* 2 /* -- */ + length('a", "b')"];
    let text = lines.join("\n    ");
    for scalar in [
        format!(">- # a -- b\n    {text}"),
        format!("|\n    {text}"),
        format!("\"{text}\""),
        format!("'{}'", text.replace('\'', "''")),
        text.clone(),
    ] {
        assert_eq!(result_of(&format!("- map_values: {scalar}"), "0"), "k=25", "{scalar}");
    }
}

#[test]
fn a_comment_ends_with_its_line_in_an_aggregate() {
    let steps = "- group_by_key\n- aggregate:\n    store: s\n    fields:\n      n: sum(value) -- net\n        + 1";
    assert_eq!(result_of(steps, "2"), r#"k={"n":3}"#);
}
