//! Sets of values that belong to a row, but are too many to lie in it. Each value is an entry of its own.

use rillway_record::Value;
use rillway_record::key::{KeyBytes, ordered};

use crate::{Row, Space, StateError, Store, after_prefix};

/// How many bytes of a value a sweep remembers of where it stopped.
const CURSOR_BYTES: usize = 64;

/// The multisets of the rows with one key, each under an id that its row holds.
///
/// An entry's key is the row's key, the id and the value, and its row is the number of copies.
/// A multiset may be too large to delete in one commit, so one that is released goes on a stack,
/// which [`Multisets::sweep`] works off.
pub struct Multisets<'a> {
    pub store: &'a mut Store,
    pub key: &'a [u8],
}

impl Multisets<'_> {
    fn entry(&self, id: i64, value: &[u8]) -> KeyBytes {
        Space::Multisets.key(&[self.key, &ordered(id), value])
    }

    /// An id that no other multiset of the store has had.
    pub fn create(&mut self) -> i64 {
        self.store.next_in_sequence()
    }

    pub fn copies(&mut self, id: i64, value: &[u8]) -> Result<i64, StateError> {
        self.store.get(&self.entry(id, value))?.as_ref().map_or(Ok(0), number)
    }

    /// Sets how many copies of a value the multiset has. 0 removes the entry.
    pub fn set_copies(&mut self, id: i64, value: &[u8], copies: i64) {
        self.store.put(self.entry(id, value), (copies > 0).then(|| Row::new(copies, 0)));
    }

    /// The first `limit` values at or above `from`, in order, with their copies.
    pub fn scan(&mut self, id: i64, from: &[u8], limit: usize) -> Result<Vec<(KeyBytes, i64)>, StateError> {
        let prefix = self.entry(id, &[]);
        let entries = self.store.scan(&self.entry(id, from), &after_prefix(&prefix), limit)?;
        entries.iter().map(|(key, row)| Ok((key[prefix.len()..].into(), number(row)?))).collect()
    }

    /// Leaves the multiset's entries to [`Multisets::sweep`].
    pub fn release(&mut self, id: i64) -> Result<(), StateError> {
        let item = stacked(&self.entry(id, &[]), &[]);
        Self::push_released(self.store, item)
    }

    /// Puts an item on the stack of released multisets. It may be from another store's, if the entries move too, and
    /// it does no harm twice.
    pub fn push_released(store: &mut Store, item: Row) -> Result<(), StateError> {
        let height = stack_height(store)? + 1;
        store.put(stack_place(height), Some(item));
        set_stack_height(store, height);
        Ok(())
    }

    /// For a row of [`Space::Released`], the prefix of the entries that await deletion. The stack's height has none.
    pub fn released_prefix(row: &Row) -> Option<&[u8]> {
        let Value::List(item) = &row.value else { return None };
        let [Value::Bytes(prefix), _] = &item[..] else { return None };
        Some(&prefix[..])
    }

    /// Deletes up to `limit` entries of a released multiset. Says whether there was one.
    pub fn sweep(store: &mut Store, limit: usize) -> Result<bool, StateError> {
        let height = stack_height(store)?;
        if height == 0 {
            return Ok(false);
        }
        let Some(Row { value: Value::List(top), .. }) = store.get(&stack_place(height))? else { return Err(damaged()) };
        let [Value::Bytes(prefix), Value::Bytes(cursor)] = &top[..] else { return Err(damaged()) };
        if prefix.first() != Some(&(Space::Multisets as u8)) {
            return Err(damaged());
        }
        // From the cursor, as a scan from the start would step over all that has been deleted so far.
        let page = store.scan(&[&prefix[..], cursor].concat(), &after_prefix(prefix), limit)?;
        let rest = page.get(limit - 1).map(|(last, _)| stacked(prefix, &last[prefix.len()..]));
        page.into_iter().for_each(|(entry, _)| store.put(entry, None));
        if rest.is_none() {
            set_stack_height(store, height - 1);
        }
        store.put(stack_place(height), rest);
        Ok(true)
    }
}

/// The key of an item on the stack of released multisets. Index 0 holds the stack's height.
fn stack_place(index: i64) -> KeyBytes {
    Space::Released.key(&[&ordered(index)])
}

fn stack_height(store: &mut Store) -> Result<i64, StateError> {
    store.get(&stack_place(0))?.as_ref().map_or(Ok(0), number)
}

fn set_stack_height(store: &mut Store, height: i64) {
    store.put(stack_place(0), (height > 0).then(|| Row::new(height, 0)));
}

/// Makes an item of that stack: the prefix of a multiset's entries, and a value below which none is left.
fn stacked(prefix: &[u8], cursor: &[u8]) -> Row {
    let cursor = &cursor[..cursor.len().min(CURSOR_BYTES)];
    Row::new(vec![Value::Bytes(prefix.into()), Value::Bytes(cursor.into())], 0)
}

fn number(row: &Row) -> Result<i64, StateError> {
    if let Value::Int(number @ 1..) = row.value { Ok(number) } else { Err(damaged()) }
}

fn damaged() -> StateError {
    StateError::Damaged("an entry of an aggregate's values cannot be read".into())
}
