//! Bloom filters over the backend's keys, which answer most reads of absent keys from memory.
//!
//! Windows and joins look for a key before they add it, and RocksDB would ask each of its sorted runs. A filter holds
//! every key of one space that the backend has and the store's cache may lack: those that a scan of the backend found,
//! and those evicted since it began. Reads that found nothing pay for that scan, so a store without them has no filter.

use std::hash::BuildHasher;

use fastbloom::BloomFilter;
use foldhash::quality::RandomState;
use rillway_record::Reader;
use rillway_record::key::{self, KeyBytes};

use crate::{Access, Backend, Space, StateError, Walk, after_prefix};

/// A read that finds nothing costs about as much as scanning this many keys.
const KEYS_PER_READ: isize = 32;
const KEYS_PER_SCAN: isize = 2048;
const FIRST_BYTES: usize = 8 << 10;
/// A row of this size takes as long to scan as one more key.
const BYTES_PER_KEY: usize = 1 << 10;
/// Up to this size a filter grows even if most of its keys are deleted, since each scan must pass their tombstones.
const SMALL_BYTES: usize = 4 << 20;
const HASHES: u32 = 4;
/// A filter is full at this many bits for each key. It then errs once in 80 reads, or, if it may not grow, once in 6.
const BITS_PER_KEY: usize = 10;
const LEAST_BITS_PER_KEY: usize = 4;

/// What a read looks for.
#[derive(Clone, Copy)]
pub(super) enum Sought<'a> {
    Key(&'a [u8]),
    /// Any key from the first up to but not including the second.
    Range(&'a [u8], &'a [u8]),
}

/// Which keys a filter holds.
#[derive(Clone, Copy, PartialEq)]
struct Scope {
    space: u8,
    /// It holds each key's [`record_prefix`], in place of the whole key.
    of_prefixes: bool,
}

#[derive(Default)]
pub(super) struct KeyFilters {
    filters: Vec<KeyFilter>,
    hasher: RandomState,
    /// The bytes that all filters may take together.
    limit: usize,
}

struct KeyFilter {
    scope: Scope,
    /// How many keys it may scan. It is below 0 after the keys proved too many.
    credit: isize,
    next_bytes: usize,
    contents: Option<Contents>,
}

struct Contents {
    bits: BloomFilter,
    keys: usize,
    capacity: usize,
    /// Where the scan goes on. Until it has ended, the filter answers nothing.
    unscanned: Option<KeyBytes>,
}

/// The space and the record's key with which a row's stored key starts. All rows that start with it have the same.
fn record_prefix(key: &[u8]) -> Option<&[u8]> {
    let (space, rest) = key.split_first()?;
    let mut rest = Reader(rest);
    let has_key = [Space::Rows as u8, Space::OtherRows as u8].contains(space) && key::read(&mut rest).is_ok();
    has_key.then(|| &key[..key.len() - rest.0.len()])
}

impl<'a> Sought<'a> {
    /// The filter that can answer it, and the bytes to look for there.
    #[inline]
    fn place(self) -> Option<(Scope, &'a [u8])> {
        let (bytes, of_prefixes) = match self {
            Self::Key(key) => (key, false),
            Self::Range(from, to) => {
                (record_prefix(from).filter(|prefix| to.starts_with(prefix) || *to == *after_prefix(prefix))?, true)
            }
        };
        Some((Scope { space: *bytes.first().filter(|space| **space < u8::MAX)?, of_prefixes }, bytes))
    }
}

impl Contents {
    #[inline]
    fn add(&mut self, scope: Scope, key: &[u8], hasher: &RandomState) {
        if let Some(bytes) = if scope.of_prefixes { record_prefix(key) } else { Some(key) } {
            self.keys += usize::from(!self.bits.insert_hash(hasher.hash_one(bytes)));
        }
    }
}

impl KeyFilter {
    fn bytes(&self) -> usize {
        self.contents.as_ref().map_or(0, |contents| contents.bits.num_bits() / 8)
    }

    /// Deleted keys stay in a filter, so a full one is built anew: larger, unless that is only for deleted keys.
    fn discard_if_full(&mut self) {
        let Some(full) = self.contents.take_if(|contents| contents.keys > contents.capacity) else { return };
        let (bytes, is_scanning) = (full.bits.num_bits() / 8, full.unscanned.is_some());
        if is_scanning && bytes < self.next_bytes {
            self.credit = -KEYS_PER_READ * full.keys as isize;
        }
        if is_scanning || bytes < SMALL_BYTES {
            self.next_bytes = 4 * bytes;
        }
    }

    fn scan(&mut self, backend: &dyn Backend, hasher: &RandomState, most_bytes: usize) -> Result<(), StateError> {
        let (scope, bits) = (self.scope, 8 * self.next_bytes.min(most_bytes));
        let contents = self.contents.get_or_insert_with(|| Contents {
            bits: BloomFilter::with_num_bits(bits).hashes(HASHES),
            keys: 0,
            capacity: bits / if self.next_bytes > most_bytes { LEAST_BITS_PER_KEY } else { BITS_PER_KEY },
            unscanned: Some(KeyBytes::from_slice(&[scope.space])),
        });
        let (from, mut rest) = (contents.unscanned.clone().expect("only an unfinished filter scans"), None);
        backend.snapshot(Access::Scan).walk(&from, &[scope.space + 1], &mut |key, row| {
            if self.credit <= 0 {
                rest = Some(KeyBytes::from_slice(key));
                return Ok(Walk::Stop);
            }
            self.credit -= 1 + (row.len() / BYTES_PER_KEY) as isize;
            contents.add(scope, key, hasher);
            Ok(Walk::Next)
        })?;
        // A filter that starts over half full would soon be built again.
        if rest.is_none() && contents.keys > contents.capacity / 2 {
            self.next_bytes = contents.bits.num_bits() / 2;
        }
        (contents.unscanned, self.credit) = (rest, 0);
        self.discard_if_full();
        Ok(())
    }
}

impl KeyFilters {
    /// Whether the backend may have something of this that is not cached.
    #[inline]
    pub fn may_have(&self, sought: Sought<'_>) -> bool {
        let is_absent = || {
            let (scope, bytes) = sought.place()?;
            let contents = self.filters.iter().find(|filter| filter.scope == scope)?.contents.as_ref()?;
            Some(contents.unscanned.is_none() && !contents.bits.contains_hash(self.hasher.hash_one(bytes)))
        };
        self.filters.is_empty() || is_absent() != Some(true)
    }

    /// Takes note of a read of the backend that found nothing.
    pub fn note_absent(&mut self, sought: Sought<'_>, backend: &dyn Backend) -> Result<(), StateError> {
        let Some((scope, _)) = sought.place().filter(|_| self.limit > 0) else { return Ok(()) };
        let index = self.filters.iter().position(|filter| filter.scope == scope).unwrap_or_else(|| {
            self.filters.push(KeyFilter { scope, credit: 0, next_bytes: FIRST_BYTES, contents: None });
            self.filters.len() - 1
        });
        let (most_bytes, filter) = ((self.limit / self.filters.len()).max(8), &mut self.filters[index]);
        if filter.contents.as_ref().is_none_or(|contents| contents.unscanned.is_some()) {
            filter.credit += KEYS_PER_READ;
        }
        if filter.credit >= KEYS_PER_SCAN { filter.scan(backend, &self.hasher, most_bytes) } else { Ok(()) }
    }

    #[inline]
    pub fn note_evicted(&mut self, key: &[u8]) {
        for filter in self.filters.iter_mut().filter(|filter| key.first() == Some(&filter.scope.space)) {
            filter.contents.iter_mut().for_each(|contents| contents.add(filter.scope, key, &self.hasher));
            filter.discard_if_full();
        }
    }

    /// Sets the bytes that new filters may take. Those in use are kept unless they take twice that.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        if self.footprint() > 2 * limit {
            self.filters.clear();
        }
    }

    pub fn footprint(&self) -> usize {
        self.filters.iter().map(KeyFilter::bytes).sum()
    }
}
