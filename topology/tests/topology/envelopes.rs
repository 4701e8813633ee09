//! Sources with an `envelope`, and headers that name a schema.

use rillway_engine::Driver;
use rillway_plan::edit::compare;
use rillway_record::{Headers, RawRecord};
use rillway_topology::Topology;

use crate::script::{driver, pipe, pipeline, plan, shown};

#[test]
fn the_manuals_join_of_two_captured_tables_gives_what_it_shows() {
    let mut blocks = include_str!("../../../docs/debezium.md").split("```").skip(1).step_by(2);
    let [file, transcript] = ["yaml\n", "text\n"].map(|kind| blocks.next().unwrap().strip_prefix(kind).unwrap());
    let with_schema = |json: &str| format!(r#"{{"schema": {{"type": "struct", "fields": []}}, "payload": {json}}}"#);
    for wrap in [str::to_owned, with_schema] {
        let topology = Topology::from_yaml(file, "debezium.md").unwrap_or_else(|error| panic!("{error}"));
        let (mut driver, mut found) =
            (Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap(), String::new());
        for line in transcript.lines().filter(|line| !line.starts_with(' ')) {
            let [topic, key, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            pipe(&mut driver, topic, &wrap(key), &wrap(value), 0).unwrap();
            found += &format!("{line}\n");
            found.extend(
                driver.take_output().iter().map(|out| format!("  -> {} {}\n", out.record.key, out.record.value)),
            );
        }
        assert_eq!(found, transcript);
    }
}

fn lookup(kind: &str, envelope: &str) -> String {
    format!(
        "sources: {{in: {{stream: in}}, items: {{{kind}: items{envelope}}}}}
pipelines: {{p: {{from: in, steps: [join: {{with: items, type: left, value: right.price}}], to: out}}}}"
    )
}

#[test]
fn tables_and_global_tables_take_typed_rows_and_deletes_and_stop_at_a_truncate() {
    let price = r#"{"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}"#;
    let schema =
        format!(r#"{{"type": "struct", "fields": [{{"field": "after", "type": "struct", "fields": [{price}]}}]}}"#);
    let event = |payload: &str| format!(r#"{{"schema": {schema}, "payload": {payload}}}"#);
    for kind in ["table", "global_table"] {
        let mut driver = driver(&lookup(kind, ", envelope: debezium"));
        let key = r#"{"schema": {"type": "struct"}, "payload": {"id": 1}}"#;
        for payload in [r#"{"op": "c", "after": {"price": "AJY="}}"#, r#"{"op": "d", "after": null}"#] {
            pipe(&mut driver, "items", key, &event(payload), 0).unwrap();
            pipe(&mut driver, "in", r#"{"id":1}"#, "1", 0).unwrap();
        }
        assert_eq!(shown(&driver.take_output()), [r#"{"id":1}=1.50"#, r#"{"id":1}=null"#], "{kind}");
        let stop = pipe(&mut driver, "items", "null", &event(r#"{"op": "t"}"#), 0).unwrap_err().to_string();
        assert!(stop.contains("truncated"), "{stop}");
    }
}

#[test]
fn rows_that_were_stored_without_an_envelope_are_not_kept_under_one() {
    let layout = |envelope| plan(&lookup("table", envelope), &[("in", 1), ("items", 1)]);
    let edit = compare(&layout(", envelope: connect"), &layout(", envelope: debezium"), &[]).unwrap();
    assert_eq!(edit.discards, ["items"], "{edit:#?}");
}

#[test]
fn fields_are_checked_against_the_row_and_a_format_without_fields_is_refused() {
    let row = r#"{"type": "record", "name": "Value", "fields": [{"name": "price", "type": "int"}]}"#;
    let schema = format!(
        r#"{{"type": "record", "name": "Envelope", "fields": [{{"name": "after", "type": ["null", {row}]}}]}}"#
    );
    let check = |format: &str, field: &str| {
        let source = format!("sources: {{in: {{stream: in, envelope: debezium, value_format: {format}}}}}");
        let file = format!(
            "application: a\n{source}\npipelines: {{p: {{from: in, steps: [map_values: value.{field}], to: out}}}}"
        );
        Topology::from_yaml(&file, "f")
            .and_then(|it| it.plan(&[("in".into(), 1)].into()))
            .map(drop)
            .map_err(|it| it.to_string())
    };
    let avro = format!("{{type: avro, schema_text: '{schema}'}}");
    assert_eq!(check(&avro, "price"), Ok(()));
    assert!(check(&avro, "prize").unwrap_err().contains("did you mean `price`?"));
    assert!(check("string", "price").unwrap_err().contains("an `envelope` needs values in `json`"));
}

#[test]
fn a_schema_id_in_a_header_leaves_only_with_the_bytes_that_it_came_with() {
    let mut headers = Headers::default();
    for name in ["__key_schema_id", "trace", "__value_schema_id"] {
        headers.push(name, Some(vec![1; 17]));
    }
    for (steps, kept) in [
        ("filter: value.n = 1", "__key_schema_id trace __value_schema_id"),
        ("map_values: value.n", "__key_schema_id trace"),
        ("select_key: value.n", "trace __value_schema_id"),
        ("group_by: value.n, count: {store: n}", "trace"),
    ] {
        let mut driver = driver(&pipeline(steps));
        driver
            .pipe("in", RawRecord { headers: &headers, ..RawRecord::new(Some(b"k"), Some(br#"{"n": 1}"#), 0) })
            .unwrap();
        let [out] = &driver.take_output()[..] else { panic!("{steps} gives one record") };
        assert_eq!(Vec::from_iter(out.record.headers.iter().map(|it| &*it.name)).join(" "), kept, "{steps}");
    }
}

#[test]
fn a_field_that_is_missing_for_want_of_an_envelope_is_pointed_out() {
    for (value, path, advice) in [
        (r#"{"schema": null, "payload": {"qty": 3}}"#, "`value.payload.qty`", "`envelope: connect`"),
        (r#"{"op": "c", "after": {"qty": 3}}"#, "`value.after.qty`", "`envelope: debezium`"),
    ] {
        let mut driver = crate::script::driver(&pipeline("map_values: value.qty"));
        pipe(&mut driver, "in", "k", value, 0).unwrap();
        let warnings = driver.program().observations().missing_fields();
        assert!(matches!(&warnings[..], [only] if only.contains(path) && only.contains(advice)), "{warnings:?}");
    }
}
