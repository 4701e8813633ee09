//! A workload is a topology, its input, and the results that plain Rust works out from that input.

mod aggregates;
mod dashed_users;
mod encoded;
pub mod events;
mod joins;
pub mod script;
mod stateless;

pub use self::aggregates::{keyed_count, rekey_count};
pub use self::dashed_users::dashed_users;
pub use self::encoded::{filter_project_avro, filter_project_protobuf};
use self::script::Script;
pub use self::stateless::filter_project;
use crate::broker::PARTITIONS;
use crate::tally::Tally;

type Make = fn(Scale) -> Workload;

/// Each has a file in `topologies/` and a case in `java/ThroughputPeer.java`.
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
    /// Files that the topology names, with their contents.
    pub files: Vec<(&'static str, String)>,
    pub script: Script,
    pub expected: Tally,
    pub partitions: i32,
    pub exactly_once: bool,
    /// For rows in memory, in either engine.
    pub cache_mib: u32,
}

impl Workload {
    pub fn new(name: &'static str, topology: &str, script: Script, expected: Tally) -> Self {
        let (topology, files) = (topology.into(), Vec::new());
        Self { name, topology, files, script, expected, partitions: PARTITIONS, exactly_once: true, cache_mib: 64 }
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
