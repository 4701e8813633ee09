//! DuckDB's JSON paths, over JSON text and over values. Its dialect is not that of RFC 9535.

use rillway_record::{DataError, Text, Value, json};
use smallvec::{SmallVec, smallvec};

use super::{Arguments, Function, Outcome, Setting, function};
use crate::cast::Type;
use crate::error::{excerpt, expected};
use crate::limits::Collected;
use crate::work;

pub(super) const PATH: Setting = Setting::Checked(1, |path| parse(path).map(drop));

pub static ALL: &[Function] = &[
    function(&["json_extract", "json_extract_path"], 2..=2, extract).with(PATH),
    function(&["json_extract_string", "json_extract_path_text"], 2..=2, extract_text).with(PATH),
    function(&["json_exists"], 2..=2, |a| select(a, |found| Ok(found.is_some().into()))).with(PATH),
];

enum Step {
    Field(Text),
    /// From 0, or negative from the end.
    Item(i64),
    /// A part of a JSON Pointer, which is a name in an object and a position in a list.
    FieldOrItem(Text),
    EveryField,
    EveryItem,
}

type Path = SmallVec<[Step; 4]>;

/// Makes a result of what a path leads to, if anything.
type Finish = fn(Option<Value>) -> Outcome;

pub(super) fn extract(a: &Arguments<'_>) -> Outcome {
    select(a, |found| Ok(found.unwrap_or_default()))
}

pub(super) fn extract_text(a: &Arguments<'_>) -> Outcome {
    select(a, |found| match found.unwrap_or_default() {
        time @ (Value::Timestamp(_) | Value::FineTimestamp(..)) => Ok(time.to_string().into()),
        other => Type::Text.cast(&other),
    })
}

/// Follows each argument after the first in turn. Only the first is read as JSON if it is text.
fn select(a: &Arguments<'_>, finish: Finish) -> Outcome {
    let mut root = match &a[0] {
        Value::Text(_) | Value::Bytes(_) => json::read(a.bytes(0)?, &Default::default())?,
        other => other.clone(),
    };
    let last = a.len() - 1;
    for index in 1..last {
        root = follow(&root, &a[index], |found| Ok(found.unwrap_or_default()))?;
    }
    let Value::List(paths) = &a[last] else { return follow(&root, &a[last], finish) };
    let mut collected = Collected::default();
    let each = paths.iter().map(|path| follow(&root, path, finish).and_then(|it| collected.count(&it).map(|()| it)));
    each.collect::<Result<_, _>>().map(Value::List)
}

/// A path with a wildcard gives a list of all that it finds.
fn follow(root: &Value, path: &Value, finish: Finish) -> Outcome {
    let path = match path {
        Value::Text(text) => parse(text)?,
        Value::Int(index) => smallvec![Step::Item(*index)],
        other => return Err(expected("a JSON path or a position", other)),
    };
    let mut found: SmallVec<[Value; 1]> = smallvec![root.clone()];
    for step in &path {
        for parent in std::mem::take(&mut found) {
            work::spend(if let Value::Object(_) = parent { parent.footprint() } else { 10 })?;
            descend(&parent, step, &mut found)?;
        }
    }
    work::spend(32 * found.len())?;
    if path.iter().any(|step| matches!(step, Step::EveryField | Step::EveryItem)) {
        found.into_iter().map(|each| finish(Some(each))).collect::<Result<_, _>>().map(Value::List)
    } else {
        finish(found.pop())
    }
}

fn descend(parent: &Value, step: &Step, found: &mut impl Extend<Value>) -> Result<(), DataError> {
    match (parent, step) {
        (Value::Object(object), Step::Field(name) | Step::FieldOrItem(name)) => {
            let field = object.get(name)?.into_owned();
            if !field.is_null() || object.with_fields(|names, _| Ok(names.contains(name)))? {
                found.extend([field]);
            }
        }
        (Value::Object(object), Step::EveryField) => found.extend(object.entries()?.into_iter().map(|(_, it)| it)),
        (Value::List(items), Step::Item(index)) => {
            let index = usize::try_from(if *index < 0 { items.len() as i64 + index } else { *index });
            found.extend(index.ok().and_then(|index| items.get(index).cloned()));
        }
        (Value::List(items), Step::FieldOrItem(digits)) => {
            found.extend(digits.parse().ok().and_then(|index: usize| items.get(index).cloned()));
        }
        (Value::List(items), Step::EveryItem) => found.extend(items.iter().cloned()),
        _ => {}
    }
    Ok(())
}

/// Reads `$.a[0]`, the JSON Pointer `/a/0`, or else the name of one field.
fn parse(text: &str) -> Result<Path, DataError> {
    if text.is_empty() || text.starts_with('/') {
        let parts = text.split('/').skip(1);
        return Ok(parts.map(|part| Step::FieldOrItem(part.replace("~1", "/").replace("~0", "~").into())).collect());
    }
    let Some(mut rest) = text.strip_prefix('$') else { return Ok(smallvec![Step::Field(text.into())]) };
    let mut path = Path::new();
    while !rest.is_empty() {
        let (step, after) = parse_step(rest).ok_or_else(|| {
            DataError::new(format_args!(
                "the JSON path is not valid at `{}`; its steps are .name, .\"any name\", .*, [0], [#-1] and [*]",
                excerpt(rest)
            ))
        })?;
        path.push(step);
        rest = after;
    }
    Ok(path)
}

fn parse_step(text: &str) -> Option<(Step, &str)> {
    if let Some(quoted) = text.strip_prefix(".\"") {
        let (mut name, mut characters) = (Text::default(), quoted.chars());
        loop {
            match characters.next()? {
                '"' => return Some((Step::Field(name), characters.as_str())),
                '\\' if characters.as_str().starts_with(['"', '\\']) => name.extend(characters.next()),
                other => name.push(other),
            }
        }
    }
    if let Some(bare) = text.strip_prefix('.') {
        return match bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len())) {
            ("*", rest) => Some((Step::EveryField, rest)),
            (name, _) if name.is_empty() || name.starts_with('*') => None,
            (name, rest) => Some((Step::Field(name.into()), rest)),
        };
    }
    let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
    let index = index.strip_prefix('#').filter(|back| back.starts_with('-')).unwrap_or(index);
    Some((if index == "*" { Step::EveryItem } else { Step::Item(index.parse().ok()?) }, rest))
}
