//! What a task shares with its nodes, and the order in which its inputs' records are taken.

use std::cell::RefCell;

use rillway_expr::Origin;
use rillway_record::{FieldNames, Partition, RawRecord};

use super::Mark;
use super::input::{Head, Input};
use super::ledger::Ledger;
use crate::layout::TopicRole;
use crate::plan::{Plan, SubTopology};

pub(super) struct Shared {
    pub plan: Plan,
    pub sub_topology: usize,
    pub round: RefCell<Round>,
    pub ledger: RefCell<Ledger>,
}

/// The inputs, and which of their records are in the batch in flight.
pub(super) struct Round {
    pub partition: Partition,
    /// A copy of the plan's. Each record counts a reference to it, which threads would contend for.
    pub fields: FieldNames,
    pub ordered: bool,
    pub precedes_commit: bool,
    pub wall_time: i64,
    pub inputs: Vec<Input>,
    pub picked: Vec<Picked>,
    pub stream_time: i64,
    /// Some input was awake when the last batch began.
    pub awake: bool,
}

pub(super) struct Picked {
    pub input: u32,
    pub index: u32,
    pub stream_time: i64,
}

impl Shared {
    pub fn sub_topology(&self) -> &SubTopology {
        &self.plan.0.sub_topologies[self.sub_topology]
    }
}

impl Round {
    pub fn len(&self) -> u32 {
        self.picked.len() as u32
    }

    #[inline]
    pub fn raw(&self, index: u32) -> Option<(&Input, Origin<'_>, RawRecord<'_>)> {
        let picked = self.picked.get(index as usize)?;
        let input = &self.inputs[picked.input as usize];
        let (origin, raw) = input.raw(picked.index as usize);
        Some((input, origin, raw))
    }

    pub fn stream_time_at(&self, index: u32) -> i64 {
        self.picked.get(index as usize).map_or(self.stream_time, |picked| picked.stream_time)
    }

    /// The input whose head is earliest; none while an input lags, as its next record may be earlier.
    #[inline]
    pub fn next_input(&mut self) -> Option<usize> {
        let mut earliest: Option<(i64, usize)> = None;
        for (index, input) in self.inputs.iter_mut().enumerate() {
            input.fill_head(&self.fields, self.wall_time);
            let timestamp = match &input.head {
                Some(Head::Change(change, _)) => change.record.timestamp,
                Some(_) => i64::MIN,
                None if input.lags() => return None,
                None => continue,
            };
            earliest = Some(earliest.map_or((timestamp, index), |known| known.min((timestamp, index))));
        }
        earliest.map(|(_, index)| index)
    }

    /// A record that the application wrote for itself is next in one of the inputs.
    pub fn has_own_record(&self, plan: &Plan) -> bool {
        let is_users = |input: &Input| {
            plan.layout().topic(&input.place.topic).is_some_and(|topic| matches!(topic.role, TopicRole::Input { .. }))
        };
        self.inputs.iter().any(|input| input.head.is_some() && !is_users(input))
    }

    /// When the first input wakes, the others may be about to, so they all count again for a while.
    pub fn note_waking(&mut self, now: i64) {
        let awake = self.inputs.iter().any(|input| input.patience.marks_wanted && input.is_awake(now));
        if awake && !self.awake {
            self.inputs.iter_mut().for_each(|input| input.rouse(now));
        }
        self.awake = awake;
    }

    pub fn mark_of(&self, node: usize, now: i64) -> Mark {
        let own = || self.inputs.iter().filter(|input| input.plan.node == node);
        let mark = own().map(|input| input.mark(now)).fold(Mark::Ended, Mark::and);
        // A source takes its topics in timestamp order, and stamps records with the time of them all.
        let time = own().filter(|input| !input.is_internal()).map(|input| input.progress.time).max();
        // A table that is only looked up sends no marks, but what it has yet to read counts too.
        let mark = if self.inputs.iter().all(Input::is_caught_up) { mark } else { mark.without_silence() };
        mark.map(|own_time| time.unwrap_or(own_time))
    }
}
