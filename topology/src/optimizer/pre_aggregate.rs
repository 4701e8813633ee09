//! Aggregates that do not depend on order are combined before their repartition.

use rillway_plan::{Aggregate, Edge, Graph, Op, Rewrite, Rule, Shuffle, Step, Work};

use super::{Facts, Needed, share_repartition};

/// An aggregation in two steps, with partial results between them.
struct Halves {
    before: Op,
    after: Step,
    store: String,
}

fn halves(graph: &Graph, node: usize, facts: &Facts<'_>) -> Option<Halves> {
    let step = graph.step(node).filter(|_| !facts.needs_records.contains(&graph.nodes[node].name))?;
    let Op::Aggregate(whole @ Aggregate { fold, of_table: false, of_partials: false, .. }) = step.op() else {
        return None;
    };
    let windows = whole.windows.map(|kept| kept.windows);
    let fits = match windows {
        // A partial result can itself be late, after idleness or a restart, and has no records to copy.
        Some(windows) => windows.shape.is_fixed() && facts.settings.late_topic.is_none(),
        None => !whole.eviction.evicts(),
    };
    (fits && fold.is_order_free() && fold.can_merge() && fold.inputs() == 1 && !fold.uses().origin).then(|| {
        let store = graph.stores[step.stores[0].0].name().clone();
        let after = step.doing(Op::Aggregate(Aggregate { of_partials: true, ..whole.clone() }));
        Halves { before: Op::Combine { fold: fold.clone(), windows, store: store.clone() }, after, store }
    })
}

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<Rewrite> {
    // Without the cache, every update is owed to those downstream.
    if facts.settings.cache == 0 {
        return None;
    }
    // If one of those that share a topic needs the records themselves, they cross anyway.
    let (group, halves) = facts.needed.iter().find_map(|one| {
        let group = if facts.settings.has(Rule::ShareRepartition) {
            share_repartition::sharers(graph, facts, one)
        } else {
            vec![one]
        };
        let halves =
            group.iter().map(|needed: &&Needed| halves(graph, needed.node, facts)).collect::<Option<Vec<_>>>()?;
        (!group.is_empty()).then_some((group, halves))
    })?;
    let stores: Vec<String> = halves.iter().map(|halves| halves.store.clone()).collect();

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
        partials.push(add(graph, *node, Work::Step(halves.before.clone().into()), vec![input]));
    }
    let is_shared = partials.len() > 1;
    let all = if is_shared { add(graph, start, Work::Step(Op::Merge.into()), partials) } else { partials[0] };
    let shuffle = Shuffle { keeps_null_keys: false, ..share_repartition::topic_of(&group) };
    let bundle = Op::Bundle { format: shuffle.format.clone(), partitions: shuffle.partitions };
    let trip = [Work::Step(bundle.into()), Work::Shuffle(shuffle), Work::Step(Op::Unbundle.into())];
    let mut arrived = trip.into_iter().fold(all, |from, work| add(graph, start, work, vec![from]));
    if is_shared {
        arrived = add(graph, start, Work::Step(Op::RoutePartials(stores.clone()).into()), vec![arrived]);
    }
    for (output, (node, halves)) in nodes.iter().zip(halves).enumerate() {
        let node = &mut graph.nodes[node + added];
        (node.work, node.edges) = (Work::Step(halves.after), vec![Edge { output: output as u16, ..arrived }]);
    }
    Some(Rewrite::PreAggregated { stores })
}
