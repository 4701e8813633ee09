//! Turns a query into steps: its joins, then `WHERE`, then either `GROUP BY` or the columns and `PARTITION BY`.

mod context;
mod grouping;
mod joins;
mod names;
mod projection;
mod pushdown;
mod scope;
mod select;

use std::collections::BTreeSet;

use rillway_plan::{Formula, Mistake, StoreOptions};
use rillway_schema::{Column, Type};

pub use self::context::Context;
use self::grouping::Grouping;
use self::joins::Joiner;
use self::projection::Projection;
use self::scope::{Role, Scope, columns_of};
use self::select::Selected;
use crate::definition::Shape;
use crate::flow::Flow;
use crate::syntax::ast::{Emit, Expr, Kind, Op, Query};
use crate::topics::Wiring;
use crate::typing::{Checker, is_aggregate, is_table_function};

fn check_clauses(query: &Query, scope: &Scope<'_>, is_transient: bool) -> Result<(), Mistake> {
    let (is_grouped, first) = (!query.group_by.is_empty(), scope.sources[0].1);
    let refusal = if let Some(limit) = query.limit.as_ref().filter(|_| !is_transient) {
        limit.mistake("LIMIT is for the queries of `rillway sql`, which end")
    } else if let Some(window) = query.window.as_ref().filter(|_| !is_grouped) {
        window.mistake("WINDOW needs GROUP BY")
    } else if let Some(window) = query.window.as_ref().filter(|_| first.kind == Kind::Table) {
        window.mistake("a table cannot be windowed, as its rows change")
    } else if let Some(having) = query.having.as_ref().filter(|_| !is_grouped) {
        having.mistake("HAVING needs GROUP BY; use WHERE")
    } else if let Some(emit) = query.emit.as_ref().filter(|emit| emit.it == Emit::Final && query.window.is_none()) {
        emit.mistake("EMIT FINAL needs WINDOW and GROUP BY")
    } else if let Some(key) = query.partition_by.first().filter(|_| is_grouped || first.kind == Kind::Table) {
        key.mistake("PARTITION BY is for streams, and cannot stand beside GROUP BY")
    } else if let Some(key) = query.partition_by.first().filter(|_| first.window.is_some()) {
        key.mistake("a stream whose keys have windows cannot be given other keys")
    } else if let Some(key) =
        query.partition_by.iter().find(|key| key.it.op == Op::Null && query.partition_by.len() > 1)
    {
        key.mistake("PARTITION BY NULL removes the key, so it takes no other expression")
    } else if let Some((alias, _)) = scope.sources.iter().find(|(_, it)| it.kind == Kind::Table && it.window.is_some())
        && (!is_transient || is_grouped || scope.is_join())
    {
        query.from.name.mistake(format_args!(
            "`{alias}` is a table with windows, which a query cannot read; declare a stream over its topic"
        ))
    } else {
        return Ok(());
    };
    Err(refusal)
}

/// Adds the query's steps, and gives its rows and their columns.
pub fn lower(query: &Query, cx: &Context<'_>, wiring: &mut Wiring) -> Result<(Flow, Shape), Mistake> {
    let mut scope = Scope::new(query, cx.catalog)?;
    check_clauses(query, &scope, cx.is_transient)?;
    let (joins, own_key) = joins::plan(query, &mut scope)?;
    let scope = &scope;
    let resolve = |expr: &Option<Expr>| expr.as_ref().map(|it| scope.resolve(it)).transpose();
    let (filter, having, is_grouped) = (resolve(&query.filter)?, resolve(&query.having)?, !query.group_by.is_empty());
    let mut by = Vec::new();
    for key in query.group_by.iter().chain(&query.partition_by).map(|key| scope.resolve(key)) {
        let key = key?;
        if by.contains(&key) {
            return Err(key.mistake("this is given twice"));
        }
        by.push(key);
    }
    let mut items = select::expand(query, scope, if is_grouped { &[] } else { &by }, cx.is_transient)?;
    let drops_key = !is_grouped && by.first().is_some_and(|key| key.it.op == Op::Null);
    let key = match &by[..] {
        [] => own_key.clone(),
        _ if drops_key => Vec::new(),
        by => by.iter().map(|part| vec![part.clone()]).collect(),
    };
    if let Some(call) = items.iter().find_map(|item| item.expr.find(&is_aggregate)).filter(|_| !is_grouped) {
        return Err(call.mistake("an aggregate needs GROUP BY"));
    }
    let keys = if cx.is_transient { Vec::new() } else { select::take_keys(&mut items, &key, scope, query)? };

    let early = pushdown::early(filter.as_ref(), query, scope);
    let read_later = items.iter().map(|item| &item.expr).chain(&filter).chain(&having).chain(&by);
    let used = BTreeSet::from_iter(read_later.flat_map(columns_of));
    let mut joiner = Joiner { wiring, scope, early: &early, used: used.clone(), name: cx.name, recovers: cx.recovers };
    let rows = joiner.join_all(&joins)?;
    let explodes = items.iter().any(|item| item.expr.find(&is_table_function).is_some());
    let type_of = |key: &Selected| {
        if let Op::Column(index) = key.expr.it.op { scope.columns[index].typed.of.clone() } else { None }
    };
    let own_types = || keys.iter().filter_map(type_of).collect::<Vec<Type>>();

    let (flow, key_types, projection) = if scope.is_join() && filter.is_none() && by.is_empty() && !explodes {
        // The last join computes the columns itself.
        let projection = Projection::new(&Checker::new(&rows.places, cx.recovers), &items)?.fitted(cx.target);
        (rows.finish(&mut wiring.builder, projection.formula()?, Some(cx.name))?, own_types(), projection)
    } else {
        let (mut flow, places) = joiner.settle(rows, &used, Some(cx.name).filter(|_| !is_grouped))?;
        let (builder, checker) = (&mut wiring.builder, Checker::new(&places, cx.recovers));
        if let Some(filter) = &filter {
            flow = flow.filter(builder, &checker.condition(filter)?).map_err(|it| it.or_at(Some(&filter.span)))?;
        }
        match flow {
            _ if is_grouped => {
                let is_in_place = !scope.is_join() && scope.sources[0].1.window.is_none() && key == own_key;
                let grouping = Grouping { query, scope, by: &by, having: having.as_ref(), items: &items, is_in_place };
                grouping.lower(cx, builder, flow, places.clone())?
            }
            Flow::Stream(stream) => {
                let is_of_key = |key: &Expr| {
                    !scope.is_join() && columns_of(key).iter().all(|it| scope.columns[*it].role == Role::Key)
                };
                let (new_key, types) = projection::key(&checker, &by, is_of_key)?;
                let projection = Projection::exploding(&checker, &items)?.fitted(cx.target);
                let stream = projection.apply(builder, stream, new_key)?;
                (Flow::Stream(stream), if by.is_empty() { own_types() } else { types }, projection)
            }
            Flow::Table(_) => {
                let projection = Projection::new(&checker, &items)?;
                let flow = match flow.map(
                    builder,
                    if scope.is_join() {
                        Formula::Shown(projection.formula()?.into())
                    } else {
                        projection.formula()?
                    },
                ) {
                    Flow::Table(table) if !scope.is_join() => {
                        Flow::Table(builder.materialize(table, StoreOptions::named(cx.name))?)
                    }
                    of_join => of_join,
                };
                (flow, own_types(), projection)
            }
        }
    };
    let kind = if let Flow::Stream(_) = flow { Kind::Stream } else { Kind::Table };
    let keys = keys.into_iter().zip(key_types).map(|(key, of)| Column::new(key.name, of)).collect();
    let (window, has_nulls) = (flow.changes().window, projection.can_give_null());
    Ok((flow, Shape { kind, keys, values: projection.columns, window, drops_key, has_nulls }))
}
