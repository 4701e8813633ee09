//! Avro's binary encoding.

mod read;
mod write;

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, RecordSchema, UuidSchema};
use rillway_record::{DataError, FieldNames, Outline, OutlinePart, Text, Value, json};

use crate::codec::Sources;

/// A schema as a graph, since it may contain itself. Types refer to each other by index.
#[derive(Clone)]
pub(crate) struct Avro {
    types: Vec<Type>,
    root: usize,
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
        scale: u32,
        size: Option<usize>,
    },
    BigDecimal,
    BinaryUuid,
    Date,
    /// In units of so many nanoseconds.
    Timestamp(i128),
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
    aliases: Vec<String>,
    default: Option<Value>,
}

#[derive(Default)]
struct Compiler {
    types: Vec<Type>,
    named: HashMap<String, usize>,
}

impl Compiler {
    /// A name gets its place when it is first met, which may be before its definition.
    fn place_of(&mut self, name: String) -> usize {
        *self.named.entry(name).or_insert_with(|| {
            self.types.push(Type::Null);
            self.types.len() - 1
        })
    }

    fn add(&mut self, schema: &Schema) -> usize {
        let compiled = match schema {
            Schema::Ref { name } => return self.place_of(name.fullname(None)),
            Schema::Null => Type::Null,
            Schema::Boolean => Type::Boolean,
            Schema::Int | Schema::TimeMillis => Type::Int,
            Schema::Long | Schema::TimeMicros => Type::Long,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::Bytes | Schema::Uuid(UuidSchema::Bytes) => Type::Bytes,
            Schema::String | Schema::Uuid(UuidSchema::String) => Type::String,
            Schema::Uuid(UuidSchema::Fixed(_)) => Type::BinaryUuid,
            Schema::Fixed(fixed) | Schema::Duration(fixed) => Type::Fixed(fixed.size),
            Schema::Enum(choice) => Type::Enum(choice.symbols.iter().map(Text::from).collect()),
            Schema::Array(array) => Type::Array(self.add(&array.items)),
            Schema::Map(map) => Type::Map(self.add(&map.types)),
            Schema::Union(union) => Type::Union(union.variants().iter().map(|branch| self.add(branch)).collect()),
            Schema::Record(record) => Type::Record(self.record(record)),
            Schema::Decimal(decimal) => Type::Decimal {
                precision: decimal.precision.get() as u32,
                scale: decimal.scale as u32,
                size: if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None },
            },
            Schema::BigDecimal => Type::BigDecimal,
            Schema::Date => Type::Date,
            Schema::TimestampMillis | Schema::LocalTimestampMillis => Type::Timestamp(1_000_000),
            Schema::TimestampMicros | Schema::LocalTimestampMicros => Type::Timestamp(1_000),
            Schema::TimestampNanos | Schema::LocalTimestampNanos => Type::Timestamp(1),
        };
        let name = schema.name().map_or_else(|| format!("#{}", self.types.len()), |name| name.fullname(None));
        let place = self.place_of(name);
        self.types[place] = compiled;
        place
    }

    fn record(&mut self, record: &RecordSchema) -> Record {
        let fields = record.fields.iter().map(|field| Field {
            of: self.add(&field.schema),
            aliases: field.aliases.clone(),
            default: field.default.as_ref().and_then(|default| json::parse(&default.to_string()).ok()),
        });
        let names = record.fields.iter().map(|field| Text::from(&field.name)).collect();
        Record { name: record.name.fullname(None), fields: fields.collect(), names }
    }
}

impl Avro {
    pub fn compile(sources: &Sources) -> Result<Self, DataError> {
        let parsed = Schema::parse_str_with_list(&sources.text, sources.imports.iter().map(|(_, text)| text));
        let (schema, imports) =
            parsed.map_err(|error| DataError::new(format_args!("not a valid Avro schema: {error}")))?;
        let mut compiler = Compiler::default();
        imports.iter().for_each(|import| _ = compiler.add(import));
        let root = compiler.add(&schema);
        let mut avro = Self { types: compiler.types, root, fingerprint: Some(sources.fingerprint("")) };
        avro.type_defaults();
        Ok(avro)
    }

    /// A schema gives defaults as JSON, in the terms of the type that a logical type is made of.
    fn type_defaults(&mut self) {
        let types = self.types.clone();
        let records =
            self.types.iter_mut().filter_map(|it| if let Type::Record(record) = it { Some(record) } else { None });
        for Field { of, default, .. } in records.flat_map(|record| &mut record.fields) {
            let first = if let Type::Union(branches) = &types[*of] { branches.first().copied() } else { Some(*of) };
            let bytes = |text: &str| text.chars().map(|byte| byte as u8).collect::<Vec<_>>();
            *default = match (first.map(|first| &types[first]), default.take()) {
                (Some(Type::Timestamp(unit)), Some(Value::Int(units))) => Value::of_nanos(i128::from(units) * unit),
                (Some(Type::Date), Some(Value::Int(days))) => Some(Value::Date(days as i32)),
                (Some(Type::Float | Type::Double), Some(Value::Int(number))) => Some(Value::Float(number as f64)),
                (Some(Type::Bytes | Type::Fixed(_)), Some(Value::Text(text))) => {
                    Some(Value::Bytes(bytes(&text).into()))
                }
                (Some(Type::Decimal { scale, .. }), Some(Value::Text(text))) => {
                    crate::numbers::read_decimal(&bytes(&text), (*scale).into()).ok()
                }
                (_, other) => other,
            };
        }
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
                if let Some(alias) = names.iter_mut().find(|known| field.aliases.iter().any(|alias| alias == **known)) {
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
            Type::Array(item) => OutlinePart::AnyOf(vec![*item]),
            Type::Union(branches) => OutlinePart::AnyOf(branches.clone()),
            _ => OutlinePart::AnyOf(Vec::new()),
        };
        Outline { parts: self.types.iter().map(part).collect(), roots: vec![self.root] }
    }
}
