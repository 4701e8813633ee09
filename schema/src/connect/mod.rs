//! Kafka Connect's and Debezium's envelopes.
//!
//! Connect's `JsonConverter` writes `{"schema": ..., "payload": ...}`. Its other converters keep the
//! schema in a registry. Within either, Debezium writes a change event: `{"op": ..., "after": ...}`.

mod logical;
mod shape;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use logical::Logical;
use parking_lot::RwLock;
use rillway_record::{DataError, FieldNames, Format, Formats, Outline, RawRecord, Value, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub(crate) use shape::{Shape, parse};

use crate::Declaration;

/// How many of a topic's most recent schemas are kept compiled.
const MAX_SHAPES: usize = 16;
/// What Debezium writes for a large value that a change left alone, and that the database did not send.
const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// What a topic's rows are wrapped in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Envelope {
    Connect,
    Debezium,
}

impl Envelope {
    pub const ALL: [Self; 2] = [Self::Connect, Self::Debezium];

    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Debezium => "debezium",
        }
    }

    /// The outline of the rows in values that have this one, if it can be told.
    pub fn outline(self, values: Outline) -> Option<Outline> {
        if self == Self::Debezium { values.of_field("after") } else { Some(values) }
    }
}

/// Takes the keys and rows of one topic out of their envelope.
#[derive(Clone)]
pub struct EnvelopeReader {
    pub envelope: Envelope,
    formats: Formats,
    shapes: Arc<RwLock<Shapes>>,
}

/// By the text of their schemas, which each record repeats.
type Shapes = VecDeque<(Box<str>, Arc<Shape>)>;

/// As `JsonConverter` demands, it has these two fields and no other.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SchemaAndPayload<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    payload: &'a RawValue,
}

impl<'a> SchemaAndPayload<'a> {
    fn of(bytes: &'a [u8]) -> Option<Self> {
        // Serde would also take a list of two.
        serde_json::from_slice(bytes).ok().filter(|_| bytes.trim_ascii_start().starts_with(b"{"))
    }
}

impl EnvelopeReader {
    pub fn new(envelope: Envelope, formats: &Formats) -> Result<Self, DataError> {
        let typed = |format: &Format| match format {
            Format::Schema(schema) if let Some(declared) = Declaration::from_text(schema.declaration()) => {
                Declaration { applies_connect: true, ..declared }.build()
            }
            other => Ok(other.clone()),
        };
        if !matches!(formats.value, Format::Json | Format::Schema(_)) {
            let message = "an `envelope` needs values in `json`, `avro`, `protobuf` or `json_schema`";
            return Err(DataError::new(format_args!("{message}, not in `{}`", formats.value)));
        } else if formats.window.is_some() {
            return Err(DataError::new("the keys in an `envelope` have no windows"));
        }
        let formats = Formats { key: typed(&formats.key)?, value: typed(&formats.value)?, window: None };
        Ok(Self { envelope, formats, shapes: Arc::default() })
    }

    pub fn for_topic(&self, topic: &str) -> Self {
        Self { envelope: self.envelope, formats: self.formats.for_topic(topic), shapes: Arc::default() }
    }

    /// A connector may have another converter for its keys than for its values, so a key need not have an envelope.
    pub fn key_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match (&self.formats.key, raw.key.and_then(SchemaAndPayload::of)) {
            (Format::Json, Some(key)) => self.payload(key, wanted),
            (Format::String, Some(key)) => Format::String.coerce(self.payload(key, wanted)?),
            _ => self.formats.key_of(raw, wanted, fetched),
        }
    }

    pub fn value_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        let json = raw.value.filter(|_| matches!(self.formats.value, Format::Json));
        let value = match json.and_then(SchemaAndPayload::of) {
            Some(value) => self.payload(value, wanted)?,
            None => match self.formats.value_of(raw, wanted, fetched)? {
                bare if json.is_some() && !bare.is_null() && self.envelope == Envelope::Connect => {
                    let advice = "a converter with `schemas.enable=false` writes none";
                    return Err(DataError::new(format_args!("it is no envelope of `schema` and `payload`; {advice}")));
                }
                value => value,
            },
        };
        if self.envelope == Envelope::Debezium { row_after(&value, wanted) } else { Ok(value) }
    }

    fn payload(&self, opened: SchemaAndPayload<'_>, wanted: &FieldNames) -> Result<Value, DataError> {
        let text = opened.schema.get();
        let known = self.shapes.read().iter().find(|(known, _)| **known == *text).map(|(_, shape)| shape.clone());
        let shape = match known {
            Some(shape) => shape,
            None => {
                let shape = Arc::new(Shape::of_connect(&parse(text)?));
                let mut shapes = self.shapes.write();
                shapes.truncate(MAX_SHAPES - 1);
                shapes.push_front((text.into(), shape.clone()));
                shape
            }
        };
        shape.read(opened.payload, wanted)
    }
}

/// The row that a change event leaves. A delete leaves NULL, as does the tombstone that follows it.
fn row_after(event: &Value, wanted: &FieldNames) -> Result<Value, DataError> {
    let no_event = || {
        let advice = "for rows that were unwrapped already, use `envelope: connect` or none";
        DataError::new(format_args!("it is no change event of Debezium, with `op` and `after`; {advice}"))
    };
    let event = match event {
        Value::Null => return Ok(Value::Null),
        Value::Object(event) => event,
        _ => return Err(no_event()),
    };
    let Value::Text(operation) = &*event.get("op")? else { return Err(no_event()) };
    let row = match (operation.as_str(), event.get("after")?.into_owned()) {
        ("d", _) => return Ok(Value::Null),
        ("t", _) => return Err(DataError::new("its table was truncated, and the event does not say which rows went")),
        // MongoDB's connector writes a document as text.
        ("c" | "r" | "u", Value::Text(document)) => json::read(document.as_bytes(), wanted)?,
        ("c" | "r" | "u", row @ Value::Object(_)) => row,
        (other, _) => {
            return Err(DataError::new(format_args!("the change event with `op` {other:.20?} has no row in `after`")));
        }
    };
    let Value::Object(columns) = &row else { return Err(no_event()) };
    let columns = match columns.json() {
        // Once more, so that one pass finds all the fields in use.
        Some(text) if let Value::Object(columns) = json::read(text.as_bytes(), wanted)? => columns,
        _ => columns.clone(),
    };
    for name in wanted.iter() {
        if is_unavailable(&*columns.get(name)?) {
            let advice = "give the table REPLICA IDENTITY FULL";
            return Err(DataError::new(format_args!("the database did not send the value of `{name}`; {advice}")));
        }
    }
    Ok(columns.into())
}

/// The placeholder takes the column's type.
fn is_unavailable(column: &Value) -> bool {
    match column {
        Value::Text(text) => text == UNAVAILABLE,
        Value::Bytes(bytes) => **bytes == *UNAVAILABLE.as_bytes(),
        Value::List(items) if let [only] = &items[..] => is_unavailable(only),
        Value::List(items) => items.iter().cloned().eq(UNAVAILABLE.bytes().map(|byte| Value::Int(byte.into()))),
        _ => false,
    }
}
