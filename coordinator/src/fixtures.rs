//! Applications and workers for tests of the pure cores.

use std::sync::Arc;

use rillway_proto::cluster::{AppSpec, Definition, Registration};
use rillway_proto::release::FormatLevel;
use rillway_proto::{AppId, WorkerId};
use rillway_topology::Topology;
use uuid::Uuid;

/// Makes an application. `tasks` has a count for each sub-topology, of which the first has a store.
pub fn application(number: u128, tasks: &[u32], standbys: u32) -> Arc<AppSpec> {
    let topics = Vec::from_iter((0..tasks.len()).map(|index| format!("part{index}")));
    let sources: String = topics[1..].iter().map(|topic| format!(", {topic}: {{stream: {topic}}}")).collect();
    let text =
        format!("{{application: app{number}, standbys: {standbys}, sources: {{counts: {{table: part0}}{sources}}}}}");
    let catalog = topics.into_iter().zip(tasks.iter().copied()).collect();
    let plan = Topology::from_yaml(&text, "fixture").unwrap().plan(&catalog).unwrap();
    Arc::new(AppSpec::first(AppId(Uuid::from_u128(number)), Definition::Yaml { text, files: Default::default() }, plan))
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
