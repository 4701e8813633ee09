//! How one store's keys are divided up. These numbers are part of the stored format.

use rillway_record::key::KeyBytes;

/// The first byte of a stored key, which says what kind of entry it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    Cells = 0,
    Rows = 1,
    /// When `Rows` expire.
    Expiry = 2,
    /// The right side of a join, or each row's place in an LRU order.
    OtherRows = 3,
    OtherExpiry = 4,
    /// What an operator has yet to emit.
    Pending = 5,
    /// The values that belong to `Rows` but are too many to lie in them.
    Multisets = 6,
    /// The multisets whose rows are gone, and whose entries have yet to be deleted.
    Released = 7,
    /// The rest of a batch in the middle of which its task has committed.
    InFlight = 8,
}

impl Space {
    #[inline(always)]
    pub fn key(self, parts: &[&[u8]]) -> KeyBytes {
        let mut key = KeyBytes::new();
        key.extend_from_parts([&[self as u8][..]].into_iter().chain(parts.iter().copied()));
        key
    }
}

/// Names a number that is kept beside a store's rows, such as its clock, and committed with them. Each starts at -1.
///
/// All of a store's cells are written as one row, in [`Space::Cells`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell(pub(crate) usize);

impl Cell {
    /// The operator's event time.
    pub const CLOCK: Self = Self(0);
    /// The last number given out by `Store::next_in_sequence`.
    pub const SEQUENCE: Self = Self(1);
    /// How many rows, and how many bytes, where a store limits them.
    pub const COUNT: Self = Self(2);
    pub const BYTES: Self = Self(3);
    /// A time whose timers have not all fired yet, as one commit could not hold them.
    pub const UNFINISHED: Self = Self(4);
    /// Windows that end at or before this time can no longer change. It reuses the cell of
    /// `earliest(Space::OtherRows)`, since that space has no timers.
    pub const SETTLED: Self = Self(6);

    // Stores of windows and of stream joins limit neither rows nor bytes, so they reuse those cells.
    /// The grace by which the store closes windows.
    pub const GRACE: Self = Self(2);
    /// The slowest input's clock less the grace when the grace last changed. What had closed by then stays closed.
    pub const CLOSED: Self = Self(3);

    /// In a stream join that follows marks: the time by which records expire. Quiet inputs hold it back
    /// for longer than the clock. It follows the clocks of the join's two inputs.
    pub const KEPT: Self = Self(11);

    /// In a table with one row for each key: how far its rows have timers for its `ttl`. No stream join has such a table.
    pub(crate) const TTL_TIMERS: Self = Self(11);

    /// In a table whose rows leave with their windows: 1 once each row has a timer. No table limits its bytes.
    pub const ALL_TIMED: Self = Self(3);

    /// In a table that is not a join's or an aggregation's: 1 once a row has kept its key's spelling.
    pub const SPELLED: Self = Self(9);

    /// In the store of a table's sink: 1 once all its rows are published.
    pub const PUBLISHED: Self = Self(2);

    /// The cell at this index of the row that holds them all.
    pub fn at(index: usize) -> Self {
        Self(index)
    }

    /// Whether it is only a lower bound on some timers, which is found again if it is missing.
    pub fn is_hint(self) -> bool {
        [Space::Expiry, Space::OtherExpiry, Space::Pending].map(Self::earliest).contains(&self)
    }

    /// The cell that holds a lower bound on the timers in `space`, which spares most scans for due timers.
    pub(crate) fn earliest(space: Space) -> Self {
        debug_assert!(space as usize > Space::Rows as usize, "the first spaces hold no timers");
        Self(3 + space as usize)
    }

    /// The clock of one of several inputs.
    pub fn input_clock(input: usize) -> Self {
        Self(9 + input)
    }
}

/// The least key above all that start with `prefix`, whose first byte is below 255.
pub fn after_prefix(prefix: &[u8]) -> KeyBytes {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX).expect("a prefix starts with a small tag");
    let mut key = KeyBytes::from_slice(&prefix[..=last]);
    key[last] += 1;
    key
}
