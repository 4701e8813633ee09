use std::time::Duration;

use rillway_plan::{Expiry, Mistake, StoreOptions};
use rillway_topology::builder::Builder;

use super::draft::millis;
use super::repartition::Repartition;

/// A store's name and options. A name will do in its place.
///
/// Its changelog and repartition topics are named after it, so state outlives edits for as long as
/// the name does. An option that does not apply to the kind of store is refused by `build`.
///
/// ```
/// # use {rillway::*, std::time::Duration};
/// # let builder = StreamsBuilder::new();
/// let store = Store::named("recent").in_memory().ttl(Duration::from_millis(10));
/// builder.table::<char, i64>("in", store).to("out");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe("in", 'a', 1, 0)?;
/// driver.pipe("in", 'b', 2, 10)?;
/// assert_eq!(driver.store("recent")?, [('b', 2)]);
/// # Fallible::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Store {
    name: String,
    in_memory: bool,
    changelog: bool,
    retention: Option<Duration>,
    ttl: Option<Duration>,
    max_entries: Option<u32>,
    expiry: Option<Expiry>,
    versioned: Option<Duration>,
    revision: u32,
    repartition: Option<Repartition>,
}

impl Store {
    /// On RocksDB, with a changelog. A name has ASCII letters, digits, `-` and `_`.
    pub fn named(name: impl Into<String>) -> Self {
        let (in_memory, retention, ttl, max_entries, versioned, revision, repartition) = Default::default();
        Self {
            name: name.into(),
            in_memory,
            changelog: true,
            retention,
            ttl,
            max_entries,
            expiry: None,
            versioned,
            revision,
            repartition,
        }
    }

    /// Keeps the rows in memory, and reads the whole changelog at each start.
    pub fn in_memory(self) -> Self {
        Self { in_memory: true, ..self }
    }

    /// Writes no changelog, so the rows are lost when their task moves.
    pub fn without_changelog(self) -> Self {
        Self { changelog: false, ..self }
    }

    /// How long, in event time, windows are kept after their start, and sessions after their end.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// How long, in event time, a row is kept after its last change.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Drops the least recently used rows beyond this many in each task.
    pub fn max_entries(self, count: u32) -> Self {
        Self { max_entries: Some(count), ..self }
    }

    /// Says what later steps hear of a row that leaves by [`ttl`](Self::ttl) or [`max_entries`](Self::max_entries).
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let store = Store::named("orders").ttl(Duration::from_millis(10)).expiry(Expiry::Silent);
    /// builder.table::<char, i64>("in", store).group_by(|_, amount| (0, amount)).count("ever").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// driver.pipe("in", 'b', 2, 10)?;
    /// assert_eq!(driver.store("orders")?, [('b', 2)]);
    /// assert_eq!(driver.store("ever")?, [(0, 2)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn expiry(self, expiry: Expiry) -> Self {
        Self { expiry: Some(expiry), ..self }
    }

    /// Keeps each row's earlier versions for this long, so that a join finds the row as it was at
    /// a record's time.
    pub fn versioned(self, history: Duration) -> Self {
        Self { versioned: Some(history), ..self }
    }

    /// Declares what the rows mean; 0 by default. Raise it when an edit to a closure or a type
    /// makes the stored rows wrong, so that no upgrade carries them over.
    pub fn revision(self, revision: u32) -> Self {
        Self { revision, ..self }
    }

    /// Names and sets up the topics that bring records to the store, where it needs any.
    pub fn repartition(self, repartition: impl Into<Repartition>) -> Self {
        Self { repartition: Some(repartition.into()), ..self }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Runs the step that makes the store.
    pub(super) fn lower<T>(
        self,
        builder: &mut Builder,
        add: impl FnOnce(&mut Builder, StoreOptions) -> Result<T, Mistake>,
    ) -> Result<T, Mistake> {
        let optional = |what, duration: Option<Duration>| duration.map(|duration| millis(what, duration)).transpose();
        let options = StoreOptions {
            in_memory: self.in_memory,
            changelog: self.changelog,
            retention: optional("`retention`", self.retention)?,
            ttl: optional("`ttl`", self.ttl)?,
            max_entries: self.max_entries.map(i64::from),
            expiry: self.expiry,
            versioned: optional("`versioned`", self.versioned)?,
            repartition: self.repartition.map(|repartition| repartition.0),
            ..StoreOptions::named(&self.name)
        };
        let made = add(builder, options)?;
        if self.revision > 0 {
            builder.declare_revision(&self.name, self.revision);
        }
        Ok(made)
    }
}

impl<S: Into<String>> From<S> for Store {
    fn from(name: S) -> Self {
        Self::named(name)
    }
}
