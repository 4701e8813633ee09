use std::sync::Arc;

use crate::{Headers, Offset, Partition, key_hash};

/// A record as the log holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RawRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: i64,
    pub headers: &'a Headers,
}

impl<'a> RawRecord<'a> {
    pub fn new(key: Option<&'a [u8]>, value: Option<&'a [u8]>, timestamp: i64) -> Self {
        Self { key, value, timestamp, headers: Headers::NONE }
    }

    /// What counts against [`MAX_RECORD_BYTES`](crate::MAX_RECORD_BYTES).
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.size()
    }
}

/// Which partition a record goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    To(Partition),
    /// This number modulo the topic's partition count.
    Hash(u32),
}

impl Route {
    /// As Java's producer routes a key. Records without one go by `spread`.
    pub fn by_key(key: Option<&[u8]>, spread: u32) -> Self {
        Self::Hash(key.map_or(spread, key_hash))
    }

    pub fn partition(self, partitions: u32) -> Partition {
        match self {
            Self::To(partition) => partition,
            Self::Hash(hash) => Partition(hash % partitions),
        }
    }
}

/// The keys and values of a [`RecordBuffer`], which objects that are decoded from it may point into.
pub type Page = Arc<Vec<u8>>;

/// Many raw records in one allocation, each with a label: its [`Offset`] when fetched, or its
/// topic and [`Route`] when it is to be sent.
#[derive(Debug, Clone)]
pub struct RecordBuffer<L = Offset> {
    data: Vec<u8>,
    /// Takes the place of `data` once that is [shared](RecordBuffer::share).
    page: Option<Page>,
    slots: Vec<Slot<L>>,
    header_bytes: usize,
}

#[derive(Debug, Clone)]
struct Slot<L> {
    label: L,
    start: usize,
    key_length: Option<u32>,
    value_length: Option<u32>,
    timestamp: i64,
    headers: Headers,
}

impl<L> Default for RecordBuffer<L> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<L> RecordBuffer<L> {
    pub fn with_capacity(records: usize, bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), page: None, slots: Vec::with_capacity(records), header_bytes: 0 }
    }

    #[inline]
    pub fn push(&mut self, label: L, record: RawRecord<'_>) {
        assert!(self.page.is_none(), "a shared buffer takes no more records");
        let start = self.data.len();
        let mut append = |bytes: &[u8]| {
            self.data.extend_from_slice(bytes);
            u32::try_from(bytes.len()).expect("a record is far below 4 GiB")
        };
        let (key_length, value_length) = (record.key.map(&mut append), record.value.map(&mut append));
        self.header_bytes += record.headers.size();
        self.slots.push(Slot {
            label,
            start,
            key_length,
            value_length,
            timestamp: record.timestamp,
            headers: record.headers.clone(),
        });
    }

    /// Makes its bytes a [`RecordBuffer::page`], without copying them. It then takes no more records.
    pub fn share(&mut self) {
        self.page.get_or_insert_with(|| std::mem::take(&mut self.data).into());
    }

    #[inline]
    pub fn page(&self) -> Option<&Page> {
        self.page.as_ref()
    }

    #[inline]
    fn data(&self) -> &[u8] {
        self.page.as_deref().unwrap_or(&self.data)
    }

    #[inline]
    pub fn label(&self, index: usize) -> &L {
        &self.slots[index].label
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> (&L, RawRecord<'_>) {
        let slot = &self.slots[index];
        let part = |start: usize, length: Option<u32>| length.map(|length| &self.data()[start..][..length as usize]);
        let key = part(slot.start, slot.key_length);
        let value = part(slot.start + key.map_or(0, <[u8]>::len), slot.value_length);
        (&slot.label, RawRecord { key, value, timestamp: slot.timestamp, headers: &slot.headers })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&L, RawRecord<'_>)> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The memory in use.
    pub fn footprint(&self) -> usize {
        self.data().len() + self.header_bytes + self.slots.len() * size_of::<Slot<L>>()
    }
}

/// Records on their way to the log, in order.
#[derive(Debug, Clone, Default)]
pub struct Outbox {
    topics: Vec<Arc<str>>,
    records: RecordBuffer<(u32, Route)>,
}

impl Outbox {
    #[inline]
    pub fn push(&mut self, topic: &Arc<str>, route: Route, record: RawRecord<'_>) {
        let known = self.topics.iter().rposition(|known| Arc::ptr_eq(known, topic) || known == topic);
        let index = known.unwrap_or_else(|| {
            self.topics.push(topic.clone());
            self.topics.len() - 1
        });
        self.records.push((index as u32, route), record);
    }

    /// Each topic that has records here, once.
    pub fn topics(&self) -> &[Arc<str>] {
        &self.topics
    }

    /// A record with its topic, as an index into [`Outbox::topics`].
    #[inline]
    pub fn get(&self, index: usize) -> (usize, Route, RawRecord<'_>) {
        let (&(topic, route), record) = self.records.get(index);
        (topic as usize, route, record)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, Route, RawRecord<'_>)> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn footprint(&self) -> usize {
        self.records.footprint()
    }
}
