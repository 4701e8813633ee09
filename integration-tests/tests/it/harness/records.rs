//! Record lines, folded into what can be compared.

use std::collections::BTreeMap;

use serde_json::Value;

/// Values by key and window.
pub type Table = BTreeMap<(String, Option<(i64, i64)>), Value>;

/// Each key's last value. A tombstone removes its key.
pub fn last_values(records: &[Value]) -> Table {
    let mut table = Table::new();
    for record in records {
        let key = record["key"].as_str().unwrap_or_else(|| panic!("{record} has no text key")).to_owned();
        let window = record["window"]["start"].as_i64().zip(record["window"]["end"].as_i64());
        match &record["value"] {
            Value::Null => table.remove(&(key, window)),
            value => table.insert((key, window), value.clone()),
        };
    }
    table
}

/// An example's result, as DuckDB computed it.
pub fn expected_table(example: &str) -> Table {
    let text = std::fs::read_to_string(super::example(&format!("{example}.expected.jsonl"))).unwrap();
    last_values(&text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>())
}
