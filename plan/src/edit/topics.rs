//! Judges internal topics and inputs, once the stores are judged.

use super::comparison::{Finding, Verdict, list};
use super::filters::refiltered;
use super::version::Edit;
use crate::layout::{Layout, TopicLayout, TopicRole};
use crate::source::Start;

/// Each topic of either version that `is_wanted`, as it was and as it will be.
fn pairs<'a>(
    edit: Edit<'a>,
    is_wanted: fn(&Layout, &TopicLayout) -> bool,
) -> impl Iterator<Item = (&'a TopicLayout, Option<&'a TopicLayout>, bool)> {
    let find = move |layout: &'a Layout, name: &str| layout.topic(name).filter(|topic| is_wanted(layout, topic));
    let staying = edit.new.topics.iter().filter(move |topic| is_wanted(edit.new, topic));
    let leaving =
        edit.old.topics.iter().filter(move |it| is_wanted(edit.old, it) && find(edit.new, &it.name).is_none());
    staying.map(move |new| (new, find(edit.old, &new.name), true)).chain(leaving.map(|old| (old, Some(old), false)))
}

pub(super) fn internal(edit: Edit<'_>, stores: &[Finding]) -> Vec<Finding> {
    let is_kept = |name: &String| stores.iter().any(|store| store.name == *name && store.verdict == Verdict::Kept);
    let judge = |(topic, old, stays): (&TopicLayout, Option<&TopicLayout>, bool)| {
        let (verdict, reason) = match (&topic.role, old) {
            (TopicRole::Changelog { store }, _) if !stays => (Verdict::Dropped, format!("`{store}` no longer uses it")),
            (TopicRole::Changelog { store }, None) => (Verdict::New, format!("it holds the rows of `{store}`")),
            (TopicRole::Changelog { store }, _) if is_kept(store) => (Verdict::Kept, format!("`{store}` is kept")),
            (TopicRole::Changelog { store }, _) => (Verdict::Incompatible, format!("it is emptied with `{store}`")),
            (TopicRole::Progress, _) if !stays => (Verdict::Dropped, "no task waits for another any more".into()),
            (TopicRole::Progress, old) => {
                (old.map_or(Verdict::New, |_| Verdict::Kept), "tasks tell each other how far they have read".into())
            }
            _ if !stays => (Verdict::Dropped, "it is deleted once all its records are processed".into()),
            (TopicRole::Repartition { reason }, None) => (Verdict::New, reason.clone()),
            (_, Some(old)) if old.partitions != topic.partitions => (
                Verdict::Incompatible,
                format!("once all its records are processed, it is made anew with {} partitions", topic.partitions),
            ),
            _ => (Verdict::Kept, "the running version processes all its records first".into()),
        };
        Finding::new(&topic.name, verdict, reason)
    };
    pairs(edit, |_, topic| topic.role.is_internal()).map(judge).collect()
}

fn is_input(layout: &Layout, topic: &TopicLayout) -> bool {
    !topic.role.is_internal() && layout.reads(&topic.name)
}

fn start(topic: &TopicLayout) -> Start {
    if let TopicRole::Input { start, .. } = topic.role { start } else { Start::Earliest }
}

pub(super) fn inputs(edit: Edit<'_>, restarted: &[String], cautions: &mut Vec<String>) -> Vec<Finding> {
    let judge = |(topic, old, stays): (&TopicLayout, Option<&TopicLayout>, bool)| {
        let name = &topic.name;
        let from = match start(topic) {
            Start::Earliest => "its start".into(),
            Start::Latest => "its end".into(),
            Start::At(time) => format!("the time {time} ms"),
        };
        let (verdict, reason) = match old {
            _ if !stays => (Verdict::Dropped, "it is no longer read; the topic itself stays".into()),
            None if restarted.contains(name) => (Verdict::New, format!("it is read from {from}")),
            None => (Verdict::New, format!("it is read from {from}, unless an earlier version left offsets")),
            Some(_) if restarted.contains(name) => {
                cautions.push(format!("`{name}` is read again, so the output that follows from it is written again"));
                (Verdict::Incompatible, format!("it is read again from {from}, to fill a table"))
            }
            Some(old) => {
                if start(old) != start(topic) {
                    cautions.push(format!("`{name}` has offsets, so its new `start` has no effect until a `reset`"));
                }
                let grown = (topic.partitions > old.partitions)
                    .then(|| format!(", and now has {} partitions", topic.partitions));
                (Verdict::Kept, format!("it goes on from its offsets{}", grown.unwrap_or_default()))
            }
        };
        Finding::new(name, verdict, reason)
    };
    pairs(edit, is_input).map(judge).collect()
}

/// Cautions for the outputs that were a table's, which Rillway creates compacted, and no longer are.
pub(super) fn streams_into_tables(edit: Edit<'_>) -> impl Iterator<Item = String> {
    let is_tables = |topic: &TopicLayout| topic.role == TopicRole::Output && topic.options.is_compacted();
    let former = edit.new.topics.iter().filter(move |new| edit.old.topic(&new.name).is_some_and(is_tables));
    former.filter(move |new| new.role == TopicRole::Output && !is_tables(new)).map(|topic| {
        format!(
            "`{}` has held a table; if it is compacted, it keeps only each key's last record, \
             so write to another topic or set its `cleanup.policy` to `delete`",
            topic.name
        )
    })
}

/// Cautions for the topics and stores before which a table's filter changes.
pub(super) fn refiltered_tables(edit: Edit<'_>) -> impl Iterator<Item = String> {
    refiltered(&edit.old.plan.logical.graph, &edit.new.plan.logical.graph, false).into_iter().map(|name| {
        format!("the new filter before `{name}` judges each row when that next changes; --rebuild judges all at once")
    })
}

/// A time that was committed with an offset may lie far ahead of the records that now follow it,
/// which would all be late.
pub(super) fn with_stale_times(
    edit: Edit<'_>,
    stores: &[Finding],
    internal: &[Finding],
    restarted: &[String],
) -> Vec<String> {
    let is_disturbed = stores.iter().any(|store| store.verdict == Verdict::Incompatible)
        || !restarted.is_empty()
        || pairs(edit, is_input).any(|(topic, old, _)| old.is_none() || edit.is_retimed(&topic.name));
    let is_stale = |topic: &&TopicLayout| match topic.role {
        TopicRole::Repartition { .. } => {
            is_disturbed && internal.iter().any(|it| it.name == topic.name && it.verdict == Verdict::Kept)
        }
        TopicRole::Through if is_disturbed => edit.old.reads(&topic.name),
        _ => edit.is_retimed(&topic.name),
    };
    let stale = edit.new.topics.iter().filter(is_stale).map(|topic| &topic.name);
    stale.filter(|name| !restarted.contains(name)).cloned().collect()
}

pub(super) fn in_flight(edit: Edit<'_>) -> String {
    let is_between = |topic: &&TopicLayout| matches!(topic.role, TopicRole::Repartition { .. } | TopicRole::Through);
    let between = list(edit.old.topics.iter().filter(is_between).map(|topic| &topic.name));
    let drain = if between.is_empty() { between } else { format!(", processes all that is in {between},") };
    format!(
        "The running version stops reading its inputs{drain} and commits. \
         The new one goes on from that commit, so each record is processed by one version."
    )
}
