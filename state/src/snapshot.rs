use rillway_record::key::KeyBytes;
use rillway_record::{FieldNames, Value};

use crate::error::stored_time;
use crate::{Cell, Checkpoint, Row, Space, StateError};

/// Where a [walk](Snapshot::walk) goes from the current entry.
pub enum Walk {
    Next,
    /// To the first entry at or above a later key.
    SkipTo(KeyBytes),
    Stop,
}

/// A callback that gets a key and its encoded row, and says where the walk goes next.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> Result<Walk, StateError> + 'a;

/// A consistent view of a backend, for queries. It may hold up writers, so keep it briefly.
pub trait Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;

    /// Visits the entries from `from` up to but not including `to`, in order.
    fn walk(&self, from: &[u8], to: &[u8], visit: &mut Visitor<'_>) -> Result<(), StateError>;

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError>;

    fn cell(&self, cell: Cell) -> Result<i64, StateError> {
        let cells = self.get(&[Space::Cells as u8])?.map(|bytes| decode_cells(&bytes)).transpose()?;
        Ok(cells.and_then(|cells| cells.get(cell.0).copied()).unwrap_or(-1))
    }
}

/// Whether the blocks that a snapshot reads are worth keeping.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Lookup,
    /// A long read, which must not push the blocks that processing needs out of the cache.
    Scan,
}

pub(crate) fn decode_cells(bytes: &[u8]) -> Result<Vec<i64>, StateError> {
    let damaged = || StateError::Damaged("a store's counters are not numbers".into());
    let Value::List(cells) = Row::decode(bytes, &FieldNames::default())?.value else { return Err(damaged()) };
    let number = |(index, cell): (usize, &Value)| match *cell {
        Value::Int(number) if Cell::at(index) == Cell::CLOCK || number < 0 => stored_time(number),
        // In other cells, the greatest number may stand for "never".
        Value::Int(number) => Ok(number),
        _ => Err(damaged()),
    };
    cells.iter().enumerate().map(number).collect()
}
