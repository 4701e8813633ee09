//! What the rest of Rillway knows of formats that have schemas.

use std::sync::Arc;
use std::time::Instant;

use crate::{DataError, FieldNames, Format, Formats, Header, Headers, RawRecord, Text, Value};

/// The headers in which Confluent's serializers may name the schema of a record's key, and of its value.
const ID_HEADERS: [&str; 2] = ["__key_schema_id", "__value_schema_id"];

impl Formats {
    /// See [`SchemaFormat::for_topic`].
    pub fn for_topic(&self, topic: &str) -> Self {
        Self { key: self.key.for_topic(topic, true), value: self.value.for_topic(topic, false), window: self.window }
    }

    /// The arguments are as for [`SchemaFormat::decode_record`].
    #[inline]
    pub fn key_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match (&self.key, raw.key, self.window) {
            (Format::Schema(schema), Some(key), None) => {
                schema.decode_record(raw.headers.get(ID_HEADERS[0]), key, wanted, fetched)
            }
            _ => self.decode_key(raw.key, wanted),
        }
    }

    #[inline]
    pub fn value_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match (&self.value, raw.value) {
            (Format::Schema(schema), Some(value)) => {
                schema.decode_record(raw.headers.get(ID_HEADERS[1]), value, wanted, fetched)
            }
            (format, value) => format.decode(value, wanted),
        }
    }

    /// Fails if the record's schema cannot be had, so that it is not taken for a broken one. It may block.
    pub fn check_available(&self, raw: RawRecord<'_>) -> Result<(), DataError> {
        let none = FieldNames::default();
        let outage = |format: &Format, read: &dyn Fn() -> Result<Value, DataError>| match format {
            Format::Schema(_) => DataError::blocking(read).err().filter(DataError::is_unavailable),
            _ => None,
        };
        let of_key = outage(&self.key, &|| self.key_of(raw, &none, None));
        of_key.or_else(|| outage(&self.value, &|| self.value_of(raw, &none, None))).map_or(Ok(()), Err)
    }
}

impl Headers {
    /// The headers of a record that is written with this key and value, if some must be left out: the schema
    /// ids that did not come with the same bytes in `input`. Readers trust such a header over all else.
    #[inline]
    pub fn without_stale_ids(&self, written: [Option<&[u8]>; 2], input: Option<RawRecord<'_>>) -> Option<Self> {
        let is_stale = |header: &&Header| {
            ID_HEADERS.iter().position(|name| header.name == name).is_some_and(|part| {
                let input = input.filter(|input| input.headers.get(&header.name) == header.value.as_deref());
                input.is_none_or(|input| [input.key, input.value][part] != written[part])
            })
        };
        self.iter().find(is_stale)?;
        Some(self.iter().filter(|header| !is_stale(header)).cloned().collect())
    }
}

/// Avro, Protobuf or JSON Schema, or any format with declared columns. It never sees nulls.
pub trait SchemaFormat: Send + Sync {
    /// Its name and, after a space, all else that another process needs to build it again.
    fn declaration(&self) -> &str;

    /// Never blocks: an error may be [unavailable](DataError::is_unavailable).
    ///
    /// `header` is the one that names the schema of these bytes, if they have one. `fetched` is when their record was
    /// fetched: that a registry lacked the schema before then proves nothing. It may be absent where a record is only shown.
    fn decode_record(
        &self,
        header: Option<&[u8]>,
        bytes: &[u8],
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError>;

    /// For bytes that are not part of a record.
    fn decode(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        self.decode_record(None, bytes, wanted, None)
    }

    /// Blocks for a short while, unless it is [ready](Self::ready_to_write).
    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError>;

    /// Writes a key or value as a record line spells it, which may be closer to the bytes than what they decode to.
    fn encode_line(&self, spelling: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        self.encode(spelling, out)
    }

    /// How a record line spells `bytes`, which gave `decoded`.
    fn spell(&self, decoded: Value, _bytes: &[u8]) -> Result<Value, DataError> {
        Ok(decoded)
    }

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

    fn decode_record(
        &self,
        _: Option<&[u8]>,
        _: &[u8],
        _: &FieldNames,
        _: Option<Instant>,
    ) -> Result<Value, DataError> {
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

    /// No record has fields, as when the schema is that of a number.
    pub fn has_no_fields(&self) -> bool {
        self.fields_of(self.roots.clone()).is_some_and(|fields| fields.is_empty())
    }

    /// The outline of what this field holds, if that is known to have fields.
    pub fn of_field(self, name: &str) -> Option<Self> {
        let roots = parts_named(&self.fields_of(self.roots.clone())?, name);
        let has_fields = !self.fields_of(roots.clone())?.is_empty();
        has_fields.then_some(Self { roots, ..self })
    }

    /// The index of the first name in `path` that no record has, with the names that could stand there.
    pub fn first_unknown(&self, path: &[Text]) -> Option<(usize, Vec<&str>)> {
        let mut here = self.roots.clone();
        for (index, name) in path.iter().enumerate() {
            let fields = self.fields_of(here)?;
            here = parts_named(&fields, name);
            if here.is_empty() {
                return Some((index, fields.iter().map(|(known, _)| known.as_str()).collect()));
            }
        }
        None
    }

    /// Absent if one of the parts may have any field.
    fn fields_of(&self, mut parts: Vec<usize>) -> Option<Vec<&(Text, usize)>> {
        let (mut seen, mut fields) = (vec![false; self.parts.len()], Vec::new());
        while let Some(part) = parts.pop() {
            match &self.parts[part] {
                _ if std::mem::replace(&mut seen[part], true) => {}
                OutlinePart::Open => return None,
                OutlinePart::Fields(own) => fields.extend(own),
                OutlinePart::AnyOf(others) => parts.extend(others),
            }
        }
        Some(fields)
    }
}

fn parts_named(fields: &[&(Text, usize)], name: &str) -> Vec<usize> {
    fields.iter().filter(|(known, _)| known == name).map(|(_, part)| *part).collect()
}
