//! A sorted multiset, of which a state needs to show only the first few entries.
//!
//! Those are its *head*, and lie in the state. Once the head is large, the entries behind it *spill* to a
//! [`MultisetStore`], one row each, and come back as the head is used up. So a change costs the same however many
//! entries there are. An entry is some sort keys and then a value, as [`with_value`] writes it.

use rillway_record::{DataError, FieldNames, Reader, Value, write_value};

use super::multiset::{self, MultisetStore};
use super::pages::{Entry, Pages};
use crate::slots::{adjust, count, damaged};

/// A head spills beyond this many bytes, down to half of them.
const MAX_HEAD_BYTES: usize = 1 << 10;

/// How many entries are read at once to refill a head.
const REFILL: usize = 16;

#[derive(Default)]
pub struct Heap {
    head: Pages,
    /// The numbers of copies in the head, and in the store.
    held: i64,
    spilled: i64,
    id: Option<i64>,
}

/// Ends an entry with its value, and the length of that.
pub fn with_value(mut entry: Vec<u8>, value: &Value) -> Result<Vec<u8>, DataError> {
    let start = entry.len();
    write_value(value, &mut entry)?;
    let length = entry.len() - start;
    match u8::try_from(length) {
        Ok(length) if length < u8::MAX => entry.push(length),
        _ => entry.extend((length as u32).to_be_bytes().into_iter().chain([u8::MAX])),
    }
    Ok(entry)
}

pub fn value_of(entry: &[u8]) -> Result<Value, DataError> {
    let (rest, length) = match entry {
        [rest @ .., a, b, c, d, u8::MAX] => (rest, u32::from_be_bytes([*a, *b, *c, *d]) as usize),
        [rest @ .., length] => (rest, usize::from(*length)),
        [] => return Err(damaged()),
    };
    Reader(&rest[rest.len().checked_sub(length).ok_or_else(damaged)?..]).value(&FieldNames::default())
}

impl Heap {
    pub const SLOTS: usize = 4;

    pub fn read(slots: &[Value]) -> Result<Self, DataError> {
        let id = if let Value::Int(id) = slots[3] { Some(id) } else { None };
        Ok(Self { head: Pages::read(&slots[0])?, held: count(&slots[1])?, spilled: count(&slots[2])?, id })
    }

    pub fn into_slots(self) -> [Value; Self::SLOTS] {
        [self.head.into_slot(), self.held.into(), self.spilled.into(), self.id.into()]
    }

    pub fn write(self, slots: &mut [Value]) {
        slots[..Self::SLOTS].swap_with_slice(&mut self.into_slots());
    }

    pub fn len(&self) -> i64 {
        self.held.saturating_add(self.spilled)
    }

    pub fn head(&self) -> &Pages {
        &self.head
    }

    pub fn first(&self) -> Result<Option<Entry<'_>>, DataError> {
        self.head.entries().next().transpose()
    }

    /// Adds copies of an entry, or takes some away. The head keeps the first `shown` copies at least.
    pub fn change(
        &mut self,
        (entry, by): Entry<'_>,
        shown: i64,
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        let Some(id) = self.id.filter(|_| self.spilled > 0) else {
            self.change_head(entry, by)?;
            return self.spill(shown, store);
        };
        let last = self.head.last()?.ok_or_else(damaged)?.0;
        if entry > last {
            let copies = adjust(store.copies(id, entry)?, by)?;
            self.spilled = adjust(self.spilled, by)?;
            return store.set_copies(id, entry, copies);
        }
        // A scan from the start would step over all the entries that have come back so far.
        let mut from = last.to_vec();
        self.change_head(entry, by)?;
        while self.held < shown && self.spilled > 0 {
            let page = store.scan(id, &from, REFILL)?;
            from = page.first().ok_or_else(damaged)?.0.to_vec();
            for (entry, copies) in page {
                if self.held >= shown && self.head.bytes() + entry.len() > MAX_HEAD_BYTES {
                    break;
                }
                store.set_copies(id, &entry, 0)?;
                self.spilled = adjust(self.spilled, -copies)?;
                self.change_head(&entry, copies)?;
            }
        }
        self.spill(shown, store)
    }

    /// Adds copies of an entry, and forgets all behind the first `shown`. That needs no store.
    pub fn add_to_top(&mut self, (entry, by): Entry<'_>, shown: i64) -> Result<(), DataError> {
        self.change_head(entry, by)?;
        while let Some((last, copies)) = self.surplus(shown)? {
            self.change_head(&last, -copies)?;
        }
        Ok(())
    }

    /// Whether no entry that starts with `prefix` would be among the first `shown`.
    pub fn is_beyond_top(&self, prefix: &[u8], shown: i64) -> Result<bool, DataError> {
        Ok(self.held >= shown && self.head.last()?.is_some_and(|(last, _)| prefix > last))
    }

    fn change_head(&mut self, entry: &[u8], by: i64) -> Result<(), DataError> {
        self.held = adjust(self.held, by)?;
        self.head.change(entry, by)
    }

    /// The head's last entry, unless that is among the first `shown` copies.
    fn surplus(&self, shown: i64) -> Result<Option<(Vec<u8>, i64)>, DataError> {
        let last = if self.held > shown { self.head.last()? } else { None };
        Ok(last.filter(|(_, copies)| self.held - copies >= shown).map(|(entry, copies)| (entry.into(), copies)))
    }

    fn spill(&mut self, shown: i64, store: &mut dyn MultisetStore) -> Result<(), DataError> {
        let mut limit = MAX_HEAD_BYTES;
        while self.held > shown
            && self.head.bytes() > limit
            && let Some((last, copies)) = self.surplus(shown)?
            && let Some(id) = self.id.or_else(|| store.create())
        {
            store.set_copies(id, &last, copies)?;
            (self.id, self.spilled, limit) = (Some(id), adjust(self.spilled, copies)?, MAX_HEAD_BYTES / 2);
            self.change_head(&last, -copies)?;
        }
        Ok(())
    }

    /// Shows each entry to `take`, and lets go of those in the store.
    pub fn drain(
        self,
        store: &mut dyn MultisetStore,
        mut take: impl FnMut(Entry<'_>, &mut dyn MultisetStore) -> Result<(), DataError>,
    ) -> Result<(), DataError> {
        self.head.entries().try_for_each(|entry| take(entry?, store))?;
        self.id.map_or(Ok(()), |id| multiset::for_each(id, store, take).and_then(|()| store.release(id)))
    }
}
