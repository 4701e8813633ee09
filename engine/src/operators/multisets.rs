//! Keeps the values of aggregates such as `count(DISTINCT)` in the node's store, beside the rows that own them.

use rillway_expr::{Aggregation, MultisetStore};
use rillway_record::DataError;
use rillway_record::key::KeyBytes;
use rillway_state::{Multisets, Row, StateError, Store};

use crate::runtime::{Context, Failure};

/// How many entries are deleted between two checks of the commit's memory budget.
const PAGE: usize = 128;

/// The most that one merge or copy may move. All of it waits in memory for the same commit.
const MAX_MOVED_BYTES: usize = 64 << 20;
/// About how many bytes an entry takes in the commit buffer, beside its key and value.
const ENTRY_BYTES: usize = 200;

struct InStore<'a> {
    multisets: Multisets<'a>,
    /// The bytes scanned so far. Entries are scanned only to be moved, to another multiset or into their row.
    moved_bytes: usize,
    /// The store's own failure, which an aggregation would pass on as if the record were to blame.
    failure: Option<StateError>,
}

impl InStore<'_> {
    fn noting<T>(&mut self, work: impl FnOnce(&mut Multisets<'_>) -> Result<T, StateError>) -> Result<T, DataError> {
        work(&mut self.multisets).map_err(|error| DataError::new(self.failure.insert(error)))
    }
}

impl MultisetStore for InStore<'_> {
    fn create(&mut self) -> Option<i64> {
        Some(self.multisets.create())
    }

    fn copies(&mut self, id: i64, value: &[u8]) -> Result<i64, DataError> {
        self.noting(|multisets| multisets.copies(id, value))
    }

    fn set_copies(&mut self, id: i64, value: &[u8], copies: i64) -> Result<(), DataError> {
        self.multisets.set_copies(id, value, copies);
        Ok(())
    }

    fn scan(&mut self, id: i64, from: &[u8], limit: usize) -> Result<Vec<(KeyBytes, i64)>, DataError> {
        let page = self.noting(|multisets| multisets.scan(id, from, limit))?;
        let beside_value = ENTRY_BYTES + self.multisets.key.len();
        self.moved_bytes += page.iter().map(|(value, _)| beside_value + value.len()).sum::<usize>();
        if self.moved_bytes > MAX_MOVED_BYTES {
            return Err(DataError::new(format_args!(
                "merging sessions, or opening a sliding window, would move more than {} MiB of values",
                MAX_MOVED_BYTES >> 20
            )));
        }
        Ok(page)
    }

    fn release(&mut self, id: i64) -> Result<(), DataError> {
        self.noting(|multisets| multisets.release(id))
    }
}

/// Runs `work` on the multisets of the rows with this key.
pub(super) fn with_multisets<T>(
    store: &mut Store,
    key: &[u8],
    work: impl FnOnce(&mut dyn MultisetStore) -> Result<T, DataError>,
) -> Result<T, Failure> {
    let mut in_store = InStore { multisets: Multisets { store, key }, moved_bytes: 0, failure: None };
    let outcome = work(&mut in_store);
    in_store.failure.map_or_else(|| Ok(outcome?), |error| Err(error.into()))
}

/// Frees the multisets of a row that has been deleted.
pub(super) fn release_multisets(fields: &Aggregation, key: &[u8], row: &Row, store: &mut Store) -> Result<(), Failure> {
    with_multisets(store, key, |multisets| fields.release(&row.value, multisets))
}

/// Deletes the entries of released multisets, as far as this commit has room.
pub(super) fn sweep(cx: &mut Context<'_>) -> Result<(), Failure> {
    loop {
        let written_before = cx.store().uncommitted_bytes();
        if !Multisets::sweep(cx.store(), PAGE)? {
            return Ok(());
        }
        let written = cx.store().uncommitted_bytes() - written_before;
        if !cx.has_room_after(written) {
            return Ok(());
        }
    }
}
