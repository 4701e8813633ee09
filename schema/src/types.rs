//! SQL's types.

use std::fmt;

use rillway_record::envelope::nested;
use serde::{Deserialize, Serialize};

/// The type of a column. Its values are held as follows, and any may be NULL.
///
/// | Type | Value |
/// |---|---|
/// | `Int`, `BigInt` | An integer |
/// | `Timestamp`, `Date`, `Time` | An integer: epoch milliseconds, epoch days, or milliseconds of the day |
/// | `Map`, `Struct` | An object. A struct has all its fields, in order |
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Boolean,
    Int,
    BigInt,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    String,
    Bytes,
    Timestamp,
    Date,
    Time,
    Array(#[serde(deserialize_with = "nested")] Box<Type>),
    /// Its keys are text.
    Map(#[serde(deserialize_with = "nested")] Box<Type>),
    Struct(#[serde(deserialize_with = "nested")] Vec<Column>),
}

/// A column, or a field of a struct.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub of: Type,
}

impl Column {
    pub fn new(name: impl Into<String>, of: Type) -> Self {
        Self { name: name.into(), of }
    }
}

impl Type {
    pub fn array(item: Self) -> Self {
        Self::Array(item.into())
    }

    pub fn map(value: Self) -> Self {
        Self::Map(value.into())
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int | Self::BigInt)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || matches!(self, Self::Double | Self::Decimal { .. })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Struct(_))
    }

    /// Whether `test` holds for it, or for a type within it.
    pub fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(inner) | Self::Map(inner) => inner.has(test),
                Self::Struct(fields) => fields.iter().any(|field| field.of.has(test)),
                _ => false,
            }
    }

    /// How many arrays, maps and structs lie within each other in it.
    pub fn depth(&self) -> usize {
        match self {
            Self::Array(inner) | Self::Map(inner) => 1 + inner.depth(),
            Self::Struct(fields) => 1 + fields.iter().map(|field| field.of.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int => f.write_str("INTEGER"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::String => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Array(item) => write!(f, "ARRAY<{item}>"),
            Self::Map(value) => write!(f, "MAP<STRING, {value}>"),
            Self::Struct(fields) => {
                write!(f, "STRUCT<{}>", Vec::from_iter(fields.iter().map(Column::to_string)).join(", "))
            }
        }
    }
}

/// As it would be declared.
impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name.replace('`', "``"), self.of)
    }
}
