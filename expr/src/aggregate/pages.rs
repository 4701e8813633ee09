//! A sorted run of entries that lies in an aggregate's state. Each entry is some bytes with a number of copies.
//!
//! Every update makes a new state. So the run is cut into pages, of which a change copies one and shares the rest.

use std::cmp::Ordering;
use std::sync::Arc;

use rillway_record::{DataError, Reader, Value, write_bytes, write_int};
use smallvec::SmallVec;

use crate::slots::{adjust, damaged};

const PAGE_BYTES: usize = 4 << 10;

pub type Entry<'a> = (&'a [u8], i64);

/// No page is empty.
#[derive(Default)]
pub struct Pages(SmallVec<[Arc<[u8]>; 1]>);

impl Pages {
    pub fn read(slot: &Value) -> Result<Self, DataError> {
        let page = |slot: &Value| match slot {
            Value::Bytes(page) if !page.is_empty() => Ok(page.clone()),
            _ => Err(damaged()),
        };
        match slot {
            Value::Null => Ok(Self::default()),
            Value::List(pages) => pages.iter().map(page).collect::<Result<_, _>>().map(Self),
            only => Ok(Self([page(only)?].into())),
        }
    }

    pub fn into_slot(mut self) -> Value {
        match self.0.len() {
            0 | 1 => self.0.pop().map_or(Value::Null, Value::Bytes),
            _ => Value::List(self.0.into_iter().map(Value::Bytes).collect()),
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|page| page.len()).sum()
    }

    pub fn entries(&self) -> impl Iterator<Item = Result<Entry<'_>, DataError>> {
        self.0.iter().flat_map(|page| entries_of(page))
    }

    pub fn last(&self) -> Result<Option<Entry<'_>>, DataError> {
        self.0.last().map_or(Ok(None), |page| entries_of(page).try_fold(None, |_, entry| entry.map(Some)))
    }

    /// Adds copies of an entry, or takes some away.
    pub fn change(&mut self, entry: &[u8], by: i64) -> Result<(), DataError> {
        let starts_before = |page: &Arc<[u8]>| Reader(page).bytes().is_ok_and(|first| first <= entry);
        let at = self.0.partition_point(starts_before).saturating_sub(1);
        let (smaller, copies, larger) = split(self.0.get(at).map_or(&[], |page| page), entry)?;
        let mut page = Vec::with_capacity(smaller.len() + entry.len() + larger.len() + 8);
        page.extend_from_slice(smaller);
        write_entry((entry, adjust(copies, by)?), &mut page);
        page.extend_from_slice(larger);
        let mut second = Reader(if page.len() > PAGE_BYTES { &page } else { &[] });
        while second.0.len() > page.len() / 2 {
            next(&mut second)?;
        }
        let (first, second) = page.split_at(page.len() - second.0.len());
        self.0.drain(at..self.0.len().min(at + 1));
        self.0.insert_many(at, [first, second].into_iter().filter(|half| !half.is_empty()).map(Arc::from));
        Ok(())
    }
}

/// An entry without copies is left out.
pub fn write_entry((entry, copies): Entry<'_>, page: &mut Vec<u8>) {
    if copies > 0 {
        write_bytes(entry, page);
        write_int(copies, page);
    }
}

/// The entries before `entry`, its copies, and the entries after it.
pub fn split<'a>(page: &'a [u8], entry: &[u8]) -> Result<(&'a [u8], i64, &'a [u8]), DataError> {
    let mut reader = Reader(page);
    loop {
        let (smaller, rest) = page.split_at(page.len() - reader.0.len());
        match next(&mut reader)?.map(|(known, copies)| (known.cmp(entry), copies)) {
            Some((Ordering::Less, _)) => {}
            Some((Ordering::Equal, copies)) => return Ok((smaller, copies, reader.0)),
            Some((Ordering::Greater, _)) | None => return Ok((smaller, 0, rest)),
        }
    }
}

pub fn entries_of(page: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, DataError>> {
    let mut reader = Reader(page);
    std::iter::from_fn(move || next(&mut reader).transpose())
}

#[inline(always)]
fn next<'a>(reader: &mut Reader<'a>) -> Result<Option<Entry<'a>>, DataError> {
    if reader.0.is_empty() {
        return Ok(None);
    }
    let entry = reader.bytes().map_err(|_| damaged())?;
    if let Ok(copies @ 1..) = reader.int() { Ok(Some((entry, copies))) } else { Err(damaged()) }
}
