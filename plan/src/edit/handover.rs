//! Whether the next version can take over the records that the running one has not worked off.

use super::comparison::{Comparison, Switch, Verdict};
use crate::describe::Plan;
use crate::layout::{Layout, StoreLayout, TopicLayout, TopicRole};
use crate::op::Op;
use crate::physical::PlannedNode;

/// Why `next` cannot take over the records that `running` leaves in its repartition topics.
pub fn check_handing_over(running: &Plan, next: &Plan, comparison: &Comparison) -> Result<(), String> {
    if let Some(store) = comparison.moves.first() {
        return Err(format!("the rows of `{store}` move to other partitions"));
    }
    let Switch { delete_topics, forget_times, clear_stores, .. } = &comparison.switch;
    for topic @ TopicLayout { name, .. } in running.layout().topics_between() {
        let stays = next.layout().topics_between().any(|it| it.name == *name && it.formats == topic.formats);
        if !stays || delete_topics.contains(name) {
            return Err(format!("the new version would not read what is left in `{name}`"));
        }
        if unread_store(running, name).is_some_and(|it| unread_store(next, name).is_none() || clear_stores.contains(it))
        {
            return Err(format!("the new version would process what is left in `{name}` a second time"));
        }
        if !topic.role.is_internal() {
            continue;
        }
        // An offset's metadata holds its times, and also which later records were taken ahead of their turn.
        if forget_times.contains(name) && has_progress_topic(running.layout()) {
            return Err(format!(
                "the inputs or their times change, so what is left in `{name}` has no place among them"
            ));
        }
        if !has_its_steps(running)
            || (steps_into(running, name) != steps_into(next, name)
                && steps_behind(running, name) != steps_behind(next, name))
        {
            return Err(format!(
                "the steps before and behind `{name}` change, so its records may lack what is now needed"
            ));
        }
    }
    Ok(())
}

/// Whether the records that `running` leaves in its repartition topics are best left to `next`, which would
/// do just the same with them. Where tasks wait for each other, some may wait for one that only `next` mends.
pub fn may_skip_drain(running: &Plan, next: &Plan, comparison: &Comparison) -> bool {
    let is_alike = |topic: &TopicLayout| steps_behind(running, &topic.name) == steps_behind(next, &topic.name);
    let is_unchanged = |store: &StoreLayout| {
        let [old, new] = [running, next].map(|plan| plan.stores.iter().find(|it| *it.name() == store.name));
        old.map(|it| it.shape) == new.map(|it| it.shape)
    };
    let (layout, Comparison { stores, switch, .. }) = (running.layout(), comparison);
    has_progress_topic(layout)
        && layout.topics_between().next().is_some()
        && layout.topics_between().all(is_alike)
        && layout.stores.iter().all(is_unchanged)
        && stores.iter().all(|store| store.verdict == Verdict::Kept)
        && switch.forget_times.is_empty()
        && check_handing_over(running, next, comparison).is_ok()
}

fn has_progress_topic(layout: &Layout) -> bool {
    layout.topics.iter().any(|topic| topic.role == TopicRole::Progress)
}

/// The store that tells which of the topic's records have been processed before they are read.
fn unread_store<'a>(plan: &'a Plan, topic: &str) -> Option<&'a String> {
    let reads_back = |node: &&PlannedNode| matches!(node.step.op(), Op::ReadBack { topic: own, .. } if own == topic);
    plan.nodes().find(reads_back).map(|node| plan.stores[node.step.stores[0].0].name())
}

/// False for a plan that [stands in](Plan::standing_in_for) for a version with other nodes.
fn has_its_steps(plan: &Plan) -> bool {
    let described = plan.layout().sub_topologies.iter().flat_map(|part| &part.nodes);
    described.map(|node| &node.name).eq(plan.nodes().map(|node| &node.name))
}

/// The operators that the topic's records reach, through further topics too.
fn steps_behind<'a>(plan: &'a Plan, topic: &'a str) -> Vec<&'a Op> {
    let (mut topics, mut steps, mut next) = (vec![topic], Vec::new(), 0);
    while let Some(topic) = topics.get(next).copied() {
        next += 1;
        for part in &plan.sub_topologies {
            let mut is_reached = vec![false; part.nodes.len()];
            part.inputs.iter().filter(|input| *input.topic == *topic).for_each(|input| is_reached[input.node] = true);
            for (index, node) in part.nodes.iter().enumerate() {
                if is_reached[index] || node.edges.iter().any(|edge| is_reached[edge.from]) {
                    is_reached[index] = true;
                    steps.push(node.step.op());
                    topics.extend(node.writes().map(String::as_str).filter(|written| !topics.contains(written)));
                }
            }
        }
    }
    steps
}

/// The operators from the topic's writer back to the sources, with those that the optimizer added.
fn steps_into<'a>(plan: &'a Plan, topic: &String) -> Vec<&'a Op> {
    let mut steps = Vec::new();
    for nodes in plan.sub_topologies.iter().map(|part| &part.nodes) {
        let mut leads_there: Vec<bool> = nodes.iter().map(|node| node.writes() == Some(topic)).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            if leads_there[index] {
                node.edges.iter().for_each(|edge| leads_there[edge.from] = true);
                steps.push(node.step.op());
            }
        }
    }
    steps
}
