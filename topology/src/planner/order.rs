//! Finds the steps that must get every record in the order in which one task would have read them.

use std::collections::BTreeSet;

use rillway_plan::{Graph, Layout, OnError, Op, Step, Work};

/// For each node, whether the sequence of its input shows in a result: its own, or that of a later step.
pub(super) fn sequenced(graph: &Graph) -> Vec<bool> {
    let is_read_back = |topic: &String| graph.named_inputs().any(|(input, _)| input == topic);
    let (mut sequenced, mut tells) = (vec![false; graph.nodes.len()], vec![false; graph.nodes.len()]);
    // Children come first, and have set both for their parents' outputs.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if let Work::Step(step) = &node.work {
            let loops = step.topic().is_some_and(is_read_back);
            sequenced[index] |= step.needs_order || loops || (*step.op() == Op::ToStream && tells[index]);
            tells[index] |= loops || !(step.topic().is_some() || keeps_last_of_each_key(step));
        } else {
            tells[index] = true;
        }
        // Which rows there have been depends on what comes before their grouping, but not on the trip after it.
        if matches!(&node.work, Work::Step(step) if step.keeps_empty_groups) {
            sequenced[node.edges[0].from] = true;
        }
        for edge in &node.edges {
            (sequenced[edge.from], tells[edge.from]) =
                (sequenced[edge.from] || sequenced[index], tells[edge.from] || tells[index]);
        }
    }
    sequenced
}

/// Whether leaving out all but a key's last record leaves its last output as it is.
fn keeps_last_of_each_key(step: &Step) -> bool {
    step.maps && (!step.changes_key || step.keeps_key)
}

/// The names of the aggregations that may get no partial results. Those hide single records and their order, so
/// `on_error` could not pass over just one of them either. They still cross where `like` has them, as its
/// topics may hold some.
pub(super) fn needs_records(graph: &Graph, on_error: &OnError, like: Option<&Layout>) -> BTreeSet<String> {
    let needs_them = |(index, is_sequenced): (usize, bool)| {
        let (name, Op::Aggregate(aggregate)) = (&graph.nodes[index].name, graph.step(index)?.op()) else { return None };
        let passes_over = match on_error {
            OnError::Fail => false,
            OnError::Skip => aggregate.fold.merge_can_fail(),
            // The records of a partial result that arrives late are all late, but there are none to copy.
            OnError::DeadLetter(_) => aggregate.fold.merge_can_fail() || aggregate.windows.is_some(),
        };
        let combiner = format!("{name}/combine");
        let mut known = like.into_iter().flat_map(|layout| &layout.sub_topologies).flat_map(|part| &part.nodes);
        ((is_sequenced || passes_over) && known.all(|known| known.name != combiner)).then(|| name.clone())
    };
    sequenced(graph).into_iter().enumerate().filter_map(needs_them).collect()
}
