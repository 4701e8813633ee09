//! A value in a YAML file, whose numbers keep the digits that they were written with.

use std::fmt;

use rillway_record::{Object, Value, json};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub enum Literal {
    Scalar(Value),
    List(Vec<Spanned<Literal>>),
    Map(Vec<(String, Spanned<Literal>)>),
}

/// `file` is the text that `literal` was read from. The YAML reader gives `19.90` as a float, so its digits are read again there.
pub fn value_of(literal: &Spanned<Literal>, file: &str) -> Value {
    match &literal.value {
        Literal::Scalar(float @ Value::Float(_)) => {
            let span = literal.defined.span();
            let bytes = span.byte_offset().zip(span.byte_len()).map(|(at, length)| at as usize..(at + length) as usize);
            let exact = bytes.and_then(|bytes| json::parse(file.get(bytes)?).ok());
            exact.filter(|exact| exact.to_float() == float.to_float()).unwrap_or_else(|| float.clone())
        }
        Literal::Scalar(other) => other.clone(),
        Literal::List(items) => Value::List(items.iter().map(|item| value_of(item, file)).collect()),
        Literal::Map(fields) => {
            fields.iter().map(|(name, field)| (name.as_str(), value_of(field, file))).collect::<Object>().into()
        }
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyLiteral)
    }
}

struct AnyLiteral;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: serde::de::Error>(self, scalar: $type) -> Result<Literal, E> {
            rillway_record::typed::to_value(&scalar).map(Literal::Scalar).map_err(E::custom)
        }
    )*};
}

impl<'de> Visitor<'de> for AnyLiteral {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));
    scalars!(visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Literal, E> {
        Ok(Literal::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Literal, E> {
        Ok(Literal::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Literal, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Literal::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Literal, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Literal::Map)
    }
}
