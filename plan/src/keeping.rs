//! Which sources' values may outlast their batch.
//!
//! A value that does not can point into the buffer that it was fetched in. One that a store kept would keep all of that
//! buffer alive, and no budget would know.

use crate::op::Op;
use crate::physical::SubTopology;

impl SubTopology {
    /// Whether some node may keep a whole value that `source` has read. Fields are copies, and do not count.
    pub fn keeps_values_of(&self, source: usize) -> bool {
        // For each node, whether what it emits may hold such a value.
        let mut emits = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let (reads_all, has_state) = match node.step.op() {
                Op::Combine { fold, .. } => (fold.uses().fields.is_none(), true),
                Op::Process(_) => (true, true),
                _ => (node.step.uses.fields.is_none(), !node.step.stores.is_empty() || node.collapses),
            };
            let gets = index == source || node.edges.iter().any(|edge| emits[edge.from]);
            let passes = gets && (reads_all || node.step.passes_value);
            // Steps that read nothing of a value still keep its key.
            if (passes && has_state) || (gets && reads_all && node.step.changes_key) {
                return true;
            }
            emits.push(passes);
        }
        false
    }
}
