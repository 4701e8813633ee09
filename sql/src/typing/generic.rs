//! The scalar and table functions whose types follow from those of their arguments.

use rillway_plan::Mistake;
use rillway_schema::{Column, Type};

use super::casts::rescaled;
use super::coercion::wider;
use super::typed::{Typed, misfit, texts};
use super::{Checked, Checker};
use crate::syntax::ast::{Expr, Op};

#[rustfmt::skip]
pub(super) const NAMES: [&str; 33] = [
    "AS_VALUE", "COALESCE", "IFNULL", "NULLIF", "GREATEST", "LEAST", "ABS", "CEIL", "FLOOR", "ROUND", "TRUNC",
    "ARRAY_CONCAT", "ARRAY_CONTAINS", "ARRAY_DISTINCT", "ARRAY_EXCEPT", "ARRAY_INTERSECT", "ARRAY_JOIN", "ARRAY_LENGTH",
    "ARRAY_MAX", "ARRAY_MIN", "ARRAY_REMOVE", "ARRAY_SORT", "ARRAY_UNION", "SLICE", "AS_MAP", "ENTRIES", "MAP_KEYS",
    "MAP_UNION", "MAP_VALUES", "JSON_ARRAY_CONTAINS", "TO_JSON_STRING", "EXPLODE", "CUBE_EXPLODE",
];

pub fn is_table_function(op: &Op) -> bool {
    matches!(op, Op::Call(name) if name == "EXPLODE" || name == "CUBE_EXPLODE")
}

fn is_time(of: &Type) -> bool {
    matches!(of, Type::Timestamp | Type::Date | Type::Time)
}

/// What a function takes, for the message that refuses other arguments.
fn parameters(name: &str) -> &'static str {
    match name {
        "AS_VALUE" | "TO_JSON_STRING" => "one value",
        "COALESCE" => "values of one type",
        "IFNULL" | "NULLIF" => "two values of one type",
        "GREATEST" | "LEAST" => "numbers, texts, bytes or times of one type",
        "ABS" | "CEIL" | "FLOOR" => "a number",
        "ROUND" | "TRUNC" => "a number, and perhaps an INTEGER",
        "ARRAY_CONCAT" | "ARRAY_EXCEPT" | "ARRAY_INTERSECT" | "ARRAY_UNION" => "two arrays of one type",
        "ARRAY_CONTAINS" | "ARRAY_REMOVE" => "an array, and a value of its items' type",
        "ARRAY_JOIN" | "ARRAY_SORT" => "an array of simple values, and perhaps a STRING",
        "ARRAY_MAX" | "ARRAY_MIN" => "an array of simple values",
        "SLICE" => "an array and two INTEGERs",
        "AS_MAP" => "an ARRAY<STRING> and an array",
        "ENTRIES" => "a map and a BOOLEAN",
        "MAP_KEYS" | "MAP_VALUES" => "a map",
        "MAP_UNION" => "two maps of one type",
        "JSON_ARRAY_CONTAINS" => "a STRING and a value",
        _ => "an array",
    }
}

impl Checker<'_> {
    /// The list that a table function gives a row for each item of, and the type of those.
    pub fn rows(&self, call: &Expr) -> Result<(String, Type), Mistake> {
        let Op::Call(name) = &call.it.op else { unreachable!("it is a table function") };
        let arguments = call.it.args.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>, _>>()?;
        match &arguments[..] {
            [Typed { of: Some(Type::Array(item)), text, .. }] if name == "EXPLODE" => {
                Ok((text.clone(), (**item).clone()))
            }
            [list @ Typed { of: Some(of @ Type::Array(_)), .. }] => Ok((
                self.bounded(list.map(of.clone(), |text| format!("ksql_cube({text})")).fallible()).text,
                of.clone(),
            )),
            _ => Err(misfit(call, name, parameters(name), &arguments)),
        }
    }

    pub(super) fn generic(&self, call: &Expr, name: &str, arguments: &[Typed]) -> Checked {
        let typed = match name {
            "ABS" | "CEIL" | "FLOOR" | "ROUND" | "TRUNC" => self.rounding(name, arguments),
            _ if name.starts_with("ARRAY_") || name == "SLICE" => self.of_arrays(name, arguments)?,
            _ => self.of_values(name, arguments)?,
        };
        typed.ok_or_else(|| misfit(call, name, parameters(name), arguments))
    }

    /// The arguments as values of their one type.
    fn alike(&self, arguments: &[Typed]) -> Option<(Vec<Typed>, Type)> {
        let mut types = arguments.iter().filter_map(|argument| argument.of.as_ref());
        let first = types.next()?.clone();
        let of = types.try_fold(first, |so_far, of| match (so_far, of) {
            (time, Type::String) if is_time(&time) => Some(time),
            (Type::String, time) if is_time(time) => Some(time.clone()),
            (so_far, of) => wider(&so_far, of),
        })?;
        Some((arguments.iter().map(|argument| self.cast(argument, &of).ok()).collect::<Option<_>>()?, of))
    }

    /// Calls a function of arguments that have one type, and whose result has that too.
    fn of_one_type(&self, function: &str, arguments: &[Typed], takes: impl Fn(&Type) -> bool) -> Option<Typed> {
        let (all, of) = self.alike(arguments).filter(|(_, of)| takes(of))?;
        Some(Typed::from_parts(format!("{function}({})", texts(&all)), of, &all))
    }

    fn of_values(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>, Mistake> {
        use Type::*;
        let made = |text: std::string::String, of| Some(Typed::from_parts(text, of, arguments).fallible());
        let (types, all) = (Vec::from_iter(arguments.iter().map(|it| it.of.as_ref())), texts(arguments));
        let (_, item) = self.within_lambda();
        Ok(match (name, &types[..]) {
            ("AS_VALUE", [_]) => Some(arguments[0].clone()),
            ("COALESCE", _) | ("IFNULL", [_, _]) => self.of_one_type("coalesce", arguments, |_| true),
            ("NULLIF", [_, _]) => self.of_one_type("nullif", arguments, |_| true),
            ("GREATEST" | "LEAST", _) => {
                self.of_one_type(&name.to_lowercase(), arguments, |of| !of.is_nested() && *of != Boolean)
            }
            ("AS_MAP", [Some(Array(key)), Some(Array(value))]) if **key == String => {
                made(format!("ksql_as_map({all})"), Type::map((**value).clone()))
            }
            ("ENTRIES", [Some(Map(value)), Some(Boolean)]) => {
                let entry = Struct(vec![Column::new("K", String), Column::new("V", (**value).clone())]);
                made(format!("ksql_entries({all})"), Type::array(entry))
            }
            ("MAP_KEYS", [Some(Map(_))]) => {
                made(format!("list_transform(ksql_entries({all}), lambda {item}: {item}.K)"), Type::array(String))
            }
            ("MAP_VALUES", [Some(Map(value))]) => made(
                format!("list_transform(ksql_entries({all}), lambda {item}: {item}.V)"),
                Type::array((**value).clone()),
            ),
            ("MAP_UNION", [_, _]) => {
                self.alike(arguments).filter(|(_, of)| matches!(of, Map(_))).and_then(|(maps, of)| {
                    made(
                        format!(
                            "ksql_map(list_concat(ksql_entries({}), ksql_entries({})))",
                            maps[0].text, maps[1].text
                        ),
                        of,
                    )
                })
            }
            ("JSON_ARRAY_CONTAINS", [Some(String) | None, of]) => {
                made(format!("ksql_json_contains({all}, {})", *of == Some(&Double)), Boolean)
            }
            ("TO_JSON_STRING", [_]) => {
                let spelled = self.with_times_as_text(&arguments[0])?;
                Some(Typed::from_parts(format!("ksql_to_json({})", spelled.text), String, [&spelled]).fallible())
            }
            _ => None,
        })
    }

    fn with_times_as_text(&self, typed: &Typed) -> Checked {
        match &typed.of {
            Some(of) if is_time(of) => self.cast(typed, &Type::String),
            Some(of) if of.has(&is_time) => self.each_part(typed, |this, part| this.with_times_as_text(part)),
            _ => Ok(typed.clone()),
        }
    }

    fn of_arrays(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>, Mistake> {
        use Type::*;
        let made = |text: std::string::String, of| Some(Typed::from_parts(text, of, arguments).fallible());
        let pair = |function| self.of_one_type(function, arguments, |of| matches!(of, Array(_))).map(Typed::fallible);
        let (types, all) = (Vec::from_iter(arguments.iter().map(|it| it.of.as_ref())), texts(arguments));
        let (list, rest) = match (name, &types[..]) {
            ("ARRAY_CONCAT", [_, _]) => return Ok(pair("list_concat")),
            ("ARRAY_UNION", [_, _]) => return Ok(pair("ksql_union")),
            ("ARRAY_INTERSECT", [_, _]) => return Ok(pair("ksql_intersect")),
            ("ARRAY_EXCEPT", [_, _]) => return Ok(pair("ksql_except")),
            (_, [Some(list), rest @ ..]) => ((*list).clone(), rest),
            _ => return Ok(None),
        };
        let Array(item) = list.clone() else { return Ok(None) };
        let (first, second) = (&arguments[0].text, arguments.get(1).map_or("", |it| &it.text));
        let (is_simple, (_, x)) = (!item.is_nested(), self.within_lambda());
        let is_item = |of: &Option<&Type>| of.is_none_or(|of| wider(of, &item).is_some());
        Ok(match (name, rest) {
            ("ARRAY_LENGTH", []) => made(format!("array_length({all})"), Int),
            ("ARRAY_DISTINCT", []) => made(format!("ksql_union({all})"), list),
            ("ARRAY_MAX", []) if is_simple => made(format!("list_max({all})"), *item),
            ("ARRAY_MIN", []) if is_simple => made(format!("list_min({all})"), *item),
            ("ARRAY_SORT", []) if is_simple => made(format!("list_sort({all})"), list),
            ("ARRAY_SORT", [Some(String) | None]) if is_simple => {
                made(format!("list_sort({first}, replace(upper({second}), 'ENDING', ''))"), list)
            }
            ("ARRAY_CONTAINS", [of]) if is_item(of) => made(format!("(list_position({all}) IS NOT NULL)"), Boolean),
            ("ARRAY_REMOVE", [of]) if is_item(of) => {
                made(format!("list_filter({first}, lambda {x}: {x} IS DISTINCT FROM {second})"), list)
            }
            ("ARRAY_JOIN", [] | [Some(String) | None]) if is_simple => {
                let spelled = self.each_part(&arguments[0], |this, item| {
                    Ok(this.cast(item, &String)?.map(String, |text| format!("coalesce({text}, 'null')")))
                })?;
                let separator = if rest.is_empty() { "','".into() } else { format!("coalesce({second}, '')") };
                made(format!("array_to_string({}, {separator})", spelled.text), String)
            }
            ("SLICE", [Some(Int) | None, Some(Int) | None]) => made(format!("ksql_slice({all})"), list),
            _ => None,
        })
    }

    fn rounding(&self, name: &str, arguments: &[Typed]) -> Option<Typed> {
        use Type::*;
        let (number, of, function) = (arguments.first()?, arguments.first()?.of.clone()?, name.to_lowercase());
        let made = |text, of| Typed::from_parts(text, of, arguments).fallible();
        let (x, takes_digits) = (&number.text, matches!(name, "ROUND" | "TRUNC"));
        let at_scale = |typed: Typed, scale| Typed {
            // Rounding up can take one more digit.
            of: Some(match of {
                Decimal { precision, .. } if name != "TRUNC" && precision < rillway_record::Decimal::MAX_DIGITS => {
                    Decimal { precision: precision + 1, scale }
                }
                _ => of.clone(),
            }),
            ..rescaled(&typed, &Decimal { precision: rillway_record::Decimal::MAX_DIGITS, scale })
        };
        Some(match (&of, &arguments[1..]) {
            (Int, []) if name == "ABS" => self.narrowed(&made(format!("abs({x})"), BigInt), &Int),
            (BigInt | Decimal { .. }, []) if name == "ABS" => made(format!("abs({x})"), of),
            (Int | BigInt, []) => number.map(if takes_digits { BigInt } else { of }, str::to_owned),
            (Double, []) if name == "TRUNC" => self.narrowed(number, &BigInt),
            (Double, []) if name == "ROUND" => {
                self.narrowed(&made(format!("ksql_real('round', {x})"), Double), &BigInt)
            }
            (Double, []) => made(format!("ksql_real('{function}', {x})"), Double),
            (Decimal { precision, scale }, []) if takes_digits => made(
                format!("ksql_{function}({x}, 0)"),
                Decimal { precision: precision - scale + u32::from(*scale > 0), scale: 0 },
            ),
            (Decimal { scale, .. }, []) => at_scale(made(format!("{function}({x})"), of.clone()), *scale),
            (_, [digits]) if takes_digits && of.is_number() && matches!(digits.of, Some(Int) | None) => match of {
                Decimal { scale, .. } => {
                    at_scale(made(format!("ksql_{function}({x}, {})", digits.text), of.clone()), scale)
                }
                _ => made(format!("ksql_{function}(CAST({x} AS DOUBLE), {})", digits.text), Double),
            },
            _ => return None,
        })
    }
}
