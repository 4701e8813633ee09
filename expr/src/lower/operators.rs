//! Operators and predicates.

use sqlparser::ast::{self, BinaryOperator as Binary, Expr as Sql, UnaryOperator as Unary};

use super::intervals::is_interval;
use super::{Lowered, Lowering};
use crate::arithmetic::Operator;
use crate::compare::Comparison;
use crate::functions::syntax;
use crate::node::Node;

impl Lowering<'_> {
    pub(super) fn binary(&mut self, left: &Sql, operator: &Binary, right: &Sql, sql: &Sql) -> Lowered {
        let comparison = match operator {
            Binary::Eq => Comparison::Equal,
            Binary::NotEq => Comparison::NotEqual,
            Binary::Lt => Comparison::Less,
            Binary::LtEq => Comparison::AtMost,
            Binary::Gt => Comparison::Greater,
            Binary::GtEq => Comparison::AtLeast,
            Binary::And => return self.lower_in_turn(&chain(sql, operator)).map(Node::And),
            Binary::Or => return self.lower_in_turn(&chain(sql, operator)).map(Node::Or),
            Binary::StringConcat => return self.call(&syntax::CONCATENATE, &chain(sql, operator)),
            Binary::Arrow => return self.call(&syntax::ARROW, &chain(sql, operator)),
            Binary::LongArrow => {
                return self.call(&syntax::TEXT_ARROW, &[chain(left, &Binary::Arrow), vec![right]].concat());
            }
            Binary::Plus if is_interval(right) => return self.call(&syntax::ADD_INTERVAL, &[left, right]),
            Binary::Plus if is_interval(left) => return self.call(&syntax::ADD_INTERVAL, &[right, left]),
            Binary::Minus if is_interval(right) => return self.call(&syntax::SUBTRACT_INTERVAL, &[left, right]),
            _ => return self.arithmetic(left, operator, right, sql),
        };
        self.pair(left, right).map(|operands| Node::Compare(comparison, operands))
    }

    fn arithmetic(&mut self, left: &Sql, operator: &Binary, right: &Sql, sql: &Sql) -> Lowered {
        let operator = match operator {
            Binary::Plus => Operator::Add,
            Binary::Minus => Operator::Subtract,
            Binary::Multiply => Operator::Multiply,
            Binary::Divide => Operator::Divide,
            Binary::DuckIntegerDivide => Operator::DivideWhole,
            Binary::Modulo => Operator::Remainder,
            other => {
                let advice = match other {
                    Binary::BitwiseXor | Binary::PGExp => "; use power(x, y)",
                    Binary::PGRegexMatch => "; use regexp_matches",
                    _ => "",
                };
                return Err(self.error(sql, format_args!("the operator `{other}` is not supported{advice}")));
            }
        };
        self.pair(left, right).map(|operands| Node::Arithmetic(operator, operands))
    }

    pub(super) fn unary(&mut self, operator: &Unary, operand: &Sql, sql: &Sql) -> Lowered {
        let factor = match (operator, operand) {
            (Unary::Not, _) => return self.lower(operand).map(not),
            // The least integer has no positive counterpart to negate.
            (Unary::Minus, Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. })) => {
                return self.number("-", digits, sql).map(Node::Constant);
            }
            (Unary::Minus, _) => -1,
            (Unary::Plus, _) => 1,
            _ => return Err(self.unsupported(sql)),
        };
        Ok(Node::Arithmetic(Operator::Multiply, Box::new([Node::Constant(factor.into()), self.lower(operand)?])))
    }

    pub(super) fn predicate(&mut self, sql: &Sql) -> Lowered {
        let (node, negated) = match sql {
            Sql::IsNull(operand) | Sql::IsNotNull(operand) => {
                (self.lower(operand).map(|operand| Node::IsNull(Box::new(operand))), matches!(sql, Sql::IsNotNull(_)))
            }
            Sql::IsTrue(operand) | Sql::IsNotTrue(operand) => {
                (self.is(operand, true), matches!(sql, Sql::IsNotTrue(_)))
            }
            Sql::IsFalse(operand) | Sql::IsNotFalse(operand) => {
                (self.is(operand, false), matches!(sql, Sql::IsNotFalse(_)))
            }
            Sql::IsNotDistinctFrom(left, right) | Sql::IsDistinctFrom(left, right) => {
                (self.pair(left, right).map(Node::NotDistinct), matches!(sql, Sql::IsDistinctFrom(..)))
            }
            Sql::Between { expr, negated, low, high } => (self.between(expr, low, high), *negated),
            Sql::In { expr, target: ast::InTarget::List(choices), negated, .. } => {
                (self.among(expr, choices), *negated)
            }
            Sql::Interval(_) => {
                let message = "an INTERVAL can only be added to a time, subtracted from one, or given to time_bucket";
                return Err(self.error(sql, message));
            }
            Sql::Lambda(_) => {
                return Err(self.error(sql, "only list_transform, list_filter and list_reduce take a lambda"));
            }
            _ => return Err(self.unsupported(sql)),
        };
        if negated { node.map(not) } else { node }
    }

    fn is(&mut self, operand: &Sql, truth: bool) -> Lowered {
        Ok(Node::NotDistinct(Box::new([self.lower(operand)?, Node::Constant(truth.into())])))
    }

    fn between(&mut self, operand: &Sql, low: &Sql, high: &Sql) -> Lowered {
        Ok(Node::Between(Box::new([self.lower(operand)?, self.lower(low)?, self.lower(high)?])))
    }

    fn among(&mut self, operand: &Sql, choices: &[Sql]) -> Lowered {
        // The dialect's mark for a list without parentheses.
        if let [Sql::Prior(list)] = choices {
            return self.call(&syntax::IN, &[list, operand]);
        }
        Ok(Node::In(Box::new(self.lower(operand)?), self.lower_all(choices)?))
    }
}

pub(super) fn not(operand: Node) -> Node {
    Node::Not(Box::new(operand))
}

/// The terms of `a OP b OP c`, so that a long chain counts as one level.
fn chain<'s>(mut sql: &'s Sql, operator: &Binary) -> Vec<&'s Sql> {
    let mut terms = Vec::new();
    while let Sql::BinaryOp { left, op, right } = sql
        && op == operator
    {
        terms.push(&**right);
        sql = left;
    }
    terms.push(sql);
    terms.reverse();
    terms
}
