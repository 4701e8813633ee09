//! Copies a topic into a backend, from the backend's checkpoint on.
//!
//! It first reads the checkpoint's last record again, and compares fingerprints, to notice a topic that was truncated.
//! Far from the end it gathers large batches, which are loaded as sorted files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_log::{Bounds, Consumer, Fetched, Log};
use rillway_record::{DataError, Offset, RecordBuffer, TopicPartition, time};
use rillway_state::{Backend, Changes, Checkpoint, Fingerprint};

use super::RestoreError;
use crate::changelog_ends::LastRow;

const HOUR: i64 = 3_600_000;
/// Changelogs keep tombstones for a day. A backend that has been behind for longer may have missed one.
const MAX_STALENESS: i64 = 23 * HOUR;
const RECORDS_PER_FETCH: usize = 16_384;
/// From this many records on, loading them as a sorted file is quicker than writing them.
const BULK_RECORDS: usize = 20_000;
/// The longest that gathering a bulk load keeps the thread from its other tails.
const GATHER_TIME: Duration = Duration::from_millis(200);

/// The reader of one backend's topic: a changelog's partition, or all partitions of a global table's topic.
pub(super) struct Tail {
    backend: Arc<dyn Backend>,
    places: Vec<TopicPartition>,
    checkpoint: Checkpoint,
    /// For each partition, the offset to reach to have all that was committed when the log was last asked.
    targets: Vec<Offset>,
    /// For each partition, the furthest end that is known, for showing lag.
    ends: Vec<Offset>,
    /// The fingerprints of the backend's last records, until those are found in the topic.
    unverified: Vec<Option<Fingerprint>>,
    /// The last record of the last commit. A backend that ends with it is complete, so if the topic no
    /// longer has that record, the backend is the better copy and is left as it is.
    pub last_row: Option<LastRow>,
    has_missed_last_row: bool,
    at_end: bool,
}

impl Tail {
    /// Starts reading at the backend's checkpoint. A backend that its topic can no longer bring up to date is wiped
    /// first.
    pub fn open(
        backend: Arc<dyn Backend>,
        places: Vec<TopicPartition>,
        log: &dyn Log,
        consumer: &mut dyn Consumer,
    ) -> Result<Self, RestoreError> {
        let (bounds, known) = (log.bounds(&places)?, backend.checkpoint()?);
        let flaw = known.as_ref().and_then(|known| Self::flaw(known, &bounds));
        let checkpoint = match known {
            Some(known) if flaw.is_none() => known,
            _ => {
                Self::discard(&*backend, &places[0], flaw)?;
                let offsets = bounds.iter().map(|bounds| bounds.start).collect();
                Checkpoint { offsets, fresh_at: time::now(), ..Checkpoint::default() }
            }
        };
        Self::resume(backend, places, checkpoint, &bounds, consumer)
    }

    /// Why a topic with these bounds cannot bring a backend up to date, as the end of a sentence.
    pub fn flaw(known: &Checkpoint, bounds: &[Bounds]) -> Option<&'static str> {
        let pairs = || known.offsets.iter().zip(bounds);
        if known.offsets.len() != bounds.len() || pairs().any(|(offset, bounds)| *offset > bounds.end) {
            Some("is ahead of its topic")
        } else if pairs().any(|(offset, bounds)| *offset < bounds.start) {
            Some("needs records that its topic no longer has")
        } else {
            (time::now() - known.fresh_at > MAX_STALENESS).then_some("is so old that it may have missed deletions")
        }
    }

    pub fn discard(backend: &dyn Backend, place: &TopicPartition, flaw: Option<&str>) -> Result<(), RestoreError> {
        if let Some(flaw) = flaw {
            tracing::warn!(topic = %place.topic, partition = %place.partition, "the local store {flaw}; rebuilding it");
        }
        Ok(backend.wipe()?)
    }

    /// Reads on from a checkpoint that has no [flaw](Self::flaw).
    pub fn resume(
        backend: Arc<dyn Backend>,
        places: Vec<TopicPartition>,
        mut checkpoint: Checkpoint,
        bounds: &[Bounds],
        consumer: &mut dyn Consumer,
    ) -> Result<Self, RestoreError> {
        checkpoint.fingerprints.resize(places.len(), None);
        let mut unverified = checkpoint.fingerprints.clone();
        for (index, fingerprint) in unverified.iter_mut().enumerate() {
            fingerprint.take_if(|fingerprint| fingerprint.offset < bounds[index].start);
            consumer.assign(
                &places[index],
                fingerprint.map_or(checkpoint.offsets[index], |fingerprint| fingerprint.offset),
            )?;
        }
        let targets: Vec<_> = bounds.iter().map(|bounds| bounds.end).collect();
        let (ends, (last_row, has_missed_last_row, at_end)) = (targets.clone(), Default::default());
        Ok(Self { backend, places, checkpoint, ends, targets, unverified, last_row, has_missed_last_row, at_end })
    }

    /// Sets the targets to the topic's present ends, which lie past any transaction that is still being committed.
    pub fn aim(&mut self, log: &dyn Log) -> Result<(), RestoreError> {
        for (index, bounds) in log.bounds(&self.places)?.into_iter().enumerate() {
            let (place, offset) = (self.places[index].clone(), self.checkpoint.offsets[index]);
            if offset > bounds.end {
                return Err(rillway_log::LogError::OutOfRange { place, offset }.into());
            }
            (self.targets[index], self.ends[index]) = (bounds.end, bounds.end);
        }
        Ok(())
    }

    /// Applies what has arrived, and gives how many records that was. Far from the end, it waits a
    /// little for up to `bulk_bytes` of them, which may shrink meanwhile.
    pub fn advance(
        &mut self,
        consumer: &mut dyn Consumer,
        bulk_bytes: impl Fn() -> usize,
        mut to_changes: impl FnMut(&TopicPartition, RecordBuffer) -> Result<Changes, DataError>,
    ) -> Result<usize, RestoreError> {
        // This happens after a long freeze or outage. Opening the tail again wipes the backend.
        if time::now() - self.checkpoint.fresh_at > MAX_STALENESS {
            return Err(RestoreError::Stale(self.places[0].clone()));
        }
        if self.has_missed_last_row {
            return Ok(0);
        }
        let (mut applied, mut at_end) = (0, true);
        for index in 0..self.places.len() {
            let fetched = self.gather(index, consumer, &bulk_bytes)?;
            if let Some(fingerprint) =
                self.unverified[index].take_if(|fingerprint| fetched.position > fingerprint.offset)
            {
                let first = fetched.records.iter().next().map(|(offset, first)| Fingerprint::of(*offset, first));
                if first != Some(fingerprint) && self.last_row == Some(fingerprint.into()) {
                    self.has_missed_last_row = true;
                    return Ok(0);
                }
                // If there is none at that offset, compaction has removed it.
                if first.is_some_and(|first| first.offset == fingerprint.offset && first != fingerprint) {
                    self.backend.wipe()?;
                    return Err(RestoreError::Diverged(self.places[index].clone()));
                }
            }
            self.checkpoint.offsets[index] = self.checkpoint.offsets[index].max(fetched.position);
            self.ends[index] = self.ends[index].max(fetched.end.unwrap_or_default());
            at_end &= fetched.at_end;
            let Some((offset, last)) = fetched.records.iter().next_back() else { continue };
            self.checkpoint.fingerprints[index] = Some(Fingerprint::of(*offset, last));
            applied += fetched.records.len();
            match to_changes(&self.places[index], fetched.records)? {
                changes if changes.len() >= BULK_RECORDS => self.backend.load(&changes, &self.checkpoint)?,
                changes => self.backend.write(&changes, &self.checkpoint)?,
            }
        }
        self.at_end = at_end;
        if at_end && time::now() - self.checkpoint.fresh_at > HOUR && consumer.trouble().is_none() {
            self.checkpoint.fresh_at = time::now();
            self.backend.write(&Changes::default(), &self.checkpoint)?;
        }
        Ok(applied)
    }

    fn gather(
        &self,
        index: usize,
        consumer: &mut dyn Consumer,
        bulk_bytes: impl Fn() -> usize,
    ) -> Result<Fetched, RestoreError> {
        let (place, began) = (&self.places[index], Instant::now());
        let mut all = consumer.fetch(place, RECORDS_PER_FETCH)?;
        let is_far = !all.records.is_empty() && all.position.behind(self.ends[index]) > BULK_RECORDS as u64;
        while is_far
            && !all.at_end
            && all.position < self.ends[index]
            && all.records.footprint() < bulk_bytes()
            && began.elapsed() < GATHER_TIME
        {
            let more = consumer.fetch(place, RECORDS_PER_FETCH)?;
            if more.records.is_empty() {
                std::thread::park_timeout(GATHER_TIME / 10);
            }
            more.records.iter().for_each(|(offset, record)| all.records.push(*offset, record));
            all = Fetched { records: all.records, ..more };
        }
        Ok(all)
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Whether the backend ends with this record of the last commit, and the topic no longer has it.
    pub fn has_missed(&self, row: LastRow) -> bool {
        self.has_missed_last_row && self.last_row == Some(row)
    }

    pub fn has_reached_target(&self) -> bool {
        let has_read_all = self.checkpoint.offsets.iter().zip(&self.targets).all(|(offset, target)| offset >= target);
        self.has_missed_last_row || (has_read_all && self.unverified.iter().all(Option::is_none))
    }

    /// How many offsets are still to read. At the end it is 0, as any further ones belong to open transactions.
    pub fn lag(&self) -> u64 {
        let behind = self.checkpoint.offsets.iter().zip(&self.ends).map(|(offset, end)| offset.behind(*end));
        if self.at_end { 0 } else { behind.sum() }
    }

    pub fn close(self, consumer: &mut dyn Consumer) {
        // A partition that cannot be unassigned only fills its prefetch queue.
        self.places.iter().for_each(|place| _ = consumer.unassign(place));
    }
}

#[cfg(test)]
mod tests {
    use rillway_log::{ConsumerOptions, EmbeddedLog, ProducerOptions, TopicSpec};
    use rillway_record::{Outbox, Partition, RawRecord, Route};
    use rillway_state::MemoryBackend;

    use super::*;

    fn topic() -> (tempfile::TempDir, EmbeddedLog, Box<dyn Consumer>, Vec<TopicPartition>) {
        let folder = tempfile::tempdir().unwrap();
        let log = EmbeddedLog::open(folder.path()).unwrap();
        log.create_topic(&TopicSpec { name: "log".into(), partitions: 1, settings: Default::default() }).unwrap();
        let options = ConsumerOptions { name: "test".into(), prefetch_bytes: 0, partitions: 1, waker: Arc::new(|| {}) };
        let consumer = log.consumer(options).unwrap();
        (folder, log, consumer, vec![TopicPartition::new("log", Partition(0))])
    }

    #[test]
    fn another_record_in_the_place_of_its_last_wipes_a_backend_unless_that_has_the_last_commit() {
        let (_folder, log, mut consumer, places) = topic();
        let (record, mut outbox) = (|key| RawRecord::new(Some(key), Some(b"row"), 0), Outbox::default());
        outbox.push(&places[0].topic, Route::To(Partition(0)), record(b"other"));
        let options = ProducerOptions { name: "test".into(), transaction: None, buffer_bytes: 0 };
        let mut producer = log.producer(options).unwrap();
        producer.send(&outbox).and_then(|()| producer.flush()).unwrap();
        let [own, other] = [&b"own"[..], b"other"].map(|key| Fingerprint::of(Offset(0), record(key)));
        for (last_row, is_kept) in [(Some(own), true), (Some(other), false), (None, false)] {
            let (backend, fingerprints) = (Arc::new(MemoryBackend::default()), vec![Some(own)]);
            let known = Checkpoint { offsets: vec![Offset(1)], fresh_at: time::now(), fingerprints, origin: None };
            backend.write(&Changes::default(), &known).unwrap();
            let mut tail = Tail::open(backend.clone(), places.clone(), &log, &mut *consumer).unwrap();
            tail.last_row = last_row.map(LastRow::from);
            assert_eq!(tail.advance(&mut *consumer, || 0, |_, records| Ok(records)).is_ok(), is_kept);
            assert_eq!(tail.has_missed(own.into()), is_kept);
            assert_eq!(backend.checkpoint().unwrap(), is_kept.then_some(known));
        }
    }

    #[test]
    fn an_open_tail_that_falls_a_day_behind_does_not_read_on() {
        let (_folder, log, mut consumer, places) = topic();
        let mut tail = Tail::open(Arc::new(MemoryBackend::default()), places, &log, &mut *consumer).unwrap();

        tail.checkpoint.fresh_at -= 22 * HOUR;
        assert!(tail.advance(&mut *consumer, || 0, |_, records| Ok(records)).is_ok());
        tail.checkpoint.fresh_at -= 24 * HOUR;
        assert!(matches!(tail.advance(&mut *consumer, || 0, |_, records| Ok(records)), Err(RestoreError::Stale(_))));
    }
}
