use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::schema::Declared;
use crate::{DataError, FieldNames, SCHEMA_FORMATS, SchemaFormat, Value, Window, WindowKind, did_you_mean, json};

/// How a topic's keys or values are written. Numbers are big-endian, as Java's serdes write them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Format {
    String,
    Bytes,
    Int,
    Long,
    Double,
    Json,
    /// Serializes only as a [`FormatReference`].
    Custom(Arc<dyn CustomFormat>),
    /// Serializes as its declaration.
    Schema(Arc<dyn SchemaFormat>),
}

/// A format that a Rust topology brings along. It never sees nulls.
pub trait CustomFormat: Send + Sync {
    /// Formats with one name write equal keys as equal bytes.
    fn name(&self) -> &str;
    fn decode(&self, bytes: &[u8]) -> Result<Value, DataError>;
    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError>;

    /// Present if it only refers to the format.
    fn reference(&self) -> Option<&str> {
        None
    }
}

/// Stands for a custom format in a plan, which holds no code.
pub struct FormatReference {
    pub name: String,
    /// The name under which the user's binary has it.
    pub code: String,
}

impl CustomFormat for FormatReference {
    fn name(&self) -> &str {
        &self.name
    }

    fn decode(&self, _: &[u8]) -> Result<Value, DataError> {
        Err(DataError::outage(format_args!("this process does not have the format `{}`", self.name)))
    }

    fn encode(&self, _: &Value, _: &mut Vec<u8>) -> Result<(), DataError> {
        self.decode(&[]).map(drop)
    }

    fn reference(&self) -> Option<&str> {
        Some(&self.code)
    }
}

impl Format {
    /// Equal keys are equal bytes in it, and writing them takes neither a user's code nor a registry.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::String | Self::Bytes | Self::Int | Self::Long | Self::Double)
    }

    pub const BUILT_IN: [Self; 6] = [Self::String, Self::Bytes, Self::Int, Self::Long, Self::Double, Self::Json];

    pub fn name(&self) -> &str {
        match self {
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Int => "int",
            Self::Long => "long",
            Self::Double => "double",
            Self::Json => "json",
            Self::Custom(custom) => custom.name(),
            Self::Schema(schema) => schema.declaration().split(' ').next().unwrap_or_default(),
        }
    }

    fn declaration(&self) -> &str {
        if let Self::Schema(schema) = self { schema.declaration() } else { self.name() }
    }

    /// See [`SchemaFormat::for_topic`].
    pub fn for_topic(&self, topic: &str, is_key: bool) -> Self {
        match self {
            Self::Schema(schema) => Self::Schema(schema.clone().for_topic(topic, is_key)),
            other => other.clone(),
        }
    }

    /// Absent bytes are NULL. `wanted` is as in [`json::read`].
    #[inline]
    pub fn decode(&self, bytes: Option<&[u8]>, wanted: &FieldNames) -> Result<Value, DataError> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        Ok(match self {
            Self::String => std::str::from_utf8(bytes)
                .map_err(|error| DataError::new(format_args!("not UTF-8 text: {error}")))?
                .into(),
            Self::Bytes => Value::Bytes(bytes.into()),
            Self::Int => i32::from_be_bytes(self.exactly(bytes)?).into(),
            Self::Long => i64::from_be_bytes(self.exactly(bytes)?).into(),
            Self::Double => f64::from_be_bytes(self.exactly(bytes)?).into(),
            Self::Json => json::read(bytes, wanted)?,
            Self::Custom(custom) => custom.decode(bytes)?,
            Self::Schema(schema) => schema.decode(bytes, wanted)?,
        })
    }

    /// As [`Format::decode`], for a key, which must be written again as these bytes.
    #[inline]
    fn decode_key(&self, bytes: Option<&[u8]>, wanted: &FieldNames) -> Result<Value, DataError> {
        match (self, bytes) {
            (Self::Json, Some(bytes)) => json::read_key(bytes, wanted),
            _ => self.decode(bytes, wanted),
        }
    }

    fn exactly<const N: usize>(&self, bytes: &[u8]) -> Result<[u8; N], DataError> {
        bytes
            .try_into()
            .map_err(|_| DataError::new(format_args!("the format `{self}` takes {N} bytes, not {}", bytes.len())))
    }

    /// Replaces the contents of `out` with `value`; NULL gives `None`. A windowed key is written
    /// as Java's windowed serdes write it.
    pub fn encode<'a>(&self, value: &Value, out: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, DataError> {
        self.encode_with(value, out, Self::append)
    }

    /// As [`Format::encode`], for a key or value as a record line spells it.
    pub fn encode_line<'a>(&self, value: &Value, out: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, DataError> {
        self.encode_with(value, out, |format, value, out| match format {
            Self::Schema(schema) => schema.encode_line(if value.is_number() { value } else { value.plain() }, out),
            other => other.append(value, out),
        })
    }

    /// How a record line spells what was decoded from `bytes`.
    pub(crate) fn spell(&self, decoded: Value, bytes: Option<&[u8]>) -> Result<Value, DataError> {
        match (self, decoded, bytes) {
            (Self::Schema(schema), Value::Windowed(it), Some(bytes)) => {
                let bounds = if it.kind == WindowKind::Session { 16 } else { 8 };
                Ok(Value::windowed(schema.spell(it.key.clone(), &bytes[..bytes.len() - bounds])?, it.window, it.kind))
            }
            (Self::Schema(schema), decoded, Some(bytes)) => schema.spell(decoded, bytes),
            (_, decoded, _) => Ok(decoded),
        }
    }

    #[inline]
    fn encode_with<'a>(
        &self,
        value: &Value,
        out: &'a mut Vec<u8>,
        append: impl FnOnce(&Self, &Value, &mut Vec<u8>) -> Result<(), DataError>,
    ) -> Result<Option<&'a [u8]>, DataError> {
        out.clear();
        if value.is_null() {
            return Ok(None);
        }
        append(self, value.unwindowed(), out)?;
        if let Value::Windowed(windowed) = value {
            if windowed.kind == WindowKind::Session {
                out.extend_from_slice(&windowed.window.end.to_be_bytes());
            }
            out.extend_from_slice(&windowed.window.start.to_be_bytes());
        }
        Ok(Some(out))
    }

    /// Appends a value that is not NULL, and has no window.
    pub fn append(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        let unfit = || DataError::new(format_args!("the format `{self}` cannot hold {}", value.describe()));
        match (self, if value.is_number() { value } else { value.plain() }) {
            (Self::Json, _) => json::write(value, out)?,
            (Self::Custom(custom), value) => custom.encode(value, out)?,
            (Self::Schema(schema), value) => schema.encode(value, out)?,
            (Self::String | Self::Bytes, Value::Text(text)) => out.extend_from_slice(text.as_bytes()),
            (Self::String, Value::Bytes(bytes)) if std::str::from_utf8(bytes).is_err() => return Err(unfit()),
            (Self::String | Self::Bytes, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Self::String, Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_)) => {
                write!(out, "{value}").map_err(DataError::new)?
            }
            (Self::String, _) => json::write(value, out)?,
            (Self::Bytes, _) => return Err(unfit()),
            (Self::Int, _) => {
                let integer = whole(value).and_then(|integer| i32::try_from(integer).ok()).ok_or_else(unfit)?;
                out.extend_from_slice(&integer.to_be_bytes());
            }
            (Self::Long, _) => out.extend_from_slice(&whole(value).ok_or_else(unfit)?.to_be_bytes()),
            (Self::Double, Value::BigInt(_)) => return Err(unfit()),
            (Self::Double, _) => {
                let number = value.to_float().ok_or_else(unfit)?;
                out.extend_from_slice(&if number.is_nan() { f64::NAN } else { number }.to_be_bytes())
            }
        }
        Ok(())
    }

    /// The key that `key` would be after a trip through this format: how `42` finds the row `"42"`.
    pub fn coerce(&self, key: Value) -> Result<Value, DataError> {
        match (self, &key) {
            (Self::String, Value::Text(_)) | (Self::Long, Value::Int(_)) | (_, Value::Null | Value::Windowed(_)) => {
                Ok(key)
            }
            // Their bytes depend on the schema's version, so only the value counts.
            (Self::Schema(_), _) => crate::key::canonical(key),
            _ => self.decode(self.encode(&crate::key::canonical(key)?, &mut Vec::new())?, &FieldNames::default()),
        }
    }

    /// Reads a key written by one of Java's windowed serdes around this format.
    pub fn decode_windowed(&self, bytes: Option<&[u8]>, kind: WindowKind) -> Result<Value, DataError> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        fn last_bound(bytes: &[u8]) -> Result<(&[u8], i64), DataError> {
            let (rest, bound) =
                bytes.split_last_chunk().ok_or_else(|| DataError::new("too short for a windowed key"))?;
            Ok((rest, i64::from_be_bytes(*bound)))
        }
        let (rest, start) = last_bound(bytes)?;
        let (key, end) = match kind {
            WindowKind::Time { size } => (rest, start.saturating_add(size)),
            WindowKind::Calendar(calendar) => (rest, calendar.window_at(start).end),
            WindowKind::Session => last_bound(rest)?,
        };
        Ok(Value::windowed(self.decode_key(Some(key), &FieldNames::default())?, Window { start, end }, kind))
    }
}

fn whole(value: &Value) -> Option<i64> {
    match value.plain() {
        Value::Int(integer) | Value::Timestamp(integer) | Value::FineTimestamp(integer, _) => Some(*integer),
        Value::Decimal(decimal) => decimal.to_whole()?.try_into().ok(),
        Value::Float(number) if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(number) => {
            Some(*number as i64)
        }
        _ => None,
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.declaration() == other.declaration()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = DataError;

    fn from_str(name: &str) -> Result<Self, DataError> {
        let has_columns = name.split_once(' ').is_some_and(|(_, rest)| rest.starts_with(r#"{"columns":"#));
        if has_columns || SCHEMA_FORMATS.iter().any(|known| name.split(" {").next() == Some(known)) {
            return Ok(Self::Schema(Arc::new(Declared(name.into()))));
        }
        let all = Self::BUILT_IN;
        all.iter().find(|format| format.name() == name).cloned().ok_or_else(|| {
            let names = || all.iter().map(Self::name).chain(SCHEMA_FORMATS);
            let known = names().collect::<Vec<_>>().join(", ");
            DataError::new(format_args!(
                "unknown format `{name}` (the formats are {known}){}",
                did_you_mean(name, names())
            ))
        })
    }
}

impl TryFrom<String> for Format {
    type Error = DataError;

    fn try_from(name: String) -> Result<Self, DataError> {
        match name.strip_prefix("custom ").and_then(|rest| rest.split_once(' ')) {
            Some((name, code)) => Ok(Self::Custom(Arc::new(FormatReference { name: name.into(), code: code.into() }))),
            None => name.parse(),
        }
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        match format {
            Format::Custom(custom) => format!("custom {} {}", custom.name(), custom.reference().unwrap_or_default()),
            _ => format.declaration().into(),
        }
    }
}

/// How one topic's records are written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Formats {
    pub key: Format,
    pub value: Format,
    /// Present when the keys are windowed.
    pub window: Option<WindowKind>,
}

impl Default for Formats {
    fn default() -> Self {
        Self { key: Format::String, value: Format::Json, window: None }
    }
}

impl Formats {
    #[inline]
    pub fn decode_key(&self, bytes: Option<&[u8]>, wanted: &FieldNames) -> Result<Value, DataError> {
        match self.window {
            Some(kind) => self.key.decode_windowed(bytes, kind),
            None => self.key.decode_key(bytes, wanted),
        }
    }
}
