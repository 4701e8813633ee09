//! Joins, from left to right.

use std::collections::BTreeSet;

use rillway_plan::{Formula, JoinType, JoinWindow, Mistake, Op as Step, Pair, StoreOptions};
use rillway_schema::Type;
use rillway_topology::builder::{Builder, JoinOptions};

use super::context::grace;
use super::names::Names;
use super::scope::{Named, Places, Role, Scope, column, columns_of, is_field};
use crate::catalog::store_name;
use crate::flow::{Flow, formula};
use crate::syntax::ast::{Expr, Join, JoinKind, Kind, Op, Query};
use crate::topics::{Wiring, key_column};
use crate::typing::Checker;

/// A join whose condition has been understood.
pub struct Planned<'a> {
    written: &'a Join,
    /// What the rows so far are joined by, and what those of the new source are.
    pub by: [Expr; 2],
    /// The rows so far have `by[0]` as their key already.
    is_in_place: bool,
    by_foreign_key: bool,
}

/// The joins of a query, and the parts of the key that they leave, each as the columns that it may be selected by.
pub fn plan<'a>(query: &'a Query, scope: &mut Scope<'_>) -> Result<(Vec<Planned<'a>>, Vec<Vec<Expr>>), Mistake> {
    let own_key = |source| Vec::from_iter(scope.of_source(source, Role::Key).map(|index| column(index, &query.span)));
    let mut key = Vec::from_iter(own_key(0).into_iter().map(|part| vec![part]));
    let (mut all, of_tables) = (Vec::new(), scope.sources[0].1.kind == Kind::Table);
    // What equals the key in every row so far. The columns of a side that an outer join lacks are NULL, and do not.
    let mut equal_to_key = if let [only] = &key[..] { only.clone() } else { Vec::new() };
    for (written, source) in query.joins.iter().zip(1..) {
        let (by, kind) = (sides(&written.on, source, scope)?, written.kind.it);
        let (relation, is_in_place) = (scope.sources[source].1, equal_to_key.contains(&by[0]));
        let (is_on_key, by_foreign_key) = (own_key(source) == by[1..], of_tables && !is_in_place);
        let windows = [scope.sources[0].1.window, relation.window];
        let flaw = match (relation.kind, &written.within) {
            (Kind::Stream, _) if of_tables => "a table cannot be joined with a stream; start from the stream",
            (Kind::Stream, None) => "a join of two streams needs WITHIN, as in WITHIN 1 HOUR",
            (Kind::Table, Some(_)) => "WITHIN is only for a join of two streams",
            (Kind::Table, _) if !is_on_key => "a table is joined by its PRIMARY KEY, which must be one column",
            (Kind::Table, _) if !of_tables && matches!(kind, JoinKind::Right | JoinKind::Full) => {
                "a stream and a table take only an INNER or a LEFT JOIN"
            }
            _ if by_foreign_key && matches!(&key[..], [only] if only.contains(&by[0])) => {
                "this joins by the key of a side that an earlier outer join may lack, where it is NULL; \
                 use the key of the side that is always there"
            }
            _ if by_foreign_key && source > 1 => {
                "only the first join of tables can be by a foreign key; later ones are by the result's key"
            }
            _ if by_foreign_key && matches!(kind, JoinKind::Right | JoinKind::Full) => {
                "a join by a foreign key is an INNER or a LEFT JOIN"
            }
            _ if windows[0] != windows[1] => {
                "the keys of the two sides must have windows of the same kind and size, or none"
            }
            _ if windows[0].is_some() && !(is_in_place && is_on_key) => {
                "sources with windows can be joined only by their keys"
            }
            _ => "",
        };
        if !flaw.is_empty() {
            return Err(written.kind.mistake(flaw));
        }
        if !by_foreign_key {
            let earlier = if is_in_place { key.remove(0) } else { by[..1].into() };
            key = vec![if kind == JoinKind::Full { Vec::new() } else { [earlier, by[1..].into()].concat() }];
            let left = if is_in_place { equal_to_key } else { by[..1].to_vec() };
            equal_to_key = match kind {
                JoinKind::Inner => [&left[..], &by[1..]].concat(),
                JoinKind::Left => left,
                JoinKind::Right => by[1..].to_vec(),
                JoinKind::Full => Vec::new(),
            };
        }
        all.push(Planned { written, by, is_in_place, by_foreign_key });
    }
    key.iter_mut().for_each(|choices| choices.retain(|choice| matches!(choice.it.op, Op::Column(_))));
    if let Some(last) = all.last().filter(|_| key[0].is_empty()) {
        let places = scope.places_of(all.len());
        let (name, (_, of)) = (Names::new(scope).next("ROWKEY"), Checker::new(&places, false).column(&last.by[1])?);
        key[0].push(column(scope.columns.len(), &query.span));
        scope.columns.push(Named { source: None, name, role: Role::Key, typed: key_column(0, 1, &of) });
    }
    Ok((all, key))
}

/// The two sides of a condition: that of an earlier source, and that of `source`.
fn sides(condition: &Expr, source: usize, scope: &Scope<'_>) -> Result<[Expr; 2], Mistake> {
    let resolved = scope.resolve(condition)?;
    let (Op::Compare("="), Ok(mut sides)) = (&resolved.it.op, <[Expr; 2]>::try_from(resolved.it.args.clone())) else {
        return Err(condition.mistake("a join takes one equality, such as a.id = b.id"));
    };
    let source_of = |side: &Expr| {
        let mut sources = BTreeSet::new();
        side.visit(&mut |op| {
            sources.extend(if let Op::Column(index) = op { Some(scope.columns[*index].source) } else { None })
        });
        sources
            .first()
            .copied()
            .flatten()
            .filter(|_| sources.len() == 1)
            .ok_or_else(|| side.mistake("each side of `=` must use the columns of exactly one source"))
    };
    let mut sources = [source_of(&sides[0])?, source_of(&sides[1])?];
    if sources[0] > sources[1] {
        sides.reverse();
        sources.reverse();
    }
    if sources[0] == source || sources[1] != source {
        return Err(condition.mistake(format_args!(
            "one side must use `{}`, and the other a source before it",
            scope.sources[source].0
        )));
    }
    let type_of =
        |side: usize| Checker::new(&scope.places_of(sources[side]), false).column(&sides[side]).map(|(_, of)| of);
    match (type_of(0)?, type_of(1)?) {
        (one, other) if one != other => {
            Err(condition.mistake(format_args!("the sides must have the same type, not {one} and {other}; use CAST")))
        }
        (of, _) if of.has(&|it| matches!(it, Type::Map(_))) => {
            Err(condition.mistake("a map cannot be a key, as its entries have no fixed order"))
        }
        _ => Ok(sides),
    }
}

/// Rows whose columns can be read at `places`. A join is added only once it is known what its value should be.
pub struct Rows {
    pub places: Places,
    pending: Pending,
}

#[expect(clippy::large_enum_variant, reason = "a query has one at a time")]
enum Pending {
    Nothing(Flow),
    Join([Flow; 2], JoinOptions),
}

pub struct Joiner<'a, 'q> {
    pub wiring: &'a mut Wiring,
    pub scope: &'a Scope<'q>,
    /// What each source's rows must pass before they are joined.
    pub early: &'a [Option<Expr>],
    /// The columns that the query reads after its joins.
    pub used: BTreeSet<usize>,
    pub name: &'a str,
    pub recovers: bool,
}

impl Rows {
    /// The rows with `value` as their values. `store` names that of a last join of tables.
    pub fn finish(self, builder: &mut Builder, value: Formula, store: Option<&str>) -> Result<Flow, Mistake> {
        let (sides, mut options) = match self.pending {
            Pending::Nothing(flow) => return Ok(flow.map(builder, value)),
            Pending::Join(sides, options) => (sides, options),
        };
        options.join.value = value;
        match sides {
            [Flow::Stream(left), Flow::Stream(right)] => builder.join_streams(left, right, options).map(Flow::Stream),
            [Flow::Stream(left), Flow::Table(right)] => builder.join_table(left, right, options).map(Flow::Stream),
            [Flow::Table(left), Flow::Table(right)] => {
                options.store = store.map_or(options.store, StoreOptions::named);
                builder.join_tables(left, right, options).map(Flow::Table)
            }
            [Flow::Table(_), Flow::Stream(_)] => unreachable!("planning has refused it"),
        }
    }
}

impl Joiner<'_, '_> {
    pub fn join_all(&mut self, joins: &[Planned<'_>]) -> Result<Rows, Mistake> {
        let mut rows = self.read(0)?;
        for (index, join) in joins.iter().enumerate() {
            let mut needed = self.used.clone();
            joins[index + 1..].iter().for_each(|later| needed.extend(columns_of(&later.by[0])));
            let left = self.settle(rows, &needed.iter().copied().chain(columns_of(&join.by[0])).collect(), None)?;
            let right = self.read(index + 1).and_then(|rows| self.settle(rows, &needed, None))?;
            rows = self
                .join(join, [left, right], &needed)
                .map_err(|mistake| mistake.or_at(Some(&join.written.kind.span)))?;
        }
        Ok(rows)
    }

    fn read(&mut self, source: usize) -> Result<Rows, Mistake> {
        let (mut flow, places) = (self.wiring.read(self.scope.sources[source].1)?, self.scope.places_of(source));
        if let Some(filter) = &self.early[source] {
            let condition = Checker::new(&places, self.recovers).condition(filter)?;
            flow = flow.filter(&mut self.wiring.builder, &condition).map_err(|it| it.or_at(Some(&filter.span)))?;
        }
        Ok(Rows { pending: Pending::Nothing(flow), places })
    }

    /// Adds the join that is pending, with these columns in its value.
    pub fn settle(
        &mut self,
        mut rows: Rows,
        needed: &BTreeSet<usize>,
        store: Option<&str>,
    ) -> Result<(Flow, Places), Mistake> {
        if let Pending::Nothing(flow) = rows.pending {
            return Ok((flow, rows.places));
        }
        let (value, places) = (self.scope.gather(&mut rows.places, needed)?, rows.places.clone());
        Ok((rows.finish(&mut self.wiring.builder, value, store)?, places))
    }

    fn join(
        &mut self,
        join: &Planned<'_>,
        sides: [(Flow, Places); 2],
        needed: &BTreeSet<usize>,
    ) -> Result<Rows, Mistake> {
        let kind = join.written.kind.it;
        // A RIGHT JOIN is a LEFT JOIN with its sides swapped.
        let variables = if kind == JoinKind::Right { ["right", "left"] } else { ["left", "right"] };
        let can_be_absent =
            [matches!(kind, JoinKind::Right | JoinKind::Full), matches!(kind, JoinKind::Left | JoinKind::Full)];
        let (mut flows, mut places, mut foreign_key) =
            ([sides[0].0, sides[1].0], self.scope.places_of(usize::MAX), None);
        for (side, (flow, mut own)) in sides.into_iter().enumerate() {
            let key_of = |places: &Places| Checker::new(places, self.recovers).column(&join.by[side]);
            let ((key, of), variable) = (key_of(&own)?, variables[side]);
            let is_in_place = if side == 0 { join.is_in_place } else { key == key_column(0, 1, &of) };
            // The column that a side is joined by need not travel, as it is the result's key.
            let is_key =
                |index: usize| join.by[side].it.op == Op::Column(index) && !join.by_foreign_key && !is_field(&key);
            let mut carried =
                BTreeSet::from_iter(needed.iter().copied().filter(|index| own[*index].is_ok() && !is_key(*index)));
            let must_gather = carried.iter().any(|index| !own[*index].as_ref().is_ok_and(is_field));
            carried.extend(columns_of(&join.by[side]).into_iter().filter(|_| join.by_foreign_key && side == 0));
            let value = must_gather.then(|| self.scope.gather(&mut own, &carried)).transpose()?;
            let builder = &mut self.wiring.builder;
            flows[side] = match (flow, value) {
                (Flow::Stream(stream), value) if !is_in_place => {
                    let key = Formula::UnlessTombstone(formula(&key.text)?.into());
                    let step = match value {
                        Some(value) => Step::Map {
                            pair: Some(Pair::Of { key, value: Formula::UnlessTombstone(value.into()) }),
                            headers: Vec::new(),
                        },
                        None => Step::SelectKey(key),
                    };
                    Flow::Stream(builder.then(stream, step))
                }
                (_, value) => value.map_or(flow, |value| flow.map(builder, value)),
            };
            if join.by_foreign_key && side == 0 {
                foreign_key = Some(formula(&key_of(&own)?.0.text)?);
            }
            for index in needed.iter().copied() {
                let Ok(mut typed) = own[index].clone() else { continue };
                typed.text = match key_column(0, 1, &of).text {
                    key if is_key(index) && can_be_absent[side] => format!("if({variable} IS NULL, NULL, {key})"),
                    key if is_key(index) => key,
                    _ => typed.text.replacen("value", variable, 1),
                };
                places[index] = Ok(typed);
            }
        }
        for (place, named) in
            places.iter_mut().zip(&self.scope.columns).filter(|(_, it)| (it.source, it.role) == (None, Role::Key))
        {
            *place = Ok(named.typed.clone());
        }
        if kind == JoinKind::Right {
            flows.reverse();
        }
        Ok(Rows { places, pending: Pending::Join(flows, self.options(join.written, foreign_key)) })
    }

    fn options(&self, join: &Join, foreign_key: Option<Formula>) -> JoinOptions {
        let kind = match join.kind.it {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left | JoinKind::Right => JoinType::Left,
            JoinKind::Full => JoinType::Outer,
        };
        let window = join.within.as_ref().map(|within| {
            let (before, after, stated) = (within.it.before, within.it.after, within.it.grace);
            JoinWindow {
                before,
                after,
                grace: grace(stated, before + after),
                is_eager: stated.is_none() && kind != JoinType::Inner,
            }
        });
        let store = StoreOptions::named(store_name(&format!("{}-{}", self.name, join.with.alias.it)));
        let join = rillway_plan::Join { kind, value: rillway_plan::Join::both_sides(), foreign_key };
        JoinOptions { join, store, window, grace: None }
    }
}
