//! Backends on RocksDB.
//!
//! An application has one database on each worker. A backend is a key prefix in it, made of the store's name and the
//! partition. Each write carries the backend's checkpoint in the same batch.

use std::path::Path;
use std::sync::Arc;

use rillway_record::Partition;
use rillway_record::envelope::{self, EnvelopeError};
use rillway_record::key::KeyBytes;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompactionStyle, DBCompressionType,
    DEFAULT_COLUMN_FAMILY_NAME, ErrorKind, Options, ReadOptions, WriteBatch, WriteBufferManager, WriteOptions,
};

use crate::backend::key_of;
use crate::{
    Access, Backend, Changes, Checkpoint, KeyRange, RowCallback, Snapshot, StateError, StoredRows, Visitor, Walk,
    after_prefix, ingest,
};

/// The first byte of a key in the database. A backend's name follows it.
const CHECKPOINTS: u8 = 1;
const CONTENTS: u8 = 2;
/// How many keys RocksDB is asked for in one call. Each holds its block in the cache meanwhile.
const KEYS_AT_ONCE: usize = 32;
/// How many deleted entries a cursor passes between two ranges before it gives up. A scan of one range passes none.
const MOST_SKIPPED: u64 = 64;

/// The memory that all of a worker's databases share, for blocks and memtables together.
#[derive(Clone)]
pub struct DiskBudget {
    cache: Cache,
    memtables: WriteBufferManager,
    memtable_bytes: usize,
}

impl DiskBudget {
    pub fn new(bytes: usize) -> Self {
        let cache = Cache::new_lru_cache(bytes);
        // Stalling would block every writer on an idle database's memtable.
        let memtables = WriteBufferManager::new_write_buffer_manager_with_cache(bytes / 2, false, cache.clone());
        Self { cache, memtables, memtable_bytes: (bytes / 4).clamp(1 << 20, 64 << 20) }
    }

    /// The bytes in blocks and memtables, which are charged to the cache too.
    pub fn used(&self) -> usize {
        self.cache.get_usage()
    }
}

/// All of one application's backends on one worker.
///
/// They share one column family, so their cost does not grow with their number, and whatever
/// survives a crash is a prefix of what was written: rows and checkpoints always agree. That is
/// why there is no write-ahead log; the changelog supplies the rest.
#[derive(Clone)]
pub struct Database(Arc<Opened>);

struct Opened {
    db: DB,
    options: Options,
    reading: ReadOptions,
}

impl Database {
    pub fn open(folder: &Path, budget: &DiskBudget) -> Result<Self, StateError> {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&budget.cache);
        table.set_bloom_filter(10.0, false);
        table.set_cache_index_and_filter_blocks(true);
        // A large file's whole index or filter may not fit the cache, and would be read for every lookup.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_manager(&budget.memtables);
        options.set_write_buffer_size(budget.memtable_bytes);
        options.set_memtable_whole_key_filtering(true);
        options.set_memtable_prefix_bloom_ratio(0.02);
        // Under random keys, levelled compaction rewrites the whole database for every few memtables.
        options.set_compaction_style(DBCompactionStyle::Universal);
        // A lookup that misses the cache would unpack a whole block for one row.
        options.set_compression_type(DBCompressionType::None);
        options.set_max_open_files(512);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 << 20);
        let family = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
        let db = DB::open_cf_with_opts(&options, folder, family).map_err(|error| match StateError::from(error) {
            // RocksDB takes a lost manifest for a passing fault of the disk.
            StateError::Disk(cause) if cause.contains("MANIFEST") && cause.contains("No such file") => {
                StateError::Damaged(cause)
            }
            other => other,
        })?;
        ingest::remove_leftovers(&db);
        Ok(Self(Arc::new(Opened { db, options, reading: ReadOptions::default() })))
    }

    pub fn backend(&self, store: &str, partition: Partition) -> Arc<dyn Backend> {
        let name = [store.as_bytes(), &[0], &partition.0.to_be_bytes()].concat();
        let tagged = |tag| [&[tag], &name[..]].concat();
        Arc::new(RocksBackend { opened: self.0.clone(), prefix: tagged(CONTENTS), checkpoint_key: tagged(CHECKPOINTS) })
    }

    /// The store name and partition of each backend that holds anything.
    pub fn backends(&self) -> Result<Vec<(String, Partition)>, StateError> {
        let keys = scan(&self.0.db, vec![CHECKPOINTS], vec![CONTENTS], 1, usize::MAX)?;
        let names = keys.iter().filter_map(|(key, _)| {
            let (store, partition) = key.split_last_chunk()?;
            Some((
                String::from_utf8_lossy(store.strip_suffix(&[0])?).into_owned(),
                Partition(u32::from_be_bytes(*partition)),
            ))
        });
        Ok(names.collect())
    }

    /// Writes the memtables out, which bounds what a crash makes the changelog replay.
    pub fn flush(&self) -> Result<(), StateError> {
        Ok(self.0.db.flush()?)
    }
}

fn scan(db: &DB, from: Vec<u8>, to: Vec<u8>, skipped: usize, limit: usize) -> Result<StoredRows, StateError> {
    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(to);
    let mut cursor = db.raw_iterator_opt(options);
    cursor.seek(from);
    let mut found = Vec::new();
    while let Some((key, row)) = cursor.item() {
        found.push((KeyBytes::from_slice(&key[skipped..]), row.to_vec()));
        if found.len() >= limit {
            break;
        }
        cursor.next();
    }
    cursor.status()?;
    Ok(found)
}

struct RocksBackend {
    opened: Arc<Opened>,
    prefix: Vec<u8>,
    checkpoint_key: Vec<u8>,
}

impl RocksBackend {
    fn full_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    fn apply(&self, batch: WriteBatch) -> Result<(), StateError> {
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.opened.db.write_opt(batch, &options)?)
    }
}

impl Backend for RocksBackend {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.opened.db.get_pinned_opt(self.full_key(key), &self.opened.reading)?.map(|row| row.to_vec()))
    }

    fn get_many(&self, keys: &[KeyBytes], take: &mut RowCallback<'_>) -> Result<(), StateError> {
        let Opened { db, reading, .. } = &*self.opened;
        let family = db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("it was opened by name");
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let full_keys: Vec<_> = keys.iter().map(|key| self.full_key(key)).collect();
            for (key, row) in keys.iter().zip(db.batched_multi_get_cf_opt(family, &full_keys, true, reading)) {
                take(key, row?.as_deref())?;
            }
        }
        Ok(())
    }

    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Result<StoredRows, StateError> {
        scan(&self.opened.db, self.full_key(from), self.full_key(to), self.prefix.len(), limit)
    }

    fn scan_many(&self, ranges: &[KeyRange], mut limit: usize) -> Result<Vec<StoredRows>, StateError> {
        let Some(end) = ranges.iter().map(|range| &range.end).max() else { return Ok(Vec::new()) };
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(self.full_key(end));
        options.set_max_skippable_internal_keys(MOST_SKIPPED);
        let (mut cursor, skipped, mut found) =
            (self.opened.db.raw_iterator_opt(options), self.prefix.len(), Vec::new());
        // The cursor is at the first entry from this key on.
        let mut reached = None;
        for KeyRange { start, end } in ranges {
            if reached.is_none_or(|key| key > start) || cursor.key().is_some_and(|key| key[skipped..] < start[..]) {
                cursor.seek(self.full_key(start));
            }
            let mut rows = Vec::new();
            while let Some((key, row)) = cursor.item().filter(|(key, _)| key[skipped..] < end[..]) {
                let Some(rest) = limit.checked_sub(1) else { return Ok(found) };
                rows.push((KeyBytes::from_slice(&key[skipped..]), row.to_vec()));
                limit = rest;
                cursor.next();
            }
            match cursor.status() {
                Err(error) if error.kind() == ErrorKind::Incomplete => break,
                status => status?,
            }
            found.push(rows);
            reached = Some(end.max(start));
        }
        Ok(found)
    }

    fn write(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError> {
        let mut batch = WriteBatch::with_capacity_bytes(changes.footprint() + changes.len() * self.prefix.len());
        let mut key = self.prefix.clone();
        for (_, change) in changes.iter() {
            key.truncate(self.prefix.len());
            key.extend_from_slice(key_of(change.key)?);
            match change.value {
                Some(row) => batch.put(&key, row),
                None => batch.delete(&key),
            }
        }
        batch.put(&self.checkpoint_key, envelope::seal(checkpoint).map_err(unreadable)?);
        self.apply(batch)
    }

    fn load(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError> {
        let checkpoint = envelope::seal(checkpoint).map_err(unreadable)?;
        ingest::ingest(
            &self.opened.db,
            &self.opened.options,
            &self.prefix,
            changes,
            (&self.checkpoint_key, &checkpoint),
        )
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError> {
        self.opened.db.get(&self.checkpoint_key)?.map(|bytes| envelope::open(&bytes).map_err(unreadable)).transpose()
    }

    fn snapshot(&self, access: Access) -> Box<dyn Snapshot + '_> {
        Box::new(RocksSnapshot { backend: self, moment: self.opened.db.snapshot(), access })
    }

    fn wipe(&self) -> Result<(), StateError> {
        // Range tombstones slow every later read, so an empty backend gets none.
        if self.opened.db.get(&self.checkpoint_key)?.is_none() {
            return Ok(());
        }
        let mut batch = WriteBatch::default();
        batch.delete_range(&self.prefix[..], &after_prefix(&self.prefix)[..]);
        batch.delete(&self.checkpoint_key);
        self.apply(batch)
    }
}

struct RocksSnapshot<'a> {
    backend: &'a RocksBackend,
    moment: rocksdb::Snapshot<'a>,
    access: Access,
}

impl Snapshot for RocksSnapshot<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.moment.get(self.backend.full_key(key))?)
    }

    fn walk(&self, from: &[u8], to: &[u8], visit: &mut Visitor<'_>) -> Result<(), StateError> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(self.backend.full_key(to));
        options.fill_cache(self.access == Access::Lookup);
        let (mut cursor, skipped) = (self.moment.raw_iterator_opt(options), self.backend.prefix.len());
        cursor.seek(self.backend.full_key(from));
        while let Some((key, row)) = cursor.item() {
            match visit(&key[skipped..], row)? {
                Walk::Next => cursor.next(),
                Walk::SkipTo(later) => {
                    // A step is much cheaper than a seek, and often enough.
                    cursor.next();
                    if cursor.key().is_some_and(|key| key[skipped..] < later[..]) {
                        cursor.seek(self.backend.full_key(&later));
                    }
                }
                Walk::Stop => break,
            }
        }
        Ok(cursor.status()?)
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError> {
        self.moment
            .get(&self.backend.checkpoint_key)?
            .map(|bytes| envelope::open(&bytes).map_err(unreadable))
            .transpose()
    }
}

fn unreadable(error: EnvelopeError) -> StateError {
    match error {
        EnvelopeError::UnknownVersion { found, .. } => StateError::UnknownVersion(found),
        other => StateError::Damaged(other.to_string()),
    }
}
