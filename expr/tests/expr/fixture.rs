//! The record that cases are evaluated on, and how a case is judged.

use std::path::Path;

use rillway_expr::{Expr, Origin, Scope, Variable};
use rillway_record::{Offset, Partition, Record, Value, json};

/// The one that `docs/expressions.md` shows.
pub const ORDER: &str =
    r#"{"id": 7, "total": 19.5, "note": null, "user": {"name": "Ada"}, "items": ["tea", "jam"], "Odd Name": true}"#;

pub fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

pub fn record(value: &str) -> Record {
    Record { value: json::parse(value).unwrap(), ..Record::default() }
}

pub fn shown(value: &Value) -> String {
    json::to_string(value).unwrap()
}

/// The result as JSON, or the message of whichever phase failed.
pub fn evaluate(text: &str) -> Result<String, String> {
    let expr = Expr::compile(text, Variable::RECORD).map_err(|error| error.message)?;
    let value = json::read(ORDER.as_bytes(), &expr.field_names().into()).unwrap();
    let mut record = Record { key: "ada".into(), value, timestamp: 1_709_993_106_789, ..Record::default() };
    record.headers.push("trace", Some(b"t-1".to_vec()));
    let origin = Some(Origin { topic: "orders", partition: Partition(2), offset: Offset(40) });
    let result = expr.eval(&Scope { origin, ..Scope::new(&record) });
    result.and_then(|value| json::to_string(&value)).map_err(|error| error.to_string())
}

/// Checks pairs of an expression and its result: JSON, `error`, or `error: PART OF THE MESSAGE`.
///
/// Results are compared as text, since `1` and `1.0` are equal values.
pub fn check<'a>(cases: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let (mut count, mut failures) = (0, Vec::new());
    for (text, expected) in cases {
        let actual = evaluate(text);
        let right = match (expected.strip_prefix("error"), &actual) {
            (Some(part), Err(message)) => message.contains(part.trim_start_matches(": ")),
            (None, Ok(actual)) => *actual == shown(&json::parse(expected).unwrap()),
            _ => false,
        };
        if !right {
            let actual = actual.unwrap_or_else(|message| format!("error: {message}"));
            failures.push(format!("{text} => {expected}, but gave {actual}"));
        }
        count += 1;
    }
    assert!(count > 0, "no cases were found");
    assert!(failures.is_empty(), "{} of {count} cases failed:\n{}", failures.len(), failures.join("\n"));
}
