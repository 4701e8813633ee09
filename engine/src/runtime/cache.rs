use std::mem;

use foldhash::HashMap;
use rillway_record::key::{self, KeyBytes};

use super::item::{Change, Item};

/// Holds a table's last change for each key until the next commit, as Kafka Streams' record cache does.
#[derive(Default)]
pub(super) struct Cache {
    /// Each key's last change, and earlier ones that topics still need: see [`outlives`].
    changes: Vec<Item>,
    /// The turn of each of those, and its index.
    turns: Vec<(Turn, usize)>,
    /// The index of each key's last change.
    last: HashMap<KeyBytes, usize>,
    updates: u64,
}

/// Orders changes: the number of the operator's call from which one stems, and then its own number.
type Turn = (u64, u64);

/// Whether `earlier` must still be sent. Topics see no expiry, so they need the row's last value. And a row that is
/// deleted and made again may spell its key otherwise, which would not overwrite the old one in a topic.
#[inline]
fn outlives(earlier: &Change, later: &Change) -> bool {
    let (before, after) = (&earlier.record.key, &later.record.key);
    let is_respelt =
        || !(key::is_canonical(before) && key::is_canonical(after)) && format!("{before:?}") != format!("{after:?}");
    !earlier.expired && (later.expired || (earlier.record.value.is_null() && is_respelt()))
}

impl Cache {
    /// Takes a change in place of the key's last one, and gives roughly how many more bytes the cache now holds.
    #[inline]
    pub fn absorb(&mut self, mut item: Item, call: u64) -> usize {
        let key = key::encode(&item.change.record.key).expect("the table has stored this key");
        self.updates += 1;
        let own_turn = (call, self.updates);
        // The value is shared with the store, which counts it.
        const BYTES: usize = 2 * size_of::<(KeyBytes, Turn, Item)>();
        let next = self.changes.len();
        let index = self.last.entry(key).or_insert(next);
        let bytes = match self.changes.get_mut(*index) {
            Some(earlier) if outlives(&earlier.change, &item.change) => BYTES + earlier.change.record.value.footprint(),
            Some(earlier) => {
                item.change.old = earlier.change.old.take();
                (self.turns[*index].0, *earlier) = (own_turn, item);
                return 0;
            }
            None => BYTES,
        };
        *index = next;
        self.changes.push(item);
        self.turns.push((own_turn, next));
        bytes
    }

    /// Empties the cache, in the order of each key's last update, which keeps stamps rising.
    pub fn flush(&mut self) -> impl ExactSizeIterator<Item = Item> {
        self.last.clear();
        self.last.shrink_to(self.changes.len());
        let (mut changes, mut turns) = (mem::take(&mut self.changes), mem::take(&mut self.turns));
        self.changes.reserve(changes.len());
        turns.sort_unstable();
        turns.into_iter().map(move |(_, index)| mem::take(&mut changes[index]))
    }
}
