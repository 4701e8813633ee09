//! Refuses a call of a service where a table's old row would have to be asked about again.
//!
//! To take a row out of a total, its old group and value are worked out anew. A service may answer otherwise by then,
//! and the total would be wrong for good.

use rillway_expr::Declared;
use rillway_plan::{Formula, Graph, Mistake, Op, PlannedNode, Transform};

pub(super) fn check(nodes: &[PlannedNode], graph: &Graph) -> Result<(), Mistake> {
    for node in nodes {
        let Some(service) = asked_again(node).into_iter().find(|function| function.is_volatile) else { continue };
        let mistake = Mistake::new(format_args!(
            "`{}` is a service, and would be asked again about a row when that changes, perhaps with another answer; \
             call it in a `map_values` of its own, and keep its answers with `to_table: {{store: NAME}}` behind that",
            service.name
        ));
        return Err(mistake.or_at(graph.nodes.iter().find(|it| it.name == node.name).and_then(|it| it.span.as_ref())));
    }
    Ok(())
}

fn asked_again(node: &PlannedNode) -> Vec<Declared> {
    match node.step.op() {
        Op::Table { transform: Transform::Filter(it) | Transform::Map(it), .. } if node.old_rows_wanted => {
            it.functions()
        }
        Op::GroupTable(pair) | Op::GroupWindows(pair) => pair.parts().iter().flat_map(Formula::functions).collect(),
        Op::Aggregate(aggregate) if aggregate.of_table => aggregate.fold.functions(),
        Op::Subscribe(join) => join.foreign_key.iter().flat_map(Formula::functions).collect(),
        _ => Vec::new(),
    }
}
