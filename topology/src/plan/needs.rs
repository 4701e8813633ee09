//! What each node must do for the sake of others, across repartition topics too.

use super::{Pace, PlannedNode, Reads};
use crate::graph::Carries;
use crate::layout::Settings;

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

pub(super) fn work_out(nodes: &mut [PlannedNode], pace: Pace, settings: &Settings) {
    let mut repartitioned = vec![false; nodes.len()];
    for index in 0..nodes.len() {
        let node = &mut nodes[index];
        node.waits_for_table = pace == Pace::Parallel
            && node.step.holds_back.is_some()
            && node.edges.iter().any(|edge| edge.carries == Carries::Lookup && repartitioned[edge.from]);
        let feeders = feeders(node);
        // Where the optimizer has spared a repartition, time still passes as if there were one.
        let is_spared = node.step.hints.keeps_key && !node.step.changes_key;
        let is_reader = is_spared || matches!(node.reads, Some(Reads::Repartition { .. }));
        repartitioned[index] = is_reader || feeders.iter().any(|feeder| repartitioned[*feeder]);
        // Records race each other if several tasks write a topic, or if a topic delays some of them.
        let races = if is_reader { nodes[feeders[0]].width > 1 } else { feeders.len() > 1 && repartitioned[index] };
        nodes[index].marked = pace == Pace::Parallel && (races || feeders.iter().any(|feeder| nodes[*feeder].marked));
    }

    let mut every_update_wanted = vec![false; nodes.len()];
    // Once `suppress` has sent a window, the aggregation before it must not change that window.
    let mut closing_awaited = vec![false; nodes.len()];
    for index in (0..nodes.len()).rev() {
        let node = &mut nodes[index];
        node.collapses &= !every_update_wanted[index];
        let passes_on = node.step.stores.is_empty();
        node.closes_in_silence = settings.close_after_silence.is_some()
            && node.step.closes_within.is_some()
            && (node.step.holds_back.is_some() || closing_awaited[index]);
        let awaits_closing = node.step.awaits_windows || (closing_awaited[index] && !node.closes_in_silence);
        let marks = node.marks_wanted || (node.marked && node.step.timed) || node.closes_in_silence;
        let old_rows = node.step.reads_old_rows || (node.old_rows_wanted && (passes_on || node.step.view.is_none()));
        let every_update = node.step.needs_every_update || (passes_on && every_update_wanted[index]);
        for feeder in feeders(node) {
            nodes[feeder].marks_wanted |= marks;
            nodes[feeder].old_rows_wanted |= old_rows;
            every_update_wanted[feeder] |= every_update;
            closing_awaited[feeder] |= awaits_closing;
        }
    }
}
