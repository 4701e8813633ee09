//! Arithmetic, comparisons, logic and `CASE`.

use rillway_expr::text_literal;
use rillway_plan::Mistake;
use rillway_record::Decimal;
use rillway_schema::Type;

use super::casts::digits;
use super::coercion::wider;
use super::typed::{Typed, texts};
use super::{Checked, Checker};
use crate::syntax::ast::{Expr, Op};

/// A comparison with NULL is false, unless that NULL spreads.
fn predicate(text: String, operands: &[Typed]) -> Typed {
    let plain = Typed::from_parts(format!("({text})"), Type::Boolean, operands);
    if operands.iter().all(|it| it.is_never_null || it.null_spreads) {
        let null_spreads = operands.iter().any(|it| it.null_spreads);
        return Typed { null_spreads, is_never_null: !null_spreads, ..plain };
    }
    Typed { text: format!("coalesce({text}, false)"), unless_null: Some(plain.text.clone()), ..plain }.never_null()
}

/// Only where all NULLs spread can the result's NULL stand for them.
fn for_predicate(operands: Vec<Typed>) -> Vec<Typed> {
    let are_alike = operands.iter().all(|it| it.is_never_null || it.null_spreads);
    if are_alike { operands } else { operands.into_iter().map(Typed::required).collect() }
}

impl Checker<'_> {
    pub(super) fn operator(&self, expr: &Expr) -> Checked {
        let args = &expr.it.args[..];
        match &expr.it.op {
            Op::Arithmetic(sign) => self
                .arithmetic(sign, self.check(&args[0])?, self.check(&args[1])?)
                .map_err(|it| it.or_at(Some(&expr.span))),
            Op::Negate => match self.check(&args[0])? {
                number @ Typed { of: Some(Type::Decimal { .. }), .. } => {
                    Ok(Typed { text: format!("(-{})", number.text), ..number }.unboxed())
                }
                other => self
                    .arithmetic("*", Typed::constant("-1".into(), Type::Int), other)
                    .map_err(|_| expr.mistake("`-` takes a number")),
            },
            Op::Compare(sign) => {
                let sides = for_predicate(self.comparable(expr, !matches!(*sign, "=" | "<>"))?);
                Ok(predicate(format!("{} {sign} {}", sides[0].text, sides[1].text), &sides))
            }
            Op::Between => {
                let all = for_predicate(self.comparable(expr, true)?);
                Ok(predicate(format!("{} BETWEEN {} AND {}", all[0].text, all[1].text, all[2].text), &all))
            }
            Op::IsDistinct => {
                let sides = Vec::from_iter(self.comparable(expr, false)?.into_iter().map(Typed::required));
                let text = format!("({} IS DISTINCT FROM {})", sides[0].text, sides[1].text);
                Ok(Typed::from_parts(text, Type::Boolean, &sides).never_null())
            }
            Op::IsNull => {
                Ok(self.check(&args[0])?.required().map(Type::Boolean, |text| format!("({text} IS NULL)")).never_null())
            }
            Op::In => {
                let (_, all) = self.unify(&Vec::from_iter(args))?;
                Ok(predicate(format!("{} IN ({})", all[0].text, texts(&all[1..])), &all))
            }
            Op::Like(escape) => {
                let text = |arg: &Expr| match self.check(arg)? {
                    typed @ Typed { of: Some(Type::String), .. } => Ok(typed.unboxed()),
                    other => Err(arg.mistake(format_args!("LIKE takes a STRING, not {}", other.describe()))),
                };
                let (sides, escape) = (
                    [text(&args[0])?, text(&args[1])?],
                    escape.as_ref().map(|it| format!(" ESCAPE {}", text_literal(it))),
                );
                let like = predicate(
                    format!("{} LIKE {}{}", sides[0].text, sides[1].text, escape.unwrap_or_default()),
                    &sides,
                );
                Ok(Typed { can_fail: like.can_fail || !matches!(args[1].it.op, Op::Text(_)), ..like })
            }
            Op::Not => Ok(self.boolean(&args[0])?.unboxed().map(Type::Boolean, |text| format!("(NOT {text})"))),
            Op::And | Op::Or => {
                let terms = args
                    .iter()
                    .map(|arg| Ok(self.boolean(arg)?.unboxed().required()))
                    .collect::<Result<Vec<_>, Mistake>>()?;
                let word = if expr.it.op == Op::And { " AND " } else { " OR " };
                let text = Vec::from_iter(terms.iter().map(|term| term.text.as_str())).join(word);
                Ok(Typed::from_parts(format!("({text})"), Type::Boolean, &terms).never_null())
            }
            _ => self.case(expr),
        }
    }

    pub(super) fn arithmetic(&self, sign: &str, left: Typed, right: Typed) -> Checked {
        let misfit =
            || Mistake::new(format_args!("`{sign}` cannot be applied to {} and {}", left.describe(), right.describe()));
        let (Some(one), Some(other)) = (&left.of, &right.of) else { return Err(misfit()) };
        if (sign, one, other) == ("+", &Type::String, &Type::String) {
            // As in Java, NULL is joined as a word.
            let spelled = |side: &Typed| {
                if side.is_never_null { side.text.clone() } else { format!("coalesce({}, 'null')", side.text) }
            };
            let text = format!("concat({}, {})", spelled(&left), spelled(&right));
            return Ok(Typed::from_parts(text, Type::String, [&left, &right]).never_null().fallible());
        }
        let (a, b) = (&left.text, &right.text);
        let of = wider(one, other).filter(Type::is_number).ok_or_else(misfit)?;
        let exact = |text, of| Typed::from_parts(text, of, [&left, &right]);
        let result = match (of, sign) {
            (Type::Double, _) => exact(format!("ksql_real('{sign}', {a}, {b})"), Type::Double),
            (Type::Decimal { .. }, _) => {
                let ((p1, s1), (p2, s2)) = (digits(one), digits(other));
                let (whole, scale) = match sign {
                    "+" | "-" => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
                    "*" => (p1 - s1 + p2 - s2 + 1, s1 + s2),
                    "/" => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
                    _ => ((p1 - s1).min(p2 - s2), s1.max(s2)),
                };
                if scale > Decimal::MAX_DIGITS {
                    return Err(Mistake::new(format_args!(
                        "the result would have {scale} decimal places, and the limit is {}; use CAST",
                        Decimal::MAX_DIGITS
                    )));
                }
                let text = match sign {
                    "/" => format!("ksql_divide({a}, {b}, {scale})"),
                    // Beyond its digits, the plain operator would round.
                    _ if whole + scale > Decimal::MAX_DIGITS => format!("ksql_exact({a} {sign} {b}, {scale})"),
                    _ => format!("({a} {sign} {b})"),
                };
                exact(text, Type::Decimal { precision: (whole + scale).max(1), scale }).fallible()
            }
            (of, "%") => exact(format!("({a} % {b})"), of).fallible(),
            (Type::Int, "/") => self.narrowed(&exact(format!("({a} // {b})"), Type::BigInt).fallible(), &Type::Int),
            (Type::Int, _) => self.narrowed(&exact(format!("({a} {sign} {b})"), Type::BigInt), &Type::Int),
            (of, "/") => exact(format!("({a} // {b})"), of).fallible(),
            (of, _) if self.recovers => {
                self.narrowed(&exact(format!("(CAST({a} AS DECIMAL(38, 0)) {sign} {b})"), of.clone()), &of)
            }
            (of, _) => exact(format!("({a} {sign} {b})"), of).fallible(),
        };
        Ok(Typed { is_never_null: left.is_never_null && right.is_never_null, ..result }.unboxed())
    }

    /// The operands of a comparison, each made comparable with the first.
    fn comparable(&self, expr: &Expr, is_ordered: bool) -> Result<Vec<Typed>, Mistake> {
        use Type::*;
        let mut all = expr.it.args.iter().map(|arg| self.check(arg)).collect::<Result<Vec<_>, _>>()?;
        let types = all.iter().map(|typed| typed.of.clone()).collect::<Option<Vec<_>>>();
        let types = types.ok_or_else(|| expr.mistake("nothing can be compared with NULL; use IS NULL"))?;
        let common = [Timestamp, Date, Time].into_iter().find(|time| types.contains(time));
        for (typed, of) in all.iter_mut().zip(&types) {
            let first = &types[0];
            let fits = match (&common, of) {
                (Some(Time), of) => matches!(of, Time | String),
                (Some(_), of) => matches!(of, Timestamp | Date | String),
                (None, Boolean | Array(_) | Map(_) | Struct(_)) if is_ordered => {
                    return Err(expr.mistake(format_args!("{of} has no order; it can only be tested for being equal")));
                }
                (None, _) => wider(first, of).is_some(),
            };
            if !fits {
                let other = types.iter().find(|other| *other != first).unwrap_or(of);
                return Err(expr.mistake(format_args!("{first} cannot be compared with {other}; use CAST")));
            }
            *typed = match &common {
                Some(time) => self.cast(typed, time)?,
                None if *of == Double && expr.it.op != Op::IsDistinct && !is_literal(typed) => Typed {
                    is_never_null: false,
                    ..typed.clone().required().map(Double, |text| format!("ksql_comparable({text})"))
                },
                None => typed.clone(),
            };
        }
        Ok(all)
    }

    fn case(&self, expr: &Expr) -> Checked {
        let (mut parts, mut results, mut of) = (Vec::new(), Vec::new(), None::<Type>);
        for branch in expr.it.args.chunks(2) {
            let (result, conditions) = branch.split_last().expect("no chunk is empty");
            parts.extend(
                conditions.first().map(|when| self.boolean(when)).transpose()?.map(|it| it.unboxed().required()),
            );
            let typed = self.check(result)?.required();
            of = match (of, &typed.of) {
                (Some(of), Some(own)) => Some(wider(&of, own).ok_or_else(|| {
                    result.mistake(format_args!("expected {of}, as in the results before it, found {own}"))
                })?),
                (of, own) => of.or(own.clone()),
            };
            results.push(typed);
        }
        let of = of.ok_or_else(|| expr.mistake("CASE needs a result that is not NULL, to have a type"))?;
        let results = results.iter().map(|result| self.cast(result, &of)).collect::<Result<Vec<_>, _>>()?;
        let branch = |(index, result): (usize, &Typed)| match parts.get(index) {
            Some(when) => format!("WHEN {} THEN {} ", when.unless_null.as_ref().unwrap_or(&when.text), result.text),
            None => format!("ELSE {} ", result.text),
        };
        let text = format!("CASE {}END", String::from_iter(results.iter().enumerate().map(branch)));
        Ok(Typed::from_parts(text, of, parts.iter().chain(&results)))
    }
}

fn is_literal(number: &Typed) -> bool {
    number.text.trim_matches(['(', ')']).parse::<f64>().is_ok()
}
