use std::cell::RefCell;
use std::fmt::Display;

use serde::ser::{self, Serialize};
use smallvec::SmallVec;

use crate::object::FieldValues;
use crate::{DataError, FieldNames, MAX_NESTING, Object, Text, Value, json};

/// Leaves room for the lists that operators wrap a value in while they hold it.
const MAX_DEPTH: usize = MAX_NESTING - 10;

/// `None`, `()` and unit structs are NULL.
pub fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, DataError> {
    value.serialize(Writer { depth: 0 })
}

impl ser::Error for DataError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

#[derive(Clone, Copy)]
struct Writer {
    depth: usize,
}

impl Writer {
    fn deeper(self) -> Result<Self, DataError> {
        if self.depth >= MAX_DEPTH {
            return Err(DataError::new(format_args!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }

    fn parts<N>(self, variant: Option<&'static str>, names: N) -> Result<Parts<N>, DataError> {
        let writer = if variant.is_some() { self.deeper()? } else { self }.deeper()?;
        Ok(Parts { writer, variant, names, values: FieldValues::new() })
    }
}

macro_rules! integers {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(self, integer: $type) -> Result<Value, DataError> {
            Ok(whole(integer))
        }
    )*};
}

fn whole<N: TryInto<i64> + Display + Copy>(integer: N) -> Value {
    integer.try_into().map_or_else(|_| Value::BigInt(integer.to_string().into()), Value::Int)
}

fn tagged(variant: Option<&'static str>, value: Value) -> Value {
    match variant {
        Some(variant) => Object::new(shared_names(&[variant]), [value]).into(),
        None => value,
    }
}

type StaticNames = SmallVec<[&'static str; 16]>;

impl ser::Serializer for Writer {
    type Ok = Value;
    type Error = DataError;
    type SerializeSeq = Parts<()>;
    type SerializeTuple = Parts<()>;
    type SerializeTupleStruct = Parts<()>;
    type SerializeTupleVariant = Parts<()>;
    type SerializeMap = Parts<Vec<Text>>;
    type SerializeStruct = Parts<StaticNames>;
    type SerializeStructVariant = Parts<StaticNames>;

    integers!(serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128));
    integers!(serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128));

    fn serialize_bool(self, flag: bool) -> Result<Value, DataError> {
        Ok(flag.into())
    }

    /// By its shortest digits, so that `0.1` is not written as `0.10000000149011612`.
    fn serialize_f32(self, number: f32) -> Result<Value, DataError> {
        let short = number.to_string().parse().ok().filter(|wide: &f64| *wide as f32 == number);
        Ok(short.unwrap_or(number.into()).into())
    }

    fn serialize_f64(self, number: f64) -> Result<Value, DataError> {
        Ok(number.into())
    }

    fn serialize_char(self, letter: char) -> Result<Value, DataError> {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result<Value, DataError> {
        Ok(text.into())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Value, DataError> {
        Ok(Value::Bytes(bytes.into()))
    }

    fn serialize_none(self) -> Result<Value, DataError> {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, DataError> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Value, DataError> {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value, DataError> {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value, DataError> {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Value, DataError> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value, DataError> {
        Ok(tagged(Some(variant), value.serialize(self.deeper()?)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<()>, DataError> {
        self.parts(None, ())
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<()>, DataError> {
        self.parts(None, ())
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Parts<()>, DataError> {
        self.parts(None, ())
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Parts<()>, DataError> {
        self.parts(Some(variant), ())
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<Vec<Text>>, DataError> {
        self.parts(None, Vec::new())
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Parts<StaticNames>, DataError> {
        self.parts(None, StaticNames::new())
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Parts<StaticNames>, DataError> {
        self.parts(Some(variant), StaticNames::new())
    }
}

/// A list or an object in the making.
struct Parts<N> {
    writer: Writer,
    variant: Option<&'static str>,
    names: N,
    values: FieldValues,
}

impl<N> Parts<N> {
    fn push<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), DataError> {
        self.values.push(value.serialize(self.writer)?);
        Ok(())
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident),*) => {$(
        impl ser::$kind for Parts<()> {
            type Ok = Value;
            type Error = DataError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), DataError> {
                self.push(value)
            }

            fn end(self) -> Result<Value, DataError> {
                Ok(tagged(self.variant, self.values.into_vec().into()))
            }
        }
    )*};
}
lists!(SerializeSeq::serialize_element, SerializeTuple::serialize_element);
lists!(SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field);

macro_rules! structs {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Parts<StaticNames> {
            type Ok = Value;
            type Error = DataError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), DataError> {
                self.names.push(name);
                self.push(value)
            }

            fn end(self) -> Result<Value, DataError> {
                match (&self.names[..], &self.values[..]) {
                    // How serde_json hands over raw text, and numbers of any precision.
                    ([name], [Value::Text(text)]) if name.starts_with("$serde_json::") => json::parse(text),
                    _ => Ok(tagged(self.variant, Object::new(shared_names(&self.names), self.values).into())),
                }
            }
        }
    )*};
}
structs!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Parts<Vec<Text>> {
    type Ok = Value;
    type Error = DataError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), DataError> {
        self.names.push(match key.serialize(self.writer)? {
            Value::Text(text) => text,
            plain @ (Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_)) => {
                json::to_string(&plain)?.into()
            }
            other => {
                let found = other.describe();
                return Err(DataError::new(format_args!("a map's key must be text or a number, not {found}")));
            }
        });
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), DataError> {
        self.push(value)
    }

    fn end(self) -> Result<Value, DataError> {
        Ok(Object::new(self.names.into(), self.values).into())
    }
}

/// Lets the values of one struct share their field names.
fn shared_names(names: &[&'static str]) -> FieldNames {
    const SLOTS: usize = 61;
    thread_local!(static RECENT: RefCell<[Option<FieldNames>; SLOTS]> = const { RefCell::new([const { None }; SLOTS]) });
    let slot = names.iter().fold(0, |hash: usize, name| hash.rotate_left(7) ^ name.as_ptr().addr()) % SLOTS;
    RECENT.with_borrow_mut(|recent| match &recent[slot] {
        Some(known) if known.iter().map(Text::as_str).eq(names.iter().copied()) => known.clone(),
        _ => recent[slot].insert(names.iter().copied().map(Text::const_new).collect()).clone(),
    })
}
