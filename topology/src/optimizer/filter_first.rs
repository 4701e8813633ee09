//! Records that nothing after a repartition wants are dropped before it.

use super::Facts;
use crate::graph::{Func, Graph, Uses, Work};
use crate::operators::filter;
use crate::runtime::guarded;

/// Marks the filter that stands for several.
const ANY: &str = "any of: ";

pub(super) fn apply(graph: &mut Graph, _: &Facts<'_>) -> Option<String> {
    let condition = |node: usize| graph.step(node)?.hints.condition.clone().filter(|condition| !condition.uses.origin);
    let (topic, children, conditions) = (0..graph.nodes.len()).find_map(|node| {
        let (Work::Repartition { .. } | Work::Shuffle(_)) = graph.nodes[node].work else { return None };
        let children = graph.children(node);
        let conditions = children.iter().map(|child| condition(*child)).collect::<Option<Vec<_>>>()?;
        let is_done = children.len() > 1
            && graph.step(graph.nodes[node].edges[0].from).is_some_and(|step| step.detail.starts_with(ANY));
        (!children.is_empty() && !is_done).then_some((node, children, conditions))
    })?;
    if let [only] = children[..] {
        let (before, after) = graph.nodes.split_at_mut(only);
        std::mem::swap(&mut before[topic].work, &mut after[0].work);
        std::mem::swap(&mut before[topic].name, &mut after[0].name);
        return Some(format!("`{}` runs before its repartition", before[topic].name));
    }
    let text = conditions.iter().map(Func::to_string).collect::<Vec<_>>().join("; ");
    let uses = Uses::all(conditions.iter().map(|condition| &condition.uses));
    // A record that fails a condition crosses, and fails in the step that the user wrote.
    let any = Func::new(format_args!("{ANY}{text}"), move |scope| {
        Ok(conditions
            .iter()
            .any(|condition| guarded::<_, rillway_record::DataError>(|| condition.call(scope)).unwrap_or(true)))
    });
    graph.insert_before(topic, 0, Work::Step(filter(any.using(uses))));
    Some(format!("only records that one of {} filters keeps cross their repartition", children.len()))
}
