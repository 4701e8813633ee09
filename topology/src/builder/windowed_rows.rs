//! Aggregations of a table whose rows are windows: roll-ups into larger windows, and rankings within each window.

use rillway_expr::{Input, Variable};
use rillway_plan::{
    Aggregate, Fold, Formula, Grace, Graph, Mistake, Op, Pair, Step, StoreOptions, Transform, WindowShape, Windows,
    Work,
};

use super::{Builder, Grouped, Stream, Table};

impl Builder {
    /// What an aggregation of these records takes in.
    pub fn input_of(&self, grouped: &Grouped) -> Input {
        match grouped.table {
            None => Input::Stream,
            Some(table) if self.has_final_rows(table.changes.node) => Input::FinalRows,
            Some(_) => Input::Table,
        }
    }

    /// The step that makes a table, behind the maps and filters that `passes` accepts.
    fn maker(&self, mut node: usize, passes: impl Fn(&Transform) -> bool) -> Option<(usize, &Op)> {
        while self.graph.step(node)?.transform().is_some_and(&passes) {
            node = self.graph.nodes[node].edges[0].from;
        }
        Some((node, self.graph.step(node)?.op()))
    }

    fn has_final_rows(&self, node: usize) -> bool {
        match self.maker(node, |_| true) {
            Some((_, Op::Aggregate(Aggregate { windows: Some(kept), .. }))) => kept.windows.finals_only,
            Some((node, Op::Suppress(suppress))) if suppress.windows.is_some() => {
                matches!(self.maker(self.graph.nodes[node].edges[0].from, |_| true), Some((_, Op::Aggregate(_))))
            }
            _ => false,
        }
    }

    /// The windows of a table's rows, or else why its changes cannot be told by them.
    fn windows_of(&self, table: Table) -> Result<Windows, Mistake> {
        let unknown = || {
            Mistake::new(
                "a grouped table can be windowed only if an aggregation here has given it windows; \
                 window the records that it is made of",
            )
        };
        let keyed_alike = |node: usize| match self.graph.step(node).map(Step::op) {
            Some(Op::Resolve(_)) => vec![self.graph.nodes[node].edges[1].from],
            Some(Op::Table { .. } | Op::Suppress(_) | Op::JoinTables(_) | Op::ToTable { of_table: true, .. }) => {
                self.graph.feeders(node)
            }
            _ => Vec::new(),
        };
        let mut found = Vec::new();
        for node in Graph::reach([table.changes.node], keyed_alike) {
            let step = self.graph.step(node).ok_or_else(unknown)?;
            let options = step.table().map(|store| &self.graph.stores[store.0].options);
            match (step.op(), options.filter(|it| it.eviction().evicts() && !it.eviction().is_silent)) {
                (Op::Aggregate(Aggregate { windows: Some(kept), .. }), _) => found.push(kept.windows),
                _ if keyed_alike(node).is_empty() => return Err(unknown()),
                (_, Some(StoreOptions { name, .. })) => {
                    return Err(Mistake::new(format_args!(
                        "rows that expire in `{name}` would leave windows that have closed; give it `expiry: silent`"
                    )));
                }
                _ => {}
            }
        }
        let longest = found.iter().copied().max_by_key(|it| it.grace.awaited().millis);
        longest.filter(|longest| found.iter().all(|it| it.shape == longest.shape)).ok_or_else(unknown)
    }

    /// Whether each row stays in its group for good, so that only its last value matters.
    pub(super) fn rows_stay(&self, grouped: &Grouped) -> bool {
        let makes_a_row = |it: &Transform| matches!(it, Transform::Map(Formula::Results(_) | Formula::Object(_)));
        let maker = grouped.table.and_then(|table| self.maker(table.changes.node, makes_a_row));
        let is_by_key = |by: &Formula| by.uses().fields.is_some_and(|it| it.is_empty()) && !by.reads_timestamp();
        matches!(
            maker,
            Some((_, Op::Aggregate(Aggregate { fold: Fold::Count | Fold::Fields(_), of_table: false, .. })))
        ) && grouped.by.as_ref().is_none_or(is_by_key)
    }

    /// Gives the records to aggregate in `larger` windows, and those with the grace that the smaller ones call for.
    pub(super) fn roll_up(
        &mut self,
        grouped: &Grouped,
        table: Table,
        larger: Windows,
    ) -> Result<(Stream, Windows), Mistake> {
        let smaller = self.windows_of(table)?;
        larger.check()?;
        if !smaller.shape.divides(larger.shape) {
            return Err(Mistake::new(format_args!(
                "{} cannot be rolled up into {}: each of them must be tumbling, and lie wholly inside or outside each larger one",
                smaller.shape, larger.shape
            )));
        }
        let settles_after = self.provenance(table.changes).settles_after;
        let grace = match settles_after {
            _ if larger.grace.is_stated => larger.grace,
            Some(millis) if !self.has_final_rows(table.changes.node) => {
                if larger.finals_only {
                    self.await_windows(table, "final results")?;
                }
                Grace { millis, is_stated: false, least: smaller.grace.awaited().millis.min(millis) }
            }
            _ => Grace::new(None).awaited(),
        };
        Ok((self.group_windows(grouped, table), Windows { grace, ..larger }))
    }

    /// If each group has the rows of one window: the records to aggregate, and how long after one of them its group
    /// can still change.
    pub(super) fn group_by_window(&mut self, grouped: &Grouped, table: Table) -> Option<(Stream, i64)> {
        let windows = self.windows_of(table).ok().filter(|it| !matches!(it.shape, WindowShape::Session { .. }))?;
        let settles_after = self.provenance(table.changes).settles_after?;
        grouped.by.as_ref().filter(|by| names_window(by))?;
        Some((self.group_windows(grouped, table), windows.length() + settles_after))
    }

    /// Makes the grouping give each row a timestamp within its window, and a key without that.
    fn group_windows(&mut self, grouped: &Grouped, table: Table) -> Stream {
        if grouped.by.is_none() {
            let key = Formula::sql("key", &[Variable::Key, Variable::Window]);
            let step = Step::from(Op::GroupWindows(Pair::Of { key, value: Formula::variable(Variable::Value) }));
            return Stream { window: None, ..self.then(table.changes, step.in_place()) };
        }
        if let Work::Step(step) = &mut self.graph.nodes[grouped.records.node].work
            && let Op::GroupTable(pair) = step.op()
        {
            *step = step.doing(Op::GroupWindows(pair.clone()));
        }
        grouped.records
    }
}

/// Whether rows of different windows are sure to get different keys.
fn names_window(by: &Formula) -> bool {
    match by {
        Formula::Sql(expr) => expr.holds_window(),
        Formula::List(items) => items.iter().any(names_window),
        Formula::Object(fields) => fields.iter().any(|(_, field)| names_window(field)),
        _ => false,
    }
}
