//! Reads ranges of keys, from the decoded rows and the backend together.

use rillway_record::FieldNames;
use rillway_record::key::KeyBytes;

use super::{Sought, Store};
use crate::{Row, Space, StateError, StoredRows, after_prefix};

type Rows<R = Row> = Vec<(KeyBytes, R)>;

/// The range of a prefix in which all rows are cached. It has an end if the prefix has more than a page of rows.
pub(super) struct Loaded {
    from: KeyBytes,
    to: Option<Box<KeyBytes>>,
}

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
        let mut cached = self.entries.iter().filter(|(key, _, entry)| key[0] == space as u8 && entry.row.is_some());
        match cached.next() {
            Some((key, ..)) => Ok(Some(key.clone())),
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
            let page = self.stored(&from, to, page_size)?;
            let page_end = match page.last() {
                Some((last, _)) if page.len() == page_size => last.iter().copied().chain([0]).collect(),
                _ => KeyBytes::from_slice(to),
            };
            let start = found.len();
            self.scan_cached(&from, &page_end, limit - start, &mut found);
            for (key, bytes) in page.into_iter().filter(|(key, _)| !self.entries.contains(key)) {
                found.push((key, R::of_stored(&bytes, &self.wanted)?));
            }
            found[start..].sort_by(|a, b| a.0.cmp(&b.0));
            from = page_end;
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The backend's first `limit` rows in a range. Rows that are cached may be left out, but then all are.
    fn stored(&mut self, from: &[u8], to: &[u8], limit: usize) -> Result<StoredRows, StateError> {
        if let Some((_, mut rows)) = self.scanned_ahead.pop_front_if(|(it, _)| *it.start == *from && *it.end == *to) {
            rows.truncate(limit);
            return Ok(rows);
        }
        if !self.filters.may_have(Sought::Range(from, to)) {
            return Ok(Vec::new());
        }
        let rows = self.backend.scan(from, to, limit)?;
        if rows.is_empty() {
            self.filters.note_absent(Sought::Range(from, to), &*self.backend)?;
        }
        Ok(rows)
    }

    /// As [`Store::scan`], among the keys that start with `prefix`. A seek on disk is dear, so the first call loads a
    /// page of those rows, and later calls leave the backend alone as far as that page reaches.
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
        if self.complete || self.applied < self.journal.len() {
            return self.scan(from, to, limit);
        }
        let known = self.complete_under.get(prefix);
        if known.is_none_or(|loaded| loaded.from[..] > *start && loaded.to.is_none()) {
            self.load(prefix, start, known.is_some())?;
        }
        let (mut found, loaded) = (Vec::new(), &self.complete_under[prefix]);
        match loaded.to.as_deref().filter(|end| end[..] < *to).cloned() {
            _ if loaded.from[..] > *from => return self.scan(from, to, limit),
            None => self.scan_cached(from, to, limit, &mut found),
            Some(end) => {
                self.scan_cached(from, &end, limit, &mut found);
                found.extend(self.scan(from.max(&end), to, limit - found.len())?);
            }
        }
        Ok(found)
    }

    /// As [`Store::scan_tail`], but it loads all that it passes. That suits a queue, whose head is read again and again:
    /// the backend's tombstones there are then stepped over once.
    pub fn scan_queue(&mut self, prefix: &[u8], from: &[u8], to: &[u8], limit: usize) -> Result<Rows, StateError> {
        if self.complete || self.applied < self.journal.len() {
            return self.scan(from, to, limit);
        }
        let has_start = |it: &Loaded| it.from[..] <= *from && it.to.as_ref().is_none_or(|end| *from <= end[..]);
        if !self.complete_under.get(prefix).is_some_and(has_start) {
            self.load(prefix, from, false)?;
        }
        let (mut found, mut next) = (Vec::new(), KeyBytes::from_slice(from));
        loop {
            let Loaded { from: start, to: end } = &self.complete_under[prefix];
            let (start, end) = (start.clone(), end.as_deref().filter(|end| end[..] < *to).cloned());
            self.scan_cached(&next, end.as_deref().unwrap_or(to), limit - found.len(), &mut found);
            let Some(end) = end.filter(|_| found.len() < limit) else { return Ok(found) };
            self.load(prefix, &end, false)?;
            self.complete_under.get_mut(prefix).expect("it was just loaded").from = start;
            next = end;
        }
    }

    /// Loads a page of the rows under `prefix`, from `start` on. `has_tail` says that all later ones are cached.
    fn load(&mut self, prefix: &[u8], start: &[u8], has_tail: bool) -> Result<(), StateError> {
        let page = self.page_rows();
        let mut rows = self.stored(start, &after_prefix(prefix), page + 1)?;
        let to = rows.drain(page.min(rows.len())..).next().map(|(key, _)| Box::new(key));
        // One record far out of order must not cost those in order what is loaded for them.
        if to.is_some() && has_tail {
            return Ok(());
        }
        for (key, bytes) in rows {
            if let Err(hash) = self.entries.find(&key) {
                self.cache(hash, &key, Some(Row::decode(&bytes, &self.wanted)?));
            }
        }
        self.complete_under.insert(KeyBytes::from_slice(prefix), Loaded { from: KeyBytes::from_slice(start), to });
        Ok(())
    }

    fn scan_cached<R: Reading>(&mut self, from: &[u8], to: &[u8], limit: usize, found: &mut Rows<R>) {
        let with_rows = self.entries.iter().filter(|(.., entry)| entry.row.is_some()).map(|(key, at, _)| (key, at));
        let keys = self.ordered.range(from, to, with_rows);
        let live = keys.filter_map(|(key, at)| Some((key.clone(), R::of_cached(self.entries[*at].row.as_ref()?))));
        found.extend(live.take(limit));
    }
}
