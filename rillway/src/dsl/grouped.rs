use std::marker::PhantomData;

use rillway_engine::Func;
use rillway_record::Value;
use rillway_topology::builder::Grouped;

use super::closure::{aggregator, merger, reducer};
use super::data::{Data, Key, Types};
use super::draft::Part;
use super::fields;
use super::fold::{Fold, fold};
use super::store::Store;
use super::table::KTable;
use super::windowed::{WindowedCogroupedStream, WindowedStream};
use super::windows::Windows;
use super::windows::sealed::Spec;

/// The inputs of one aggregation.
pub(super) type Groups = Part<Vec<Grouped>>;

#[track_caller]
pub(super) fn aggregate<K, A>(groups: &Groups, fold: Fold, windows: Option<Spec>, store: Store) -> KTable<K, A> {
    KTable::of(groups.then(|builder, groups| {
        let windows = windows.map(Spec::lower).transpose()?;
        let fold = fold.lower(builder);
        store.lower(builder, |builder, store| builder.aggregate(&groups, &[], fold, windows, store))
    }))
}

/// A stream's records, ready to be aggregated by key. Those with null keys are dropped, and so are
/// those with null values, except by tumbling, hopping and session windows.
#[must_use = "grouped records do nothing until they are aggregated"]
pub struct GroupedStream<K, V> {
    pub(super) groups: Groups,
    types: Types<K, V>,
}

impl<K: Key, V: Data> GroupedStream<K, V> {
    pub(super) fn of(part: Part<Grouped>) -> Self {
        Self { groups: part.then(|_, grouped| Ok(vec![grouped])), types: PhantomData }
    }

    /// How many records each key has had.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").group_by_key().count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'a', 8, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1), ('a', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn count(&self, store: impl Into<Store>) -> KTable<K, i64> {
        aggregate(&self.groups, Fold::count(), None, store.into())
    }

    /// Combines each key's values, starting from its first. `add` takes the result so far, and then the new value.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").group_by_key().reduce("highest", i64::max).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'a', 3, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 7), ('a', 7)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce(&self, store: impl Into<Store>, add: impl Fn(V, V) -> V + Send + Sync + 'static) -> KTable<K, V> {
        aggregate(&self.groups, Fold::reduce(reducer(add), None), None, store.into())
    }

    /// Folds each key's values into an `A`, starting from `init`. A result of `None` deletes the row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let grouped = builder.stream::<char, i64>("in").group_by_key();
    /// grouped.aggregate("means", || (0, 0), |_, n, (sum, count)| (sum + n, count + 1)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'a', 3, 0)?;
    /// assert_eq!(driver.store("means")?, [('a', (10, 2))]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> KTable<K, A> {
        self.cogroup(add).aggregate(store, init)
    }

    /// As [`aggregate`](Self::aggregate), with your promise that any order of the values, and any
    /// way to `merge` partial results, gives the same `A`. The optimizer may then aggregate before a
    /// repartition, so that far fewer records cross it.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let grouped = builder.stream::<char, i64>("in").group_by(|_, _| '*');
    /// grouped.aggregate_in_any_order("total", || 0, |_, n, sum| sum + n, |_, a, b| a + b).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'b', 3, 0)?;
    /// assert_eq!(driver.store("total")?, [('*', 10)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_in_any_order<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
    ) -> KTable<K, A> {
        let fold = Fold { merge: Some(merger(merge)), order_free: true, ..fold(init, vec![aggregator(add)]) };
        aggregate(&self.groups, fold, None, store.into())
    }

    /// Computes each field of an `A` by SQL's aggregates, as the `fields` of a topology file do. `value` is the
    /// record's value as it serializes.
    ///
    /// ```
    /// # use rillway::*;
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// struct Stats { median: f64, top: Vec<i64> }
    ///
    /// # let builder = StreamsBuilder::new();
    /// let fields = [("median", "median(value)"), ("top", "max(value, 2)")];
    /// builder.stream::<char, i64>("in").group_by_key().aggregate_fields::<Stats>("stats", &fields).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for n in [7, 1, 3] {
    ///     driver.pipe("in", 'a', n, 0)?;
    /// }
    /// assert_eq!(driver.store("stats")?, [('a', Stats { median: 3.0, top: vec![7, 3] })]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_fields<A: Data>(&self, store: impl Into<Store>, fields: &[(&str, &str)]) -> KTable<K, A> {
        fields::aggregate(&self.groups, fields, None, store.into())
    }

    /// Starts an aggregation of several streams into one `A`, each with an `add` of its own.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let deposits = builder.stream::<char, i64>("deposits").group_by_key();
    /// let fees = builder.stream::<char, u8>("fees").group_by_key();
    /// let both = deposits.cogroup(|_, n, sum: i64| sum + n).cogroup(&fees, |_, fee, sum| sum - i64::from(fee));
    /// both.aggregate("balances", || 0).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("deposits", 'a', 100, 0)?;
    /// driver.pipe("fees", 'a', 3, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 100), ('a', 97)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn cogroup<A: Data>(&self, add: impl Fn(&K, V, A) -> A + Send + Sync + 'static) -> CogroupedStream<K, A> {
        CogroupedStream { groups: self.groups.clone(), add: vec![aggregator(add)], types: PhantomData }
    }
}

impl<K: Data, V: Data> GroupedStream<K, V> {
    /// Aggregates each key's records window by window. A window stays open for its grace, a day unless stated.
    /// A record past a stated grace is dropped, and one past the default is an error.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::tumbling(Duration::from_millis(10)).grace(Duration::ZERO);
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [3, 12, 4] {
    ///     driver.pipe("in", 'a', 0, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [(Windowed::new('a', 0, 10), 1), (Windowed::new('a', 10, 20), 1)]);
    /// assert_eq!(driver.dropped("late"), 1);
    /// # Fallible::Ok(())
    /// ```
    pub fn windowed_by<W: Windows>(&self, windows: W) -> WindowedStream<K, V, W> {
        WindowedStream { groups: self.groups.clone(), windows, types: PhantomData }
    }
}

/// Several grouped streams that are folded into one `A`. See [`GroupedStream::cogroup`].
#[must_use = "grouped records do nothing until they are aggregated"]
pub struct CogroupedStream<K, A> {
    groups: Groups,
    add: Vec<Func<Value>>,
    types: Types<K, A>,
}

impl<K: Key, A: Data> CogroupedStream<K, A> {
    /// Adds another stream.
    #[track_caller]
    pub fn cogroup<V: Data>(
        mut self,
        other: &GroupedStream<K, V>,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> Self {
        self.add.push(aggregator(add));
        Self { groups: self.groups.and(&other.groups).then(|_, (own, other)| Ok([own, other].concat())), ..self }
    }

    /// Folds the values of all the streams, starting from `init`.
    #[track_caller]
    pub fn aggregate(&self, store: impl Into<Store>, init: impl Fn() -> A + Send + Sync + 'static) -> KTable<K, A> {
        aggregate(&self.groups, fold(init, self.add.clone()), None, store.into())
    }
}

impl<K: Data, A: Data> CogroupedStream<K, A> {
    /// Aggregates window by window.
    pub fn windowed_by<W: Windows>(&self, windows: W) -> WindowedCogroupedStream<K, A, W> {
        WindowedCogroupedStream { groups: self.groups.clone(), add: self.add.clone(), windows, types: PhantomData }
    }
}

/// A table's rows, ready to be aggregated. When a row changes, its old value is subtracted from
/// its old group, and its new value is added to its new one.
#[must_use = "grouped rows do nothing until they are aggregated"]
pub struct GroupedTable<K, V> {
    pub(super) groups: Groups,
    types: Types<K, V>,
}

impl<K: Key, V: Data> GroupedTable<K, V> {
    pub(super) fn of(part: Part<Grouped>) -> Self {
        Self { groups: part.then(|_, grouped| Ok(vec![grouped])), types: PhantomData }
    }

    /// How many rows each group has. An emptied group stays, at 0.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<i64, char>("in", "teams").group_by(|player, team| (team, player)).count("sizes").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 7, 'a', 0)?;
    /// driver.pipe("in", 7, 'b', 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1), ('a', 0), ('b', 1)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn count(&self, store: impl Into<Store>) -> KTable<K, i64> {
        aggregate(&self.groups, Fold::count(), None, store.into())
    }

    /// As [`GroupedStream::aggregate_fields`], with any aggregate but the approximate ones. A group is deleted with
    /// its last row.
    #[track_caller]
    pub fn aggregate_fields<A: Data>(&self, store: impl Into<Store>, fields: &[(&str, &str)]) -> KTable<K, A> {
        fields::aggregate(&self.groups, fields, None, store.into())
    }

    /// Combines each group's values. `add` and `subtract` take the result so far, and then the value.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let stock = builder.table::<char, i64>("in", "stock").group_by(|_, n| ('*', n));
    /// stock.reduce("total", |sum, n| sum + n, |sum, n| sum - n).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 5, 0)?;
    /// driver.pipe("in", 'b', 2, 0)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(driver.read("out")?, [('*', 5), ('*', 7), ('*', 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce(
        &self,
        store: impl Into<Store>,
        add: impl Fn(V, V) -> V + Send + Sync + 'static,
        subtract: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> KTable<K, V> {
        aggregate(&self.groups, Fold::reduce(reducer(add), Some(reducer(subtract))), None, store.into())
    }

    /// Folds each group's values into an `A`, starting from `init`. A result of `None` deletes the row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let words = builder.table::<i64, String>("in", "words").group_by(|_, word| ('*', word));
    /// words.aggregate("letters", || 0, |_, word, sum| sum + word.len(), |_, word, sum| sum - word.len()).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 1, "three", 0)?;
    /// driver.pipe("in", 1, "two", 0)?;
    /// assert_eq!(driver.read("out")?, [('*', 5), ('*', 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        subtract: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> KTable<K, A> {
        let fold = Fold { subtract: Some(aggregator(subtract)), ..fold(init, vec![aggregator(add)]) };
        aggregate(&self.groups, fold, None, store.into())
    }
}
