use std::fmt::Display;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::object::Contents;
use crate::{DataError, Text, Value};

impl de::Error for DataError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

/// Deserializes a value. An object that was read as JSON is deserialized straight from its text.
pub(super) struct Reading<'a>(pub &'a Value);

fn fields<'a>(
    names: &'a [Text],
    values: &'a [Value],
) -> MapDeserializer<'a, impl Iterator<Item = (Name<'a>, Reading<'a>)>, DataError> {
    MapDeserializer::new(names.iter().zip(values).map(|(name, value)| (Name(name), Reading(value))))
}

fn from_json<'a, T>(
    text: &'a str,
    read: impl FnOnce(&mut serde_json::Deserializer<serde_json::de::StrRead<'a>>) -> serde_json::Result<T>,
) -> Result<T, DataError> {
    let mut parser = serde_json::Deserializer::from_str(text);
    read(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(DataError::new)
}

/// Leaves these to serde_json, where the value has a spelling that it reads best.
macro_rules! by_spelling {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
            match self.spelling() {
                Some(text) => from_json(text, |parser| parser.$method(visitor)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Reading<'a> {
    fn spelling(&self) -> Option<&'a str> {
        if let Value::BigInt(digits) = self.0 { Some(digits) } else { None }
    }
}

impl<'a> Deserializer<'a> for Reading<'a> {
    type Error = DataError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            // Unsigned where it can be, as serde_json gives it and as visitors have come to expect.
            Value::Int(integer @ 0..) => visitor.visit_u64(*integer as u64),
            Value::Int(integer) | Value::Timestamp(integer) | Value::FineTimestamp(integer, _) => {
                visitor.visit_i64(*integer)
            }
            Value::Float(number) => visitor.visit_f64(*number),
            Value::BigInt(digits) => from_json(digits, |parser| parser.deserialize_any(visitor)),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Verbatim(verbatim) if verbatim.decimal_digits().is_some() => {
                from_json(verbatim.text(), |parser| parser.deserialize_any(visitor))
            }
            Value::Verbatim(verbatim) => Reading(verbatim.value()).deserialize_any(visitor),
            Value::Decimal(decimal) if decimal.is_from_json() => visitor.visit_f64(decimal.to_float()),
            Value::Date(_) | Value::Decimal(_) => visitor.visit_string(self.0.to_string()),
            Value::List(items) => SeqDeserializer::new(items.iter().map(Reading)).deserialize_any(visitor),
            Value::Object(object) => match object.contents()? {
                Contents::Json(text) => from_json(text, |parser| parser.deserialize_any(visitor)),
                Contents::Built(names, values) => fields(names, values).deserialize_any(visitor),
            },
            Value::Windowed(_) => Err(de::Error::invalid_type(de::Unexpected::Other("a windowed key"), &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        match self.0 {
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DataError> {
        match self.0.plain() {
            Value::Text(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            Value::Object(object) => match object.contents()? {
                Contents::Json(text) => from_json(text, |parser| parser.deserialize_enum(name, variants, visitor)),
                Contents::Built(names @ [_], values) => {
                    visitor.visit_enum(MapAccessDeserializer::new(fields(names, values)))
                }
                Contents::Built(..) => self.deserialize_any(visitor),
            },
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_unit()
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        match self.0 {
            Value::Timestamp(_) | Value::FineTimestamp(..) => visitor.visit_string(self.0.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        match self.0 {
            Value::Decimal(decimal) => visitor.visit_f64(decimal.to_float()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        self.deserialize_f64(visitor)
    }

    by_spelling!(deserialize_i128 deserialize_u128);

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 char bytes byte_buf unit unit_struct tuple
        tuple_struct map struct identifier
    }
}

/// A field's name, which may spell the number that is a map's key.
struct Name<'a>(&'a str);

impl<'a> Name<'a> {
    fn spelling(&self) -> Option<&'a str> {
        Some(self.0)
    }
}

impl<'a> Deserializer<'a> for Name<'a> {
    type Error = DataError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DataError> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    by_spelling!(deserialize_bool deserialize_f32 deserialize_f64);
    by_spelling!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    by_spelling!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, DataError> for Reading<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> IntoDeserializer<'a, DataError> for Name<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
