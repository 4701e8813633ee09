//! Writes streams, tables and settings as SQL again.

use rillway_expr::text_literal;
use rillway_record::WindowKind;
use rillway_schema::{Column, Columns, Encoding, ProtobufNulls};

use crate::catalog::Relation;
use crate::syntax::ast::{Kind, Statement};

/// A table of text.
pub struct Listing {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub(super) fn show<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Listing {
    Listing { header: header.map(String::from).into(), rows: rows.into_iter().map(Vec::from).collect() }
}

pub(super) fn name_of(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn setting(statement: &Statement) -> Option<String> {
    let Statement::Set(name, value) = statement else { return None };
    let name = text_literal(&name.it);
    Some(value.as_ref().map_or(format!("UNSET {name};"), |value| format!("SET {name} = {};", text_literal(&value.it))))
}

/// Each column with what follows its type.
fn elements(relation: &Relation) -> impl Iterator<Item = (&Column, String)> {
    let key = if relation.kind == Kind::Table { "PRIMARY KEY" } else { "KEY" };
    let header = |name: &Option<String>| {
        name.as_ref().map_or("HEADERS".into(), |name| format!("HEADER({})", text_literal(name)))
    };
    let keys = relation.key.columns.iter().map(move |column| (column, key.to_owned()));
    keys.chain(relation.value.columns.iter().map(|column| (column, String::new())))
        .chain(relation.headers.iter().map(move |(column, name)| (column, header(name))))
}

fn format_properties(part: &str, columns: &Columns) -> Vec<(String, String)> {
    let mut all = vec![("FORMAT", columns.encoding.name().to_owned())];
    all.extend(columns.schema_name.clone().map(|name| ("SCHEMA_FULL_NAME", name)));
    all.extend(match columns.encoding {
        Encoding::Delimited(' ') => Some(("DELIMITER", "SPACE".into())),
        Encoding::Delimited('\t') => Some(("DELIMITER", "TAB".into())),
        Encoding::Delimited(other) => Some(("DELIMITER", other.into())),
        Encoding::Protobuf { nulls: ProtobufNulls::Optional, .. } => {
            Some(("PROTOBUF_NULLABLE_REPRESENTATION", "OPTIONAL".into()))
        }
        Encoding::Protobuf { nulls: ProtobufNulls::Wrapper, .. } => {
            Some(("PROTOBUF_NULLABLE_REPRESENTATION", "WRAPPER".into()))
        }
        _ => None,
    });
    all.into_iter().map(|(name, value)| (format!("{part}_{name}"), value)).collect()
}

/// A `CREATE` statement that reads its topic, whatever has been set before it.
pub(super) fn declaration(relation: &Relation) -> String {
    let mut properties =
        [format_properties("KEY", &relation.key), format_properties("VALUE", &relation.value)].concat();
    let mut add = |name: &str, value: &str| properties.push((name.into(), value.into()));
    add("KAFKA_TOPIC", &relation.topic);
    if relation.value.columns.len() == 1
        && matches!(relation.value.encoding, Encoding::Json | Encoding::JsonSchema | Encoding::Avro)
    {
        add("WRAP_SINGLE_VALUE", &(!relation.value.is_bare).to_string());
    }
    if let Some(timestamp) = &relation.timestamp {
        add("TIMESTAMP", &format!("`{}`", timestamp.column));
        timestamp.pattern.iter().for_each(|pattern| add("TIMESTAMP_FORMAT", pattern));
    }
    match relation.window {
        Some(WindowKind::Session) => add("WINDOW_TYPE", "SESSION"),
        Some(WindowKind::Time { size }) => {
            add("WINDOW_TYPE", "HOPPING");
            add("WINDOW_SIZE", &format!("{size} MILLISECONDS"));
        }
        // The dialect has no windows of the calendar.
        Some(WindowKind::Calendar(_)) | None => {}
    }
    let columns = Vec::from_iter(
        elements(relation).map(|(column, constraint)| format!("{column} {constraint}").trim_end().to_owned()),
    );
    let properties = Vec::from_iter(properties.iter().map(|(name, value)| format!("{name} = {}", text_literal(value))));
    let source = if relation.is_read_only { "SOURCE " } else { "" };
    format!(
        "CREATE {source}{} {} ({}) WITH ({});",
        relation.kind,
        name_of(&relation.name),
        columns.join(", "),
        properties.join(", ")
    )
}

pub(super) fn description(relation: &Relation) -> Listing {
    show(
        ["COLUMN", "TYPE", "ROLE"],
        elements(relation).map(|(column, role)| [column.name.clone(), column.of.to_string(), role]),
    )
}
