//! Starts each batch of a task: picks records from its inputs, decodes them, and hands them to the source nodes.
//!
//! Records are taken in timestamp order, or by their [labels](super::order) where order across tasks matters. A batch
//! is what has arrived: it ends when the next record is unknown, and never waits for one.

use smallvec::smallvec;

use super::batch_state::{BatchState, Choice, Picked};
use super::input::{Head, Input};
use super::item::{Item, OF_INPUT, Position, Tag};
use super::order::{Frontier, Label, Order};
use super::piece::next_to_resume;
use super::task_state::{Fault, TaskState, TaskStore, Undone};
use super::{Delivery, END_OF_TIME, Intake, MAX_TIMESTAMP, Task, TaskError};

/// A source's delivery starts with room for what was fetched, up to this many records, as growing it would move them all.
const MOST_RESERVED: usize = 512;

impl Task {
    /// Starts a batch of what has arrived, if there is anything to do. Each delivery is for the
    /// host with that index, and [`Task::finish`] follows when all hosts have run.
    pub fn begin(&mut self, max_records: usize, now: i64) -> Option<Vec<(usize, Delivery)>> {
        self.unready.retain_mut(|(format, why)| {
            format.ready_to_write().map_err(|error| *why = error).is_err_and(|()| why.is_unavailable())
        });
        let shared = self.shared.clone();
        let (mut batch, mut state) = (shared.batch.borrow_mut(), shared.state.borrow_mut());
        self.report_lost_batch(&mut state);
        if batch.is_suspended {
            // Without a commit, only a flush bounds the caches.
            let flushes =
                (self.in_flight_store.is_none() || batch.barred.is_some()) && state.cached_bytes > state.release_budget;
            return (self.unready.is_empty() && !self.stopped_in_flight && !state.awaits_calls(batch.ordered))
                .then(|| self.go_on(&mut batch, &mut state, flushes, now));
        }
        if batch.intake == Intake::Paused || !self.unready.is_empty() {
            return None;
        }
        state.note_start(&batch);
        let (mut deliveries, part) = (self.start(&mut batch, false, now), shared.sub_topology());
        // Operators ask for their wake-ups in an empty first batch.
        let limit = if !self.started || state.has_backlog {
            0
        } else if part.one_at_a_time {
            1
        } else {
            max_records
        };
        let deadline = state.piece_limit.deadline();
        while batch.picked.len() < limit
            && (batch.picked.is_empty() || !deadline.has_passed())
            && state.fatal.is_none()
            && let Some(choice) =
                if part.labels { batch.next_in_order() } else { batch.next_input().map(|input| (input, 0)) }
            && self.may_take(&batch, choice)
        {
            self.take(choice, &mut batch, &mut state, &mut deliveries);
            // Only a new fetch tells whether a drained input is still at its end.
            if batch.inputs[choice.0].is_drained() && batch.inputs[choice.0].channels.is_none() {
                break;
            }
        }
        batch.inputs.iter_mut().for_each(Input::take_due_marks);
        let is_due = state.fatal.is_some() || state.wall_time_due.is_some_and(|due| due <= now);
        if self.started && batch.picked.is_empty() && !is_due {
            return None;
        }
        (self.started, self.touched) = (true, true);
        state.wall_time_due = None;
        state.figures.processed += u64::from(batch.len());
        self.label_end(&mut batch);
        Some(deliveries)
    }

    /// Starts the next piece of a suspended batch, or one that only flushes its nodes.
    fn go_on(
        &mut self,
        batch: &mut BatchState,
        state: &mut TaskState,
        flushes: bool,
        now: i64,
    ) -> Vec<(usize, Delivery)> {
        (self.started, self.touched, batch.wall_time) = (true, true, now);
        (batch.is_flushing, batch.flushes) = (flushes, batch.flushes + u32::from(flushes));
        if let Some(node) = next_to_resume(&state.nodes, batch.ordered).filter(|_| !flushes) {
            state.nodes[node].paused_at = None;
        }
        state.stores.iter_mut().flatten().for_each(TaskStore::begin_piece);
        let delivery = || Delivery { port: 0, items: Vec::new(), mark: None, cut: None };
        self.sources.iter().map(|source| (*source, delivery())).collect()
    }

    #[inline]
    fn may_take(&mut self, batch: &BatchState, (input, channel): Choice) -> bool {
        self.stopped = self.stops_at(&batch.inputs[input], channel);
        // Records that other tasks have sent cannot be merged until this one has read as far. That takes
        // the earlier records of all its inputs, also of those whose order does not matter.
        let is_awaited =
            || self.shared.sub_topology().sends_labels && batch.frontier().time <= batch.probes.heard.furthest;
        !self.stopped && (batch.intake == Intake::Open || batch.has_own_record(&self.shared.plan) || is_awaited())
    }

    #[inline]
    fn take(
        &self,
        (which, channel): Choice,
        batch: &mut BatchState,
        state: &mut TaskState,
        to: &mut [(usize, Delivery)],
    ) {
        let part = self.shared.sub_topology();
        let horizon = if part.labels { batch.frontier().horizon } else { END_OF_TIME };
        let mut position = Position { index: batch.len(), ..Position::default() };
        if part.labels {
            position.path = smallvec![OF_INPUT];
        }
        let input = &mut batch.inputs[which];
        if let Err(cause) = input.take_from(channel, &batch.fields, batch.wall_time) {
            state.fatal = Some(self.spill_failure(input, &cause));
            return;
        }
        let (index, head) = input.pop().expect("it was chosen for its head");
        let node = input.plan.node;
        match head {
            Head::Change(change, stamp) => {
                let turn = self.sources.iter().position(|source| *source == node).expect("an input has a source");
                batch.stream_time = batch.stream_time.max(change.record.timestamp);
                let tag = Tag { position, stamp: stamp.unwrap_or(input.progress.time), ..Tag::default() };
                let items = &mut to[turn].1.items;
                if items.is_empty() {
                    items.reserve((input.records().len() - index).min(MOST_RESERVED));
                }
                items.push(Item { change, tag });
            }
            // A record of an internal topic is never skipped: that would silently lose part of a result.
            Head::Unreadable(cause) if input.is_internal() => {
                let (place, offset) = (input.place.clone(), input.raw(index).0.offset);
                state.fatal = Some(TaskError::Unreadable { place, offset, cause: cause.to_string() });
            }
            Head::Unreadable(cause) => {
                state.counts.count_unreadable(node);
                state.faults.push(Fault {
                    position,
                    node: part.nodes[node].name.clone(),
                    cause,
                    released: None,
                    combined: 0,
                    undone: Some(Undone::default()),
                });
            }
        }
        if part.labels {
            let label = Label { horizon, ..input.label.take().unwrap_or(Label::FIRST) };
            if part.sends_labels {
                batch.probes.need(label.read_at);
                batch.order_time = batch.order_time.max(label.order.time.min(batch.stream_time));
            }
            batch.labels.push(label);
        }
        batch.picked.push(Picked { input: which as u32, index: index as u32, stream_time: batch.stream_time });
    }

    /// Starts the empty batch that precedes a commit. It flushes the caches, and carries the marks. If that batch is
    /// suspended, the caller runs its other pieces too, or calls this again to commit in its middle.
    pub fn begin_flush(&mut self, now: i64) -> Vec<(usize, Delivery)> {
        let shared = self.shared.clone();
        let (mut batch, mut state) = (shared.batch.borrow_mut(), shared.state.borrow_mut());
        self.report_lost_batch(&mut state);
        if batch.is_suspended {
            return self.go_on(&mut batch, &mut state, true, now);
        }
        (state.wall_time_due, self.started) = (None, true);
        (state.released_bytes, state.has_backlog, state.batch_start) = (0, false, None);
        batch.pass_time(now);
        batch.frontier = self.frontier(&batch);
        self.label_end(&mut batch);
        self.start(&mut batch, true, now)
    }

    pub(super) fn start(&self, batch: &mut BatchState, precedes_commit: bool, now: i64) -> Vec<(usize, Delivery)> {
        (batch.precedes_commit, batch.wall_time) = (precedes_commit, now);
        (batch.is_flushing, batch.flushes, batch.inherited) = (false, 0, None);
        batch.stream_time_before = batch.stream_time;
        batch.picked.clear();
        batch.barred = None;
        batch.labels.clear();
        batch.inputs.iter_mut().for_each(|input| input.begin_batch());
        if !precedes_commit {
            batch.awaited.clear();
            batch.pass_time(now);
        }
        let delivery = |node| Delivery {
            port: 0,
            items: Vec::new(),
            mark: precedes_commit.then(|| batch.mark_of(node, now)),
            cut: None,
        };
        self.sources.iter().map(|source| (*source, delivery(*source))).collect()
    }

    pub(super) fn label_end(&self, batch: &mut BatchState) {
        if self.shared.sub_topology().sends_labels {
            let frontier = batch.frontier();
            // What the end of the input releases comes behind all of that input.
            let time = if frontier == Frontier::ENDED { MAX_TIMESTAMP } else { batch.order_time };
            let read_at = batch.probes.clock(batch.wall_time);
            batch.last_label = Label { order: Order::after(time), read_at, horizon: frontier.horizon };
        }
    }

    /// The frontier that the task's next marks would carry.
    pub(super) fn frontier(&self, batch: &BatchState) -> Frontier {
        if self.shared.sub_topology().labels { batch.frontier() } else { Frontier::UNKNOWN }
    }
}
