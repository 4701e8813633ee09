//! A source table restores from its own topic, and so needs no changelog.
//!
//! The rule takes the topic to be compacted. Where the real one is not, [`Layout::keep_changelog`]
//! takes the rewrite back, which changes nothing else in a plan.

use super::Facts;
use crate::graph::{Carries, Graph, Shape, StoreId, Work};
use crate::layout::{Layout, OnError, SourceKind, Start};

pub(super) const NAME: &str = "source_table";

pub(super) fn apply(graph: &mut Graph, facts: &Facts<'_>) -> Option<String> {
    // A restore cannot tell which records were passed over for lying in what was then the future.
    if facts.settings.max_future.is_some() && facts.settings.on_error != OnError::Fail {
        return None;
    }
    let relied_on = old_rows_relied_on(graph);
    let (store, source) = (0..graph.nodes.len()).find_map(|node| {
        let step = graph.step(node).filter(|step| step.operator == "to_table")?;
        let Work::Source(source, SourceKind::Table) = &graph.nodes[graph.nodes[node].edges[0].from].work else {
            return None;
        };
        let (id, store) = (step.stores[0], &graph.stores[step.stores[0].0]);
        let mirrors_its_topic = source.topics.names().len() == 1
            && source.start == Start::Earliest
            && facts.needed.iter().all(|needed| needed.node != node)
            && matches!(store.shape, Shape::KeyValue(rows) if !rows.evicts())
            && graph.steps().filter(|(_, step)| step.stores.contains(&id)).count() == 1;
        (store.changelog && mirrors_its_topic && !relied_on[node]).then(|| (id, source.clone()))
    })?;
    let (StoreId(index), topic) = (store, source.topics.to_string());
    let store = &mut graph.stores[index];
    (store.changelog, store.restores_from) = (false, Some(source));
    Some(effect(&store.name, &topic))
}

fn effect(store: &str, topic: &str) -> String {
    format!("`{store}` restores from `{topic}`, and has no changelog")
}

/// For each node, whether later state depends on the rows that its changes replace. A restore may
/// lack such a row: compaction removes it as soon as the topic has a newer one, read or not.
fn old_rows_relied_on(graph: &Graph) -> Vec<bool> {
    let mut relied_on = vec![false; graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let relies = match graph.step(index) {
            // A step that keeps a table gives old rows of its own.
            Some(step) => step.reads_old_rows || (relied_on[index] && (step.stores.is_empty() || step.view.is_none())),
            None => relied_on[index],
        };
        for edge in &node.edges {
            relied_on[edge.from] |= match edge.carries {
                Carries::Records => relies,
                Carries::Table => true,
                Carries::Lookup => false,
            };
        }
    }
    relied_on
}

impl Layout {
    /// Gives a store that would restore from its source's topic a changelog after all.
    pub fn keep_changelog(&mut self, store: usize) {
        let store = &mut self.stores[store];
        let Some((topic, owner)) = store.source_topic.take().zip(store.sub_topology) else { return };
        let changelog = self.settings.changelog_of(&store.name, self.sub_topologies[owner].tasks);
        store.changelog = Some(changelog.name.clone());
        self.rewrites.retain(|rewrite| rewrite.rule != NAME || rewrite.effect != effect(&store.name, &topic));
        self.topics.push(changelog);
        // So that the order of the calls does not show in the layout.
        let owner = |name: &String| self.stores.iter().position(|store| store.changelog.as_ref() == Some(name));
        self.topics.sort_by_key(|topic| owner(&topic.name));
    }
}
