//! Avro's binary encoding.

mod column_type;
mod defaults;
mod parse;
mod read;
mod write;

use std::sync::Arc;

use rillway_record::{DataError, FieldNames, Outline, OutlinePart, Text, Value};

use crate::connect::Logical;
use crate::sources::Sources;

/// A schema as a graph, since it may contain itself. Types refer to each other by index.
#[derive(Clone)]
pub(crate) struct Avro {
    types: Vec<Type>,
    root: usize,
    /// Connect's logical types are read as such, and not as the plain ones that they are made of.
    applies_connect: bool,
    /// Absent once a reader's schema has been applied.
    fingerprint: Option<[u8; 32]>,
}

#[derive(Clone)]
enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(FieldNames),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Record),
    Decimal {
        precision: u32,
        scale: i64,
        size: Option<usize>,
    },
    BigDecimal,
    BinaryUuid,
    Date,
    /// In units of so many nanoseconds.
    Timestamp(i128),
    /// With the place of its plain type.
    Connect(Logical, usize),
    /// The default of a field that only the reader has. It takes no bytes.
    Given(Value),
}

#[derive(Clone)]
struct Record {
    name: String,
    names: FieldNames,
    fields: Vec<Field>,
}

#[derive(Clone)]
struct Field {
    of: usize,
    aliases: Vec<Text>,
    written_default: Option<Arc<serde_json::Value>>,
    default: Option<Value>,
}

impl Avro {
    pub fn compile(sources: &Sources, applies_connect: bool) -> Result<Self, DataError> {
        let mut parser = parse::Parser::default();
        for (name, text) in &sources.imports {
            parser.document(text).map_err(|error| error.within(format_args!("its reference `{name}`")))?;
        }
        let root = parser.document(&sources.text)?;
        let types = defaults::with_defaults(&parser.finish()?, applies_connect)?;
        Ok(Self { types, root, applies_connect, fingerprint: Some(sources.fingerprint("")) })
    }

    pub fn name(&self) -> Option<&str> {
        self.record(self.root).map(|record| record.name.as_str())
    }

    fn record(&self, index: usize) -> Option<&Record> {
        if let Type::Record(record) = &self.types[index] { Some(record) } else { None }
    }

    /// This schema with the reader's aliases and defaults. Fields that only the writer has stay readable.
    pub fn read_as(&self, reader: &Self) -> Result<Self, DataError> {
        let mut resolved =
            Self { fingerprint: self.fingerprint.filter(|_| self.fingerprint == reader.fingerprint), ..self.clone() };
        for (index, written) in (0..self.types.len()).filter_map(|index| Some((index, self.record(index)?))) {
            let mut namesakes =
                (0..reader.types.len()).filter_map(|it| reader.record(it)).filter(|it| it.name == written.name);
            let Some(read) = namesakes.next().or(reader.record(reader.root).filter(|_| index == self.root)) else {
                continue;
            };
            let (mut names, mut fields) = (written.names.to_vec(), written.fields.clone());
            for (name, field) in read.names.iter().zip(&read.fields).filter(|(name, _)| !written.names.contains(name)) {
                if let Some(alias) = names.iter_mut().find(|known| field.aliases.contains(known)) {
                    *alias = name.clone();
                    continue;
                }
                let lacking =
                    || DataError::new(format_args!("its schema lacks the field `{name}`, which has no default"));
                resolved.types.push(Type::Given(field.default.clone().ok_or_else(lacking)?));
                names.push(name.clone());
                fields.push(Field { of: resolved.types.len() - 1, ..field.clone() });
            }
            resolved.types[index] = Type::Record(Record { name: written.name.clone(), names: names.into(), fields });
        }
        Ok(resolved)
    }

    pub fn outline(&self) -> Outline {
        let part = |of: &Type| match of {
            Type::Record(Record { names, fields, .. }) => {
                OutlinePart::Fields(names.iter().cloned().zip(fields.iter().map(|field| field.of)).collect())
            }
            Type::Map(_) | Type::Given(_) => OutlinePart::Open,
            Type::Array(inner) | Type::Connect(_, inner) => OutlinePart::AnyOf(vec![*inner]),
            Type::Union(branches) => OutlinePart::AnyOf(branches.clone()),
            _ => OutlinePart::AnyOf(Vec::new()),
        };
        Outline { parts: self.types.iter().map(part).collect(), roots: vec![self.root] }
    }
}
