use rillway_record::{Offset, TopicPartition};
use rillway_state::StateError;

use super::BadRecord;

/// Why a task cannot go on. What it did since its last commit must be discarded.
#[derive(Debug, Clone, thiserror::Error)]
pub enum TaskError {
    /// A record failed under `on_error: fail`. All before it can be processed and committed.
    #[error("the record at offset {offset} of {place} failed in `{node}`: {cause}")]
    Record { place: TopicPartition, offset: Offset, node: String, cause: String },
    /// As `Record`, for a [`BadRecord::Held`].
    #[error("{record} failed in `{node}`: {cause}")]
    Held { record: Box<BadRecord>, node: String, cause: String },
    /// A record of an internal topic. To pass it over would silently lose part of a result.
    #[error("the record at offset {offset} of the internal {place} cannot be read, and is never skipped: {cause}")]
    Unreadable { place: TopicPartition, offset: Offset, cause: String },
    #[error("`{node}` failed: {cause}")]
    Node { node: String, cause: String },
    #[error(transparent)]
    State(#[from] StateError),
}

impl TaskError {
    /// The record that `rillway skip` can skip, so that the task goes on.
    pub fn bad_record(&self) -> Option<BadRecord> {
        match self {
            Self::Record { place, offset, .. } => Some(BadRecord::Input { place: place.clone(), offset: *offset }),
            Self::Held { record, .. } => Some((**record).clone()),
            _ => None,
        }
    }

    /// The input record up to which the task can run.
    pub fn place(&self) -> Option<(&TopicPartition, Offset)> {
        match self {
            Self::Record { place, offset, .. } | Self::Unreadable { place, offset, .. } => Some((place, *offset)),
            _ => None,
        }
    }
}
