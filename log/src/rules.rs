//! The limits and refusals that both logs share.

use rillway_record::{MAX_PARTITIONS, Offset, TopicPartition, check_topic};

use crate::{Committed, LogError, TopicSpec};

/// Kafka's default limit on the text that is committed with an offset.
pub const MAX_METADATA_BYTES: usize = 4096;

/// A fetch ends with the record that passes this size.
pub(crate) const FETCH_BYTES: usize = 1 << 20;

pub(crate) fn check_spec(spec: &TopicSpec) -> Result<(), LogError> {
    check_topic(&spec.name).map_err(|error| LogError::Refused(error.to_string()))?;
    let refuse = |why: String| Err(LogError::Refused(format!("cannot create topic `{}`: {why}", spec.name)));
    if !(1..=MAX_PARTITIONS).contains(&spec.partitions) {
        return refuse(format!("it needs 1 to {MAX_PARTITIONS} partitions, not {}", spec.partitions));
    }
    if [spec.settings.retention_ms, spec.settings.retention_bytes].into_iter().flatten().any(|limit| limit < -1) {
        return refuse("retention must be 0 or more, or -1 for no limit".into());
    }
    Ok(())
}

/// Kafka reads negative offsets as commands, such as "the end".
pub(crate) fn check_offset(place: &TopicPartition, offset: Offset) -> Result<(), LogError> {
    if offset.0 < 0 { Err(LogError::OutOfRange { place: place.clone(), offset }) } else { Ok(()) }
}

pub(crate) fn check_commit(offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
    offsets.iter().try_for_each(|(place, committed)| match committed.metadata.len() {
        ..=MAX_METADATA_BYTES => check_offset(place, committed.offset),
        size => Err(LogError::Refused(format!(
            "the offset of {place} carries {size} bytes of metadata, and the limit is {MAX_METADATA_BYTES}"
        ))),
    })
}

pub(crate) fn no_such_partition(place: &TopicPartition) -> LogError {
    LogError::Refused(format!("topic `{}` has no partition {}", place.topic, place.partition))
}

pub(crate) fn not_assigned(place: &TopicPartition) -> LogError {
    LogError::Refused(format!("{place} is not assigned to this consumer"))
}

pub(crate) fn not_transactional() -> LogError {
    LogError::Refused("only a transactional producer can commit".into())
}
