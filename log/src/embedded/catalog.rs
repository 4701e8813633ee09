//! The embedded log's metadata: topics, the bounds of their partitions, and open transactions.
//!
//! It is all in memory, behind one lock. Each change is written to disk before it is applied here.

use std::collections::{BTreeMap, HashMap};

use rillway_record::{Offset, Partition, TopicPartition, time};
use rocksdb::WriteBatch;

use super::disk::Disk;
use super::format::{PartitionId, StoredBounds, StoredTopic, Table, seal, unseal};
use crate::{Cleanup, LogError, TopicSettings, TopicSpec, Waker, rules};

/// More than a process can use.
const SERIALS_PER_MILLISECOND: u64 = 10_000;

#[derive(Default)]
pub struct Catalog {
    pub topics: BTreeMap<String, StoredTopic>,
    pub partition_logs: BTreeMap<PartitionId, PartitionLog>,
    /// The live producer of each transactional id. None outlives the process, so none is stored.
    pub writers: HashMap<String, Writer>,
    /// The wakers of consumers that have news. They are called once the catalog is unlocked.
    pub to_wake: Vec<Waker>,
    last_serial: u64,
}

#[derive(Default)]
pub struct PartitionLog {
    pub start: Offset,
    pub end: Offset,
    /// The first offset of each open transaction, by its writer's serial number.
    pub open: BTreeMap<u64, Offset>,
    /// The wakers of the consumers that read this partition, by their serial numbers.
    pub readers: BTreeMap<u64, Waker>,
}

pub struct Writer {
    pub serial: u64,
    /// The chunks of the producer's open transaction, each named by its partition and end offset.
    pub chunks: Vec<(PartitionId, Offset)>,
}

impl PartitionLog {
    /// Kafka's last stable offset: no record below it is in an open transaction.
    pub fn stable_end(&self) -> Offset {
        self.open.values().copied().min().unwrap_or(self.end).max(self.start)
    }
}

impl Catalog {
    /// Reads the catalog from disk, and aborts the transactions that the last process left open.
    pub fn load(disk: &Disk) -> Result<Self, LogError> {
        // Deleted topics leave no trace, so only the clock keeps their ids from being given out again.
        let mut catalog = Self { last_serial: time::now() as u64 * SERIALS_PER_MILLISECOND, ..Self::default() };
        disk.scan(Table::Topics, |key, value| {
            let topic: StoredTopic = unseal(value)?;
            for id in topic.partition_logs() {
                let bounds = disk.get(&id.key(Table::Bounds, &[]))?.map(|bytes| unseal(&bytes)).transpose()?;
                let StoredBounds { start, end } = bounds.unwrap_or_default();
                catalog.partition_logs.insert(id, PartitionLog { start, end, ..PartitionLog::default() });
            }
            catalog.last_serial = catalog.last_serial.max(topic.id);
            catalog.topics.insert(String::from_utf8_lossy(&key[1..]).into(), topic);
            Ok(())
        })?;
        let mut batch = WriteBatch::default();
        disk.scan(Table::Uncommitted, |key, _| {
            batch.delete(Table::Chunks.key(&key[1..]));
            batch.delete(key);
            Ok(())
        })?;
        disk.write(batch)?;
        Ok(catalog)
    }

    /// A number that no topic, producer or consumer has.
    pub fn serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn topic(&self, name: &str) -> Result<&StoredTopic, LogError> {
        self.topics.get(name).ok_or_else(|| LogError::UnknownTopic(name.into()))
    }

    pub fn partition_log(&self, place: &TopicPartition) -> Result<(PartitionId, &PartitionLog), LogError> {
        let id = PartitionId { topic: self.topic(&place.topic)?.id, partition: place.partition };
        Ok((id, self.partition_logs.get(&id).ok_or_else(|| rules::no_such_partition(place))?))
    }

    pub fn create_topic(&mut self, disk: &Disk, spec: &TopicSpec) -> Result<(), LogError> {
        let given = &spec.settings;
        let settings = TopicSettings {
            cleanup: given.cleanup.or(Some(Cleanup::Delete)),
            retention_ms: given.retention_ms.or(Some(-1)),
            retention_bytes: given.retention_bytes.or(Some(-1)),
            replication: Some(1),
            other: given.other.clone(),
        };
        let topic = StoredTopic { id: self.serial(), partitions: spec.partitions, settings, closed: false };
        self.put_topic(disk, &spec.name, topic)
    }

    pub fn put_topic(&mut self, disk: &Disk, name: &str, topic: StoredTopic) -> Result<(), LogError> {
        let mut batch = WriteBatch::default();
        batch.put(Table::Topics.key(name.as_bytes()), seal(&topic)?);
        disk.write(batch)?;
        for id in topic.partition_logs() {
            self.to_wake.extend(self.partition_logs.entry(id).or_default().readers.values().cloned());
        }
        self.topics.insert(name.into(), topic);
        Ok(())
    }

    pub fn delete_topic(&mut self, disk: &Disk, name: &str) -> Result<(), LogError> {
        let Some(topic) = self.topics.get(name) else { return Ok(()) };
        let mut batch = WriteBatch::default();
        batch.delete(Table::Topics.key(name.as_bytes()));
        for table in Table::BY_TOPIC {
            batch.delete_range(table.key(&topic.id.to_be_bytes()), table.key(&(topic.id + 1).to_be_bytes()));
        }
        disk.write(batch)?;
        for partition_log in topic.partition_logs().filter_map(|id| self.partition_logs.remove(&id)) {
            self.to_wake.extend(partition_log.readers.into_values());
        }
        self.topics.remove(name);
        Ok(())
    }

    /// Moves a partition's start forward. A chunk that straddles it stays, and readers skip its head.
    pub fn trim(&mut self, disk: &Disk, id: PartitionId, start: Offset) -> Result<(), LogError> {
        let Some(partition_log) = self.partition_logs.get_mut(&id).filter(|partition_log| partition_log.start < start)
        else {
            return Ok(());
        };
        let mut batch = WriteBatch::default();
        batch.delete_range(id.chunk_key(Table::Chunks, partition_log.start), id.chunk_key(Table::Chunks, start.next()));
        batch.put(id.key(Table::Bounds, &[]), seal(&StoredBounds { start, end: partition_log.end })?);
        disk.write(batch)?;
        partition_log.start = start;
        self.to_wake.extend(partition_log.readers.values().cloned());
        Ok(())
    }

    /// Aborts the id's open transaction, and disowns its producer.
    pub fn fence(&mut self, disk: &Disk, transactional_id: &str) -> Result<(), LogError> {
        let mut batch = WriteBatch::default();
        for (partition_log, end) in self.writers.get(transactional_id).iter().flat_map(|writer| &writer.chunks) {
            batch.delete(partition_log.chunk_key(Table::Chunks, *end));
        }
        self.end_transaction(disk, transactional_id, batch)?;
        self.writers.remove(transactional_id);
        Ok(())
    }

    /// Ends a transaction in one write with `batch`. Readers then see those of its chunks that `batch` does not delete.
    pub fn end_transaction(
        &mut self,
        disk: &Disk,
        transactional_id: &str,
        mut batch: WriteBatch,
    ) -> Result<(), LogError> {
        let Some(writer) = self.writers.get_mut(transactional_id) else { return Ok(()) };
        for (partition_log, end) in &writer.chunks {
            batch.delete(partition_log.chunk_key(Table::Uncommitted, *end));
        }
        disk.write(batch)?;
        for (id, _) in writer.chunks.drain(..) {
            if let Some(partition_log) = self.partition_logs.get_mut(&id)
                && partition_log.open.remove(&writer.serial).is_some()
            {
                self.to_wake.extend(partition_log.readers.values().cloned());
            }
        }
        Ok(())
    }
}

impl StoredTopic {
    pub fn partition_logs(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let topic = self.id;
        (0..self.partitions).map(move |partition| PartitionId { topic, partition: Partition(partition) })
    }

    pub fn compacts(&self) -> bool {
        matches!(self.settings.cleanup, Some(Cleanup::Compact | Cleanup::CompactAndDelete))
    }

    pub fn deletes(&self) -> bool {
        self.settings.cleanup != Some(Cleanup::Compact)
    }
}
