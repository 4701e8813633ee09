//! Retention and compaction of the embedded log. Neither touches what an open transaction holds back.
//!
//! Compaction works as Kafka's does: it maps each key of the uncompacted part to its last offset, and then rewrites the
//! chunks that hold earlier records of those keys.

use std::collections::{BTreeMap, HashMap};

use rillway_record::Offset;
use rocksdb::WriteBatch;

use super::Shared;
use super::chunk::{Chunk, ChunkWriter};
use super::format::{PartitionId, StoredTopic, Table};
use crate::LogError;

/// Kafka's default for `delete.retention.ms`.
const TOMBSTONE_MS: i64 = 24 * 60 * 60 * 1000;

/// Roughly the most memory for keys. A partition with more is compacted in several passes.
const KEY_MAP_BYTES: usize = 32 << 20;
const BYTES_PER_KEY: usize = 64;

#[derive(Default)]
pub struct Cleaner {
    progress: BTreeMap<PartitionId, Progress>,
}

#[derive(Default)]
struct Progress {
    /// Compaction has come this far: no key has two records below this offset.
    compacted_to: Offset,
    /// When the oldest tombstone that is left may go.
    next_expiry: Option<i64>,
}

/// A range of committed offsets in one partition.
#[derive(Clone, Copy)]
struct OffsetRange {
    partition_log: PartitionId,
    start: Offset,
    end: Offset,
}

impl Cleaner {
    pub fn clean(&mut self, shared: &Shared, now: i64) -> Result<(), LogError> {
        let catalog = shared.catalog.lock();
        let topics: Vec<_> = catalog.topics.values().cloned().collect();
        self.progress.retain(|partition_log, _| catalog.partition_logs.contains_key(partition_log));
        drop(catalog);
        for topic in &topics {
            for partition_log in topic.partition_logs() {
                if let Some(range) = range(shared, partition_log).filter(|_| topic.compacts()) {
                    compact(shared, topic, range, self.progress.entry(partition_log).or_default(), now)?;
                }
                if let Some(range) = range(shared, partition_log).filter(|_| topic.deletes()) {
                    let start = expired(shared, topic, range, now)?.max(excess(shared, topic, range)?);
                    shared.change(|catalog, disk| catalog.trim(disk, partition_log, start))?;
                }
            }
        }
        Ok(())
    }
}

fn range(shared: &Shared, partition_log: PartitionId) -> Option<OffsetRange> {
    shared.catalog.lock().partition_logs.get(&partition_log).map(|found| OffsetRange {
        partition_log,
        start: found.start,
        end: found.stable_end(),
    })
}

/// The end of the leading chunks whose records are all too old. As in Kafka, their timestamps decide.
fn expired(shared: &Shared, topic: &StoredTopic, range: OffsetRange, now: i64) -> Result<Offset, LogError> {
    let mut end = range.start;
    let Some(limit) = topic.settings.retention_ms.filter(|limit| *limit >= 0) else { return Ok(end) };
    let mut chunks = shared.disk.chunks(range.partition_log, range.start, range.end);
    while let Some(Chunk { summary, end: chunk_end, .. }) = chunks.next_oldest()? {
        let newest = if summary.newest_timestamp < 0 { summary.written_at } else { summary.newest_timestamp };
        if now.saturating_sub(newest) <= limit {
            break;
        }
        end = chunk_end;
    }
    Ok(end)
}

/// The end of the chunks without which the partition still holds its size limit.
fn excess(shared: &Shared, topic: &StoredTopic, range: OffsetRange) -> Result<Offset, LogError> {
    if let Some(mut room) = topic.settings.retention_bytes.filter(|limit| *limit >= 0) {
        let mut chunks = shared.disk.chunks(range.partition_log, range.start, range.end);
        while let Some(chunk) = chunks.next_newest()? {
            if room <= 0 {
                return Ok(chunk.end);
            }
            room -= chunk.size() as i64;
        }
    }
    Ok(range.start)
}

fn compact(
    shared: &Shared,
    topic: &StoredTopic,
    range: OffsetRange,
    progress: &mut Progress,
    now: i64,
) -> Result<(), LogError> {
    let tombstone_ms = topic.settings.other.get("delete.retention.ms").and_then(|text| text.parse().ok());
    let tombstone_ms = tombstone_ms.unwrap_or(TOMBSTONE_MS);
    while progress.compacted_to < range.end || progress.next_expiry.is_some_and(|expiry| expiry < now) {
        let dirty = OffsetRange { start: progress.compacted_to.max(range.start), ..range };
        let (latest, end) = latest_offsets(shared, dirty)?;
        let mut next_expiry = None::<i64>;
        // Oldest first, so that a tombstone never goes before the values that it deletes.
        let mut chunks = shared.disk.chunks(range.partition_log, range.start, end);
        while let Some(chunk) = chunks.next_oldest()? {
            // By the wall clock: a replay's old timestamps must not hide a deletion from readers.
            let expiry = chunk.summary.written_at.saturating_add(tombstone_ms);
            let (mut kept, mut changed) = (ChunkWriter::new(chunk.summary.written_at), false);
            chunk.visit(|offset, record| {
                let replaced = record.key.and_then(|key| latest.get(key)).is_some_and(|latest| *latest > offset);
                if replaced || record.value.is_none() && expiry < now {
                    changed = true;
                    return;
                }
                if record.value.is_none() {
                    next_expiry = Some(next_expiry.map_or(expiry, |earliest| earliest.min(expiry)));
                }
                kept.push_at(offset.0 - chunk.start().0, record);
            })?;
            if changed {
                kept.summary.span = chunk.summary.span;
                replace(shared, range.partition_log, chunk.end, &kept)?;
            }
        }
        *progress = Progress { compacted_to: end, next_expiry };
    }
    Ok(())
}

type LatestOffsets = HashMap<Vec<u8>, Offset>;

/// Each key's last offset in as much of the range as fits in memory, and where that part ends.
fn latest_offsets(shared: &Shared, range: OffsetRange) -> Result<(LatestOffsets, Offset), LogError> {
    let (mut latest, mut bytes) = (LatestOffsets::new(), 0);
    let mut chunks = shared.disk.chunks(range.partition_log, range.start, range.end);
    while let Some(chunk) = chunks.next_oldest()? {
        chunk.visit(|offset, record| {
            let key = record.key.unwrap_or_default();
            if let Some(known) = latest.get_mut(key) {
                *known = offset;
            } else {
                bytes += key.len() + BYTES_PER_KEY;
                latest.insert(key.to_vec(), offset);
            }
        })?;
        if bytes > KEY_MAP_BYTES {
            return Ok((latest, chunk.end));
        }
    }
    Ok((latest, range.end))
}

fn replace(shared: &Shared, partition_log: PartitionId, end: Offset, chunk: &ChunkWriter) -> Result<(), LogError> {
    let (key, mut batch) = (partition_log.chunk_key(Table::Chunks, end), WriteBatch::default());
    if chunk.is_empty() {
        batch.delete(key)
    } else {
        batch.put(key, chunk.finish())
    }
    shared.change(|catalog, disk| match catalog.partition_logs.get(&partition_log) {
        Some(partition_log) if partition_log.start < end => disk.write(batch),
        // It was deleted meanwhile, and must not come back.
        _ => Ok(()),
    })
}
