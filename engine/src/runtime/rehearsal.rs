//! Finds the calls of functions that a node's waiting records will make, so that they can be made together.
//!
//! A copy of the node's operator works those records off, and all that it does is then undone. That takes no knowledge
//! of any operator, and reaches the calls in joins, aggregates and timers alike. It only guesses where arguments depend
//! on earlier answers, and a wrong guess costs a call, but changes no result.

use std::collections::BTreeMap;

use rillway_state::Savepoint;
use smallvec::SmallVec;

use super::node_calls::{NodeCalls, Subject};
use super::piece::Family;
use super::{Context, Failure};

/// What a rehearsal may read, write and emit, however small pieces are.
const LEAST_REHEARSED_BYTES: usize = 2 << 20;

impl NodeCalls {
    /// Runs one call of the operator. If it lacks an answer it is undone, but a rehearsal goes on with what it has done.
    #[inline]
    pub fn attempt(
        &mut self,
        subject: Subject,
        cx: &mut Context<'_>,
        call: impl FnOnce(&mut Context<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (effects, mut outcome) = (cx.effects(), Ok(()));
        let is_answered = self.calling.answering(self.number_of(subject), || outcome = call(cx)).is_some();
        match outcome {
            // A rehearsal's state is a guess, so nothing in it may fail the task.
            Err(Failure::Task(_) | Failure::Data(_)) if cx.is_rehearsal => {}
            _ if is_answered || cx.is_rehearsal => return outcome,
            _ => cx.lacks_answer = true,
        }
        cx.undo(effects);
        Ok(())
    }
}

/// All that an operator can change through its [`Context`], as it was at some moment. Output to topics is not among
/// that, as none is sent by work that is undone.
pub(super) struct Effects {
    savepoints: SmallVec<[Savepoint; 2]>,
    out: usize,
    emitted: (u32, usize),
    family: Family,
    faults: usize,
    dropped: BTreeMap<&'static str, u64>,
    bytes: (usize, usize),
    has_backlog: bool,
}

impl Context<'_> {
    #[inline]
    pub(super) fn effects(&mut self) -> Effects {
        Effects {
            savepoints: self.node.step.stores.iter().map(|id| self.store_by_id(*id).savepoint()).collect(),
            out: self.out.len(),
            emitted: (self.emitted, self.emitted_bytes),
            family: self.family,
            faults: self.state.faults.len(),
            dropped: self.state.figures.dropped.clone(),
            bytes: (self.state.cached_bytes, self.state.released_bytes),
            has_backlog: self.state.has_backlog,
        }
    }

    pub(super) fn undo(&mut self, to: Effects) {
        for (id, savepoint) in self.node.step.stores.iter().zip(to.savepoints) {
            self.store_by_id(*id).roll_back(savepoint);
            self.store_by_id(*id).take_unstorable();
        }
        self.out.truncate(to.out);
        self.state.faults.truncate(to.faults);
        ((self.emitted, self.emitted_bytes), self.family, self.rest) = (to.emitted, to.family, None);
        (self.state.figures.dropped, self.state.has_backlog) = (to.dropped, to.has_backlog);
        (self.state.cached_bytes, self.state.released_bytes) = to.bytes;
        rillway_expr::take_recovered();
    }

    /// A rehearsal gets a piece of its own, however little is left of the node's.
    pub(super) fn begin_rehearsal(&mut self) {
        let limit = self.state.piece_limit;
        (self.is_rehearsal, self.deadline) = (true, limit.deadline());
        self.full_at = (self.emitted_bytes + self.traffic()).saturating_add(limit.bytes.max(LEAST_REHEARSED_BYTES));
    }

    /// Whether the current call will be undone, so that it must do nothing that cannot be.
    #[inline]
    pub fn will_be_undone(&self) -> bool {
        self.is_rehearsal || (!self.plan.functions.is_empty() && rillway_expr::lacks_answer())
    }
}
