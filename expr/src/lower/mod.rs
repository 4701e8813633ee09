//! From `sqlparser`'s tree to [`Node`]s: resolves names, refuses what is not supported, and folds constants.

mod aggregates;
mod calls;
mod intervals;
mod operators;
mod paths;
mod zones;

use rillway_record::{Decimal, Text, Value, json};
use sqlparser::ast::{self, Expr as Sql, Spanned};

pub use self::calls::function_names;
use crate::aggregate::{Accumulator, Input};
use crate::cast::Type;
use crate::error::excerpt;
use crate::limits::MAX_DEPTH;
use crate::node::{Env, Node};
use crate::syntax::{Source, blame_odd_name, too_deep};
use crate::{CompileError, Scope, Variable};
use crate::{allowance, recovery, work};

/// Folding stops once it has produced this much; the rest is computed per record.
const MAX_FOLDED_BYTES: usize = 8 << 20;

type Lowered = Result<Node, CompileError>;

/// What becomes of a part that fails whatever the record is, such as `1 / 0`.
#[derive(Clone, Copy, PartialEq)]
pub enum FailingConstants {
    Refuse,
    /// It fails each record that reaches it.
    Defer,
}

/// What expressions read of their scope.
#[derive(Default)]
pub struct Reads {
    pub variables: Vec<Variable>,
    pub fields: Vec<Text>,
    /// Each field that is taken straight from a variable, as often as it is.
    pub paths: Vec<(Variable, Text)>,
    pub whole_paths: Vec<crate::FieldPath>,
    /// Each mention of a variable.
    pub mentions: Vec<Variable>,
    /// The variables that are, as a whole, tested for NULL or given a fallback.
    pub null_tests: Vec<Variable>,
    /// The indexes of the names of a row pattern.
    pub matched: Vec<usize>,
    /// The topology's own functions, once for each call.
    pub functions: Vec<crate::Declared>,
}

impl Reads {
    fn note_null_tests(&mut self, node: &Node) {
        let tested = match node {
            Node::Not(negated) => return self.note_null_tests(negated),
            Node::IsNull(operand) => std::slice::from_ref(&**operand),
            Node::NotDistinct(pair) => &pair[..],
            Node::Coalesce(choices) => &choices[..choices.len().saturating_sub(1)],
            _ => return,
        };
        let variables = tested.iter().filter_map(|node| if let Node::Variable(it) = node { Some(*it) } else { None });
        self.null_tests.extend(variables);
    }

    pub fn fields_of(&self, variable: Variable) -> Option<Vec<Text>> {
        let fields: Vec<Text> =
            self.paths.iter().filter(|(of, _)| *of == variable).map(|(_, name)| name.clone()).collect();
        (fields.len() == self.mentions.iter().filter(|mention| **mention == variable).count()).then_some(fields)
    }
}

pub struct Lowering<'a> {
    source: &'a Source<'a>,
    allowed: &'a [Variable],
    reads: &'a mut Reads,
    /// Present in a field of an aggregation, outside the arguments of its aggregates.
    accumulators: Option<(&'a mut Vec<Accumulator>, Input)>,
    /// The names of a row pattern.
    matched: &'a [String],
    /// The parameters of the enclosing lambdas, outermost first.
    elements: Vec<String>,
    depth: usize,
    /// Counts what is known only per record. A subtree that does not raise it is constant.
    inputs: usize,
    /// Whether evaluation may skip this subtree, so that an error in it is not certain.
    conditional: bool,
    failing: FailingConstants,
    folded_bytes: usize,
}

impl<'a> Lowering<'a> {
    pub fn scalar(
        source: &'a Source<'a>,
        (allowed, matched): (&'a [Variable], &'a [String]),
        reads: &'a mut Reads,
        failing: FailingConstants,
    ) -> Lowered {
        Self { matched, ..Self::new(source, allowed, reads, None) }.lower_root(failing)
    }

    /// Appends the field's aggregates to `accumulators`.
    pub fn aggregate_field(
        source: &'a Source<'a>,
        allowed: &'a [Variable],
        reads: &'a mut Reads,
        accumulators: (&'a mut Vec<Accumulator>, Input),
        failing: FailingConstants,
    ) -> Lowered {
        Self::new(source, allowed, reads, Some(accumulators)).lower_root(failing)
    }

    fn new(
        source: &'a Source<'a>,
        allowed: &'a [Variable],
        reads: &'a mut Reads,
        accumulators: Option<(&'a mut Vec<Accumulator>, Input)>,
    ) -> Self {
        let (depth, inputs, folded_bytes) = (0, 0, 0);
        Self {
            source,
            allowed,
            reads,
            accumulators,
            matched: &[],
            elements: Vec::new(),
            depth,
            inputs,
            conditional: false,
            failing: FailingConstants::Refuse,
            folded_bytes,
        }
    }

    fn lower_root(mut self, failing: FailingConstants) -> Lowered {
        (self.conditional, self.failing) = (failing == FailingConstants::Defer, failing);
        self.lower(&self.source.tree).map_err(|error| blame_odd_name(self.source.text, error))
    }

    fn lower(&mut self, sql: &Sql) -> Lowered {
        self.lower_with(sql, Self::translate)
    }

    fn lower_with(&mut self, sql: &Sql, translate: fn(&mut Self, &Sql) -> Lowered) -> Lowered {
        let (depth, inputs) = (self.depth, self.inputs);
        self.descend(1)?;
        let node = translate(self, sql)?;
        self.depth = depth;
        self.reads.note_null_tests(&node);
        if self.inputs == inputs { self.fold(node, sql) } else { Ok(node) }
    }

    fn descend(&mut self, levels: usize) -> Result<(), CompileError> {
        self.depth += levels;
        if self.depth > MAX_DEPTH { Err(too_deep(self.source.text)) } else { Ok(()) }
    }

    fn fold(&mut self, node: Node, sql: &Sql) -> Lowered {
        if node.constant().is_some() || self.folded_bytes > MAX_FOLDED_BYTES || allowance::check().is_err() {
            return Ok(node);
        }
        let value = node.evaluate(Env::new(&Scope::empty())).map(|value| value.into_owned());
        if recovery::take_recovered().is_some() {
            // Each record that meets the error must count it.
            self.inputs += 1;
            return Ok(node);
        }
        // Work counts as bytes do, at a rate that lets a whole file take about a second.
        allowance::spend(value.as_ref().map_or(0, Value::footprint) + work::spent() / 32);
        match value {
            Ok(value) => {
                self.folded_bytes += value.footprint();
                Ok(Node::Constant(value))
            }
            Err(_) if self.conditional => Ok(node),
            Err(error) => Err(self.error(sql, error)),
        }
    }

    /// Lowers what evaluation may skip.
    fn conditionally(&mut self, sql: &Sql) -> Lowered {
        let outer = std::mem::replace(&mut self.conditional, true);
        let node = self.lower(sql);
        self.conditional = outer;
        node
    }

    fn lower_all<'s>(&mut self, all: impl IntoIterator<Item = &'s Sql>) -> Result<Vec<Node>, CompileError> {
        all.into_iter().map(|sql| self.lower(sql)).collect()
    }

    /// Lowers terms of which only the first is always evaluated.
    fn lower_in_turn(&mut self, all: &[&Sql]) -> Result<Vec<Node>, CompileError> {
        let lower = |(index, sql): (usize, &&Sql)| if index == 0 { self.lower(sql) } else { self.conditionally(sql) };
        all.iter().enumerate().map(lower).collect()
    }

    fn pair(&mut self, left: &Sql, right: &Sql) -> Result<Box<[Node; 2]>, CompileError> {
        Ok(Box::new([self.lower(left)?, self.lower(right)?]))
    }

    fn translate(&mut self, sql: &Sql) -> Lowered {
        match sql {
            Sql::Value(literal) => self.literal(&literal.value, sql),
            Sql::Nested(inner) => self.lower(inner),
            Sql::Identifier(name) => self.variable(name),
            Sql::CompoundIdentifier(names) => self.dotted_path(names),
            Sql::CompoundFieldAccess { root, access_chain } => self.path(root, access_chain),
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right, sql),
            Sql::UnaryOp { op, expr } => self.unary(op, expr, sql),
            Sql::Function(function) => self.function(function),
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Cast { kind, expr, data_type, format: None } => {
                self.cast(expr, data_type, *kind == ast::CastKind::TryCast, sql)
            }
            Sql::TypedString(typed) => self.cast(&Sql::Value(typed.value.clone()), &typed.data_type, false, sql),
            Sql::Dictionary(fields) => self.object(&Vec::from_iter(fields.iter().map(|it| (&it.key, &*it.value)))),
            Sql::AtTimeZone { timestamp, time_zone } => self.at_time_zone(time_zone, timestamp),
            Sql::Array(_)
            | Sql::Extract { .. }
            | Sql::Position { .. }
            | Sql::Substring { .. }
            | Sql::Trim { .. }
            | Sql::Like { .. }
            | Sql::ILike { .. } => self.special_call(sql),
            _ => self.predicate(sql),
        }
    }

    fn literal(&self, literal: &ast::Value, sql: &Sql) -> Lowered {
        Ok(Node::Constant(match literal {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(flag) => Value::Bool(*flag),
            ast::Value::SingleQuotedString(text) => text.as_str().into(),
            ast::Value::Number(digits, false) => self.number("", digits, sql)?,
            _ => return Err(self.unsupported(sql)),
        }))
    }

    fn number(&self, sign: &str, digits: &str, sql: &Sql) -> Result<Value, CompileError> {
        let digits = digits.replace('_', "");
        let number = if digits.contains(['e', 'E']) {
            format!("{sign}{digits}").parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
        } else if digits.contains('.') {
            let text = format!("{sign}{digits}");
            let too_long = || json::parse(&text).ok();
            Decimal::parse(&text)
                .map(Value::from)
                .or_else(too_long)
                .or_else(|| Decimal::parse_rounded(&text, Decimal::MAX_SCALE).map(Value::from))
        } else {
            let significant = Some(digits.trim_start_matches('0')).filter(|digits| !digits.is_empty());
            significant.map_or(Some(Value::Int(0)), |digits| json::parse(&format!("{sign}{digits}")).ok())
        };
        number.ok_or_else(|| self.error(sql, "this number is out of range"))
    }

    fn case(&mut self, operand: Option<&Sql>, conditions: &[ast::CaseWhen], otherwise: Option<&Sql>) -> Lowered {
        let operand = operand.map(|operand| self.lower(operand).map(Box::new)).transpose()?;
        let mut branches = Vec::new();
        for ast::CaseWhen { condition, result } in conditions {
            let when = if branches.is_empty() { self.lower(condition) } else { self.conditionally(condition) };
            branches.push([when?, self.conditionally(result)?]);
        }
        let otherwise = Box::new(otherwise.map_or(Ok(Node::NULL), |otherwise| self.conditionally(otherwise))?);
        Ok(Node::Case { operand, branches, otherwise })
    }

    fn cast(&mut self, operand: &Sql, to: &ast::DataType, or_null: bool, sql: &Sql) -> Lowered {
        let to = Type::parse(&to.to_string()).map_err(|message| match to {
            ast::DataType::Custom(name, _) => CompileError::new(message, self.source.range(name.span())),
            _ => self.error(sql, message),
        })?;
        Ok(Node::Cast { operand: Box::new(self.lower(operand)?), to, or_null })
    }

    fn object(&mut self, fields: &[(&ast::Ident, &Sql)]) -> Lowered {
        let mut names = Vec::new();
        for (key, _) in fields {
            let name = Text::from(&key.value);
            if names.contains(&name) {
                return Err(self.error_at(key, format_args!("the field `{}` is given twice", excerpt(&name))));
            }
            names.push(name);
        }
        Ok(Node::Object(
            rillway_record::FieldNames::from(names).into(),
            self.lower_all(fields.iter().map(|(_, value)| *value))?,
        ))
    }

    fn unsupported(&self, sql: &Sql) -> CompileError {
        self.error(sql, "this syntax is not supported in expressions")
    }

    fn error(&self, sql: &Sql, message: impl ToString) -> CompileError {
        CompileError::new(message, self.source.range(sql.span()))
    }

    fn error_at(&self, name: &ast::Ident, message: impl ToString) -> CompileError {
        CompileError::new(message, self.source.range(name.span))
    }
}
