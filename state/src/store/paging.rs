//! Cuts work on very many rows into pages of bounded size, so that a commit can fall between two of them.

use rillway_record::key::KeyBytes;

use super::Store;
use crate::{Row, Space};

/// A page has this many rows, or fewer if that many of the store's largest would exceed `PAGE_BYTES`.
const PAGE_ROWS: usize = 64;
const PAGE_BYTES: usize = 4 << 20;

/// The key of the row whose timestamp is the size of the store's largest row, if that shortens pages.
pub(super) const LARGEST_ROW: [u8; 2] = [Space::Cells as u8, 1];

/// Lets very many timers that are due at once fire a few at a time.
#[derive(Default)]
pub(crate) struct Paging {
    /// How many more timers may be taken, if that is limited.
    pub allowance: Option<usize>,
    /// No timer in this key's space lies before it. The next page starts here, and so skips the tombstones of earlier
    /// ones.
    pub floor: Option<KeyBytes>,
    has_timers_left: bool,
}

impl Store {
    /// How many rows may be read at once.
    #[inline]
    pub fn page_rows(&self) -> usize {
        PAGE_BYTES.checked_div(self.largest_row).map_or(PAGE_ROWS, |rows| rows.max(1))
    }

    /// Whether it has had a row of more than 64 KiB.
    #[inline]
    pub fn has_large_rows(&self) -> bool {
        self.largest_row > 0
    }

    /// Takes note of a row that was read or written.
    #[inline]
    pub(super) fn note_size(&mut self, key: &[u8], bytes: usize) {
        self.traffic += bytes;
        if bytes > self.largest_row.max(PAGE_BYTES / PAGE_ROWS) && key.first() != Some(&(Space::InFlight as u8)) {
            self.largest_row = bytes.next_power_of_two();
        }
    }

    /// The row for [`LARGEST_ROW`], if that has changed since the last call.
    pub(super) fn largest_row_to_seal(&mut self) -> Option<Row> {
        let sealed = std::mem::replace(&mut self.sealed_largest_row, self.largest_row);
        (sealed != self.largest_row).then(|| Row { timestamp: self.largest_row as i64, ..Row::default() })
    }

    /// Roughly the bytes of all rows that were written, or read into the cache, since the store was opened.
    #[inline]
    pub fn traffic(&self) -> usize {
        self.traffic
    }

    /// Makes [`Timers::take_until`](crate::Timers::take_until) give at most one page in all, until
    /// [`Store::end_timer_page`].
    #[inline]
    pub fn begin_timer_page(&mut self) {
        self.paging.allowance = Some(self.page_rows());
    }

    /// Says whether the page was full, so that timers may still be due.
    #[inline]
    pub fn end_timer_page(&mut self) -> bool {
        self.paging.allowance.take() == Some(0)
    }

    /// Lets `expire` take one page of timers. That is more than a record adds, so a caller that comes back with each
    /// record catches up after a jump in time.
    #[inline]
    pub fn one_timer_page<T>(&mut self, expire: impl FnOnce(&mut Self) -> T) -> T {
        self.begin_timer_page();
        let outcome = expire(self);
        self.paging.has_timers_left = self.end_timer_page();
        outcome
    }

    /// Whether the last [`Store::one_timer_page`] since the last call may have left timers that are due.
    pub fn take_timers_left(&mut self) -> bool {
        std::mem::take(&mut self.paging.has_timers_left)
    }
}
