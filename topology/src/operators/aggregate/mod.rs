//! `count`, `reduce`, `aggregate` and `cogroup`: a [`Fold`] over each key, or each key and window.

mod combine;
mod fold;
mod hopping;
mod multisets;
mod plain;
mod session;
mod sliding;
mod windows;

use rillway_expr::Variable;

use self::combine::Combine;
pub(crate) use self::combine::deal_partials;
pub use self::fold::Fold;
use self::hopping::HoppingAggregate;
pub(super) use self::multisets::release_multisets;
use self::plain::Aggregate;
use self::session::SessionAggregate;
use self::sliding::SlidingAggregate;
use self::windows::WindowStore;
pub use self::windows::{WindowShape, Windows};
use super::merge::alike;
use super::table::Rows;
use crate::Mistake;
use crate::graph::{
    Builder, Combining, Defines, Grouped, Shape, Step, StoreId, StoreOptions, Stream, Table, Term, Uses, Work,
};
use crate::upgrade::FedBy;

/// All that an aggregation's step is made from.
#[derive(Clone)]
pub(crate) struct Aggregating {
    fold: Fold,
    options: StoreOptions,
    inputs: usize,
    from_table: bool,
    held: Option<WindowStore>,
}

impl Aggregating {
    fn detail(&self) -> String {
        let over = self.held.map_or_else(String::new, |held| format!(" in {}", held.windows));
        format!("{}{over}", self.fold.meaning)
    }

    fn shape(&self) -> Shape {
        match self.held {
            Some(held) => Shape::Windows { kind: held.windows.kind(), retention: held.retention },
            None => Shape::KeyValue(Rows::of(&self.options).table),
        }
    }

    fn step(&self, store: StoreId) -> Step {
        let (fold, from_table, name, detail) = (self.fold.clone(), self.from_table, &self.options.name, self.detail());
        let may_combine =
            fold.order_free && fold.merge.is_some() && self.inputs == 1 && !from_table && !fold.uses().origin;
        let mut of_partials = None;
        let mut step = match self.held {
            None => {
                let rows = Rows::of(&self.options).of_states(fold.with_multisets().cloned());
                let operator = |fold, of_partials| Aggregate { fold, rows: rows.clone(), from_table, of_partials };
                if may_combine && !rows.table.evicts() {
                    of_partials = Some(Step::new("", "", operator(fold.clone(), true)));
                }
                let keeps_empty_groups = from_table && fold.finish.is_none();
                let step = Step { keeps_empty_groups, ..Step::new("aggregate", detail, operator(fold, false)) };
                // A group that a row only passes through keeps its empty total, so no update may be skipped.
                let step =
                    Step { one_to_one: true, reads_old_rows: from_table, needs_every_update: from_table, ..step };
                rows.step(step, store, name)
            }
            Some(held @ WindowStore { windows, .. }) => {
                let step = match windows.shape {
                    WindowShape::Hopping { size, advance } => {
                        let operator = |fold, of_partials| HoppingAggregate { fold, held, size, advance, of_partials };
                        of_partials = may_combine.then(|| Step::new("", "", operator(fold.clone(), true)));
                        Step::new("aggregate", detail, operator(fold, false))
                    }
                    WindowShape::Sliding { difference } => {
                        Step::new("aggregate", detail, SlidingAggregate { fold, held, difference })
                    }
                    WindowShape::Session { gap } => {
                        Step::new("aggregate", detail, SessionAggregate { fold, held, gap })
                    }
                };
                let step = Step { reaches_back: windows.reach(), closes_within: Some(windows.closes_within()), ..step };
                let step = Step { fires_after: windows.closing_delay(), grace: Some(windows.grace), ..step };
                let holds_back = windows.finals_only.then(|| windows.span());
                Step { timed: true, holds_back, collapses: !windows.finals_only, ..step.keeping(store, name) }
            }
        };
        let windows = self.held.map(|held| held.windows);
        step.needs_order |= !self.fold.order_free;
        step.hints.uses = self.fold.uses();
        step.defines = defines(&self.fold, windows);
        step.hints.combining = of_partials.map(|Step { make, .. }| {
            let before = Step::new("combine", &step.detail, Combine::new(self.fold.clone(), windows, name));
            let after = Step { make, hints: Default::default(), ..step.clone() };
            Combining { before, after, can_fail: self.fold.merge_can_fail() }.into()
        });
        step
    }
}

impl Builder {
    /// With several inputs it is a cogroup, and `fold` has an `add` for each.
    pub fn aggregate(
        &mut self,
        inputs: &[Grouped],
        fold: Fold,
        windows: Option<Windows>,
        options: StoreOptions,
    ) -> Result<Table, Mistake> {
        let streams: Vec<Stream> = inputs.iter().map(|input| input.records).collect();
        let first = alike(&streams)?;
        let from_table = inputs.iter().any(|input| input.from_table);
        let refusal = match windows {
            _ if fold.add.len() != inputs.len() => Some("each input needs its own `add`"),
            _ if from_table && inputs.len() > 1 => Some("only grouped streams can be cogrouped"),
            Some(_) if from_table => Some(
                "a grouped table cannot be windowed, as its rows change; window the records that it is made of, \
                 or, if it has windows itself, give them `emit: final` and then use `to_stream`",
            ),
            Some(_) if first.window.is_some() => Some("the keys are windowed already; group by a plain key first"),
            Some(Windows { shape: WindowShape::Session { .. }, .. }) if fold.merge.is_none() => {
                Some("session windows need `merge`")
            }
            None if from_table && fold.subtract.is_none() => {
                Some("a grouped table needs `subtract`, to take a row's old value out")
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |refusal| Err(Mistake::new(refusal)))?;

        let keys = inputs.iter().map(|input| input.by.as_str()).collect::<Vec<_>>().join(", ");
        let held =
            windows.map(|it| WindowStore::new(it, options.retention, inputs.len(), it.finals_only)).transpose()?;
        let (windows, name, finish) = (held.map(|held| held.windows), options.name.clone(), fold.finish.clone());
        let made = Aggregating { fold, options, inputs: inputs.len(), from_table, held };
        let store = self.add_store(&made.options, made.shape(), format!("{} by {keys}", made.detail()))?;
        self.note_fold(store, &made.fold, windows, from_table);
        let finals = windows.filter(|windows| windows.finals_only);
        let def = &mut self.graph.stores[store.0];
        (def.present, def.finals, def.settles) = (finish.clone(), finals, held.is_some());
        if from_table {
            self.note_expiry(first, &name);
        } else if made.fold.adds_up {
            self.note_updates(&streams, &name);
        }
        if finals.is_some_and(|windows| !windows.grace.is_stated) {
            self.note_no_grace(&name, "final results");
        }

        let like = Stream { window: windows.map(Windows::kind).or(first.window), ..first };
        let changes = self.add_step(made.step(store), streams.iter().map(|stream| stream.edge()).collect(), like);
        let provenance = self.provenance(changes);
        provenance.is_final = finals.is_some();
        // An earlier table's expiry has been pointed out here, and need not be again.
        provenance.expires_in = provenance.expires_in.filter(|id| *id == store);
        if let Some(held) = held {
            provenance.settles_after = Some(held.settles_after());
            self.windowed.insert(changes.node, made);
        }
        let table = Table { windows, ..Table::of(changes) };
        Ok(finish.map_or(table, |finish| self.map_table_values(table, finish)))
    }

    /// Remakes the aggregations that `table` comes from, now that a result waits for their windows
    /// to close. Gives how long after their ends the windows then settle.
    pub(super) fn await_windows(&mut self, table: Table) -> Result<i64, Mistake> {
        let (mut open, mut seen) = (vec![table.changes.node], vec![false; self.graph.nodes.len()]);
        let mut settles_after = 0;
        while let Some(node) = open.pop() {
            let Some(mut made) = self.windowed.get(&node).cloned() else {
                let parents = self.graph.nodes[node].edges.iter().map(|edge| edge.from);
                open.extend(parents.filter(|parent| !std::mem::replace(&mut seen[*parent], true)));
                continue;
            };
            let before = made.held.expect("it is windowed").windows;
            let held = WindowStore::new(before, made.options.retention, made.inputs, true)?;
            made.held = Some(held);
            let Work::Step(step) = &mut self.graph.nodes[node].work else { unreachable!("it is an aggregation") };
            let store = step.stores[0];
            *step = Step { keyed: step.keyed.take(), ..made.step(store) };
            self.graph.stores[store.0].shape = made.shape();
            self.basis(store).set_grace(held.windows.grace);
            if held.windows != before {
                self.note_no_grace(&made.options.name, "suppressed results");
            }
            settles_after = settles_after.max(held.settles_after());
            self.windowed.insert(node, made);
        }
        Ok(settles_after)
    }

    fn note_fold(&mut self, store: StoreId, fold: &Fold, windows: Option<Windows>, from_table: bool) {
        let basis = self.basis(store);
        // The state of `fields` is a list that only those very fields can read.
        let state = if fold.finish.is_some() { format!("`{}`", fold.meaning) } else { "an aggregate".into() };
        basis.holds = match windows {
            Some(windows) if windows.finals_only => format!("{state} in {windows}, to emit when they close"),
            Some(windows) => format!("{state} in {windows}"),
            None if from_table => format!("{state} of a table"),
            None => state,
        };
        let merges = matches!(windows, Some(Windows { shape: WindowShape::Session { .. }, .. }));
        let subtract = fold.subtract.as_ref().filter(|_| from_table).map(|func| format!(", subtract {func}"));
        let merge = fold.merge.as_ref().filter(|_| merges).map(|func| format!(", merge {func}"));
        basis.fold = [fold.meaning.clone()].into_iter().chain(subtract).chain(merge).collect();
        windows.iter().for_each(|windows| basis.set_grace(windows.grace));
        basis.fed_by = if from_table { FedBy::Differences } else { FedBy::Records };
    }
}

fn defines(fold: &Fold, windows: Option<Windows>) -> Defines {
    let key = windows.map(|windows| Term::new(format!("key in {windows}"), Uses::only(Variable::Key)));
    Defines { key, ..Defines::value(Term::new(fold.meaning.as_str(), fold.uses())) }
}
