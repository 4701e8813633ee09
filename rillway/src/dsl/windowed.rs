use rillway_engine::Func;
use rillway_record::Value;

use super::closure::{aggregator, merger, reducer};
use super::data::{Data, Types, Windowed};
use super::fields;
use super::fold::{Fold, fold};
use super::grouped::{Groups, aggregate};
use super::store::Store;
use super::table::KTable;
use super::windows::{SessionWindows, TimeWindows, Windows};

/// A stream's records, ready to be aggregated by key and by windows of the kind `W`.
#[must_use = "grouped records do nothing until they are aggregated"]
pub struct WindowedStream<K, V, W> {
    pub(super) groups: Groups,
    pub(super) windows: W,
    pub(super) types: Types<K, V>,
}

impl<K: Data, V: Data, W: Windows> WindowedStream<K, V, W> {
    /// How many records each window has. See
    /// [`GroupedStream::windowed_by`](crate::GroupedStream::windowed_by) for an example.
    #[track_caller]
    pub fn count(&self, store: impl Into<Store>) -> KTable<Windowed<K>, i64> {
        self.folded(Fold::count(), store.into())
    }

    /// Combines each window's values. `add` also merges sessions.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::tumbling(Duration::from_millis(10));
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).reduce("lows", i64::min).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'a', 3, 9)?;
    /// assert_eq!(driver.store("lows")?, [(Windowed::new('a', 0, 10), 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce(
        &self,
        store: impl Into<Store>,
        add: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, V> {
        self.folded(Fold::reduce(reducer(add), None), store.into())
    }

    /// As [`GroupedStream::aggregate_fields`](crate::GroupedStream::aggregate_fields), for each window.
    #[track_caller]
    pub fn aggregate_fields<A: Data>(
        &self,
        store: impl Into<Store>,
        fields: &[(&str, &str)],
    ) -> KTable<Windowed<K>, A> {
        fields::aggregate(&self.groups, fields, Some(self.windows.spec()), store.into())
    }

    #[track_caller]
    fn folded<A>(&self, fold: Fold, store: Store) -> KTable<Windowed<K>, A> {
        aggregate(&self.groups, fold, Some(self.windows.spec()), store)
    }
}

impl<K: Data, V: Data> WindowedStream<K, V, TimeWindows> {
    /// Folds each window's values into an `A`, starting from `init`.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::tumbling(Duration::from_millis(10));
    /// let letters = builder.stream::<char, char>("in").group_by_key().windowed_by(windows);
    /// letters.aggregate("words", String::new, |_, letter, word| format!("{word}{letter}")).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 'o', 0)?;
    /// driver.pipe("in", 'a', 'k', 9)?;
    /// assert_eq!(driver.store("words")?, [(Windowed::new('a', 0, 10), "ok".to_string())]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        self.folded(fold(init, vec![aggregator(add)]), store.into())
    }

    /// As [`GroupedStream::aggregate_in_any_order`](crate::GroupedStream::aggregate_in_any_order), for each window.
    #[track_caller]
    pub fn aggregate_in_any_order<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        let fold = Fold { merge: Some(merger(merge)), order_free: true, ..fold(init, vec![aggregator(add)]) };
        self.folded(fold, store.into())
    }
}

impl<K: Data, V: Data> WindowedStream<K, V, SessionWindows> {
    /// Folds each session's values into an `A`. `merge` joins an earlier and a later session.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let sessions = SessionWindows::gap(Duration::from_millis(5)).grace(Duration::from_millis(10));
    /// let visits = builder.stream::<char, i64>("in").group_by_key().windowed_by(sessions);
    /// visits.aggregate("sums", || 0, |_, n, sum| sum + n, |_, earlier, later| earlier + later).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [0, 10, 5] {
    ///     driver.pipe("in", 'a', 2, time)?;
    /// }
    /// assert_eq!(driver.store("sums")?, [(Windowed::new('a', 0, 10), 6)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        self.folded(Fold { merge: Some(merger(merge)), ..fold(init, vec![aggregator(add)]) }, store.into())
    }
}

/// Several grouped streams that are folded into one `A` for each key and window.
#[must_use = "grouped records do nothing until they are aggregated"]
pub struct WindowedCogroupedStream<K, A, W> {
    pub(super) groups: Groups,
    pub(super) add: Vec<Func<Value>>,
    pub(super) windows: W,
    pub(super) types: Types<K, A>,
}

impl<K: Data, A: Data, W: Windows> WindowedCogroupedStream<K, A, W> {
    #[track_caller]
    fn folded(&self, fold: Fold, store: Store) -> KTable<Windowed<K>, A> {
        aggregate(&self.groups, fold, Some(self.windows.spec()), store)
    }
}

impl<K: Data, A: Data> WindowedCogroupedStream<K, A, TimeWindows> {
    /// Folds the values of all the streams, starting from `init`.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let [bought, sold] = ["bought", "sold"].map(|topic| builder.stream::<char, i64>(topic).group_by_key());
    /// let both = bought.cogroup(|_, n, net: i64| net + n).cogroup(&sold, |_, n, net| net - n);
    /// both.windowed_by(TimeWindows::tumbling(Duration::from_millis(10))).aggregate("net", || 0).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("bought", 'a', 5, 0)?;
    /// driver.pipe("sold", 'a', 3, 9)?;
    /// assert_eq!(driver.store("net")?, [(Windowed::new('a', 0, 10), 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        self.folded(fold(init, self.add.clone()), store.into())
    }
}

impl<K: Data, A: Data> WindowedCogroupedStream<K, A, SessionWindows> {
    /// Folds the values of all the streams. `merge` joins an earlier and a later session.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let [bought, sold] = ["bought", "sold"].map(|topic| builder.stream::<char, i64>(topic).group_by_key());
    /// let both = bought.cogroup(|_, n, net: i64| net + n).cogroup(&sold, |_, n, net| net - n);
    /// let sessions = both.windowed_by(SessionWindows::gap(Duration::from_millis(5)));
    /// sessions.aggregate("net", || 0, |_, earlier, later| earlier + later).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("bought", 'a', 5, 0)?;
    /// driver.pipe("sold", 'a', 3, 4)?;
    /// assert_eq!(driver.store("net")?, [(Windowed::new('a', 0, 4), 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        self.folded(Fold { merge: Some(merger(merge)), ..fold(init, self.add.clone()) }, store.into())
    }
}
