//! The plan of an application as release 0.1.0 stored it, and what becomes of that.
//!
//! That release kept no plan, only its description. The description is stored and sent unchanged for as
//! long as workers of 0.1.0 run the application, and read as a [`Layout`] by all else.

use std::collections::{BTreeMap, BTreeSet};

use rillway_plan::{
    Catalog, KeyPlacement, Layout, NodeKind, NodeLayout, RewriteLayout, Settings, StoreLayout, SubTopologyLayout,
    TopicLayout,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FirstLayout {
    settings: Settings,
    catalog: Catalog,
    sub_topologies: Vec<SubTopology>,
    topics: Vec<TopicLayout>,
    stores: Vec<Store>,
    timestamps: BTreeMap<String, String>,
    rewrites: Vec<RewriteLayout>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SubTopology {
    name: String,
    tasks: u32,
    inputs: Vec<String>,
    nodes: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Node {
    name: String,
    operator: String,
    detail: String,
    parents: Vec<usize>,
    reads: Vec<String>,
    writes: Option<String>,
    stores: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Store {
    name: String,
    kind: String,
    sub_topology: Option<usize>,
    changelog: Option<String>,
    source_topic: Option<String>,
    meaning: String,
    basis: Basis,
    placement: Option<KeyPlacement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Basis {
    holds: String,
    fold: String,
    revision: u32,
    key_format: String,
    partitions: u32,
    in_memory: bool,
    clocked: bool,
    grace: i64,
    unmatched: Vec<String>,
    options: Vec<String>,
    keys: BTreeSet<Trail>,
    values: BTreeSet<Trail>,
    inputs: BTreeSet<String>,
    fed_by: FedBy,
    tables: BTreeSet<String>,
    buffers: BTreeSet<String>,
    table_steps: Vec<String>,
    compiled: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum FedBy {
    Records,
    Source,
    Changes,
    Rows,
    Copy,
    Differences,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Trail {
    side: String,
    topics: Vec<String>,
    formats: String,
    steps: String,
}

impl From<FirstLayout> for Layout {
    fn from(first: FirstLayout) -> Self {
        let FirstLayout { settings, catalog, sub_topologies, topics, stores, timestamps, rewrites } = first;
        let part = |SubTopology { name, tasks, inputs, nodes }| SubTopologyLayout {
            name,
            tasks,
            inputs,
            nodes: nodes.into_iter().map(Into::into).collect(),
        };
        let (sub_topologies, stores) =
            (sub_topologies.into_iter().map(part).collect(), stores.into_iter().map(Into::into).collect());
        Self { settings, catalog, sub_topologies, topics, stores, timestamps, rewrites, has_inherited_topics: false }
    }
}

impl From<Node> for NodeLayout {
    fn from(Node { name, operator, detail, parents, reads, writes, stores }: Node) -> Self {
        let kind = match operator.as_str() {
            "sink" => NodeKind::Sink,
            "join" => NodeKind::Join,
            _ => NodeKind::Other,
        };
        Self { name, kind, operator, detail, parents, reads, writes, stores }
    }
}

impl From<Store> for StoreLayout {
    fn from(store: Store) -> Self {
        let Store { name, kind, sub_topology, changelog, source_topic, meaning, basis, placement } = store;
        let Basis { revision, key_format, partitions, in_memory, grace, inputs, compiled, .. } = basis;
        Self {
            name,
            kind,
            sub_topology,
            changelog,
            source_topic,
            meaning,
            revision,
            key_format,
            partitions,
            in_memory,
            grace,
            inputs,
            compiled,
            placement,
        }
    }
}
