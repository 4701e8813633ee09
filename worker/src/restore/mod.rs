//! Brings shelves up to date from their topics, on threads that never run tasks.

mod follower;
mod gate;
mod globals;
mod source_table;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use rillway_log::{Consumer, ConsumerOptions, LogError};
use rillway_record::{DataError, TopicPartition};
use rillway_state::StateError;

pub(crate) use self::follower::{Follower, Following, Restored};
pub(crate) use self::globals::Globals;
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
    #[error("the committed offset of {0} was moved back")]
    Rewound(TopicPartition),
    #[error("the local store has been behind {0} for so long that it may have missed deletions; it is being rebuilt")]
    Stale(TopicPartition),
    #[error("{0} ends before what was committed to it; waiting for a broker that has the rest")]
    Short(TopicPartition),
    #[error(
        "{changelog} holds a commit whose input offsets the brokers have forgotten; restart the broker that coordinates \
         the group `{group}`, and if they do not come back, set them with Kafka's tools or `rillway reset {group}`"
    )]
    Ahead { changelog: TopicPartition, group: String },
    #[error("the cluster {0} has adopted this application, so it must no longer run here")]
    Adopted(uuid::Uuid),
}

impl RestoreError {
    fn explain(&self, app: &Application) -> String {
        if let Self::State(error) = self {
            app.shelves.note(error);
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
        .filter_map(|store| app.layout().topic(store.changelog.as_ref().or(store.source_topic.as_ref())?))
        .map(|topic| topic.partitions as usize)
        .sum();
    app.log.consumer(ConsumerOptions {
        name: format!("rillway-{}-restore", app.name()),
        prefetch_bytes: app.budget.prefetch(partitions),
        partitions,
        waker: Arc::new(move || thread.unpark()),
    })
}
