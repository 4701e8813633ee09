//! Picks each batch of a task from its inputs.

use smallvec::smallvec;

use super::input::Head;
use super::item::{Item, OF_INPUT, Position, Tag};
use super::ledger::{Fault, Ledger};
use super::merge::Choice;
use super::order::{Frontier, Label, Order};
use super::round::{Picked, Round};
use super::{Delivery, END_OF_TIME, Intake, MAX_TIMESTAMP, Task, TaskError};

impl Task {
    /// Starts a batch of what has arrived, if there is anything to do. Each delivery is for the
    /// host with that index, and [`Task::finish`] follows when all hosts have run.
    pub fn begin(&mut self, max_records: usize, now: i64) -> Option<Vec<(usize, Delivery)>> {
        self.unready.retain_mut(|(format, why)| {
            format.ready_to_write().map_err(|error| *why = error).is_err_and(|()| why.is_unavailable())
        });
        let shared = self.shared.clone();
        let (mut round, mut ledger) = (shared.round.borrow_mut(), shared.ledger.borrow_mut());
        if round.intake == Intake::Paused || !self.unready.is_empty() {
            return None;
        }
        let (mut deliveries, part) = (self.start(&mut round, false, now), shared.sub_topology());
        // Operators ask for their wake-ups in an empty first batch.
        let limit = if !self.started || ledger.has_backlog {
            0
        } else if part.one_at_a_time {
            1
        } else {
            max_records
        };
        while round.picked.len() < limit
            && ledger.fatal.is_none()
            && let Some(choice) =
                if part.labels { round.next_in_order() } else { round.next_input().map(|input| (input, 0)) }
            && self.may_take(&round, choice)
        {
            self.take(choice, &mut round, &mut ledger, &mut deliveries);
            // Only a new fetch tells whether a drained input is still at its end.
            if round.inputs[choice.0].is_drained() && round.inputs[choice.0].lanes.is_none() {
                break;
            }
        }
        let is_due = ledger.fatal.is_some() || ledger.wall_time_due.is_some_and(|due| due <= now);
        if self.started && round.picked.is_empty() && !is_due {
            return None;
        }
        (self.started, self.touched) = (true, true);
        ledger.wall_time_due = None;
        self.label_end(&mut round);
        Some(deliveries)
    }

    #[inline]
    fn may_take(&mut self, round: &Round, (input, lane): Choice) -> bool {
        self.stopped = self.stops_at(&round.inputs[input], lane);
        // Records that other tasks have sent cannot be merged until this one has read as far. That takes
        // the earlier records of all its inputs, also of those whose order does not matter.
        let is_awaited =
            || self.shared.sub_topology().sends_labels && round.frontier().time <= round.probes.heard.furthest;
        !self.stopped && (round.intake == Intake::Open || round.has_own_record(&self.shared.plan) || is_awaited())
    }

    #[inline]
    fn take(&self, (which, lane): Choice, round: &mut Round, ledger: &mut Ledger, to: &mut [(usize, Delivery)]) {
        let part = self.shared.sub_topology();
        let horizon = if part.labels { round.frontier().horizon } else { END_OF_TIME };
        let mut position = Position { index: round.len(), ..Position::default() };
        if part.labels {
            position.path = smallvec![OF_INPUT];
        }
        let input = &mut round.inputs[which];
        if let Err(cause) = input.take_from(lane, &round.fields, round.wall_time) {
            ledger.fatal = Some(self.spill_failure(input, &cause));
            return;
        }
        let (index, head) = input.pop().expect("it was chosen for its head");
        let node = input.plan.node;
        match head {
            Head::Change(change, stamp) => {
                let turn = self.sources.iter().position(|source| *source == node).expect("an input has a source");
                round.stream_time = round.stream_time.max(change.record.timestamp);
                let tag = Tag { position, stamp: stamp.unwrap_or(input.progress.time), ..Tag::default() };
                to[turn].1.items.push(Item { change, tag });
            }
            // Our own record is never skipped: that would silently lose part of a result.
            Head::Unreadable(cause) if input.is_internal() => {
                let (place, offset) = (input.place.clone(), input.raw(index).0.offset);
                ledger.fatal = Some(TaskError::Unreadable { place, offset, cause: cause.to_string() });
            }
            Head::Unreadable(cause) => {
                ledger.tallies.turn_away(node);
                ledger.faults.push(Fault {
                    position,
                    node: part.nodes[node].name.clone(),
                    cause,
                    released: None,
                    combined: 0,
                });
            }
        }
        if part.labels {
            let label = Label { horizon, ..input.label.take().unwrap_or(Label::FIRST) };
            if part.sends_labels {
                round.probes.need(label.read_at);
                round.order_time = round.order_time.max(label.order.time.min(round.stream_time));
            }
            round.labels.push(label);
        }
        round.picked.push(Picked { input: which as u32, index: index as u32, stream_time: round.stream_time });
    }

    /// Starts the batch that precedes a commit: it empties the caches, and carries the marks.
    pub fn begin_flush(&mut self, now: i64) -> Vec<(usize, Delivery)> {
        let (mut round, mut ledger) = (self.shared.round.borrow_mut(), self.shared.ledger.borrow_mut());
        (ledger.wall_time_due, self.started) = (None, true);
        (ledger.released_bytes, ledger.has_backlog) = (0, false);
        round.pass_time(now);
        round.frontier = self.frontier(&round);
        self.label_end(&mut round);
        self.start(&mut round, true, now)
    }

    fn start(&self, round: &mut Round, precedes_commit: bool, now: i64) -> Vec<(usize, Delivery)> {
        (round.precedes_commit, round.wall_time) = (precedes_commit, now);
        round.picked.clear();
        round.labels.clear();
        round.inputs.iter_mut().for_each(|input| input.begin_batch());
        if !precedes_commit {
            round.awaited.clear();
            round.pass_time(now);
        }
        let delivery =
            |node| Delivery { port: 0, items: Vec::new(), mark: precedes_commit.then(|| round.mark_of(node, now)) };
        self.sources.iter().map(|source| (*source, delivery(*source))).collect()
    }

    fn label_end(&self, round: &mut Round) {
        if self.shared.sub_topology().sends_labels {
            let frontier = round.frontier();
            // What the end of the input releases comes behind all of that input.
            let time = if frontier == Frontier::ENDED { MAX_TIMESTAMP } else { round.order_time };
            let read_at = round.probes.clock(round.wall_time);
            round.last_label = Label { order: Order::after(time), read_at, horizon: frontier.horizon };
        }
    }

    /// What the task's next marks would promise.
    pub(super) fn frontier(&self, round: &Round) -> Frontier {
        if self.shared.sub_topology().labels { round.frontier() } else { Frontier::UNKNOWN }
    }
}
