//! `count`, `reduce`, `aggregate` and `cogroup`: a [`Fold`] over each key, or each key and window.

mod combine;
mod fold;
mod hopping;
mod plain;
mod session;
mod sliding;
mod windows;

use rillway_expr::Variable;

use self::combine::Combine;
pub(crate) use self::combine::deal_partials;
pub use self::fold::Fold;
use self::hopping::HoppingAggregate;
use self::plain::Aggregate;
use self::session::SessionAggregate;
use self::sliding::SlidingAggregate;
use self::windows::WindowStore;
pub use self::windows::{WindowShape, Windows};
use super::merge::alike;
use super::table::Rows;
use crate::Mistake;
use crate::graph::{
    Builder, Combining, Defines, Grouped, Shape, Step, StoreId, StoreOptions, Stream, Table, Term, Uses,
};
use crate::upgrade::FedBy;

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
            Some(_) if from_table => Some("a grouped table cannot be windowed; use `to_stream` first"),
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
        let over = windows.map_or_else(String::new, |windows| format!(" in {windows}"));
        let (name, detail, finish) = (&options.name, format!("{}{over}", fold.meaning), fold.finish.clone());
        let meaning = format!("{detail} by {keys}");
        let (whole, mut of_partials) = (fold.clone(), None);
        let may_combine =
            fold.order_free && fold.merge.is_some() && inputs.len() == 1 && !from_table && !fold.uses().origin;
        let (store, mut step) = match windows {
            None => {
                let rows = Rows::of(&options);
                let store = self.add_store(&options, Shape::KeyValue(rows.0), meaning)?;
                if may_combine && !rows.0.evicts() {
                    of_partials = Some(Step::new("", "", Aggregate { fold: fold.of_partials(), rows, from_table }));
                }
                let step = Step::new("aggregate", detail, Aggregate { fold, rows, from_table });
                // A group that a row only passes through keeps its empty total, so no update may be skipped.
                let step =
                    Step { one_to_one: true, reads_old_rows: from_table, needs_every_update: from_table, ..step };
                (store, rows.step(step, store, name))
            }
            Some(windows) => {
                let held = WindowStore::new(windows, options.retention, inputs.len())?;
                let store = self.add_store(
                    &options,
                    Shape::Windows { kind: windows.kind(), retention: held.retention },
                    meaning,
                )?;
                let step = match windows.shape {
                    WindowShape::Hopping { size, advance } => {
                        let operator = |fold, of_partials| HoppingAggregate { fold, held, size, advance, of_partials };
                        of_partials = may_combine.then(|| Step::new("", "", operator(fold.of_partials(), true)));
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
                let step = Step { fires_after: windows.closing_delay(), ..step };
                let holds_back = windows.finals_only.then(|| windows.span());
                (store, Step { timed: true, holds_back, collapses: !windows.finals_only, ..step.keeping(store, name) })
            }
        };
        step.needs_order |= !whole.order_free;
        step.hints.uses = whole.uses();
        step.defines = defines(&whole, windows);
        self.note_fold(store, &whole, windows, from_table);
        step.hints.combining = of_partials.map(|Step { make, .. }| {
            let before = Step::new("combine", &step.detail, Combine::new(whole, windows, name));
            Combining { before, after: Step { make, hints: Default::default(), ..step.clone() } }.into()
        });
        let like = Stream { window: windows.map(Windows::kind).or(first.window), ..first };
        let table = Table {
            windows,
            ..Table::of(self.add_step(step, streams.iter().map(|stream| stream.edge()).collect(), like))
        };
        self.graph.stores[store.0].present = finish.clone();
        Ok(finish.map_or(table, |finish| self.map_table_values(table, finish)))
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
        basis.grace = windows.map_or(0, |windows| windows.grace);
        basis.fed_by = if from_table { FedBy::Differences } else { FedBy::Records };
    }
}

fn defines(fold: &Fold, windows: Option<Windows>) -> Defines {
    let key = windows.map(|windows| Term::new(format!("key in {windows}"), Uses::only(Variable::Key)));
    Defines { key, value: Some(Term::new(fold.meaning.as_str(), fold.uses())), sides: None }
}
