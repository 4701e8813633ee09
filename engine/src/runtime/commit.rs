//! The end of each batch, and what a commit takes from a task.

use rillway_record::{Outbox, Partition, RawRecord, Route, TopicPartition};
use rillway_state::{Changes, Generation};

use super::dead_letter::apply_on_error;
use super::{Resume, Task, TaskError};

/// A task's part of one commit: its stores' changes and its input offsets.
pub struct Sealed {
    /// For each of the task's stores: its index in the layout, and its changes.
    pub changes: Vec<(usize, Generation, Changes)>,
    pub offsets: Vec<(TopicPartition, Resume)>,
}

impl Task {
    /// Ends the batch, and gives what it wrote.
    pub fn finish(&mut self) -> Result<Outbox, TaskError> {
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        if let Some(error) = state.fatal.clone() {
            return Err(error);
        }
        apply_on_error(&self.shared.plan.layout().settings.on_error, &batch, &mut state)?;
        for held in state.stores.iter_mut().flatten() {
            held.store.end_batch();
            held.history.iter_mut().for_each(Vec::clear);
        }
        state.figures.processed += u64::from(batch.len());
        let (mut output, now) = (state.take_outbox(), batch.wall_time);
        if let Some(topic) = self.shared.plan.0.plan.progress_topic.as_ref().filter(|_| batch.precedes_commit)
            && let (own, times) = (batch.own_probe(), batch.source_times())
            && let Some(probe) = batch.probes.take(own, &times, now)
        {
            output.push(topic, Route::To(Partition(0)), RawRecord::new(None, Some(&probe), now));
        }
        Ok(output)
    }

    /// Whether a commit would hold anything new.
    pub fn is_dirty(&self, now: i64) -> bool {
        let batch = self.shared.batch.borrow();
        self.touched
            || self.has_backlog()
            || (self.shared.plan.0.plan.progress_topic.is_some()
                && batch.probes.is_due(batch.own_probe(), &batch.source_times(), now))
            || self.frontier(&batch) != batch.frontier
            || !batch.states(now).eq(self.committed.iter().copied())
    }

    /// Closes the commit buffers, right after a flush. `owner` goes into the offsets' metadata.
    pub fn seal(&mut self, owner: &str) -> Result<Sealed, TaskError> {
        let (batch, mut state) = (self.shared.batch.borrow(), self.shared.state.borrow_mut());
        assert!(batch.precedes_commit, "the caches are flushed before a commit");
        let mut changes = Vec::new();
        for &index in &self.stores {
            let (generation, sealed) = state.store(index).store.seal()?;
            changes.push((index, generation, sealed));
        }
        (state.cached_bytes, state.commit_requested, self.touched) = (0, false, false);
        self.committed = batch.states(batch.wall_time).collect();
        let offsets = batch.inputs.iter().zip(&self.committed).map(|(input, (offset, mark))| {
            let metadata = input.progress.write(owner, mark.has_ended() && !state.has_backlog, *offset, input.done());
            (input.place.clone(), Resume { offset: *offset, metadata })
        });
        Ok(Sealed { changes, offsets: offsets.collect() })
    }

    /// Tells a store that its backend has all that was sealed up to `generation`.
    pub fn mark_committed(&mut self, store: usize, generation: Generation) {
        self.shared.state.borrow_mut().store(store).store.mark_committed(generation);
    }

    /// Roughly the memory that its stores' decoded rows take.
    pub fn footprint(&self) -> usize {
        self.shared.state.borrow().stores.iter().flatten().map(|held| held.store.footprint()).sum()
    }

    /// Evicts committed rows, so that its stores keep about `budget` bytes in all.
    pub fn trim(&mut self, budget: usize) {
        let total = self.footprint();
        let mut state = self.shared.state.borrow_mut();
        for held in state.stores.iter_mut().flatten().filter(|_| total > budget) {
            held.store.trim((held.store.footprint() as f64 / total as f64 * budget as f64) as usize);
        }
    }

    /// Roughly the memory that only a commit can free.
    pub fn uncommitted_bytes(&self) -> usize {
        let state = self.shared.state.borrow();
        state.cached_bytes + state.stores.iter().flatten().map(|held| held.store.uncommitted_bytes()).sum::<usize>()
    }

    pub fn commit_requested(&self) -> bool {
        self.shared.state.borrow().commit_requested || self.has_backlog()
    }
}
