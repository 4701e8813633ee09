//! Picks a task's next record where [order](super::order) matters.
//!
//! Each user's partition is one queue, and a repartition topic has one for each upstream task. The
//! record with the least label is next, once every empty queue's frontier has passed it. So a task
//! waits for an upstream task that has earlier records to read, and for one that is at its end only
//! until that has answered a [probe](super::probe).

use super::batch_state::{BatchState, Choice};
use super::input::{Head, Input, Queue};
use super::order::{Frontier, Label};

fn queues(inputs: &[Input]) -> impl Iterator<Item = (Choice, Queue<'_>)> {
    let own = inputs.iter().enumerate();
    own.flat_map(|(index, input)| input.queues().enumerate().map(move |(channel, queue)| ((index, channel), queue)))
}

/// The queues that may still have a record which precedes the chosen one.
fn obstacles<'a>(inputs: &'a [Input], chosen: Choice, label: &'a Label) -> impl Iterator<Item = Choice> + 'a {
    let is_users = |input: usize| !inputs[input].is_internal();
    let is_obstacle = move |(other, queue): &(Choice, Queue<'_>)| match queue.head {
        Some(head) => head.order < label.order && queue.frontier.complete_to < label.read_at,
        // The task has just seen for itself that this partition is at its end.
        None if is_users(other.0) && is_users(chosen.0) => false,
        None => !queue.frontier.has_passed(label),
    };
    queues(inputs).filter(is_obstacle).map(|(other, _)| other)
}

impl BatchState {
    /// As [`BatchState::next_input`], for a task that labels its records.
    pub fn next_in_order(&mut self) -> Option<Choice> {
        let mut unordered: Option<(i64, usize)> = None;
        for (index, input) in self.inputs.iter_mut().enumerate().filter(|(_, input)| !input.plan.merges) {
            input.fill_head(&self.fields, self.wall_time);
            let timestamp = match &input.head {
                Some(Head::Change(change, _)) => change.record.timestamp,
                Some(_) => return Some((index, 0)),
                None if input.lags() => return None,
                None => continue,
            };
            if input.plan.is_ordered() {
                input.label_head();
            } else {
                unordered = Some(unordered.map_or((timestamp, index), |known| known.min((timestamp, index))));
            }
        }
        let inputs = &self.inputs;
        let heads = || queues(inputs).filter_map(|(choice, queue)| Some((choice, queue.head?)));
        let least = heads().min_by(|a, b| a.1.order.cmp(&b.1.order));
        let unordered = unordered.filter(|(time, _)| least.is_none_or(|(_, label)| *time < label.order.time));
        if let Some((_, index)) = unordered {
            return Some((index, 0));
        }
        let least = least?;
        let is_free = |(choice, label): &(Choice, &Label)| obstacles(inputs, *choice, label).next().is_none();
        // New records with early times, as of a table, must not keep one that has long been waiting.
        let oldest = || heads().min_by_key(|(_, label)| label.read_at).filter(is_free);
        if let Some((choice, _)) = Some(least).filter(is_free).or_else(oldest) {
            return Some(choice);
        }
        self.probes.need(least.1.read_at);
        self.awaited = obstacles(inputs, least.0, least.1).collect();
        None
    }

    /// What the task can promise of the labels of the records that it has yet to process.
    pub fn frontier(&self) -> Frontier {
        let of_queue = |(_, Queue { head, frontier }): (Choice, Queue<'_>)| match head {
            Some(Label { order, horizon, .. }) => {
                Frontier { time: order.time, as_of: Frontier::ENDED.as_of, horizon: *horizon, ..frontier }
            }
            None => frontier,
        };
        queues(&self.inputs).map(of_queue).fold(Frontier::ENDED, Frontier::and)
    }
}
