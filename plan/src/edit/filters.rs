//! Finds the filters on tables that an edit changes.
//!
//! A filter sends no deletion for a row whose old value it rejects, since it has never sent that row. After an edit
//! that reasoning fails: the filter before the edit may have sent the row. So such a filter sends every deletion.

use std::collections::{BTreeMap, BTreeSet};

use crate::graph::{Carries, Graph, Work};
use crate::op::{Op, Transform};

const COMPUTED: &str = "topic_expr";

/// For each topic and store, the nodes that filter or map a table's changes on their way to it, in order.
fn table_steps(graph: &Graph) -> BTreeMap<String, Vec<(usize, &Transform)>> {
    // A buffer only delays changes, and any other store knows which rows it has sent on. Under another key, a needless
    // deletion could hit another row.
    let passes_on = |node: &usize| {
        graph
            .step(*node)
            .is_none_or(|step| !step.changes_key && (step.stores.is_empty() || matches!(step.op(), Op::Suppress(_))))
    };
    let parents = |node: usize| {
        let edges = graph.nodes[node].edges.iter().filter(|edge| edge.carries != Carries::Lookup);
        edges.map(|edge| edge.from).filter(passes_on).collect::<Vec<_>>()
    };
    let transform = |node: usize| match graph.step(node)?.op() {
        Op::Table { transform, .. } => Some((node, transform)),
        _ => None,
    };
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (node, step) in (0..graph.nodes.len()).filter_map(|node| Some((node, graph.step(node)?))) {
        let store = step.stores.first().map(|id| graph.stores[id.0].name());
        // Sinks that compute their topics go by one name.
        let Some(name) = step.topic().or(store).cloned().or_else(|| step.sink().map(|_| COMPUTED.to_owned())) else {
            continue;
        };
        let mut steps = Vec::from_iter(Graph::reach([node], parents).into_iter().filter_map(transform));
        // Mappings after the last filter do not decide which rows pass.
        steps.truncate(steps.iter().rposition(|(_, it)| matches!(it, Transform::Filter(_))).map_or(0, |at| at + 1));
        found.entry(name).or_default().extend(steps);
    }
    found
}

/// The topics and stores of both versions that may have a row which the new version's filters would not have sent.
/// With `has_new_closures`, a closure may differ from the old one of its name.
pub fn refiltered(old: &Graph, new: &Graph, has_new_closures: bool) -> BTreeSet<String> {
    let before = table_steps(old);
    let differs = |(name, steps): &(String, Vec<(usize, &Transform)>)| {
        let is_same =
            |earlier: &Vec<(usize, &Transform)>| earlier.iter().map(|it| it.1).eq(steps.iter().map(|it| it.1));
        !steps.is_empty() && before.get(name).is_some_and(|earlier| has_new_closures || !is_same(earlier))
    };
    table_steps(new).into_iter().filter(differs).map(|(name, _)| name).collect()
}

/// Has the filters before these topics and stores send a deletion for every row that they reject.
pub fn send_all_deletions(graph: &mut Graph, refiltered: &BTreeSet<String>) {
    let steps = table_steps(graph).into_iter().filter(|(name, _)| refiltered.contains(name)).flat_map(|(_, it)| it);
    for (node, transform) in Vec::from_iter(steps.map(|(node, transform)| (node, transform.clone()))) {
        if let Work::Step(step) = &mut graph.nodes[node].work {
            *step = step.doing(Op::Table { transform, omits_nothings: false });
        }
    }
}
