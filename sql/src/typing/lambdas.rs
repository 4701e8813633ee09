//! `TRANSFORM`, `FILTER` and `REDUCE`, over arrays and maps.

use rillway_schema::Type;

use super::coercion::wider;
use super::typed::{Typed, field};
use super::{Checked, Checker};
use crate::syntax::ast::{Expr, Op};

pub(super) const NAMES: [&str; 3] = ["TRANSFORM", "FILTER", "REDUCE"];

impl Checker<'_> {
    pub(super) fn with_lambda(&self, call: &Expr, name: &str) -> Checked {
        let wrong = || {
            call.mistake(match name {
                "TRANSFORM" => "write TRANSFORM(array, x => ...) or TRANSFORM(map, (k, v) => key, (k, v) => value)",
                "FILTER" => "write FILTER(array, x => ...) or FILTER(map, (k, v) => ...)",
                _ => "write REDUCE(array, start, (s, x) => ...) or REDUCE(map, start, (s, k, v) => ...)",
            })
        };
        let (whole, rest) = call.it.args.split_first().ok_or_else(wrong)?;
        let whole = self.argument(whole)?;
        let (outer, state) = self.within_lambda();
        let (inner, x) = outer.within_lambda();
        // A map is walked as the list of its entries.
        let (list, parts) = match &whole.of {
            Some(Type::Array(item)) => (whole.text.clone(), vec![Typed::new(&x, (**item).clone())]),
            Some(Type::Map(value)) => {
                let parts =
                    vec![Typed::new(field(&x, "K"), Type::String), Typed::new(field(&x, "V"), (**value).clone())];
                (format!("ksql_entries({})", whole.text), parts)
            }
            _ => return Err(wrong()),
        };
        let body = |lambda: &Expr, arguments: &[Typed]| match &lambda.it.op {
            Op::Lambda(names) if names.len() == arguments.len() => {
                let mut inner = inner.clone();
                inner.parameters.extend(names.iter().cloned().zip(arguments.iter().cloned()));
                let typed = inner.check(&lambda.it.args[0])?;
                let of = typed.of.clone().ok_or_else(|| lambda.mistake("NULL has no type; give it one with CAST"))?;
                Ok((if name == "FILTER" { typed.unboxed() } else { typed }.required(), of))
            }
            _ => Err(wrong()),
        };
        let typed = match (name, rest, parts.len() == 2) {
            ("TRANSFORM", [lambda], false) => {
                let (item, of) = body(lambda, &parts)?;
                Typed::from_parts(
                    format!("list_transform({list}, lambda {x}: {})", item.text),
                    Type::array(of),
                    [&whole, &item],
                )
            }
            ("TRANSFORM", [of_key, of_value], true) => {
                let ((key, key_type), (value, of)) = (body(of_key, &parts)?, body(of_value, &parts)?);
                if key_type != Type::String {
                    return Err(of_key.mistake(format_args!("the keys of a map must be STRING, not {key_type}")));
                }
                // Java cannot collect a NULL value into a map.
                let value = value.unboxed().required();
                let text = format!(
                    "ksql_map(list_transform({list}, lambda {x}: {{K: {}, V: {}}}), 'unique')",
                    key.text, value.text
                );
                Typed::from_parts(text, Type::map(of), [&whole, &key, &value])
            }
            ("FILTER", [lambda], is_map) => {
                let (keeps, Type::Boolean) = body(lambda, &parts)? else {
                    return Err(lambda.mistake("the lambda must give a BOOLEAN"));
                };
                let text = format!("list_filter({list}, lambda {x}: {})", keeps.text);
                let text = if is_map { format!("ksql_map({text})") } else { text };
                Typed { of: whole.of.clone(), ..Typed::from_parts(text, Type::String, [&whole, &keeps]) }
            }
            ("REDUCE", [start, lambda], _) => {
                let start = self.argument(start)?.unboxed().required();
                let of = start.of.clone().ok_or_else(wrong)?;
                let (next, own) = body(lambda, &[vec![Typed::new(&state, of.clone())], parts].concat())?;
                if wider(&own, &of).is_none_or(|wider| {
                    wider != of && !matches!((&own, &of), (Type::Decimal { .. }, Type::Decimal { .. }))
                }) {
                    return Err(
                        lambda.mistake(format_args!("the lambda must give {of}, as the start is, and not {own}"))
                    );
                }
                let next = self.cast(&next, &of)?;
                let text =
                    format!("list_reduce(coalesce({list}, []), lambda {state}, {x}: {}, {})", next.text, start.text);
                Typed::from_parts(text, of, [&whole, &start, &next])
            }
            _ => return Err(wrong()),
        };
        Ok(typed.fallible())
    }
}
