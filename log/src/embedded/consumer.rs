use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{Offset, RecordBuffer, TopicPartition};

use super::Shared;
use super::disk::Chunks;
use super::format::PartitionId;
use crate::rules::{self, FETCH_BYTES};
use crate::{Consumer, Fetched, LogError, Waker};

pub struct EmbeddedConsumer {
    shared: Arc<Shared>,
    serial: u64,
    waker: Waker,
    cursors: BTreeMap<TopicPartition, Cursor>,
}

#[derive(Default)]
struct Cursor {
    /// The partition's id. The first fetch looks it up: as in Kafka, that is where a missing topic shows.
    partition_log: Option<PartitionId>,
    position: Offset,
    /// What a fetch left of its last chunk, and how much of that has been handed out since.
    rest: RecordBuffer,
    used: usize,
}

impl EmbeddedConsumer {
    pub fn new(shared: Arc<Shared>, waker: Waker) -> Self {
        let serial = shared.catalog.lock().serial();
        Self { shared, serial, waker, cursors: BTreeMap::new() }
    }

    fn stop_waking(&self, cursor: &Cursor) {
        let mut catalog = self.shared.catalog.lock();
        if let Some(partition_log) = cursor.partition_log.and_then(|id| catalog.partition_logs.get_mut(&id)) {
            partition_log.readers.remove(&self.serial);
        }
    }
}

impl Cursor {
    fn has_rest(&self) -> bool {
        self.used < self.rest.len()
    }

    fn read(
        &mut self,
        mut chunks: Chunks<'_>,
        stable_end: Offset,
        max_records: usize,
    ) -> Result<RecordBuffer, LogError> {
        let has_room = |records: &RecordBuffer| records.len() < max_records && records.footprint() < FETCH_BYTES;
        let mut records = RecordBuffer::default();
        while self.has_rest() && has_room(&records) {
            let (offset, record) = self.rest.get(self.used);
            records.push(*offset, record);
            (self.position, self.used) = (offset.next(), self.used + 1);
        }
        if self.has_rest() {
            return Ok(records);
        }
        (self.rest, self.used) = Default::default();
        while has_room(&records) {
            let Some(chunk) = chunks.next_oldest()? else {
                self.position = self.position.max(stable_end);
                break;
            };
            chunk.visit(|offset, record| {
                if offset >= self.position && has_room(&records) {
                    records.push(offset, record);
                    self.position = offset.next();
                } else if offset >= self.position {
                    self.rest.push(offset, record);
                }
            })?;
        }
        Ok(records)
    }
}

impl Consumer for EmbeddedConsumer {
    fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError> {
        self.unassign(place)?;
        rules::check_offset(place, from)?;
        self.cursors.insert(place.clone(), Cursor { position: from, ..Cursor::default() });
        // A caller may wait to be woken before its first fetch.
        (self.waker)();
        Ok(())
    }

    fn unassign(&mut self, place: &TopicPartition) -> Result<(), LogError> {
        if let Some(cursor) = self.cursors.remove(place) {
            self.stop_waking(&cursor);
        }
        Ok(())
    }

    fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError> {
        let cursor = self.cursors.get_mut(place).ok_or_else(|| rules::not_assigned(place))?;
        let mut catalog = self.shared.catalog.lock();
        let (id, _) = catalog.partition_log(place)?;
        let topic_closed = catalog.topic(&place.topic)?.closed;
        let partition_log = catalog.partition_logs.get_mut(&id).expect("it was found under this lock");
        if *cursor.partition_log.get_or_insert(id) != id
            || !(partition_log.start..=partition_log.end).contains(&cursor.position)
        {
            return Err(LogError::OutOfRange { place: place.clone(), offset: cursor.position });
        }
        partition_log.readers.entry(self.serial).or_insert_with(|| self.waker.clone());
        let (end, stable_end) = (partition_log.end, partition_log.stable_end());
        // The iterator is made under the lock, so it sees everything that the bounds promise.
        let chunks = (cursor.position < stable_end).then(|| self.shared.disk.chunks(id, cursor.position, stable_end));
        drop(catalog);
        let before = cursor.position;
        let records = chunks.map(|chunks| cursor.read(chunks, stable_end, max_records)).transpose();
        // What was read before a failure is not handed out, so it must not count as read.
        let records = records
            .inspect_err(|_| *cursor = Cursor { partition_log: Some(id), position: before, ..Cursor::default() });
        let (records, position) = (records?.unwrap_or_default(), cursor.position);
        Ok(Fetched {
            records,
            position,
            end: Some(end),
            at_end: position >= stable_end,
            closed: topic_closed && position == end,
        })
    }

    fn trouble(&mut self) -> Option<String> {
        None
    }
}

impl Drop for EmbeddedConsumer {
    fn drop(&mut self) {
        self.cursors.values().for_each(|cursor| self.stop_waking(cursor));
    }
}
