//! Small rewrites of the logical plan, one rule per file. None may change a final result.

mod filter_first;
mod pre_aggregate;
mod prune_fields;
mod self_join;
mod share_repartition;
mod unchanged_key;

use std::collections::BTreeSet;

use rillway_plan::{Graph, Mistake, Rewrite, Rule, Settings, Shuffle};

/// A repartition that the planner would add before one input of a node.
#[derive(Clone)]
pub(crate) struct Needed {
    pub node: usize,
    pub port: usize,
    pub shuffle: Shuffle,
}

struct Facts<'a> {
    settings: &'a Settings,
    /// The repartitions that the graph needs as it stands.
    needed: Vec<Needed>,
    /// The names of the aggregations that must get single records.
    needs_records: BTreeSet<String>,
}

pub(crate) fn optimize(
    mut graph: Graph,
    settings: &Settings,
    needs_records: BTreeSet<String>,
    needed: &dyn Fn(&Graph) -> Result<Vec<Needed>, Mistake>,
) -> Result<(Graph, Vec<Rewrite>), Mistake> {
    let (mut facts, mut rewrites) = (Facts { settings, needed: needed(&graph)?, needs_records }, Vec::new());
    for rule in Rule::ALL.into_iter().filter(|rule| settings.has(*rule)) {
        // Each makes one rewrite, or finds nothing more to do.
        let apply = match rule {
            Rule::UnchangedKey => unchanged_key::apply,
            Rule::PreAggregate => pre_aggregate::apply,
            Rule::ShareRepartition => share_repartition::apply,
            Rule::SelfJoin => self_join::apply,
            Rule::FilterFirst => filter_first::apply,
            Rule::PruneFields => prune_fields::apply,
        };
        while let Some(rewrite) = apply(&mut graph, &facts) {
            rewrites.push(rewrite);
            facts.needed = needed(&graph)?;
        }
    }
    Ok((graph, rewrites))
}
