//! Findings about where records stop on their way through the nodes.

use rillway_plan::{Layout, NodeKind, SourceKind, Start, TopicRole};
use rillway_proto::admin::TaskState;
use rillway_proto::admin::diagnosis::{AppLive, Cause, Fate, Finding, Health, NodeLive, NodeRole};

use super::words::{self, counted};
use super::{finding, waiting};
use crate::cluster::Millis;

/// A node or an input is quiet after this long, which is also as far as rates look back.
const QUIET: Millis = 5_000;
/// Lost records count against an application's health for this long.
const RECENT: Millis = 5 * 60_000;

pub fn findings(live: &AppLive, layout: &Layout) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in &live.nodes {
        let silent_for = node.silent_since.map_or(0, |since| live.at - since);
        let dropped = node.since_output.dropped.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
        let drops_all =
            dropped > 0 && dropped >= node.since_output.received && (node.total.emitted == 0 || silent_for >= QUIET);
        let culprit = node.since_output.dropped.iter().max_by_key(|(_, count)| **count).filter(|_| drops_all);
        let mut own: Vec<_> = node
            .total
            .dropped
            .keys()
            .filter_map(|reason| drops(live, node, reason, culprit.is_some_and(|(most, _)| most == reason)))
            .collect();
        let is_quiet = node.last_output_at.is_none_or(|at| live.at - at >= QUIET);
        if let Some(waits) = is_quiet.then(|| waiting::finding_for(live, layout, node)).flatten() {
            own.push(waits);
        } else if !drops_all && silent_for >= QUIET + layout.settings.commit_interval.as_millis() as Millis {
            // A cache may keep results until the next commit.
            own.extend(nothing_emitted(live, layout, node));
        }
        own.extend(no_input(live, layout, node));
        findings.extend(own.into_iter().map(|finding| Finding { node: Some(node.id), ..finding }));
    }
    // These are only notes, since a field may be optional and a match rare.
    let note = |cause, message: &String, advice| finding(cause, Health::Healthy, message.clone(), Some(advice));
    let spelling = "A missing field is NULL. Compare its name with a record from `rillway consume`.";
    findings.extend(live.missing_fields.iter().map(|message| note(Cause::MissingField, message, spelling)));
    let rekeying = "If the keys differ in form, give one side the other's with `select_key` or `foreign_key`.";
    findings.extend(live.unmatched_joins.iter().map(|message| note(Cause::JoinMisses, message, rekeying)));
    findings
}

/// The finding about a node's drops for one reason. `blocks` says that the node passes nothing on, and mostly for this
/// reason.
fn drops(live: &AppLive, node: &NodeLive, reason: &str, blocks: bool) -> Option<Finding> {
    let (cause, why, advice) = match reason {
        // That is what a filter is for.
        "filtered" if !blocks => return None,
        "filtered" => (
            Cause::AllFiltered,
            "filtered out",
            Some(
                "Try its condition on a record from `rillway consume`. A missing field is NULL, which no comparison matches.",
            ),
        ),
        "join_miss" => (
            Cause::JoinMisses,
            "found no row in the table for",
            Some(
                "Check that both sides spell keys alike, and that rows come before the records that need them. `type: left` keeps such records.",
            ),
        ),
        "late" => (
            Cause::LateDrops,
            "dropped, as too late,",
            Some(
                "Give it a longer `grace`, or keep late records with `late_topic`. One timestamp far ahead makes all after it late.",
            ),
        ),
        "failed" => (Cause::BadRecords, "failed on", None),
        "null_key" => (
            Cause::Dropped,
            "dropped, for having no key,",
            Some("Check the expression or the producer that gives the key."),
        ),
        "null_value" => (Cause::Dropped, "dropped, for having no value,", None),
        "no_branch" => (Cause::Dropped, "found no branch for", Some("A last branch without `when` takes the rest.")),
        // That is what `deduplicate` is for.
        "duplicate" if !blocks => return None,
        "duplicate" => {
            (Cause::AllFiltered, "dropped, as duplicates,", Some("Check that its `by` tells records apart."))
        }
        "superseded" => return None,
        _ => (Cause::Dropped, "dropped", None),
    };
    let (name, counts) = (&node.name, if blocks { &node.since_output } else { &node.total });
    // A record is dropped once for each hopping window that it is late for.
    let count = counts.dropped.get(reason)?.min(&counts.received);
    let share = match counts.received {
        1 => "the only record".into(),
        all if *count == all => format!("all {all} records"),
        all => format!("{count} of {all} records"),
    };
    let last_at = node.last_dropped_at.get(reason);
    let when = match (blocks, node.last_output_at, last_at) {
        (true, Some(at), _) => format!(" since its last output, {} ago", words::span(live.at - at)),
        (true, ..) => ", and has passed nothing on".into(),
        (false, _, Some(at)) => format!(", the last {} ago", words::span(live.at - at)),
        (false, _, None) => String::new(),
    };
    let mut message = format!("`{name}` {why} {share}{when}.");
    let latest = live.errors.iter().find(|error| error.node == *name && error.fate != Fate::Stopped);
    if let Some(error) = latest.filter(|_| cause == Cause::BadRecords) {
        let place = error.place.as_ref().map_or_else(String::new, |place| format!(", at {place}"));
        message += &format!(" The latest{place}: {}.", error.cause);
    }
    let is_recent = last_at.is_some_and(|at| live.at - at < RECENT);
    let health = match cause {
        Cause::AllFiltered => Health::Waiting,
        Cause::LateDrops | Cause::BadRecords if is_recent => Health::Degraded,
        _ if blocks && (is_recent || node.total.emitted == 0) => Health::Degraded,
        _ if blocks => Health::Waiting,
        _ => Health::Healthy,
    };
    Some(finding(cause, health, message, advice))
}

fn nothing_emitted(live: &AppLive, layout: &Layout, node: &NodeLive) -> Option<Finding> {
    live.edges.iter().find(|edge| edge.from == node.id)?;
    let (name, records) = (&node.name, counted(node.since_output.received, "record"));
    let planned = layout.sub_topologies.iter().flat_map(|part| &part.nodes).nth(node.id)?;
    Some(if planned.kind == NodeKind::Join {
        let advice = "Check that both sides have records, that they spell keys alike, and that their timestamps fit any `window`.";
        let message = format!("`{name}` found no partner for the last {records} that it got.");
        finding(Cause::JoinMisses, Health::Waiting, message, Some(advice))
    } else {
        finding(
            Cause::NothingEmitted,
            Health::Waiting,
            format!("`{name}` passed nothing on for the last {records} that it got."),
            None,
        )
    })
}

fn no_input(live: &AppLive, layout: &Layout, node: &NodeLive) -> Option<Finding> {
    let is_quiet = |node: &NodeLive| live.at - node.last_input_at.unwrap_or(live.watched_since) >= QUIET;
    let source = |node: &NodeLive| match layout.topic(node.reads.first()?)?.role {
        TopicRole::Input { kind, start, .. } => Some((kind, start)),
        _ => None,
    };
    let (kind, start) = source(node)?;
    let tasks = || live.tasks.iter().filter(|task| task.status.sub_topology == node.sub_topology);
    let inputs = || tasks().flat_map(|task| &task.inputs).filter(|input| node.reads.contains(&input.topic));
    // A task in trouble may not know of new records.
    if tasks().any(|task| task.status.state != TaskState::Running || task.status.trouble.is_some())
        || inputs().any(|input| input.lag != Some(0))
    {
        return None;
    }
    let is_empty = inputs().all(|input| input.offset.0 == 0);
    let has_streams = live.nodes.iter().filter_map(source).any(|(kind, _)| kind == SourceKind::Stream);
    // A table beside streams is there to be looked up, and may well never change.
    if !is_empty && (!is_quiet(node) || (kind != SourceKind::Stream && has_streams)) {
        return None;
    }
    let topics = words::names(&node.reads);
    let (message, advice) = if is_empty {
        (
            format!("There is no input: nothing was ever written to {topics}."),
            "Check the topic's name, and that its producer writes to these brokers.",
        )
    } else {
        let quiet_for = words::span(live.at - node.last_input_at.unwrap_or(live.watched_since));
        let advice = match start {
            Start::Latest | Start::At(_) if node.total.received == 0 => {
                "Its source's `start` leaves out the records that were there before."
            }
            _ => "Check the topic's producer. Records of a transaction are read only once it commits.",
        };
        (format!("There is no new input: all of {topics} is read, and nothing has come for {quiet_for}."), advice)
    };
    let others_flow = live.nodes.iter().any(|other| other.role == NodeRole::Input && !is_quiet(other));
    let health = if others_flow && live.rates.output > 0.0 { Health::Healthy } else { Health::Waiting };
    Some(finding(Cause::NoInput, health, message, Some(advice)))
}
