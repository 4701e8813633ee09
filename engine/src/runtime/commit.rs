//! The end of each batch, and what a commit takes from a task.

use rillway_record::{Outbox, TopicPartition};
use rillway_state::{Changes, Generation};

use super::dead_letter::apply_on_error;
use super::piece::{NodeProgress, next_to_resume};
use super::redriven::Redriven;
use super::{Announcement, Resume, Task, TaskError};

/// A task's part of one commit: its stores' changes and its input offsets.
pub struct Sealed {
    /// For each of the task's stores: its index in the layout, and its changes.
    pub changes: Vec<(usize, Generation, Changes)>,
    pub offsets: Vec<(TopicPartition, Resume)>,
    /// What it tells the other tasks, in [`progress_records`](super::progress_records).
    pub announcement: Announcement,
    /// The commit falls between two pieces of one record's work.
    pub splits_record: bool,
}

impl Task {
    /// Ends the batch or its piece, and gives what it wrote.
    pub fn finish(&mut self) -> Result<Outbox, TaskError> {
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        if let Some(error) = state.fatal.clone() {
            return Err(error);
        }
        let dead_lettered = state.figures.dead_lettered;
        apply_on_error(&self.shared, &batch, &mut state)?;
        if let Some(redriven) = self.redriven.as_mut().filter(|_| batch.barred.is_some()) {
            redriven.failed += state.figures.dead_lettered - dead_lettered;
        }
        let paused = next_to_resume(&state.nodes, batch.ordered);
        let cut = paused.filter(|_| batch.ordered).and_then(|node| state.nodes[node].paused_at.clone());
        state.stores.iter_mut().flatten().try_for_each(|held| held.end_piece(cut.as_ref()))?;
        batch.is_suspended = paused.is_some();
        if batch.is_flushing {
            state.cached_bytes = 0;
        }
        if !batch.is_suspended {
            state.nodes.fill_with(NodeProgress::default);
            state.reported.clear();
        }
        Ok(if state.end_piece_of_calls(batch.is_suspended) {
            Outbox::default()
        } else {
            state.take_outbox(cut.as_ref())
        })
    }

    /// Whether the current batch has more pieces, which [`Task::begin`] starts.
    pub fn is_suspended(&self) -> bool {
        self.shared.batch.borrow().is_suspended
    }

    /// How many of the current batch's records some node has yet to finish.
    pub fn unfinished_records(&self) -> u64 {
        let (batch, state) = (self.shared.batch.borrow(), self.shared.state.borrow());
        let passed = state.nodes.iter().map(|node| node.passed).min().unwrap_or(0);
        if batch.is_suspended { batch.len().saturating_sub(passed).max(1).into() } else { 0 }
    }

    /// Whether it can commit now. In the middle of a batch, that takes a store with a changelog or withheld output, and
    /// no dead letters.
    pub fn can_commit(&self) -> bool {
        let can_split = self.in_flight_store.is_some() || self.shared.state.borrow().batch_start.is_some();
        !self.is_suspended() || (can_split && self.shared.batch.borrow().barred.is_none())
    }

    /// Whether [`Task::seal`] may follow the last piece.
    pub fn is_flushed(&self) -> bool {
        let batch = self.shared.batch.borrow();
        if batch.is_suspended { batch.is_flushing } else { batch.precedes_commit }
    }

    /// Whether a commit would hold anything new.
    pub fn is_dirty(&self, now: i64) -> bool {
        let batch = self.shared.batch.borrow();
        if batch.is_suspended {
            return self.touched || !self.stopped_in_flight;
        }
        self.touched
            || self.has_backlog()
            || (self.shared.plan.0.plan.progress_topic.is_some()
                && batch.probes.is_due(batch.own_probe(), &batch.source_times(), now))
            || self.frontier(&batch) != batch.frontier
            || !batch.states(now).eq(self.committed.iter().copied())
    }

    /// Closes the commit buffers, right after a flush. `owner` goes into the offsets' metadata.
    pub fn seal(&mut self, owner: &str) -> Result<Sealed, TaskError> {
        assert!(self.is_flushed() && self.can_commit(), "the caches are flushed before a commit");
        self.save_in_flight()?;
        let mut words = self.words_for_swap()?.into_iter();
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        let mut announcement = Announcement::default();
        // Records that precede the marks may still be on their way.
        if self.shared.plan.0.plan.progress_topic.is_some() && !batch.is_suspended {
            let (own, times, now) = (batch.own_probe(), batch.source_times(), batch.wall_time);
            let (probe, marks) = (batch.probes.take(own, &times, now), std::mem::take(&mut state.marks));
            announcement = Announcement::new(batch.partition, probe, marks);
        }
        let mut changes = Vec::new();
        for &index in &self.stores {
            let (generation, sealed) = state.store(index).store.seal()?;
            changes.push((index, generation, sealed));
        }
        (state.cached_bytes, state.commit_requested, self.touched) =
            (0, false, batch.is_suspended && !self.stopped_in_flight);
        self.committed = batch.states(batch.wall_time).collect();
        let redriven = self.redriven.map(Redriven::to_word).unwrap_or_default();
        let offsets = batch.inputs.iter().zip(&self.committed).map(|(input, (offset, mark))| {
            let ended = mark.has_ended() && !state.has_backlog && !batch.is_suspended;
            let metadata = input.progress.write(owner, ended, batch.is_suspended, *offset, input.done());
            let metadata = metadata + &words.next().unwrap_or_default() + &redriven;
            (input.place.clone(), Resume { offset: *offset, metadata })
        });
        let offsets = state.withheld_offsets(owner, &redriven).unwrap_or_else(|| offsets.collect());
        state.was_split = batch.is_suspended && !state.calls.is_empty();
        let splits_record = state.nodes.iter().any(|node| node.started.is_some());
        Ok(Sealed { changes, offsets, announcement, splits_record })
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
        let total = self.footprint().max(1);
        let mut state = self.shared.state.borrow_mut();
        for held in state.stores.iter_mut().flatten() {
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
