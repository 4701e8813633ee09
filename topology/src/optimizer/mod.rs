//! Small rewrites of the logical plan, one rule per file. None may change a final result.

mod edit;
mod filter_first;
mod pre_aggregate;
mod prune_fields;
mod self_join;
mod share_repartition;
mod unchanged_key;

use crate::Mistake;
use crate::graph::Graph;
use crate::layout::{Rewrite, Settings};
use crate::plan::Needed;

/// A rule makes one rewrite and says what that did, or finds nothing more to do.
type Rule = fn(&mut Graph, &Facts<'_>) -> Option<String>;

/// In the order in which they run.
const RULES: &[(&str, Rule)] = &[
    ("unchanged_key", unchanged_key::apply),
    (pre_aggregate::NAME, pre_aggregate::apply),
    (share_repartition::NAME, share_repartition::apply),
    ("self_join", self_join::apply),
    ("filter_first", filter_first::apply),
    ("prune_fields", prune_fields::apply),
];

/// A rule that was withdrawn. A topology may still name it, to no effect.
pub const WITHDRAWN_RULE: &str = "source_table";

struct Facts<'a> {
    settings: &'a Settings,
    /// The repartitions that the graph needs as it stands.
    needed: Vec<Needed>,
}

impl Facts<'_> {
    fn is_on(&self, rule: &str) -> bool {
        self.settings.optimize.iter().any(|name| name == rule)
    }
}

pub fn rule_names() -> Vec<&'static str> {
    RULES.iter().map(|(name, _)| *name).collect()
}

pub(crate) fn optimize(
    mut graph: Graph,
    settings: &Settings,
    needed: &dyn Fn(&Graph) -> Result<Vec<Needed>, Mistake>,
) -> Result<(Graph, Vec<Rewrite>), Mistake> {
    let (mut facts, mut rewrites) = (Facts { settings, needed: needed(&graph)? }, Vec::new());
    for (name, rule) in RULES {
        while facts.is_on(name)
            && let Some(effect) = rule(&mut graph, &facts)
        {
            rewrites.push(Rewrite { rule: name.to_string(), effect });
            facts.needed = needed(&graph)?;
        }
    }
    Ok((graph, rewrites))
}
