//! Aggregations of a windowed table's rows in larger windows.

use std::marker::PhantomData;

use super::closure::aggregator;
use super::data::{Data, Key, Types, Windowed};
use super::fields;
use super::fold::{Fold, fold};
use super::grouped::{GroupedTable, Groups, aggregate};
use super::store::Store;
use super::table::KTable;
use super::windows::TimeWindows;
use super::windows::sealed::Sealed;

/// A windowed table's rows, ready to be aggregated by key and by larger windows. See [`GroupedTable::windowed_by`].
#[must_use = "grouped rows do nothing until they are aggregated"]
pub struct WindowedTable<K, V> {
    groups: Groups,
    windows: TimeWindows,
    types: Types<K, V>,
}

impl<K: Key, V: Data> GroupedTable<K, V> {
    /// Rolls tumbling windows up into windows that they divide. Each counts once, with its last value.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let [small, large] = [10, 100].map(|size| TimeWindows::tumbling(Duration::from_millis(size)));
    /// let counts = builder.stream::<char, i64>("in").group_by_key().windowed_by(small).count("counts");
    /// counts.group_by_key().windowed_by(large).count("busy").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [1, 2, 35] {
    ///     driver.pipe("in", 'a', 0, time)?;
    /// }
    /// assert_eq!(driver.store("busy")?, [(Windowed::new('a', 0, 100), 2)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn windowed_by(&self, windows: TimeWindows) -> WindowedTable<K::Plain, V> {
        WindowedTable { groups: self.groups.clone(), windows, types: PhantomData }
    }
}

impl<K: Data, V: Data> WindowedTable<K, V> {
    /// How many rows each group has in each window.
    #[track_caller]
    pub fn count(&self, store: impl Into<Store>) -> KTable<Windowed<K>, i64> {
        aggregate(&self.groups, Fold::count(), Some(self.windows.spec()), store.into())
    }

    /// As [`GroupedTable::aggregate`], for each window.
    #[track_caller]
    pub fn aggregate<A: Data>(
        &self,
        store: impl Into<Store>,
        init: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        subtract: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> KTable<Windowed<K>, A> {
        let fold = Fold { subtract: Some(aggregator(subtract)), ..fold(init, vec![aggregator(add)]) };
        aggregate(&self.groups, fold, Some(self.windows.spec()), store.into())
    }

    /// As [`GroupedTable::aggregate_fields`], for each window.
    #[track_caller]
    pub fn aggregate_fields<A: Data>(
        &self,
        store: impl Into<Store>,
        fields: &[(&str, &str)],
    ) -> KTable<Windowed<K>, A> {
        fields::aggregate(&self.groups, fields, Some(self.windows.spec()), store.into())
    }
}
