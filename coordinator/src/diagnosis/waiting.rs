//! Finds the partition whose event time a node waits for.

use rillway_plan::{Layout, SourceKind, TopicRole};
use rillway_proto::admin::diagnosis::{AppLive, Cause, Finding, Health, InputFigures, NodeLive, TaskLive};
use rillway_record::time::{format_duration, format_timestamp};

use super::{finding, graph};

pub fn finding_for(live: &AppLive, layout: &Layout, node: &NodeLive) -> Option<Finding> {
    let holders =
        live.tasks.iter().filter_map(|task| Some((task, task.holding.iter().find(|held| held.node == node.id)?)));
    let (holder, held) = holders.min_by_key(|(_, held)| held.until)?;
    let (mut task, mut input) = (holder, deciding_input(live, layout, holder, node.id, held.follows_marks)?);
    // Repartition topics form no cycle, but the figures come from other processes.
    for _ in &layout.sub_topologies {
        let Some(upstream) = upstream_of(live, layout, input, held.follows_marks) else { break };
        (task, input) = upstream;
    }
    let time = input.event_time.map_or_else(
        || "which has had no record".into(),
        |time| format!("whose event time is {}", format_timestamp(time)),
    );
    let message = format!(
        "`{}` holds results until event time reaches {}. It waits for partition {} of `{}`, {time}.",
        node.name,
        format_timestamp(held.until),
        task.status.partition,
        input.topic,
    );
    let settings = &layout.settings;
    let advice = match (input.lag, settings.close_after_silence) {
        (Some(lag @ 1..), _) => format!("That partition has {lag} offsets still to read."),
        _ if held.follows_marks && !input.idle => format!(
            "That partition is quiet, and may yet get earlier records. Its time passes with the wall clock, for at \
             most `idle_after`, {}.",
            format_duration(settings.idle_after)
        ),
        (_, Some(wait)) => format!("A newer record closes windows, and so do {} without input.", format_duration(wait)),
        (_, None) => {
            "Only a newer record closes a window. `close_after_silence` closes them when all input has stopped.".into()
        }
    };
    Some(Finding {
        task: Some(holder.status.name.clone()),
        ..finding(Cause::WindowWaiting, Health::Waiting, message, Some(&advice))
    })
}

/// The input that sets a node's time: under marks the slowest that is not idle, and otherwise the newest.
fn deciding_input<'a>(
    live: &AppLive,
    layout: &Layout,
    task: &'a TaskLive,
    node: usize,
    follows_marks: bool,
) -> Option<&'a InputFigures> {
    let topics = graph::topics_reaching(live, node);
    let mut inputs: Vec<_> = task.inputs.iter().filter(|input| topics.contains(input.topic.as_str())).collect();
    let is_table = |input: &&InputFigures| {
        layout
            .topic(&input.topic)
            .is_some_and(|topic| matches!(topic.role, TopicRole::Input { kind: SourceKind::Table, .. }))
    };
    if !inputs.iter().all(is_table) {
        inputs.retain(|input| !is_table(input));
    }
    let slowest = inputs.iter().filter(|input| follows_marks && !input.idle).min_by_key(|input| input.event_time);
    slowest.or_else(|| inputs.iter().max_by_key(|input| input.event_time)).copied()
}

fn upstream_of<'a>(
    live: &'a AppLive,
    layout: &Layout,
    input: &InputFigures,
    follows_marks: bool,
) -> Option<(&'a TaskLive, &'a InputFigures)> {
    let (partition, writer) =
        (input.upstream?, live.nodes.iter().find(|node| node.writes.as_ref() == Some(&input.topic))?);
    let task = live
        .tasks
        .iter()
        .find(|task| (task.status.sub_topology, task.status.partition) == (writer.sub_topology, partition))?;
    Some((task, deciding_input(live, layout, task, writer.id, follows_marks)?))
}
