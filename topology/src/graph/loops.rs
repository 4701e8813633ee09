//! Finds a path from a topic back to itself on which no step can stop a record.

use super::{Carries, Graph, Shape, Step, Work};
use crate::Mistake;

/// The operators that send on every record, with its key and value as they were.
const PASS_ALL: [&str; 4] = ["merge", "peek", "to_stream", "sink"];

impl Graph {
    pub fn check_loops(&self) -> Result<(), Mistake> {
        // A table drops only null keys and values, so it can end a loop only if a mapping may make those.
        let keeps_rows = |step: &Step| {
            let is_plain = |table| matches!(table, Shape::KeyValue(_));
            let store = step.stores.first().map(|id| &self.stores[id.0]).filter(|store| is_plain(store.shape));
            store.is_some_and(|store| step.operator == "to_table" || store.basis.fold == "count")
        };
        for (sink, node) in self.nodes.iter().enumerate() {
            let Work::Step(Step { writes: Some(writes), .. }) = &node.work else { continue };
            if let Some(topic) = &writes.topic
                && (self.feeds_itself(sink, |step| step.maps) || self.feeds_itself(sink, keeps_rows))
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

    /// Walks against the flow, through the steps in [`PASS_ALL`] and those that `also_passes` accepts.
    fn feeds_itself(&self, sink: usize, also_passes: impl Fn(&Step) -> bool) -> bool {
        let (mut open, mut seen) = (vec![sink], vec![false; self.nodes.len()]);
        while let Some(index) = open.pop() {
            let node = &self.nodes[index];
            let feeders: Vec<usize> = match &node.work {
                Work::Source(source, _) => self.writers(source.topics.names()).collect(),
                Work::Step(step) if !PASS_ALL.contains(&step.operator) && !also_passes(step) => continue,
                _ => node.edges.iter().filter(|edge| edge.carries != Carries::Lookup).map(|edge| edge.from).collect(),
            };
            if feeders.contains(&sink) {
                return true;
            }
            open.extend(feeders.into_iter().filter(|feeder| !std::mem::replace(&mut seen[*feeder], true)));
        }
        false
    }
}
