//! Reads the JSON that Connect's converters write, by the schema that goes with it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rillway_record::{DataError, FieldNames, Object, Text, Value, json};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::Logical;
use crate::numbers::parse_decimal;

/// What a schema adds to the types that JSON has of its own.
pub(crate) enum Shape {
    AsWritten,
    Float,
    /// In base64.
    Bytes,
    Struct(Vec<(Text, Shape)>),
    List(Box<Shape>),
    /// An object if its keys are text, and otherwise a list of pairs.
    Map(Box<[Shape; 2]>),
    Logical(Logical, Box<Shape>),
}

impl Shape {
    /// From the `schema` that `JsonConverter` puts beside a `payload`.
    pub fn of_connect(schema: &Json) -> Self {
        let inner = |key| Self::of_connect(&schema[key]);
        let plain = match schema["type"].as_str() {
            Some("bytes") => Self::Bytes,
            Some("float" | "double") => Self::Float,
            Some("array") => Self::List(inner("items").into()),
            Some("map") => Self::Map([inner("keys"), inner("values")].into()),
            Some("struct") => {
                let fields = schema["fields"].as_array().into_iter().flatten();
                Self::of_fields(fields.filter_map(|it| Some((it["field"].as_str()?.into(), Self::of_connect(it)))))
            }
            _ => Self::AsWritten,
        };
        plain.named(&schema["name"], &schema["parameters"])
    }

    /// From what `JsonSchemaConverter` registers.
    pub fn of_json_schema(schema: &Json) -> Self {
        let plain = match (schema["connect.type"].as_str(), schema["oneOf"].as_array().map(Vec::as_slice)) {
            (_, Some([null, other] | [other, null])) if null["type"] == "null" => Self::of_json_schema(other),
            (Some("bytes"), _) => Self::Bytes,
            (Some("float32" | "float64"), _) => Self::Float,
            _ if let Some(fields) = schema["properties"].as_object() => {
                let mut fields = Vec::from_iter(fields);
                fields.sort_by_key(|(_, field)| field["connect.index"].as_u64());
                Self::of_fields(fields.into_iter().map(|(name, field)| (name.into(), Self::of_json_schema(field))))
            }
            _ if let Some(items) = schema.get("items") => Self::List(Self::of_json_schema(items).into()),
            (Some("map"), _) => {
                Self::Map([Self::AsWritten, Self::of_json_schema(&schema["additionalProperties"])].into())
            }
            _ => Self::AsWritten,
        };
        plain.named(&schema["title"], &schema["connect.parameters"])
    }

    fn of_fields(fields: impl Iterator<Item = (Text, Self)>) -> Self {
        let fields = Vec::from_iter(fields);
        if fields.iter().all(|(_, it)| matches!(it, Self::AsWritten)) { Self::AsWritten } else { Self::Struct(fields) }
    }

    fn named(self, name: &Json, parameters: &Json) -> Self {
        match Logical::named(name, parameters) {
            Some(logical) => Self::Logical(logical, self.into()),
            None => self,
        }
    }

    /// JSON of another kind than the schema says, `null` above all, is read as it is written.
    pub fn read(&self, raw: &RawValue, wanted: &FieldNames) -> Result<Value, DataError> {
        let text = raw.get();
        Ok(match (self, text.as_bytes()[0]) {
            // With `decimal.format=NUMERIC`. Java gives small ones an exponent.
            (Self::Logical(Logical::Decimal(_), _), b'-' | b'0'..=b'9') => parse_decimal(text)?,
            (Self::Logical(logical, plain), _) => logical.read(plain.read(raw, wanted)?)?,
            // NaN and the infinities are quoted.
            (Self::Float, _) if let Ok(number) = text.trim_matches('"').parse::<f64>() => number.into(),
            (Self::Bytes, b'"') => {
                let bytes = BASE64_STANDARD.decode(parse::<Text>(text)?.as_bytes());
                Value::Bytes(bytes.map_err(|error| DataError::new(format_args!("not valid base64: {error}")))?.into())
            }
            (Self::List(item), b'[') => list(text, |raw| item.read(raw, wanted))?,
            (Self::Map(shapes), b'[') => list(text, |pair| {
                let [key, value]: [&RawValue; 2] = parse(pair.get())?;
                let entry = [("key", shapes[0].read(key, wanted)?), ("value", shapes[1].read(value, wanted)?)];
                Ok(Object::from_iter(entry).into())
            })?,
            (Self::Map(shapes), b'{') => {
                let mut entries = Vec::from_iter(parse::<BTreeMap<Text, &RawValue>>(text)?);
                // The values are slices of the text, so their addresses give the written order.
                entries.sort_by_key(|(_, it)| it.get().as_ptr());
                entries
                    .into_iter()
                    .map(|(key, it)| Ok((key, shapes[1].read(it, wanted)?)))
                    .collect::<Result<Object, DataError>>()?
                    .into()
            }
            (Self::Struct(fields), b'{') => {
                let mut given = parse::<BTreeMap<Text, &RawValue>>(text)?;
                let declared: Vec<_> =
                    fields.iter().filter_map(|(name, shape)| Some((given.remove_entry(name)?, shape))).collect();
                let all = declared.into_iter().chain(given.into_iter().map(|other| (other, &Self::AsWritten)));
                let read = |((name, raw), shape): ((Text, _), &Self)| match shape.read(raw, wanted) {
                    Ok(value) => Ok((name, value)),
                    Err(error) => Err(error.within(format_args!("the field `{name}`"))),
                };
                all.map(read).collect::<Result<Object, DataError>>()?.into()
            }
            _ => json::read(text.as_bytes(), wanted)?,
        })
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<T, DataError> {
    serde_json::from_slice(text.as_ref()).map_err(|error| DataError::new(format_args!("not valid JSON: {error}")))
}

fn list(text: &str, read: impl Fn(&RawValue) -> Result<Value, DataError>) -> Result<Value, DataError> {
    parse::<Vec<&RawValue>>(text)?.into_iter().map(read).collect::<Result<Vec<_>, _>>().map(Value::from)
}
