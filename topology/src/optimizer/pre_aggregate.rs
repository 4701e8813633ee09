//! Aggregates that do not depend on order are combined before their repartition.

use super::{Facts, share_repartition};
use crate::graph::{Edge, Graph, Shuffle, Step, Work};
use crate::operators::{bundling, deal_partials, pass};
use crate::plan::Needed;

pub(super) const NAME: &str = "pre_aggregate";

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<String> {
    // Without the cache, every update is owed to those downstream.
    if facts.settings.cache == 0 {
        return None;
    }
    // A partial result can itself be late, after idleness or a restart, and has no records to copy.
    let copies_late = |step: &Step| facts.settings.late_topic.is_some() && step.closes_within.is_some();
    let combining =
        |needed: &Needed| graph.step(needed.node).filter(|step| !copies_late(step))?.hints.combining.clone();
    // If one of those that share a topic needs the records themselves, they cross anyway.
    let (group, halves) = facts.needed.iter().find_map(|one| {
        let group = if facts.is_on(share_repartition::NAME) {
            share_repartition::sharers(graph, facts, one)
        } else {
            vec![one]
        };
        let halves = group.iter().map(|needed| combining(needed)).collect::<Option<Vec<_>>>()?;
        (!group.is_empty()).then_some((group, halves))
    })?;
    let stores: Vec<String> = halves.iter().map(|halves| graph.stores[halves.after.stores[0].0].name.clone()).collect();
    let effect = format!("partial results of `{}` cross in place of records", stores.join("`, `"));

    // All that feeds the aggregations must come before the one topic, and they after it.
    let first = group[0].node;
    let mut order: Vec<usize> = (0..graph.nodes.len()).collect();
    let mut feeds = vec![false; order.len()];
    group.iter().for_each(|needed| feeds[graph.nodes[needed.node].edges[0].from] = true);
    for node in (first..order.len()).rev() {
        let is_feeder = feeds[node];
        graph.nodes[node].edges.iter().for_each(|edge| feeds[edge.from] |= is_feeder);
    }
    order[first..].sort_by_key(|node| !feeds[*node]);
    let nodes: Vec<usize> =
        group.iter().map(|needed| order.iter().position(|node| *node == needed.node).expect("it is there")).collect();
    graph.reorder(&order);

    let (start, mut added) = (nodes[0], 0);
    let mut add = |graph: &mut Graph, near: usize, work, edges| {
        graph.insert(start + added, near + added, work, edges);
        added += 1;
        Edge::records_of(start + added - 1)
    };
    let inputs: Vec<Edge> = nodes.iter().map(|node| graph.nodes[*node].edges[0]).collect();
    let mut partials = Vec::new();
    for ((node, halves), input) in nodes.iter().zip(&halves).zip(inputs) {
        partials.push(add(graph, *node, Work::Step(halves.before.clone()), vec![input]));
    }
    let is_shared = partials.len() > 1;
    let all = if is_shared { add(graph, start, Work::Step(pass("merge", "")), partials) } else { partials[0] };
    let shuffle = Shuffle { keeps_null_keys: false, ..share_repartition::topic_of(&group) };
    let (bundle, unbundle) = bundling(&shuffle);
    let trip = [Work::Step(bundle), Work::Shuffle(shuffle), Work::Step(unbundle)];
    let mut arrived = trip.into_iter().fold(all, |from, work| add(graph, start, work, vec![from]));
    if is_shared {
        arrived = add(graph, start, Work::Step(deal_partials(&stores)), vec![arrived]);
    }
    for (output, (node, halves)) in nodes.iter().zip(halves).enumerate() {
        let node = &mut graph.nodes[node + added];
        (node.work, node.edges) = (Work::Step(halves.after.clone()), vec![Edge { output: output as u16, ..arrived }]);
    }
    Some(effect)
}
