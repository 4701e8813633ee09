//! The rows with which a table's new changelog is filled.

use rillway_record::{Offset, Partition, RawRecord, RecordBuffer, TopicPartition, Value, key};
use rillway_state::{Row, Space};

use crate::script::plan;

#[test]
fn they_are_those_that_the_source_took() {
    let plan = plan("on_error: skip\nmax_future: none\nsources: {t: {table: t, timestamp: value.at}}", &[("t", 2)]);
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
    let changes =
        rillway_engine::table_changes(&plan.logical.graph, &TopicPartition::new("t", Partition(0)), &records).unwrap();
    let time_of = |row| Row::decode(row, &Default::default()).unwrap().timestamp;
    let found: Vec<_> = changes.iter().map(|(_, raw)| (raw.key.unwrap().to_vec(), raw.value.map(time_of))).collect();
    let stored = |name: &str| Space::Rows.key(&[&key::encode(&Value::from(name)).unwrap()]).to_vec();
    assert_eq!(found, [(stored("earlier"), None), (stored("gone"), None), (stored("kept"), Some(5))]);
}
