use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rillway_record::key::{self, KeyBytes};

use super::item::Item;

/// Holds a table's last change for each key until the next commit.
#[derive(Default)]
pub(super) struct Cache {
    changes: HashMap<KeyBytes, (u64, Item)>,
    /// Last values of rows that have expired since. Topics hear of no expiry, so they still need these.
    outlived: Vec<(u64, Item)>,
    updates: u64,
}

impl Cache {
    /// Gives roughly how many more bytes it now holds.
    #[inline]
    pub fn absorb(&mut self, mut item: Item) -> usize {
        let key = key::encode(&item.change.record.key).expect("the table has stored this key");
        self.updates += 1;
        // The value is shared with the store, which counts it.
        const BYTES: usize = 2 * size_of::<(KeyBytes, u64, Item)>();
        match self.changes.entry(key) {
            Entry::Occupied(mut known) if item.change.expired && !known.get().1.change.expired => {
                let earlier = known.insert((self.updates, item));
                let bytes = BYTES + earlier.1.change.record.value.footprint();
                self.outlived.push(earlier);
                bytes
            }
            Entry::Occupied(mut known) => {
                let (turn, earlier) = known.get_mut();
                item.change.old = earlier.change.old.take();
                (*turn, *earlier) = (self.updates, item);
                0
            }
            Entry::Vacant(vacant) => {
                vacant.insert((self.updates, item));
                BYTES
            }
        }
    }

    /// In the order of each key's last update, which keeps stamps rising.
    pub fn flush(&mut self) -> impl Iterator<Item = Item> + use<> {
        let mut changes: Vec<_> = self.changes.drain().map(|(_, change)| change).collect();
        self.changes.shrink_to(changes.len());
        changes.extend(std::mem::take(&mut self.outlived));
        changes.sort_unstable_by_key(|(turn, _)| *turn);
        changes.into_iter().map(|(_, item)| item)
    }
}
