use rillway_record::DataError;

/// Why a store failed. No record is to blame for any of these, so `on_error` never skips them.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StateError {
    /// Trying again may help, as when the disk is full.
    #[error("the local store failed: {0}")]
    Disk(String),
    /// The local copy has to be rebuilt from the changelog.
    #[error("stored state is damaged: {0}")]
    Damaged(String),
    #[error(
        "stored state has format version {0}, which this Rillway does not know; use the release that wrote it, or a later one"
    )]
    UnknownVersion(u8),
    #[error("a row cannot be stored: {0}")]
    Unstorable(String),
}

impl StateError {
    pub(crate) fn damaged(cause: DataError) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<rocksdb::Error> for StateError {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            rocksdb::ErrorKind::Corruption => Self::Damaged(error.into_string()),
            _ => Self::Disk(error.into_string()),
        }
    }
}

/// Refuses a time that only damage can give. The rest leave room to add durations, and to subtract one from another.
/// The end of the input is at half of `i64::MAX`, and timers may lie beyond that.
#[inline]
pub(crate) fn stored_time(time: i64) -> Result<i64, StateError> {
    let is_possible = (i64::MIN / 8..=i64::MAX / 4 * 3).contains(&time);
    if is_possible { Ok(time) } else { Err(StateError::Damaged(format!("{time} is no time"))) }
}
