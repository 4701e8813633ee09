//! The steps that hold results back, which two versions must have released alike when they swap.

use std::collections::BTreeMap;

use rillway_plan::{Op, Plan, PlannedNode};

/// The nodes that hold results back, by their stores' names.
fn holding_steps(plan: &Plan) -> BTreeMap<&String, &PlannedNode> {
    let holding = plan.nodes().filter(|node| node.step.holds_back.is_some());
    holding.filter_map(|node| Some((plan.stores[node.step.stores.first()?.0].name(), node))).collect()
}

/// The stores in which both plans hold results back, each with its old node and its new one.
pub fn held_by_both<'a>(old: &'a Plan, new: &'a Plan) -> impl Iterator<Item = (&'a String, [&'a PlannedNode; 2])> {
    let before = holding_steps(old);
    holding_steps(new).into_iter().filter_map(move |(name, new)| Some((name, [*before.get(name)?, new])))
}

/// Why the versions would never be level in what they have released, so that a swap would lose results or repeat them.
pub fn why_never_level(old: &Plan, new: &Plan) -> Option<String> {
    let windows = |node: &PlannedNode| match node.step.op() {
        Op::Aggregate(it) => (it.windows.map(|it| it.windows.shape), None),
        Op::Suppress(it) => (it.windows.map(|it| it.shape), None),
        Op::JoinStreams { window, .. } => (None, Some((window.before, window.after))),
        _ => (None, None),
    };
    let wait = |node: &PlannedNode| (node.step.holds_back, node.step.fires_after, node.step.closes_within);
    let is_retimed = |topic: &String| {
        old.layout().reads(topic) && old.layout().timestamps.get(topic) != new.layout().timestamps.get(topic)
    };
    held_by_both(old, new).find_map(|(store, [before, after])| {
        let mut inputs = new.layout().store(store).into_iter().flat_map(|it| &it.inputs);
        let (change, remedy) = if windows(before) != windows(after) || inputs.any(is_retimed) {
            (
                "hold back other results",
                "if the old results may end at the swap and the new ones begin there, rename the store",
            )
        } else if wait(before) != wait(after) {
            ("hold its results back for another time", "submit that change alone first, without --rebuild")
        } else {
            return None;
        };
        Some(format!("`{store}` would {change}, so some would be lost or repeated at the swap; {remedy}"))
    })
}
