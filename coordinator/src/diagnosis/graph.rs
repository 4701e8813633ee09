//! A layout as one graph, across its sub-topologies.

use std::collections::BTreeSet;

use rillway_plan::{Layout, NodeKind, TopicRole};
use rillway_proto::admin::diagnosis::{AppLive, Edge, NodeLive, NodeRole};

/// The layout's nodes, with all their figures at 0.
pub fn nodes(layout: &Layout) -> Vec<NodeLive> {
    let is_input = |name: &String| layout.topic(name).is_some_and(|it| matches!(it.role, TopicRole::Input { .. }));
    let mut nodes = Vec::new();
    for (sub_topology, part) in layout.sub_topologies.iter().enumerate() {
        for node in &part.nodes {
            let role = match node.kind {
                NodeKind::Sink => NodeRole::Output,
                _ if node.reads.iter().any(is_input) => NodeRole::Input,
                _ => NodeRole::Inner,
            };
            nodes.push(NodeLive {
                id: nodes.len(),
                sub_topology: sub_topology as u32,
                name: node.name.clone(),
                operator: node.operator.clone(),
                detail: node.detail.clone(),
                role,
                reads: node.reads.clone(),
                writes: node.writes.clone(),
                stores: node.stores.iter().filter_map(|store| Some(layout.stores.get(*store)?.name.clone())).collect(),
                ..NodeLive::default()
            });
        }
    }
    nodes
}

pub fn edges(layout: &Layout, nodes: &[NodeLive]) -> Vec<Edge> {
    let (mut edges, mut first) = (Vec::new(), 0);
    for part in &layout.sub_topologies {
        for (index, node) in part.nodes.iter().enumerate() {
            // A self-join has one parent twice.
            let parents: BTreeSet<_> = node.parents.iter().filter(|parent| **parent < index).collect();
            edges.extend(parents.iter().map(|parent| Edge { from: first + *parent, to: first + index, topic: None }));
        }
        first += part.nodes.len();
    }
    for (writer, topic) in nodes.iter().filter_map(|node| Some((node, node.writes.as_ref()?))) {
        let readers = nodes.iter().filter(|node| node.reads.contains(topic));
        edges.extend(readers.map(|reader| Edge { from: writer.id, to: reader.id, topic: Some(topic.clone()) }));
    }
    edges
}

/// The topics whose records reach a node within its task.
pub fn topics_reaching(live: &AppLive, node: usize) -> BTreeSet<&str> {
    let (mut seen, mut open) = (BTreeSet::from([node]), vec![node]);
    while let Some(child) = open.pop() {
        let parents = live.edges.iter().filter(|edge| edge.to == child && edge.topic.is_none()).map(|edge| edge.from);
        open.extend(parents.filter(|parent| seen.insert(*parent)));
    }
    seen.into_iter().flat_map(|node| &live.nodes[node].reads).map(String::as_str).collect()
}
