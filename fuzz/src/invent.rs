//! Makes up a value of any type that serde can read, so that new messages need no generator.

use std::any::type_name;
use std::rc::Rc;

use fastrand::Rng;
use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use crate::samples;

/// The types that may hold themselves, since they limit their own depth when they are read. Neither
/// encoding of an envelope has a limit, so with any other such type a frame could overflow the stack.
const DEPTH_LIMITED: [&str; 3] =
    ["rillway_plan::formula::Formula", "rillway_schema::types::Type", "rillway_schema::types::Column"];

/// Absent if the type refuses what was made up, as one that parses a text may.
/// Panics on a type that holds itself without a limit.
pub fn invent<T: DeserializeOwned>(random: &mut Rng) -> Option<T> {
    T::deserialize(Inventor { random, depth: 0, within: Rc::default() }).ok()
}

struct Inventor<'a> {
    random: &'a mut Rng,
    depth: usize,
    /// The structs and enums that it is inside, outermost first.
    within: Rc<[&'static str]>,
}

struct Items<'a>(Inventor<'a>, usize);

impl<'a> Inventor<'a> {
    fn inner(&mut self) -> Inventor<'_> {
        Inventor { random: self.random, depth: self.depth + 1, within: self.within.clone() }
    }

    fn enter<T>(self) -> Self {
        let name = type_name::<T>();
        assert!(!self.within.contains(&name) || DEPTH_LIMITED.contains(&name), "{name} can nest without a limit");
        Self { within: [&self.within[..], &[name]].concat().into(), ..self }
    }

    fn some_items(self) -> Items<'a> {
        let count = if self.depth > 12 { 0 } else { self.random.usize(..3) };
        Items(self, count)
    }
}

macro_rules! simple {
    ($($method:ident => $visit:ident($make:expr)),* $(,)?) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let make: fn(&mut Rng) -> _ = $make;
            visitor.$visit(make(self.random))
        }
    )*};
}

impl<'de> Deserializer<'de> for Inventor<'_> {
    type Error = Error;

    simple! {
        deserialize_bool => visit_bool(Rng::bool),
        deserialize_any => visit_u8(|random| random.u8(..100)),
        deserialize_i64 => visit_i64(samples::integer),
        deserialize_u64 => visit_u64(|random| samples::integer(random).unsigned_abs()),
        deserialize_f64 => visit_f64(samples::float),
        // As long as a UUID.
        deserialize_bytes => visit_byte_buf(|random| random.u128(..).to_be_bytes().into()),
        deserialize_byte_buf => visit_byte_buf(|random| samples::text(random).into()),
    }

    serde::forward_to_deserialize_any!(i8 i16 i32 u8 u16 u32 f32 char unit unit_struct identifier ignored_any);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    /// Formats and expressions are parsed from texts.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let words = match self.within.last() {
            Some(&"rillway_expr::expr::Written") => ["NULL", "true", "1 + 1", "'a'"],
            Some(&"rillway_expr::aggregate::Written") => ["count(*)", "sum(1)", "min(1)", "list(1)"],
            _ => ["json", "string", "bytes", "long"],
        };
        visitor.visit_str(samples::pick(&words, self.random))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.random.bool() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.enter::<V::Value>())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.some_items())
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.some_items())
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(self, count))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.enter::<V::Value>().deserialize_tuple(count, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.enter::<V::Value>().deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        let variant = self.random.usize(..variants.len());
        visitor.visit_enum(Variant(self.enter::<V::Value>(), variant))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(self.0.inner()).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.0.inner())
    }
}

struct Variant<'a>(Inventor<'a>, usize);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Inventor<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Inventor<'a>), Error> {
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(self.1 as u64))?, self.0))
    }
}

impl<'de> de::VariantAccess<'de> for Inventor<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.inner())
    }

    fn tuple_variant<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }
}

#[cfg(test)]
mod tests {
    use rillway_plan::Formula;

    use super::*;

    fn many<T: DeserializeOwned>() -> Vec<T> {
        (0..100).filter_map(|seed| invent(&mut Rng::with_seed(seed))).collect()
    }

    #[test]
    fn formulas_of_sql_are_made_up() {
        let formulas = many::<Formula>();
        assert!(formulas.iter().any(|it| matches!(it, Formula::Sql(_))));
        assert!(formulas.iter().any(|it| matches!(it, Formula::Results(_))));
    }

    #[test]
    #[should_panic = "Chain can nest without a limit"]
    fn a_type_that_holds_itself_is_noticed() {
        #[derive(serde::Deserialize)]
        struct Chain {
            _next: Option<Box<Chain>>,
        }
        many::<Chain>();
    }
}
