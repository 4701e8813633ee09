//! For an operator that does several things in one call, each of which succeeds or fails alone.

use std::mem;

use rillway_record::Record;
use rillway_state::Savepoint;
use smallvec::{SmallVec, smallvec};

use super::item::{Position, Tag};
use super::{Context, Failure};
use crate::func::guarded;

impl Context<'_> {
    /// How many of the batch's inputs come before the record in hand; at the end of a batch, all.
    pub fn inputs_before(&self) -> u32 {
        self.tag.position.index
    }

    /// Stream time once the batch's input with this index has been read.
    pub fn stream_time_after(&self, input: u32) -> i64 {
        self.batch.stream_time_at(input)
    }

    /// Runs `work` at a position behind all that stems from an input, and ahead of the next input.
    /// `rank` orders the nodes that do so.
    pub fn behind_input<T>(&mut self, input: u32, rank: u32, work: impl FnOnce(&mut Self) -> T) -> T {
        let path = if self.batch.ordered { smallvec![u32::MAX, rank] } else { SmallVec::new() };
        let (position, stamp) = (Position { index: input, path }, self.stream_time_after(input));
        let outer =
            (mem::replace(&mut self.tag, Tag { position, stamp, released: true, ..Tag::default() }), self.emitted);
        self.emitted = 0;
        let outcome = work(self);
        (self.tag, self.emitted) = outer;
        outcome
    }

    /// Runs `work` on `record`. If that fails, only its own writes and emissions are undone, and
    /// the record goes to `on_error`.
    pub fn isolate(
        &mut self,
        record: Record,
        work: impl FnOnce(Record, &mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (stores, emitted) = (&self.node.step.stores, self.out.len());
        let savepoints: SmallVec<[Savepoint; 2]> = stores.iter().map(|id| self.store_by_id(*id).savepoint()).collect();
        let released = self.tag.released.then(|| record.clone());
        match guarded(|| work(record, self)) {
            Err(Failure::Data(cause)) => {
                stores.iter().zip(savepoints).for_each(|(id, savepoint)| self.store_by_id(*id).roll_back(savepoint));
                self.out.truncate(emitted);
                self.report(released, cause);
                Ok(())
            }
            other => other,
        }
    }

    /// As [`Context::emit_to`], for a record that stems from no input, such as a punctuator's.
    pub fn release_to(&mut self, output: u16, record: Record) {
        self.release(record);
        self.out.last_mut().expect("it was just released").tag.port = output;
    }
}
