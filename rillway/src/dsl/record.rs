use rillway_expr::Scope;
use rillway_record::{DataError, Value};

use super::data::{self, Data, Key};

/// A key and a value, with their time and headers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<K, V> {
    /// It decides the record's partition.
    pub key: K,
    /// `None`, where `V` is an `Option`, is a tombstone.
    pub value: V,
    /// Event time, in epoch milliseconds.
    pub timestamp: i64,
    /// They pass through operators unchanged.
    pub headers: Headers,
}

/// A record as a topic holds it.
pub type RawRecord<'a> = Record<Option<&'a [u8]>, Option<&'a [u8]>>;

impl<K, V> Record<K, V> {
    /// A record without headers.
    pub fn new(key: K, value: V, timestamp: i64) -> Self {
        Self { key, value, timestamp, headers: Headers::default() }
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push(name, Some(value.into()));
        self
    }
}

impl<K: Key, V: Data> Record<K, V> {
    pub(super) fn read(scope: &Scope<'_>) -> Result<Self, DataError> {
        let (key, value) = (data::read_key(scope.key)?, data::read_value(scope.value)?);
        Ok(Self { key, value, timestamp: scope.timestamp, headers: Headers(scope.headers.clone()) })
    }
}

impl<K: Data, V: Data> Record<K, V> {
    pub(super) fn write(self) -> Result<rillway_record::Record, DataError> {
        let (key, value) = (data::write(&self.key)?, data::write(&self.value)?);
        Ok(rillway_record::Record { key, value, timestamp: self.timestamp, headers: self.headers.0 })
    }
}

/// A record whose key cannot change, so that what follows it needs no repartition. Only
/// [`KStream::process_values`](crate::KStream::process_values) makes one.
#[derive(Debug, Clone)]
pub struct FixedKeyRecord<K, V> {
    key: K,
    /// The key exactly as it arrived.
    original_key: Value,
    /// `None`, where `V` is an `Option`, is a tombstone.
    pub value: V,
    /// Event time, in epoch milliseconds.
    pub timestamp: i64,
    /// They pass through operators unchanged.
    pub headers: Headers,
}

impl<K, V> FixedKeyRecord<K, V> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The same record with another value.
    pub fn map_value<V2>(self, map: impl FnOnce(V) -> V2) -> FixedKeyRecord<K, V2> {
        let Self { key, original_key, value, timestamp, headers } = self;
        FixedKeyRecord { key, original_key, value: map(value), timestamp, headers }
    }
}

impl<K: Key, V: Data> FixedKeyRecord<K, V> {
    pub(super) fn read(scope: &Scope<'_>) -> Result<Self, DataError> {
        let Record { key, value, timestamp, headers } = Record::read(scope)?;
        Ok(Self { key, original_key: scope.key.clone(), value, timestamp, headers })
    }

    pub(super) fn write(self) -> Result<rillway_record::Record, DataError> {
        let (key, value) = (self.original_key, data::write(&self.value)?);
        Ok(rillway_record::Record { key, value, timestamp: self.timestamp, headers: self.headers.0 })
    }
}

/// A record's headers, in order. A name may repeat, and a value may be null.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(pub(super) rillway_record::Headers);

impl Headers {
    /// The value of the last header with this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name)
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.0.iter().map(|header| (header.name.as_str(), header.value.as_deref()))
    }

    /// Adds a header after the others.
    pub fn push(&mut self, name: &str, value: Option<Vec<u8>>) {
        self.0.push(name, value);
    }

    /// Removes every header with this name.
    pub fn remove(&mut self, name: &str) {
        self.0 = self.0.iter().filter(|header| header.name != name).cloned().collect();
    }
}

/// A place in a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// Counted from 0.
    pub partition: u32,
    /// The offset in that partition.
    pub offset: i64,
}
