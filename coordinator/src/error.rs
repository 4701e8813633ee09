use std::path::PathBuf;

/// Why a coordinator cannot start or go on. Each message is whole.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CoordinatorError {
    #[error("{0}")]
    Config(String),
    #[error("the data folder {} is in use by another coordinator; stop that one, or choose another folder", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot use the data folder {}: {cause}", .folder.display())]
    Folder { folder: PathBuf, cause: String },
    #[error("cannot join the cluster: {0}")]
    Join(String),
    #[error("the coordinator has stopped: {0}")]
    Stopped(String),
}

impl CoordinatorError {
    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Stopped(cause.to_string())
    }
}
