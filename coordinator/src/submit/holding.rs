//! The steps that hold results back, which two versions must have released alike when they swap.

use std::collections::BTreeMap;

use rillway_plan::{Op, Plan, PlannedNode};

/// The nodes that hold results back, by their stores' names.
pub fn holding_steps(plan: &Plan) -> BTreeMap<&String, &PlannedNode> {
    let holding = plan.nodes().filter(|node| node.step.holds_back.is_some());
    holding.filter_map(|node| Some((plan.stores[node.step.stores.first()?.0].name(), node))).collect()
}

pub fn timing(node: &PlannedNode) -> impl PartialEq + use<> {
    (node.step.holds_back, node.step.fires_after, node.step.closes_within)
}

/// A store whose results the new plan would release sooner or later than the old one, though they are the same results.
/// Such versions are never level, so a swap would lose those in between, or repeat them.
pub fn store_with_other_wait<'a>(old: &Plan, new: &'a Plan) -> Option<&'a String> {
    let windows = |node: &PlannedNode| match node.step.op() {
        Op::Aggregate(it) => (it.windows.map(|it| it.windows.shape), None),
        Op::JoinStreams { window, .. } => (None, Some((window.before, window.after))),
        _ => (None, None),
    };
    let (before, mut after) = (holding_steps(old), holding_steps(new).into_iter());
    let differs = |old: &&PlannedNode, new| windows(old) == windows(new) && timing(old) != timing(new);
    after.find(|(name, new)| before.get(name).is_some_and(|old| differs(old, new))).map(|(name, _)| name)
}
