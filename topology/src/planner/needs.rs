//! What each node must do for the sake of others, across repartition topics too.

use std::collections::BTreeSet;

use rillway_plan::{Carries, ExecutionMode, MAX_TIMESTAMP, PlannedNode, Reads, Settings, SourceKind};

use super::cycles::on_cycles;
use super::split::Cuts;

/// The nodes whose records or marks reach `node`.
fn feeders(node: &PlannedNode) -> Vec<usize> {
    match &node.reads {
        Some(Reads::Repartition { writer, .. }) => vec![*writer],
        _ => node
            .edges
            .iter()
            .filter(|edge| edge.carries != Carries::Lookup || node.waits_for_table)
            .map(|edge| edge.from)
            .collect(),
    }
}

/// Marks the nodes whose output must keep its sequence, and the readers that restore it.
fn find_order(nodes: &mut [PlannedNode], mode: ExecutionMode) {
    let cyclic = on_cycles(nodes, &Cuts::new());
    for index in (0..nodes.len()).rev() {
        let node = &mut nodes[index];
        let (sequenced, goes_first) = (node.sequenced, node.goes_first);
        let mut parents: Vec<_> = node.edges.iter().map(|edge| (edge.from, edge.carries == Carries::Lookup)).collect();
        match node.reads {
            Some(Reads::Repartition { writer, .. }) => {
                node.merges = mode == ExecutionMode::Parallel && sequenced && !cyclic.contains(&index);
                parents.push((writer, false));
            }
            Some(Reads::Topics { kind, .. }) => node.goes_first |= kind == SourceKind::Table,
            None => {}
        }
        for (parent, is_looked_up) in parents {
            nodes[parent].collapses &= !sequenced;
            nodes[parent].orders_output |= sequenced && mode == ExecutionMode::Parallel;
            nodes[parent].goes_first |= goes_first || is_looked_up;
        }
    }
}

/// For each node, whether it sends anything because time has passed, and shares its keys with other tasks.
/// On its own clock, it would do so at a place that depends on which keys its task has.
fn shares_time(nodes: &[PlannedNode]) -> Vec<bool> {
    let mut feeds_store = vec![false; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let heeds = feeds_store[index] || !node.step.stores.is_empty();
        feeders(node).into_iter().for_each(|feeder| feeds_store[feeder] |= heeds);
    }
    let shares = |(node, feeds_store): (&PlannedNode, bool)| {
        node.width > 1 && (node.step.closes_within.is_some() || (node.step.retracts_in_time && feeds_store))
    };
    nodes.iter().zip(feeds_store).map(shares).collect()
}

pub(super) fn work_out(nodes: &mut [PlannedNode], mode: ExecutionMode, settings: &Settings) {
    find_order(nodes, mode);
    let shares_time = shares_time(nodes);
    let mut repartitioned = vec![false; nodes.len()];
    // The one source node whose records alone reach each node.
    let mut only_source: Vec<Option<usize>> = Vec::new();
    for index in 0..nodes.len() {
        let node = &mut nodes[index];
        node.waits_for_table = mode == ExecutionMode::Parallel
            && node.step.holds_back.is_some()
            && node.edges.iter().any(|edge| edge.carries == Carries::Lookup && repartitioned[edge.from]);
        let feeders = feeders(node);
        // Where the optimizer has spared a repartition, time still passes as if there were one.
        let is_spared = node.step.keeps_key && !node.step.changes_key;
        let is_reader = is_spared || matches!(node.reads, Some(Reads::Repartition { .. }));
        repartitioned[index] = is_reader || feeders.iter().any(|feeder| repartitioned[*feeder]);
        let node = &nodes[index];
        only_source.push(match &node.reads {
            Some(Reads::Topics { topics, .. }) => (topics.len() <= 1).then_some(index),
            _ => only_source[feeders[0]].filter(|source| feeders.iter().all(|it| only_source[*it] == Some(*source))),
        });
        // Records race each other if several tasks write a topic, if a topic delays some of them, or if
        // they come from several topics, of which one may be loaded later.
        let races = if is_reader { nodes[feeders[0]].width > 1 } else { feeders.len() > 1 && repartitioned[index] };
        let has_peers = node.orders_output && shares_time[index];
        let inherits = feeders.iter().any(|feeder| nodes[*feeder].follows_marks);
        let follows_marks =
            mode == ExecutionMode::Parallel && (races || only_source[index].is_none() || has_peers || inherits);
        let held = |feeder: &PlannedNode| feeder.step.holds_back.map_or(0, |time| time + feeder.step.reaches_back + 1);
        let delay = feeders.iter().map(|feeder| nodes[*feeder].delay + held(&nodes[*feeder])).max();
        let disorder = feeders.iter().map(|feeder| nodes[*feeder].disorder + nodes[*feeder].step.disorders).max();
        nodes[index].disorder = disorder.unwrap_or(0).min(MAX_TIMESTAMP);
        (nodes[index].follows_marks, nodes[index].delay) = (follows_marks, delay.unwrap_or(0).min(MAX_TIMESTAMP));
    }

    let mut every_update_wanted = vec![false; nodes.len()];
    // Once `suppress` has sent a window, the aggregation before it must not change that window.
    let mut closing_awaited = vec![false; nodes.len()];
    for index in (0..nodes.len()).rev() {
        let node = &mut nodes[index];
        node.collapses &= !every_update_wanted[index];
        // A table with a `ttl` keeps no timer for a result, but each expiry is one.
        let expires_rows = node.step.keeps_table && node.step.closes_within.is_none();
        node.results_wait = node.step.holds_back.is_some() || closing_awaited[index] || expires_rows;
        let has_peers = mode == ExecutionMode::Parallel && shares_time[index];
        node.follows_peers = has_peers && node.results_wait && !node.follows_marks;
        node.ends_with_time |= has_peers && node.step.retracts_in_time;
        node.ticks = node.follows_marks && node.step.timed && node.results_wait && node.orders_output;
        let passes_on = node.step.stores.is_empty();
        node.closes_in_silence = settings.close_after_silence.is_some()
            && node.step.closes_within.is_some()
            && (node.step.holds_back.is_some() || closing_awaited[index]);
        let awaits_closing = node.step.awaits_windows || (closing_awaited[index] && !node.closes_in_silence);
        let marks = node.marks_wanted
            || (node.follows_marks && node.step.timed)
            || node.closes_in_silence
            || node.follows_peers;
        let old_rows = node.step.reads_old_rows || (node.old_rows_wanted && !node.step.keeps_table);
        let every_update = node.step.needs_every_update || (passes_on && every_update_wanted[index]);
        let ends_with_time = node.ends_with_time;
        for feeder in feeders(node) {
            nodes[feeder].ends_with_time |= ends_with_time;
            nodes[feeder].marks_wanted |= marks;
            nodes[feeder].old_rows_wanted |= old_rows;
            every_update_wanted[feeder] |= every_update;
            closing_awaited[feeder] |= awaits_closing;
        }
    }
}

/// The edges on which results of different steps' timers would meet within one task, where their order shows.
///
/// A task fires one step's due timers and then the next step's, so their order would depend on how far time
/// moves at once. Behind repartitions, they are merged by the times at which they were due.
pub(super) fn where_timers_meet(mut nodes: Vec<PlannedNode>, settings: &Settings) -> Cuts {
    work_out(&mut nodes, ExecutionMode::Parallel, settings);
    // For each node, the steps of its own task whose timers feed its output.
    let (mut timers, mut cuts) = (Vec::<BTreeSet<usize>>::new(), Cuts::new());
    for (index, node) in nodes.iter().enumerate() {
        let inputs = node.edges.iter().map(|edge| &timers[edge.from]).zip(0..).filter(|(steps, _)| !steps.is_empty());
        let mut own: BTreeSet<usize> = inputs.clone().flat_map(|(steps, _)| steps).copied().collect();
        if node.sequenced && inputs.clone().any(|(steps, _)| *steps != own) {
            cuts.extend(inputs.map(|(_, port)| (index, port)));
            own.clear();
        }
        own.extend(node.ticks.then_some(index));
        timers.push(own);
    }
    cuts
}
