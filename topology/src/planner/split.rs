//! Cuts a plan into sub-topologies: the parts that edges and shared stores hold together.

use std::collections::BTreeSet;

use rillway_plan::{
    Carries, Edge, ExecutionMode, InputPlan, Mistake, Op, PlannedNode, Reads, SourceKind, StoreId, SubTopology,
    max_upstream_tasks,
};

/// Inputs, each as a node and its port.
pub(super) type Cuts = BTreeSet<(usize, usize)>;

pub(super) fn split(nodes: Vec<PlannedNode>, mode: ExecutionMode) -> Result<Vec<SubTopology>, Mistake> {
    let groups = groups(&nodes, &Cuts::new());
    let tasks =
        |group: usize| (0..nodes.len()).filter(|n| groups[*n] == group).map(|n| nodes[n].width).max().unwrap_or(1);
    let mut sub_topologies = Vec::new();
    for group in (0..nodes.len()).filter(|node| groups[*node] == *node) {
        let members: Vec<usize> = (0..nodes.len()).filter(|node| groups[*node] == group).collect();
        let mut own: Vec<PlannedNode> = Vec::new();
        let mut inputs = Vec::new();
        for (index, mut node) in members.iter().map(|member| nodes[*member].clone()).enumerate() {
            for (port, Edge { from, .. }) in node.edges.iter_mut().enumerate() {
                *from = members.binary_search(from).expect("a parent is in its child's group");
                own[*from].children.push((index, port));
            }
            let input = |topic: &str, partitions, upstream_tasks| InputPlan {
                topic: topic.into(),
                partitions,
                node: index,
                upstream_tasks,
                feeds_state: false,
                source: node.rank,
                peers: 0,
                merges: node.merges,
                rank: None,
                is_bypassed: nodes
                    .iter()
                    .any(|it| matches!(it.step.op(), Op::ReadBack { topic: own, .. } if own == topic)),
            };
            match &node.reads {
                Some(Reads::Topics { kind, topics, .. }) => {
                    let widest = topics.iter().map(|(_, partitions)| *partitions).max();
                    let peers = widest.filter(|_| node.ends_with_time).unwrap_or(0);
                    inputs.extend(topics.iter().map(|(topic, partitions)| {
                        let input = input(topic, *partitions, None);
                        (*kind == SourceKind::Table, InputPlan { peers, ..input })
                    }))
                }
                Some(Reads::Repartition { topic, partitions, writer, .. }) => {
                    let upstream_tasks = tasks(groups[*writer]);
                    let limit = max_upstream_tasks(node.merges);
                    if upstream_tasks > limit {
                        let message = format!("{upstream_tasks} tasks would write `{topic}`, and the limit is {limit}");
                        return Err(Mistake::new(message));
                    }
                    inputs.push((false, input(topic, *partitions, Some(upstream_tasks))));
                }
                None => {}
            }
            own.push(node);
        }
        inputs.sort_by_key(|(is_table, input)| !(*is_table || feeds_a_lookup(&own, input.node)));
        inputs.iter_mut().for_each(|(_, input)| input.feeds_state = feeds_state(&own, input.node));
        order_sharers(&mut own);
        let sends_labels = own.iter().any(|node| node.orders_output && node.children.is_empty());
        let labels = sends_labels || own.iter().any(|node| node.merges || node.ticks);
        for (turn, (_, input)) in inputs.iter_mut().enumerate() {
            let node = &own[input.node];
            let rank = u64::from(!node.goes_first) << 40 | (node.rank as u64) << 20 | turn as u64;
            input.rank = (labels && node.sequenced && input.upstream_tasks.is_none()).then_some(rank);
        }
        let mut written: Vec<StoreId> = own.iter().flat_map(|node| node.step.stores.clone()).collect();
        written.sort();
        sub_topologies.push(SubTopology {
            inputs: inputs.into_iter().map(|(_, input)| input).collect(),
            tasks: tasks(group),
            ordered: mode == ExecutionMode::Lockstep || labels || paths_meet(&own),
            labels,
            sends_labels,
            one_at_a_time: written.windows(2).any(|pair| pair[0] == pair[1]),
            looked_up: own.iter().flat_map(|node| node.views.iter().flatten().map(|view| view.store)).collect(),
            nodes: own,
        });
    }
    Ok(sub_topologies)
}

/// Makes each node wait for the last one before it that writes the same store.
fn order_sharers(nodes: &mut [PlannedNode]) {
    for index in 0..nodes.len() {
        for store in nodes[index].step.stores.clone() {
            let earlier = nodes[..index].iter().rposition(|node| node.step.stores.contains(&store));
            if let Some(from) = earlier.filter(|from| nodes[index].edges.iter().all(|edge| edge.from != *from)) {
                let port = nodes[index].edges.len();
                nodes[from].children.push((index, port));
                nodes[index].edges.push(Edge { from, output: 0, carries: Carries::Lookup });
            }
        }
    }
}

/// For each node, the first node of its group, if these edges were cut.
pub(super) fn groups(nodes: &[PlannedNode], cuts: &Cuts) -> Vec<usize> {
    let mut groups: Vec<usize> = (0..nodes.len()).collect();
    for (index, node) in nodes.iter().enumerate() {
        let shares_a_store =
            |other: &usize| nodes[*other].step.stores.iter().any(|store| node.step.stores.contains(store));
        let edges = node.edges.iter().enumerate().filter(|(port, _)| !cuts.contains(&(index, *port)));
        for other in edges.map(|(_, edge)| edge.from).chain((0..index).filter(shares_a_store)) {
            let (kept, gone) = (groups[index].min(groups[other]), groups[index].max(groups[other]));
            groups[..=index].iter_mut().filter(|group| **group == gone).for_each(|group| *group = kept);
        }
    }
    groups
}

fn feeds_a_lookup(nodes: &[PlannedNode], source: usize) -> bool {
    let mut reached = vec![false; nodes.len()];
    reached[source] = true;
    nodes.iter().enumerate().skip(source + 1).any(|(index, node)| {
        let mut live = node.edges.iter().filter(|edge| reached[edge.from]).peekable();
        let (any, looked_up) = (live.peek().is_some(), live.any(|edge| edge.carries == Carries::Lookup));
        reached[index] = any;
        looked_up
    })
}

fn feeds_state(nodes: &[PlannedNode], source: usize) -> bool {
    let mut has_its_keys = vec![false; nodes.len()];
    has_its_keys[source] = true;
    nodes.iter().enumerate().skip(source + 1).any(|(index, node)| {
        let gets_its_keys = node.edges.iter().any(|edge| has_its_keys[edge.from]);
        has_its_keys[index] = gets_its_keys && !node.step.changes_key;
        gets_its_keys && node.step.keyed.is_some()
    })
}

fn paths_meet(nodes: &[PlannedNode]) -> bool {
    let topics: Vec<_> = nodes.iter().filter(|node| node.step.sink().is_some()).map(|it| it.step.topic()).collect();
    let may_share = |index: usize| {
        topics[..index].iter().any(|other| other.is_none() || topics[index].is_none() || *other == topics[index])
    };
    nodes.iter().any(|node| node.edges.len() > 1) || (0..topics.len()).any(may_share)
}
