//! A workload is a topology, its input, and the results that plain Rust works out from that input.

mod aggregates;
mod dashed_users;
mod encoded;
pub mod events;
mod joins;
pub mod script;
mod stateless;

use std::time::Duration;

use anyhow::Result;

pub use self::aggregates::{keyed_count, rekey_count};
pub use self::dashed_users::dashed_users;
pub use self::encoded::{filter_project_avro, filter_project_protobuf};
use self::script::{Script, Topic};
pub use self::stateless::filter_project;
use crate::broker::PARTITIONS;
use crate::engines::COMMIT_INTERVAL;
use crate::tally::Tally;

type Make = fn(Scale) -> Workload;
/// Adds a key and a value of the output to a tally.
pub type AddResult = fn(&mut Tally, &[u8], &[u8]) -> Result<()>;

/// Each has a file in `topologies/` and a case in `java/Workloads.java`.
pub const ALL: [(&str, Make); 8] = [
    ("filter-project", filter_project),
    ("rekey-count", rekey_count),
    ("large-aggregate", aggregates::large_aggregate),
    ("hopping-count", aggregates::hopping_count),
    ("sessions", aggregates::sessions),
    ("stream-table-join", joins::stream_table),
    ("stream-stream-join", joins::stream_stream),
    ("foreign-key-join", joins::foreign_key),
];

/// One of [`ALL`] in Rillway's SQL.
pub fn script_of(name: &str) -> &'static str {
    match name {
        "filter-project" => include_str!("../../topologies/filter-project.sql"),
        "rekey-count" => include_str!("../../topologies/rekey-count.sql"),
        "large-aggregate" => include_str!("../../topologies/large-aggregate.sql"),
        "hopping-count" => include_str!("../../topologies/hopping-count.sql"),
        "sessions" => include_str!("../../topologies/sessions.sql"),
        "stream-table-join" => include_str!("../../topologies/stream-table-join.sql"),
        "stream-stream-join" => include_str!("../../topologies/stream-stream-join.sql"),
        "foreign-key-join" => include_str!("../../topologies/foreign-key-join.sql"),
        _ => unreachable!("`{name}` has no script"),
    }
}

/// Multiplies the numbers of records.
#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    pub fn of(self, records: usize) -> usize {
        ((records as f64 * self.0) as usize).max(100)
    }
}

pub struct Workload {
    pub name: &'static str,
    /// Sources and pipelines. `$` starts the name of each topic, and results go to `$output`.
    pub topology: String,
    /// The same job for Flink, if that runs it.
    pub sql: Option<&'static str>,
    /// Files that the topology names, with their contents.
    pub files: Vec<(&'static str, String)>,
    pub script: Script,
    pub global_tables: Vec<Topic>,
    pub expected: Tally,
    /// By default results are compared byte for byte.
    pub add_result: AddResult,
    pub partitions: i32,
    pub exactly_once: bool,
    pub commit_interval: Duration,
    /// For rows in memory, in either engine.
    pub cache_mib: u32,
}

impl Workload {
    pub fn new(name: &'static str, topology: &str, script: Script, expected: Tally) -> Self {
        Self {
            name,
            topology: topology.into(),
            sql: None,
            files: Vec::new(),
            script,
            global_tables: Vec::new(),
            expected,
            add_result: |tally, key, value| {
                tally.add(key, value);
                Ok(())
            },
            partitions: PARTITIONS,
            exactly_once: true,
            commit_interval: COMMIT_INTERVAL,
            cache_mib: 64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_workload_measures_events_of_about_250_bytes_and_expects_results() {
        for (name, make) in ALL {
            let workload = make(Scale(0.002));
            let measured = &workload.script.measured;
            let mean = measured.iter().map(|record| record.value.len()).sum::<usize>() / measured.len();
            assert_eq!(workload.name, name);
            assert!((220..=280).contains(&mean), "{name} has events of {mean} bytes");
            assert!(workload.expected.emptied().check_against(&workload.expected).is_err(), "{name} expects nothing");
        }
    }
}
