//! One schema, compiled.

use std::sync::Arc;

use rillway_record::{DataError, FieldNames, Format, MAX_NESTING, Outline, RecordLine, Text, Value, did_you_mean};
use sha2::{Digest, Sha256};

use crate::Language;
use crate::avro::Avro;
use crate::json_schema::JsonSchema;
use crate::protobuf::{self, Protobuf};

/// A schema's text, with those that it refers to. Each comes after those that it needs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Sources {
    pub language: Language,
    pub text: String,
    pub imports: Vec<(String, String)>,
}

#[derive(Clone)]
pub(crate) enum Codec {
    Avro(Arc<Avro>),
    Protobuf(Arc<protobuf::File>, Arc<Protobuf>),
    Json(Arc<JsonSchema>),
}

impl Sources {
    pub fn fingerprint(&self, message: &str) -> [u8; 32] {
        Sha256::digest(format!("{self:?}{message}")).into()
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

/// The depth of what lies within.
#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, DataError> {
    if depth < MAX_NESTING {
        Ok(depth + 1)
    } else {
        Err(DataError::new(format_args!("it is nested over {MAX_NESTING} deep")))
    }
}

/// Without the JSON text that it came as, unless it is a number, whose text may have more digits.
#[inline]
pub(crate) fn to_write(value: &Value) -> &Value {
    if value.is_number() { value } else { value.plain() }
}

pub(crate) fn unfit(value: &Value, wanted: &str) -> DataError {
    DataError::new(format_args!("{} is not {wanted}", value.describe()))
}

/// To leave out a field that the schema lacks would lose it unnoticed.
pub(crate) fn check_known(names: &[Text], values: &[Value], known: &[Text], record: &str) -> Result<(), DataError> {
    match names.iter().zip(values).find(|(name, value)| !value.is_null() && !known.contains(name)) {
        Some((name, _)) => {
            let hint = did_you_mean(name, known.iter().map(Text::as_str));
            Err(DataError::new(format_args!("the schema of `{record}` has no field `{name}`{hint}")))
        }
        None => Ok(()),
    }
}

/// Takes `{"base64": "..."}` too, which is how record lines spell bytes.
pub(crate) fn bytes_of(value: &Value) -> Result<Vec<u8>, DataError> {
    RecordLine::bytes(value, &Format::Bytes).ok().flatten().ok_or_else(|| unfit(value, "bytes"))
}
