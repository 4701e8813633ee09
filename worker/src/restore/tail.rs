use std::sync::Arc;

use rillway_log::{Consumer, Log};
use rillway_record::{DataError, Offset, RecordBuffer, TopicPartition, time};
use rillway_state::{Changes, Checkpoint, Shelf};

use super::RestoreError;

const HOUR: i64 = 3_600_000;
/// Changelogs keep tombstones for a day. A shelf that has been behind for longer may have missed one.
const MAX_STALENESS: i64 = 23 * HOUR;
const RECORDS_PER_WRITE: usize = 16_384;

/// Reads a shelf's topic from where the shelf left off.
pub(super) struct Tail {
    shelf: Arc<dyn Shelf>,
    places: Vec<TopicPartition>,
    checkpoint: Checkpoint,
    /// The offsets that it must reach to have all that was committed when it last asked.
    targets: Vec<Offset>,
    /// The furthest ends that it has heard of.
    ends: Vec<Offset>,
    at_end: bool,
}

impl Tail {
    /// Wipes a shelf that its topic can no longer bring up to date.
    pub fn open(
        shelf: Arc<dyn Shelf>,
        places: Vec<TopicPartition>,
        log: &dyn Log,
        consumer: &mut dyn Consumer,
    ) -> Result<Self, RestoreError> {
        let (bounds, now) = (log.bounds(&places)?, time::now());
        let flaw = |known: &Checkpoint| {
            let pairs = || known.offsets.iter().zip(&bounds);
            if known.offsets.len() != bounds.len() || pairs().any(|(offset, bounds)| *offset > bounds.end) {
                Some("is ahead of its topic, which was truncated or recreated")
            } else if pairs().any(|(offset, bounds)| *offset < bounds.start) {
                Some("needs records that its topic no longer has")
            } else {
                (now - known.fresh_at > MAX_STALENESS).then_some("is so old that it may have missed deletions")
            }
        };
        let checkpoint = match shelf.checkpoint()?.map(|known| (flaw(&known), known)) {
            Some((None, known)) => known,
            flawed => {
                if let Some((Some(flaw), _)) = flawed {
                    tracing::warn!(topic = %places[0].topic, partition = %places[0].partition, "the local store {flaw}; rebuilding it");
                }
                shelf.wipe()?;
                Checkpoint { offsets: bounds.iter().map(|bounds| bounds.start).collect(), fresh_at: now }
            }
        };
        places.iter().zip(&checkpoint.offsets).try_for_each(|(place, from)| consumer.assign(place, *from))?;
        let targets: Vec<_> = bounds.iter().map(|bounds| bounds.end).collect();
        Ok(Self { shelf, places, checkpoint, ends: targets.clone(), targets, at_end: false })
    }

    /// Aims at the topic's present end, which lies past any transaction that is still settling.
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

    /// Applies what has arrived, and gives how many records that was.
    pub fn advance(
        &mut self,
        consumer: &mut dyn Consumer,
        mut to_changes: impl FnMut(RecordBuffer) -> Result<Changes, DataError>,
    ) -> Result<usize, RestoreError> {
        let (mut applied, mut at_end) = (0, true);
        for (index, place) in self.places.iter().enumerate() {
            let fetched = consumer.fetch(place, RECORDS_PER_WRITE)?;
            self.checkpoint.offsets[index] = self.checkpoint.offsets[index].max(fetched.position);
            self.ends[index] = self.ends[index].max(fetched.end.unwrap_or_default());
            at_end &= fetched.at_end;
            if !fetched.records.is_empty() {
                applied += fetched.records.len();
                self.shelf.write(&to_changes(fetched.records)?, &self.checkpoint)?;
            }
        }
        self.at_end = at_end;
        if at_end && time::now() - self.checkpoint.fresh_at > HOUR && consumer.trouble().is_none() {
            self.checkpoint.fresh_at = time::now();
            self.shelf.write(&Changes::default(), &self.checkpoint)?;
        }
        Ok(applied)
    }

    pub fn has_reached_target(&self) -> bool {
        self.checkpoint.offsets.iter().zip(&self.targets).all(|(offset, target)| offset >= target)
    }

    /// Offsets still to read. At the end there are none: the rest belong to open transactions.
    pub fn lag(&self) -> u64 {
        let behind = self.checkpoint.offsets.iter().zip(&self.ends).map(|(offset, end)| offset.behind(*end));
        if self.at_end { 0 } else { behind.sum() }
    }

    pub fn close(self, consumer: &mut dyn Consumer) {
        // One that cannot be unassigned only fills its prefetch queue.
        self.places.iter().for_each(|place| _ = consumer.unassign(place));
    }
}
