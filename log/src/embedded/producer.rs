use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{MAX_RECORD_BYTES, Offset, Outbox, Partition, RawRecord, TopicPartition, time};
use rocksdb::WriteBatch;

use super::Shared;
use super::catalog::{Catalog, Writer};
use super::chunk::ChunkWriter;
use super::disk::Disk;
use super::format::{StoredBounds, StoredOffset, Table, seal};
use crate::{Committed, LogError, Producer, Transaction, rules};

/// A producer that writes each send straight to disk. As in Kafka, a transaction's records take their offsets at once,
/// and hold readers back until it ends.
pub struct EmbeddedProducer {
    shared: Arc<Shared>,
    serial: u64,
    transaction: Option<Transaction>,
    written: BTreeMap<TopicPartition, Offset>,
}

/// What a record's encoding needs to know of its topic.
struct Destination {
    id: u64,
    partitions: u32,
    compacts: bool,
}

/// The records of one send for one partition: each chunk's span, and its bytes.
struct PartitionBatch {
    place: TopicPartition,
    topic_id: u64,
    chunks: Vec<(i64, Vec<u8>)>,
}

impl EmbeddedProducer {
    pub fn new(shared: Arc<Shared>, transaction: Option<Transaction>) -> Result<Self, LogError> {
        let serial = shared.change(|catalog, disk| {
            let serial = catalog.serial();
            if let Some(Transaction { id, .. }) = &transaction {
                catalog.fence(disk, id)?;
                catalog.writers.insert(id.clone(), Writer { serial, chunks: Vec::new() });
            }
            Ok::<_, LogError>(serial)
        })?;
        Ok(Self { shared, serial, transaction, written: BTreeMap::new() })
    }

    fn check_not_fenced(&self, catalog: &Catalog) -> Result<(), LogError> {
        match &self.transaction {
            Some(Transaction { id, .. })
                if catalog.writers.get(id).is_none_or(|writer| writer.serial != self.serial) =>
            {
                Err(LogError::Fenced(format!("transactional id `{id}` was taken over")))
            }
            _ => Ok(()),
        }
    }

    /// Encodes records into chunks. It does so outside the lock, so that producers on several threads overlap.
    fn pack(&self, records: &Outbox) -> Result<Vec<PartitionBatch>, LogError> {
        let catalog = self.shared.catalog.lock();
        let destination = |name: &Arc<str>| {
            let topic = catalog.topic(name)?;
            Ok(Destination { id: topic.id, partitions: topic.partitions, compacts: topic.compacts() })
        };
        let destinations = records.topics().iter().map(destination).collect::<Result<Vec<_>, LogError>>()?;
        drop(catalog);
        let now = time::now();
        let mut partition_logs = BTreeMap::<(usize, Partition), Vec<ChunkWriter>>::new();
        for (topic, route, record) in records.iter() {
            check_record(&records.topics()[topic], &destinations[topic], &record)?;
            let chunks = partition_logs.entry((topic, route.partition(destinations[topic].partitions))).or_default();
            if chunks.last().is_none_or(ChunkWriter::is_full) {
                chunks.push(ChunkWriter::new(now));
            }
            chunks.last_mut().expect("one was just added").push(record);
        }
        let batches = partition_logs.into_iter().map(|((topic, partition), chunks)| PartitionBatch {
            place: TopicPartition::new(records.topics()[topic].clone(), partition),
            topic_id: destinations[topic].id,
            chunks: chunks.iter().map(|chunk| (chunk.summary.span, chunk.finish())).collect(),
        });
        Ok(batches.collect())
    }

    /// Writes the batches in one step, and gives the end offset of each.
    fn append(&self, catalog: &mut Catalog, disk: &Disk, batches: &[PartitionBatch]) -> Result<Vec<Offset>, LogError> {
        self.check_not_fenced(catalog)?;
        let mut batch = WriteBatch::default();
        let (mut chunk_ends, mut partition_ends) = (Vec::new(), Vec::new());
        for PartitionBatch { place, topic_id, chunks } in batches {
            let (id, partition_log) = catalog.partition_log(place)?;
            if id.topic != *topic_id {
                return Err(LogError::UnknownTopic(place.topic.to_string()));
            }
            if catalog.topic(&place.topic)?.closed {
                return Err(LogError::Refused(format!("cannot write to topic `{}`: its input has ended", place.topic)));
            }
            let mut end = partition_log.end;
            for (span, bytes) in chunks {
                end.0 += span;
                batch.put(id.chunk_key(Table::Chunks, end), bytes);
                if self.transaction.is_some() {
                    batch.put(id.chunk_key(Table::Uncommitted, end), []);
                    chunk_ends.push((id, end));
                }
            }
            batch.put(id.key(Table::Bounds, &[]), seal(&StoredBounds { start: partition_log.start, end })?);
            partition_ends.push((id, end));
        }
        disk.write(batch)?;
        for (id, end) in &partition_ends {
            let partition_log = catalog.partition_logs.get_mut(id).expect("it was found under this lock");
            match self.transaction {
                Some(_) => _ = partition_log.open.entry(self.serial).or_insert(partition_log.end),
                None => catalog.to_wake.extend(partition_log.readers.values().cloned()),
            }
            partition_log.end = *end;
        }
        if let Some(writer) = self.transaction.as_ref().and_then(|own| catalog.writers.get_mut(&own.id)) {
            writer.chunks.append(&mut chunk_ends);
        }
        Ok(partition_ends.into_iter().map(|(_, end)| end).collect())
    }
}

fn check_record(topic: &str, destination: &Destination, record: &RawRecord<'_>) -> Result<(), LogError> {
    let why = if record.size() > MAX_RECORD_BYTES {
        format!("the limit is {MAX_RECORD_BYTES}")
    } else if destination.compacts && record.key.is_none() {
        "a compacted topic needs a key".into()
    } else {
        return Ok(());
    };
    Err(LogError::Refused(format!("cannot write a record of {} bytes to topic `{topic}`: {why}", record.size())))
}

impl Producer for EmbeddedProducer {
    fn send(&mut self, records: &Outbox) -> Result<(), LogError> {
        if records.is_empty() {
            return Ok(());
        }
        let batches = self.pack(records)?;
        let ends = self.shared.change(|catalog, disk| self.append(catalog, disk, &batches))?;
        self.written.extend(batches.into_iter().map(|partition_batch| partition_batch.place).zip(ends));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), LogError> {
        Ok(())
    }

    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        let transaction = self.transaction.as_ref().ok_or_else(rules::not_transactional)?;
        rules::check_commit(offsets)?;
        self.shared.change(|catalog, disk| {
            self.check_not_fenced(catalog)?;
            let mut batch = WriteBatch::default();
            for (place, Committed { offset, metadata }) in offsets {
                let key = catalog.partition_log(place)?.0.key(Table::Offsets, transaction.group.as_bytes());
                batch.put(key, seal(&StoredOffset { offset: *offset, metadata: metadata.clone() })?);
            }
            catalog.end_transaction(disk, &transaction.id, batch)
        })
    }

    fn written(&self, place: &TopicPartition) -> Option<Offset> {
        self.written.get(place).copied()
    }
}

impl Drop for EmbeddedProducer {
    fn drop(&mut self) {
        let Some(Transaction { id, .. }) = &self.transaction else { return };
        self.shared.change(|catalog, disk| {
            if self.check_not_fenced(catalog).is_ok()
                && let Err(error) = catalog.fence(disk, id)
            {
                tracing::warn!("the transaction of `{id}` stays open until it is fenced: {error}");
            }
        });
    }
}
