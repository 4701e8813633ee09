//! `GROUP BY`, `WINDOW`, `HAVING` and `EMIT FINAL`.

use std::collections::BTreeSet;

use rillway_expr::{Aggregation, FailingConstants, Input};
use rillway_plan::{Fold, Formula, Mistake, Pair, StoreOptions, Windows};
use rillway_schema::Type;
use rillway_topology::builder::{Builder, Grouped};

use super::context::{Context, grace};
use super::projection::Projection;
use super::scope::{Named, Places, Role, Scope, columns_of, is_field};
use super::select::Selected;

use crate::flow::{Flow, formula, variables};
use crate::syntax::ast::{Emit, Expr, Query};
use crate::topics::key_column;
use crate::typing::{Checker, Typed, field, is_aggregate};

/// The resolved clauses of a query that has `GROUP BY`.
pub struct Grouping<'a> {
    pub query: &'a Query,
    pub scope: &'a Scope<'a>,
    pub by: &'a [Expr],
    pub having: Option<&'a Expr>,
    /// The items that are not the key.
    pub items: &'a [Selected],
    /// The rows have the group's key as theirs already.
    pub is_in_place: bool,
}

impl Grouping<'_> {
    /// Gives the table, the types of its key, and its value.
    pub fn lower(
        &self,
        cx: &Context<'_>,
        builder: &mut Builder,
        mut flow: Flow,
        mut places: Places,
    ) -> Result<(Flow, Vec<Type>, Projection), Mistake> {
        let aggregates = Expr::outermost(self.items.iter().map(|item| &item.expr).chain(self.having), is_aggregate);
        let mut read = BTreeSet::from_iter(aggregates.iter().copied().flat_map(columns_of));
        if read.iter().any(|index| places[*index].as_ref().is_ok_and(|typed| !is_field(typed))) {
            // Aggregates see a row when it has the group's key.
            read.extend(self.by.iter().flat_map(columns_of));
            flow = flow.map(builder, self.scope.gather(&mut places, &read)?);
        }
        let of_rows = Checker::new(&places, cx.recovers);
        let keys = self.by.iter().map(|key| of_rows.column(key)).collect::<Result<Vec<_>, _>>()?;
        let mut known = Vec::from_iter(
            self.by
                .iter()
                .zip(&keys)
                .zip(0..)
                .map(|((expr, (_, of)), at)| (expr.clone(), key_column(at, keys.len(), of))),
        );

        // An aggregate that is a column by itself has that column's name, so that most tables need no further step.
        let (of_table, mut fields) = (matches!(flow, Flow::Table(_)), Vec::new());
        // A count by itself is kept as a bare number, which is the cheapest state.
        let mut only_counts = false;
        for call in &aggregates {
            let (typed, item) = (
                of_rows.aggregate(call, cx.options.limits, of_table)?,
                self.items.iter().find(|item| item.expr == **call),
            );
            let name = item.map_or_else(|| format!("#{}", typed.text), |item| item.name.clone());
            only_counts = aggregates.len() == 1 && !of_table && typed.text == "count(*)";
            let place = if only_counts { "value".into() } else { field("value", &name) };
            let read = Typed::new(place, typed.of.expect("an aggregate has a type"));
            known.push(((*call).clone(), if only_counts { read.never_null() } else { of_rows.result_of(call, read) }));
            if fields.iter().all(|(taken, _)| *taken != name) {
                fields.push((name, typed.text));
            }
        }
        if fields.is_empty() {
            return Err(self.by[0].mistake("GROUP BY needs an aggregate in SELECT or HAVING, such as COUNT(*)"));
        }
        let place = |it: &Named| match (it.source, it.role) {
            (None, Role::WindowBound) => Ok(it.typed.clone()),
            _ => Err(format!("`{}` must be in GROUP BY, or within an aggregate such as LATEST_BY_OFFSET", it.name)),
        };
        let of_groups = Places::from_iter(self.scope.columns.iter().map(place));
        let of_groups = Checker::new(&of_groups, cx.recovers).knowing(&known);
        let (projection, having) =
            (Projection::new(&of_groups, self.items)?, self.having.map(|it| of_groups.condition(it)).transpose()?);

        let fields = Vec::from_iter(fields.iter().map(|(name, text)| (name.as_str(), text.as_str())));
        let input = if of_table { Input::LastingGroups } else { Input::Stream };
        let aggregation = Aggregation::compile_with(&fields, &variables(), input, FailingConstants::Refuse);
        let aggregation = aggregation.map_err(|(index, error)| aggregates[index].mistake(error.message))?;
        let fold = if only_counts { Fold::Count } else { Fold::Fields(aggregation) };
        let grouped = self.group(builder, flow, &keys)?;
        let store = StoreOptions {
            retention: self.query.window.as_ref().and_then(|it| it.it.retention),
            ..StoreOptions::named(cx.name)
        };
        let table = builder.aggregate(&[grouped], &[], fold, self.windows(), store);
        let mut flow =
            Flow::Table(table.map_err(|it| it.or_at(self.query.window.as_ref().map(|window| &window.span)))?);
        if let Some(having) = &having {
            flow = flow.filter(builder, having)?;
        }
        if having.is_some() || only_counts || !projection.is_of_fields(fields.iter().map(|(name, _)| *name)) {
            flow = flow.map(builder, Formula::Shown(projection.formula()?.into()));
        }
        Ok((flow, keys.into_iter().map(|(_, of)| of).collect(), projection))
    }

    /// A row is left out if its value is null, or any part of its group's key.
    fn group(&self, builder: &mut Builder, flow: Flow, keys: &[(Typed, Type)]) -> Result<Grouped, Mistake> {
        let texts = Vec::from_iter(keys.iter().map(|(typed, _)| typed.text.as_str()));
        let key = match texts[..] {
            [only] => formula(only)?,
            _ => formula(&format!("ksql_optional([ksql_required({})])", texts.join("), ksql_required(")))?,
        };
        Ok(match flow {
            Flow::Stream(stream) if self.is_in_place && texts.len() == 1 => {
                // Only windows would count a null value.
                let has_none = self.query.filter.is_some() || self.query.window.is_none();
                let rows = if has_none { stream } else { flow.filter(builder, "true")?.changes() };
                builder.group(rows, None)
            }
            Flow::Stream(stream) => builder.group(stream, Some(Formula::UnlessTombstone(key.into()))),
            Flow::Table(table) => builder.group_table(table, Some(Pair::Of { key, value: formula("value")? })),
        })
    }

    fn windows(&self) -> Option<Windows> {
        let window = self.query.window.as_ref()?;
        let finals_only = self.query.emit.as_ref().is_some_and(|emit| emit.it == Emit::Final);
        let windows = Windows { shape: window.it.shape, grace: grace(window.it.grace, 0), finals_only };
        Some(Windows { grace: grace(window.it.grace, windows.length()), ..windows })
    }
}
