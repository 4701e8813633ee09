//! What becomes of a record whose window has closed.
//!
//! It is dropped and counted only where the topology agrees to that: by a stated `grace` that the
//! record itself exceeds, or by a `late_topic`, which gets a copy. Otherwise it is an error.

use std::sync::Arc;

use rillway_plan::{Aggregate, Grace, Op};
use rillway_record::time::format_timestamp;
use rillway_record::{DataError, Offset, Record};
use rillway_state::Cell;

use super::Context;
use super::rejected::{Contents, RejectedRecord};

const PREFIX: &str = "rillway.late.";

/// The times that say whether a record's windows have closed.
#[derive(Clone, Copy)]
pub(crate) struct Clocks {
    pub now: i64,
    /// As `now`, but without any advance that other inputs caused while the record's own was quiet.
    pub own: i64,
}

impl Context<'_> {
    /// Notes how far the node's store had closed, if its grace has changed since.
    pub(super) fn remember_closing(&mut self) {
        let Some(grace) = self.node.step.grace else { return };
        let earlier = match self.store().cell(Cell::GRACE) {
            // A store that names no grace is new, or is of 0.1.0, whose default was 0.
            -1 if grace.is_stated => grace.millis,
            earlier => earlier.max(0),
        };
        if earlier < grace.millis {
            let closed = self.slowest_clock() - earlier;
            self.store().advance(Cell::CLOSED, closed);
        }
        self.store().set_cell(Cell::GRACE, grace.millis);
    }

    /// The time by which windows have closed to every input. Each input of a cogroup may have a clock of its own.
    fn slowest_clock(&mut self) -> i64 {
        let (clocks, lag) = match self.node.step.op() {
            Op::Aggregate(Aggregate { windows: Some(kept), .. }) if !self.follows_marks() => (kept.clocks, kept.lag),
            _ => (0, 0),
        };
        let store = self.store();
        let now = store.cell(Cell::CLOCK);
        let slowest = (0..clocks).map(|input| store.cell(Cell::input_clock(input))).min();
        match slowest {
            // 0.1.0, which noted no grace, did not store that an input was dragged along.
            Some(slowest) if store.cell(Cell::GRACE) == -1 => slowest.max(now - lag),
            Some(slowest @ 0..) => slowest,
            _ => now,
        }
    }

    /// The times for the current record, given [`Context::clock`]. Neither reopens a window that a shorter grace
    /// closed.
    #[inline]
    pub fn clocks(&mut self, now: i64, grace: Grace) -> Clocks {
        let least = match self.store().cell(Cell::CLOSED) {
            -1 => -1,
            closed => closed + grace.millis,
        };
        let own = match self.stamp() {
            stamp if self.follows_marks() => stamp,
            stamp if self.node.follows_peers && !self.tag.released => stamp.min(now),
            _ => now,
        };
        Clocks { now: now.max(least), own: own.max(least) }
    }

    /// Drops or fails a record that is late for this many windows. What it did in other windows stands. `by_own_time`
    /// says that [`Clocks::own`] closes them all.
    #[cold]
    pub fn missed(&mut self, record: &Record, windows: usize, grace: Grace, by_own_time: bool) {
        let time = format_timestamp(record.timestamp);
        match (grace.is_stated, by_own_time) {
            (true, true) => self.drop_late(windows),
            (false, true) => self.refuse_late(
                record,
                windows,
                format!(
                    "its timestamp, {time}, is too far out of order for the default `grace` here, {grace}; \
                     state a `grace`, beyond which records are dropped, or keep them in a `late_topic`"
                ),
            ),
            (_, false) => self.refuse_late(
                record,
                windows,
                format!(
                    "its timestamp, {time}, is on time in its own partition, but its window closed while that \
                     partition was quiet; raise `grace`, or keep such records in a `late_topic`"
                ),
            ),
        }
    }

    fn drop_late(&mut self, windows: usize) {
        self.state.count_drops("late", windows as u64 * u64::from(self.tag.combined.max(1)));
    }

    /// Fails a late record that the topology has not agreed to lose, unless a `late_topic` takes it.
    pub fn refuse_late(&mut self, record: &Record, windows: usize, cause: String) {
        if self.plan.plan.layout().settings.late_topic.is_some() {
            self.drop_late(windows);
        } else {
            self.fail(record, false, DataError::new(cause));
        }
    }
}

/// Copies a node's late records to `late_topic`. It watches the count of drops, so no operator needs to know of that.
pub(super) struct LateCopies {
    topic: Arc<str>,
    /// The topic and offset of the last input that was copied as it was read.
    last_input: Option<(String, Offset)>,
}

/// A record as the node got it, and the count of late records before the node ran.
pub(super) struct Watched(Record, u64);

fn count(cx: &Context<'_>) -> u64 {
    cx.state.figures.dropped.get("late").copied().unwrap_or(0)
}

impl LateCopies {
    pub fn to(topic: &str) -> Self {
        Self { topic: topic.into(), last_input: None }
    }

    pub fn watch(&self, record: &Record, cx: &Context<'_>) -> Watched {
        Watched(record.clone(), count(cx))
    }

    pub fn copy_if_late(&mut self, Watched(record, count_before): Watched, cx: &mut Context<'_>) {
        if count(cx) == count_before {
            return;
        }
        let (mut rejected, mut contents) = (RejectedRecord::new(PREFIX), Contents::Decoded(&record));
        if let Some((input, origin, raw)) = cx.batch.raw(cx.tag.position.index).filter(|_| !cx.tag.released) {
            rejected.place(origin);
            if !input.is_internal() {
                // However many of its descendants are late here, an input is copied once.
                let place = Some((origin.topic.to_owned(), origin.offset));
                if std::mem::replace(&mut self.last_input, place) == self.last_input {
                    return;
                }
                contents = Contents::Original(raw);
            }
        }
        rejected.add_header("node", &cx.node.name);
        rejected.add_header("timestamp", record.timestamp);
        rejected.send(contents, &self.topic, &cx.tag.position, cx.batch, cx.state);
    }
}
