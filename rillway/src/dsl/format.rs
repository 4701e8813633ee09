use std::any::TypeId;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use rillway_plan::Mistake;
use rillway_record::{self as record, CustomFormat, DataError, Value, check_name, typed};
use serde::de::{Deserializer, Visitor};

use super::closure::users;
use super::data::{self, Data};
use super::error::Fallible;
use super::schema::Schema;

/// How a topic holds keys or values of type `T`.
///
/// The default follows from the type, looking through `Option`:
///
/// | Type | Format |
/// |---|---|
/// | `String`, and what serde reads as text: ids, newtypes of text, enums without data | `string` |
/// | `Vec<u8>` | `bytes` |
/// | All others, numbers included | `json` |
///
/// Java's big-endian numbers are never a default, since any 4 or 8 bytes would pass for one.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// let source = Source::topic("in").value_format(Format::long());
/// builder.stream::<String, i64>(source).to("out");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe_raw("in", RawRecord::new(Some(b"a"), Some(&7_i64.to_be_bytes()), 0))?;
/// assert_eq!(driver.read::<String, i64>("out")?, [("a".into(), 7)]);
/// # Fallible::Ok(())
/// ```
#[must_use]
pub struct Format<T> {
    pub(super) format: Result<record::Format, Mistake>,
    types: PhantomData<fn(T) -> T>,
}

impl<T: Data> Format<T> {
    fn of(format: record::Format) -> Self {
        Self { format: Ok(format), types: PhantomData }
    }

    /// JSON, in which text has quotes around it. It is the default for values in a YAML file.
    pub fn json() -> Self {
        Self::of(record::Format::Json)
    }

    /// Four bytes, as Java's `Serdes.Integer()` writes them.
    pub fn int() -> Self
    where
        T: From<i32>,
    {
        Self::of(record::Format::Int)
    }

    /// Eight bytes, as Java's `Serdes.Long()` writes them.
    pub fn long() -> Self
    where
        T: From<i64>,
    {
        Self::of(record::Format::Long)
    }

    /// Eight bytes, as Java's `Serdes.Double()` writes them.
    pub fn double() -> Self
    where
        T: From<f64>,
    {
        Self::of(record::Format::Double)
    }

    /// Avro, Protobuf or JSON Schema. Fields are matched with those of `T` by name.
    pub fn schema(schema: Schema) -> Self {
        Self { format: schema.0.build().map_err(Mistake::new), types: PhantomData }
    }

    /// A format of your own for `U`, or for `Option<U>`. Its functions never see a null.
    ///
    /// Topics whose keys have formats of one name are taken to be partitioned alike, so such
    /// formats must write equal keys as equal bytes.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let hex = Format::custom(
    ///     "hex",
    ///     |number: &u32| Ok(format!("{number:x}").into_bytes()),
    ///     |bytes| Ok(u32::from_str_radix(str::from_utf8(bytes)?, 16)?),
    /// );
    /// builder.stream::<char, u32>(Source::topic("in").value_format(hex)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe_raw("in", RawRecord::new(Some(b"a"), Some(b"ff"), 0))?;
    /// assert_eq!(driver.read("out")?, [('a', 255)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn custom<U: Data>(
        name: &str,
        encode: impl Fn(&U) -> Fallible<Vec<u8>> + Send + Sync + 'static,
        decode: impl Fn(&[u8]) -> Fallible<U> + Send + Sync + 'static,
    ) -> Self
    where
        T: From<U>,
    {
        let custom = Custom { name: name.into(), encode: Box::new(encode), decode: Box::new(decode) };
        let format = match (check_name(name), name.parse::<record::Format>()) {
            (Err(cause), _) => Err(Mistake::new(cause)),
            (_, Ok(_)) => Err(Mistake::new(format_args!("`{name}` names a built-in format; choose another name"))),
            _ => Ok(record::Format::Custom(Arc::new(custom))),
        };
        Self { format, types: PhantomData }
    }
}

impl<T: Data> Default for Format<T> {
    fn default() -> Self {
        let asked = Cell::new(Asked::Other);
        // The probe gives nothing, and only notes what `T` asks it for.
        drop(T::deserialize(Probe(&asked)));
        let has_no_data = |variant: &&str| typed::from_value::<T>(&Value::from(*variant)).is_ok();
        let is_byte_vector = [TypeId::of::<Vec<u8>>(), TypeId::of::<Option<Vec<u8>>>()].contains(&TypeId::of::<T>());
        Self::of(match asked.get() {
            Asked::Text => record::Format::String,
            Asked::Variant(variants) if variants.iter().all(has_no_data) => record::Format::String,
            Asked::Bytes => record::Format::Bytes,
            _ if is_byte_vector => record::Format::Bytes,
            _ => record::Format::Json,
        })
    }
}

impl<T> Clone for Format<T> {
    fn clone(&self) -> Self {
        Self { format: self.format.clone(), types: PhantomData }
    }
}

type Encode<T> = dyn Fn(&T) -> Fallible<Vec<u8>> + Send + Sync;
type Decode<T> = dyn Fn(&[u8]) -> Fallible<T> + Send + Sync;

struct Custom<T> {
    name: String,
    encode: Box<Encode<T>>,
    decode: Box<Decode<T>>,
}

impl<T: Data> CustomFormat for Custom<T> {
    fn name(&self) -> &str {
        &self.name
    }

    fn decode(&self, bytes: &[u8]) -> Result<Value, DataError> {
        data::write(&users((self.decode)(bytes))?)
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        out.append(&mut users((self.encode)(&data::read("it", value)?))?);
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Asked {
    Text,
    Bytes,
    Variant(&'static [&'static str]),
    Other,
}

struct Probe<'a>(&'a Cell<Asked>);

impl Probe<'_> {
    fn note<T>(self, asked: Asked) -> Result<T, DataError> {
        self.0.set(asked);
        Err(DataError::new("a probe holds no data"))
    }
}

macro_rules! notes {
    ($($method:ident => $asked:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, DataError> {
            self.note(Asked::$asked)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = DataError;

    notes!(deserialize_char => Text, deserialize_str => Text, deserialize_string => Text);
    notes!(deserialize_bytes => Bytes, deserialize_byte_buf => Bytes, deserialize_any => Other);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, DataError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, DataError> {
        self.note(Asked::Variant(variants))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}
