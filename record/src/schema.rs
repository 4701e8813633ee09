//! What the rest of Rillway knows of formats that have schemas.

use std::sync::Arc;

use crate::{DataError, FieldNames, Text, Value};

/// Avro, Protobuf or JSON Schema. It never sees nulls.
pub trait SchemaFormat: Send + Sync {
    /// Its name and, after a space, all else that another process needs to build it again.
    fn declaration(&self) -> &str;

    /// Never blocks: an error may be [unavailable](DataError::is_unavailable).
    fn decode(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError>;

    /// Blocks for a short while, unless it is [ready](Self::ready_to_write).
    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError>;

    /// The same format for one topic's keys or values, whose subject in a registry is then known.
    fn for_topic(self: Arc<Self>, topic: &str, is_key: bool) -> Arc<dyn SchemaFormat>;

    /// Never blocks, and asks the registry for what [`Self::encode`] will need.
    fn ready_to_write(&self) -> Result<(), DataError>;

    /// The fields that its records can have, if that is known. Asking the registry blocks.
    fn outline(&self, ask_registry: bool) -> Result<Option<Outline>, DataError>;
}

/// The names of [`SchemaFormat`]s.
pub const SCHEMA_FORMATS: [&str; 3] = ["avro", "protobuf", "json_schema"];

/// A format that came from another process or from a flag, and has yet to be built.
pub(crate) struct Declared(pub String);

impl Declared {
    fn unbuilt<T>(&self) -> Result<T, DataError> {
        Err(DataError::outage("this process does not read or write formats that have schemas"))
    }
}

impl SchemaFormat for Declared {
    fn declaration(&self) -> &str {
        &self.0
    }

    fn decode(&self, _: &[u8], _: &FieldNames) -> Result<Value, DataError> {
        self.unbuilt()
    }

    fn encode(&self, _: &Value, _: &mut Vec<u8>) -> Result<(), DataError> {
        self.unbuilt()
    }

    fn for_topic(self: Arc<Self>, _: &str, _: bool) -> Arc<dyn SchemaFormat> {
        self
    }

    fn ready_to_write(&self) -> Result<(), DataError> {
        self.unbuilt()
    }

    fn outline(&self, _: bool) -> Result<Option<Outline>, DataError> {
        Ok(None)
    }
}

/// The names in one or more schemas, as a graph, since a schema may contain itself.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub parts: Vec<OutlinePart>,
    /// A record is any one of these parts.
    pub roots: Vec<usize>,
}

#[derive(Debug, Clone)]
pub enum OutlinePart {
    /// It may have any field.
    Open,
    Fields(Vec<(Text, usize)>),
    /// Any of these, or a list of them. With none, it has no fields.
    AnyOf(Vec<usize>),
}

impl Outline {
    /// Also allows what `other` does.
    pub fn widen(&mut self, other: &Self) {
        let shift = self.parts.len();
        self.roots.extend(other.roots.iter().map(|root| root + shift));
        self.parts.extend(other.parts.iter().map(|part| match part {
            OutlinePart::Open => OutlinePart::Open,
            OutlinePart::Fields(fields) => {
                OutlinePart::Fields(fields.iter().map(|(name, part)| (name.clone(), part + shift)).collect())
            }
            OutlinePart::AnyOf(parts) => OutlinePart::AnyOf(parts.iter().map(|part| part + shift).collect()),
        }));
    }

    /// The index of the first name in `path` that no record has, with the names that could stand there.
    pub fn first_unknown(&self, path: &[Text]) -> Option<(usize, Vec<&str>)> {
        let mut here = self.roots.clone();
        for (index, name) in path.iter().enumerate() {
            let (mut seen, mut fields) = (vec![false; self.parts.len()], Vec::new());
            while let Some(part) = here.pop() {
                match &self.parts[part] {
                    _ if std::mem::replace(&mut seen[part], true) => {}
                    OutlinePart::Open => return None,
                    OutlinePart::Fields(own) => fields.extend(own),
                    OutlinePart::AnyOf(parts) => here.extend(parts),
                }
            }
            here.extend(fields.iter().filter(|(known, _)| known == name).map(|(_, part)| part));
            if here.is_empty() {
                return Some((index, fields.iter().map(|(known, _)| known.as_str()).collect()));
            }
        }
        None
    }
}
