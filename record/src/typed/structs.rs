//! Fills a struct from the fields that were read ahead, which spares a second pass over its JSON text.
//!
//! That is right only for a struct that ignores other fields. So it is first offered one that it cannot know. If it does
//! anything but ignore that, or fails in any other way, the whole text is read as usual.

use std::cell::Cell;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::de::Reading;
use crate::{DataError, Object, Value};

type Names = &'static [&'static str];

#[inline]
pub fn from_value<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, DataError> {
    if let Value::Object(object) = value
        && object.json().is_some()
        && let Ok(filled) = T::deserialize(ReadAhead { object: Some(object), asked: &Cell::new(&[]) })
    {
        return Ok(filled);
    }
    T::deserialize(Reading(value))
}

/// The fields to read ahead for a `T`. There are none unless it is a struct, or an `Option` of one.
pub fn fields_of<'a, T: Deserialize<'a>>() -> Names {
    let asked = Cell::default();
    _ = T::deserialize(ReadAhead { object: None, asked: &asked });
    asked.get()
}

/// The short way does not apply. It takes no allocation, unlike a [`DataError`].
#[derive(Debug, thiserror::Error)]
#[error("the whole text must be read")]
struct Declined;

impl serde::de::Error for Declined {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

struct ReadAhead<'a, 'n> {
    object: Option<&'a Object>,
    asked: &'n Cell<Names>,
}

impl<'a> Deserializer<'a> for ReadAhead<'a, '_> {
    type Error = Declined;

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Declined> {
        Err(Declined)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, names: Names, visitor: V) -> Result<V::Value, Declined> {
        self.asked.set(names);
        let fields = self.object.and_then(|object| object.read_ahead(names)).ok_or(Declined)?;
        visitor.visit_map(Entries { fields: &fields, given: 0 })
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The unknown field, and then the struct's own.
struct Entries<'a, 'f> {
    fields: &'f [(&'static str, &'a Value)],
    given: usize,
}

impl<'a> MapAccess<'a> for Entries<'a, '_> {
    type Error = Declined;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Declined> {
        let name = self.given.checked_sub(1).map_or(Some("\0"), |index| Some(self.fields.get(index)?.0));
        self.given += 1;
        name.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Declined> {
        match self.given.checked_sub(2).and_then(|index| self.fields.get(index)) {
            Some((_, value)) => seed.deserialize(Reading(value)).map_err(Declined::custom),
            None => seed.deserialize(Unknown),
        }
    }
}

/// A value that can only be ignored.
struct Unknown;

impl<'a> Deserializer<'a> for Unknown {
    type Error = Declined;

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Declined> {
        Err(Declined)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::Deserialize;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::{Text, json};

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is compared as it prints")]
    struct Plain<A> {
        #[serde(alias = "first")]
        a: A,
        #[serde(default = "seven")]
        b: Option<u8>,
    }

    fn seven() -> Option<u8> {
        Some(7)
    }

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "it is compared as it prints")]
    struct Strict {
        a: u8,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is compared as it prints")]
    struct Open {
        a: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, serde_json::Value>,
    }

    /// Checks that a `T` is what serde_json makes of each text, and gives how many took the short way.
    fn short_ways<T: DeserializeOwned + Debug>() -> usize {
        let numbers =
            "1 -3 300 0.1 1.50 -0.0 1e3 2.5E-3 18446744073709551615 0.12345678901234567890123456789012345678901";
        let others = r#""x" "\u00e9\n" null true [1,2] [0.1,1e2] {"a":2} {"a":0.3,"c":1} []"#;
        let rests = ["", r#","b":null"#, r#","b":2,"c":3"#, r#","a":1"#, r#","first":1"#];
        let (wanted, mut short) = (fields_of::<T>().iter().copied().map(Text::from).collect(), 0);
        for (a, rest) in numbers.split(' ').chain(others.split(' ')).flat_map(|a| rests.map(|rest| (a, rest))) {
            let text = format!(r#"{{"a":{a}{rest}}}"#);
            let value = json::read(text.as_bytes(), &wanted).unwrap();
            let (found, expected) = (from_value::<T>(&value).ok(), serde_json::from_str::<T>(&text).ok());
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{text} as {}", std::any::type_name::<T>());
            let Value::Object(object) = &value else { unreachable!() };
            short += usize::from(T::deserialize(ReadAhead { object: Some(object), asked: &Cell::default() }).is_ok());
        }
        short
    }

    #[test]
    fn a_struct_is_filled_as_from_its_text() {
        let plain = [
            short_ways::<Plain<u8>>(),
            short_ways::<Plain<u64>>(),
            short_ways::<Plain<i128>>(),
            short_ways::<Plain<f32>>(),
            short_ways::<Plain<f64>>(),
            short_ways::<Plain<String>>(),
            short_ways::<Plain<Vec<f64>>>(),
            short_ways::<Plain<Plain<f64>>>(),
            short_ways::<Option<Plain<serde_json::Value>>>(),
        ];
        assert!(plain.iter().all(|short| *short >= 3), "{plain:?}");
        assert_eq!([short_ways::<Strict>(), short_ways::<Open>()], [0, 0]);
    }
}
