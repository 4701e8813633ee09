use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use rillway_record::{
    DataError, Format, Offset, Outbox, Partition, RawRecord, RecordBuffer, Route, SchemaFormat, TopicPartition,
};
use rillway_state::{Cell, Changes, Generation, Shelf, Store};
use serde::{Deserialize, Serialize};

use super::dead_letter::settle_faults;
use super::input::{Arrival, Input};
use super::ledger::{Ledger, TaskStore};
use super::order::{Frontier, Label};
use super::patience::Patience;
use super::probe::Probes;
use super::progress::Progress;
use super::round::{Round, Shared};
use super::tally::Tally;
use super::{BadRecord, Figures, Host, Mark, TaskError};
use crate::graph::StoreId;
use crate::plan::{InputOrigin, Plan};

/// With fewer records than this in its lanes, an input is fetched from even if nothing waits for it.
const READ_AHEAD: usize = 1024;
/// See [`Task::limit_release`].
const DEFAULT_RELEASE_BUDGET: usize = 4 << 20;

pub struct TaskSetup<'a> {
    pub plan: &'a Plan,
    pub sub_topology: usize,
    pub partition: Partition,
    /// One for each of [`Plan::inputs`].
    pub resume: Vec<Resume>,
    /// The committed contents of each of [`Plan::stores`] and [`Plan::global_tables`].
    pub shelf: &'a dyn Fn(usize) -> Arc<dyn Shelf>,
    /// Whether a table's updates collapse between commits.
    pub cached: bool,
    pub now: i64,
}

/// Which records a task takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intake {
    #[default]
    Open,
    /// Those that the application wrote for itself. It takes a user's record only if that comes
    /// before one of those, so that joins see what they always would.
    Draining,
    Paused,
}

/// Where an input goes on from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resume {
    pub offset: Offset,
    pub metadata: String,
}

/// All that one commit holds of a task.
pub struct Sealed {
    /// For each of the task's stores: its index in the layout, and its changes.
    pub changes: Vec<(usize, Generation, Changes)>,
    pub offsets: Vec<(TopicPartition, Resume)>,
}

/// One partition of a sub-topology. It has at most one batch in flight.
pub struct Task {
    pub(super) shared: Rc<Shared>,
    /// The nodes that read inputs.
    pub(super) sources: Vec<usize>,
    stores: Vec<usize>,
    /// What the last commit held of each input.
    committed: Vec<(Offset, Mark)>,
    /// A batch has had an effect since then.
    pub(super) touched: bool,
    pub(super) started: bool,
    stop_at: Option<(TopicPartition, Offset)>,
    /// That record was next when the last batch ended.
    pub(super) stopped: bool,
    /// The formats of its sinks that have yet to hear from the registry, and why.
    pub(super) unready: Vec<(Arc<dyn SchemaFormat>, DataError)>,
}

impl Plan {
    /// The partitions that a task reads.
    pub fn inputs(&self, sub_topology: usize, partition: Partition) -> Vec<TopicPartition> {
        let inputs = self.0.sub_topologies[sub_topology].inputs.iter();
        inputs
            .filter(|input| partition.0 < input.partitions)
            .map(|input| TopicPartition::new(input.topic.clone(), partition))
            .collect()
    }

    /// The partition that every task listens to, if any task ever waits for another.
    pub fn progress_topic(&self) -> Option<TopicPartition> {
        self.0.progress_topic.clone().map(|topic| TopicPartition::new(topic, Partition(0)))
    }

    /// The stores that a sub-topology writes, as indexes into the layout's.
    pub fn stores(&self, sub_topology: usize) -> Vec<usize> {
        let stores = &self.layout().stores;
        (0..stores.len()).filter(|store| stores[*store].sub_topology == Some(sub_topology)).collect()
    }

    /// The global tables that a sub-topology reads, as indexes into the layout's stores.
    pub fn global_tables(&self, sub_topology: usize) -> Vec<usize> {
        let nodes = &self.0.sub_topologies[sub_topology].nodes;
        let is_read = |store: &usize| nodes.iter().any(|node| node.step.globals.contains(&StoreId(*store)));
        (0..self.0.stores.len()).filter(is_read).collect()
    }
}

impl Task {
    /// Gives the task and a host for each node. They all belong on one thread.
    pub fn new(setup: TaskSetup<'_>) -> Result<(Self, Vec<Host>), TaskError> {
        let TaskSetup { plan, sub_topology, partition, resume, shelf, cached, now } = setup;
        let part = &plan.0.sub_topologies[sub_topology];
        let mut inputs = Vec::new();
        for (input, Resume { offset, metadata }) in
            part.inputs.iter().filter(|input| partition.0 < input.partitions).zip(resume)
        {
            let place = TopicPartition::new(input.topic.clone(), partition);
            let upstream_tasks =
                if let InputOrigin::Repartition { upstream_tasks } = input.origin { upstream_tasks } else { 0 };
            let progress = Progress::read(&metadata, offset, upstream_tasks as usize).map_err(|cause| {
                TaskError::Node { node: part.nodes[input.node].name.clone(), cause: format!("{place}: {cause}") }
            })?;
            let patience =
                Patience::new(&plan.layout().settings, part.nodes[input.node].marks_wanted, plan.0.longest_window);
            inputs.push(Input::new(place, input.clone(), offset, progress, patience, now));
        }
        let mut ledger = Ledger::default();
        ledger.stores.resize_with(plan.0.stores.len(), || None);
        ledger.tallies.nodes.resize_with(part.nodes.len(), Tally::default);
        let stores = plan.stores(sub_topology);
        for &index in &stores {
            let history = part.looked_up.contains(&StoreId(index)).then(Vec::new);
            ledger.stores[index] =
                Some(TaskStore { store: Store::open(shelf(index), plan.0.fields.clone())?, history });
        }
        ledger.release_budget = DEFAULT_RELEASE_BUDGET;
        ledger.has_backlog = ledger.stores.iter().flatten().any(|held| held.store.cell(Cell::UNFINISHED) >= 0);
        let sources = (0..part.nodes.len()).filter(|node| part.nodes[*node].reads.is_some()).collect();
        let (ordered, stream_time) = (part.ordered, inputs.iter().map(|input| input.progress.time).max().unwrap_or(-1));
        let round = Round {
            partition,
            fields: plan.0.fields.iter().cloned().collect(),
            ordered,
            precedes_commit: false,
            wall_time: now,
            inputs,
            picked: Vec::new(),
            stream_time,
            labels: Vec::new(),
            last_label: Label::FIRST,
            order_time: if part.sends_labels { stream_time } else { -1 },
            frontier: Frontier::UNKNOWN,
            probes: Probes::new(),
            awaited: Vec::new(),
            intake: Intake::Open,
        };
        let committed = round.states(now).collect();
        let shared = Rc::new(Shared { plan: plan.clone(), sub_topology, round: round.into(), ledger: ledger.into() });
        let hosts = (0..part.nodes.len()).map(|index| Host::new(shared.clone(), index, cached)).collect();
        let (started, stop_at, stopped) = Default::default();
        let written = part.nodes.iter().filter_map(|node| node.step.writes.as_ref().filter(|it| it.topic.is_some()));
        let unready = written.flat_map(|writes| [&writes.formats.key, &writes.formats.value]).filter_map(|format| {
            let Format::Schema(schema) = format else { return None };
            Some((schema.clone(), schema.ready_to_write().err()?))
        });
        let unready = unready.collect();
        let mut task = Self { shared, sources, stores, committed, touched: true, started, stop_at, stopped, unready };
        plan.global_tables(sub_topology).into_iter().for_each(|index| task.reread_global_table(index, shelf(index)));
        Ok((task, hosts))
    }

    /// Forgets what it has cached of a global table, which has changed.
    pub fn reread_global_table(&mut self, store: usize, shelf: Arc<dyn Shelf>) {
        let reader = Store::reader(shelf, self.shared.plan.0.fields.clone());
        self.shared.ledger.borrow_mut().stores[store] = Some(TaskStore { store: reader, history: None });
    }

    pub fn set_intake(&mut self, intake: Intake) {
        self.shared.round.borrow_mut().intake = intake;
    }

    /// Names the folder for records that wait for their turn and do not fit in memory.
    pub fn spill_to(&mut self, folder: &Path) {
        let mut round = self.shared.round.borrow_mut();
        round.inputs.iter_mut().flat_map(|input| &mut input.lanes).for_each(|lanes| lanes.spill_to(folder));
    }

    /// Says that it will [hear](Task::hear) all that is written to [`Plan::progress_topic`] from now on.
    pub fn listen(&mut self) {
        self.shared.round.borrow_mut().probes.ask();
    }

    /// Takes in records of [`Plan::progress_topic`]. Its inputs must be fetched from after this, to answer them.
    pub fn hear(&mut self, records: &RecordBuffer) {
        let probes = &mut self.shared.round.borrow_mut().probes;
        // What another program has written there is no probe, and no probe is worth stopping for.
        records.iter().for_each(|(_, record)| _ = probes.hear(record.value.unwrap_or_default()));
    }

    /// Makes the task process nothing once this record is next.
    pub fn stop_at(&mut self, place: TopicPartition, offset: Offset) {
        self.stop_at = Some((place, offset));
    }

    /// Undoes [`Task::stop_at`].
    pub fn resume(&mut self) {
        (self.stop_at, self.stopped) = (None, false);
    }

    /// Has these records fail as under `on_error: skip`. Steps before the failing one still take
    /// them, as a table that is rebuilt from its source topic would.
    pub fn pass_over(&mut self, records: Vec<BadRecord>) {
        self.shared.ledger.borrow_mut().passed_over = records;
    }

    /// Why the schema of an input's next record cannot be had.
    pub fn input_outage(&self) -> Option<String> {
        let round = self.shared.round.borrow();
        round.inputs.iter().flat_map(|input| &input.outage).find(|why| !why.is_pending()).map(DataError::to_string)
    }

    /// Why the schema of a sink cannot be had.
    pub fn output_outage(&self) -> Option<String> {
        self.unready.iter().find(|(_, why)| !why.is_pending()).map(|(_, why)| why.to_string())
    }

    pub fn has_stopped(&self) -> bool {
        let round = self.shared.round.borrow();
        self.stopped || round.inputs.iter().any(|input| input.lanes.is_none() && self.stops_at(input, 0))
    }

    #[inline]
    pub(super) fn stops_at(&self, input: &Input, lane: usize) -> bool {
        self.stop_at.as_ref().filter(|(place, _)| input.place == *place).is_some_and(|(_, offset)| {
            // Other lanes' records may lie behind it in the partition, and still come first.
            if input.lanes.is_some() { input.next_offset(lane) == *offset } else { input.next_offset(lane) >= *offset }
        })
    }

    /// Whether an input, counted as in [`Plan::inputs`], is ready for another fetch.
    pub fn wants(&self, input: usize) -> bool {
        let round = self.shared.round.borrow();
        let is_awaited = || round.awaited.iter().any(|(awaited, _)| *awaited == input);
        round.inputs[input].is_drained() && (round.inputs[input].waiting() < READ_AHEAD || is_awaited())
    }

    pub fn feed(&mut self, input: usize, arrival: Arrival, now: i64) {
        let Round { inputs, probes, awaited, .. } = &mut *self.shared.round.borrow_mut();
        awaited.retain(|(awaited, _)| *awaited != input);
        if let Err(cause) = inputs[input].feed(arrival, probes, now) {
            self.shared.ledger.borrow_mut().fatal.get_or_insert(self.spill_failure(&inputs[input], &cause));
        }
    }

    pub(super) fn spill_failure(&self, input: &Input, cause: &std::io::Error) -> TaskError {
        let node = self.shared.sub_topology().nodes[input.plan.node].name.clone();
        TaskError::Node { node, cause: format!("cannot keep the records that wait for their turn on disk: {cause}") }
    }

    /// For a caller whose wall clock is made up: timestamps are compared with that clock plus `offset`.
    pub fn shift_present(&mut self, offset: i64) {
        self.shared.round.borrow_mut().inputs.iter_mut().for_each(|input| input.patience.offset = offset);
    }

    /// What it knows of its inputs' ends may be out of date, so it takes none for quiet or silent before this time.
    pub fn doubt_ends(&mut self, until: i64) {
        self.shared.round.borrow_mut().inputs.iter_mut().for_each(|input| input.patience.doubted_until = until);
    }

    /// When a mark closes much at once, about this many bytes of it go into each commit.
    pub fn limit_release(&mut self, bytes: usize) {
        self.shared.ledger.borrow_mut().release_budget = bytes;
    }

    /// The last commit could not hold all that was due. It reads no input until further ones have.
    pub fn has_backlog(&self) -> bool {
        self.shared.ledger.borrow().has_backlog
    }

    /// The offset from which an input is to be fetched when it [wants](Task::wants) more.
    pub fn position(&self, input: usize) -> Offset {
        self.shared.round.borrow().inputs[input].position()
    }

    /// The offset of an input's earliest record that is not processed.
    pub fn offset(&self, input: usize) -> Offset {
        self.shared.round.borrow().inputs[input].offset()
    }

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
        if let Some(topic) = self.shared.plan.0.progress_topic.as_ref().filter(|_| round.precedes_commit)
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
            || (self.shared.plan.0.progress_topic.is_some()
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

    /// When [`Task::begin`] will have work even without input.
    pub fn wake_at(&self) -> Option<i64> {
        self.shared.ledger.borrow().wall_time_due
    }

    pub fn stream_time(&self) -> Option<i64> {
        Some(self.shared.round.borrow().stream_time).filter(|time| *time >= 0)
    }

    pub fn processed(&self) -> u64 {
        self.shared.ledger.borrow().figures.processed
    }

    pub fn figures(&self) -> Figures {
        self.shared.ledger.borrow().figures.clone()
    }
}
