//! How an operator does a record's work in several calls, so that a [piece](super::piece) can end between them.

use super::piece::{Family, Rest};
use super::{Context, Failure};

impl Context<'_> {
    /// A count that rises by the bytes that the node writes, or reads from disk.
    #[inline]
    pub(super) fn traffic(&self) -> usize {
        let (step, views) = (&self.node.step, self.node.views.iter().flatten().map(|view| &view.store));
        let stores = step.stores.iter().chain(&step.globals).chain(views);
        let of_stores = stores.filter_map(|id| self.state.stores[id.0].as_ref()).map(|held| held.store.traffic());
        of_stores.sum::<usize>() + self.state.batch_bytes()
    }

    /// Whether the node has done all that it may in this piece. An operator with more to send then [pauses](Self::pause).
    #[inline]
    pub fn is_full(&self) -> bool {
        self.emitted_bytes + self.traffic() > self.full_at || self.deadline.has_passed()
    }

    /// Ends the call, and keeps what it has done. The operator will get the record again, with `place` as
    /// [`Context::resumed_at`]. It must say that it [may pause](super::Operator::may_pause).
    pub fn pause(&mut self, place: Vec<u8>) -> Failure {
        self.rest = Some(Rest::Record(place));
        Failure::Paused
    }

    /// The place at which the operator paused with this record. It is empty in the first call.
    #[inline]
    pub fn resumed_at(&self) -> &[u8] {
        &self.resumed_at
    }

    /// Lets `fire` take one page of each store's timers, and says whether more may be due.
    #[inline]
    pub fn fire_page(&mut self, fire: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Result<bool, Failure> {
        let stores = &self.node.step.stores;
        stores.iter().for_each(|id| self.store_by_id(*id).begin_timer_page());
        let outcome = fire(self);
        let full_pages = stores.iter().filter(|id| self.store_by_id(**id).end_timer_page()).count();
        outcome.map(|()| full_pages > 0)
    }

    /// Fires the timers that must precede the record in hand. If they are many, the operator [pauses](Self::pause), so
    /// all that it has done until here must bear repeating.
    #[inline]
    pub fn fire_before(&mut self, fire: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.fire_page(fire)? { Err(self.pause(Vec::new())) } else { Ok(()) }
    }

    /// Fires the timers that the record in hand has made due, as the last thing in a call. If they are many,
    /// [`Operator::advance`](super::Operator::advance) is called with `now` until all have fired.
    #[inline]
    pub fn fire_after(&mut self, now: i64, fire: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.fire_page(fire)? { Err(self.fire_later(now)) } else { Ok(()) }
    }

    /// As [`Context::fire_after`], for an operator that knows timers to be left.
    pub fn fire_later(&mut self, now: i64) -> Failure {
        self.rest = Some(Rest::Timers(now));
        Failure::Paused
    }

    /// Whether all that the node keeps in memory must leave now, as a commit follows.
    pub fn flushes(&self) -> bool {
        self.flushes
    }

    /// How many of the batch's inputs the node was done with before this piece.
    pub fn inputs_passed(&self) -> u32 {
        self.passed
    }

    /// Stream time as of those inputs.
    pub fn stream_time_passed(&self) -> i64 {
        self.passed.checked_sub(1).map_or(self.batch.stream_time_before, |input| self.batch.stream_time_at(input))
    }

    /// Makes all that is emitted for the record in hand a [`Family`], unless it belongs to one. Gives how many records
    /// that family has become at this node so far.
    pub fn enter_family(&mut self) -> usize {
        if self.tag.family == 0 {
            self.state.last_family = self.state.last_family.checked_add(1).unwrap_or(1);
            self.tag.family = self.state.last_family;
        }
        if self.family.number != self.tag.family {
            self.family = Family { number: self.tag.family, records: 0 };
        }
        self.family.records
    }
}
