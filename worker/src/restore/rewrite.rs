//! Writes a changelog that Kafka has lost again, from the backend.
//!
//! The rows go to the changelog's end, in as many transactions as they need. The last one records
//! with the task's offsets that restores start there, so a rewrite that fails halfway changes nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_engine::runtime::{Resume, with_owner};
use rillway_log::{Committed, Producer};
use rillway_record::{Offset, Outbox, RawRecord, Route, TopicPartition, time};
use rillway_state::{Backend, Changes, Checkpoint, Fingerprint, Origin};

use super::changelog::topic_id;
use crate::application::{Application, Claim};
use crate::changelog_ends::{self, ChangelogEnd, written_after};
use crate::error::WriteError;

/// How many rows are read at a time: few, since a row may take a megabyte.
const ROWS_AT_ONCE: usize = 32;
/// How long one transaction of the rewrite lasts, which is well within its timeout.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

/// The changelogs that a granted task must write again before its first record.
pub(crate) struct Rewrite {
    pub claim: Arc<Claim>,
    /// The stores whose changelogs are lost, by their index in the layout.
    pub stores: Vec<usize>,
    pub resume: Vec<Resume>,
}

impl Rewrite {
    /// Writes the changelogs. `producer` is the task's own, has the transactional id `owner`, and has no open
    /// transaction.
    pub fn run(self, producer: &mut dyn Producer, owner: &str) -> Result<(), WriteError> {
        let (app, sub_topology, partition) =
            (&self.claim.app, self.claim.task.sub_topology as usize, self.claim.task.partition);
        let (mut ends, mut rewritten) = (Vec::new(), Vec::new());
        for store in app.program.stores(sub_topology) {
            let Some(changelog) = app.changelog(store, partition) else { continue };
            let backend = app.backend(store, partition)?;
            let end = if self.stores.contains(&store) {
                let checkpoint = copy(app, &*backend, &changelog, producer)?;
                let end = ChangelogEnd::of(&checkpoint);
                rewritten.push((changelog, backend, checkpoint));
                end
            } else {
                backend.checkpoint()?.as_ref().and_then(ChangelogEnd::of)
            };
            ends.extend(end.map(|end| (app.backend_id(store, partition).0, end)));
        }
        let committed = |Resume { offset, metadata }| {
            let mut metadata = with_owner(&metadata, owner);
            changelog_ends::write(&mut metadata, &ends);
            Committed { offset, metadata }
        };
        let inputs = app.program.inputs(sub_topology, partition).into_iter();
        producer.commit(&Vec::from_iter(inputs.zip(self.resume.into_iter().map(committed))))?;
        for (changelog, backend, checkpoint) in rewritten {
            backend.write(&Changes::default(), &checkpoint)?;
            tracing::warn!("{changelog} was written again from the local store");
        }
        Ok(())
    }
}

/// Sends every row, and leaves the last transaction open. Gives the backend's new checkpoint.
fn copy(
    app: &Application,
    backend: &dyn Backend,
    changelog: &TopicPartition,
    producer: &mut dyn Producer,
) -> Result<Checkpoint, WriteError> {
    let (topic, start) = (topic_id(app, changelog)?, app.log.bounds(std::slice::from_ref(changelog))?[0].end);
    let (mut last, mut count, mut committed_at) = (None, 0, Instant::now());
    let mut from = Vec::new();
    loop {
        let (mut rows, mut records) = (backend.scan(&from, &[u8::MAX], ROWS_AT_ONCE)?, Outbox::default());
        for (key, row) in &rows {
            let record = RawRecord::new(Some(key), Some(row), time::now());
            records.push(&changelog.topic, Route::To(changelog.partition), record);
        }
        let Some((key, row)) = rows.pop() else { break };
        producer.send(&records)?;
        (from, count, last) = ([&key[..], &[0]].concat(), count + records.len(), Some((key, row)));
        if committed_at.elapsed() > COMMIT_INTERVAL {
            producer.commit(&[])?;
            committed_at = Instant::now();
        }
    }
    producer.flush()?;
    let end = written_after(producer, changelog, start, count)?;
    let fingerprint =
        last.map(|(key, row)| Fingerprint::of(Offset(end.0 - 1), RawRecord::new(Some(&key), Some(&row), 0)));
    Ok(Checkpoint {
        offsets: vec![end],
        fresh_at: time::now(),
        fingerprints: vec![fingerprint],
        origin: Some(Origin { topic, start }),
    })
}
