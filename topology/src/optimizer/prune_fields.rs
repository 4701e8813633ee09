//! Only the fields that are read after a repartition cross it. What a store keeps counts as read whole.

use super::Facts;
use crate::graph::{Carries, Graph, Step, Uses, Work};
use crate::layout::OnError;
use crate::operators::project;

/// For each node, what it and those after it read of the values that it is given.
fn demands(graph: &Graph) -> Vec<Uses> {
    let mut demands = vec![Uses::NOTHING; graph.nodes.len()];
    // At first each entry collects what the node's children read.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        demands[index] = match graph.step(index).map(|step| &step.hints) {
            Some(hints) if hints.passes_value => Uses::all([&hints.uses, &demands[index]]),
            Some(hints) => hints.uses.clone(),
            None => demands[index].clone(),
        };
        for edge in &node.edges {
            let demand = if edge.carries == Carries::Records { &demands[index] } else { &Uses::CONTENTS };
            demands[edge.from] = Uses::all([&demands[edge.from], demand]);
        }
    }
    demands
}

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<String> {
    // A dead letter, or a late record's copy, must hold the whole record.
    if matches!(facts.settings.on_error, OnError::DeadLetter(_)) || facts.settings.late_topic.is_some() {
        return None;
    }
    if let Some((node, step)) =
        (0..graph.nodes.len()).find_map(|node| Some((node, graph.step(node)?.hints.pruning.clone()?)))
    {
        // The layout stays as it was, since readers take whole rows and pruned ones alike.
        let detail = graph.step(node)?.detail.clone();
        graph.nodes[node].work = Work::Step(Step { detail, ..(*step).clone() });
        return Some(format!("of each row, `{}` sends {}", graph.nodes[node].name, step.detail));
    }
    let demands = demands(graph);
    let placed = (0..graph.nodes.len())
        .filter(|node| matches!(graph.nodes[*node].work, Work::Repartition { .. } | Work::Shuffle(_)));
    let mut crossings =
        placed.map(|node| (node, 0)).chain(facts.needed.iter().map(|needed| (needed.node, needed.port)));
    let (node, port, fields) = crossings.find_map(|(node, port)| {
        let edge = graph.nodes[node].edges[port];
        let is_done = graph.step(edge.from).is_some_and(|step| step.operator == "project");
        Some((node, port, demands[node].fields.as_ref().filter(|_| edge.carries == Carries::Records && !is_done)?))
    })?;
    let step = project(fields.iter().cloned().collect());
    let effect = format!("of each value, `{}` gets {}", graph.nodes[node].name, step.detail);
    graph.insert_before(node, port, Work::Step(step));
    Some(effect)
}
