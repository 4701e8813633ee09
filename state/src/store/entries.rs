//! The table of a store's cached and uncommitted rows.
//!
//! A lookup by key waits for memory three times: for the hash table's tags, for its bucket, and for the entry. So each
//! entry keeps one [`Place`] for all its life, by which commits, scans and eviction reach it in one step.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rillway_record::key::KeyBytes;
use slab::Slab;

/// Where an entry lies. After its removal, the place may go to another key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u32);

/// Half of a key's hash. The buckets hold it too, so that the table grows without reading any entry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct KeyHash(u32);

impl KeyHash {
    /// The table takes its tags from the top bits, and its positions from the bottom ones.
    #[inline]
    fn widened(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

pub(super) struct Entries<E> {
    /// The entries themselves. A hash table of them would be mostly empty room when keys come and go.
    slab: Slab<(KeyBytes, KeyHash, E)>,
    places: HashTable<(KeyHash, Place)>,
    hasher: RandomState,
    /// Where [`Entries::sweep`] goes on.
    hand: usize,
}

impl<E> Default for Entries<E> {
    fn default() -> Self {
        Self { slab: Slab::new(), places: HashTable::new(), hasher: RandomState::default(), hand: 0 }
    }
}

impl<E> Entries<E> {
    /// The key's place, or else what [`Entries::insert`] needs.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<Place, KeyHash> {
        let hash = KeyHash(self.hasher.hash_one(key) as u32);
        let found = self.places.find(hash.widened(), |(own, place)| *own == hash && self.key(*place)[..] == *key);
        found.map(|(_, place)| *place).ok_or(hash)
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.find(key).is_ok()
    }

    /// Adds a key that [`Entries::find`] has not found.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, key: KeyBytes, entry: E) -> Place {
        let place = Place(self.slab.insert((key, hash, entry)).try_into().expect("no budget holds 2^32 rows"));
        self.places.insert_unique(hash.widened(), (hash, place), |(hash, _)| hash.widened());
        place
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> (KeyBytes, E) {
        let (key, hash, entry) = self.slab.remove(place.0 as usize);
        self.places.find_entry(hash.widened(), |(_, own)| *own == place).expect("each entry has a bucket").remove();
        (key, entry)
    }

    #[inline]
    pub fn key(&self, place: Place) -> &KeyBytes {
        &self.slab[place.0 as usize].0
    }

    /// What lies at a place that may have been vacated.
    #[inline]
    pub fn get(&self, place: Place) -> Option<(&KeyBytes, &E)> {
        self.slab.get(place.0 as usize).map(|(key, _, entry)| (key, entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&KeyBytes, Place, &E)> {
        self.slab.iter().map(|(index, (key, _, entry))| (key, Place(index as u32), entry))
    }

    /// The places that [`Entries::sweep`] passes in one round.
    pub fn round(&self) -> usize {
        self.slab.capacity()
    }

    /// Moves on by one place, as the hand of a clock, and gives it unless it is vacant.
    #[inline]
    pub fn sweep(&mut self) -> Option<Place> {
        let index = if self.hand < self.round() { self.hand } else { 0 };
        self.hand = index + 1;
        self.slab.contains(index).then_some(Place(index as u32))
    }
}

impl<E> Index<Place> for Entries<E> {
    type Output = E;

    #[inline]
    fn index(&self, place: Place) -> &E {
        &self.slab[place.0 as usize].2
    }
}

impl<E> IndexMut<Place> for Entries<E> {
    #[inline]
    fn index_mut(&mut self, place: Place) -> &mut E {
        &mut self.slab[place.0 as usize].2
    }
}
