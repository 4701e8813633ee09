//! Finds the steps that must get every record in the order in which one task would have read them.

use crate::Mistake;
use crate::graph::{Graph, Step, Work};
use crate::layout::{Layout, OnError};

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

/// Points out the steps that depend on an order which a topic that is read back cannot keep. Its records
/// carry no labels, so only those of one key, from one sink, are known to be in order.
pub(crate) fn read_back_notes(graph: &Graph) -> Vec<Mistake> {
    let (sequenced, mut notes) = (sequenced(graph), Vec::new());
    let writers = |topic: &String| graph.writers(std::slice::from_ref(topic)).count();
    // For each node, such a topic that feeds it, and whether its records have met others since.
    let mut fed_by: Vec<Option<(&String, bool)>> = Vec::new();
    for (node, is_sequenced) in graph.nodes.iter().zip(sequenced) {
        let mut own = node.edges.iter().filter_map(|edge| fed_by[edge.from]).max_by_key(|(_, is_mixed)| *is_mixed);
        if let Work::Source(source, _) = &node.work {
            let names = source.topics.names();
            own = names.iter().find(|topic| writers(topic) > 0).map(|it| (it, names.len() > 1 || writers(it) > 1));
        }
        if let (Work::Step(step), Some((topic, is_mixed))) = (&node.work, &mut own) {
            *is_mixed |= node.edges.len() > 1 || (step.changes_key && !step.hints.keeps_key);
            if *is_mixed && (step.needs_order || step.keeps_empty_groups || (step.shows_updates && is_sequenced)) {
                let message = format!(
                    "this step depends on order, but `{topic}` is written and read back, which keeps only each \
                     key's own order; go on from the pipeline that writes it, and write `{topic}` with `to`"
                );
                notes.push(Mistake::new(message).or_at(node.span.as_ref()));
                own = None;
            }
        }
        fed_by.push(own);
    }
    notes
}

/// Whether leaving out all but a key's last record leaves its last output as it is.
fn keeps_last_of_each_key(step: &Step) -> bool {
    step.maps && (!step.changes_key || step.hints.keeps_key)
}

/// Partial results hide single records and their order, so `on_error` could not pass over just one of them either.
/// They still cross where `like` has them, as its topics may hold some.
pub(super) fn forbid_combining(graph: &mut Graph, on_error: &OnError, like: Option<&Layout>) {
    let sequenced = sequenced(graph);
    for (node, is_sequenced) in graph.nodes.iter_mut().zip(sequenced) {
        let Work::Step(step) = &mut node.work else { continue };
        let Some(combining) = &step.hints.combining else { continue };
        let needs_records = match on_error {
            OnError::Fail => false,
            OnError::Skip => combining.can_fail,
            // The records of a partial result that arrives late are all late, but there are none to copy.
            OnError::DeadLetter(_) => combining.can_fail || step.closes_within.is_some(),
        };
        let combiner = format!("{}/combine", node.name);
        let mut known = like.into_iter().flat_map(|layout| &layout.sub_topologies).flat_map(|part| &part.nodes);
        if (is_sequenced || needs_records) && known.all(|known| known.name != combiner) {
            step.hints.combining = None;
        }
    }
}
