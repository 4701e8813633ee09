//! The aggregate functions: what each keeps in its slots of an [aggregation's](crate::Aggregation) state.

mod accumulator;
pub(crate) mod bounded;
pub mod heap;
mod list;
mod mode;
pub mod multiset;
mod pages;
mod quantile;
mod sketch;
mod sort_key;
mod sorted;
mod variance;

use serde::{Deserialize, Serialize};

pub use self::accumulator::{Accumulator, Change, Kind};
pub use self::multiset::MultisetStore;
pub use self::quantile::{Between, Quantile};
pub use self::sketch::Sketch;
pub use self::sort_key::{Direction, Types};
pub use self::sorted::{ALL, Nulls, Output, Sorted};
pub use self::variance::Variance;

/// What an aggregation takes in. That decides which values its aggregates must keep.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Stream,
    /// A table's rows, which can leave again.
    Table,
    /// A table's rows, each of which comes once and stays.
    FinalRows,
    /// The three frames of an `over` step. Its fields also see the record in hand.
    AllSoFar,
    LastRows(u32),
    TimeRange,
    /// As `Table`, but a group stays when its last row has left.
    LastingGroups,
}

impl Input {
    pub(crate) fn retracts(self) -> bool {
        matches!(self, Self::Table | Self::LastingGroups | Self::LastRows(_) | Self::TimeRange)
    }

    pub(crate) fn is_over(self) -> bool {
        matches!(self, Self::AllSoFar | Self::LastRows(_) | Self::TimeRange)
    }
}
