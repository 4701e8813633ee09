//! Reads the rows that a batch will need from the backend together, which costs less than one by one.

use std::sync::Arc;

use rillway_record::key::KeyBytes;

use super::{Sought, Store};
use crate::{KeyRange, Row, StateError};

/// The value of `recent_misses` at about eight misses a batch. With fewer, reading ahead costs more than it saves.
const MANY_MISSES: usize = 64;

impl Store {
    /// Whether [`Store::read_ahead`] is likely to pay.
    #[inline]
    pub fn misses_often(&self) -> bool {
        self.recent_misses >= MANY_MISSES
    }

    /// Loads these keys' rows into the cache. It changes no answer of a later read.
    #[inline]
    pub fn read_ahead(&mut self, keys: impl Iterator<Item = KeyBytes>) -> Result<(), StateError> {
        if self.complete {
            return Ok(());
        }
        let is_missing = |key: &KeyBytes| !self.entries.contains(key) && self.filters.may_have(Sought::Key(key));
        let missing: Vec<_> = keys.filter(is_missing).collect();
        if missing.is_empty() { Ok(()) } else { self.load_rows(missing) }
    }

    fn load_rows(&mut self, mut missing: Vec<KeyBytes>) -> Result<(), StateError> {
        missing.sort_unstable();
        missing.dedup();
        self.recent_misses += missing.len();
        Arc::clone(&self.backend).get_many(&missing, &mut |key, bytes| {
            let row = bytes.map(|bytes| Row::decode(bytes, &self.wanted)).transpose()?;
            if row.is_none() {
                self.filters.note_absent(Sought::Key(key), &*self.backend)?;
            }
            if let Err(hash) = self.entries.find(key) {
                self.cache(hash, key, row);
            }
            Ok(())
        })
    }

    /// Fetches up to `limit` rows of the ranges that will be scanned next, in this order. It changes no answer either.
    pub fn scan_ahead(&mut self, ranges: impl Iterator<Item = KeyRange>, limit: usize) -> Result<(), StateError> {
        if !self.complete {
            let ranges = Vec::from_iter(ranges);
            let found = self.backend.scan_many(&ranges, limit)?;
            self.scanned_ahead = ranges.into_iter().zip(found).collect();
        }
        Ok(())
    }
}
