//! The checkpoint, which ties a backend's contents to an offset in its changelog.

use rillway_record::envelope::{self, Versioned};
use rillway_record::{Offset, RawRecord, key_hash};
use serde::{Deserialize, Serialize};

/// How far a backend's contents reach in the topic that feeds it: a changelog, or a global table's topic.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The next offset to read: one for a changelog, one per partition for a global table.
    pub offsets: Vec<Offset>,
    /// The wall-clock time up to which no tombstone can have been missed. Compaction forgets
    /// tombstones, so contents much older than this could bring deleted keys back.
    pub fresh_at: i64,
    /// For each of `offsets`, the fingerprint of the last record that was applied, if that is known.
    pub fingerprints: Vec<Option<Fingerprint>>,
    /// Which incarnation of a changelog the offsets belong to, since those of different origins cannot be compared. A
    /// global table has none.
    #[serde(default, with = "envelope::since_2")]
    pub origin: Option<Origin>,
}

/// Where a store's rows begin in its changelog. It changes when a lost changelog is written again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The low bits of the topic's id.
    pub topic: u32,
    pub start: Offset,
}

/// A record's offset, with hashes of its key and value. If a restore finds another record at that offset, the topic was
/// truncated and has grown again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub offset: Offset,
    hashes: [u32; 2],
}

impl Checkpoint {
    /// The offset after the last record applied. Unlike `offsets`, it is the same on all backends that
    /// have the same records, whether or not they have read past a transaction's marker.
    pub fn position(&self) -> Vec<Offset> {
        let after_fingerprint =
            |index| self.fingerprints.get(index).copied().flatten().map(|last: Fingerprint| last.offset.0 + 1);
        self.offsets
            .iter()
            .enumerate()
            .map(|(index, offset)| after_fingerprint(index).map_or(*offset, Offset))
            .collect()
    }
}

impl Fingerprint {
    pub fn of(offset: Offset, record: RawRecord<'_>) -> Self {
        Self { offset, hashes: [record.key, record.value].map(|bytes| bytes.map_or(0, key_hash)) }
    }

    /// One hash for both key and value, for offset metadata, which has little room.
    pub fn digest(self) -> u32 {
        self.hashes[0].rotate_left(16) ^ self.hashes[1]
    }

    /// Whether the record is certainly no tombstone.
    pub fn has_value(self) -> bool {
        self.hashes[1] != 0
    }
}

impl Versioned for Checkpoint {
    const NAME: &'static str = "a store's checkpoint";
}
