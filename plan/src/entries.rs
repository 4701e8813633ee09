//! What a shadow copies into its stores from topics that the running version writes.

use rillway_record::Partitioner;
use serde::{Deserialize, Serialize};

use crate::source::Source;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Entries {
    /// The records of a store's changelog, whose keys `partitioner` has spread over this many partitions. The store's
    /// step in the next version may follow marks.
    Changelog { keeper: Keeper, follows_marks: bool, partitioner: Partitioner, partitions: u32 },
    /// Digests of the rows in a table's output topic, for the store of the sink that writes it. `source` reads their
    /// keys.
    Published { source: Box<Source> },
}

/// The kind of operator that writes a store, as far as the layout of its entries depends on that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keeper {
    /// Any table with `max_entries`.
    LimitedTable,
    Aggregate,
    Suppress,
    StreamJoin,
    /// `deduplicate`, `sort`, `over` or `match`.
    Sequence,
    Other,
}
