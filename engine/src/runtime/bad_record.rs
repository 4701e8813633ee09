//! Names the record or the loss at which a task has stopped, so that its user can have that one passed over.

use std::fmt;

use rillway_record::{Offset, Record, TopicPartition, time};
use serde::{Deserialize, Serialize};

const MAX_KEY_CHARS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BadRecord {
    Input {
        place: TopicPartition,
        offset: Offset,
    },
    /// A result that a cache, window or buffer has held, and so has no offset.
    Held {
        node: String,
        key: String,
        timestamp: i64,
    },
    /// Records that the log deleted before they were read, from `from` up to but not including `to`.
    Lost {
        place: TopicPartition,
        from: Offset,
        to: Offset,
    },
    /// Committed records that a changelog no longer has. It reached `end`, in the topic whose id ends in `topic`.
    Changelog {
        place: TopicPartition,
        topic: u32,
        end: Offset,
    },
    /// A committed offset that the brokers have forgotten. The task goes on from the earlier `offset`.
    Offset {
        place: TopicPartition,
        offset: Offset,
    },
    /// What is left of a batch that ended before `offset`, and that the task can no longer finish.
    InFlight {
        place: TopicPartition,
        offset: Offset,
    },
}

impl BadRecord {
    pub(super) fn held(node: &str, record: &Record) -> Self {
        let key = format!("{:?}", record.key).chars().take(MAX_KEY_CHARS).collect();
        Self::Held { node: node.into(), key, timestamp: record.timestamp }
    }

    /// Whether skipping this record skips `other`. Commits fall elsewhere when a task runs again,
    /// so its cache may then send an earlier update of the same key.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Held { node, key, timestamp }, Self::Held { node: at, key: of, timestamp: time }) => {
                node == at && key == of && time <= timestamp
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input { place, offset } => write!(f, "the record at offset {offset} of {place}"),
            Self::Lost { place, from, to } => write!(f, "the lost offsets {from} to {} of {place}", to.0 - 1),
            Self::Changelog { place, .. } => write!(f, "the lost records of {place}"),
            Self::Offset { place, offset } => write!(f, "the forgotten offset of {place}, to go on from {offset}"),
            Self::InFlight { place, offset } => write!(f, "the unfinished work before offset {offset} of {place}"),
            Self::Held { key, timestamp, .. } => {
                write!(f, "the result with the key {key} and the time {}", time::format_timestamp(*timestamp))
            }
        }
    }
}
