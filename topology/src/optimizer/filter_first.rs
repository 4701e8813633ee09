//! Records that nothing after a repartition wants are dropped before it.

use rillway_plan::{Formula, Graph, Op, Rewrite, Step, Work};

use super::Facts;

pub(super) fn apply(graph: &mut Graph, _: &Facts<'_>) -> Option<Rewrite> {
    let condition = |node: usize| match graph.step(node)?.op() {
        Op::Filter(condition) if !condition.uses().origin => Some(condition.clone()),
        _ => None,
    };
    let (topic, children, conditions) = (0..graph.nodes.len()).find_map(|node| {
        let (Work::Repartition(_) | Work::Shuffle(_)) = graph.nodes[node].work else { return None };
        let children = graph.children(node);
        let conditions = children.iter().map(|child| condition(*child)).collect::<Option<Vec<_>>>()?;
        let before = graph.step(graph.nodes[node].edges[0].from).map(Step::op);
        let is_done = match &conditions[..] {
            // A copy stays right before its repartition. If it moved on, another would be made, without end.
            [only] => matches!(only, Formula::Any(_)),
            _ => matches!(before, Some(Op::Filter(Formula::Any(_)))),
        };
        // A copy of a condition would call its functions a second time.
        let would_call = children.len() > 1 && conditions.iter().any(|it| !it.functions().is_empty());
        (!children.is_empty() && !is_done && !would_call).then_some((node, children, conditions))
    })?;
    if let [only] = children[..] {
        let (before, after) = graph.nodes.split_at_mut(only);
        std::mem::swap(&mut before[topic].work, &mut after[0].work);
        std::mem::swap(&mut before[topic].name, &mut after[0].name);
        return Some(Rewrite::FilterMoved { node: before[topic].name.clone() });
    }
    graph.insert_before(topic, 0, Work::Step(Op::Filter(Formula::Any(conditions.into())).into()));
    Some(Rewrite::FiltersCopied { count: children.len() })
}
