//! Brings backends up to date from their topics, on threads that never run tasks.
//!
//! `tail` copies a topic into a backend. `follower` does that for each task's changelogs, and `globals` for global
//! tables. `changelog` and `offsets` check that Kafka still has what was committed, since a task that went on without
//! it would be silently wrong.

mod changelog;
mod follower;
mod globals;
mod offsets;
mod rewrite;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use rillway_engine::runtime::BadRecord;
use rillway_log::{Consumer, ConsumerOptions, LogError};
use rillway_record::{DataError, TopicPartition};
use rillway_state::StateError;

pub(crate) use self::follower::{Follower, Following, Restored};
pub(crate) use self::globals::follow_global_tables;
pub(crate) use self::rewrite::Rewrite;
use crate::application::Application;

/// How long a thread with nothing to read waits before it looks again.
const IDLE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Record(#[from] DataError),
    #[error("the local store held a record that {0} no longer has, as that was truncated; it is being rebuilt")]
    Diverged(TopicPartition),
    #[error("the local store has been behind {0} for so long that it may have missed deletions; it is being rebuilt")]
    Stale(TopicPartition),
    /// Kafka seems to have lost something. The task waits until it is back, or its user skips it.
    #[error("{message}")]
    SuspectedLoss { message: String, to_skip: Box<BadRecord> },
    #[error("the cluster {0} has adopted this application, so it must no longer run here")]
    Adopted(uuid::Uuid),
}

impl RestoreError {
    fn explain(&self, app: &Application) -> String {
        if let Self::State(error) = self {
            app.backends.note(error);
        }
        self.to_string()
    }
}

/// A consumer that unparks the current thread when it has something.
fn consumer(app: &Application) -> Result<Box<dyn Consumer>, LogError> {
    let thread = std::thread::current();
    let partitions = app
        .layout()
        .stores
        .iter()
        .filter_map(|store| app.layout().topic(store.changelog.as_ref()?))
        .map(|topic| topic.partitions as usize)
        .sum();
    app.log.consumer(ConsumerOptions {
        name: format!("rillway-{}-restore", app.name()),
        prefetch_bytes: app.budget.prefetch(partitions),
        partitions,
        waker: Arc::new(move || thread.unpark()),
    })
}
