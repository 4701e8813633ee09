//! `count`, `reduce`, `aggregate` and `cogroup`: a [`Fold`] over each key, or each key and window.

use rillway_expr::Aggregation;
use rillway_plan::{
    Aggregate, Fold, Formula, KeptWindows, Mistake, Op, Shape, StoreOptions, Transform, WindowShape, Windows, Work,
};

use super::streams::alike;
use super::{Builder, Grouped, Stream, Table};

fn shape(kept: KeptWindows) -> Shape {
    Shape::Windows { kind: kept.windows.kind(), retention: kept.retention }
}

impl Builder {
    /// With several inputs it is a cogroup, and `fold` has an `add` for each. Their repartition topics
    /// go by `names`, or else by their order.
    pub fn aggregate(
        &mut self,
        inputs: &[Grouped],
        names: &[&str],
        fold: Fold,
        windows: Option<Windows>,
        options: StoreOptions,
    ) -> Result<Table, Mistake> {
        let mut streams: Vec<Stream> = inputs.iter().map(|input| input.records).collect();
        let first = alike(&streams)?;
        let of_table = inputs.iter().any(|input| input.from_table);
        let refusal = match windows {
            _ if fold.inputs() != inputs.len() => Some("each input needs its own `add`"),
            _ if of_table && inputs.len() > 1 => Some("only grouped streams can be cogrouped"),
            Some(_) if first.window.is_some() && !of_table => {
                Some("the keys are windowed already; group by a plain key first")
            }
            Some(Windows { shape: WindowShape::Session { .. }, .. }) if !fold.can_merge() => {
                Some("session windows need `merge`")
            }
            _ if of_table && !fold.can_subtract() => {
                Some("a grouped table needs `subtract`, to take a row's old value out")
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |refusal| Err(Mistake::new(refusal)))?;

        let (mut windows, mut rows_stay, mut settles_after) = (windows, false, None);
        let keeps_values = fold.fields().is_some_and(Aggregation::has_multisets) && !options.eviction().evicts();
        match (inputs[0].table, &mut windows) {
            (Some(table), Some(larger)) => {
                (streams[0], *larger) = self.roll_up(&inputs[0], table, *larger)?;
                rows_stay = self.rows_stay(&inputs[0]);
            }
            (Some(table), None) if keeps_values && table.window().is_some() && inputs[0].by.is_some() => {
                match self.group_by_window(&inputs[0], table) {
                    Some((records, delay)) => (streams[0], settles_after) = (records, Some(delay)),
                    None if self.provenance(first).expires_in.is_some() => {}
                    None => self.note(format_args!(
                        "`{}` keeps values from every window for good; if each group is of one window, make \
                         `window.start` a part of its key, or give it a `window` or a `ttl`",
                        options.name
                    )),
                }
            }
            _ => {}
        }
        let kept =
            windows.map(|it| KeptWindows::new(it, options.retention, inputs.len(), it.finals_only)).transpose()?;
        let (windows, eviction) = (kept.map(|kept| kept.windows), options.eviction());
        let (by, results) = (inputs.iter().map(|input| input.by.clone()).collect(), fold.fields().cloned());
        let adds_up = fold.adds_up();
        let op = Op::Aggregate(Aggregate {
            fold,
            by,
            windows: kept,
            eviction,
            of_table,
            rows_stay,
            settles_after,
            of_partials: false,
        });
        let mut step = self.with_store(op, &options, kept.map_or(Shape::KeyValue(eviction), shape))?;
        step.keyed = step.keyed.take().map(|keyed| keyed.with_inputs(if names.len() > 1 { names } else { &[] }));
        let (store, finals) = (step.stores[0], windows.filter(|windows| windows.finals_only));
        if of_table {
            self.note_expiry(first, &options.name);
        } else if adds_up {
            self.note_updates(&streams, &options.name);
        }
        if finals.is_some_and(|windows| !windows.grace.is_stated) && !of_table {
            self.note_no_grace(&options.name, "final results");
        }

        let like = Stream { window: windows.map(Windows::kind).or(first.window), ..first };
        let changes = self.add_step(step, streams.iter().map(|stream| stream.edge()).collect(), like);
        let provenance = self.provenance(changes);
        provenance.is_final = finals.is_some();
        // An earlier table's expiry has been pointed out here, and need not be again.
        provenance.expires_in = provenance.expires_in.filter(|id| *id == store);
        provenance.settles_after = kept.map(|kept| kept.settles_after()).or(provenance.settles_after);
        let table = Table { windows, ..Table::of(changes) };
        Ok(results.map_or(table, |fields| self.transform(table, Transform::Map(Formula::Results(fields)))))
    }

    /// Remakes the aggregations that `table` comes from, now that a result waits for their windows
    /// to close. Gives how long after their ends the windows then settle.
    pub(super) fn await_windows(&mut self, table: Table, results: &str) -> Result<i64, Mistake> {
        let (mut open, mut seen) = (vec![table.changes.node], vec![false; self.graph.nodes.len()]);
        let mut settles_after = 0;
        while let Some(index) = open.pop() {
            let node = &mut self.graph.nodes[index];
            if let Work::Step(step) = &mut node.work
                && let Op::Aggregate(aggregate @ Aggregate { windows: Some(before), .. }) = &step.op().clone()
            {
                let store = &mut self.graph.stores[step.stores[0].0];
                let kept = KeptWindows::new(before.windows, store.options.retention, node.edges.len(), true)?;
                *step = step.doing(Op::Aggregate(Aggregate { windows: Some(kept), ..aggregate.clone() }));
                store.shape = shape(kept);
                if kept.windows != before.windows && !aggregate.of_table {
                    let name = store.name().clone();
                    self.note_no_grace(&name, results);
                }
                settles_after = settles_after.max(kept.settles_after());
                // A roll-up's default grace is that of its smaller windows.
                let smaller = self.graph.nodes[index].edges[0].from;
                open.extend((aggregate.of_table && !kept.windows.grace.is_stated).then_some(smaller));
            } else {
                let parents = node.edges.iter().map(|edge| edge.from);
                open.extend(parents.filter(|parent| !std::mem::replace(&mut seen[*parent], true)));
            }
        }
        Ok(settles_after)
    }
}
