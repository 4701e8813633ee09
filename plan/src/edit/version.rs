//! The two sides of an edit.

use std::collections::BTreeMap;
use std::ops::Deref;

use rillway_record::Partitioner;

use super::basis::{Basis, FedBy, RowOption, Rows};
use super::comparison::owner;
use crate::describe::Plan;
use crate::layout::{Layout, StoreLayout};

/// The running version, and the one that is to follow it.
#[derive(Clone, Copy)]
pub(super) struct Edit<'a> {
    pub old: &'a Version<'a>,
    pub new: &'a Version<'a>,
    /// The stores that the user gives up, so that their rows are not moved.
    pub discard: &'a [String],
}

/// A plan with the basis of each store. It dereferences to its layout.
pub(super) struct Version<'a> {
    pub plan: &'a Plan,
    bases: BTreeMap<&'a str, Basis>,
}

impl<'a> Version<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let names = plan.layout().stores.iter().map(|store| store.name.as_str());
        Self { plan, bases: names.map(|name| (name, Basis::of(plan, name))).collect() }
    }

    /// The basis of a store that this version has.
    pub fn basis(&self, store: &str) -> &Basis {
        &self.bases[store]
    }
}

impl Deref for Version<'_> {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        self.plan.layout()
    }
}

impl<'a> Edit<'a> {
    /// The running version's store that has this store's rows. For a join's new copy of a table that is the table's own.
    pub fn origin(self, store: &str) -> Option<&'a StoreLayout> {
        let running = self.old.plan.layout();
        running.store(store).or_else(|| {
            let table = self.table_copied_by(store)?;
            // Only one task of a shadow can read a changelog's partition.
            let readers = self.new.stores.iter().filter(|it| self.table_copied_by(&it.name) == Some(table)).count();
            running.store(table).filter(|_| readers == 1 && !self.moves(table))
        })
    }

    /// The table whose stored rows, as they are, are those of a copy that the running version does not have.
    fn table_copied_by(self, store: &str) -> Option<&'a String> {
        let (copy, basis) = (self.new.store(store).filter(|_| self.old.store(store).is_none())?, self.new.basis(store));
        let is_plain = basis.fed_by == FedBy::Copy && basis.table_steps.is_empty() && basis.buffers.is_empty();
        let name = basis.tables.first().filter(|_| is_plain && basis.tables.len() == 1)?;
        let (table, before) = (self.old.store(name)?, self.old.basis(name));
        // A copy has no timers, and hears of an expiry from its table.
        let expires = before.options.iter().any(|it| matches!(it, RowOption::Ttl(_) | RowOption::MaxEntries(_)));
        let is_alike = (&table.kind, &table.key_format) == (&copy.kind, &copy.key_format);
        (matches!(before.rows, Some(Rows::LastValues)) && is_alike && !expires).then_some(name)
    }

    pub fn gains_changelog(self, store: &str) -> bool {
        self.old.store(store).is_some_and(|old| old.source_topic.is_some())
            && self.new.store(store).is_some_and(|new| new.changelog.is_some())
    }

    /// Whether a store's rows belong in other partitions or another changelog, and can be copied there by their keys.
    pub fn moves(self, store: &str) -> bool {
        let (Some(old), Some(new)) = (self.origin(store), self.new.store(store)) else { return false };
        let (Some(from), Some(to)) = (&old.changelog, &new.changelog) else { return false };
        let size = |layout: &Layout, topic| layout.topic(topic).map(|topic| topic.partitions);
        let is_placed = old.partitions > 0 && new.partitions > 0 && self.new.basis(store).fed_by != FedBy::Transit;
        // A plan that names a partitioner for the first time has only found out where the rows lie.
        let leaves_partitioner =
            ![Partitioner::Murmur2, self.new.partitioner_beside(new)].contains(&self.old.partitioner_beside(old));
        is_placed
            && !self.discard.iter().any(|name| name == owner(store) || name == owner(&old.name))
            && !self.old.plan.is_stand_in()
            && self.old.settings.internal_prefix() == self.new.settings.internal_prefix()
            && (from != to
                || old.partitions != new.partitions
                || size(self.old, from) != size(self.new, to)
                || leaves_partitioner)
    }

    pub fn is_retimed(self, topic: &str) -> bool {
        self.old.reads(topic)
            && self.new.reads(topic)
            && self.old.timestamps.get(topic) != self.new.timestamps.get(topic)
    }
}
