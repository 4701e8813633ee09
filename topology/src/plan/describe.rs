//! Writes a plan's layout.

use std::collections::{BTreeMap, BTreeSet};

use rillway_record::check_topic;

use super::topics::UserTopics;
use super::{InputOrigin, PlannedNode, Reads, SubTopology};
use crate::Mistake;
use crate::graph::{StoreDef, StoreId};
use crate::layout::{
    KeyPlacement, Layout, NodeLayout, Settings, StoreLayout, SubTopologyLayout, TopicLayout, TopicRole,
};

pub(super) fn layout(
    settings: &Settings,
    users: &UserTopics,
    sub_topologies: &[SubTopology],
    stores: &[StoreDef],
    progress_topic: Option<&str>,
) -> Result<Layout, Mistake> {
    let mut topics = users.layouts.clone();
    let feeders = feeders(sub_topologies);
    // A `through` topic follows those that feed it, which is the order in which they can end.
    topics.sort_by_cached_key(|topic| match topic.role {
        TopicRole::Input { .. } => (0, 0),
        TopicRole::Through => (1, count_upstream(&topic.name, &feeders)),
        _ => (2, 0),
    });
    for node in sub_topologies.iter().flat_map(|sub_topology| &sub_topology.nodes) {
        if let Some(Reads::Repartition { topic, partitions, reason, options, .. }) = node.reads.clone() {
            let role = TopicRole::Repartition { reason };
            topics.push(TopicLayout { name: topic, role, partitions, formats: None, options });
        }
    }
    if let Some(name) = progress_topic {
        check_topic(name).map_err(Mistake::new)?;
        let options = settings.internal_topics.options.clone();
        topics.push(TopicLayout {
            name: name.into(),
            role: TopicRole::Progress,
            partitions: 1,
            formats: None,
            options,
        });
    }
    let mut store_layouts = Vec::new();
    for (index, store) in stores.iter().enumerate() {
        let writes_it = |part: &SubTopology| part.nodes.iter().any(|node| node.step.stores.contains(&StoreId(index)));
        let sub_topology = sub_topologies.iter().position(writes_it);
        if sub_topology.is_none() && store.global.is_none() {
            return Err(Mistake::new(format_args!("no processor uses the store `{}`", store.name)));
        }
        let owner = sub_topology.filter(|_| store.changelog);
        let changelog = owner.map(|owner| settings.changelog_of(&store.name, sub_topologies[owner].tasks));
        if let Some(changelog) = &changelog {
            check_topic(&changelog.name).map_err(Mistake::new)?;
            topics.push(changelog.clone());
        }
        let is_repartitioned =
            |input: &super::InputPlan| matches!(input.origin, super::InputOrigin::Repartition { .. });
        let certain = sub_topology.is_some_and(|owner| sub_topologies[owner].inputs.iter().all(is_repartitioned));
        store_layouts.push(StoreLayout {
            placement: store.placement.clone().map(|placement| KeyPlacement { certain, ..placement }),
            name: store.name.clone(),
            kind: store.shape.name().into(),
            sub_topology,
            changelog: changelog.map(|topic| topic.name),
            source_topic: None,
            meaning: store.meaning.clone(),
            basis: store.basis.clone(),
        });
    }
    let timestamps = sub_topologies.iter().flat_map(|part| &part.inputs).filter_map(|input| {
        let InputOrigin::User(source) = &input.origin else { return None };
        Some((input.topic.to_string(), source.timestamp.as_ref()?.to_string()))
    });
    Ok(Layout {
        has_inherited_topics: false,
        settings: settings.clone(),
        catalog: users.layouts.iter().map(|topic| (topic.name.clone(), topic.partitions)).collect(),
        sub_topologies: sub_topologies.iter().map(|part| sub_topology(part, &settings.internal_prefix())).collect(),
        topics,
        stores: store_layouts,
        timestamps: timestamps.collect(),
        rewrites: Vec::new(),
    })
}

/// For each topic that is written, the topics whose records reach it within a task.
fn feeders(sub_topologies: &[SubTopology]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
    for part in sub_topologies {
        let mut reaching: Vec<BTreeSet<&str>> = Vec::new();
        for (index, node) in part.nodes.iter().enumerate() {
            let read = part.inputs.iter().filter(|input| input.node == index).map(|input| &*input.topic);
            let own = read.chain(node.edges.iter().flat_map(|edge| reaching[edge.from].iter().copied())).collect();
            if let Some(topic) = written_by(node) {
                feeders.entry(topic).or_default().extend(&own);
            }
            reaching.push(own);
        }
    }
    feeders
}

fn written_by(node: &PlannedNode) -> Option<&str> {
    let repartition = (node.step.operator == "repartition").then_some(node.step.detail.as_str());
    node.step.writes.as_ref().and_then(|writes| writes.topic.as_deref()).or(repartition)
}

fn count_upstream(topic: &str, feeders: &BTreeMap<&str, BTreeSet<&str>>) -> usize {
    let (mut seen, mut open) = (BTreeSet::from([topic]), vec![topic]);
    while let Some(topic) = open.pop() {
        open.extend(feeders.get(topic).into_iter().flatten().filter(|feeder| seen.insert(feeder)));
    }
    seen.len()
}

fn sub_topology(part: &SubTopology, prefix: &str) -> SubTopologyLayout {
    let first = part.inputs.iter().min_by_key(|input| input.node);
    let name = match first {
        Some(input) => {
            let own = input.topic.strip_prefix(prefix);
            own.filter(|name| name.ends_with(".repartition")).unwrap_or(&input.topic).to_owned()
        }
        None => part.nodes[0].name.clone(),
    };
    let nodes = part.nodes.iter().enumerate().map(|(index, node)| NodeLayout {
        name: node.name.clone(),
        operator: node.step.operator.into(),
        detail: node.step.detail.clone(),
        parents: node.edges.iter().map(|edge| edge.from).collect(),
        reads: part.inputs.iter().filter(|input| input.node == index).map(|input| input.topic.to_string()).collect(),
        writes: written_by(node).map(String::from),
        stores: node.step.stores.iter().chain(&node.step.globals).map(|store| store.0).collect(),
    });
    let inputs = part.inputs.iter().map(|input| input.topic.to_string()).collect();
    SubTopologyLayout { name, tasks: part.tasks, inputs, nodes: nodes.collect() }
}
