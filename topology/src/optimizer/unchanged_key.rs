//! A step that sets the key to the key moves no record, so nothing after it needs a repartition.

use super::Facts;
use crate::graph::{Graph, Work};

pub(super) fn apply(graph: &mut Graph, _: &Facts<'_>) -> Option<String> {
    graph.nodes.iter_mut().find_map(|node| match &mut node.work {
        Work::Step(step) if step.changes_key && step.hints.keeps_key => {
            step.changes_key = false;
            Some(format!("`{}` leaves the key as it is", node.name))
        }
        _ => None,
    })
}
