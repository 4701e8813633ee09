//! Limits how many timers fire at once, so that a commit can fall between two pages of them.

use rillway_record::key::KeyBytes;

use super::Store;

/// Lets very many timers that are due at once fire a few at a time.
#[derive(Default)]
pub(crate) struct Paging {
    /// How many more timers may be taken, if that is limited.
    pub allowance: Option<usize>,
    /// No timer in this key's space lies before it. The next page starts here, and so skips the tombstones of earlier
    /// ones.
    pub floor: Option<KeyBytes>,
}

impl Store {
    /// Makes [`Timers::take_until`] give at most `timers` in all, until [`Store::end_timer_page`].
    pub fn begin_timer_page(&mut self, timers: usize) {
        self.paging.allowance = Some(timers);
    }

    /// Says whether the page was full, so that timers may still be due.
    pub fn end_timer_page(&mut self) -> bool {
        self.paging.allowance.take() == Some(0)
    }
}
