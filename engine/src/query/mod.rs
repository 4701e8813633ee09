//! Interactive queries: reads a store's committed rows from a snapshot, without going through its task.
//!
//! `spelling` finds the keys that typed text may stand for, `spans` turns a selection into key ranges, and `reader`
//! walks them.

mod reader;
mod spans;
mod spelling;

use std::ops::Bound;

use rillway_record::{DataError, Offset, RecordLine};
use rillway_state::StateError;
use serde::{Deserialize, Serialize};

pub use self::reader::StoreReader;
pub use self::spelling::partitions_of_key;
use crate::finite::finite;

/// Which rows are wanted. Times are epoch milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub keys: Keys,
    /// Windows that start, and sessions that end, at this time or later.
    pub since: Option<i64>,
    /// Windows and sessions that start at this time or earlier.
    pub until: Option<i64>,
    /// For a versioned store, the time at which to read it. Without one, the latest versions are read.
    pub as_of: Option<i64>,
}

/// Keys as they are typed: text, or JSON for other keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Keys {
    #[default]
    All,
    One(String),
    Prefix(String),
    /// Both ends are included.
    Range {
        from: Option<String>,
        to: Option<String>,
    },
}

/// Where a row lies in its store. Places sort as keys do, and then windows.
pub type Place = Vec<u8>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Paging {
    pub start: Bound<Place>,
    pub max_rows: u32,
    /// The most bytes of stored rows. A page ends with the row that takes it past this.
    pub max_bytes: u32,
}

/// Rows of one partition, as one commit left them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// Record lines, whose topic is the store's name.
    pub rows: Vec<(Place, String)>,
    /// Where the next page starts, if there may be one. Even an empty page can have one.
    pub next: Option<Place>,
    /// How far the rows reach in the topic that feeds the store.
    pub position: Vec<Offset>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum QueryError {
    /// The store cannot answer such a question.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

impl From<DataError> for QueryError {
    fn from(error: DataError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<StateError> for QueryError {
    fn from(error: StateError) -> Self {
        Self::Failed(error.to_string())
    }
}

fn invalid(reason: impl ToString) -> QueryError {
    QueryError::Invalid(reason.to_string())
}

/// A store can hold numbers that JSON cannot, and one such row must not hide the others.
fn to_json(mut line: RecordLine) -> Result<String, DataError> {
    line.to_json().or_else(|_| {
        (line.record.key, line.record.value) = (finite(&line.record.key)?, finite(&line.record.value)?);
        line.to_json()
    })
}
