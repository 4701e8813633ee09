//! Judges each store by itself.

use std::fmt::Display;

use rillway_record::Text;

use super::basis::{Basis, FedBy, RowOption, Rows};
use super::comparison::{Finding, Verdict, list, owner};
use super::paths::{Difference, difference};
use super::types;
use super::version::{Edit, Version};
use crate::function::Function;
use crate::layout::{Layout, StoreLayout};

pub(super) struct Judged {
    pub finding: Finding,
    pub cautions: Vec<String>,
}

pub(super) fn judge(edit: Edit<'_>, new: &StoreLayout, keep: &[String]) -> Judged {
    let name = &new.name;
    let verdict = |verdict, reason, cautions| Judged { finding: Finding::new(name, verdict, reason), cautions };
    let Some(old) = edit.old.store(name) else {
        let Some(table) = edit.origin(name).filter(|_| edit.moves(name)) else { return added(edit, new) };
        let reason =
            format!("the rows of `{}` are copied to their places in {} partitions", table.name, new.partitions);
        return verdict(Verdict::Kept, reason, Vec::new());
    };
    if let Some(reason) = unreadable(edit, old, new).or_else(|| out_of_reach(edit, old, new)) {
        return verdict(Verdict::Incompatible, with_functions(edit, reason), Vec::new());
    }
    let mut cautions = cautions(edit, old, new);
    let reason = match doubt(edit, old, new).map(|doubt| with_functions(edit, doubt)) {
        Some(doubt) if keep.iter().any(|kept| kept == owner(name)) => format!("as asked, although {doubt}"),
        Some(doubt) => {
            let reason = format!("{doubt}; if its rows are right all the same, pass --keep {}", owner(name));
            return verdict(Verdict::Incompatible, reason, Vec::new());
        }
        None if edit.moves(name) => format!("its rows are moved to their places in {} partitions", new.partitions),
        None if edit.gains_changelog(name) => "it gains a changelog, which is first filled from its topic".into(),
        None if is_filled_otherwise(edit, name) => {
            format!("its rows stay as they are, and new ones are {}", new.meaning)
        }
        None => format!("it still holds {}", new.meaning),
    };
    if is_local(new) {
        cautions.push("has no changelog, so its rows last only where its task stays on its worker".into());
    }
    verdict(Verdict::Kept, reason, cautions.iter().map(|caution| format!("`{name}` {caution}")).collect())
}

pub(super) fn added(edit: Edit<'_>, new: &StoreLayout) -> Judged {
    let (basis, under_way) =
        (edit.new.basis(&new.name), Vec::from_iter(new.inputs.iter().filter(|it| edit.old.reads(it))));
    let (reason, caution) = match basis.fed_by {
        FedBy::Source => ("it is filled from its topic".into(), None),
        fed_by if fed_by.needs_all_rows() => (format!("it is filled with the rows of {}", list(&basis.tables)), None),
        _ if under_way.is_empty() => ("it starts empty".into(), None),
        _ => (
            "it starts empty, and its inputs go on from their offsets".into(),
            Some(format!("`{}` never sees what has already been read of {}", new.name, list(under_way))),
        ),
    };
    Judged { finding: Finding::new(&new.name, Verdict::New, reason), cautions: caution.into_iter().collect() }
}

pub(super) fn dropped(edit: Edit<'_>, old: &StoreLayout) -> Finding {
    let basis = edit.old.basis(&old.name);
    let is_successor = |new: &&StoreLayout| {
        let successor = edit.new.basis(&new.name);
        edit.old.store(&new.name).is_none()
            && (&successor.rows, &successor.fold, &successor.keys) == (&basis.rows, &basis.fold, &basis.keys)
    };
    let reason = match edit.new.stores.iter().find(is_successor) {
        _ if basis.fed_by == FedBy::Copy => "it is only a copy of a table, and no join needs it any more".into(),
        _ if basis.fed_by == FedBy::Transit => "it only holds records on their way, and is empty by then".into(),
        _ if old.sub_topology.is_none() => "it is only a copy of its topic".into(),
        Some(successor) => format!("state goes by its name, so `{}` would not get its rows", successor.name),
        None => "the new version has no store of this name".into(),
    };
    Finding::new(&old.name, Verdict::Dropped, reason)
}

/// The functions that both versions declare, but with other code or another address.
pub(super) fn changed_functions(edit: Edit<'_>) -> Vec<Text> {
    let [old, new] = [edit.old, edit.new].map(|it| it.plan.logical.graph.functions.iter().map(Function::declared));
    let old = Vec::from_iter(old);
    new.filter(|new| old.iter().any(|old| old.name == new.name && old != new)).map(|it| it.name).collect()
}

/// An expression reads the same before and after a change to a function, so the reason must name that.
fn with_functions(edit: Edit<'_>, reason: String) -> String {
    let words = reason.to_ascii_lowercase();
    let is_named = |name: &Text| words.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let named = changed_functions(edit).into_iter().filter(is_named);
    named.fold(reason, |reason, name| format!("{reason}, as the function `{name}` has changed"))
}

/// Why the rows cannot be read, whatever the user says.
fn unreadable(edit: Edit<'_>, old: &StoreLayout, new: &StoreLayout) -> Option<String> {
    let (before, after) = (edit.old.basis(&old.name), edit.new.basis(&new.name));
    Some(if let Some((from, to)) = before.rows.as_ref().zip(after.rows.as_ref()).filter(|(from, to)| from != to) {
        format!("it holds {}, and would hold {}", from.describe(&old.meaning), to.describe(&new.meaning))
    } else if old.kind != new.kind {
        format!("it is a {} store, and would be a {} store", old.kind, new.kind).replace('_', "-")
    } else if old.revision != new.revision {
        format!("its revision changes from {} to {}", old.revision, new.revision)
    } else if old.partitions != new.partitions && !edit.moves(&new.name) {
        format!("its keys are spread over {} partitions, and would be sought in {}", old.partitions, new.partitions)
    } else if old.key_format != new.key_format {
        format!("its keys are placed as {} keys, and would be sought as {} keys", old.key_format, new.key_format)
    } else if let Some(side) = before.unmatched.get(after.unmatched.len()) {
        format!("unmatched {side} records wait in it, which the new type of join would mishandle")
    } else if before.rows.is_some() && before.tables != after.tables {
        format!("it follows the rows of {}, and would follow those of {}", list(&before.tables), list(&after.tables))
    } else {
        return None;
    })
}

/// Why the rows would not get to the new version's tasks.
fn out_of_reach(edit: Edit<'_>, old: &StoreLayout, new: &StoreLayout) -> Option<String> {
    let tasks = |layout: &Layout, store: &StoreLayout| Some(layout.sub_topologies.get(store.sub_topology?)?.clone());
    let (before, after) = (tasks(edit.old, old)?, tasks(edit.new, new)?);
    Some(match (&old.changelog, &new.changelog) {
        _ if edit.moves(&new.name) => return None,
        (Some(from), Some(to)) if from != to => format!("its rows are in `{from}`, and would be sought in `{to}`"),
        (Some(_), Some(_)) if before.tasks != after.tasks => format!(
            "its changelog has {} partitions, and would serve {} tasks; \
             put a `repartition` step before the place where its stream meets one with more partitions",
            before.tasks, after.tasks
        ),
        (Some(_), None) => "its changelog would be deleted".into(),
        (None, Some(_)) if old.source_topic.is_none() => {
            "its rows are in no changelog, and cannot be put in one".into()
        }
        (None, None) if old.source_topic.is_some() => "it would no longer restore from its topic".into(),
        _ if is_local(new) && (old.in_memory || new.in_memory) => {
            "it is in memory and has no changelog, so it does not outlast its task".into()
        }
        _ if is_local(new) && before.inputs != after.inputs => {
            "it has no changelog, and is valid only beside the inputs that its task had".into()
        }
        _ => return None,
    })
}

fn is_local(store: &StoreLayout) -> bool {
    store.sub_topology.is_some() && store.changelog.is_none()
}

/// Whether the operator that writes it changes.
fn is_filled_otherwise(edit: Edit<'_>, store: &String) -> bool {
    fn writer<'a>(version: &Version<'a>, store: &String) -> Option<&'a crate::Op> {
        let graph = &version.plan.logical.graph;
        let mut steps = graph.steps().map(|(_, step)| step);
        steps.find(|step| step.stores.iter().any(|id| graph.stores[id.0].name() == store)).map(|step| step.op())
    }
    writer(edit.old, store) != writer(edit.new, store)
}

/// Why the rows may mean something else. Only the user can know that they do not.
fn doubt(edit: Edit<'_>, before: &StoreLayout, after: &StoreLayout) -> Option<String> {
    let (old, new) = (edit.old.basis(&before.name), edit.new.basis(&after.name));
    let retimed = before.inputs.intersection(&after.inputs).find(|topic| edit.is_retimed(topic));
    let is_short = |option: &RowOption| matches!(option, RowOption::Ttl(ttl) if *ttl < before.grace.min(after.grace));
    let is_limit = |option: &RowOption| matches!(option, RowOption::MaxEntries(_));
    Some(if old.rows.is_none() {
        format!("an earlier release filled it with {}, and it would get {}", before.meaning, after.meaning)
    } else if let Some(difference) = difference(&old.keys, &new.keys, |derivation| derivation) {
        match difference {
            Difference::Changed { from, to } => format!("its key changes from {from} to {to}"),
            Difference::Moved { from, to } => format!("its records come from {from}, and would come from {to}"),
        }
    } else if let Some((from, to)) = old.fold.as_ref().zip(new.fold.as_ref()).filter(|(from, to)| from != to) {
        format!("its accumulator changes from `{from}` to `{to}`")
    } else if old.table_steps != new.table_steps && new.fed_by.needs_all_rows() {
        let fate = if new.fed_by == FedBy::Differences { "be subtracted wrongly" } else { "stay as they are" };
        format!("the steps between {} and it change, so the rows so far would {fate}", list(&new.tables))
    } else if let Some(buffer) = crossed_buffer(old, new).filter(|_| new.fed_by.needs_all_rows()) {
        format!(
            "a step moves to the other side of `{buffer}`, so the changes that wait there would pass it twice or never"
        )
    } else if let Some(buffer) = new_wait_for_windows(edit, old, new) {
        format!("it has rows of windows that are still open, and `{buffer}` would not pass on their deletion")
    } else if let Some((from, to)) = reformatted(old, new) {
        format!("it was filled from {from}, and would get {to}")
    } else if let Some(change) = retyped(old, new) {
        format!("it would mix values of two types, as {change}")
    } else if let Some(column) = lacked_column(old, new) {
        format!("its rows were read without the column `{column}`, which would be NULL in them")
    } else if let Some(topic) = retimed.filter(|_| old.clocked && new.clocked) {
        format!("it goes by event time, and the `timestamp` of `{topic}` changes")
    } else if let Some(topic) = retimed.filter(|_| new.keys.iter().any(|path| path.derivation.reads_timestamp())) {
        format!("its keys are made from timestamps, and the `timestamp` of `{topic}` changes")
    } else if new.options.iter().any(is_limit) && !old.options.iter().any(is_limit) {
        "it has not noted in which order its rows were used, so `max_entries` would neither count nor evict them".into()
    } else if new.trusts_groups && old.options.iter().any(is_short) {
        "its short `ttl` has removed groups but not their records, which a record out of order would then miscount"
            .into()
    } else if edit.old.plan.is_stand_in() && after.grace > before.grace && new.grace.is_some_and(|it| it.is_stated) {
        let (from, to) = (before.grace, after.grace);
        format!(
            "its grace grows from {from} ms to {to} ms, and the release that runs it does not remember which windows \
             have closed, so one could start again; first run it unchanged on this release"
        )
    } else {
        return None;
    })
}

/// A buffer on the way from a table that has another place among the steps.
fn crossed_buffer<'a>(old: &'a Basis, new: &Basis) -> Option<&'a String> {
    old.buffers.keys().find(|name| new.buffers.get(*name).is_some_and(|place| *place != old.buffers[*name]))
}

/// A new `suppress` until windows close, on the way from a table. It drops deletions, as it takes it that nothing of an
/// open window has gone past it.
fn new_wait_for_windows<'a>(edit: Edit<'_>, old: &Basis, new: &'a Basis) -> Option<&'a String> {
    new.buffers.keys().filter(|name| !old.buffers.contains_key(*name)).find(|name| {
        edit.new.store(name).is_some() && edit.new.basis(name).rows == Some(Rows::Suppressed { until_closed: true })
    })
}

/// Other formulas may read other parts of a record, so only the formats of values are compared.
fn reformatted(old: &Basis, new: &Basis) -> Option<(String, String)> {
    match difference(&old.values, &new.values, |derivation| &derivation.reading.value)? {
        Difference::Changed { from: Some(from), to: Some(to) } => {
            Some((from.describe("values"), to.describe("values")))
        }
        _ => None,
    }
}

fn retyped(old: &Basis, new: &Basis) -> Option<String> {
    match difference(&old.values, &new.values, |derivation| derivation)? {
        Difference::Changed { from, to } => types::change(from, to, new.fields.as_ref()),
        Difference::Moved { .. } => None,
    }
}

/// A column that the stored rows do not have, where the store keeps a topic's rows, or joined ones, for later steps to read.
fn lacked_column(old: &Basis, new: &Basis) -> Option<String> {
    let is_declared = new.keys.iter().chain(&new.values).any(|path| path.derivation.is_declared());
    if let Some((stored, wanted)) = old.joined_fields().zip(new.joined_fields()).filter(|_| is_declared) {
        return wanted.into_iter().find(|field| !stored.contains(field));
    }
    let keeps_rows = match new.rows {
        Some(Rows::LastValues) => !new.fed_by.needs_all_rows(),
        Some(Rows::Streams { .. }) => true,
        _ => false,
    };
    new.values.iter().filter(|_| keeps_rows).find_map(|path| {
        let earlier = old.values.iter().find(|it| it.side == path.side && it.topics == path.topics)?;
        let stored = earlier.derivation.columns()?;
        path.derivation.columns()?.into_iter().find(|column| !stored.contains(column))
    })
}

fn cautions(edit: Edit<'_>, before: &StoreLayout, after: &StoreLayout) -> Vec<String> {
    let (old, new, mut cautions) = (edit.old.basis(&before.name), edit.new.basis(&after.name), Vec::new());
    let change =
        |from: &dyn Display, to: &dyn Display| format!("keeps what it made of {from}, and from now on gets {to}");
    match difference(&old.values, &new.values, |derivation| derivation) {
        Some(Difference::Changed { from, to }) => cautions.push(change(from, to)),
        Some(Difference::Moved { from, to }) => cautions.push(change(&from, &to)),
        None if old.table_steps != new.table_steps => {
            cautions.push(format!("shows the new steps after {} only in rows that change", list(&new.tables)));
        }
        None => {}
    }
    let (gone, added) = (list(before.inputs.difference(&after.inputs)), list(after.inputs.difference(&before.inputs)));
    if !gone.is_empty() {
        cautions.push(format!("keeps what it has from {gone}, which no longer feeds it"));
    }
    if !added.is_empty() && new.clocked {
        cautions.push(format!("keeps its clock, so earlier records of {added} may be late"));
    }
    if new.unmatched.len() > old.unmatched.len() {
        cautions.push("emits as unmatched only records that arrive from now on".into());
    }
    if after.grace > before.grace && new.grace.is_some() {
        cautions.push(format!("has a grace of {} ms from now on; windows that have closed stay closed", after.grace));
    }
    for option in new.options.iter().filter(|option| !old.options.contains(option)) {
        let when =
            if matches!(option, RowOption::Ttl(_)) { "too" } else { "only once they change, or after a rebuild" };
        cautions.push(format!("has {option} from now on; rows from before follow it {when}"));
    }
    cautions
}
