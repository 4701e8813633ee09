//! Columns that a script leaves to the schema registry.
//!
//! A subject's type is read like a file that the script names. So it is submitted with the script, and stays as it was
//! whenever that version is planned again.

use std::collections::BTreeMap;

use rillway_plan::Mistake;
use rillway_schema::{Column, Encoding, Type};

use crate::syntax;

/// Gives the text of what a script names, or why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// What is asked of a [`ReadFile`] under this and a subject's name is that subject's type, as SQL declares it.
pub const SUBJECT_PREFIX: &str = "registry:";

pub fn among(files: &BTreeMap<String, String>) -> impl Fn(&str) -> Result<String, String> {
    |path| files.get(path).cloned().ok_or_else(|| "it was not submitted with the script".into())
}

pub fn has_subjects(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::Avro | Encoding::JsonSchema | Encoding::Protobuf { registry: true, .. })
}

/// The columns of a topic's key or value, and whether there is just one that is written bare.
pub fn columns(
    topic: &str,
    is_key: bool,
    encoding: Encoding,
    read: ReadFile<'_>,
) -> Result<(Vec<Column>, bool), Mistake> {
    let subject = format!("{topic}-{}", if is_key { "key" } else { "value" });
    let of =
        read(&format!("{SUBJECT_PREFIX}{subject}")).and_then(|text| syntax::parse_type(&text).map_err(|it| it.message));
    match of.map_err(|cause| {
        Mistake::new(format_args!(
            "declare its columns, as they cannot be taken from the schema of `{subject}`: {cause}"
        ))
    })? {
        Type::Struct(fields) if !is_key || matches!(encoding, Encoding::Protobuf { .. }) => Ok((fields, false)),
        other => Ok((vec![Column::new(if is_key { "ROWKEY" } else { "ROWVAL" }, other)], true)),
    }
}
