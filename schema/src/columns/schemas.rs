//! The Avro, Protobuf and JSON schemas that declared columns are written by.

use rillway_record::{DataError, Object, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::types::{Column, Type};

/// How Protobuf writes a NULL number, text or boolean.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProtobufNulls {
    /// It is read back as zero, empty or false.
    Defaults,
    Optional,
    Wrapper,
}

fn check_name(name: &str, language: &str) -> Result<(), DataError> {
    let is_valid = !name.starts_with(|c: char| c.is_ascii_digit())
        && !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let refusal = || format!("{language} cannot name a field `{name}`: use letters, `_`, and digits after the first");
    if is_valid { Ok(()) } else { Err(DataError::new(refusal())) }
}

/// `name` is the full name of the outermost record.
pub(super) fn avro(of: &Type, name: &str) -> Result<Json, DataError> {
    let optional = |of: &Type, name: &str| Ok::<_, DataError>(json!(["null", avro(of, name)?]));
    Ok(match of {
        Type::Boolean => "boolean".into(),
        Type::Int => "int".into(),
        Type::BigInt => "long".into(),
        Type::Double => "double".into(),
        Type::String => "string".into(),
        Type::Bytes => "bytes".into(),
        Type::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "int", "logicalType": "time-millis"}),
        Type::Array(item) => json!({"type": "array", "items": optional(item, name)?}),
        Type::Map(value) => json!({"type": "map", "values": optional(value, &format!("{name}_MapValue"))?}),
        Type::Struct(fields) => {
            let field = |Column { name: own, of }: &Column| {
                check_name(own, "Avro")?;
                Ok(json!({"name": own, "type": optional(of, &format!("{name}_{own}"))?, "default": null}))
            };
            json!({"type": "record", "name": name, "fields": fields.iter().map(field).collect::<Result<Vec<_>, DataError>>()?})
        }
    })
}

pub(super) fn json_schema(of: &Type) -> Json {
    let optional = |of: &Type| json!({"oneOf": [{"type": "null"}, json_schema(of)]});
    let integer = |bits, name: &str| json!({"type": "integer", "title": format!("org.apache.kafka.connect.data.{name}"), "connect.version": 1, "connect.type": bits});
    match of {
        Type::Boolean => json!({"type": "boolean"}),
        Type::Int => json!({"type": "integer", "connect.type": "int32"}),
        Type::BigInt => json!({"type": "integer", "connect.type": "int64"}),
        Type::Double => json!({"type": "number", "connect.type": "float64"}),
        Type::String => json!({"type": "string"}),
        Type::Bytes => json!({"type": "string", "connect.type": "bytes"}),
        Type::Decimal { precision, scale } => json!({
            "type": "number", "title": "org.apache.kafka.connect.data.Decimal", "connect.version": 1, "connect.type": "bytes",
            "connect.parameters": {"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()},
        }),
        Type::Timestamp => integer("int64", "Timestamp"),
        Type::Date => integer("int32", "Date"),
        Type::Time => integer("int32", "Time"),
        Type::Array(item) => json!({"type": "array", "items": optional(item)}),
        Type::Map(value) => json!({"type": "object", "connect.type": "map", "additionalProperties": optional(value)}),
        Type::Struct(fields) => {
            let property = |(index, field): (usize, &Column)| {
                let mut schema = optional(&field.of);
                schema["connect.index"] = index.into();
                (field.name.clone(), schema)
            };
            json!({"type": "object", "properties": serde_json::Map::from_iter(fields.iter().enumerate().map(property))})
        }
    }
}

const IMPORTS: [(&str, &str); 5] = [
    ("confluent.type.Decimal", "confluent/type/decimal"),
    ("google.protobuf.Timestamp", "google/protobuf/timestamp"),
    ("google.type.Date", "google/type/date"),
    ("google.type.TimeOfDay", "google/type/timeofday"),
    ("Value ", "google/protobuf/wrappers"),
];

pub(super) fn protobuf(columns: &[Column], name: Option<&str>, nulls: ProtobufNulls) -> Result<String, DataError> {
    let (package, own) = name.map_or((None, "ConnectDefault1"), |name| match name.rsplit_once('.') {
        Some((package, own)) => (Some(package), own),
        None => (None, name),
    });
    package.into_iter().flat_map(|it| it.split('.')).chain([own]).try_for_each(|it| check_name(it, "Protobuf"))?;
    let message = message(own, columns, nulls, &mut 1)?;
    let mut file = String::from("syntax = \"proto3\";\n");
    file.extend(package.map(|package| format!("package {package};\n")));
    let imports = IMPORTS.iter().filter(|(used, _)| message.contains(used));
    file.extend(imports.map(|(_, path)| format!("import \"{path}.proto\";\n")));
    Ok(file + &message)
}

/// `count` is that of the messages so far, by which the nested ones are named.
fn message(name: &str, fields: &[Column], nulls: ProtobufNulls, count: &mut usize) -> Result<String, DataError> {
    let (mut body, mut nested) = (String::new(), String::new());
    for (Column { name, of }, number) in fields.iter().zip(1..) {
        check_name(name, "Protobuf")?;
        let mut named = |of: &Type, wraps: bool| {
            let scalar =
                |plain: &str, wrapper| if wraps { format!(".google.protobuf.{wrapper}Value") } else { plain.into() };
            Ok(match of {
                Type::Boolean => scalar("bool", "Bool"),
                Type::Int => scalar("int32", "Int32"),
                Type::BigInt => scalar("int64", "Int64"),
                Type::Double => scalar("double", "Double"),
                Type::String => scalar("string", "String"),
                Type::Bytes => scalar("bytes", "Bytes"),
                Type::Decimal { .. } => ".confluent.type.Decimal".into(),
                Type::Timestamp => ".google.protobuf.Timestamp".into(),
                Type::Date => ".google.type.Date".into(),
                Type::Time => ".google.type.TimeOfDay".into(),
                Type::Struct(fields) => {
                    *count += 1;
                    let own = format!("ConnectDefault{count}");
                    nested += &message(&own, fields, nulls, count)?;
                    own
                }
                Type::Array(_) | Type::Map(_) => {
                    return Err(DataError::new(format_args!(
                        "Protobuf cannot hold `{name}`, which has an array or map directly within another; put a STRUCT between them"
                    )));
                }
            })
        };
        let declared = match of {
            Type::Array(item) => format!("repeated {}", named(item, false)?),
            Type::Map(value) => format!("map<string, {}>", named(value, false)?),
            other if nulls == ProtobufNulls::Optional => format!("optional {}", named(other, false)?),
            other => named(other, nulls == ProtobufNulls::Wrapper)?,
        };
        body += &format!("  {declared} {name} = {number};\n");
    }
    Ok(format!("message {name} {{\n{body}{nested}}}\n"))
}

/// A conformed value as the writer of Avro or Protobuf takes it.
pub(super) fn for_writer(of: &Type, value: &Value, is_protobuf: bool) -> Result<Value, DataError> {
    Ok(match (of, value) {
        (Type::Timestamp, Value::Int(millis)) => Value::Timestamp(*millis),
        (Type::Date, Value::Int(days)) => Value::Date(*days as i32),
        (Type::Time, Value::Int(millis)) if is_protobuf => {
            let parts = [millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000 * 1_000_000];
            Object::from_iter(["hours", "minutes", "seconds", "nanos"].into_iter().zip(parts.map(Value::Int))).into()
        }
        (Type::Array(item), Value::List(items)) => {
            Value::List(items.iter().map(|it| for_writer(item, it, is_protobuf)).collect::<Result<_, _>>()?)
        }
        (Type::Map(_) | Type::Struct(_), Value::Object(object)) => object.with_fields(|names, values| {
            let part = |(index, value): (usize, _)| match of {
                Type::Struct(fields) => for_writer(&fields[index].of, value, is_protobuf),
                Type::Map(of) => for_writer(of, value, is_protobuf),
                _ => unreachable!("it has fields"),
            };
            Ok(Object::of_values(names.into(), values.iter().enumerate().map(part).collect::<Result<_, _>>()?).into())
        })?,
        _ => value.clone(),
    })
}
