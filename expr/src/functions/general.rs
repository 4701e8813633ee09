//! Functions on values of any type, and on objects.

use std::cmp::Ordering;

use rillway_record::{DataError, Value, json};

use super::{ANY_NUMBER, Function, Outcome, function};
use crate::compare::{Comparison, keep_extreme};
use crate::error::{excerpt, expected};
use crate::limits::check_text;

pub static ALL: &[Function] = &[
    function(&["nullif"], 2..=2, |a| {
        Ok(if Comparison::Equal.test(&a[0], &a[1])? == Some(true) { Value::Null } else { a[0].clone() })
    })
    .seeing_nulls(),
    function(&["greatest"], 1..=ANY_NUMBER, |a| extreme(a.iter(), Ordering::Greater)).seeing_nulls(),
    function(&["least"], 1..=ANY_NUMBER, |a| extreme(a.iter(), Ordering::Less)).seeing_nulls(),
    function(&["typeof"], 1..=1, |a| Ok(type_name(&a[0]).into())).skimming().seeing_nulls(),
    function(&["error"], 1..=1, |a| Err(DataError::new(excerpt(a.text(0)?)))),
    function(&["to_json"], 1..=1, |a| {
        let text = json::to_string(&a[0])?;
        check_text(text.len()).map(|()| text.into())
    }),
    function(&["json"], 1..=1, |a| json::read(a.bytes(0)?, &Default::default())),
    function(&["json_keys"], 1..=1, |a| match &a[0] {
        Value::Text(text) => field_names(&json::parse(text)?),
        other => field_names(other),
    })
    .costly(),
];

fn field_names(object: &Value) -> Outcome {
    let Value::Object(object) = object else { return Err(expected("an object", object)) };
    Ok(Value::List(object.entries()?.into_iter().map(|(name, _)| name.into()).collect()))
}

pub(super) fn extreme<'a>(mut values: impl Iterator<Item = &'a Value>, direction: Ordering) -> Outcome {
    let mut best = Value::Null;
    values.try_for_each(|value| keep_extreme(&mut best, value, direction))?;
    Ok(best)
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "NULL",
        Value::Bool(_) => "BOOLEAN",
        Value::Int(_) => "BIGINT",
        Value::Float(_) => "DOUBLE",
        Value::BigInt(_) => "BIGNUM",
        Value::Text(_) => "VARCHAR",
        Value::Bytes(_) => "BLOB",
        Value::Decimal(_) => "DECIMAL",
        Value::Timestamp(_) | Value::FineTimestamp(..) => "TIMESTAMP",
        Value::Date(_) => "DATE",
        Value::Verbatim(verbatim) => type_name(verbatim.value()),
        Value::List(_) => "LIST",
        Value::Object(_) | Value::Windowed(_) => "STRUCT",
    }
}
