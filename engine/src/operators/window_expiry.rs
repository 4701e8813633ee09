//! Drops the rows of windows that no longer matter from a store that has one row for each key.
//!
//! The key of each row ends in a windowed key. Nothing is emitted, as the rows have not changed.

use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, Reader, Window};
use rillway_state::{Cell, Space, StateError, Store, Timers, after_prefix};

use crate::runtime::{Context, Failure};

/// A timer for each row, set to the end of its window.
const DUE: Timers = Timers(Space::Expiry);

/// How many rows are given timers in one commit.
const PAGE: usize = 256;

#[derive(Clone, Default)]
pub(super) struct WindowExpiry {
    /// Where the search for rows without a timer goes on.
    searched_to: Option<KeyBytes>,
}

impl WindowExpiry {
    /// Sets the timer of a new row. `id` is its key within [`Space::Rows`].
    pub fn note(store: &mut Store, id: &[u8], window: Window) -> Result<(), StateError> {
        DUE.ensure(store, window.end, id)
    }

    /// Drops the rows whose windows end at or before `end`.
    pub fn expire(&mut self, end: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.time_older_rows(cx.store())?;
        loop {
            let store = cx.store();
            let written_before = store.uncommitted_bytes();
            store.begin_timer_page();
            let due = DUE.take_until(store, end)?;
            let may_have_more = store.end_timer_page();
            for timer in due {
                match window_of(&timer.id)? {
                    // The timer is left from a `ttl` that the store once had.
                    Some(window) if window.end > end => Self::note(store, &timer.id, window)?,
                    _ => store.put(Space::Rows.key(&[&timer.id]), None),
                }
            }
            let written = store.uncommitted_bytes() - written_before;
            if !may_have_more || !cx.has_room_after(written) {
                return Ok(());
            }
        }
    }

    /// Gives timers to the next page of rows that an earlier version stored without any.
    fn time_older_rows(&mut self, store: &mut Store) -> Result<(), Failure> {
        if store.cell(Cell::ALL_TIMED) > 0 {
            return Ok(());
        }
        let all = Space::Rows.key(&[]);
        let rows = store.scan(self.searched_to.as_ref().unwrap_or(&all), &after_prefix(&all), PAGE)?;
        for (place, _) in &rows {
            window_of(&place[1..])?.map_or(Ok(()), |window| Self::note(store, &place[1..], window))?;
        }
        match rows.get(PAGE - 1) {
            Some((last, _)) => self.searched_to = Some(last.clone()),
            None => store.set_cell(Cell::ALL_TIMED, 1),
        }
        Ok(())
    }
}

fn window_of(id: &[u8]) -> Result<Option<Window>, DataError> {
    let (mut rest, mut window) = (Reader(id), None);
    while !rest.0.is_empty() {
        window = key::read(&mut rest)?.window();
    }
    Ok(window)
}
