//! Keeps a task from merging in order what it has itself sent.
//!
//! Such a task would have to wait for a trip through the log after each record. So the edges that
//! tie the steps before a repartition to those after it get repartitions of their own, which makes
//! two sub-topologies of one.

use std::collections::BTreeSet;

use rillway_plan::{Carries, PlannedNode, Reads};

use super::split::{Cuts, groups};

/// The readers of repartition topics that are merged in order, each with its writer.
fn hops(nodes: &[PlannedNode]) -> impl Iterator<Item = (usize, usize)> {
    nodes.iter().enumerate().filter_map(|(reader, node)| match node.reads {
        Some(Reads::Repartition { writer, .. }) if node.sequenced => Some((reader, writer)),
        _ => None,
    })
}

/// The nodes that would still read a topic which they feed, if these edges were cut.
pub(super) fn on_cycles(nodes: &[PlannedNode], cuts: &Cuts) -> Vec<usize> {
    let cut = cuts.iter().filter(|(node, _)| nodes[*node].sequenced);
    let arcs: Vec<_> = hops(nodes).chain(cut.map(|(node, port)| (*node, nodes[*node].edges[*port].from))).collect();
    if arcs.is_empty() {
        return Vec::new();
    }
    let groups = groups(nodes, cuts);
    let leads_back = |(reader, writer): &&(usize, usize)| {
        let (mut seen, mut open) = (BTreeSet::from([groups[*reader]]), vec![groups[*reader]]);
        while let Some(group) = open.pop() {
            let onward = arcs.iter().filter(|(_, from)| groups[*from] == group).map(|(to, _)| groups[*to]);
            open.extend(onward.filter(|next| seen.insert(*next)));
        }
        seen.contains(&groups[*writer])
    };
    arcs.iter().filter(leads_back).map(|(reader, _)| *reader).collect()
}

/// The `given` edges, and few more, whose cutting leaves no cycle but for those that shared stores close.
pub(super) fn cuts(nodes: &[PlannedNode], given: Cuts) -> Cuts {
    if on_cycles(nodes, &given).is_empty() {
        return given;
    }
    // No cycle is left once every edge between nodes at different depths is cut.
    let (mut depths, mut cuts) = (Vec::new(), Cuts::new());
    for (index, node) in nodes.iter().enumerate() {
        let beyond = |port: usize| depths[node.edges[port].from] + usize::from(given.contains(&(index, port)));
        let depth = match node.reads {
            Some(Reads::Repartition { writer, .. }) => depths[writer] + usize::from(node.sequenced),
            _ => (0..node.edges.len()).map(beyond).max().unwrap_or(0),
        };
        cuts.extend((0..node.edges.len()).filter(|port| depths[node.edges[*port].from] < depth).map(|it| (index, it)));
        depths.push(depth);
    }
    // Tables are spared first, since moving one takes a copy.
    let mut candidates: Vec<_> = cuts.difference(&given).copied().collect();
    candidates.sort_by_key(|(node, port)| nodes[*node].edges[*port].carries == Carries::Records);
    let unavoidable = on_cycles(nodes, &cuts).len();
    for candidate in candidates {
        cuts.remove(&candidate);
        if on_cycles(nodes, &cuts).len() > unavoidable {
            cuts.insert(candidate);
        }
    }
    cuts
}
