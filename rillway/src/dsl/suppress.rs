use std::marker::PhantomData;
use std::time::Duration;

use rillway_plan::Mistake;
use rillway_topology::builder::{Builder, Table, Until};

use super::data::Windowed;
use super::draft::millis;
use super::store::Store;

/// How long [`KTable::suppress`](crate::KTable::suppress) holds the changes of a table with keys of type `K`.
#[must_use]
pub struct Suppress<K> {
    store: Store,
    /// Without it, until the window closes.
    wait: Option<Duration>,
    max_records: Option<u32>,
    max_bytes: Option<u64>,
    keys: PhantomData<fn(K) -> K>,
}

impl<K> Suppress<Windowed<K>> {
    /// Until each window closes, so that only its final result is passed on.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::tumbling(Duration::from_millis(10));
    /// let counts = builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).count("counts");
    /// counts.suppress(Suppress::until_window_closes("held")).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [1, 2, 10] {
    ///     driver.pipe("in", 'a', 0, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [(Windowed::new('a', 0, 10), 2)]);
    /// # Fallible::Ok(())
    /// ```
    ///
    /// The table must have windows:
    ///
    /// ```compile_fail,E0308
    /// # use rillway::*;
    /// let counts = StreamsBuilder::new().stream::<char, i64>("in").group_by_key().count("counts");
    /// counts.suppress(Suppress::until_window_closes("held")).to("out");
    /// ```
    pub fn until_window_closes(store: impl Into<Store>) -> Self {
        Self { wait: None, ..Self::until_elapsed(store, Duration::ZERO) }
    }
}

impl<K> Suppress<K> {
    /// For this much event time after a key's first held change.
    pub fn until_elapsed(store: impl Into<Store>, wait: Duration) -> Self {
        Self { store: store.into(), wait: Some(wait), max_records: None, max_bytes: None, keys: PhantomData }
    }

    /// Beyond this many keys in a task, the oldest leave early; or, if they wait for their window,
    /// the task stops.
    pub fn max_records(self, count: u32) -> Self {
        Self { max_records: Some(count), ..self }
    }

    /// As [`max_records`](Self::max_records), by size.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    pub(super) fn lower(self, builder: &mut Builder, table: Table) -> Result<Table, Mistake> {
        let until = self.wait.map_or(Ok(Until::WindowCloses), |wait| millis("the wait", wait).map(Until::Elapsed))?;
        let max_records = self.max_records.map(i64::from);
        let max_bytes = self.max_bytes.map(|bytes| bytes.try_into().unwrap_or(i64::MAX));
        self.store.lower(builder, |builder, store| {
            builder.suppress(table, rillway_topology::builder::SuppressOptions { store, until, max_records, max_bytes })
        })
    }
}
