//! One schema, compiled.

use std::sync::Arc;

use rillway_record::{DataError, FieldNames, Outline, Value};

use crate::Language;
use crate::avro::Avro;
use crate::inference::{Walk, of_json_schema};
use crate::json_schema::JsonSchema;
use crate::protobuf::{self, Protobuf};
use crate::registry::{RegistryConfig, latest_of};
use crate::sources::Sources;
use crate::types::Type;

#[derive(Clone)]
pub(crate) enum Codec {
    Avro(Arc<Avro>),
    Protobuf(Arc<protobuf::File>, Arc<Protobuf>),
    Json(Arc<JsonSchema>),
}

/// The SQL type of what a subject's latest schema describes. It blocks, and leaves this process's own registry as it is.
pub fn type_of_subject(config: RegistryConfig, subject: &str) -> Result<Type, DataError> {
    let sources = latest_of(config, subject)?;
    match Codec::compile(&sources, None, false)? {
        Codec::Avro(avro) => avro.column_type(),
        Codec::Protobuf(_, message) => message.column_type(),
        Codec::Json(_) => {
            of_json_schema(&serde_json::from_str(&sources.text).map_err(DataError::new)?, &mut Walk::default())
        }
    }
}

impl Codec {
    /// `message` picks among a Protobuf file's. `applies_connect` is as in a [`Declaration`](crate::Declaration).
    pub fn compile(sources: &Sources, message: Option<&str>, applies_connect: bool) -> Result<Self, DataError> {
        Ok(match sources.language {
            Language::Avro => Self::Avro(Arc::new(Avro::compile(sources, applies_connect)?)),
            Language::Protobuf => {
                let file = Arc::new(protobuf::File::compile(sources, applies_connect)?);
                let message = file.named(message)?;
                Self::Protobuf(file, message)
            }
            Language::JsonSchema => Self::Json(Arc::new(JsonSchema::compile(sources, applies_connect)?)),
        })
    }

    /// `framed` says that the bytes followed a schema id.
    #[inline]
    pub fn decode(&self, mut bytes: &[u8], framed: bool, wanted: &FieldNames) -> Result<Value, DataError> {
        match self {
            Self::Avro(avro) => avro.decode(bytes, wanted),
            Self::Protobuf(file, _) if framed => file.indexed(&mut bytes)?.decode(bytes, wanted),
            Self::Protobuf(_, message) => message.decode(bytes, wanted),
            // With a registry, its producer has checked it.
            Self::Json(schema) if framed => schema.read(bytes, wanted),
            Self::Json(schema) => schema.decode(bytes, wanted),
        }
    }

    pub fn encode(&self, value: &Value, framed: bool, out: &mut Vec<u8>) -> Result<(), DataError> {
        match self {
            Self::Avro(avro) => avro.encode(value, out),
            Self::Protobuf(_, message) => message.encode(value, framed, out),
            Self::Json(schema) => schema.encode(value, out),
        }
    }

    /// What subjects that go by the record are named after.
    pub fn record_name(&self) -> Option<&str> {
        match self {
            Self::Avro(avro) => avro.name(),
            Self::Protobuf(_, message) => Some(message.name()),
            Self::Json(schema) => schema.title(),
        }
    }

    /// `any_message` takes in all that a Protobuf file has, since each record names its own.
    pub fn outline(&self, any_message: bool) -> Outline {
        match self {
            Self::Avro(avro) => avro.outline(),
            Self::Protobuf(file, message) => file.outline((!any_message).then_some(message)),
            Self::Json(schema) => schema.outline(),
        }
    }
}
