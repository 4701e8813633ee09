//! The one type that several expressions take, as the items of an array or of `IN` do.

use bigdecimal::BigDecimal;
use rillway_plan::Mistake;
use rillway_schema::{Column, Type};

use super::casts::digits;
use super::typed::Typed;
use super::{Checked, Checker, decimal, number};
use crate::syntax::ast::{Expr, Op};

/// The type that holds the values of both without loss, but for a DOUBLE's rounding.
pub(super) fn wider(one: &Type, other: &Type) -> Option<Type> {
    Some(match (one, other) {
        _ if one == other => one.clone(),
        _ if one.is_integer() && other.is_integer() => Type::BigInt,
        (Type::Double, number) | (number, Type::Double) if number.is_number() => Type::Double,
        _ if one.is_number() && other.is_number() => {
            let [(p1, s1), (p2, s2)] = [one, other].map(digits);
            Type::Decimal { precision: (p1 - s1).max(p2 - s2) + s1.max(s2), scale: s1.max(s2) }
        }
        (Type::Array(one), Type::Array(other)) => Type::array(wider(one, other)?),
        (Type::Map(one), Type::Map(other)) => Type::map(wider(one, other)?),
        (Type::Struct(one), Type::Struct(other)) => {
            let mut fields = one.clone();
            for field in other {
                match fields.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => known.of = wider(&known.of, &field.of)?,
                    None => fields.push(field.clone()),
                }
            }
            Type::Struct(fields)
        }
        _ => return None,
    })
}

/// Whether values of a `wider` type keep their meaning as this one. A decimal that is too large fails when it is cast.
fn keeps(own: &Type, wider: &Type) -> bool {
    match (own, wider) {
        (Type::Decimal { scale, .. }, Type::Decimal { scale: its, .. }) => scale >= its,
        (Type::Array(own), Type::Array(its)) | (Type::Map(own), Type::Map(its)) => keeps(own, its),
        (Type::Struct(own), Type::Struct(its)) => own.iter().zip(its).all(|(own, its)| keeps(&own.of, &its.of)),
        _ => own == wider,
    }
}

/// Text in quotes as a number.
fn numeral(text: &str) -> Option<Typed> {
    let text = text.trim();
    number(text).filter(|_| !text.contains(['e', 'E'])).or_else(|| decimal(&text.parse().ok()?))
}

fn truth(text: &str) -> Option<bool> {
    let text = text.trim().to_ascii_lowercase();
    let words = [("true", true), ("yes", true), ("false", false), ("no", false)];
    words.into_iter().find(|(word, _)| !text.is_empty() && word.starts_with(&text)).map(|(_, truth)| truth)
}

impl Checker<'_> {
    /// The type of all, unless all are NULL, and each as a value of it. A literal takes the type of what is before it.
    pub(super) fn unify(&self, all: &[&Expr]) -> Result<(Option<Type>, Vec<Typed>), Mistake> {
        let mut common = None;
        for expr in all {
            common = self.widened(common, expr)?;
        }
        let convert = |expr: &&Expr| common.as_ref().map_or_else(|| self.value(expr), |to| self.coerce(expr, to));
        Ok((common.clone(), all.iter().map(convert).collect::<Result<_, _>>()?))
    }

    fn widened(&self, so_far: Option<Type>, expr: &Expr) -> Result<Option<Type>, Mistake> {
        let Some(so_far) = so_far else { return Ok(self.check(expr)?.of) };
        let of_parts = |of: &Type, parts: &mut dyn Iterator<Item = &Expr>| {
            let mut of = of.clone();
            for part in parts {
                of = self.widened(Some(of), part)?.expect("it had one");
            }
            Ok::<_, Mistake>(of)
        };
        let common = match (&expr.it.op, &so_far) {
            (Op::Array, Type::Array(item)) => Some(Type::array(of_parts(item, &mut expr.it.args.iter())?)),
            (Op::Map, Type::Map(value)) => {
                Some(Type::map(of_parts(value, &mut expr.it.args.iter().skip(1).step_by(2))?))
            }
            (Op::Struct(names), Type::Struct(fields)) => {
                let mut fields = fields.clone();
                for (name, value) in names.iter().zip(&expr.it.args) {
                    match fields.iter_mut().find(|field| field.name == *name) {
                        Some(field) => field.of = of_parts(&field.of, &mut std::iter::once(value))?,
                        None => fields.push(Column::new(name, self.column(value)?.1)),
                    }
                }
                Some(Type::Struct(fields))
            }
            (Op::Text(text), of) if of.is_number() => numeral(text).and_then(|number| wider(of, &number.of?)),
            (Op::Text(text), Type::Boolean) => truth(text).map(|_| Type::Boolean),
            (Op::Text(_), Type::Timestamp | Type::Date | Type::Time)
            | (Op::Number(_) | Op::Boolean(_), Type::String) => Some(so_far.clone()),
            _ => self.check(expr)?.of.map_or(Some(so_far.clone()), |of| wider(&so_far, &of)),
        };
        match common {
            Some(common) => Ok(Some(common)),
            None => Err(expr.mistake(format_args!(
                "expected {so_far}, as before it, found {}; use CAST",
                self.check(expr)?.describe()
            ))),
        }
    }

    /// A number as one of another type that holds it. A decimal constant fits any decimal that has room for its digits.
    pub fn widened_to(&self, number: &Typed, to: &Type) -> Option<Typed> {
        let constant =
            number.text.trim_matches(['(', ')']).parse().ok().and_then(|it: BigDecimal| decimal(&it.normalized()));
        let of = constant.and_then(|it| it.of).filter(|_| matches!(to, Type::Decimal { .. })).or(number.of.clone())?;
        (to.is_number() && wider(&of, to)? == *to).then(|| self.cast(number, to).ok()).flatten()
    }

    /// A value for a column of this type, as `INSERT` takes it.
    pub fn assigned(&self, expr: &Expr, to: &Type) -> Checked {
        let fits = match (self.widened(Some(to.clone()), expr), &expr.it.op) {
            (Ok(common), _) => common.is_some_and(|common| keeps(to, &common)),
            (Err(_), Op::Text(_)) => *to == Type::Bytes,
            (Err(_), Op::Number(_)) => {
                return match self.check(expr)? {
                    count @ Typed { of: Some(Type::Int | Type::BigInt), .. } if *to == Type::Timestamp => Ok(count),
                    other => Err(expr.mistake(format_args!("expected {to}, found {}", other.describe()))),
                };
            }
            (Err(_), _) => false,
        };
        if fits {
            self.coerce(expr, to)
        } else {
            Err(expr.mistake(format_args!("expected {to}, found {}", self.check(expr)?.describe())))
        }
    }

    fn coerce(&self, expr: &Expr, to: &Type) -> Checked {
        let args = &expr.it.args;
        let typed = match (&expr.it.op, to) {
            (Op::Text(text), to) if to.is_number() => numeral(text).map_or_else(|| self.check(expr), Ok)?,
            (Op::Text(text), Type::Boolean) if let Some(truth) = truth(text) => {
                Typed::constant(truth.to_string(), Type::Boolean)
            }
            (Op::Array, Type::Array(item)) => Typed::list(
                &args.iter().map(|it| self.coerce(it, item)).collect::<Result<Vec<_>, _>>()?,
                (**item).clone(),
            ),
            (Op::Map, Type::Map(value)) => {
                let parts =
                    args.iter().zip([&Type::String, value].into_iter().cycle()).map(|(it, of)| self.coerce(it, of));
                let parts = parts.collect::<Result<Vec<_>, _>>()?;
                let entries = parts.chunks(2).map(|entry| format!("{{K: {}, V: {}}}", entry[0].text, entry[1].text));
                Typed::from_parts(format!("ksql_map([{}])", Vec::from_iter(entries).join(", ")), to.clone(), &parts)
            }
            (Op::Struct(names), Type::Struct(fields)) => {
                if let Some(name) = names.iter().find(|name| fields.iter().all(|field| field.name != **name)) {
                    return Err(expr.mistake(format_args!("{to} has no field `{name}`")));
                }
                let value = |field: &Column| match names.iter().position(|name| *name == field.name) {
                    Some(index) => self.coerce(&args[index], &field.of),
                    None => Ok(Typed::new("NULL", field.of.clone())),
                };
                Typed::object(fields.clone(), &fields.iter().map(value).collect::<Result<Vec<_>, _>>()?)
            }
            _ => self.check(expr)?,
        };
        Ok(self.bounded(self.cast(&typed, to).map_err(|mistake| mistake.or_at(Some(&expr.span)))?))
    }
}
