use serde::{Deserialize, Serialize};

use crate::Partition;

/// How a topic's producers choose a key's partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    /// Java's, and Rillway's own.
    #[default]
    Murmur2,
    /// The default of librdkafka, and so of most clients for Python, .NET and C.
    Crc32,
    /// The default of Sarama, for Go.
    Fnv1a,
    /// Any key may be on any partition.
    Arbitrary,
}

impl Partitioner {
    /// Whether it may put `key` on this one of so many partitions.
    #[inline]
    pub fn allows(self, key: &[u8], partition: Partition, partitions: u32) -> bool {
        let hash = match self {
            Self::Murmur2 => key_hash(key),
            Self::Crc32 => crc32fast::hash(key),
            Self::Fnv1a => (fnv1a(key) as i32).unsigned_abs(),
            Self::Arbitrary => return true,
        };
        hash % partitions == partition.0
    }
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

/// The non-negative murmur2 hash that Java's producer takes of a key's bytes.
pub fn key_hash(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    (hash ^ (hash >> 15)) & 0x7fff_ffff
}

/// The partition that Java's producer picks for `key`.
pub fn partition_for(key: &[u8], partitions: u32) -> Partition {
    Partition(key_hash(key) % partitions)
}
