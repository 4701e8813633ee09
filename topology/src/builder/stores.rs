use rillway_plan::{Mistake, Shape, StoreDef, StoreId, StoreOptions, edit};

use super::Builder;

impl Builder {
    pub(super) fn add_store(&mut self, options: &StoreOptions, shape: Shape) -> Result<StoreId, Mistake> {
        options.check(shape)?;
        if self.graph.stores.iter().any(|store| *store.name() == options.name) {
            return Err(Mistake::new(format_args!("another store is already named `{}`", options.name)));
        }
        self.graph.stores.push(StoreDef { span: self.span.clone(), ..StoreDef::new(options.clone(), shape) });
        Ok(StoreId(self.graph.stores.len() - 1))
    }

    /// A further store of the operator that has `main`. The dot keeps it apart from users' names.
    pub(super) fn add_side_store(&mut self, main: StoreId, part: &str) -> StoreId {
        let mut side = StoreDef { shape: Shape::Buffer, ..self.graph.stores[main.0].clone() };
        side.options.name += &format!(".{part}");
        self.graph.stores.push(side);
        StoreId(self.graph.stores.len() - 1)
    }

    /// Makes a number that the user declares part of what a store depends on, as its closures cannot be compared.
    pub fn declare_revision(&mut self, name: &str, revision: u32) {
        let own = self.graph.stores.iter_mut().filter(|store| edit::owner(store.name()) == name);
        own.for_each(|store| store.revision = Some(revision));
    }

    /// Options for a join that the user has not named, after what it joins.
    pub fn implied_store(&mut self, after: &str) -> StoreOptions {
        let after = &after[..after.floor_char_boundary(90)];
        self.implied_names.push(after.into());
        let name = match self.implied_names.iter().filter(|name| *name == after).count() {
            1 => after.to_owned(),
            number => format!("{after}-{number}"),
        };
        StoreOptions { implied: true, ..StoreOptions::named(name) }
    }
}
