//! Which tables restore from their own topics, and what such a restore gives.

use rillway_record::{Offset, Partition, RawRecord, RecordBuffer, Value, key};
use rillway_state::{Row, Space};

use crate::script::{plan, topology};

const CATALOG: [(&str, u32); 3] = [("in", 2), ("t", 2), ("u", 2)];

fn file(settings: &str, table: &str, pipeline: &str) -> String {
    format!("{settings}\nsources: {{in: {{stream: in}}, t: {{{table}}}}}\npipelines: {{p: {{{pipeline}}}}}")
}

#[test]
fn only_a_table_that_its_topic_can_rebuild_goes_without_a_changelog() {
    let (plain, join) = ("table: t", "from: in, steps: [join: {with: t}]");
    for (settings, table, pipeline, restores_from_topic) in [
        ("", plain, join, true),
        ("", "table: t, in_memory: true, timestamp: value.at", join, true),
        ("", plain, "from: t, steps: [map_values: 1], to: out", true),
        ("", plain, "from: t, steps: [to_stream, group_by: value, count: {store: n}]", true),
        ("", plain, "from: t, steps: [to_table: {store: c}, group_by: value, count: {store: n}]", true),
        ("on_error: skip\nmax_future: none", plain, join, true),
        ("on_error: skip", plain, join, false),
        ("optimize: none", plain, join, false),
        ("", "table: [t, u]", join, false),
        ("", "table: {pattern: t}", join, false),
        ("", "table: t, start: latest", join, false),
        ("", "table: t, key_format: json", join, false),
        ("", "table: t, repartition: true", join, false),
        ("", "table: t, ttl: 1h", join, false),
        ("", "table: t, max_entries: 5", join, false),
        ("", "table: t, versioned: 1h", join, false),
        ("", plain, "from: t, steps: [map_values: value, group_by: value, count: {store: n}]", false),
        ("", plain, "from: t, steps: [group_by_key, count: {store: n}]", false),
        ("", plain, "from: t, steps: [filter: value > 1], to: out", false),
        ("", plain, "from: t, steps: [suppress: {store: s, until: 1s}, group_by: value, count: {store: n}]", false),
        ("", plain, "from: in, steps: [to_table: {store: c}, join: {with: t, store: j}]", false),
        ("", plain, "from: in, steps: [to_table: {store: c}, join: {with: t, store: j, foreign_key: value}]", false),
    ] {
        let file = file(settings, table, pipeline);
        let layout = plan(&file, &CATALOG).layout().clone();
        let store = layout.stores.iter().find(|store| store.name == "t").unwrap();
        assert_eq!(store.source_topic.as_deref(), restores_from_topic.then_some("t"), "{file}");
        assert_eq!(layout.topic("app.t.changelog").is_none(), restores_from_topic, "{file}");
        assert_eq!(layout.rewrites.iter().any(|rewrite| rewrite.rule == "source_table"), restores_from_topic, "{file}");
    }
}

#[test]
fn a_worker_plans_each_table_as_the_submission_settled_it() {
    let file = "internal_topics: {prefix: x, replication: 2}\nsources: {t: {table: t}, u: {table: u}}";
    let mut submitted = plan(file, &CATALOG).layout().clone();
    submitted.keep_changelog(1);
    assert_eq!(topology(file).plan_as_submitted(&submitted).unwrap().layout(), &submitted);
    let as_written = plan(&format!("optimize: none\n{file}"), &CATALOG).layout().clone();
    assert_eq!(submitted.stores[1], as_written.stores[1]);
    assert_eq!(submitted.topics.last(), as_written.topic("x.app.u.changelog"));
    assert_eq!((submitted.stores[0].source_topic.as_deref(), submitted.rewrites.len()), (Some("t"), 1));
}

#[test]
fn a_restore_takes_and_passes_over_what_the_source_did() {
    let plan = plan("on_error: skip\nmax_future: none\nsources: {t: {table: t, timestamp: value.at}}", &CATALOG);
    let huge = format!(r#"{{"at": 9, "text": "{}"}}"#, "x".repeat(1_000_000));
    let mut records = RecordBuffer::default();
    let lines = [
        (Some("kept"), Some(r#"{"at": 5}"#)),
        (Some("kept"), Some("not JSON")),
        (Some("kept"), Some(r#"{"at": -1}"#)),
        (Some("kept"), Some(r#"{"at": "never"}"#)),
        (Some("kept"), Some(&huge)),
        (None, Some(r#"{"at": 6}"#)),
        (Some("gone"), Some(r#"{"at": 7}"#)),
        (Some("gone"), None),
        (Some("earlier"), Some("null")),
    ];
    for (offset, (key, value)) in (0..).zip(lines) {
        records.push(Offset(offset), RawRecord::new(key.map(str::as_bytes), value.map(str::as_bytes), 1000));
    }
    let changes = plan.source_table_changes(0, Partition(0), &records).unwrap();
    let time_of = |row| Row::decode(row, &Default::default()).unwrap().timestamp;
    let found: Vec<_> = changes.iter().map(|(_, raw)| (raw.key.unwrap().to_vec(), raw.value.map(time_of))).collect();
    let stored = |name: &str| Space::Rows.key(&[&key::encode(&Value::from(name)).unwrap()]).to_vec();
    assert_eq!(found, [(stored("earlier"), None), (stored("gone"), None), (stored("kept"), Some(5))]);
}
