//! What the embedded log keeps on disk. `FORMAT` versions all of it, keys included.

use rillway_record::envelope::{self, Versioned};
use rillway_record::{Offset, Partition};
use serde::{Deserialize, Serialize};

use crate::{LogError, TopicSettings};

/// The contents of the folder's `FORMAT` file.
pub const FORMAT: &str = "rillway embedded log 1\n";

/// The first byte of each key says what it holds.
#[derive(Clone, Copy)]
pub enum Table {
    /// Maps a topic's name to a [`StoredTopic`].
    Topics = 1,
    /// Maps a partition to its [`StoredBounds`].
    Bounds = 2,
    /// Maps a partition, and the offset past a chunk's last record, to that chunk.
    Chunks = 3,
    /// Has an empty value under the key of each chunk whose transaction has not committed.
    Uncommitted = 4,
    /// Maps a partition and a consumer group to a [`StoredOffset`].
    Offsets = 5,
}

impl Table {
    /// The tables whose keys start with a topic's id.
    pub const BY_TOPIC: [Self; 4] = [Self::Bounds, Self::Chunks, Self::Uncommitted, Self::Offsets];

    pub fn key(self, rest: &[u8]) -> Vec<u8> {
        [&[self as u8], rest].concat()
    }
}

/// A partition of one incarnation of a topic: a recreated topic has a new id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionId {
    pub topic: u64,
    pub partition: Partition,
}

impl PartitionId {
    /// The length of a key's start: the table's byte and a partition's id.
    pub const KEY_BYTES: usize = 13;

    pub fn key(self, table: Table, rest: &[u8]) -> Vec<u8> {
        [&[table as u8][..], &self.topic.to_be_bytes(), &self.partition.0.to_be_bytes(), rest].concat()
    }

    pub fn chunk_key(self, table: Table, end: Offset) -> Vec<u8> {
        self.key(table, &end.0.to_be_bytes())
    }
}

pub fn chunk_end(key: &[u8]) -> Result<Offset, LogError> {
    Ok(Offset(i64::from_be_bytes(*key.last_chunk().ok_or_else(|| damaged("a key is too short"))?)))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredTopic {
    pub id: u64,
    pub partitions: u32,
    pub settings: TopicSettings,
    pub closed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredBounds {
    pub start: Offset,
    pub end: Offset,
}

#[derive(Serialize, Deserialize)]
pub struct StoredOffset {
    pub offset: Offset,
    pub metadata: String,
}

impl Versioned for StoredTopic {
    const NAME: &'static str = "a topic of the embedded log";
}

impl Versioned for StoredBounds {
    const NAME: &'static str = "a partition of the embedded log";
}

impl Versioned for StoredOffset {
    const NAME: &'static str = "a committed offset of the embedded log";
}

pub fn seal(contents: &impl Versioned) -> Result<Vec<u8>, LogError> {
    envelope::seal(contents).map_err(|error| LogError::Refused(error.to_string()))
}

pub fn unseal<T: Versioned>(bytes: &[u8]) -> Result<T, LogError> {
    envelope::open(bytes).map_err(|error| LogError::Refused(error.to_string()))
}

pub fn damaged(cause: impl std::fmt::Display) -> LogError {
    LogError::Refused(format!("the embedded log is damaged: {cause}"))
}
