//! Spreads the loss of a store to the stores that would be wrong without its rows.

use std::collections::{BTreeMap, BTreeSet};

use super::basis::FedBy;
use super::comparison::{Finding, Verdict};
use super::stores::{Judged, added};
use super::version::Edit;
use crate::layout::StoreLayout;

/// Marks such stores in `judged`, which is in the new version's order. Gives the inputs to read from their start.
pub(super) fn spread(edit: Edit<'_>, judged: &mut [Judged]) -> Vec<String> {
    loop {
        let stores = || edit.new.stores.iter().zip(&*judged);
        let empty = stores().filter(|(_, judged)| judged.finding.verdict != Verdict::Kept);
        let empty: BTreeMap<&String, &StoreLayout> = empty.map(|(store, _)| (&store.name, store)).collect();
        let tables = empty.values().filter(|store| edit.new.basis(&store.name).fed_by == FedBy::Source);
        let restarted: BTreeSet<&String> = tables.flat_map(|store| &store.inputs).collect();

        let kept = stores().enumerate().filter(|(_, (_, judged))| judged.finding.verdict == Verdict::Kept);
        let lost = kept.filter_map(|(index, (store, _))| Some((index, loss(edit, store, &empty, &restarted)?)));
        let lost: Vec<_> = lost.collect();
        if lost.is_empty() {
            return restarted.into_iter().cloned().collect();
        }
        for (index, reason) in lost {
            let store = &edit.new.stores[index];
            judged[index] = match edit.old.store(&store.name) {
                Some(_) => {
                    Judged { finding: Finding::new(&store.name, Verdict::Incompatible, reason), cautions: vec![] }
                }
                None => added(edit, store),
            };
        }
    }
}

fn loss(
    edit: Edit<'_>,
    store: &StoreLayout,
    empty: &BTreeMap<&String, &StoreLayout>,
    restarted: &BTreeSet<&String>,
) -> Option<String> {
    let (name, old) = (&store.name, edit.origin(&store.name)?);
    let (basis, before) = (edit.new.basis(name), edit.old.basis(&old.name));
    let needs_it = |other: &&&StoreLayout| {
        let other = edit.new.basis(&other.name);
        other.fed_by.needs_all_rows() && other.tables.contains(name)
    };
    let is_lost = |buffer: &&String| empty.contains_key(buffer) || !basis.buffers.contains_key(*buffer);
    Some(if let Some(table) = basis.tables.iter().find(|table| empty.contains_key(table)) {
        format!("it follows the rows of `{table}`, which starts empty")
    } else if let Some(buffer) = before.buffers.keys().filter(|_| old.name == *name).find(is_lost) {
        format!("the changes that wait in `{buffer}` would never reach it")
    } else if let Some(other) = empty.values().find(needs_it) {
        let remedy = if basis.fed_by == FedBy::Source { "; discarded, it is read from its topic again" } else { "" };
        format!("`{}` starts empty, and is right only if it sees every row of `{name}` arrive{remedy}", other.name)
    } else {
        let topic = old.inputs.intersection(&store.inputs).find(|topic| restarted.contains(topic))?;
        format!("`{topic}` is read again to fill a table, so it would get those records twice")
    })
}
