//! JSON that is held as text.

use std::sync::LazyLock;

use regex::Regex;
use rillway_record::{DataError, Object, Value, java_double, json};

use super::bytes::encode;
use super::collections::{entries, last_of_each};
use crate::error::expected;
use crate::functions::list::collect;
use crate::functions::{ANY_NUMBER, Arguments, Function, Outcome, Setting, function};
use crate::limits::check_text;

pub static ALL: &[Function] = &[
    function(&["ksql_json_field"], 2..=2, field).with(Setting::Checked(1, |path| steps(path).map(drop))),
    function(&["ksql_is_json"], 1..=1, |a| Ok(json::parse_first(a.text(0)?).is_ok().into())),
    function(&["ksql_json_length"], 1..=1, |a| match document(a, 0)? {
        Some(Value::List(items)) => Ok(Value::Int(items.len() as i64)),
        _ => Ok(Value::Null),
    }),
    function(&["ksql_json_items"], 1..=1, |a| match document(a, 0)? {
        Some(Value::List(items)) => {
            collect(items.iter().map(json::compact).collect::<Result<Vec<_>, _>>()?.into_iter().map(Value::from))
        }
        Some(Value::Null) | None => Ok(Vec::new().into()),
        Some(_) => Err(expected("a JSON array", &a[0])),
    })
    .costly(),
    function(&["ksql_json_records"], 1..=1, |a| match document(a, 0)? {
        Some(Value::Object(object)) => {
            let entry = |(name, value)| Ok((name, unquoted(&value)?));
            object.entries()?.into_iter().map(entry).collect::<Result<Object, _>>().map(Value::from)
        }
        _ => Ok(Value::Null),
    })
    .costly(),
    function(&["ksql_json_contains"], 3..=3, contains).seeing_nulls(),
    function(&["ksql_json_concat"], 1..=ANY_NUMBER, concat).costly(),
    function(&["ksql_to_json"], 1..=1, |a| {
        let mut text = String::new();
        write(&a[0], &mut text).map(|()| text.into())
    })
    .seeing_nulls()
    .costly(),
];

/// Blank text is no document, and no error.
fn document(a: &Arguments<'_>, index: usize) -> Result<Option<Value>, DataError> {
    Some(a.text(index)?).filter(|text| !text.trim().is_empty()).map(json::parse_first).transpose()
}

fn unquoted(value: &Value) -> Outcome {
    if let Value::Text(_) = value { Ok(value.clone()) } else { json::compact(value).map(Value::from) }
}

/// The names and indexes of a path such as `$.a[0]["b c"]`.
fn steps(path: &str) -> Result<Vec<String>, DataError> {
    static STEP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\A(?:\.([\w:@]+)|\[(\w+)\]|\["((?:[^"\\]|\\["\\])*)"\])"#).expect("it is valid")
    });
    let invalid = || expected("a path such as $.a[0]", &path.into());
    let (mut steps, mut rest) = (Vec::new(), path.strip_prefix('$').ok_or_else(invalid)?);
    while !rest.is_empty() {
        let (whole, [step]) = STEP.captures(rest).ok_or_else(invalid)?.extract();
        steps.push(step.split("\\\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join("\\"));
        rest = &rest[whole.len()..];
    }
    Ok(steps)
}

/// A JSON null that is there gives the text `null`.
fn field(a: &Arguments<'_>) -> Outcome {
    let mut found = document(a, 0)?;
    for step in steps(a.text(1)?)? {
        found = match found {
            Some(Value::List(items)) => step.parse().ok().and_then(|index: usize| items.get(index).cloned()),
            Some(Value::Object(object)) => object.entries()?.into_iter().find(|it| it.0 == step).map(|it| it.1),
            _ => None,
        };
    }
    found.as_ref().map_or(Ok(Value::Null), unquoted)
}

/// The third argument says that the value is a DOUBLE, which equals only numbers with a fraction or an exponent.
fn contains(a: &Arguments<'_>) -> Outcome {
    let Value::Text(text) = &a[0] else { return Ok(Value::Null) };
    let Ok(Value::List(items)) = json::parse_first(text) else { return Ok(false.into()) };
    let is_wanted = |item: &Value| match (item.plain(), &a[1]) {
        (Value::Float(_) | Value::Decimal(_), wanted) => {
            a[2] == Value::Bool(true) && item.to_float() == wanted.to_float()
        }
        (Value::Int(_), Value::Int(_)) | (Value::Text(_) | Value::Bool(_) | Value::Null, _) => *item == a[1],
        _ => false,
    };
    Ok(items.iter().any(is_wanted).into())
}

/// Merges objects. With anything else among them, it joins arrays, and takes the rest for arrays of one.
fn concat(a: &Arguments<'_>) -> Outcome {
    let documents = (0..a.len()).map(|index| document(a, index)).collect::<Result<Option<Vec<_>>, _>>()?;
    let joined = match documents.as_deref() {
        None => return Ok(Value::Null),
        Some([only]) => only.clone(),
        Some(all) if all.iter().all(|it| matches!(it, Value::Object(_))) => {
            Object::from_iter(last_of_each(all.iter().map(entries).collect::<Result<Vec<_>, _>>()?.concat())).into()
        }
        Some(all) => collect(
            all.iter().flat_map(|it| if let Value::List(items) = it { items.to_vec() } else { vec![it.clone()] }),
        )?,
    };
    let text = json::compact(&joined)?;
    check_text(text.len()).map(|()| text.into())
}

/// Names are sorted, and bytes are in base64.
fn write(value: &Value, out: &mut String) -> Result<(), DataError> {
    match value {
        Value::Float(number) if number.is_finite() => out.push_str(&java_double(*number)),
        Value::Float(number) => write(&java_double(*number).into(), out)?,
        Value::Bytes(bytes) => write(&encode(bytes, "base64")?.into(), out)?,
        Value::List(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write(item, out)?;
            }
            out.push(']');
        }
        Value::Object(object) => {
            let mut entries = object.entries()?;
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            out.push('{');
            for (index, (name, field)) in entries.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write(&name.into(), out)?;
                out.push(':');
                write(&field, out)?;
            }
            out.push('}');
        }
        other => out.push_str(&json::to_string(other)?),
    }
    check_text(out.len())
}
