//! A log for one process, on RocksDB, which behaves as Kafka does.
//!
//! Records are stored in `chunk`s, under their partition and end offset. A transaction's chunks are written at once and
//! flagged as uncommitted. Consumers stop before the first of those, a commit removes the flags, and an abort deletes
//! the chunks. The `catalog` keeps the metadata, and the `cleaner` does retention and compaction.

mod catalog;
mod chunk;
mod cleaner;
mod consumer;
mod disk;
mod format;
mod producer;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rillway_record::{Offset, TopicPartition};
use rocksdb::WriteBatch;

use self::catalog::Catalog;
use self::cleaner::Cleaner;
use self::consumer::EmbeddedConsumer;
use self::disk::Disk;
use self::format::{PartitionId, StoredOffset, StoredTopic, Table, unseal};
use self::producer::EmbeddedProducer;
use crate::single_use::SingleUse;
use crate::{
    Bounds, Committed, Consumer, ConsumerOptions, Created, Log, LogError, Producer, ProducerOptions, TopicSettings,
    TopicShape, TopicSpec, rules,
};

/// The embedded log. Clones share it. Its folder is free again when they, and all their producers and consumers, are
/// dropped.
#[derive(Clone)]
pub struct EmbeddedLog(Arc<Shared>);

struct Shared {
    disk: Disk,
    /// Locked during writes, so that offsets are written in order.
    catalog: Mutex<Catalog>,
    cleaner: Mutex<Cleaner>,
}

impl Shared {
    /// Changes the catalog, and then wakes the consumers that the change concerns.
    fn change<T>(&self, change: impl FnOnce(&mut Catalog, &Disk) -> T) -> T {
        let mut catalog = self.catalog.lock();
        let outcome = change(&mut catalog, &self.disk);
        let to_wake = std::mem::take(&mut catalog.to_wake);
        drop(catalog);
        to_wake.iter().for_each(|wake| wake());
        outcome
    }
}

impl EmbeddedLog {
    /// Opens the log in a folder, creating both if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, LogError> {
        let disk = Disk::open(folder.as_ref())?;
        let catalog = Mutex::new(Catalog::load(&disk)?);
        Ok(Self(Arc::new(Shared { disk, catalog, cleaner: Mutex::default() })))
    }

    /// Says that the topic will never get another record: sending to it fails, and consumers
    /// report [`Fetched::closed`](crate::Fetched::closed) at its end.
    pub fn close_topic(&self, topic: &str) -> Result<(), LogError> {
        self.0.change(|catalog, disk| {
            let closed = StoredTopic { closed: true, ..catalog.topic(topic)?.clone() };
            catalog.put_topic(disk, topic, closed)
        })
    }

    /// Applies retention and compaction as of `now`, in epoch milliseconds. Nothing else does.
    /// It reads every compacted partition that has changed, while producers and consumers go on.
    pub fn clean(&self, now: i64) -> Result<(), LogError> {
        self.0.cleaner.lock().clean(&self.0, now)
    }
}

impl Log for EmbeddedLog {
    fn topics(&self) -> Result<BTreeMap<String, u32>, LogError> {
        Ok(self.0.catalog.lock().topics.iter().map(|(name, topic)| (name.clone(), topic.partitions)).collect())
    }

    fn create_topic(&self, spec: &TopicSpec) -> Result<Created, LogError> {
        rules::check_spec(spec)?;
        self.0.change(|catalog, disk| {
            if catalog.topics.contains_key(&spec.name) {
                return Ok(Created::AlreadyThere);
            }
            catalog.create_topic(disk, spec).map(|()| Created::New)
        })
    }

    fn topic_shape(&self, topic: &str) -> Result<TopicShape, LogError> {
        self.0.catalog.lock().topic(topic).map(|known| TopicShape { partitions: known.partitions, id: known.id.into() })
    }

    fn topic_settings(&self, topic: &str) -> Result<TopicSettings, LogError> {
        Ok(self.0.catalog.lock().topic(topic)?.settings.clone())
    }

    fn delete_topic(&self, topic: &str) -> Result<(), LogError> {
        self.0.change(|catalog, disk| catalog.delete_topic(disk, topic))
    }

    fn bounds(&self, places: &[TopicPartition]) -> Result<Vec<Bounds>, LogError> {
        let catalog = self.0.catalog.lock();
        let bounds = |place| {
            catalog
                .partition_log(place)
                .map(|(_, partition_log)| Bounds { start: partition_log.start, end: partition_log.end })
        };
        places.iter().map(bounds).collect()
    }

    fn offset_at(&self, place: &TopicPartition, timestamp: i64) -> Result<Offset, LogError> {
        let catalog = self.0.catalog.lock();
        let (id, partition_log) = catalog.partition_log(place)?;
        let (start, end, mut chunks) =
            (partition_log.start, partition_log.end, self.0.disk.chunks(id, partition_log.start, partition_log.end));
        drop(catalog);
        while let Some(chunk) = chunks.next_oldest()? {
            if chunk.summary.newest_timestamp >= timestamp
                && let Some((offset, _)) = chunk.read(start)?.iter().find(|(_, record)| record.timestamp >= timestamp)
            {
                return Ok(*offset);
            }
        }
        Ok(end)
    }

    fn delete_before(&self, offsets: &[(TopicPartition, Offset)]) -> Result<(), LogError> {
        self.0.change(|catalog, disk| {
            offsets.iter().try_for_each(|(place, offset)| {
                let (id, partition_log) = catalog.partition_log(place)?;
                if !catalog.topic(&place.topic)?.deletes() {
                    return Err(LogError::Refused(format!("cannot trim {place}: its cleanup is compaction alone")));
                }
                if !(Offset(0)..=partition_log.end).contains(offset) {
                    return Err(LogError::OutOfRange { place: place.clone(), offset: *offset });
                }
                catalog.trim(disk, id, *offset)
            })
        })
    }

    fn committed(&self, group: &str, places: &[TopicPartition]) -> Result<Vec<Option<Committed>>, LogError> {
        let catalog = self.0.catalog.lock();
        let committed = |place| {
            let Ok((id, _)) = catalog.partition_log(place) else { return Ok(None) };
            let Some(bytes) = self.0.disk.get(&id.key(Table::Offsets, group.as_bytes()))? else { return Ok(None) };
            unseal(&bytes).map(|StoredOffset { offset, metadata }| Some(Committed { offset, metadata }))
        };
        places.iter().map(committed).collect()
    }

    fn delete_group(&self, group: &str) -> Result<(), LogError> {
        self.0.change(|_, disk| {
            let mut batch = WriteBatch::default();
            disk.scan(Table::Offsets, |key, _| {
                if key.get(PartitionId::KEY_BYTES..) == Some(group.as_bytes()) {
                    batch.delete(key);
                }
                Ok(())
            })?;
            disk.write(batch)
        })
    }

    fn consumer(&self, options: ConsumerOptions) -> Result<Box<dyn Consumer>, LogError> {
        Ok(Box::new(EmbeddedConsumer::new(self.0.clone(), options.waker)))
    }

    fn producer(&self, options: ProducerOptions) -> Result<Box<dyn Producer>, LogError> {
        Ok(SingleUse::boxed(EmbeddedProducer::new(self.0.clone(), options.transaction)?))
    }

    fn fence(&self, transactional_id: &str) -> Result<(), LogError> {
        self.0.change(|catalog, disk| catalog.fence(disk, transactional_id))
    }
}

impl fmt::Debug for EmbeddedLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedLog").field(&self.0.disk.folder()).finish()
    }
}
