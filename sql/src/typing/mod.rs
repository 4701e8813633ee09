//! Checks the types of an expression, and writes it in the language that plans hold.
//!
//! The types are known here, so each operator becomes the one function that has ksqlDB's meaning for them.

mod aggregates;
mod casts;
mod coercion;
mod functions;
mod generic;
mod lambdas;
mod operators;
mod typed;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bigdecimal::BigDecimal;
use rillway_expr::text_literal;
use rillway_plan::Mistake;
use rillway_record::{Decimal, did_you_mean};
use rillway_schema::{Column, Type};

pub use self::aggregates::{Limits, is_aggregate};
pub use self::functions::function_names;
pub use self::generic::is_table_function;
pub use self::typed::{Typed, field};
use crate::syntax::ast::{Expr, Op};

/// What one expression of a plan may take.
const MAX_TEXT_BYTES: usize = 64 << 10;

pub type Checked = Result<Typed, Mistake>;

/// Checks the expressions of one step of a query.
#[derive(Clone)]
pub struct Checker<'a> {
    /// The query's columns as this step reads them. One that it cannot read has the reason.
    columns: &'a [Result<Typed, String>],
    /// Expressions that an earlier step has computed, such as keys of groups and aggregates.
    known: &'a [(Expr, Typed)],
    /// An error gives NULL and is counted, where ksqlDB would hide it. Otherwise it fails the record.
    recovers: bool,
    /// The parameters of the lambdas around the expression in hand, innermost last.
    parameters: Vec<(String, Typed)>,
    /// The parts that have been checked, by their addresses. It is present only while a whole expression is borrowed.
    checked: Option<Rc<RefCell<HashMap<*const Expr, Typed>>>>,
}

impl<'a> Checker<'a> {
    pub fn new(columns: &'a [Result<Typed, String>], recovers: bool) -> Self {
        Self { columns, known: &[], recovers, parameters: Vec::new(), checked: None }
    }

    pub fn knowing(self, known: &'a [(Expr, Typed)]) -> Self {
        Self { known, ..self }
    }

    /// A whole expression, such as a column of a result.
    pub fn value(&self, expr: &Expr) -> Checked {
        self.check(expr).map(|typed| self.bounded(typed))
    }

    /// A whole expression that must have a type.
    pub fn column(&self, expr: &Expr) -> Result<(Typed, Type), Mistake> {
        let typed = self.value(expr)?;
        let of = typed
            .of
            .clone()
            .ok_or_else(|| expr.mistake("NULL has no type; give it one, as in CAST(NULL AS STRING)"))?;
        Ok((typed, of))
    }

    /// The text of a condition, for a place where NULL and false are alike.
    pub fn condition(&self, expr: &Expr) -> Result<String, Mistake> {
        let terms = if expr.it.op == Op::And { &expr.it.args[..] } else { std::slice::from_ref(expr) };
        let term = |term| {
            let typed = self.boolean(term)?;
            let plain = typed.unless_null.clone().map_or(typed.clone(), |text| Typed { text, ..typed });
            Ok(self.bounded(plain).text)
        };
        Ok(terms.iter().map(term).collect::<Result<Vec<_>, Mistake>>()?.join(" AND "))
    }

    /// Stops what goes wrong within an expression at its edge, where ksqlDB would catch an exception.
    fn bounded(&self, mut typed: Typed) -> Typed {
        if typed.requires {
            typed = Typed { text: format!("ksql_bounded({})", typed.text), is_never_null: false, ..typed }.fallible();
        }
        if typed.can_fail && self.recovers {
            typed =
                Typed { text: format!("ksql_recover({})", typed.text), can_fail: false, is_never_null: false, ..typed };
        }
        Typed { requires: false, null_spreads: false, unless_null: None, ..typed }
    }

    fn boolean(&self, expr: &Expr) -> Checked {
        match self.check(expr)? {
            typed @ Typed { of: Some(Type::Boolean), .. } => Ok(typed),
            other => Err(expr.mistake(format_args!("expected a BOOLEAN, found {}", other.describe()))),
        }
    }

    /// Finding a common type looks at each part more than once, which would double the time with each level of nesting.
    fn check(&self, expr: &Expr) -> Checked {
        let Some(checked) = &self.checked else {
            return Self { checked: Some(Rc::default()), ..self.clone() }.check(expr);
        };
        if let Some(typed) = checked.borrow().get(&std::ptr::from_ref(expr)) {
            return Ok(typed.clone());
        }
        self.check_anew(expr).inspect(|typed| _ = checked.borrow_mut().insert(expr, typed.clone()))
    }

    fn check_anew(&self, expr: &Expr) -> Checked {
        if let Some((_, typed)) = self.known.iter().find(|(known, _)| known == expr) {
            return Ok(typed.clone());
        }
        let args = &expr.it.args[..];
        let typed = match &expr.it.op {
            Op::Null => Typed { of: None, ..Typed::new("NULL", Type::String) },
            Op::Boolean(flag) => Typed::constant(flag.to_string(), Type::Boolean),
            Op::Text(text) => Typed::constant(text_literal(text), Type::String),
            Op::Number(digits) => number(digits).ok_or_else(|| expr.mistake("this number is out of range"))?,
            Op::Column(index) => self.columns[*index].clone().map_err(|reason| expr.mistake(reason))?,
            Op::Parameter(name) => {
                let found = self.parameters.iter().rfind(|(known, _)| known == name);
                found
                    .map(|(_, typed)| typed.clone())
                    .ok_or_else(|| expr.mistake("a lambda's parameter cannot be used here"))?
            }
            Op::Name(_, name) => return Err(expr.mistake(format_args!("expected a constant, found the name `{name}`"))),
            Op::Unit(_) => return Err(expr.mistake("a unit of time cannot stand here")),
            Op::Lambda(_) => return Err(expr.mistake("only TRANSFORM, FILTER and REDUCE take a lambda")),
            Op::Field(name) => self.field(expr, name)?,
            Op::Index => self.index(&args[0], &args[1])?,
            Op::Cast(to) => self.cast_expr(&args[0], to).map_err(|mistake| mistake.or_at(Some(&expr.span)))?,
            Op::Array | Op::Map | Op::Struct(_) => self.constructor(expr)?,
            Op::Call(name) => self.call(expr, name)?,
            Op::Declared(function) => self.declared_call(expr, function)?,
            _ => self.operator(expr)?,
        };
        if typed.text.len() > MAX_TEXT_BYTES {
            return Err(
                expr.mistake(format_args!("compiled, this expression exceeds the limit of {MAX_TEXT_BYTES} bytes"))
            );
        }
        Ok(typed)
    }

    fn field(&self, expr: &Expr, name: &str) -> Checked {
        let parent = self.check(&expr.it.args[0])?;
        let Some(Type::Struct(fields)) = &parent.of else {
            return Err(expr.mistake(format_args!("`->` takes a field of a STRUCT, not of {}", parent.describe())));
        };
        let found = fields.iter().find(|field| field.name == name).ok_or_else(|| {
            let hint = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
            expr.mistake(format_args!("the struct has no field `{name}`{hint}"))
        })?;
        Ok(Typed::from_parts(field(&parent.text, name), found.of.clone(), [&parent]))
    }

    fn index(&self, parent: &Expr, index: &Expr) -> Checked {
        let (whole, at) = (self.check(parent)?, self.check(index)?.required());
        let of = match (&whole.of, &at.of) {
            (Some(Type::Array(of)), Some(Type::Int | Type::BigInt)) | (Some(Type::Map(of)), Some(Type::String)) => of,
            (Some(Type::Array(_)), _) => {
                return Err(
                    index.mistake(format_args!("an array takes an integer as its index, not {}", at.describe()))
                );
            }
            (Some(Type::Map(_)), _) => {
                return Err(index.mistake(format_args!("a map takes a STRING as its key, not {}", at.describe())));
            }
            _ => {
                return Err(
                    parent.mistake(format_args!("`[]` takes from an ARRAY or a MAP, not from {}", whole.describe()))
                );
            }
        };
        Ok(Typed::from_parts(format!("list_extract({}, {})", whole.text, at.text), (**of).clone(), [&whole, &at]))
    }

    fn constructor(&self, expr: &Expr) -> Checked {
        let args = Vec::from_iter(&expr.it.args);
        let typeless = |what| {
            expr.mistake(format_args!("{what} needs one that is not NULL, to have a type; use CAST(NULL AS ...)"))
        };
        match &expr.it.op {
            Op::Struct(names) => {
                let (mut fields, mut values) = (Vec::<Column>::new(), Vec::new());
                for (name, value) in names.iter().zip(args) {
                    if fields.iter().any(|field| field.name == *name) {
                        return Err(expr.mistake(format_args!("the field `{name}` is given twice")));
                    }
                    let (typed, of) = self.column(value)?;
                    fields.push(Column::new(name, of));
                    values.push(typed);
                }
                Ok(Typed::object(fields, &values))
            }
            Op::Array => {
                let (of, items) = self.unify(&args)?;
                Ok(Typed::list(&items, of.ok_or_else(|| typeless("among its items, an array"))?))
            }
            _ => {
                let [keys, values] = [0, 1].map(|first| Vec::from_iter(args.iter().copied().skip(first).step_by(2)));
                let ((of_keys, keys), (of, values)) = (self.unify(&keys)?, self.unify(&values)?);
                match of_keys.ok_or_else(|| typeless("among its keys, a map"))? {
                    Type::String => {}
                    other => return Err(expr.mistake(format_args!("the keys of a map must be STRING, not {other}"))),
                }
                let entries =
                    keys.iter().zip(&values).map(|(key, value)| format!("{{K: {}, V: {}}}", key.text, value.text));
                let text = format!("ksql_map([{}])", Vec::from_iter(entries).join(", "));
                let of = of.ok_or_else(|| typeless("among its values, a map"))?;
                Ok(Typed::from_parts(text, Type::map(of), keys.iter().chain(&values)))
            }
        }
    }
}

/// With an exponent it is a DOUBLE, and with only a point a DECIMAL.
fn number(digits: &str) -> Option<Typed> {
    if digits.contains(['e', 'E']) {
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
        Some(Typed::constant(format!("{number:e}"), Type::Double))
    } else if digits.contains('.') {
        decimal(&digits.parse().ok()?)
    } else {
        let integer: i64 = digits.parse().ok()?;
        Some(Typed::constant(
            integer.to_string(),
            if i32::try_from(integer).is_ok() { Type::Int } else { Type::BigInt },
        ))
    }
}

fn decimal(number: &BigDecimal) -> Option<Typed> {
    let scale = Some(number.fractional_digit_count()).filter(|scale| scale.abs() <= Decimal::MAX_DIGITS.into())?.max(0);
    let number = number.with_scale(scale);
    let precision = number.digits().max(scale as u64 + 1);
    let of = Type::Decimal { precision: precision as u32, scale: scale as u32 };
    (number.digits() <= Decimal::MAX_DIGITS.into()).then(|| Typed::constant(number.to_plain_string(), of))
}
