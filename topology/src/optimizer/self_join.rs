//! A stream that is joined with itself is stored once.

use rillway_plan::{Graph, JoinType, Op, Rewrite, Work};

use super::Facts;

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<Rewrite> {
    // Through two repartition topics, the sides would no longer arrive in step.
    let in_step = |node: usize| {
        graph.nodes[node].edges.windows(2).all(|pair| pair[0] == pair[1])
            && facts.needed.iter().all(|needed| needed.node != node)
    };
    let (node, step) = (0..graph.nodes.len()).find_map(|node| match graph.step(node)?.op().clone() {
        Op::JoinStreams { join, window, stores_once: false } if join.kind == JoinType::Inner && in_step(node) => {
            Some((node, graph.step(node)?.doing(Op::JoinStreams { join, window, stores_once: true })))
        }
        _ => None,
    })?;
    let store = graph.stores[step.stores[0].0].name().clone();
    graph.nodes[node].work = Work::Step(step);
    Some(Rewrite::StoredOnce { store })
}
