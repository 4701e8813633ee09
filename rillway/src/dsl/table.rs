use std::marker::PhantomData;

use rillway_plan::{Pair, Transform};
use rillway_topology::builder::{GlobalTable, Table};

use super::closure::{formula, of_pair, users, write_pair};
use super::data::{self, Data, Key, Types};
use super::draft::Part;
use super::error::Fallible;
use super::grouped::GroupedTable;
use super::sink::Sink;
use super::store::Store;
use super::stream::KStream;
use super::suppress::Suppress;

/// Rows by key, and the stream of their changes.
///
/// A table holds no null. Its closures never see a deletion, and one that gives `None` or `()`
/// deletes the row. They may be called again for a row whenever it is looked up or replaced, so
/// they must depend on their arguments alone.
#[must_use = "a table that is only queried can be kept with `let _ =`"]
pub struct KTable<K, V> {
    pub(super) part: Part<Table>,
    types: Types<K, V>,
}

/// A table of which every worker has all rows, for [`KStream::join_global`].
#[must_use = "a table that is only queried can be kept with `let _ =`"]
pub struct GlobalKTable<K, V> {
    pub(super) part: Part<GlobalTable>,
    types: Types<K, V>,
}

impl<K, V> Clone for KTable<K, V> {
    fn clone(&self) -> Self {
        Self::of(self.part.clone())
    }
}

impl<K, V> Clone for GlobalKTable<K, V> {
    fn clone(&self) -> Self {
        Self::of(self.part.clone())
    }
}

impl<K, V> KTable<K, V> {
    pub(super) fn of(part: Part<Table>) -> Self {
        Self { part, types: PhantomData }
    }
}

impl<K, V> GlobalKTable<K, V> {
    pub(super) fn of(part: Part<GlobalTable>) -> Self {
        Self { part, types: PhantomData }
    }
}

impl<K: Key, V: Data> KTable<K, V> {
    /// Keeps the rows for which `keeps` holds. A row that stops meeting it is deleted.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").filter(|_, n| *n > 0).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'a', 0, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', Some(5)), ('a', None)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(&self, keeps: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let keeps = of_pair(move |key, value| Ok(keeps(&key, &value)));
        Self::of(self.part.then(|builder, table| {
            let keeps = formula(builder, keeps);
            Ok(builder.transform(table, Transform::Filter(keeps)))
        }))
    }

    /// Keeps exactly the rows that [`filter`](Self::filter) leaves out.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").filter_not(|_, n| *n > 0).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'a', 0, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 0)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn filter_not(&self, drops: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.filter(move |key, value| !drops(key, value))
    }

    /// Gives each row another value.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").map_values(|_, n| n * 10).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 50)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn map_values<V2: Data>(&self, map: impl Fn(&K, V) -> V2 + Send + Sync + 'static) -> KTable<K, V2> {
        self.try_map_values(move |key, value| Ok(map(key, value)))
    }

    /// [`map_values`](Self::map_values) with a closure that may fail. If the record is then passed
    /// over, the row is absent from the result.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, String>("in", "stock").try_map_values(|_, text| Ok(text.parse::<i64>()?)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', "5", 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 5)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_values<V2: Data>(
        &self,
        map: impl Fn(&K, V) -> Fallible<V2> + Send + Sync + 'static,
    ) -> KTable<K, V2> {
        let map = of_pair(move |key, value| data::write(&users(map(&key, value))?));
        KTable::of(self.part.then(|builder, table| {
            let map = formula(builder, map);
            Ok(builder.transform(table, Transform::Map(map)))
        }))
    }

    /// Keeps a derived table in a store of its own, where it can be queried.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let _ = builder.table::<char, i64>("in", "stock").map_values(|_, n| n * 10).materialize("tens");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// assert_eq!(driver.store("tens")?, [('a', 50)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn materialize(&self, store: impl Into<Store>) -> Self {
        Self::of(
            self.part
                .then(|builder, table| store.into().lower(builder, |builder, store| builder.materialize(table, store))),
        )
    }

    /// Holds changes back, and passes on only each key's last.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let sums = builder.stream::<char, i64>("in").group_by_key().reduce("sums", |sum, n| sum + n);
    /// sums.suppress(Suppress::until_elapsed("held", Duration::from_millis(10))).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [0, 5, 10] {
    ///     driver.pipe("in", 'a', 1, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [('a', 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn suppress(&self, options: Suppress<K>) -> Self {
        Self::of(self.part.then(|builder, table| options.lower(builder, table)))
    }

    /// The table's changes. `None` is a deletion, which [`KStream::flatten`] drops.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").to_stream().map_values(|_, n| n.is_some()).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'a', (), 0)?;
    /// assert_eq!(driver.read("out")?, [('a', true), ('a', false)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn to_stream(&self) -> KStream<K, Option<V>> {
        KStream::of(self.part.then(|builder, table| Ok(builder.to_stream(table))))
    }

    /// Writes the table's changes to a topic, with a tombstone for each deletion.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").to(Sink::topic("out").value_format(Format::long()));
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'a', (), 0)?;
    /// assert_eq!(driver.read("out")?, [('a', Some(5)), ('a', None)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn to(&self, sink: impl Into<Sink<K, Option<V>>>) {
        self.part.then(|builder, table| sink.into().lower(builder).and_then(|sink| builder.sink(table.changes, sink)));
    }

    /// Groups the rows for an aggregation. `pick` gives a row's group, and the value to aggregate.
    /// See [`GroupedTable::count`] for an example.
    #[track_caller]
    pub fn group_by<K2: Data, V2: Data>(
        &self,
        pick: impl Fn(K, V) -> (K2, V2) + Send + Sync + 'static,
    ) -> GroupedTable<K2, V2> {
        let pick = of_pair(move |key, value| write_pair(pick(key, value)));
        GroupedTable::of(self.part.then(|builder, table| {
            let pick = Pair::Closure(builder.closure(pick));
            Ok(builder.group_table(table, Some(pick)))
        }))
    }

    /// Makes each row a group of its own, with no repartition.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "stock").group_by_key().count("present").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'a', (), 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1), ('a', 0)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by_key(&self) -> GroupedTable<K, V> {
        GroupedTable::of(self.part.then(|builder, table| Ok(builder.group_table(table, None))))
    }
}

impl<K: Key, V: Data> KTable<K, Option<V>> {
    /// The same table, with the type of the rows that it has: `None` was a deletion.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let halves = builder.table::<char, i64>("in", "stock").map_values(|_, n| (n % 2 == 0).then_some(n / 2));
    /// halves.flatten().map_values(|_, half| half + 1).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 4, 0)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', Some(3)), ('a', None)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn flatten(&self) -> KTable<K, V> {
        KTable::of(self.part.clone())
    }
}
