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
