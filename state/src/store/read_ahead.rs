//! Reads the rows that a batch will need from the backend together, which costs less than one by one.

use std::sync::Arc;

use rillway_record::key::KeyBytes;

use super::Store;
use crate::{Row, StateError};

/// The value of `recent_misses` at about eight misses a batch. With fewer, reading ahead costs more than it saves.
const MANY_MISSES: usize = 64;

impl Store {
    /// Whether [`Store::read_ahead`] is likely to pay.
    #[inline]
    pub fn misses_often(&self) -> bool {
        self.recent_misses >= MANY_MISSES
    }

    /// Loads these keys' rows into the cache. It changes no answer of a later read.
    pub fn read_ahead(&mut self, keys: impl Iterator<Item = KeyBytes>) -> Result<(), StateError> {
        if self.complete {
            return Ok(());
        }
        let mut missing: Vec<_> = keys.filter(|key| !self.entries.contains_key(&key[..])).collect();
        missing.sort_unstable();
        missing.dedup();
        self.recent_misses += missing.len();
        Arc::clone(&self.backend).get_many(&missing, &mut |key, bytes| {
            let row = bytes.map(|bytes| Row::decode(bytes, &self.wanted)).transpose()?;
            self.cache(key, row);
            Ok(())
        })
    }
}
