//! A stream that is joined with itself is stored once.

use super::Facts;
use crate::graph::{Graph, Work};

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<String> {
    // Through two repartition topics, the sides would no longer arrive in step.
    let in_step = |node: usize| {
        graph.nodes[node].edges.windows(2).all(|pair| pair[0] == pair[1])
            && facts.needed.iter().all(|needed| needed.node != node)
    };
    let (node, step) = (0..graph.nodes.len())
        .find_map(|node| Some((node, graph.step(node)?.hints.on_one_input.clone().filter(|_| in_step(node))?)))?;
    let store = &mut graph.stores[step.stores[0].0];
    store.meaning += ", of one stream";
    store.basis.holds += ", of one stream";
    graph.nodes[node].work = Work::Step((*step).clone());
    Some(format!("`{}` holds each record once", store.name))
}
