//! Feeds dead letters to the steps where they failed, in batches of their own.
//!
//! Every task reads all letters of a redrive, and a [`LetterSorter`] picks its own. The other steps that took a record
//! the first time are barred from it. A commit never falls within such a batch, as the bars are not stored.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use rillway_expr::Origin;
use rillway_plan::{Carries, OnError, Op, Return, SubTopology};
use rillway_record::{DataError, Offset, Partition, Partitioner, RawRecord, Record, RecordBuffer, Route};
use smallvec::smallvec;

use super::batch_state::{BatchState, Picked};
use super::item::{Item, OF_INPUT, Position, Tag};
use super::redriven::{LetterPlace, Redriven};
use super::retry::{self, LetterWriter, Retry};
use super::task_state::{Fault, TaskState, Undone};
use super::{Delivery, InputOrigin, Program, Task};
use crate::func::guarded;
use crate::keys::hash_as;
use crate::linker::Linker;

/// One retry of a letter, for one task.
pub struct Letter {
    place: LetterPlace,
    way: Way,
    /// What to feed, as a buffer of one record: the input's record at its offset, or else the letter itself.
    raw: RecordBuffer,
}

#[derive(Clone, PartialEq)]
enum Way {
    /// From an input's topic to a node.
    FromInput { topic: Arc<str>, node: usize },
    /// Straight to a node's port.
    AsItWas { node: usize, port: u16, record: Box<Record> },
    /// This version lacks its step. It is written again, so that a later redrive finds it.
    Nowhere,
    /// It has no retry, and is only counted.
    Left,
}

/// Picks one task's part of a redrive.
pub struct LetterSorter {
    pub program: Program,
    pub sub_topology: usize,
    pub partition: Partition,
    pub application: String,
    /// The last versions that read the whole input again, for the stores alone and for everything. Earlier versions'
    /// letters would count a second time.
    pub rebuilt_in: u32,
    pub reset_in: u32,
}

impl LetterSorter {
    /// The task's letters among these records of a partition, from the place `next` on.
    pub fn pick(&self, partition: Partition, records: &RecordBuffer, next: LetterPlace) -> Vec<Letter> {
        let (mut picked, plan) = (Vec::new(), self.program.plan());
        for (offset, letter) in records.iter() {
            let writer = LetterWriter::of(letter);
            let is_own = writer.as_ref().is_some_and(|it| it.application == self.application);
            let version = writer.as_ref().map_or(u32::MAX, |writer| writer.version);
            // A letter that names no writer is of an earlier release.
            if (!is_own && (writer.is_some() || retry::header(letter, "node").is_none())) || version < self.reset_in {
                continue;
            }
            let retries: Vec<_> = Retry::all_of(letter).collect();
            for index in (0..retries.len().max(1)).filter(|index| (partition, *offset, *index as u32) >= next) {
                let (task, way) = match retries.get(index).map(|retry| self.route(retry, letter)) {
                    Some(Some((task @ (part, _), Way::FromInput { node, .. } | Way::AsItWas { node, .. })))
                        if version < self.rebuilt_in && plan.reaches_a_store(part, node) =>
                    {
                        // The stores have the record, but a rebuild writes no stream.
                        if !plan.reaches_a_stream(part, node) {
                            continue;
                        }
                        (task, Way::Left)
                    }
                    // It would overwrite a later row.
                    Some(Some((task @ (part, _), Way::FromInput { node, .. } | Way::AsItWas { node, .. })))
                        if plan
                            .nodes_behind(part, node)
                            .iter()
                            .any(|it| matches!(it.step.op(), Op::ToTable { of_table: false, .. })) =>
                    {
                        (task, Way::Left)
                    }
                    Some(Some(routed)) => routed,
                    Some(None) => ((0, Partition(0)), Way::Nowhere),
                    None => ((0, Partition(0)), Way::Left),
                };
                if task == (self.sub_topology, self.partition) {
                    let raw = contents(&way, letter, index).unwrap_or_default();
                    let way = if raw.is_empty() && !matches!(way, Way::AsItWas { .. }) { Way::Left } else { way };
                    picked.push(Letter { place: (partition, *offset, index as u32), way, raw });
                }
            }
        }
        picked
    }

    /// The task that a retry is for, and its way there.
    fn route(&self, retry: &Retry, letter: RawRecord<'_>) -> Option<((usize, Partition), Way)> {
        let parts = &self.program.0.sub_topologies;
        let Some(record) = &retry.record else {
            let topic = retry::header(letter, "topic")?;
            let index = self.program.layout().reader_of(topic)?;
            let input =
                parts[index].inputs.iter().find(|it| *it.topic == *topic && retry.partition.0 < it.partitions)?;
            let (nodes, reached) = (&parts[index].nodes, parts[index].reached_from(input.node));
            let first =
                |is_it: &dyn Fn(&str) -> bool| (0..nodes.len()).find(|at| reached[*at] && is_it(&nodes[*at].name));
            // The fix may have replaced the step, and then the record goes to the start of its pipeline.
            let pipeline = retry.step.find('/').map(|end| &retry.step[..=end]);
            let node = first(&|name| retry.step.is_empty() || name == retry.step)
                .or_else(|| first(&|name| pipeline.is_some_and(|pipeline| name.starts_with(pipeline))))?;
            let is_open = nodes[node].returns != Return::Never && !matches!(input.origin, InputOrigin::Repartition);
            return is_open.then(|| ((index, retry.partition), Way::FromInput { topic: input.topic.clone(), node }));
        };
        let find = |(index, part): (usize, &SubTopology)| {
            let node = part.nodes.iter().position(|it| it.name == retry.step)?;
            let is_alike =
                retry::likeness(part, node, retry.port).iter().zip(retry.likeness).any(|(now, then)| *now == then);
            is_alike.then_some((index, node))
        };
        let (index, node) = self.program.plan().sub_topologies.iter().enumerate().find_map(find)?;
        let (part, record) = (&parts[index], retry::decode(record, &self.program.0.fields).ok()?);
        part.nodes[node].edges.get(usize::from(retry.port)).filter(|_| part.nodes[node].returns != Return::Never)?;
        let partition = self.partition_of(&record, index, node).unwrap_or(Partition(retry.partition.0 % part.tasks));
        Some(((index, partition), Way::AsItWas { node, port: retry.port, record: record.into() }))
    }

    /// Where the first store behind a node has the record's key now, since a reshard may have moved it.
    fn partition_of(&self, record: &Record, part: usize, node: usize) -> Option<Partition> {
        let (plan, key) = (self.program.plan(), Some(record.key.unwindowed()).filter(|key| !key.is_null())?);
        let part = &plan.sub_topologies[part];
        let behind = part.nodes.iter().zip(part.reached_from(node)).filter(|(_, is_reached)| *is_reached);
        let views = |node: &rillway_plan::PlannedNode| node.views.iter().flatten().map(|view| view.store).next();
        let store = behind.filter_map(|(node, _)| node.step.stores.first().copied().or(views(node))).next()?;
        let layout = plan.layout();
        let (format, partitions) = (plan.stores[store.0].placed.as_ref())
            .filter(|_| layout.partitioner_beside(&layout.stores[store.0]) == Partitioner::Murmur2)?;
        let format = Linker::new(&plan.logical.graph.code, &[]).format(format);
        Some(Partition(hash_as(&format, key, &mut Vec::new()).ok()? % partitions))
    }
}

/// What [`Letter::raw`] holds, unless the letter lacks it.
fn contents(way: &Way, letter: RawRecord<'_>, retry: usize) -> Option<RecordBuffer> {
    let mut raw = RecordBuffer::default();
    match way {
        Way::FromInput { .. } if retry::header(letter, "omitted").is_none() => {
            let [offset, timestamp] = ["offset", "timestamp"].map(|name| retry::header(letter, name)?.parse().ok());
            raw.push(
                Offset(offset?),
                RawRecord { timestamp: timestamp?, headers: &retry::own_headers(letter.headers), ..letter },
            );
        }
        Way::Nowhere => {
            let headers = retry::with_retries(letter.headers, |index| index == retry);
            raw.push(Offset(0), RawRecord { headers: &headers, ..letter });
        }
        _ => {}
    }
    Some(raw)
}

/// The edges by which a record on its way to `node` has also gone elsewhere, each as the node and port that it leads to.
fn side_edges(part: &SubTopology, node: usize) -> Vec<(usize, usize)> {
    let on_path = part.leading_to(node);
    let edges = part
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(to, it)| it.edges.iter().zip(0..).map(move |(edge, port)| (edge, to, port)));
    // Another output of a `branch` stays open, since a fix may send the record there instead.
    let side = edges.filter(|(edge, to, _)| {
        edge.carries != Carries::Lookup
            && edge.from != node
            && !on_path[*to]
            && part.takers(edge.from, edge.output).any(|taker| on_path[taker])
    });
    side.map(|(_, to, port)| (to, port)).collect()
}

impl Task {
    /// Has its dead letters say who wrote them, and how to retry them.
    pub fn sign_letters(&mut self, writer: LetterWriter) {
        self.shared.state.borrow_mut().letter_writer = Some(writer);
    }

    /// Where the redrive with this number goes on, unless the task has done its part.
    pub fn redrive_from(&mut self, number: u32) -> Option<LetterPlace> {
        self.redriven.take_if(|redriven| redriven.number < number);
        self.redriven.get_or_insert(Redriven::start(number)).next
    }

    /// Says that the task has been given all its letters.
    pub fn end_redrive(&mut self) {
        self.touched |= self.redriven.as_mut().and_then(|redriven| redriven.next.take()).is_some();
    }

    /// As [`Task::begin`], for a batch of the first few letters that go the same way.
    pub fn begin_redrive(
        &mut self,
        letters: &mut VecDeque<Letter>,
        max_records: usize,
        now: i64,
    ) -> Option<Vec<(usize, Delivery)>> {
        if self.is_suspended() || !self.started || !self.unready.is_empty() || self.has_backlog() {
            return None;
        }
        let (shared, way) = (self.shared.clone(), letters.front()?.way.clone());
        let (mut batch, mut state, part) =
            (shared.batch.borrow_mut(), shared.state.borrow_mut(), shared.sub_topology());
        let mut deliveries = self.start(&mut batch, false, now);
        batch.inherited = Some(RecordBuffer::default());
        batch.barred = Some(if let Way::FromInput { node, .. } = way { side_edges(part, node) } else { Vec::new() });
        let is_alike = |other: &Way| match (&way, other) {
            (Way::AsItWas { node, .. }, Way::AsItWas { node: other, .. }) => node == other,
            _ => way == *other,
        };
        let (mut redriven, limit) = (self.redriven?, if part.one_at_a_time { 1 } else { max_records.max(1) });
        for index in 0..limit as u32 {
            let Some(Letter { place, way, raw }) = letters.pop_front_if(|letter| is_alike(&letter.way)) else { break };
            redriven.next = Some((place.0, place.1, place.2 + 1));
            let position = Position { index, path: if part.labels { smallvec![OF_INPUT] } else { smallvec![] } };
            match way {
                Way::Left => redriven.left += 1,
                Way::Nowhere => {
                    redriven.failed += 1;
                    let OnError::DeadLetter(topic) = &shared.plan.layout().settings.on_error else { continue };
                    let (letter, at) =
                        (RawRecord { timestamp: now, ..raw.get(0).1 }, batch.ordered.then_some(&position));
                    state.send(at, &topic.as_str().into(), Route::To(place.0), letter);
                }
                Way::FromInput { topic, .. } => {
                    redriven.fed += 1;
                    self.take_again((&topic, &raw), position, &mut batch, &mut state, &mut deliveries);
                }
                Way::AsItWas { node, port, record } => {
                    redriven.fed += 1;
                    // It stems from no input of the batch, so it stands where a node's own releases do.
                    let position = Position { index: 0, path: smallvec![0, index] };
                    let tag = Tag { position, stamp: record.timestamp, released: true, port, ..Tag::default() };
                    state.nodes[node].waiting.push_back(Item { change: (*record).into(), tag });
                }
            }
        }
        (self.redriven, self.touched) = (Some(redriven), true);
        self.label_end(&mut batch);
        Some(deliveries)
    }

    /// Adds a record to the batch as if its input had given it again.
    fn take_again(
        &self,
        (topic, raw): (&str, &RecordBuffer),
        position: Position,
        batch: &mut BatchState,
        state: &mut TaskState,
        deliveries: &mut [(usize, Delivery)],
    ) {
        let which = batch.inputs.iter().position(|input| *input.place.topic == *topic).expect("the sorter found it");
        let (input, (offset, raw)) = (&batch.inputs[which], raw.get(0));
        let InputOrigin::User(source) = &input.plan.origin else { unreachable!("the sorter takes only users' topics") };
        let (origin, node, time) =
            (Origin { topic, partition: batch.partition, offset: *offset }, input.plan.node, input.progress.time);
        let check = |timestamp| input.wait.check(timestamp, batch.wall_time);
        let decode =
            || guarded(|| source.decode(origin, (raw, None), &batch.fields, Some(Instant::now()), time, check));
        match self.shared.plan.0.functions.blocking(|| DataError::blocking(decode)) {
            Ok(record) => {
                let tag = Tag { position, stamp: time.max(record.timestamp), ..Tag::default() };
                let (_, delivery) = deliveries.iter_mut().find(|(source, _)| *source == node).expect("it has a source");
                delivery.items.push(Item { change: record.into(), tag });
            }
            Err(cause) => {
                let (node, undone) = (self.shared.sub_topology().nodes[node].name.clone(), Some(Undone::default()));
                state.faults.push(Fault { position, node, cause, released: None, combined: 0, undone });
            }
        }
        batch.picked.push(Picked { input: which as u32, index: batch.len(), stream_time: batch.stream_time });
        batch.inherited.iter_mut().for_each(|records| records.push(*offset, raw));
    }
}
