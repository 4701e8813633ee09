//! A task as its owner sees it: how it is set up, fed and steered. [`batch`](super::batch) and [`commit`](super::commit) drive it.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use rillway_expr::Origin;
use rillway_plan::StoreId;
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, FieldNames, Format, Offset, Partition, SchemaFormat, TopicPartition};
use rillway_state::{Backend, Cell, Store};

use super::batch_state::{BatchState, Shared};
use super::counts::NodeCounts;
use super::input::{Arrival, Input};
use super::input_wait::InputWait;
use super::key_types::KeyTypes;
use super::node_calls::NodeCalls;
use super::order::{Frontier, Label};
use super::probe::Probes;
use super::progress::{Progress, has_records_in_flight};
use super::redriven::Redriven;
use super::task_state::{Resume, TaskState, TaskStore};
use super::{BadRecord, Figures, Host, Intake, PieceLimit, Program, ProgressReader, TaskError, Watermark};

/// With fewer records than this in its channels, an input is fetched from even if nothing waits for it.
const READ_AHEAD: usize = 1024;
/// See [`Task::limit_release`].
const DEFAULT_RELEASE_BUDGET: usize = 4 << 20;

pub struct TaskSetup<'a> {
    pub plan: &'a Program,
    pub sub_topology: usize,
    pub partition: Partition,
    /// The committed offset and metadata of each of [`Program::inputs`].
    pub resume: Vec<Resume>,
    /// The committed contents of each of [`Program::stores`] and [`Program::global_tables`].
    pub backend: &'a dyn Fn(usize) -> Arc<dyn Backend>,
    /// Whether a table's updates collapse between commits.
    pub cached: bool,
    pub now: i64,
}

/// One partition of a sub-topology. It has at most one batch in flight.
pub struct Task {
    pub(super) shared: Rc<Shared>,
    /// The nodes that read inputs.
    pub(super) sources: Vec<usize>,
    pub(super) stores: Vec<usize>,
    /// The offset and mark of each input at the last commit.
    pub(super) committed: Vec<(Offset, Watermark)>,
    /// A batch has run since the last commit.
    pub(super) touched: bool,
    pub(super) started: bool,
    stop_at: Option<(TopicPartition, Offset)>,
    /// The record in `stop_at` was next when the last batch ended.
    pub(super) stopped: bool,
    /// The record to stop at is in the suspended batch, which therefore does not go on.
    pub(super) stopped_in_flight: bool,
    /// The sinks' formats whose schemas the registry has not confirmed yet, and why. No batch runs until it has.
    pub(super) unready: Vec<(Arc<dyn SchemaFormat>, DataError)>,
    /// The store that keeps the rest of a suspended batch, and the rows of that which are [saved](super::in_flight).
    pub(super) in_flight_store: Option<usize>,
    pub(super) in_flight_rows: BTreeSet<(usize, KeyBytes)>,
    /// Why the batch in the middle of which the task last committed cannot be finished.
    pub(super) lost_batch: Option<TaskError>,
    /// How far it has come in the last redrive.
    pub(super) redriven: Option<Redriven>,
}

impl Task {
    /// Gives the task and a host for each node. They all belong on one thread.
    pub fn new(setup: TaskSetup<'_>) -> Result<(Self, Vec<Host>), TaskError> {
        let TaskSetup { plan, sub_topology, partition, resume, backend, cached, now } = setup;
        let part = &plan.0.sub_topologies[sub_topology];
        let redriven = resume.iter().filter_map(|it| Redriven::read(&it.metadata)).max_by_key(|it| it.number);
        let (mut inputs, was_suspended) = (Vec::new(), resume.iter().any(|it| has_records_in_flight(&it.metadata)));
        for (input, Resume { offset, metadata }) in
            part.inputs.iter().filter(|input| partition.0 < input.partitions).zip(resume)
        {
            let place = TopicPartition::new(input.topic.clone(), partition);
            let upstream_tasks = input.upstream_tasks.unwrap_or(0);
            let progress = Progress::read(&metadata, offset, upstream_tasks as usize).map_err(|cause| {
                TaskError::Node { node: part.nodes[input.node].name.clone(), cause: format!("{place}: {cause}") }
            })?;
            let wait = InputWait::new(
                &plan.layout().settings,
                part.nodes[input.node].marks_wanted,
                plan.0.plan.longest_window,
            );
            let marked = plan.plan().marked_inputs().position(|marked| marked.topic == input.topic);
            inputs.push(Input::new(place, input.clone(), marked, offset, progress, wait, now));
        }
        let mut state = TaskState::default();
        state.stores.resize_with(plan.0.stores.len(), || None);
        state.counts.nodes.resize_with(part.nodes.len(), NodeCounts::default);
        state.nodes.resize_with(part.nodes.len(), Default::default);
        let (stores, fields) = (plan.stores(sub_topology), FieldNames::from(&plan.0.fields[..]));
        for &index in &stores {
            let (id, rows) = (StoreId(index), backend(index));
            let mut held = TaskStore::new(Store::open(rows.clone(), fields.clone())?, part.looked_up.contains(&id));
            // Only a node that mixes keys takes note of their types, so it must be the only writer.
            if part.nodes.iter().filter(|node| node.step.stores.contains(&id)).all(|node| node.mixes_keys) {
                held.key_types = KeyTypes::stored_in(&*rows)?;
            }
            state.stores[index] = Some(held);
        }
        if !plan.0.functions.is_empty() {
            state.calls.resize_with(part.nodes.len(), || Some(NodeCalls::new(&plan.0.functions).into()));
            state.withholds = stores.is_empty();
            inputs.iter_mut().for_each(|input| input.call_with(&plan.0.functions));
        }
        state.release_budget = DEFAULT_RELEASE_BUDGET;
        state.has_backlog = state.stores.iter().flatten().any(|held| held.store.cell(Cell::UNFINISHED) >= 0);
        let sources = (0..part.nodes.len()).filter(|node| part.nodes[*node].reads.is_some()).collect();
        let (ordered, stream_time) = (part.ordered, inputs.iter().map(|input| input.progress.time).max().unwrap_or(-1));
        let batch = BatchState {
            partition,
            fields,
            ordered,
            precedes_commit: false,
            is_suspended: false,
            is_flushing: false,
            flushes: 0,
            wall_time: now,
            inputs,
            picked: Vec::new(),
            inherited: None,
            barred: None,
            stream_time,
            stream_time_before: stream_time,
            labels: Vec::new(),
            last_label: Label::FIRST,
            order_time: if part.sends_labels { stream_time } else { -1 },
            frontier: Frontier::UNKNOWN,
            probes: Probes::new(),
            awaited: Vec::new(),
            intake: Intake::Open,
            swaps: false,
            is_shadow: plan.plan().is_shadow,
        };
        let committed = batch.states(now).collect();
        let shared = Rc::new(Shared { plan: plan.clone(), sub_topology, batch: batch.into(), state: state.into() });
        let hosts = (0..part.nodes.len()).map(|index| Host::new(shared.clone(), index, cached)).collect();
        let (started, stop_at, stopped, stopped_in_flight, in_flight_rows, lost_batch) = Default::default();
        let written = part.nodes.iter().flat_map(|node| &node.written);
        let unready = written.flat_map(|formats| [&formats.key, &formats.value]).filter_map(|format| {
            let Format::Schema(schema) = format else { return None };
            Some((schema.clone(), schema.ready_to_write().err()?))
        });
        let unready = unready.collect();
        let in_flight_store = stores.iter().copied().find(|store| plan.layout().stores[*store].changelog.is_some());
        let mut task = Self {
            shared,
            sources,
            stores,
            committed,
            touched: true,
            started,
            stop_at,
            stopped,
            stopped_in_flight,
            unready,
            in_flight_store,
            in_flight_rows,
            lost_batch,
            redriven,
        };
        task.load_in_flight(was_suspended)?;
        plan.global_tables(sub_topology).into_iter().for_each(|index| task.reread_global_table(index, backend(index)));
        Ok((task, hosts))
    }

    /// Forgets what it has cached of a global table, which has changed.
    pub fn reread_global_table(&mut self, store: usize, backend: Arc<dyn Backend>) {
        let reader = Store::reader(backend, self.shared.plan.0.fields.clone());
        self.shared.state.borrow_mut().stores[store] = Some(TaskStore::new(reader, false));
    }

    pub fn set_intake(&mut self, intake: Intake) {
        self.shared.batch.borrow_mut().intake = intake;
    }

    /// Names the folder for records that wait for their turn and do not fit in memory.
    pub fn spill_to(&mut self, folder: &Path) {
        let mut batch = self.shared.batch.borrow_mut();
        batch.inputs.iter_mut().flat_map(|input| &mut input.channels).for_each(|channels| channels.spill_to(folder));
    }

    /// Has the task ask the others to repeat what they have announced, as it will [hear](Task::hear) all from now on.
    pub fn listen(&mut self, reader: &ProgressReader) {
        self.shared.batch.borrow_mut().probes.ask(reader.probes());
        self.hear(reader);
    }

    /// Takes in what is new in the progress topic. Its inputs must be fetched from after this, to answer the probes.
    pub fn hear(&mut self, reader: &ProgressReader) {
        let batch = &mut *self.shared.batch.borrow_mut();
        batch.probes.hear(reader.probes());
        batch.inputs.iter_mut().for_each(|input| input.hear(reader));
    }

    /// Makes the task process nothing once this record is next, and says whether it has yet to finish that.
    pub fn stop_at(&mut self, place: &TopicPartition, offset: Offset) -> bool {
        let batch = self.shared.batch.borrow();
        let is_it = |(input, origin, _): (&Input, Origin<'_>, _)| input.place == *place && origin.offset == offset;
        self.stopped_in_flight = batch.is_suspended && (0..batch.len()).filter_map(|index| batch.raw(index)).any(is_it);
        let is_ahead = batch.inputs.iter().any(|input| input.place == *place && input.offset() <= offset);
        self.stop_at = is_ahead.then(|| (place.clone(), offset));
        self.stopped_in_flight || is_ahead
    }

    /// Undoes [`Task::stop_at`].
    pub fn resume(&mut self) {
        (self.stop_at, self.stopped, self.stopped_in_flight) = (None, false, false);
    }

    /// Treats these records as under `on_error: skip`. Steps before the failing one still take them.
    pub fn pass_over(&mut self, records: Vec<BadRecord>) {
        self.shared.state.borrow_mut().passed_over = records;
    }

    /// Why the schema of an input's next record cannot be had.
    pub fn input_outage(&self) -> Option<String> {
        let batch = self.shared.batch.borrow();
        batch.inputs.iter().flat_map(|input| &input.outage).find(|why| !why.is_pending()).map(DataError::to_string)
    }

    /// As [`Self::input_outage`], but also while the answer is only pending.
    pub(crate) fn unavailable_input(&self) -> Option<DataError> {
        let batch = self.shared.batch.borrow();
        batch.inputs.iter().find_map(|input| input.outage.clone())
    }

    /// Whether it can process nothing until it has the schema of a sink.
    pub fn awaits_schema(&self) -> bool {
        !self.unready.is_empty()
    }

    /// Why the schema of a sink cannot be had.
    pub fn output_outage(&self) -> Option<String> {
        self.unready.iter().find(|(_, why)| !why.is_pending()).map(|(_, why)| why.to_string())
    }

    pub fn has_stopped(&self) -> bool {
        let batch = self.shared.batch.borrow();
        self.stopped
            || self.stopped_in_flight
            || batch.inputs.iter().any(|input| input.channels.is_none() && self.stops_at(input, 0))
    }

    #[inline]
    pub(super) fn stops_at(&self, input: &Input, channel: usize) -> bool {
        self.stop_at.as_ref().filter(|(place, _)| input.place == *place).is_some_and(|(_, offset)| {
            // Other channels' records may lie behind it in the partition, and still come first.
            if input.channels.is_some() {
                input.next_offset(channel) == *offset
            } else {
                input.next_offset(channel) >= *offset
            }
        })
    }

    /// Whether an input, counted as in [`Program::inputs`], is ready for another fetch.
    pub fn wants(&self, input: usize) -> bool {
        let batch = self.shared.batch.borrow();
        let is_awaited = || batch.awaited.iter().any(|(awaited, _)| *awaited == input);
        !batch.is_suspended
            && batch.inputs[input].is_drained()
            && (batch.inputs[input].waiting() < READ_AHEAD || is_awaited())
    }

    pub fn feed(&mut self, input: usize, arrival: Arrival, now: i64) {
        let BatchState { inputs, probes, awaited, .. } = &mut *self.shared.batch.borrow_mut();
        awaited.retain(|(awaited, _)| *awaited != input);
        if let Err(cause) = inputs[input].feed(arrival, probes, now) {
            self.shared.state.borrow_mut().fatal.get_or_insert(self.spill_failure(&inputs[input], &cause));
        }
    }

    pub(super) fn spill_failure(&self, input: &Input, cause: &std::io::Error) -> TaskError {
        let node = self.shared.sub_topology().nodes[input.plan.node].name.clone();
        TaskError::Node { node, cause: format!("cannot keep the records that wait for their turn on disk: {cause}") }
    }

    /// Makes the task compare timestamps with its wall clock plus `offset`, for a caller whose wall clock is made up.
    pub fn shift_present(&mut self, offset: i64) {
        self.shared.batch.borrow_mut().inputs.iter_mut().for_each(|input| input.wait.offset = offset);
    }

    /// Keeps the task from taking any input for quiet before `until`, as its view of their ends may be out of date.
    pub fn doubt_ends(&mut self, until: i64) {
        self.shared.batch.borrow_mut().inputs.iter_mut().for_each(|input| input.wait.doubted_until = until);
    }

    /// When a mark closes much at once, about this many bytes of it go into each commit.
    pub fn limit_release(&mut self, bytes: usize) {
        self.shared.state.borrow_mut().release_budget = bytes;
    }

    pub fn limit_pieces(&mut self, limit: PieceLimit) {
        self.shared.state.borrow_mut().piece_limit = limit;
    }

    /// Whether the last commit could not hold all that was due. The task reads no input until further commits have.
    pub fn has_backlog(&self) -> bool {
        self.shared.state.borrow().has_backlog
    }

    /// The offset from which an input is to be fetched when it [wants](Task::wants) more.
    pub fn position(&self, input: usize) -> Offset {
        self.shared.batch.borrow().inputs[input].position()
    }

    /// The offset of an input's earliest record that is not processed.
    pub fn offset(&self, input: usize) -> Offset {
        self.shared.batch.borrow().inputs[input].offset()
    }

    /// When [`Task::begin`] will have work even without input.
    pub fn wake_at(&self) -> Option<i64> {
        self.shared.state.borrow().wall_time_due
    }

    pub fn stream_time(&self) -> Option<i64> {
        Some(self.shared.batch.borrow().stream_time).filter(|time| *time >= 0)
    }

    pub fn processed(&self) -> u64 {
        self.shared.state.borrow().figures.processed
    }

    pub fn figures(&self) -> Figures {
        self.shared.state.borrow().figures.clone()
    }
}
