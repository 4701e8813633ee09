//! Intervals. No value is one, so they are accepted only where a function declares that it takes one.

use sqlparser::ast::{self, BinaryOperator, Expr as Sql, UnaryOperator};

use super::{Lowered, Lowering};
use crate::calendar::Interval;
use crate::functions::syntax::{SCALE_INTERVAL, interval_value};
use crate::node::Node;

pub(super) fn is_interval(mut sql: &Sql) -> bool {
    loop {
        sql = match sql {
            Sql::Interval(_) => return true,
            Sql::Nested(inner) | Sql::UnaryOp { op: UnaryOperator::Minus, expr: inner } => inner,
            Sql::BinaryOp { op: BinaryOperator::Multiply, right, .. } if is_interval(right) => return true,
            Sql::BinaryOp { op: BinaryOperator::Multiply, left, .. } => left,
            _ => return false,
        }
    }
}

impl Lowering<'_> {
    pub(super) fn interval(&mut self, sql: &Sql) -> Lowered {
        self.lower_with(sql, Self::translate_interval)
    }

    fn translate_interval(&mut self, sql: &Sql) -> Lowered {
        let arguments = match sql {
            Sql::Nested(inner) => return self.interval(inner),
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => vec![self.interval(expr)?, Node::Constant((-1).into())],
            Sql::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
                let (interval, count) = if is_interval(right) { (right, left) } else { (left, right) };
                vec![self.interval(interval)?, self.lower(count)?]
            }
            Sql::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
                let count = self.lower(value)?;
                let text = count.constant().filter(|count| matches!(count, rillway_record::Value::Text(_)));
                let constant = |interval: Result<Interval, _>| {
                    interval.map(|interval| Node::Constant(interval_value(interval))).map_err(|e| self.error(sql, e))
                };
                match (text, leading_field) {
                    (Some(text), Some(unit)) => return constant(Interval::parse(&format!("{text} {unit}"))),
                    (Some(text), None) => return constant(Interval::parse(&text.to_string())),
                    (None, Some(unit)) => vec![constant(Interval::unit(&unit.to_string()))?, count],
                    (None, None) => return Err(self.error(sql, "an interval needs a unit, as in INTERVAL 5 MINUTE")),
                }
            }
            _ => return Err(self.error(sql, "expected an interval, such as INTERVAL 5 MINUTE")),
        };
        Ok(Node::Call { function: &SCALE_INTERVAL, arguments, regex: None })
    }
}
