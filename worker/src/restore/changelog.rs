//! Restores a store from its changelog, once that is known to hold all that was committed to it.
//!
//! Each commit records in its offsets' metadata where the changelog ended. A changelog that was created again, trimmed
//! or truncated since is a [`Loss`]. The backend may then be the only copy of the store, and is never wiped.

use std::sync::Arc;

use rillway_engine::runtime::BadRecord;
use rillway_log::{Cleanup, Consumer, LogError};
use rillway_record::{TopicPartition, time};
use rillway_state::{Backend, Changes, Checkpoint, Fingerprint, Origin};

use super::RestoreError;
use super::tail::Tail;
use crate::application::Application;
use crate::changelog_ends::{self, ChangelogEnd};

pub(super) struct ChangelogTail {
    pub store: usize,
    pub place: TopicPartition,
    /// The reader of the changelog, or `None` if reading it would spoil the backend.
    pub tail: Option<Tail>,
    backend: Arc<dyn Backend>,
    backend_name: String,
    /// The id of the topic that had the changelog's name when this was opened.
    topic: u32,
    /// Where the store's rows began in the changelog, as of its last commit.
    origin: Origin,
    loss: Option<Loss>,
}

/// A changelog that lacks committed records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Loss {
    place: TopicPartition,
    kind: LossKind,
    last_commit: ChangelogEnd,
    /// This worker's backend has every row of the last commit.
    pub has_copy: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum LossKind {
    Recreated,
    Trimmed,
    Short,
}

/// How a changelog that was read to its end compares with the task's last commit.
pub(super) enum Verdict {
    Sound,
    Lost(Loss),
    /// The changelog has records of a later commit, so the offsets are out of date.
    Ahead,
}

impl ChangelogTail {
    /// Checks the changelog and starts to read it. `metadata` is that of the task's committed offsets, and must have
    /// been read before this call.
    pub fn open(
        app: &Application,
        store: usize,
        place: TopicPartition,
        metadata: &[&str],
        consumer: &mut dyn Consumer,
    ) -> Result<Self, RestoreError> {
        let (backend, (backend_name, _)) =
            (app.backend(store, place.partition)?, app.backend_id(store, place.partition));
        let (topic, bounds) = (topic_id(app, &place)?, app.log.bounds(std::slice::from_ref(&place))?);
        let (known, (start, end)) = (backend.checkpoint()?, (bounds[0].start, bounds[0].end));
        let commit = last_commit(metadata, &backend_name, topic);
        // If the last commit recorded no end, only the backend tells what the changelog had.
        let expected = commit.unwrap_or_else(|| ChangelogEnd {
            origin: known.as_ref().and_then(|known| known.origin).unwrap_or(Origin { topic, start }),
            end: known.as_ref().and_then(|known| known.offsets.first().copied()).unwrap_or(start),
            last_row: None,
        });
        let origin = expected.origin;
        let kind = if origin.topic != topic {
            Some(LossKind::Recreated)
        } else if end < expected.end {
            Some(LossKind::Short)
        } else if start > origin.start && app.log.topic_settings(&place.topic)?.cleanup != Some(Cleanup::Compact) {
            Some(LossKind::Trimmed)
        } else {
            None
        };
        let has_copy = commit.is_some_and(|commit| holds(known.as_ref(), commit));
        let loss = kind.map(|kind| Loss { place: place.clone(), kind, last_commit: expected, has_copy });

        let flaw = known.as_ref().and_then(|known| match known.origin {
            Some(own) if own != origin => Some("is from before its changelog was written again"),
            _ => Tail::flaw(known, &bounds),
        });
        let checkpoint = match (known, flaw, kind) {
            (_, _, Some(LossKind::Recreated)) | (_, Some(_), Some(_)) => None,
            (Some(known), None, _) => Some(known),
            (_, flaw, _) => {
                Tail::discard(&*backend, &place, flaw)?;
                let offsets = vec![origin.start.max(start).min(end)];
                Some(Checkpoint { offsets, fresh_at: time::now(), ..Checkpoint::default() })
            }
        };
        let resume = |checkpoint| {
            let checkpoint = Checkpoint { origin: Some(origin), ..checkpoint };
            Tail::resume(backend.clone(), vec![place.clone()], checkpoint, &bounds, consumer)
        };
        let mut tail = checkpoint.map(resume).transpose()?;
        tail.iter_mut().for_each(|tail| tail.last_row = commit.and_then(|commit| commit.last_row));
        Ok(Self { store, place, tail, backend, backend_name, topic, origin, loss })
    }

    /// The loss that could be seen without reading the changelog, if any.
    pub fn loss(&self) -> Option<&Loss> {
        self.loss.as_ref()
    }

    pub fn has_records(&self) -> bool {
        self.tail.as_ref().is_some_and(|tail| tail.checkpoint().fingerprints[0].is_some())
    }

    /// Judges the changelog of a granted task, once it is read to its end. `None` means that it has changed, and must
    /// be opened again.
    pub fn verdict(&self, app: &Application, metadata: &[&str]) -> Result<Option<Verdict>, RestoreError> {
        let commit = last_commit(metadata, &self.backend_name, self.topic);
        if topic_id(app, &self.place)? != self.topic || commit.is_some_and(|commit| commit.origin != self.origin) {
            return Ok(None);
        }
        let Some(tail) = self.tail.as_ref().filter(|_| self.loss.is_none()) else {
            return Ok(self.loss.clone().map(Verdict::Lost));
        };
        let checkpoint = tail.checkpoint();
        let last = checkpoint.fingerprints[0].map(|last| last.offset);
        if let Some(commit) = commit {
            // Aborted records can have filled a truncated changelog up again, so its end proves nothing.
            let has_copy = commit.last_row.is_some_and(|row| tail.has_missed(row));
            if checkpoint.offsets[0] < commit.end || last < commit.last_row.map(|row| row.offset) || has_copy {
                let place = self.place.clone();
                return Ok(Some(Verdict::Lost(Loss { place, kind: LossKind::Short, last_commit: commit, has_copy })));
            }
            if last >= Some(commit.end) {
                return Ok(Some(Verdict::Ahead));
            }
        }
        if self.backend.checkpoint()?.is_none_or(|known| known.origin.is_none()) {
            // If the offsets have gone too, only Raft can tell this from a store that never had a row.
            if commit.is_none() && last.is_none() && self.was_recreated(app) {
                let last_commit = ChangelogEnd { origin: self.origin, end: self.origin.start, last_row: None };
                let (place, kind) = (self.place.clone(), LossKind::Recreated);
                return Ok(Some(Verdict::Lost(Loss { place, kind, last_commit, has_copy: false })));
            }
            // The task's commits take the origin from the backend.
            self.backend.write(&Changes::default(), checkpoint)?;
        }
        Ok(Some(Verdict::Sound))
    }

    fn was_recreated(&self, app: &Application) -> bool {
        let name = &*self.place.topic;
        app.spec.recreated.contains(name) || app.spec.topic_ids.get(name).is_some_and(|id| *id as u32 != self.topic)
    }
}

impl Loss {
    /// Whether only `rillway skip` lets the task go on. A topic that was created again is known to be gone for good.
    /// Any other loss may be a broker's passing mistake, or a sign that Kafka has lost other topics' records too.
    pub fn needs_consent(&self) -> bool {
        !self.has_copy || self.kind != LossKind::Recreated
    }

    pub fn to_skip(&self) -> BadRecord {
        let ChangelogEnd { origin, end, .. } = self.last_commit;
        BadRecord::Changelog { place: self.place.clone(), topic: origin.topic, end }
    }

    pub fn explain(&self, application: &str) -> String {
        let what = match self.kind {
            LossKind::Recreated => "was deleted and created again",
            LossKind::Trimmed => "has lost its first records",
            LossKind::Short => "ends before what was committed to it",
        };
        let way_out = if self.has_copy {
            format!("`rillway skip {application}` writes it again from this worker's copy, which is complete")
        } else {
            format!(
                "this worker's copy may lack rows, so drain this worker if another has the store; or else \
                 `rillway skip {application}` goes on with the rows that remain, and `rillway reset {application}` \
                 starts afresh"
            )
        };
        format!("{} {what}; {way_out}", self.place)
    }
}

/// The low bits of a topic's id, which are enough to tell it from an earlier topic of the same name.
pub(super) fn topic_id(app: &Application, place: &TopicPartition) -> Result<u32, LogError> {
    Ok(app.log.topic_shape(&place.topic)?.id as u32)
}

/// The changelog's end at the last commit. Each commit gives all of a task's inputs the same ends. But one may have
/// lost its offset, or have that of an earlier version, if the versions since did not read it.
fn last_commit(metadata: &[&str], backend: &str, topic: u32) -> Option<ChangelogEnd> {
    let commits = metadata.iter().filter_map(|metadata| changelog_ends::read(metadata, backend));
    commits.max_by_key(|commit| (commit.origin.topic == topic, commit.end))
}

/// Whether a backend with this checkpoint has exactly the rows of the commit.
fn holds(checkpoint: Option<&Checkpoint>, commit: ChangelogEnd) -> bool {
    let Some(checkpoint) = checkpoint else { return commit.end == commit.origin.start };
    let needed = commit.last_row.map_or(commit.end, |row| row.offset.next());
    let is_last = |last: &Fingerprint| commit.last_row.map_or(last.offset < commit.end, |row| row == (*last).into());
    checkpoint.origin == Some(commit.origin)
        && checkpoint.offsets.first().is_some_and(|offset| *offset >= needed)
        && checkpoint.fingerprints.iter().flatten().all(is_last)
}
