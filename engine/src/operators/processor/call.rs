//! What a user's processor can do during one call.

use rillway_expr::Origin;
use rillway_record::{DataError, Partition, Record};

use super::ProcessorSpec;
use super::schedule::{Clock, Schedules, tick_after};
use super::stores::{Rows, check_timestamp};
use crate::runtime::{Context, Failure};

/// The most records that one call may forward.
const MAX_FORWARDS: usize = 1_000_000;

/// What a processor can ask of its task. It is a trait only so that users' types need not name the task's lifetimes.
pub trait ProcessorContext {
    /// Sends a record to the named child, or else to all children.
    fn forward(&mut self, child: Option<&str>, record: Record) -> Result<(), Failure>;
    fn store(&mut self, name: &str) -> Result<Rows<'_>, Failure>;
    /// Adds a punctuator, and gives its id. `interval` must be above 0.
    fn schedule(&mut self, clock: Clock, interval: i64) -> Result<u64, Failure>;
    fn cancel(&mut self, id: u64);
    fn request_commit(&mut self);
    fn count_drop(&mut self, reason: &'static str) -> Result<(), Failure>;
    /// The timestamp of the current record or punctuation.
    fn timestamp(&self) -> i64;
    fn origin(&self) -> Option<Origin<'_>>;
    fn partition(&self) -> Partition;
    fn stream_time(&self) -> i64;
    fn wall_time(&self) -> i64;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Init,
    Record,
    Punctuation(Clock),
}

pub(super) struct Call<'a, 'b> {
    pub cx: &'a mut Context<'b>,
    pub spec: &'a ProcessorSpec,
    pub schedules: &'a mut Schedules,
    pub kind: CallKind,
    pub timestamp: i64,
    pub forwards: usize,
}

impl ProcessorContext for Call<'_, '_> {
    fn forward(&mut self, child: Option<&str>, record: Record) -> Result<(), Failure> {
        if self.kind == CallKind::Init {
            return Err(self.cx.stop("`init` cannot forward records, as it runs again whenever the task moves"));
        }
        let children = &self.spec.children;
        let (first, last) = match child.map(|child| (child, children.iter().position(|known| known == child))) {
            None => (0, children.len().max(1) as u16 - 1),
            Some((_, Some(output))) => (output as u16, output as u16),
            Some((child, None)) => return Err(self.cx.stop(format_args!("it has no child named {child:?}"))),
        };
        check_timestamp(record.timestamp)?;
        if self.forwards >= MAX_FORWARDS {
            return Err(DataError::new(format_args!("one call may forward at most {MAX_FORWARDS} records")).into());
        }
        self.forwards += 1;
        for (output, record) in (first..).zip(std::iter::repeat_n(record, usize::from(last - first) + 1)) {
            match self.kind {
                CallKind::Record => self.cx.emit_to(output, record),
                _ => self.cx.release_to(output, record),
            }
        }
        Ok(())
    }

    fn store(&mut self, name: &str) -> Result<Rows<'_>, Failure> {
        let Some((_, id, shape)) = self.spec.stores.iter().find(|(known, ..)| known == name) else {
            return Err(self.cx.stop(format_args!("the store `{name}` is not connected to this processor")));
        };
        // The wall clock must not move a store's event time.
        let time = match self.kind {
            CallKind::Punctuation(Clock::Wall) => self.cx.stream_time().max(0),
            _ => self.timestamp,
        };
        // Stream time is that of the fastest upstream task, so only a record's stamp may judge rows.
        let stamp = self.cx.follows_marks().then(|| if self.kind == CallKind::Record { self.cx.stamp() } else { -1 });
        Ok(Rows { store: self.cx.store_by_id(*id), shape: *shape, time, stamp })
    }

    fn schedule(&mut self, clock: Clock, interval: i64) -> Result<u64, Failure> {
        let due = match (clock, self.kind) {
            (Clock::Wall, _) => self.cx.wall_time() + interval,
            // The ticks up to the committed stream time have fired, wherever the task was.
            (Clock::Stream, CallKind::Init) => tick_after(self.cx.stream_time_passed(), 0, interval),
            (Clock::Stream, _) => 0,
        };
        Ok(self.schedules.add(clock, due, interval)?)
    }

    fn cancel(&mut self, id: u64) {
        self.schedules.cancel(id);
    }

    fn request_commit(&mut self) {
        self.cx.request_commit();
    }

    fn count_drop(&mut self, reason: &'static str) -> Result<(), Failure> {
        self.cx.drop_record(reason)
    }

    fn timestamp(&self) -> i64 {
        self.timestamp
    }

    fn origin(&self) -> Option<Origin<'_>> {
        self.cx.origin()
    }

    fn partition(&self) -> Partition {
        self.cx.partition()
    }

    fn stream_time(&self) -> i64 {
        self.cx.stream_time()
    }

    fn wall_time(&self) -> i64 {
        self.cx.wall_time()
    }
}
