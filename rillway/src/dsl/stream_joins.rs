use std::time::Duration;

use rillway_engine::Func;
use rillway_plan::{Join, JoinType, Mistake, StoreOptions};
use rillway_record::{Value, check_name};
use rillway_topology::builder::{Builder, JoinOptions};

use super::closure::{foreign_key, formula, joiner};
use super::data::{Data, Key, read, read_optional};
use super::draft::millis;
use super::repartition::Repartition;
use super::store::Store;
use super::stream::KStream;
use super::table::{GlobalKTable, KTable};
use super::windows::JoinWindow;

/// The options of a join of a stream and a table. A name will do in its place.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct TableJoin {
    store: Store,
    grace: Option<Duration>,
}

impl TableJoin {
    /// The name is that of the join's repartition topics, if it needs any.
    pub fn named(name: impl Into<String>) -> Self {
        Self { store: Store::named(name), grace: None }
    }

    /// Holds each record in `store` for `grace`, so that rows which are out of order can arrive.
    /// The table must be [versioned](Store::versioned).
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.table::<char, i64>("prices", Store::named("history").versioned(Duration::from_secs(1)));
    /// let options = TableJoin::with_grace("waiting", Duration::from_millis(10));
    /// builder.stream::<char, i64>("orders").join_table(&prices, options, |_, n, price| n * price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 'a', 2, 5)?;
    /// driver.pipe("prices", 'a', 30, 4)?;
    /// driver.pipe("prices", 'a', 99, 6)?;
    /// driver.pipe("orders", 'b', 1, 15)?;
    /// assert_eq!(driver.read("out")?, [('a', 60)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn with_grace(store: impl Into<Store>, grace: Duration) -> Self {
        Self { store: store.into(), grace: Some(grace) }
    }

    /// Sets up the join's repartition topics, where it needs any.
    pub fn repartition(self, repartition: impl Into<Repartition>) -> Self {
        Self { store: self.store.repartition(repartition), ..self }
    }
}

impl<S: Into<String>> From<S> for TableJoin {
    fn from(name: S) -> Self {
        Self::named(name)
    }
}

pub(super) fn join(
    builder: &mut Builder,
    kind: JoinType,
    value: Func<Value>,
    foreign_key: Option<Func<Value>>,
    store: StoreOptions,
) -> JoinOptions {
    let (value, foreign_key) = (formula(builder, value), foreign_key.map(|key| formula(builder, key)));
    JoinOptions { join: Join { kind, value, foreign_key }, store, window: None, grace: None }
}

/// Joins. Each drops records with null values, and repartitions its inputs where it has to.
impl<K: Key, V: Data> KStream<K, V> {
    /// Gives a record for each pair with one key and within `window`, from this stream and `other`.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let (shown, clicked) = (builder.stream::<char, i64>("shown"), builder.stream::<char, i64>("clicked"));
    /// let window = JoinWindow::within(Duration::from_millis(10));
    /// shown.join(&clicked, window, "pairs", |_, left, right| left + right).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("shown", 'a', 1, 0)?;
    /// driver.pipe("clicked", 'a', 20, 10)?;
    /// driver.pipe("clicked", 'a', 30, 11)?;
    /// assert_eq!(driver.read("out")?, [('a', 21)]);
    /// # Fallible::Ok(())
    /// ```
    ///
    /// The keys must be of one type:
    ///
    /// ```compile_fail,E0308
    /// # use {rillway::*, std::time::Duration};
    /// # let (builder, window) = (StreamsBuilder::new(), JoinWindow::within(Duration::ZERO));
    /// let (shown, clicked) = (builder.stream::<String, i64>("shown"), builder.stream::<i64, i64>("clicked"));
    /// shown.join(&clicked, window, "pairs", |_, left, right| left + right).to("out");
    /// ```
    #[track_caller]
    pub fn join<V2: Data, J: Data>(
        &self,
        other: &KStream<K, V2>,
        window: JoinWindow,
        store: impl Into<Store>,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_stream(other, window, store.into(), JoinType::Inner, joiner(read, read, join))
    }

    /// As [`join`](Self::join), and also gives each left record whose window closes without a partner.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let (shown, clicked) = (builder.stream::<char, i64>("shown"), builder.stream::<char, i64>("clicked"));
    /// let window = JoinWindow::within(Duration::from_millis(10));
    /// shown.left_join(&clicked, window, "pairs", |_, _, right| right.is_some()).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("shown", 'a', 1, 0)?;
    /// driver.pipe("clicked", 'b', 2, 11)?;
    /// assert_eq!(driver.read("out")?, [('a', false)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<V2: Data, J: Data>(
        &self,
        other: &KStream<K, V2>,
        window: JoinWindow,
        store: impl Into<Store>,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_stream(other, window, store.into(), JoinType::Left, joiner(read, read_optional, join))
    }

    /// As [`join`](Self::join), and also gives each record of either side that finds no partner.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let (shown, clicked) = (builder.stream::<char, i64>("shown"), builder.stream::<char, i64>("clicked"));
    /// let window = JoinWindow::within(Duration::from_millis(10));
    /// shown.outer_join(&clicked, window, "pairs", |_, left, right| (left, right)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("clicked", 'a', 1, 0)?;
    /// driver.pipe("shown", 'b', 2, 11)?;
    /// assert_eq!(driver.read("out")?, [('a', (None::<i64>, Some(1)))]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn outer_join<V2: Data, J: Data>(
        &self,
        other: &KStream<K, V2>,
        window: JoinWindow,
        store: impl Into<Store>,
        join: impl Fn(&K, Option<V>, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_stream(other, window, store.into(), JoinType::Outer, joiner(read_optional, read_optional, join))
    }

    /// Joins each record to the table's row with its key, and drops those that have none.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// builder.stream::<char, i64>("orders").join_table(&prices, "priced", |_, n, price| n * price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// driver.pipe("orders", 'a', 2, 1)?;
    /// driver.pipe("orders", 'b', 2, 1)?;
    /// assert_eq!(driver.read("out")?, [('a', 60)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn join_table<V2: Data, J: Data>(
        &self,
        table: &KTable<K, V2>,
        options: impl Into<TableJoin>,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_table(table, options.into(), JoinType::Inner, None, joiner(read, read, join))
    }

    /// As [`join_table`](Self::join_table), but keeps the records that have no row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// let orders = builder.stream::<char, i64>("orders");
    /// orders.left_join_table(&prices, "priced", |_, n, price| n * price.unwrap_or(1)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 'b', 2, 1)?;
    /// assert_eq!(driver.read("out")?, [('b', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_table<V2: Data, J: Data>(
        &self,
        table: &KTable<K, V2>,
        options: impl Into<TableJoin>,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_table(table, options.into(), JoinType::Left, None, joiner(read, read_optional, join))
    }

    /// Joins each record to the row whose key `pick` gives, as a `K2` or an `Option` of one. The
    /// result keeps the record's own key.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// let orders = builder.stream::<i64, char>("orders");
    /// orders.join_table_by(&prices, "priced", |_, item| *item, |_, _, price| price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// driver.pipe("orders", 1001, 'a', 1)?;
    /// assert_eq!(driver.read("out")?, [(1001, 30)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn join_table_by<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        table: &KTable<K2, V2>,
        options: impl Into<TableJoin>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_table(table, options.into(), JoinType::Inner, Some(foreign_key(pick)), joiner(read, read, join))
    }

    /// As [`join_table_by`](Self::join_table_by), but keeps the records that have no row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// let orders = builder.stream::<i64, String>("orders");
    /// orders.left_join_table_by(&prices, "priced", |_, item| item.chars().next(), |_, _, price| price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 1001, "", 1)?;
    /// assert_eq!(driver.read("out")?, [(1001, None::<i64>)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_table_by<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        table: &KTable<K2, V2>,
        options: impl Into<TableJoin>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_table(
            table,
            options.into(),
            JoinType::Left,
            Some(foreign_key(pick)),
            joiner(read, read_optional, join),
        )
    }

    /// Joins each record to the global table's row whose key `pick` gives, with no repartition.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.global_table::<char, i64>("prices", "prices");
    /// builder.stream::<i64, char>("orders").join_global(&prices, |_, item| *item, |_, _, price| price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// driver.pipe("orders", 1001, 'a', 1)?;
    /// assert_eq!(driver.read("out")?, [(1001, 30)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn join_global<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        table: &GlobalKTable<K2, V2>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_global(table, JoinType::Inner, foreign_key(pick), joiner(read, read, join))
    }

    /// As [`join_global`](Self::join_global), but keeps the records that have no row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let prices = builder.global_table::<char, i64>("prices", "prices");
    /// let orders = builder.stream::<i64, char>("orders");
    /// orders.left_join_global(&prices, |_, item| *item, |_, _, price| price.unwrap_or(0)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 1001, 'a', 1)?;
    /// assert_eq!(driver.read("out")?, [(1001, 0)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_global<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        table: &GlobalKTable<K2, V2>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KStream<K, J> {
        self.with_global(table, JoinType::Left, foreign_key(pick), joiner(read, read_optional, join))
    }

    #[track_caller]
    fn with_stream<V2, J>(
        &self,
        other: &KStream<K, V2>,
        window: JoinWindow,
        store: Store,
        kind: JoinType,
        value: Func<Value>,
    ) -> KStream<K, J> {
        KStream::of(self.part.and(&other.part).then(|builder, (left, right)| {
            let window = Some(window.lower()?);
            store.lower(builder, |builder, store| {
                let options = JoinOptions { window, ..join(builder, kind, value, None, store) };
                builder.join_streams(left, right, options)
            })
        }))
    }

    #[track_caller]
    fn with_table<K2, V2, J>(
        &self,
        table: &KTable<K2, V2>,
        TableJoin { store, grace }: TableJoin,
        kind: JoinType,
        key: Option<Func<Value>>,
        value: Func<Value>,
    ) -> KStream<K, J> {
        KStream::of(self.part.and(&table.part).then(|builder, (stream, table)| {
            check_name(store.name()).map_err(Mistake::new)?;
            if key.is_none() && stream.window != table.window() {
                return Err(Mistake::new(
                    "the stream's and the table's keys are not windowed alike, so none would meet",
                ));
            }
            let grace = grace.map(|grace| millis("`grace`", grace)).transpose()?;
            store.lower(builder, |builder, store| {
                let options = JoinOptions { grace, ..join(builder, kind, value, key, store) };
                builder.join_table(stream, table, options)
            })
        }))
    }

    #[track_caller]
    fn with_global<K2, V2, J>(
        &self,
        table: &GlobalKTable<K2, V2>,
        kind: JoinType,
        key: Func<Value>,
        value: Func<Value>,
    ) -> KStream<K, J> {
        KStream::of(self.part.and(&table.part).then(|builder, (stream, table)| {
            let unused = builder.implied_store("global-join");
            let options = join(builder, kind, value, Some(key), unused);
            builder.join_global(stream, table, options)
        }))
    }
}
