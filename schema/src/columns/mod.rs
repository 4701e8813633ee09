//! Keys and values with declared columns, in the formats of ksqlDB.
//!
//! Whatever the format, a value is read as an object with exactly the declared columns, each of its type. A key is
//! its one column, or a list of several, so that keys are equal whatever their columns are called.

mod conform;
mod delimited;
mod schemas;

use std::sync::Arc;
use std::time::Instant;

use rillway_record::{DataError, FieldNames, Format, Object, Outline, SchemaFormat, SharedNames, Value, json};
use serde::{Deserialize, Serialize};

use self::conform::{Reader, is_spelled_alike, spelled};
pub use self::schemas::ProtobufNulls;
use crate::types::{Column, Type};
use crate::{Declaration, Language};

/// How the columns of a key or a value are written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    /// It comes first, since that marks the declaration of such a format.
    pub columns: Vec<Column>,
    pub encoding: Encoding,
    pub is_key: bool,
    /// Its one column is written bare, and not as the field of a record.
    pub is_bare: bool,
    /// The full name of an Avro record or a Protobuf message.
    pub schema_name: Option<String>,
    /// The columns that a source reads as NULL, since no step looks at them.
    pub unread: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// Any bytes are read as NULL. Files and record lines spell them as text, since other readers may want them.
    None,
    /// One column, as Kafka's own serializers write it.
    Kafka,
    Delimited(char),
    Json,
    JsonSchema,
    Avro,
    Protobuf {
        registry: bool,
        nulls: ProtobufNulls,
    },
}

impl Encoding {
    /// As ksqlDB names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Kafka => "KAFKA",
            Self::Delimited(_) => "DELIMITED",
            Self::Json => "JSON",
            Self::JsonSchema => "JSON_SR",
            Self::Avro => "AVRO",
            Self::Protobuf { registry: true, .. } => "PROTOBUF",
            Self::Protobuf { registry: false, .. } => "PROTOBUF_NOSR",
        }
    }
}

#[derive(Clone)]
struct Built {
    declared: Arc<Columns>,
    text: Arc<str>,
    /// The type of what is written: that of the bare column, or else a struct.
    written: Type,
    reader: Reader,
    /// For each column, whether it is unread.
    skips: Vec<bool>,
    names: SharedNames,
    /// JSON can write its rows as they are.
    is_plain_json: bool,
    /// The formats beneath it, for reading and for writing.
    beneath: [Format; 2],
}

impl Columns {
    /// Fails if the encoding cannot hold the columns.
    pub fn build(self) -> Result<Format, DataError> {
        let name = self.encoding.name();
        let written = match &self.columns[..] {
            [only] if self.is_bare => only.of.clone(),
            _ if self.is_bare => return Err(DataError::new(format_args!("the format {name} holds only one column"))),
            columns => Type::Struct(columns.into()),
        };
        let unfit = |column: &Column| DataError::new(format_args!("the format {name} cannot hold {column}"));
        let with_schema = |language, schema: String, plain| {
            let writer = Declaration { schema: Some(schema), plain, ..Declaration::of(language) };
            // A record is read by the schema that it names, and its fields then find their columns.
            let reader = if plain { writer.clone() } else { Declaration::of(language) };
            Ok::<_, DataError>([reader.build()?, writer.build()?])
        };
        let beneath = match self.encoding {
            Encoding::None | Encoding::Json => [Format::Json, Format::Json],
            Encoding::Kafka => {
                let format = match written {
                    Type::Int => Format::Int,
                    Type::BigInt | Type::Timestamp => Format::Long,
                    Type::Double => Format::Double,
                    Type::String => Format::String,
                    Type::Bytes => Format::Bytes,
                    _ => return Err(self.columns.first().map_or_else(|| DataError::new("it has no column"), unfit)),
                };
                if self.is_key && !matches!(format, Format::Bytes) {
                    // The planner knows where such keys lie, and so needs no repartition for them.
                    return Ok(format);
                }
                [format.clone(), format]
            }
            Encoding::Delimited(_) => {
                self.columns.iter().find(|column| column.of.is_nested()).map_or(Ok(()), |it| Err(unfit(it)))?;
                [Format::String, Format::String]
            }
            Encoding::JsonSchema => {
                with_schema(Language::JsonSchema, schemas::json_schema(&written).to_string(), false)?
            }
            Encoding::Avro => {
                let name = self.schema_name.as_deref().unwrap_or("io.confluent.ksql.avro_schemas.KsqlDataSourceSchema");
                let schema = schemas::avro(&written, name)?;
                let schema = if self.is_bare && !self.is_key { serde_json::json!(["null", schema]) } else { schema };
                with_schema(Language::Avro, schema.to_string(), false)?
            }
            Encoding::Protobuf { registry, nulls } => {
                let schema = schemas::protobuf(&self.columns, self.schema_name.as_deref(), nulls)?;
                with_schema(Language::Protobuf, schema, !registry)?
            }
        };
        Ok(Format::Schema(Arc::new(Built {
            text: format!("{} {}", name.to_lowercase(), serde_json::json!(self)).into(),
            reader: Reader::new(&written),
            skips: self.columns.iter().map(|column| self.unread.contains(&column.name)).collect(),
            names: FieldNames::from_iter(self.columns.iter().map(|column| column.name.as_str().into())).into(),
            is_plain_json: self.encoding == Encoding::Json && !self.is_key && is_spelled_alike(&written),
            declared: self.into(),
            written,
            beneath,
        })))
    }

    /// Those of a format that was built from columns.
    pub fn of(format: &Format) -> Option<Self> {
        if let Format::Schema(schema) = format { Self::from_text(schema.declaration()) } else { None }
    }

    /// The same, but leaving text unread unless it is `wanted`. Any JSON can be read as text, so that hides no error.
    pub fn narrowed(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let can_skip = |it: &&Column| self.encoding == Encoding::Json && !self.is_bare && it.of == Type::String;
        let unread = self.columns.iter().filter(can_skip).filter(|it| !wanted(&it.name)).map(|it| it.name.clone());
        Self { unread: unread.collect(), ..self.clone() }
    }

    /// Whether each column that both have is read from the same bytes, as the same type.
    pub fn agree(&self, other: &Self) -> bool {
        let by_place =
            self.is_key || matches!(self.encoding, Encoding::Delimited(_) | Encoding::Protobuf { registry: false, .. });
        let pairs = || {
            self.columns.iter().enumerate().flat_map(|own| other.columns.iter().enumerate().map(move |its| (own, its)))
        };
        (self.encoding, self.is_bare) == (other.encoding, other.is_bare)
            && (!self.is_key || self.columns.len() == other.columns.len())
            && pairs().all(|((at, own), (its_place, its))| match own.name == its.name {
                true => own.of == its.of && (!by_place || at == its_place),
                // A key's columns are stored without their names.
                false => !self.is_key || at != its_place || own.of == its.of,
            })
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        serde_json::from_str(text.split_once(' ')?.1).ok()
    }
}

impl Built {
    /// From what is written to the key or value that it stands for.
    #[inline]
    fn unpack(&self, written: Value) -> Result<Value, DataError> {
        match (&written, self.declared.is_key, self.declared.is_bare) {
            (Value::Null, ..) | (_, true, true) | (_, false, false) => Ok(written),
            (Value::Object(object), true, false) => object.with_fields(|_, values| match values {
                [only] => Ok(only.clone()),
                several => Ok(Value::List(several.into())),
            }),
            _ => Ok(Object::new(self.names.local(), [written]).into()),
        }
    }

    /// The reverse of [`Self::unpack`]. A key may have lost its types in a store, so it gets them again.
    fn pack(&self, value: &Value) -> Result<Value, DataError> {
        let Columns { columns, is_key, is_bare, .. } = &*self.declared;
        let packed = match (value.plain(), is_key, is_bare) {
            (Value::Object(object), false, true) => object.get(&columns[0].name)?.into_owned(),
            (_, false, false) | (_, _, true) => value.clone(),
            (_, true, false) if columns.len() == 1 => Object::new(self.names.local(), [value.clone()]).into(),
            (Value::List(parts), true, false) if parts.len() == columns.len() => {
                Object::new(self.names.local(), parts.iter().cloned()).into()
            }
            _ => {
                return Err(DataError::new(format_args!(
                    "{} is not a key of {} columns",
                    value.describe(),
                    columns.len()
                )));
            }
        };
        self.reader.conform(packed)
    }

    #[inline]
    fn read(&self, header: Option<&[u8]>, bytes: &[u8], fetched: Option<Instant>) -> Result<Value, DataError> {
        let text = || json::text(bytes);
        match (self.declared.encoding, &self.beneath[0]) {
            (Encoding::None, _) => Ok(Value::Null),
            (Encoding::Json, _) => {
                self.reader.read_json(text()?, if self.declared.is_bare { &[] } else { &self.skips })
            }
            (Encoding::Delimited(delimiter), _) => {
                let line =
                    str::from_utf8(bytes).map_err(|error| DataError::new(format_args!("not UTF-8 text: {error}")))?;
                Ok(Object::new(self.names.local(), delimited::read(line, delimiter, &self.declared.columns)?).into())
            }
            (_, Format::Schema(schema)) => {
                self.reader.conform(schema.decode_record(header, bytes, &FieldNames::default(), fetched)?)
            }
            (_, plain) => plain.decode(Some(bytes), &FieldNames::default()),
        }
    }

    fn write(&self, packed: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        match (self.declared.encoding, packed) {
            (Encoding::None, _) => Ok(()),
            (Encoding::Delimited(delimiter), Value::Object(row)) => row.with_fields(|_, values| {
                delimited::write(values, delimiter, out);
                Ok(())
            }),
            (Encoding::Json | Encoding::JsonSchema, _) => self.beneath[1].append(&spelled(packed)?, out),
            (Encoding::Kafka | Encoding::Delimited(_), _) => self.beneath[1].append(packed, out),
            (encoding, _) => {
                self.beneath[1].append(&schemas::for_writer(&self.written, packed, encoding != Encoding::Avro)?, out)
            }
        }
    }
}

impl SchemaFormat for Built {
    fn declaration(&self) -> &str {
        &self.text
    }

    fn decode_record(
        &self,
        header: Option<&[u8]>,
        bytes: &[u8],
        _: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        self.unpack(self.read(header, bytes, fetched)?)
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        if self.is_plain_json && !self.declared.is_bare {
            return json::write(value, out);
        } else if self.declared.encoding == Encoding::None && self.declared.is_key {
            return self.encode_line(value, out);
        }
        self.write(&self.pack(value)?, out)
    }

    fn encode_line(&self, spelling: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        match (self.declared.encoding, spelling) {
            (Encoding::Json, _) => json::write(spelling, out),
            (Encoding::Delimited(_), Value::Object(_)) => self.write(&self.reader.conform(spelling.clone())?, out),
            (Encoding::None | Encoding::Delimited(_), _) => Format::String.append(spelling, out),
            _ => self.write(&self.reader.conform(spelling.clone())?, out),
        }
    }

    fn spell(&self, decoded: Value, bytes: &[u8]) -> Result<Value, DataError> {
        match self.declared.encoding {
            Encoding::None if bytes.is_empty() => Ok(decoded),
            Encoding::None => Format::String.decode(Some(bytes), &FieldNames::default()),
            Encoding::Json | Encoding::Delimited(_) => self.beneath[0].decode(Some(bytes), &FieldNames::default()),
            _ => spelled(&self.pack(&decoded)?),
        }
    }

    fn for_topic(self: Arc<Self>, topic: &str, is_key: bool) -> Arc<dyn SchemaFormat> {
        Arc::new(Self { beneath: self.beneath.clone().map(|it| it.for_topic(topic, is_key)), ..Self::clone(&self) })
    }

    fn ready_to_write(&self) -> Result<(), DataError> {
        if let Format::Schema(schema) = &self.beneath[1] { schema.ready_to_write() } else { Ok(()) }
    }

    fn outline(&self, _: bool) -> Result<Option<Outline>, DataError> {
        Ok(None)
    }
}
