//! Calls of aggregates, and of `lag`.

use std::ops::RangeInclusive;

use rillway_record::{Decimal, Text, Value};
use sqlparser::ast::{self, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, Ident};

use super::calls::plain_argument;
use super::{Lowered, Lowering};
use crate::aggregate::bounded::{Bounded, Keeps};
use crate::aggregate::{
    ALL, Accumulator, Between, Direction, Input, Kind, Nulls, Output, Quantile, Sketch, Sorted, Types, Variance,
};
use crate::node::Node;
use crate::{CompileError, Variable, functions};

/// The greatest `n` of `max(x, n)`, `lag(x, n)` and their like. That many values lie in the state itself.
const MAX_N: i64 = 10_000;

/// The names of each aggregate, the usual one first, and how many arguments it takes.
const AGGREGATES: &[(&[&str], RangeInclusive<usize>)] = &[
    (&["count"], 1..=1),
    (&["sum"], 1..=1),
    (&["avg"], 1..=1),
    (&["min"], 1..=2),
    (&["max"], 1..=2),
    (&["arg_min", "min_by"], 2..=3),
    (&["arg_max", "max_by"], 2..=3),
    (&["first"], 1..=1),
    (&["last"], 1..=1),
    (&["list", "array_agg"], 1..=1),
    (&["string_agg"], 1..=2),
    (&["median"], 1..=1),
    (&["quantile_cont"], 2..=2),
    (&["quantile_disc", "quantile"], 2..=2),
    (&["mode"], 1..=1),
    (&["histogram"], 1..=1),
    (&["stddev", "stddev_samp"], 1..=1),
    (&["stddev_pop"], 1..=1),
    (&["variance", "var_samp"], 1..=1),
    (&["var_pop"], 1..=1),
    (&["bool_and"], 1..=1),
    (&["bool_or"], 1..=1),
    (&["approx_count_distinct"], 1..=1),
    (&["approx_quantile"], 2..=2),
    (&["lag"], 1..=3),
    (&["ksql_collect"], 3..=3),
    (&["ksql_correlation"], 1..=1),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    AGGREGATES.iter().flat_map(|(names, _)| names.iter().copied())
}

/// A call, as it is written.
struct Call<'s> {
    written: &'s Ident,
    /// The aggregate's usual name.
    name: &'static str,
    arguments: Vec<&'s Sql>,
    is_distinct: bool,
    order: Vec<(&'s Sql, Direction)>,
    filter: Option<&'s Sql>,
}

impl Lowering<'_> {
    /// Gives `None` if `name` is no aggregate's.
    pub(super) fn aggregate(
        &mut self,
        (written, name): (&Ident, &str),
        call: &ast::Function,
        list: &ast::FunctionArgumentList,
    ) -> Option<Lowered> {
        let (names, counts) = AGGREGATES.iter().find(|(names, _)| names.contains(&name))?;
        let (is_distinct, every_record) = (list.duplicate_treatment.is_some(), Sql::value(ast::Value::Boolean(true)));
        let arguments = match &list.args[..] {
            [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" && !is_distinct => {
                Some(vec![&every_record])
            }
            arguments => arguments.iter().map(plain_argument).collect(),
        };
        let order = match &list.clauses[..] {
            [] => Some(Vec::new()),
            [FunctionArgumentClause::OrderBy(terms)] => Some(terms.iter().map(term).collect()),
            _ => None,
        };
        let Some((arguments, order)) = arguments.zip(order).filter(|_| call.parameters == ast::FunctionArguments::None)
        else {
            return Some(Err(self.call_error(written, "takes only plain arguments")));
        };
        let call = Call { written, name: names[0], arguments, is_distinct, order, filter: call.filter.as_deref() };
        Some(self.check_count(written, call.arguments.len(), counts.clone()).and_then(|()| self.accumulate(&call)))
    }

    fn accumulate(&mut self, call: &Call<'_>) -> Lowered {
        self.check_clauses(call)?;
        let Some((accumulators, input)) = self.accumulators.take().filter(|_| self.elements.is_empty()) else {
            let place = if call.name == "lag" {
                "belongs in the `value` of an `over` step"
            } else {
                "is an aggregate: it belongs in the `fields` of an `aggregate` step or the `value` of an `over` step"
            };
            return Err(
                self.call_error(call.written, format_args!("{place}, and not inside a lambda or another aggregate"))
            );
        };
        let (kinds, gives_list) = self.kinds(call, input)?;
        let first = accumulators.len();
        for kind in kinds {
            let filter = call.filter.map(|filter| self.lower(filter)).transpose()?;
            let mut lower = |sql: &Sql| if filter.is_some() { self.conditionally(sql) } else { self.lower(sql) };
            let (argument, written_terms) = (lower(call.arguments[0])?, terms(call));
            let mut terms = written_terms.iter().map(|(term, _)| lower(term)).collect::<Result<Vec<_>, _>>()?;
            if let Kind::Sorted(sorted) = &kind {
                terms
                    .extend(order_of(input).iter().take(sorted.terms.len() - terms.len()).copied().map(Node::Variable));
            }
            accumulators.push(Accumulator {
                kind,
                argument,
                terms,
                filter,
                span: self.source.call_range(call.written.span),
            });
        }
        let all = (first..accumulators.len()).map(Node::Aggregate).collect();
        self.accumulators = Some((accumulators, input));
        self.inputs += 1;
        if !gives_list {
            return Ok(Node::Aggregate(first));
        }
        let function = functions::named("list_value").expect("the table of list functions has it");
        let branches = vec![[Node::IsNull(Node::Aggregate(first).into()), Node::NULL]];
        Ok(Node::Case {
            operand: None,
            branches,
            otherwise: Node::Call { function, arguments: all, regex: None }.into(),
        })
    }

    fn check_clauses(&self, call: &Call<'_>) -> Result<(), CompileError> {
        let problem = match call.name {
            name if call.is_distinct && !matches!(name, "count" | "list" | "string_agg") => {
                "does not take DISTINCT; `count`, `list` and `string_agg` do".into()
            }
            name if !call.order.is_empty() && !matches!(name, "first" | "last" | "list" | "string_agg") => {
                "does not take ORDER BY; `first`, `last`, `list` and `string_agg` do".into()
            }
            _ if call.order.len() > Types::MOST_TERMS => format!("sorts by at most {} terms", Types::MOST_TERMS),
            _ if call.is_distinct && call.order.iter().any(|(term, _)| *term != call.arguments[0]) => {
                "can be sorted only by its own argument if it has DISTINCT".into()
            }
            "lag" if call.filter.is_some() => "does not take FILTER".into(),
            _ => return Ok(()),
        };
        Err(self.call_error(call.written, problem))
    }

    /// The accumulators of a call, and whether it gives a list of their results, as for several quantiles.
    fn kinds(&mut self, call: &Call<'_>, input: Input) -> Result<(Vec<Kind>, bool), CompileError> {
        let (name, arguments) = (call.name, &call.arguments);
        let variance = |of_sample, is_root| Kind::Variance(Variance { of_sample, is_root });
        let kind = match name {
            "count" if call.is_distinct => Kind::CountDistinct,
            "count" => Kind::Count,
            "sum" => Kind::Sum,
            "avg" => Kind::Avg,
            "mode" => Kind::Mode,
            "ksql_correlation" => Kind::Correlation,
            "ksql_collect" => {
                let named = |it: &Value| Keeps::NAMED.into_iter().find(|(name, _)| *it == Value::from(*name));
                let (_, keeps) = self.setting(arguments[1], "which values to keep", named)?;
                Kind::Bounded(Bounded { keeps, limit: self.n(arguments.get(2), 1)?.unwrap_or(1) as usize })
            }
            "stddev" | "stddev_pop" => variance(name == "stddev", true),
            "variance" | "var_pop" => variance(name == "variance", false),
            "bool_and" | "bool_or" => Kind::Bool { decisive: name == "bool_or" },
            "approx_count_distinct" => Kind::Sketch(Sketch::CountDistinct),
            "median" => Kind::Quantile(Quantile { fraction: (1, 2), between: Between::WhereItCanBe }),
            "quantile_cont" | "quantile_disc" | "approx_quantile" => {
                let (fractions, is_list) = self.fractions(arguments[1])?;
                let kind = |exact: Decimal| match (name, (exact.units(), 10i128.pow(exact.scale()))) {
                    ("quantile_cont", fraction) => {
                        Kind::Quantile(Quantile { fraction, between: Between::Interpolated })
                    }
                    ("quantile_disc", fraction) => Kind::Quantile(Quantile { fraction, between: Between::OneOfThem }),
                    _ => Kind::Sketch(Sketch::Quantile(exact.to_float())),
                };
                return Ok((fractions.into_iter().map(kind).collect(), is_list));
            }
            "lag" if !input.is_over() => {
                return Err(self.call_error(call.written, "belongs in the `value` of an `over` step"));
            }
            "lag" => {
                let default = arguments.get(2).map(|sql| self.setting(sql, "a constant", |it| Some(it.clone())));
                let back = self.n(arguments.get(1), 0)?.unwrap_or(1) as usize;
                Kind::Lag { back, default: default.transpose()?.unwrap_or_default() }
            }
            _ => self.in_order(call, input)?,
        };
        Ok((vec![kind], false))
    }

    /// The aggregates that give some of their values. A stream needs no sorting for its plainest ones.
    fn in_order(&mut self, call: &Call<'_>, input: Input) -> Result<Kind, CompileError> {
        let (name, arguments) = (call.name, &call.arguments);
        let mut sorted = Sorted {
            terms: terms(call).into_iter().map(|(_, direction)| direction).collect(),
            own: Direction { descends: name == "max", nulls_first: false },
            shown: 1,
            output: Output::First,
            skips: if matches!(name, "first" | "last" | "list") { Nulls::None } else { Nulls::InValue },
            is_distinct: call.is_distinct || name == "histogram",
            keeps_all: input.retracts(),
        };
        if matches!(name, "first" | "last" | "list" | "string_agg") && call.order.is_empty() && !call.is_distinct {
            sorted.terms = vec![Direction::default(); order_of(input).len()];
        }
        match name {
            "min" | "max" | "arg_min" | "arg_max" => {
                if let Some(n) = self.n(arguments.get(1 + sorted.terms.len()), 1)? {
                    (sorted.shown, sorted.output) = (n, Output::List);
                }
                sorted.skips = Nulls::InAny;
            }
            "last" => {
                sorted
                    .terms
                    .iter_mut()
                    .chain([&mut sorted.own])
                    .for_each(|direction| *direction = direction.reversed());
            }
            "list" => (sorted.shown, sorted.output) = (ALL, Output::List),
            "string_agg" => {
                let text = |it: &Value| if let Value::Text(text) = it { Some(text.clone()) } else { None };
                let separator = arguments.get(1).map(|sql| self.setting(sql, "constant text", text)).transpose()?;
                (sorted.shown, sorted.output) = (ALL, Output::Joined(separator.unwrap_or(Text::from(","))));
            }
            "histogram" => (sorted.shown, sorted.output) = (ALL, Output::Histogram),
            _ => {}
        }
        Ok(match (name, &sorted.output) {
            _ if !sorted.terms.is_empty() || sorted.is_distinct || sorted.keeps_all => Kind::Sorted(sorted),
            ("min", Output::First) => Kind::Min,
            ("max", Output::First) => Kind::Max,
            ("first", _) => Kind::First,
            ("last", _) => Kind::Last,
            ("list", _) => Kind::List(None),
            (_, Output::Joined(separator)) => Kind::List(Some(separator.clone())),
            _ => Kind::Sorted(sorted),
        })
    }

    /// Reads an argument that must be the same for all records.
    fn setting<T>(&mut self, sql: &Sql, wanted: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T, CompileError> {
        self.lower(sql)?.constant().and_then(read).ok_or_else(|| self.error(sql, format_args!("expected {wanted}")))
    }

    fn n(&mut self, sql: Option<&&Sql>, least: i64) -> Result<Option<i64>, CompileError> {
        let read = |it: &Value| if let Value::Int(n @ ..=MAX_N) = it { Some(*n).filter(|n| *n >= least) } else { None };
        sql.map(|sql| self.setting(sql, &format!("a constant whole number from {least} to {MAX_N}"), read)).transpose()
    }

    fn fractions(&mut self, sql: &Sql) -> Result<(Vec<Decimal>, bool), CompileError> {
        let one = |it: &Value| {
            let fraction = Decimal::exactly(it).or_else(|| Decimal::of_float(it.to_float()?))?.trimmed();
            (fraction.scale() <= 18 && (0..=10i128.pow(fraction.scale())).contains(&fraction.units()))
                .then_some(fraction)
        };
        self.setting(sql, "a constant from 0 to 1, or a list of up to 100 of them", |it| match it {
            Value::List(all) if (1..=100).contains(&all.len()) => {
                Some((all.iter().map(one).collect::<Option<_>>()?, true))
            }
            other => Some((vec![one(other)?], false)),
        })
    }
}

fn term(term: &ast::OrderByExpr) -> (&Sql, Direction) {
    let ast::OrderByOptions { sort, nulls_first } = &term.options;
    (&term.expr, Direction { descends: *sort == Some(ast::OrderBySort::Desc), nulls_first: *nulls_first == Some(true) })
}

/// What the call itself says to sort by.
fn terms<'s>(call: &Call<'s>) -> Vec<(&'s Sql, Direction)> {
    match call.name {
        "arg_min" | "arg_max" => {
            vec![(call.arguments[1], Direction { descends: call.name == "arg_max", nulls_first: false })]
        }
        _ => call.order.clone(),
    }
}

/// What stands in for the order of arrival where values are kept sorted. `over` gives a record's number as `item`.
fn order_of(input: Input) -> &'static [Variable] {
    match input {
        Input::Stream | Input::AllSoFar => &[],
        Input::Table | Input::LastingGroups | Input::FinalRows => &[Variable::Timestamp],
        Input::LastRows(_) => &[Variable::Item],
        Input::TimeRange => &[Variable::Timestamp, Variable::Item],
    }
}
