//! What the nodes of one task read from: its inputs, and which of their records are in the current batch.

use std::cell::RefCell;

use rillway_expr::Origin;
use rillway_plan::TopicRole;
use rillway_record::{FieldNames, Offset, Partition, RawRecord, RecordBuffer};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::input::{Head, Input};
use super::order::{Frontier, Label};
use super::probe::{Probe, Probes, SourceTime};
use super::task_state::TaskState;
use super::watermark::Silence;
use super::{Program, SubTopology, Watermark};

pub(super) struct Shared {
    pub plan: Program,
    pub sub_topology: usize,
    pub batch: RefCell<BatchState>,
    pub state: RefCell<TaskState>,
}

/// A task's inputs and clocks. Only the task changes them, between batches.
pub(super) struct BatchState {
    pub partition: Partition,
    /// A copy of the plan's field names. Each record counts a reference to it, which threads would contend for.
    pub fields: FieldNames,
    pub ordered: bool,
    pub precedes_commit: bool,
    /// The batch has more [pieces](super::piece) to run.
    pub is_suspended: bool,
    /// The current piece only flushes the nodes, and the count of such pieces. Each has a position of its own.
    pub is_flushing: bool,
    pub flushes: u32,
    pub wall_time: i64,
    pub inputs: Vec<Input>,
    pub picked: Vec<Picked>,
    /// The picked records, if an earlier owner of the task took them from the inputs, or they are dead letters.
    pub inherited: Option<RecordBuffer>,
    /// Present in a batch of [dead letters](super::redrive): the edges that they must not take, each as a node and port.
    pub barred: Option<Vec<(usize, usize)>>,
    pub stream_time: i64,
    pub stream_time_before: i64,
    /// The label of each picked record, where order matters.
    pub labels: Vec<Label>,
    /// The label of what nodes emit at the end of the batch, unless a timer releases it.
    pub last_label: Label,
    /// The greatest time among the labels so far.
    pub order_time: i64,
    /// What the task promises as of the batch that precedes a commit.
    pub frontier: Frontier,
    pub probes: Probes,
    /// The queues for which the next record waits.
    pub awaited: Vec<Choice>,
    pub intake: Intake,
    /// The version is about to [swap](super::swap) with another.
    pub swaps: bool,
    pub is_shadow: bool,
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

impl BatchState {
    pub fn len(&self) -> u32 {
        self.picked.len() as u32
    }

    /// The input of a picked record, the buffer that holds it, and its index there.
    #[inline]
    fn locate(&self, index: u32) -> Option<(&Input, &RecordBuffer, usize)> {
        let picked = self.picked.get(index as usize)?;
        let input = &self.inputs[picked.input as usize];
        Some((input, self.inherited.as_ref().unwrap_or(input.records()), picked.index as usize))
    }

    #[inline]
    pub fn origin(&self, index: u32) -> Option<Origin<'_>> {
        self.locate(index).map(|(input, records, index)| input.origin(*records.label(index)))
    }

    pub fn raw(&self, index: u32) -> Option<(&Input, Origin<'_>, RawRecord<'_>)> {
        let (input, records, index) = self.locate(index)?;
        let (offset, raw) = records.get(index);
        Some((input, input.origin(*offset), raw))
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

    /// Whether a record that the application wrote for itself is next in one of the inputs.
    pub fn has_own_record(&self, plan: &Program) -> bool {
        let is_users = |input: &Input| {
            plan.layout().topic(&input.place.topic).is_some_and(|topic| matches!(topic.role, TopicRole::Input { .. }))
        };
        self.inputs.iter().any(|input| input.waiting() > 0 || (input.head.is_some() && !is_users(input)))
    }

    /// What the task would say in a probe.
    pub fn own_probe(&self) -> Probe {
        self.inputs.iter().map(Input::probe).fold(Probe { furthest: self.order_time, ..Probe::NONE }, Probe::and)
    }

    /// The time of each user's partition that other tasks need to know of.
    pub fn source_times(&self) -> SmallVec<[SourceTime; 4]> {
        let has_ended = |source| self.inputs.iter().filter(|it| it.plan.source == source).all(Input::has_ended);
        let time_of = |Input { plan, progress, .. }: &Input| SourceTime {
            source: plan.source,
            time: progress.time,
            ended_in: (plan.peers > 0 && has_ended(plan.source)).then_some(self.partition),
        };
        self.inputs.iter().filter(|input| input.plan.peers > 0 || input.probe() != Probe::NONE).map(time_of).collect()
    }

    /// An input's mark. While it is quiet, its time follows its source's other partitions, as if one task read them
    /// all.
    fn mark_of_input(&self, input: &Input, now: i64) -> Watermark {
        let mark = input.mark(now);
        if mark.has_ended() && input.plan.peers > 0 {
            // It ends together with the source's other partitions, and goes by their time until then.
            let newest = self.probes.newest_of(input.plan.source).max(input.progress.time);
            let is_last = self.probes.ends_of(input.plan.source) >= input.plan.peers as usize;
            return if is_last { Watermark { newest, ..mark } } else { Watermark::at(newest) };
        }
        if mark.has_ended() || !input.is_caught_up() {
            return mark;
        }
        Watermark { newest: self.probes.newest_of(input.plan.source).min(mark.closing).max(mark.newest), ..mark }
    }

    /// The offset and mark of each input. A commit is due when these have changed.
    pub fn states(&self, now: i64) -> impl Iterator<Item = (Offset, Watermark)> {
        self.inputs.iter().map(move |input| {
            let mut mark = self.mark_of_input(input, now);
            if !input.is_internal() {
                mark.silence = mark.silence.map(Silence::rounded);
            }
            (input.offset(), mark)
        })
    }

    /// Lets time pass for the inputs that are quiet.
    pub fn pass_time(&mut self, now: i64) {
        if self.swaps || self.is_shadow {
            return;
        }
        let others = self.own_probe().and(self.probes.heard);
        self.inputs.iter_mut().for_each(|input| input.pass_time(others, now));
    }

    pub fn mark_of(&self, node: usize, now: i64) -> Watermark {
        let own = self.inputs.iter().filter(|input| input.plan.node == node);
        let mark = own.map(|input| self.mark_of_input(input, now)).fold(Watermark::ENDED, Watermark::and);
        // A table that is only looked up sends no marks, but what it has yet to read counts too.
        let silence = mark.silence.filter(|_| self.inputs.iter().all(Input::is_caught_up));
        if mark.has_ended() { mark } else { Watermark { silence, frontier: self.frontier, ..mark } }
    }
}

/// The index of an input, and of one of its channels.
pub(super) type Choice = (usize, usize);

/// Which records a task takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intake {
    #[default]
    Open,
    /// Only records that the application wrote for itself, and those of users that come before one of them, so that
    /// joins see what they always would.
    Draining,
    Paused,
}
