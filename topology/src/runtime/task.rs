use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rillway_record::{DataError, Format, Offset, Outbox, Partition, RecordBuffer, SchemaFormat, TopicPartition};
use rillway_state::{Cell, Changes, Generation, Shelf, Store};
use serde::{Deserialize, Serialize};

use super::dead_letter::settle_faults;
use super::input::{Arrival, Head, Input};
use super::item::{Item, Position, Tag};
use super::ledger::{Fault, Ledger, TaskStore};
use super::patience::Patience;
use super::progress::Progress;
use super::round::{Picked, Round, Shared};
use super::tally::{FAILED, Tally};
use super::{BadRecord, Delivery, Figures, Host, Mark, TaskError, misplaced};
use crate::graph::StoreId;
use crate::plan::{InputOrigin, Plan};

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
    sources: Vec<SourceState>,
    stores: Vec<usize>,
    /// What the last commit held of each input.
    committed: Vec<(Offset, Mark)>,
    /// A batch has had an effect since then.
    touched: bool,
    started: bool,
    stop_at: Option<(TopicPartition, Offset)>,
    intake: Intake,
    /// The formats of its sinks that have yet to hear from the registry, and why.
    unready: Vec<(Arc<dyn SchemaFormat>, DataError)>,
    /// The inputs whose keys have been reported as misplaced.
    misplaced: Vec<usize>,
}

struct SourceState {
    node: usize,
    /// The stamp of its last record.
    time: i64,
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
            let progress = Progress::read(&metadata, upstream_tasks as usize).map_err(|cause| TaskError::Node {
                node: part.nodes[input.node].name.clone(),
                cause: format!("{place}: {cause}"),
            })?;
            let patience = Patience::new(&plan.layout().settings, part.nodes[input.node].marks_wanted);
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
        let time_of = |node: Option<usize>| {
            let own = inputs.iter().filter(|input| node.is_none_or(|node| input.plan.node == node));
            own.map(|input| input.progress.time).max().unwrap_or(-1)
        };
        let sources = (0..part.nodes.len()).filter(|node| part.nodes[*node].reads.is_some());
        let sources = sources.map(|node| SourceState { node, time: time_of(Some(node)) }).collect();
        let committed = inputs.iter().map(|input| input.state(now)).collect();
        let (ordered, stream_time) = (part.ordered, time_of(None));
        let round = Round {
            partition,
            fields: plan.0.fields.iter().cloned().collect(),
            ordered,
            precedes_commit: false,
            wall_time: now,
            inputs,
            picked: Vec::new(),
            stream_time,
            awake: false,
        };
        let shared = Rc::new(Shared { plan: plan.clone(), sub_topology, round: round.into(), ledger: ledger.into() });
        let hosts = (0..part.nodes.len()).map(|index| Host::new(shared.clone(), index, cached)).collect();
        let (started, stop_at, intake, misplaced) = Default::default();
        let written = part.nodes.iter().filter_map(|node| node.step.writes.as_ref().filter(|it| it.topic.is_some()));
        let unready = written.flat_map(|writes| [&writes.formats.key, &writes.formats.value]).filter_map(|format| {
            let Format::Schema(schema) = format else { return None };
            Some((schema.clone(), schema.ready_to_write().err()?))
        });
        let unready = unready.collect();
        let mut task =
            Self { shared, sources, stores, committed, touched: true, started, stop_at, intake, unready, misplaced };
        plan.global_tables(sub_topology).into_iter().for_each(|index| task.reread_global_table(index, shelf(index)));
        Ok((task, hosts))
    }

    /// Forgets what it has cached of a global table, which has changed.
    pub fn reread_global_table(&mut self, store: usize, shelf: Arc<dyn Shelf>) {
        let reader = Store::reader(shelf, self.shared.plan.0.fields.clone());
        self.shared.ledger.borrow_mut().stores[store] = Some(TaskStore { store: reader, history: None });
    }

    pub fn set_intake(&mut self, intake: Intake) {
        self.intake = intake;
    }

    /// Makes the task process nothing once this record is next.
    pub fn stop_at(&mut self, place: TopicPartition, offset: Offset) {
        self.stop_at = Some((place, offset));
    }

    /// Undoes [`Task::stop_at`].
    pub fn resume(&mut self) {
        self.stop_at = None;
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
        round.inputs.iter().any(|input| self.stops_at(input))
    }

    fn stops_at(&self, input: &Input) -> bool {
        self.stop_at.as_ref().is_some_and(|(place, offset)| input.place == *place && input.offset() >= *offset)
    }

    /// Whether an input, counted as in [`Plan::inputs`], is ready for another fetch.
    pub fn wants(&self, input: usize) -> bool {
        self.shared.round.borrow().inputs[input].is_drained()
    }

    /// Whether these are the first records of the input with a key that belongs on another partition.
    pub fn finds_first_stray(&self, input: usize, records: &RecordBuffer) -> bool {
        !self.misplaced.contains(&input)
            && misplaced::find(&self.shared.round.borrow().inputs[input], records).is_some()
    }

    /// Warns, once, that another partitioner has placed some of these records.
    pub fn note_strays(&mut self, input: usize, records: &RecordBuffer) {
        if !self.misplaced.contains(&input)
            && let Some(warning) = misplaced::find(&self.shared.round.borrow().inputs[input], records)
        {
            self.misplaced.push(input);
            self.shared.ledger.borrow_mut().figures.warnings.push(warning);
        }
    }

    pub fn feed(&mut self, input: usize, arrival: Arrival, now: i64) {
        self.shared.round.borrow_mut().inputs[input].feed(arrival, now);
    }

    /// For a caller whose wall clock is made up: timestamps are compared with that clock plus `offset`.
    pub fn shift_present(&mut self, offset: i64) {
        self.shared.round.borrow_mut().inputs.iter_mut().for_each(|input| input.patience.offset = offset);
    }

    /// What it knows of its inputs' ends may be out of date, so none becomes idle or silent during this time.
    pub fn doubt_ends(&mut self, during: Range<i64>) {
        self.shared.round.borrow_mut().inputs.iter_mut().for_each(|input| input.patience.doubt(&during));
    }

    /// When a mark closes much at once, about this many bytes of it go into each commit.
    pub fn limit_release(&mut self, bytes: usize) {
        self.shared.ledger.borrow_mut().release_budget = bytes;
    }

    /// The last commit could not hold all that was due. It reads no input until further ones have.
    pub fn has_backlog(&self) -> bool {
        self.shared.ledger.borrow().has_backlog
    }

    /// The offset of an input's next record to process.
    pub fn offset(&self, input: usize) -> Offset {
        self.shared.round.borrow().inputs[input].offset()
    }

    /// Starts a batch of what has arrived, if there is anything to do. Each delivery is for the
    /// host with that index, and [`Task::finish`] follows when all hosts have run.
    pub fn begin(&mut self, max_records: usize, now: i64) -> Option<Vec<(usize, Delivery)>> {
        self.unready.retain_mut(|(format, why)| {
            format.ready_to_write().map_err(|error| *why = error).is_err_and(|()| why.is_unavailable())
        });
        if self.intake == Intake::Paused || !self.unready.is_empty() {
            return None;
        }
        let shared = self.shared.clone();
        let (mut round, mut ledger) = (shared.round.borrow_mut(), shared.ledger.borrow_mut());
        let mut deliveries = self.start(&mut round, false, now);
        // Operators ask for their wake-ups in an empty first batch.
        let limit = if !self.started || ledger.has_backlog {
            0
        } else if shared.sub_topology().one_at_a_time {
            1
        } else {
            max_records
        };
        while round.picked.len() < limit
            && let Some(which) = round.next_input()
            && !self.stops_at(&round.inputs[which])
            && (self.intake == Intake::Open || round.has_own_record(&shared.plan))
        {
            let input = &mut round.inputs[which];
            let (index, head) = input.pop().expect("it was chosen for its head");
            let (node, internal, drained) = (input.plan.node, input.is_internal(), input.is_drained());
            let position = Position { index: round.len(), ..Position::default() };
            match head {
                Head::Change(change, stamp) => {
                    let turn =
                        self.sources.iter().position(|source| source.node == node).expect("an input has a source");
                    let time = &mut self.sources[turn].time;
                    *time = change.record.timestamp.max(*time);
                    round.stream_time = round.stream_time.max(*time);
                    let items = &mut deliveries[turn].1.items;
                    items.push(Item {
                        change,
                        tag: Tag { position, stamp: stamp.unwrap_or(*time), released: false, lane: 0 },
                    });
                }
                Head::Dropped(reason) => {
                    ledger.count_drop(reason);
                    ledger.tallies.turn_away(node, reason);
                }
                // Our own record is never skipped: that would silently lose part of a result.
                Head::Unreadable(cause) if internal => {
                    let input = &round.inputs[which];
                    let (place, offset) = (input.place.clone(), input.raw(index).0.offset);
                    ledger.fatal.get_or_insert(TaskError::Unreadable { place, offset, cause: cause.to_string() });
                }
                Head::Unreadable(cause) => {
                    ledger.tallies.turn_away(node, FAILED);
                    let node = shared.sub_topology().nodes[node].name.clone();
                    ledger.faults.push(Fault { position, node, cause, released: None });
                }
            }
            let stream_time = round.stream_time;
            round.picked.push(Picked { input: which as u32, index: index as u32, stream_time });
            // Only a new fetch tells whether a drained input is still at its end.
            if drained {
                break;
            }
        }
        if self.started && round.picked.is_empty() && ledger.wall_time_due.is_none_or(|due| now < due) {
            return None;
        }
        (self.started, self.touched) = (true, true);
        ledger.wall_time_due = None;
        Some(deliveries)
    }

    /// Starts the batch that precedes a commit: it empties the caches, and carries the marks.
    pub fn begin_flush(&mut self, now: i64) -> Vec<(usize, Delivery)> {
        let mut ledger = self.shared.ledger.borrow_mut();
        (ledger.wall_time_due, self.started) = (None, true);
        (ledger.released_bytes, ledger.has_backlog) = (0, false);
        self.start(&mut self.shared.round.borrow_mut(), true, now)
    }

    fn start(&self, round: &mut Round, precedes_commit: bool, now: i64) -> Vec<(usize, Delivery)> {
        (round.precedes_commit, round.wall_time) = (precedes_commit, now);
        round.picked.clear();
        round.note_waking(now);
        let delivery =
            |node| Delivery { port: 0, items: Vec::new(), mark: precedes_commit.then(|| round.mark_of(node, now)) };
        self.sources.iter().map(|source| (source.node, delivery(source.node))).collect()
    }

    /// Ends the batch, and gives what it wrote.
    pub fn finish(&mut self) -> Result<Outbox, TaskError> {
        let (round, mut ledger) = (self.shared.round.borrow(), self.shared.ledger.borrow_mut());
        if let Some(error) = ledger.fatal.clone() {
            return Err(error);
        }
        settle_faults(&self.shared.plan.layout().settings.on_error, &round, &mut ledger)?;
        for held in ledger.stores.iter_mut().flatten() {
            held.store.end_batch();
            held.history.iter_mut().for_each(Vec::clear);
        }
        ledger.figures.processed += u64::from(round.len());
        Ok(ledger.take_outbox())
    }

    /// Whether a commit would hold anything new.
    pub fn is_dirty(&self, now: i64) -> bool {
        let round = self.shared.round.borrow();
        self.touched
            || self.has_backlog()
            || !round.inputs.iter().map(|input| input.state(now)).eq(self.committed.iter().copied())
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
        self.committed = round.inputs.iter().map(|input| input.state(round.wall_time)).collect();
        let offsets = round.inputs.iter().zip(&self.committed).map(|(input, (offset, mark))| {
            (
                input.place.clone(),
                Resume {
                    offset: *offset,
                    metadata: input.progress.write(owner, *mark == Mark::Ended && !ledger.has_backlog),
                },
            )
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
