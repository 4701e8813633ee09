use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use rillway_engine::processor::Cursor;
use rillway_topology::builder::StoreKind;

use super::store::{Handle, store_type};
use super::{Context, Processor};
use crate::dsl::builder::StreamsBuilder;
use crate::dsl::data::{self, Data};
use crate::dsl::error::{Error, Fallible};
use crate::dsl::store::Store;

store_type! {
    /// A [processor's store](crate::ProcessorStore) with one value for each key. [`Processor`] has an example.
    ///
    /// Numbers and text sort as their values do, tuples by their elements, and structs by their
    /// fields in the order of the fields' names.
    KeyValueStore {}
}

store_type! {
    /// A [processor's store](crate::ProcessorStore) that keeps each key's values by time.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// /// Keeps prices, and answers a record without one with the price at its time.
    /// struct Prices(VersionedStore<char, i64>);
    ///
    /// impl Processor for Prices {
    ///     type Input = Record<char, Option<i64>>;
    ///     type Output = Record<char, Option<i64>>;
    ///
    ///     fn process(&mut self, record: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         if let Some(price) = record.value {
    ///             self.0.put(cx, &record.key, &price, record.timestamp)?;
    ///             return Ok(());
    ///         }
    ///         let version = self.0.get_as_of(cx, &record.key, record.timestamp)?;
    ///         Ok(cx.emit(record.key, version.map(|(price, _since)| price))?)
    ///     }
    /// }
    ///
    /// let prices = builder.versioned_store(Store::named("prices").versioned(Duration::from_secs(60)));
    /// let node = ProcessorNode::named("pricing").store(&prices);
    /// builder.stream("in").process(node, move || Prices(prices.clone())).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 30, 10)?;
    /// driver.pipe("in", 'a', 35, 20)?;
    /// driver.pipe("in", 'a', (), 15)?;
    /// assert_eq!(driver.read("out")?, [('a', 30)]);
    /// # Fallible::Ok(())
    /// ```
    VersionedStore {}
}

/// Stores for processors. Each must be [connected](crate::ProcessorNode::store) to at least one.
impl StreamsBuilder {
    /// Adds a [`KeyValueStore`], which may have a [`ttl`](Store::ttl) and [`max_entries`](Store::max_entries).
    #[track_caller]
    pub fn key_value_store<K: Data, V: Data>(&self, store: impl Into<Store>) -> KeyValueStore<K, V> {
        KeyValueStore { handle: Handle::add(self, store.into(), Ok(StoreKind::KeyValue)), types: PhantomData }
    }

    /// Adds a [`VersionedStore`], which needs [`versioned`](Store::versioned).
    #[track_caller]
    pub fn versioned_store<K: Data, V: Data>(&self, store: Store) -> VersionedStore<K, V> {
        VersionedStore { handle: Handle::add(self, store, Ok(StoreKind::Versioned)), types: PhantomData }
    }
}

impl<K: Data, V: Data> KeyValueStore<K, V> {
    /// The key's value.
    pub fn get<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K) -> Result<Option<V>, Error> {
        Ok(self.handle.get(cx, data::write(key), None)?.map(|(value, _)| value))
    }

    /// Sets the key's value. For `ttl`, its time is that of the record in hand, or else stream time.
    pub fn put<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, value: &V) -> Result<(), Error> {
        self.handle.put(cx, data::write(key), Some(value), None).map(drop)
    }

    /// Removes the key's value, if it has one.
    pub fn delete<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K) -> Result<(), Error> {
        self.handle.put(cx, data::write(key), None::<&V>, None).map(drop)
    }

    /// The first `limit` rows with these keys, in key order.
    pub fn range<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        keys: impl RangeBounds<K>,
        limit: usize,
    ) -> Result<Vec<(K, V)>, Error> {
        let bound = |bound: Bound<&K>| match bound {
            Bound::Included(key) => data::write(key).map(Bound::Included),
            Bound::Excluded(key) => data::write(key).map(Bound::Excluded),
            Bound::Unbounded => Ok(Bound::Unbounded),
        };
        let mut cursor =
            self.handle.with(cx, |_| Ok(Cursor::over(bound(keys.start_bound())?, bound(keys.end_bound())?)?))?;
        std::iter::from_fn(|| self.handle.next(cx, &mut cursor).transpose()).take(limit).collect()
    }

    /// Visits every row in key order, without collecting them. `visit` may forward records and
    /// change the store; it will meet the rows that it adds further on.
    pub fn for_each<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        visit: impl FnMut(&mut Context<'_, P>, K, V) -> Fallible,
    ) -> Fallible {
        self.handle.for_each(cx, visit)
    }
}

impl<K: Data, V: Data> VersionedStore<K, V> {
    /// The key's latest value, and its timestamp.
    pub fn get<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K) -> Result<Option<(V, i64)>, Error> {
        self.handle.get(cx, data::write(key), None)
    }

    /// The value that the key had at `time`, and its timestamp. Before the history that is kept,
    /// only the latest version can answer.
    pub fn get_as_of<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        key: &K,
        time: i64,
    ) -> Result<Option<(V, i64)>, Error> {
        self.handle.get(cx, data::write(key), Some(time))
    }

    /// Adds a version. Gives `false`, and counts a `late` drop, if it is older than the history.
    pub fn put<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, value: &V, time: i64) -> Result<bool, Error> {
        self.handle.put(cx, data::write(key), Some(value), Some(time))
    }

    /// As [`put`](Self::put), for a version in which the key has no value.
    pub fn delete<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, time: i64) -> Result<bool, Error> {
        self.handle.put(cx, data::write(key), None::<&V>, Some(time))
    }
}
