//! Finds a path from a topic back to itself on which no step can stop a record.

use rillway_plan::{Aggregate, Fold, Graph, Mistake, Op, Shape, Step};

pub(crate) fn check_loops(graph: &Graph) -> Result<(), Mistake> {
    // A table drops only null keys and values, so it can end a loop only if a mapping may make those.
    let keeps_rows = |step: &Step| match step.op() {
        Op::ToTable { shape, .. } => matches!(shape, Shape::KeyValue(_)),
        op => matches!(op, Op::Aggregate(Aggregate { fold: Fold::Count, windows: None, .. })),
    };
    for (sink, node) in graph.nodes.iter().enumerate() {
        if let Some(topic) = graph.step(sink).and_then(Step::topic)
            && (feeds_itself(graph, sink, |step| step.maps) || feeds_itself(graph, sink, keeps_rows))
        {
            let message = format!(
                "each record that is written to `{topic}` is read and written there again, without end; \
                 write to another topic, or end the loop with a `filter`"
            );
            return Err(Mistake::new(message).or_at(node.span.as_ref()));
        }
    }
    Ok(())
}

/// Walks against the flow, through the steps that send on every record as it was, and those that `also_passes`.
fn feeds_itself(graph: &Graph, sink: usize, also_passes: impl Fn(&Step) -> bool) -> bool {
    let passes = |step: &Step| {
        matches!(step.op(), Op::Merge | Op::Peek(_) | Op::Log { .. } | Op::ToStream | Op::Sink(_)) || also_passes(step)
    };
    let feeders = |node| if graph.step(node).is_none_or(passes) { graph.feeders(node) } else { Vec::new() };
    Graph::reach(feeders(sink), feeders).contains(&sink)
}
