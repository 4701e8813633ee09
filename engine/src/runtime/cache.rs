use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rillway_record::key::{self, KeyBytes};

use super::item::{Change, Item};

/// Holds a table's last change for each key until the next commit, as Kafka Streams' record cache does.
#[derive(Default)]
pub(super) struct Cache {
    changes: HashMap<KeyBytes, (Turn, Item)>,
    /// Changes that topics still need, though a later one has come: see [`outlives`].
    outlived: Vec<(Turn, Item)>,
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
        match self.changes.entry(key) {
            Entry::Occupied(mut known) if outlives(&known.get().1.change, &item.change) => {
                let earlier = known.insert((own_turn, item));
                let bytes = BYTES + earlier.1.change.record.value.footprint();
                self.outlived.push(earlier);
                bytes
            }
            Entry::Occupied(mut known) => {
                let (turn, earlier) = known.get_mut();
                item.change.old = earlier.change.old.take();
                (*turn, *earlier) = (own_turn, item);
                0
            }
            Entry::Vacant(vacant) => {
                vacant.insert((own_turn, item));
                BYTES
            }
        }
    }

    /// Empties the cache, in the order of each key's last update, which keeps stamps rising.
    pub fn flush(&mut self) -> impl Iterator<Item = Item> + use<> {
        let mut changes: Vec<_> = self.changes.drain().map(|(_, change)| change).collect();
        self.changes.shrink_to(changes.len());
        changes.extend(std::mem::take(&mut self.outlived));
        changes.sort_unstable_by_key(|(turn, _)| *turn);
        changes.into_iter().map(|(_, item)| item)
    }
}
