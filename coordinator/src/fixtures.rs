//! Applications and workers for tests of the pure cores.

use std::sync::Arc;

use rillway_proto::cluster::{AppSpec, Definition, Registration};
use rillway_proto::release::FormatLevel;
use rillway_proto::{AppId, WorkerId};
use rillway_topology::layout::{Layout, Settings, StoreLayout, SubTopologyLayout};
use uuid::Uuid;

/// `tasks` has a count for each sub-topology. The first has a store.
pub fn application(number: u128, tasks: &[u32], standbys: u32) -> Arc<AppSpec> {
    let sub_topology = |(index, tasks): (usize, &u32)| SubTopologyLayout {
        name: format!("part{index}"),
        tasks: *tasks,
        inputs: Vec::new(),
        nodes: Vec::new(),
    };
    let store = StoreLayout {
        placement: None,
        name: "counts".into(),
        kind: "key_value".into(),
        sub_topology: Some(0),
        changelog: Some("counts.changelog".into()),
        source_topic: None,
        meaning: String::new(),
        basis: Default::default(),
    };
    let layout = Layout {
        rewrites: Vec::new(),
        has_inherited_topics: false,
        timestamps: Default::default(),
        settings: Settings { standbys, ..Settings::new(format!("app{number}")) },
        catalog: Default::default(),
        sub_topologies: tasks.iter().enumerate().map(sub_topology).collect(),
        topics: Vec::new(),
        stores: vec![store],
    };
    let definition = Definition::Yaml { text: String::new(), files: Default::default() };
    Arc::new(AppSpec::first(AppId(Uuid::from_u128(number)), definition, layout))
}

pub fn registration(name: &str, threads: u32) -> Registration {
    let (worker, address) = (WorkerId(name.into()), "127.0.0.1:1".into());
    Registration {
        worker,
        address,
        threads,
        rack: None,
        holds: vec![FormatLevel::CURRENT.as_held()],
        embedded_log_key: None,
    }
}
