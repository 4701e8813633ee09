use std::path::PathBuf;

use rillway_log::LogError;
use rillway_state::StateError;

/// Why a worker cannot start, or cannot go on.
#[derive(Debug, Clone, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot register with a coordinator: {0}")]
    NoCoordinator(String),
    #[error("the coordinator refused this worker: {0}")]
    Refused(String),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("cannot use {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: String },
    #[error("{0}")]
    Invalid(String),
    #[error("the worker has failed: {0}")]
    Internal(String),
}

impl WorkerError {
    pub(crate) fn folder(path: &std::path::Path, cause: impl ToString) -> Self {
        Self::Folder { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    State(#[from] StateError),
}
