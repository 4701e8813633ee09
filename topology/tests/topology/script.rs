//! Short ways to write topologies and records.

use std::collections::BTreeMap;

use rillway_engine::{Driver, DriverError, Program};
use rillway_plan::Plan;
use rillway_record::{RawRecord, RecordLine};
use rillway_topology::Topology;

/// A file with the application `app`. Its functions are in `functions.py`.
pub fn topology(body: &str) -> Topology {
    let files = [("functions.py".into(), include_str!("functions.py").into())].into();
    Topology::from_files(&format!("application: app\n{body}"), "app.yaml", &files)
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn plan(body: &str, catalog: &[(&str, u32)]) -> Plan {
    let catalog = catalog.iter().map(|(topic, partitions)| (topic.to_string(), *partitions)).collect();
    topology(body).plan(&catalog).unwrap_or_else(|error| panic!("{error}"))
}

pub fn program(body: &str, catalog: &[(&str, u32)]) -> Program {
    Program::link(&plan(body, catalog)).unwrap()
}

/// These steps, from the stream `in` to the topic `out`.
pub fn pipeline(steps: &str) -> String {
    format!("sources: {{in: {{stream: in}}}}\npipelines: {{p: {{from: in, steps: [{steps}], to: out}}}}\n")
}

pub fn driver(body: &str) -> Driver {
    Driver::new(&topology(body).plan_lockstep(&[], false).unwrap()).unwrap()
}

pub fn pipe(driver: &mut Driver, topic: &str, key: &str, value: &str, timestamp: i64) -> Result<(), DriverError> {
    let given = |text: &str| (text != "null").then(|| text.as_bytes().to_vec());
    driver.pipe(topic, RawRecord::new(given(key).as_deref(), given(value).as_deref(), timestamp))
}

/// `key` or `key[start,end]`.
pub fn key_of(line: &RecordLine) -> String {
    let window = line.window.map_or_else(String::new, |window| format!("[{},{}]", window.start, window.end));
    format!("{}{window}", line.record.key)
}

/// Each as `key=value`.
pub fn shown(lines: &[RecordLine]) -> Vec<String> {
    lines.iter().map(|line| format!("{}={:?}", key_of(line), line.record.value)).collect()
}

/// The last line of each key, unless that deletes it, in key order.
pub fn compacted(lines: Vec<RecordLine>) -> Vec<RecordLine> {
    let last: BTreeMap<_, _> = lines.into_iter().map(|line| (key_of(&line), line)).collect();
    last.into_values().filter(|line| !line.record.value.is_null()).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
