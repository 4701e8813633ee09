//! Aggregate functions.

use rillway_schema::{Column, Type};

use super::casts::rescaled;
use super::typed::{Typed, misfit};
use super::{Checked, Checker};
use crate::syntax::ast::{Expr, Op};

#[rustfmt::skip]
pub(super) const NAMES: [&str; 18] = [
    "COUNT", "COUNT_DISTINCT", "SUM", "SUM_LIST", "AVG", "MIN", "MAX", "STDDEV_SAMP", "STDDEV_SAMPLE", "CORRELATION",
    "ATTR", "HISTOGRAM", "COLLECT_LIST", "COLLECT_SET", "TOPK", "TOPKDISTINCT", "EARLIEST_BY_OFFSET", "LATEST_BY_OFFSET",
];

/// They forget values, and so cannot take a table's old row out again.
const ONLY_OF_STREAMS: [&str; 5] = ["COLLECT_SET", "TOPK", "TOPKDISTINCT", "EARLIEST_BY_OFFSET", "LATEST_BY_OFFSET"];

/// How many values `COLLECT_LIST` and `COLLECT_SET` keep.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub list: u32,
    pub set: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { list: 1000, set: 1000 }
    }
}

pub fn is_aggregate(op: &Op) -> bool {
    matches!(op, Op::Call(name) if NAMES.contains(&name.as_str()))
}

fn parameters(name: &str) -> &'static str {
    match name {
        "SUM" | "AVG" | "STDDEV_SAMP" | "STDDEV_SAMPLE" => "a number",
        "SUM_LIST" => "an array of numbers",
        "MIN" | "MAX" => "a number, a text, bytes or a time",
        "CORRELATION" => "two numbers",
        "HISTOGRAM" => "a STRING",
        "TOPK" => "a simple value, perhaps others to go with it, and a constant count",
        "TOPKDISTINCT" => "a simple value and a constant count",
        "EARLIEST_BY_OFFSET" | "LATEST_BY_OFFSET" => {
            "a value, then perhaps a constant count, then perhaps TRUE or FALSE"
        }
        _ => "one value",
    }
}

fn count_of(expr: &Expr) -> Option<u32> {
    if let Op::Number(digits) = &expr.it.op { digits.parse().ok().filter(|count| *count > 0) } else { None }
}

impl Checker<'_> {
    /// A call of an aggregate, as a field of an aggregation.
    pub fn aggregate(&self, call: &Expr, limits: Limits, of_table: bool) -> Checked {
        let Op::Call(name) = &call.it.op else { unreachable!("it is an aggregate") };
        if of_table && ONLY_OF_STREAMS.contains(&name.as_str()) {
            return Err(
                call.mistake(format_args!("{name} cannot take a row out again, which it must when a table is grouped"))
            );
        }
        let arguments = call.it.args.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>, _>>()?;
        let typed = match (name.as_str(), &arguments[..]) {
            ("COUNT", []) => Some(Typed::new("count(*)", Type::BigInt)),
            ("COUNT", [constant]) if constant.is_never_null && call.it.args[0].it.args.is_empty() => {
                Some(Typed::new("count(*)", Type::BigInt))
            }
            ("COUNT", [x]) => Some(Typed::new(format!("count({})", x.text), Type::BigInt)),
            (_, [Typed { of: Some(of), .. }, ..]) => self
                .statistic(name, of, &arguments)
                .or_else(|| collection(name, of, (&call.it.args, &arguments), limits)),
            _ => None,
        };
        typed.ok_or_else(|| misfit(call, name, parameters(name), &arguments))
    }

    fn statistic(&self, name: &str, of: &Type, arguments: &[Typed]) -> Option<Typed> {
        let x = &arguments[0].text;
        let real = |function| Typed::new(format!("coalesce({function}({x}), 0e0)"), Type::Double);
        Some(match (name, of, &arguments[1..]) {
            ("COUNT_DISTINCT", _, []) => Typed::new(format!("count(DISTINCT {x})"), Type::BigInt),
            ("SUM", _, []) if of.is_number() => self.total(x, of),
            ("SUM_LIST", Type::Array(item), []) if item.is_number() => self.total(&format!("list_sum({x})"), item),
            ("AVG", _, []) if of.is_number() => real("avg"),
            ("STDDEV_SAMPLE", _, []) if of.is_number() => real("stddev"),
            // In spite of its name.
            ("STDDEV_SAMP", _, []) if of.is_number() => real("variance"),
            ("MIN" | "MAX", _, []) if !of.is_nested() && *of != Type::Boolean => {
                Typed::new(format!("{}({x})", name.to_lowercase()), of.clone())
            }
            ("ATTR", _, []) => Typed::new(format!("if(count(DISTINCT [{x}]) = 1, first({x}), NULL)"), of.clone()),
            ("HISTOGRAM", Type::String, []) => {
                Typed::new(format!("coalesce(histogram({x}), ksql_map([]))"), Type::map(Type::BigInt))
            }
            ("CORRELATION", _, [y]) if of.is_number() && y.of.as_ref().is_some_and(Type::is_number) => {
                let y = &y.text;
                Typed::new(
                    format!("ksql_correlation([{x}, {y}]) FILTER (WHERE {x} IS NOT NULL AND {y} IS NOT NULL)"),
                    Type::Double,
                )
            }
            _ => return None,
        })
    }

    /// A sum starts at 0, and keeps the type of what it adds.
    fn total(&self, x: &str, of: &Type) -> Typed {
        let sum =
            Typed::new(format!("coalesce(sum({x}), {})", if *of == Type::Double { "0e0" } else { "0" }), Type::BigInt);
        match of {
            Type::Decimal { .. } => rescaled(&sum, of),
            _ => Typed { of: Some(of.clone()), ..sum },
        }
    }

    /// An aggregate's result, from what its store gives. A stored sum of integers has no bound, so that it is the same
    /// whatever `on_error` does with an overflow.
    pub fn result_of(&self, call: &Expr, stored: Typed) -> Typed {
        match (&call.it.op, &stored.of) {
            (Op::Call(name), Some(of @ (Type::Int | Type::BigInt))) if name.starts_with("SUM") => {
                self.narrowed(&stored, of)
            }
            _ => stored,
        }
    }
}

/// The aggregates that give some of their values.
fn collection(name: &str, of: &Type, (written, arguments): (&[Expr], &[Typed]), limits: Limits) -> Option<Typed> {
    let x = &arguments[0].text;
    let collect = |x: &str, which, count: u32, of: &Type, filter: &str| {
        Typed::new(format!("ksql_collect({x}, '{which}', {count}){filter}"), Type::array(of.clone()))
    };
    let (unless_null, is_ordered) =
        (format!(" FILTER (WHERE {x} IS NOT NULL)"), !of.is_nested() && *of != Type::Boolean);
    Some(match (name, &written[1..]) {
        ("COLLECT_LIST", []) => collect(x, "first", limits.list, of, ""),
        ("COLLECT_SET", []) => collect(x, "first distinct", limits.set, of, ""),
        ("TOPK", [count]) if is_ordered => {
            Typed::new(format!("coalesce(max({x}, {}), [])", count_of(count)?), Type::array(of.clone()))
        }
        ("TOPKDISTINCT", [count]) if is_ordered => collect(x, "greatest distinct", count_of(count)?, of, &unless_null),
        ("TOPK", [others @ .., count]) if is_ordered => {
            let values = &arguments[..=others.len()];
            let names = std::iter::once("sort_col".to_owned()).chain((0..).map(|index| format!("col{index}")));
            let fields = names.zip(values).map(|(name, value)| Some(Column::new(name, value.of.clone()?)));
            let row = Typed::object(fields.collect::<Option<_>>()?, values);
            collect(&row.text, "greatest by first field", count_of(count)?, row.of.as_ref()?, &unless_null)
        }
        ("EARLIEST_BY_OFFSET" | "LATEST_BY_OFFSET", settings) => {
            let (counts, filter) = match settings.split_last().map(|(last, before)| (&last.it.op, before)) {
                Some((Op::Boolean(skips_nulls), before)) => {
                    (before, if *skips_nulls { unless_null.as_str() } else { "" })
                }
                _ => (settings, unless_null.as_str()),
            };
            let which = if name == "LATEST_BY_OFFSET" { "last" } else { "first" };
            match counts {
                [] => Typed::new(format!("{which}({x}){filter}"), of.clone()),
                [count] => collect(x, which, count_of(count)?, of, filter),
                _ => return None,
            }
        }
        _ => return None,
    })
}
