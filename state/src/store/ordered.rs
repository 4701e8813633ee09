//! The keys of a store's cached rows, in order. It holds only the [spaces](crate::Space) that have been scanned, so rows
//! that are only looked up do not pay for it. Deleted keys are left out, so that no scan must step over them.

use std::collections::BTreeMap;

use rillway_record::key::KeyBytes;

use super::entries::Place;

#[derive(Default)]
pub(super) struct OrderedKeys {
    keys: BTreeMap<KeyBytes, Place>,
    /// A bit for each space that it holds.
    spaces: u32,
}

/// The bit of a key's space. Keys that start with a large byte share the last.
#[inline]
fn space_of(key: &[u8]) -> u32 {
    1 << key.first().map_or(0, |space| u32::from(*space).min(u32::BITS - 1))
}

impl OrderedKeys {
    /// Takes note of whether a key had a row before a change, and has one now.
    #[inline]
    pub fn update(&mut self, key: &KeyBytes, place: Place, had_row: bool, has_row: bool) {
        if had_row != has_row && self.spaces & space_of(key) != 0 {
            _ = if has_row { self.keys.insert(key.clone(), place) } else { self.keys.remove(key) };
        }
    }

    /// The keys from `from` up to but not including `to`. `all` is read for the spaces that it does not hold yet.
    #[inline]
    pub fn range<'a, 'k>(
        &'a mut self,
        from: &[u8],
        to: &'a [u8],
        all: impl Iterator<Item = (&'k KeyBytes, Place)>,
    ) -> impl Iterator<Item = (&'a KeyBytes, &'a Place)> {
        let last = if let [space] = to { space_of(&[space.saturating_sub(1)]) } else { space_of(to) };
        let missing = (last | (last - 1)) & !(space_of(from) - 1) & !self.spaces;
        if missing != 0 {
            self.keys.extend(all.filter(|(key, _)| missing & space_of(key) != 0).map(|(key, at)| (key.clone(), at)));
            self.spaces |= missing;
        }
        // Most ranges are short, so stepping to the end is quicker than searching for it.
        self.keys.range(KeyBytes::from_slice(from)..).take_while(move |(key, _)| key[..] < *to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_only_the_spaces_that_were_scanned() {
        let all = [[1, 5], [2, 0], [3, 9], [200, 1]].map(|key| KeyBytes::from_slice(&key));
        let (mut ordered, placed) = (OrderedKeys::default(), || all.iter().map(|key| (key, Place::default())));
        assert!(ordered.range(&[2], &[3], placed()).map(|(key, _)| key).eq(&all[1..2]));
        placed().for_each(|(key, place)| ordered.update(key, place, false, true));
        assert_eq!(ordered.keys.len(), 1);
        assert!(ordered.range(&[1, 6], &[255], placed()).map(|(key, _)| key).eq(&all[1..]));
        assert!(ordered.range(&[], &[3, 9], placed()).map(|(key, _)| key).eq(&all[..2]));
    }
}
