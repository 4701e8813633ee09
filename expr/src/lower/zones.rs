//! `timezone` and `AT TIME ZONE`.
//!
//! DuckDB turns an instant into a local time, and a local time back into an instant, going by the
//! argument's type. Values have one type for both, so the expression's own text decides here.

use sqlparser::ast::{self, BinaryOperator, Expr as Sql};

use super::calls::plain_argument;
use super::{Lowered, Lowering};
use crate::CompileError;
use crate::functions::{self};

impl Lowering<'_> {
    pub(super) fn at_time_zone(&mut self, zone: &Sql, time: &Sql) -> Lowered {
        let to_local = functions::named("timezone").expect("the table of time functions has it");
        self.call(if is_local(time) { &functions::time::FROM_LOCAL } else { to_local }, &[zone, time])
    }

    /// A local time does not know its zone. Labelled as UTC, it would name another instant.
    pub(super) fn refuse_zone_of_local_time(&self, time: &Sql, format: &Sql) -> Result<(), CompileError> {
        let names_zone = || format.to_string().split("%%").any(|part| part.contains("%z") || part.contains("%Z"));
        if is_local(time) && names_zone() {
            let advice = "leave it out, or format the instant without `timezone`";
            return Err(self.error(format, format_args!("`%z` or `%Z` would label this local time as UTC; {advice}")));
        }
        Ok(())
    }
}

/// Whether it is a local time that `timezone` gave, or a time computed from one.
fn is_local(sql: &Sql) -> bool {
    match sql {
        Sql::AtTimeZone { timestamp, .. } => !is_local(timestamp) && !is_date(timestamp),
        Sql::Nested(inner) => is_local(inner),
        Sql::Cast { expr, data_type, .. } => {
            !data_type.to_string().eq_ignore_ascii_case("TIMESTAMPTZ") && is_local(expr)
        }
        Sql::BinaryOp { left, op: BinaryOperator::Minus, .. } => is_local(left),
        Sql::BinaryOp { left, op: BinaryOperator::Plus, right } => is_local(left) || is_local(right),
        Sql::Case { conditions, else_result, .. } => {
            conditions.iter().map(|when| &when.result).chain(else_result.as_deref()).any(is_local)
        }
        Sql::Function(call) => match (name_of(call).as_str(), &arguments(call)[..]) {
            ("timezone", [_, time]) => !is_local(time) && !is_date(time),
            ("date_trunc" | "datetrunc" | "time_bucket" | "if", [_, times @ ..])
            | (
                "date" | "date_add" | "last_day" | "coalesce" | "ifnull" | "nullif" | "greatest" | "least" | "try"
                | "min" | "max" | "first" | "last" | "median" | "mode" | "lag",
                times,
            ) => times.iter().copied().any(is_local),
            (
                "arg_min" | "arg_max" | "min_by" | "max_by" | "quantile_cont" | "quantile_disc" | "quantile",
                [time, ..],
            ) => is_local(time),
            _ => false,
        },
        _ => false,
    }
}

/// `timezone` of a date gives the instant of its local midnight.
fn is_date(sql: &Sql) -> bool {
    match sql {
        Sql::Nested(inner) => is_date(inner),
        Sql::Cast { data_type, .. } | Sql::TypedString(ast::TypedString { data_type, .. }) => {
            data_type.to_string().eq_ignore_ascii_case("DATE")
        }
        Sql::Function(call) => matches!(name_of(call).as_str(), "date" | "last_day" | "make_date"),
        _ => false,
    }
}

fn name_of(call: &ast::Function) -> String {
    call.name.to_string().to_ascii_lowercase()
}

fn arguments(call: &ast::Function) -> Vec<&Sql> {
    let ast::FunctionArguments::List(list) = &call.args else { return Vec::new() };
    list.args.iter().map_while(plain_argument).collect()
}
