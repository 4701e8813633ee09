//! All that follows one key change goes through one repartition topic.
//!
//! The topic goes where the paths part, and the steps from there on move behind it.

use std::collections::BTreeMap;

use rillway_plan::{Carries, Edge, Graph, Rewrite, Shuffle, TopicOptions, Work};

use super::{Facts, Needed};

/// The edges that lead to an input, from the furthest one that a repartition could be moved to.
fn path(graph: &Graph, needed: &Needed) -> Vec<Edge> {
    let mut path = vec![graph.nodes[needed.node].edges[needed.port]];
    while let Some(step) = graph.step(path[0].from)
        && let [edge] = graph.nodes[path[0].from].edges[..]
        && step.pure
        && !step.changes_key
        && !step.uses.origin
    {
        path.insert(0, edge);
    }
    path
}

/// The inputs that could use one topic with this one, itself included.
pub(super) fn sharers<'a>(graph: &Graph, facts: &'a Facts<'_>, one: &Needed) -> Vec<&'a Needed> {
    let root = path(graph, one)[0];
    let can_share = |other: &&Needed| {
        let is_stream = graph.nodes[other.node].edges[other.port].carries == Carries::Records;
        let (a, b) = (&one.shuffle, &other.shuffle);
        is_stream && (&a.format, a.partitions) == (&b.format, b.partitions) && path(graph, other)[0] == root
    };
    let mut sharers: Vec<_> = facts.needed.iter().filter(can_share).collect();
    // Those with no wishes for their topic go along with the first that has some.
    let first = sharers.iter().copied().find_map(user_choices);
    sharers.retain(|other| user_choices(other).or(first) == user_choices(one).or(first));
    sharers
}

/// The name and settings that the user chose for an input's topic, if any.
fn user_choices(needed: &Needed) -> Option<(Option<&str>, &TopicOptions)> {
    let Shuffle { name, named, options, .. } = &needed.shuffle;
    (*named || *options != TopicOptions::default()).then(|| (named.then_some(name.as_str()), options))
}

/// The one topic for these sharers.
pub(super) fn topic_of(sharers: &[&Needed]) -> Shuffle {
    sharers.iter().find(|needed| user_choices(needed).is_some()).unwrap_or(&sharers[0]).shuffle.clone()
}

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<Rewrite> {
    let sharers = facts.needed.iter().map(|one| sharers(graph, facts, one)).find(|sharers| sharers.len() > 1)?;
    let paths: Vec<_> = sharers.iter().map(|needed| path(graph, needed)).collect();
    let common = (0..)
        .take_while(|at| paths.iter().all(|path| path.get(*at).is_some() && path.get(*at) == paths[0].get(*at)))
        .count();
    let parting = paths[0][common - 1];
    let shuffle =
        Shuffle { keeps_null_keys: sharers.iter().any(|needed| needed.shuffle.keeps_null_keys), ..topic_of(&sharers) };
    let effect = Rewrite::Shared { inputs: sharers.len(), topic: shuffle.name.clone() };

    // Each step that moves gets a copy right after it, so that children keep their order.
    let mut moved: Vec<usize> = paths.iter().flat_map(|path| &path[common..]).map(|edge| edge.from).collect();
    moved.sort_unstable();
    moved.dedup();
    let topic = moved.iter().copied().chain(sharers.iter().map(|needed| needed.node)).min().expect("there are sharers");
    let shifted = |node: usize| node + usize::from(node >= topic) + moved.partition_point(|other| *other < node);
    let copies: BTreeMap<usize, usize> = moved.iter().map(|node| (*node, shifted(*node) + 1)).collect();
    let behind =
        |edge: Edge| if edge == parting { Edge::records_of(topic) } else { Edge { from: copies[&edge.from], ..edge } };
    let originals: Vec<_> = moved.iter().map(|node| graph.nodes[*node].clone()).collect();
    graph.insert(topic, parting.from, Work::Shuffle(shuffle), vec![parting]);
    for (node, original) in moved.iter().zip(originals) {
        graph.insert(copies[node], shifted(*node), original.work, vec![behind(original.edges[0])]);
        graph.nodes[copies[node]].name = original.name;
    }
    for (needed, path) in sharers.iter().zip(&paths) {
        graph.nodes[shifted(needed.node)].edges[needed.port] = behind(*path.last().expect("a path has an edge"));
    }
    for original in moved.iter().rev().map(|node| shifted(*node)) {
        if graph.children(original).is_empty() {
            graph.remove(original);
        }
    }
    Some(effect)
}
