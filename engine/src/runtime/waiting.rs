//! A task whose batch waits for the answers of functions.
//!
//! Commits go on meanwhile. A task with a changelog [saves](super::in_flight) the rest of the batch. A task without
//! stores *withholds* the batch's output until it ends, and so can commit the offsets at which the batch began.

use rillway_functions::{Trouble, Waker};
use rillway_record::{DataError, TopicPartition};

use super::batch_state::BatchState;
use super::piece::next_to_resume;
use super::task_state::TaskState;
use super::{Resume, Task};

/// A batch that gives more output sends it, and the task then commits only when that batch has ended.
const MAX_WITHHELD_BYTES: usize = 8 << 20;

impl TaskState {
    /// Whether the node that goes on next lacks answers.
    pub(super) fn awaits_calls(&mut self, ordered: bool) -> bool {
        let calls = next_to_resume(&self.nodes, ordered).and_then(|node| self.calls.get_mut(node)?.as_mut());
        calls.is_some_and(|calls| calls.calling.is_waiting())
    }

    /// Notes where the inputs stand, before a batch is taken from them.
    pub(super) fn note_start(&mut self, batch: &BatchState) {
        let resume = |input: &super::input::Input| {
            let metadata = input.progress.write("-", false, false, input.offset(), input.done());
            (input.place.clone(), Resume { offset: input.offset(), metadata })
        };
        self.batch_start = self.withholds.then(|| batch.inputs.iter().map(resume).collect());
    }

    /// Ends a piece, and says whether its output stays in the outbox.
    pub(super) fn end_piece_of_calls(&mut self, is_suspended: bool) -> bool {
        self.batch_start.take_if(|_| !is_suspended || self.outbox.footprint() > MAX_WITHHELD_BYTES);
        if !is_suspended {
            self.calls.iter_mut().flatten().for_each(|calls| calls.calling.clear());
            // Marks leave only with a commit between batches, which slow calls would otherwise never let come.
            self.has_backlog |= std::mem::take(&mut self.was_split);
        }
        self.batch_start.is_some()
    }

    /// The offsets to commit in place of the inputs' own, while a batch's output is withheld. `words` end their metadata.
    pub(super) fn withheld_offsets(&self, owner: &str, words: &str) -> Option<Vec<(TopicPartition, Resume)>> {
        let owned = |(place, Resume { offset, metadata }): &(TopicPartition, Resume)| {
            (place.clone(), Resume { offset: *offset, metadata: super::with_owner(metadata, owner) + words })
        };
        self.batch_start.as_ref().map(|start| start.iter().map(owned).collect())
    }
}

impl Task {
    /// Sets what is called when a function has answered, or has begun or ceased to fail.
    pub fn wake_by(&mut self, waker: &Waker) {
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        let of_nodes = state.calls.iter_mut().flatten().map(|calls| &mut calls.calling);
        let of_inputs = batch.inputs.iter_mut().flat_map(|input| input.calling.as_deref_mut());
        of_nodes.chain(of_inputs).for_each(|calling| calling.waker = waker.clone());
    }

    /// Whether its suspended batch cannot go on until a function has answered.
    pub fn awaits_calls(&self) -> bool {
        self.shared.state.borrow_mut().awaits_calls(self.shared.batch.borrow().ordered)
    }

    /// Why a function does not answer, with the record whose call fails, if that is known.
    pub fn function_trouble(&self) -> Option<Trouble> {
        let (batch, state) = (self.shared.batch.borrow(), self.shared.state.borrow());
        state.calls.iter().zip(&state.nodes).find_map(|(calls, progress)| {
            let (calls, mut trouble) = calls.as_ref().and_then(|it| Some((it, it.calling.trouble()?)))?;
            let item = trouble.record.and_then(|number| calls.item(number, progress)).filter(|it| !it.tag.released);
            if let Some(origin) = item.and_then(|item| batch.origin(item.tag.position.index)) {
                let place = TopicPartition::new(origin.topic, origin.partition);
                trouble.cause += &format!("; the call is for the record at offset {} of {place}", origin.offset);
            }
            Some(trouble)
        })
    }

    /// Blocks until all its calls are answered, and says whether any was out. An outage that lasts is an error.
    pub fn wait_for_calls(&mut self) -> Result<bool, DataError> {
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        let of_nodes = state.calls.iter_mut().flatten().map(|calls| &mut calls.calling);
        let mut all = of_nodes.chain(batch.inputs.iter_mut().flat_map(|input| input.calling.as_deref_mut()));
        all.try_fold(false, |any, calling| Ok(calling.wait().map_err(|it| DataError::outage(it.cause))? | any))
    }
}
