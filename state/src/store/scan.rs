//! Reads ranges of keys, from the decoded rows and the backend together.

use rillway_record::FieldNames;
use rillway_record::key::KeyBytes;

use super::Store;
use crate::{Row, Space, StateError, after_prefix};

type Rows<R = Row> = Vec<(KeyBytes, R)>;

/// What a scan makes of each row: a decoded [`Row`], or nothing if only the keys matter.
trait Reading: Sized {
    fn of_cached(row: &Row) -> Self;
    fn of_stored(bytes: &[u8], wanted: &FieldNames) -> Result<Self, StateError>;
}

impl Reading for Row {
    fn of_cached(row: &Row) -> Self {
        row.clone()
    }

    fn of_stored(bytes: &[u8], wanted: &FieldNames) -> Result<Self, StateError> {
        Row::decode(bytes, wanted)
    }
}

impl Reading for () {
    fn of_cached(_: &Row) {}

    fn of_stored(_: &[u8], _: &FieldNames) -> Result<(), StateError> {
        Ok(())
    }
}

impl Store {
    /// The first `limit` rows from `from` up to but not including `to`, in key order.
    pub fn scan(&mut self, from: &[u8], to: &[u8], limit: usize) -> Result<Rows, StateError> {
        self.read_range(from, to, limit)
    }

    /// As [`Store::scan`], for the keys alone.
    pub fn scan_keys(&mut self, from: &[u8], to: &[u8], limit: usize) -> Result<Vec<(KeyBytes, ())>, StateError> {
        self.read_range(from, to, limit)
    }

    /// The key of some row in a space. Unlike a scan, it does not make the store keep that space in order.
    pub fn any_key(&self, space: Space) -> Result<Option<KeyBytes>, StateError> {
        let mut cached = self.entries.iter().filter(|(key, entry)| key[0] == space as u8 && entry.row.is_some());
        match cached.next() {
            Some((key, _)) => Ok(Some(key.clone())),
            None => Ok(self.backend.scan(&[space as u8], &[space as u8 + 1], 1)?.pop().map(|(key, _)| key)),
        }
    }

    fn read_range<R: Reading>(&mut self, from: &[u8], to: &[u8], limit: usize) -> Result<Rows<R>, StateError> {
        let mut found = Vec::new();
        if self.complete {
            self.scan_cached(from, to, limit, &mut found);
            return Ok(found);
        }
        let mut from = KeyBytes::from_slice(from);
        while from[..] < *to && found.len() < limit {
            // More than is wanted, since rows deleted here are still on the backend.
            let page_size = (limit - found.len()).saturating_mul(2).max(8).min(4 * self.page_rows());
            let page = self.backend.scan(&from, to, page_size)?;
            let page_end = match page.last() {
                Some((last, _)) if page.len() == page_size => last.iter().copied().chain([0]).collect(),
                _ => KeyBytes::from_slice(to),
            };
            let start = found.len();
            self.scan_cached(&from, &page_end, limit - start, &mut found);
            for (key, bytes) in page.into_iter().filter(|(key, _)| !self.entries.contains_key(&key[..])) {
                found.push((key, R::of_stored(&bytes, &self.wanted)?));
            }
            found[start..].sort_by(|a, b| a.0.cmp(&b.0));
            from = page_end;
        }
        found.truncate(limit);
        Ok(found)
    }

    /// As [`Store::scan`], among the keys that start with `prefix`. No Bloom filter spares a seek the disk, so the
    /// first call loads all those rows if they fit a page, and later calls leave the backend alone.
    pub fn scan_under(&mut self, prefix: &[u8], from: &[u8], to: &[u8], limit: usize) -> Result<Rows, StateError> {
        self.scan_loading(prefix, prefix, from, to, limit)
    }

    /// As [`Store::scan_under`], but it loads no row before `from`. That suits rows in time order, of
    /// which the old ones are many and seldom read.
    pub fn scan_tail(&mut self, prefix: &[u8], from: &[u8], to: &[u8], limit: usize) -> Result<Rows, StateError> {
        self.scan_loading(prefix, from, from, to, limit)
    }

    fn scan_loading(
        &mut self,
        prefix: &[u8],
        start: &[u8],
        from: &[u8],
        to: &[u8],
        limit: usize,
    ) -> Result<Rows, StateError> {
        // While the store shows an earlier savepoint, the cache may lack a row that was overwritten without being
        // loaded.
        if self.complete || self.applied < self.journal.len() || !self.load(prefix, start)? {
            return self.scan(from, to, limit);
        }
        let mut found = Vec::new();
        self.scan_cached(from, to, limit, &mut found);
        Ok(found)
    }

    /// Loads the rows under `prefix` from `start` on if they are few, and says whether all are now cached.
    fn load(&mut self, prefix: &[u8], start: &[u8]) -> Result<bool, StateError> {
        let known = self.complete_under.get(prefix);
        if known.is_some_and(|loaded| loaded.as_ref().is_none_or(|from| from[..] <= *start)) {
            return Ok(matches!(known, Some(Some(_))));
        }
        // One record far out of order must not cost those in order what is loaded for them.
        let has_tail = known.is_some();
        let rows = self.backend.scan(start, &after_prefix(prefix), self.page_rows() + 1)?;
        let are_few = rows.len() <= self.page_rows();
        for (key, bytes) in rows.iter().filter(|_| are_few) {
            if !self.entries.contains_key(&key[..]) {
                self.cache(key, Some(Row::decode(bytes, &self.wanted)?));
            }
        }
        if are_few || !has_tail {
            self.complete_under.insert(KeyBytes::from_slice(prefix), are_few.then(|| KeyBytes::from_slice(start)));
        }
        Ok(are_few)
    }

    fn scan_cached<R: Reading>(&mut self, from: &[u8], to: &[u8], limit: usize, found: &mut Rows<R>) {
        let keys = self.ordered.range(from, to, self.entries.keys());
        let live = keys.filter_map(|key| Some((key.clone(), R::of_cached(self.entries[&key[..]].row.as_ref()?))));
        found.extend(live.take(limit));
    }
}
