//! Which types keys and values may have, and how they become the runtime's values.

use std::any::{Any, type_name};
use std::marker::PhantomData;

pub use rillway_record::Window;
use rillway_record::{DataError, Value, typed};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Ties a handle to the types of its records, without holding any.
pub(super) type Types<K, V> = PhantomData<fn(K, V) -> (K, V)>;

/// A type of value: anything that serde can write and read back as JSON.
///
/// `None` and `()` are Kafka's null. A null that arrives where the type has no room for one is an
/// error of that record, so declare `Option<T>` where a stream may have null keys or values.
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

/// A type of key: any [`Data`], or one that is [`Windowed`].
///
/// Keys are equal when they serialize alike, whatever the order of their fields. So a key must not
/// hold a `HashSet`, whose elements come in any order.
pub trait Key: Sized + 'static + sealed::Sealed {
    /// The key without its window.
    type Plain: Data;

    #[doc(hidden)]
    const WINDOWED: bool;

    #[doc(hidden)]
    fn from_parts(plain: Self::Plain, window: Option<Window>) -> Option<Self>;

    #[doc(hidden)]
    fn parts(&self) -> (&Self::Plain, Option<Window>);
}

/// A key, and the window that it was aggregated in. Topics hold it as Java's windowed serdes do.
///
/// Only an aggregation or a [windowed source](crate::Source::windowed) makes a stream with such keys.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Windowed<K> {
    /// The key that records were grouped by.
    pub key: K,
    /// Its end is exclusive for tumbling and hopping windows, and inclusive for the others.
    pub window: Window,
}

impl<K> Windowed<K> {
    /// With bounds in epoch milliseconds.
    pub fn new(key: K, start: i64, end: i64) -> Self {
        Self { key, window: Window { start, end } }
    }
}

mod sealed {
    pub trait Sealed {}
    impl<T: super::Data> Sealed for T {}
    impl<K: super::Data> Sealed for super::Windowed<K> {}
}

impl<T: Data> Key for T {
    type Plain = T;
    const WINDOWED: bool = false;

    fn from_parts(plain: T, window: Option<Window>) -> Option<Self> {
        window.is_none().then_some(plain)
    }

    fn parts(&self) -> (&T, Option<Window>) {
        (self, None)
    }
}

impl<K: Data> Key for Windowed<K> {
    type Plain = K;
    const WINDOWED: bool = true;

    fn from_parts(key: K, window: Option<Window>) -> Option<Self> {
        Some(Self { key, window: window? })
    }

    fn parts(&self) -> (&K, Option<Window>) {
        (&self.key, Some(self.window))
    }
}

#[inline]
pub(super) fn write<T: Data>(data: &T) -> Result<Value, DataError> {
    // To serde these are lists of numbers.
    let any: &dyn Any = data;
    match any.downcast_ref::<Vec<u8>>().or_else(|| any.downcast_ref::<Option<Vec<u8>>>()?.as_ref()) {
        Some(bytes) => Ok(Value::Bytes(bytes[..].into())),
        None => typed::to_value(data).map_err(|cause| cause.within(format_args!("a `{}`", type_name::<T>()))),
    }
}

/// `what` names the value in an error.
#[inline]
pub(super) fn read<T: Data>(what: &str, value: &Value) -> Result<T, DataError> {
    typed::from_value(value).map_err(|cause| match (type_name::<T>(), value) {
        (name, Value::Null) => DataError::new(format_args!("{what} is null; to allow that, use `Option<{name}>`")),
        (name, _) => cause.within(format_args!("{what} is not a `{name}`")),
    })
}

#[inline]
pub(super) fn read_value<V: Data>(value: &Value) -> Result<V, DataError> {
    read("its value", value)
}

/// An absent side of a join is NULL.
#[inline]
pub(super) fn read_optional<T: Data>(what: &str, value: &Value) -> Result<Option<T>, DataError> {
    (!value.is_null()).then(|| read(what, value)).transpose()
}

#[inline]
pub(super) fn read_key<K: Key>(key: &Value) -> Result<K, DataError> {
    read_key_in(key.unwindowed(), key.window())
}

#[inline]
pub(super) fn read_key_in<K: Key>(plain: &Value, window: Option<Window>) -> Result<K, DataError> {
    K::from_parts(read("its key", plain)?, window).ok_or_else(|| {
        let has = if window.is_some() { "has a" } else { "has no" };
        DataError::new(format_args!("its key {has} window, and so is not a `{}`", type_name::<K>()))
    })
}
