//! The end of each batch, and what a commit takes from a task.

use rillway_record::{Outbox, Partition, RawRecord, Route, TopicPartition};
use rillway_state::{Changes, Generation};

use super::dead_letter::settle_faults;
use super::{Resume, Task, TaskError};

/// All that one commit holds of a task.
pub struct Sealed {
    /// For each of the task's stores: its index in the layout, and its changes.
    pub changes: Vec<(usize, Generation, Changes)>,
    pub offsets: Vec<(TopicPartition, Resume)>,
}

impl Task {
    /// Ends the batch, and gives what it wrote.
    pub fn finish(&mut self) -> Result<Outbox, TaskError> {
        let (mut round, mut ledger) = (self.shared.round.borrow_mut(), self.shared.ledger.borrow_mut());
        if let Some(error) = ledger.fatal.clone() {
            return Err(error);
        }
        settle_faults(&self.shared.plan.layout().settings.on_error, &round, &mut ledger)?;
        for held in ledger.stores.iter_mut().flatten() {
            held.store.end_batch();
            held.history.iter_mut().for_each(Vec::clear);
        }
        ledger.figures.processed += u64::from(round.len());
        let (mut output, now) = (ledger.take_outbox(), round.wall_time);
        if let Some(topic) = self.shared.plan.0.plan.progress_topic.as_ref().filter(|_| round.precedes_commit)
            && let (own, times) = (round.own_probe(), round.source_times())
            && let Some(probe) = round.probes.take(own, &times, now)
        {
            output.push(topic, Route::To(Partition(0)), RawRecord::new(None, Some(&probe), now));
        }
        Ok(output)
    }

    /// Whether a commit would hold anything new.
    pub fn is_dirty(&self, now: i64) -> bool {
        let round = self.shared.round.borrow();
        self.touched
            || self.has_backlog()
            || (self.shared.plan.0.plan.progress_topic.is_some()
                && round.probes.is_due(round.own_probe(), &round.source_times(), now))
            || self.frontier(&round) != round.frontier
            || !round.states(now).eq(self.committed.iter().copied())
    }

    /// Closes the commit buffers, right after a flush. `owner` goes into the offsets' metadata.
    pub fn seal(&mut self, owner: &str) -> Result<Sealed, TaskError> {
        let (round, mut ledger) = (self.shared.round.borrow(), self.shared.ledger.borrow_mut());
        assert!(round.precedes_commit, "the caches are flushed before a commit");
        let mut changes = Vec::new();
        for &index in &self.stores {
            let (generation, sealed) = ledger.store(index).store.seal()?;
            changes.push((index, generation, sealed));
        }
        (ledger.cached_bytes, ledger.commit_requested, self.touched) = (0, false, false);
        self.committed = round.states(round.wall_time).collect();
        let offsets = round.inputs.iter().zip(&self.committed).map(|(input, (offset, mark))| {
            let metadata = input.progress.write(owner, mark.has_ended() && !ledger.has_backlog, *offset, input.done());
            (input.place.clone(), Resume { offset: *offset, metadata })
        });
        Ok(Sealed { changes, offsets: offsets.collect() })
    }

    /// The store's shelf now has all that was sealed up to `generation`.
    pub fn settle(&mut self, store: usize, generation: Generation) {
        self.shared.ledger.borrow_mut().store(store).store.settle(generation);
    }

    /// Roughly the memory that its stores' decoded rows take.
    pub fn footprint(&self) -> usize {
        self.shared.ledger.borrow().stores.iter().flatten().map(|held| held.store.footprint()).sum()
    }

    /// Evicts committed rows, so that its stores keep about `budget` bytes in all.
    pub fn trim(&mut self, budget: usize) {
        let total = self.footprint();
        let mut ledger = self.shared.ledger.borrow_mut();
        for held in ledger.stores.iter_mut().flatten().filter(|_| total > budget) {
            held.store.trim((held.store.footprint() as f64 / total as f64 * budget as f64) as usize);
        }
    }

    /// Roughly the memory that only a commit can free.
    pub fn uncommitted_bytes(&self) -> usize {
        let ledger = self.shared.ledger.borrow();
        ledger.cached_bytes + ledger.stores.iter().flatten().map(|held| held.store.uncommitted_bytes()).sum::<usize>()
    }

    pub fn commit_requested(&self) -> bool {
        self.shared.ledger.borrow().commit_requested || self.has_backlog()
    }
}
