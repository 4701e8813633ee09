//! Only the fields that are read after a repartition cross it, and a source leaves out declared text that is not read.
//! What a store keeps counts as read whole.

use rillway_plan::{Carries, Formula, Graph, Node, OnError, Op, Rewrite, Uses, Work};
use rillway_record::FieldNames;
use rillway_schema::Columns;

use super::Facts;

/// For each node, what it and those after it read of the values that it is given.
fn demands(graph: &Graph) -> Vec<Uses> {
    let mut demands = vec![Uses::NOTHING; graph.nodes.len()];
    // At first each entry collects what the node's children read.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        demands[index] = match graph.step(index) {
            Some(step) if step.passes_value => Uses::all([step.uses.clone(), demands[index].clone()]),
            Some(step) => step.uses.clone(),
            None => demands[index].clone(),
        };
        for edge in &node.edges {
            let demand = if edge.carries == Carries::Records { demands[index].clone() } else { Uses::CONTENTS };
            demands[edge.from] = Uses::all([demands[edge.from].clone(), demand]);
        }
    }
    demands
}

fn narrow_source(node: &mut Node, demand: &Uses) -> Option<Rewrite> {
    let Work::Source(source, _) = &mut node.work else { return None };
    let columns = Columns::of(&source.formats.value)?;
    let fields = Uses::all(source.timestamp.iter().map(Formula::uses).chain([demand.clone()])).fields?;
    let narrowed = Some(columns.narrowed(|name| fields.contains(name))).filter(|it| *it != columns)?;
    source.formats.value = narrowed.build().ok()?;
    Some(Rewrite::ValuesPruned { node: node.name.clone(), fields: fields.into_iter().collect() })
}

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<Rewrite> {
    // A dead letter, or a late record's copy, must hold the whole record.
    if matches!(facts.settings.on_error, OnError::DeadLetter(_)) || facts.settings.late_topic.is_some() {
        return None;
    }
    for node in &mut graph.nodes {
        if let Work::Step(step) = &mut node.work
            && let Op::Respond { joined, fields: None } = step.op().clone()
            && let Some(fields) = joined.join.value.uses().right.map(FieldNames::from_iter)
        {
            *step = step.doing(Op::Respond { joined, fields: Some(fields.clone()) });
            return Some(Rewrite::RowsPruned { node: node.name.clone(), fields });
        }
    }
    let demands = demands(graph);
    if let Some(rewrite) = graph.nodes.iter_mut().zip(&demands).find_map(|(node, it)| narrow_source(node, it)) {
        return Some(rewrite);
    }
    let placed = (0..graph.nodes.len())
        .filter(|node| matches!(graph.nodes[*node].work, Work::Repartition(_) | Work::Shuffle(_)));
    let mut crossings =
        placed.map(|node| (node, 0)).chain(facts.needed.iter().map(|needed| (needed.node, needed.port)));
    let (node, port, fields) = crossings.find_map(|(node, port)| {
        let edge = graph.nodes[node].edges[port];
        let is_done = graph.step(edge.from).is_some_and(|step| matches!(step.op(), Op::Project(_)));
        Some((node, port, demands[node].fields.as_ref().filter(|_| edge.carries == Carries::Records && !is_done)?))
    })?;
    let fields: FieldNames = fields.iter().cloned().collect();
    let rewrite = Rewrite::ValuesPruned { node: graph.nodes[node].name.clone(), fields: fields.clone() };
    graph.insert_before(node, port, Work::Step(Op::Project(fields).into()));
    Some(rewrite)
}
