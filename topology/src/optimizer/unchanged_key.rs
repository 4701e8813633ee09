//! A step that sets the key to the key moves no record, so nothing after it needs a repartition.

use rillway_plan::{Graph, Rewrite, Work};

use super::Facts;

pub(super) fn apply(graph: &mut Graph, _: &Facts<'_>) -> Option<Rewrite> {
    graph.nodes.iter_mut().find_map(|node| match &mut node.work {
        Work::Step(step) if step.changes_key && step.keeps_key => {
            *step = step.in_place();
            Some(Rewrite::KeyUnchanged { node: node.name.clone() })
        }
        _ => None,
    })
}
