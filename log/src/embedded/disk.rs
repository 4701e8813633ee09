use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rillway_record::Offset;
use rocksdb::{DB, DBCompressionType, DBRawIterator, Options, ReadOptions, WriteBatch};

use super::chunk::Chunk;
use super::format::{FORMAT, PartitionId, Table, chunk_end};
use crate::LogError;

/// The log's folder. Writes pass through RocksDB's write-ahead log unsynced: all survive the
/// process's death, and a power cut keeps a prefix of them.
pub struct Disk {
    db: DB,
    folder: PathBuf,
    /// The lock on the folder. It is the last field, so that it is released after the database has closed.
    _lock: File,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self, LogError> {
        let refuse = |why| LogError::Refused(format!("cannot open the embedded log in {}: {why}", folder.display()));
        let lock = claim(folder).map_err(refuse)?;
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_write_buffer_size(16 << 20);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_max_open_files(256);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 << 20);
        let db = DB::open(&options, folder.join("db")).map_err(|error| refuse(error.into_string()))?;
        Ok(Self { db, folder: folder.into(), _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn failed(&self, error: rocksdb::Error) -> LogError {
        LogError::Refused(format!("the embedded log in {} failed: {error}", self.folder.display()))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, LogError> {
        self.db.get(key).map_err(|error| self.failed(error))
    }

    pub fn write(&self, batch: WriteBatch) -> Result<(), LogError> {
        self.db.write(batch).map_err(|error| self.failed(error))
    }

    /// Visits each key of a table, and its value.
    pub fn scan(
        &self,
        table: Table,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        let mut cursor = self.cursor(table.key(&[]), vec![table as u8 + 1]);
        cursor.seek_to_first();
        while let Some((key, value)) = cursor.item() {
            visit(key, value)?;
            cursor.next();
        }
        cursor.status().map_err(|error| self.failed(error))
    }

    /// The chunks, as they are now, that end after `from` and no later than `to`.
    pub fn chunks(&self, partition_log: PartitionId, from: Offset, to: Offset) -> Chunks<'_> {
        let key = |offset: Offset| partition_log.chunk_key(Table::Chunks, offset.next());
        Chunks { disk: self, cursor: self.cursor(key(from), key(to.max(from))), started: false }
    }

    fn cursor(&self, from: Vec<u8>, to: Vec<u8>) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(from..to);
        // A log is read once, in order.
        options.fill_cache(false);
        self.db.raw_iterator_opt(options)
    }
}

pub struct Chunks<'a> {
    disk: &'a Disk,
    cursor: DBRawIterator<'a>,
    started: bool,
}

impl Chunks<'_> {
    pub fn next_oldest(&mut self) -> Result<Option<Chunk<'_>>, LogError> {
        if std::mem::replace(&mut self.started, true) {
            self.cursor.next()
        } else {
            self.cursor.seek_to_first()
        }
        self.current()
    }

    pub fn next_newest(&mut self) -> Result<Option<Chunk<'_>>, LogError> {
        if std::mem::replace(&mut self.started, true) {
            self.cursor.prev()
        } else {
            self.cursor.seek_to_last()
        }
        self.current()
    }

    fn current(&self) -> Result<Option<Chunk<'_>>, LogError> {
        self.cursor.status().map_err(|error| self.disk.failed(error))?;
        self.cursor.item().map(|(key, value)| Chunk::open(chunk_end(key)?, value)).transpose()
    }
}

/// Locks the folder and checks its format before RocksDB can change anything in it.
fn claim(folder: &Path) -> Result<File, String> {
    let path = folder.join("FORMAT");
    let mut file = fs::create_dir_all(folder)
        .and_then(|()| File::options().read(true).append(true).create(true).open(&path))
        .map_err(|error| error.to_string())?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => "the folder is in use by another Rillway; stop it, or choose another folder".into(),
        TryLockError::Error(error) => error.to_string(),
    })?;
    let mut found = Vec::new();
    (&file).take(100).read_to_end(&mut found).map_err(|error| error.to_string())?;
    if found.is_empty() {
        file.write_all(FORMAT.as_bytes()).and_then(|()| file.sync_all()).map_err(|error| error.to_string())?;
    } else if found != FORMAT.as_bytes() {
        return Err(format!(
            "its format is {:?}, and this Rillway reads {:?}; use the release that wrote it, or a later one",
            String::from_utf8_lossy(&found).trim(),
            FORMAT.trim()
        ));
    }
    Ok(file)
}
