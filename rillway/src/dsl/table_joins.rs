use rillway_engine::Func;
use rillway_plan::JoinType;
use rillway_record::Value;

use super::closure::{foreign_key, joiner};
use super::data::{Data, Key, read, read_optional};
use super::store::Store;
use super::stream_joins::join;
use super::table::KTable;

/// Joins. Each keeps its result in `store`, and follows the changes of both tables.
impl<K: Key, V: Data> KTable<K, V> {
    /// A row for each key that both tables have.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let (stock, prices) = (builder.table::<char, i64>("stock", "stock"), builder.table("prices", "prices"));
    /// stock.join(&prices, "worth", |_, n, price: i64| n * price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("stock", 'a', 2, 0)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// driver.pipe("prices", 'a', (), 0)?;
    /// assert_eq!(driver.read("out")?, [('a', Some(60)), ('a', None)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn join<V2: Data, J: Data>(
        &self,
        other: &KTable<K, V2>,
        store: impl Into<Store>,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KTable<K, J> {
        self.with_table(other, store.into(), JoinType::Inner, None, joiner(read, read, join))
    }

    /// A row for each key of this table.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let (stock, prices) = (builder.table::<char, i64>("stock", "stock"), builder.table("prices", "prices"));
    /// stock.left_join(&prices, "worth", |_, n, price: Option<i64>| n * price.unwrap_or(0)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("stock", 'a', 2, 0)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 0), ('a', 60)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<V2: Data, J: Data>(
        &self,
        other: &KTable<K, V2>,
        store: impl Into<Store>,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KTable<K, J> {
        self.with_table(other, store.into(), JoinType::Left, None, joiner(read, read_optional, join))
    }

    /// A row for each key of either table.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let (north, south) = (builder.table::<char, i64>("north", "north"), builder.table("south", "south"));
    /// north.outer_join(&south, "most", |_, north, south| north.max(south)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("south", 'a', 2, 0)?;
    /// driver.pipe("north", 'a', 3, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 2), ('a', 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn outer_join<V2: Data, J: Data>(
        &self,
        other: &KTable<K, V2>,
        store: impl Into<Store>,
        join: impl Fn(&K, Option<V>, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KTable<K, J> {
        self.with_table(other, store.into(), JoinType::Outer, None, joiner(read_optional, read_optional, join))
    }

    /// A foreign-key join: each row meets the row of `other` whose key `pick` gives, as a `K2` or
    /// an `Option` of one.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let orders = builder.table::<i64, char>("orders", "orders");
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// orders.join_by(&prices, "priced", |_, item| *item, |_, _, price| price).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 1001, 'a', 0)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// driver.pipe("prices", 'a', 35, 0)?;
    /// assert_eq!(driver.read("out")?, [(1001, 30), (1001, 35)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn join_by<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        other: &KTable<K2, V2>,
        store: impl Into<Store>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, V2) -> J + Send + Sync + 'static,
    ) -> KTable<K, J> {
        self.with_table(other, store.into(), JoinType::Inner, Some(foreign_key(pick)), joiner(read, read, join))
    }

    /// As [`join_by`](Self::join_by), but keeps the rows that meet none.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let orders = builder.table::<i64, char>("orders", "orders");
    /// let prices = builder.table::<char, i64>("prices", "prices");
    /// orders.left_join_by(&prices, "priced", |_, item| *item, |_, _, price| price.unwrap_or(0)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("orders", 1001, 'a', 0)?;
    /// driver.pipe("prices", 'a', 30, 0)?;
    /// assert_eq!(driver.read("out")?, [(1001, 0), (1001, 30)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_by<K2: Data, V2: Data, F: Into<Option<K2>>, J: Data>(
        &self,
        other: &KTable<K2, V2>,
        store: impl Into<Store>,
        pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(&K, V, Option<V2>) -> J + Send + Sync + 'static,
    ) -> KTable<K, J> {
        self.with_table(other, store.into(), JoinType::Left, Some(foreign_key(pick)), joiner(read, read_optional, join))
    }

    #[track_caller]
    fn with_table<K2, V2, J>(
        &self,
        other: &KTable<K2, V2>,
        store: Store,
        kind: JoinType,
        key: Option<Func<Value>>,
        value: Func<Value>,
    ) -> KTable<K, J> {
        KTable::of(self.part.and(&other.part).then(|builder, (left, right)| {
            store.lower(builder, |builder, store| {
                let options = join(builder, kind, value, key, store);
                builder.join_tables(left, right, options)
            })
        }))
    }
}
