//! Finds the steps that must get every record in the order in which one task would have read them.

use crate::graph::{Graph, Step, Work};
use crate::layout::Layout;

/// For each node, whether the sequence of its input shows in a result: its own, or that of a later step.
pub(super) fn sequenced(graph: &Graph) -> Vec<bool> {
    let is_read_back = |topic: &String| graph.named_inputs().any(|(input, _)| input == topic);
    let (mut sequenced, mut tells) = (vec![false; graph.nodes.len()], vec![false; graph.nodes.len()]);
    // Children come first, and have set both for their parents' outputs.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if let Work::Step(step) = &node.work {
            let topic = step.writes.as_ref().map(|writes| writes.topic.as_ref());
            let loops = topic.flatten().is_some_and(is_read_back);
            sequenced[index] |= step.needs_order || loops || (step.shows_updates && tells[index]);
            tells[index] |= loops || !(matches!(topic, Some(Some(_))) || keeps_last_of_each_key(step));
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
    step.maps && (!step.changes_key || step.hints.keeps_key)
}

/// Partial results hide single records and their order. They still cross where `like` has them, as its topics may hold some.
pub(super) fn forbid_combining(graph: &mut Graph, like: Option<&Layout>) {
    let sequenced = sequenced(graph);
    for (node, _) in graph.nodes.iter_mut().zip(sequenced).filter(|(_, is_sequenced)| *is_sequenced) {
        let combiner = format!("{}/combine", node.name);
        let mut known = like.into_iter().flat_map(|layout| &layout.sub_topologies).flat_map(|part| &part.nodes);
        if let Work::Step(step) = &mut node.work
            && known.all(|known| known.name != combiner)
        {
            step.hints.combining = None;
        }
    }
}
