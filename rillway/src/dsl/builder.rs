use std::sync::Arc;

use rillway_plan::Mistake;
use rillway_topology::TopologyError;

use super::config::Config;
use super::data::{Data, Key};
use super::draft::Part;
use super::source::Source;
use super::store::Store;
use super::stream::KStream;
use super::table::{GlobalKTable, KTable};
use super::topology::Topology;

/// Collects a topology. Its methods, and those of its streams and tables, never fail: the first
/// mistake is kept for [`build`](Self::build).
pub struct StreamsBuilder {
    pub(super) root: Part<()>,
}

impl Default for StreamsBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl StreamsBuilder {
    /// An empty topology.
    pub fn new() -> Self {
        Self { root: Part::root() }
    }

    /// Reads topics as a stream of events. A record that is not a `K` and a `V` goes to
    /// [`OnError`](crate::OnError), so use `Option` where keys or values may be null.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<Option<char>, i64>("in").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", (), 1, 0)?;
    /// assert_eq!(driver.read("out")?, [(None::<char>, 1)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn stream<K: Key, V: Data>(&self, source: impl Into<Source<K, V>>) -> KStream<K, V> {
        let (source, check) = (source.into(), Arc::default());
        let (root, source) = (self.root.clone().labelled(&source.label()), source.of_stream(Arc::clone(&check)));
        KStream::of(
            root.then(|builder, ()| source(builder).and_then(|source| builder.stream(source))).checked_if(check),
        )
    }

    /// Reads topics as a table, which has each key's last value. A null value deletes its row, and
    /// a record with a null key is dropped.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.table::<char, i64>("in", "prices").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// driver.pipe("in", 'b', 2, 0)?;
    /// driver.pipe("in", 'a', (), 0)?;
    /// assert_eq!(driver.store("prices")?, [('b', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn table<K: Key, V: Data>(&self, source: impl Into<Source<K, V>>, store: impl Into<Store>) -> KTable<K, V> {
        let (source, store) = (source.into().of_table(), store.into());
        let root = self.root.clone().labelled(store.name());
        KTable::of(root.then(|builder, ()| {
            store.lower(builder, |builder, store| source(builder).and_then(|source| builder.table(source, store)))
        }))
    }

    /// Reads one topic as a table of which every worker has all. See [`KStream::join_global`] for
    /// an example.
    #[track_caller]
    pub fn global_table<K: Data, V: Data>(
        &self,
        source: impl Into<Source<K, V>>,
        store: impl Into<Store>,
    ) -> GlobalKTable<K, V> {
        let source = source.into();
        let (is_timed, source) = (source.is_timed(), source.of_table());
        GlobalKTable::of(self.root.then(|builder, ()| {
            if is_timed {
                return Err(Mistake::new(
                    "`timestamp` does not apply to a global table, which takes no part in event time",
                ));
            }
            store
                .into()
                .lower(builder, |builder, store| source(builder).and_then(|source| builder.global_table(source, store)))
        }))
    }

    /// Checks the topology as it stands, and readies it for [`main`](crate::main) or the
    /// [`TestDriver`](crate::TestDriver).
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").to("no spaces");
    /// let error = builder.build(&Config::new("copy", "1")).unwrap_err();
    /// assert!(error.to_string().contains("is not a valid topic name"));
    /// # Fallible::Ok(())
    /// ```
    pub fn build(&self, config: &Config) -> Result<Topology, TopologyError> {
        config.apply(self.root.finish()?)
    }
}
