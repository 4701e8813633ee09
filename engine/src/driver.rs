//! Runs a topology on one thread and one partition, with no log beneath it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rillway_functions::Settings;
use rillway_plan::{Layout, Plan, TopicRole};
use rillway_record::{
    DataError, Formats, Offset, Outbox, Partition, RawRecord, RecordBuffer, RecordLine, TopicPartition, did_you_mean,
};
use rillway_state::{Backend, Checkpoint, MemoryBackend};

use crate::query::StoreReader;
use crate::runtime::{
    Arrival, Delivery, Figures, GlobalTables, Host, PieceLimit, Program, Resume, Task, TaskError, TaskSetup,
};

/// The most records that one piped record may send round a loop, back to a topic that led to them.
const MAX_LOOPED_RECORDS: usize = 1_000_000;

#[derive(Debug, Clone, thiserror::Error)]
pub enum DriverError {
    #[error(transparent)]
    Task(#[from] TaskError),
    #[error(transparent)]
    Data(#[from] DataError),
}

/// How [`Driver::pipe_together`] cuts its work up. None of it may change a final result.
#[derive(Debug, Clone, Copy)]
pub struct Batching {
    pub records: usize,
    pub batches_per_commit: usize,
    /// A batch that gives more than this many bytes runs in pieces, and a commit may follow each.
    pub piece_bytes: usize,
    /// After each commit the task is built anew from what was committed.
    pub restarts: bool,
}

/// A test driver. Like Kafka Streams' `TopologyTestDriver`, it processes each record to the end before the next.
pub struct Driver {
    plan: Program,
    cached: bool,
    /// One backend for each store. Each holds exactly what a replay of the store's changelog would give.
    backends: Vec<Arc<dyn Backend>>,
    tasks: Vec<Running>,
    /// By topic, the records that no task has read yet, each numbered in its order of arrival.
    queues: BTreeMap<Arc<str>, Queue>,
    turns: u64,
    /// The topics that led to the record in process, and its own.
    path: Path,
    output: Vec<Outbox>,
    /// The counts of tasks that a restart has replaced, and of skipped records of global tables.
    earlier_figures: Vec<Figures>,
    wall_time: i64,
    /// How far the time that timestamps are checked against is ahead of `wall_time`.
    present_offset: i64,
    /// The users' topics that will get no more records.
    closed: BTreeSet<String>,
}

struct Running {
    task: Task,
    hosts: Vec<Host>,
    inputs: Vec<TopicPartition>,
    committed: Vec<Resume>,
}

/// The topics that a record's causes were read from, each once.
type Path = Arc<[Arc<str>]>;

#[derive(Default)]
struct Queue {
    records: VecDeque<(u64, RecordBuffer, Path)>,
    end: Offset,
}

impl Driver {
    /// Starts one task for each sub-topology. The plan must have been made for `ExecutionMode::Lockstep`.
    /// The topology's own functions cannot be called.
    pub fn new(plan: &Plan) -> Result<Self, DriverError> {
        Self::with_functions(plan, &Settings::default())
    }

    /// As [`Driver::new`], with the functions that `settings` allow.
    pub fn with_functions(plan: &Plan, settings: &Settings) -> Result<Self, DriverError> {
        let (cached, plan) =
            (plan.logical.settings.cache > 0, Program::link_with(plan, settings).map_err(DataError::new)?);
        let backends = plan.layout().stores.iter().map(|_| Arc::new(MemoryBackend::default()) as _).collect();
        let (tasks, queues, output, earlier_figures) = Default::default();
        let (turns, wall_time, present_offset) = (0, 0, rillway_record::time::now());
        let mut driver = Self {
            plan,
            cached,
            backends,
            tasks,
            queues,
            turns,
            path: Path::default(),
            output,
            earlier_figures,
            wall_time,
            present_offset,
            closed: BTreeSet::new(),
        };
        for index in 0..driver.layout().sub_topologies.len() {
            let inputs = driver.plan.inputs(index, Partition(0));
            driver.queues.extend(inputs.iter().map(|input| (input.topic.clone(), Queue::default())));
            driver.tasks.push(driver.start(index, vec![Resume::default(); inputs.len()])?);
        }
        driver.advance_wall_clock(0).map(|()| driver)
    }

    pub fn program(&self) -> &Program {
        &self.plan
    }

    pub fn layout(&self) -> &Layout {
        self.plan.layout()
    }

    fn start(&self, index: usize, committed: Vec<Resume>) -> Result<Running, TaskError> {
        let (mut task, hosts) = Task::new(TaskSetup {
            plan: &self.plan,
            sub_topology: index,
            partition: Partition(0),
            resume: committed.clone(),
            backend: &|store| self.backends[store].clone(),
            cached: self.cached,
            now: self.wall_time,
        })?;
        task.shift_present(self.present_offset);
        Ok(Running { task, hosts, inputs: self.plan.inputs(index, Partition(0)), committed })
    }

    /// Processes one record, and all that it leads to. After an error, the driver is of no use.
    pub fn pipe(&mut self, topic: &str, record: RawRecord<'_>) -> Result<(), DriverError> {
        self.accept(topic, record)?;
        self.drain_one_by_one()
    }

    /// Lets all the records arrive at once, so that each task takes them in timestamp order.
    pub fn pipe_together(&mut self, records: &[(&str, RawRecord<'_>)], batching: Batching) -> Result<(), DriverError> {
        records.iter().try_for_each(|(topic, record)| self.accept(topic, *record))?;
        let mut sweeps = 0..MAX_LOOPED_RECORDS;
        while self.queues.values().any(|queue| !queue.records.is_empty()) {
            sweeps.next().ok_or_else(endless)?;
            (0..self.tasks.len()).try_for_each(|index| self.drain_task(index, batching))?;
        }
        Ok(())
    }

    /// Sets the time that `max_future` and `close_after_silence` compare timestamps with. It starts as
    /// the real time, and moves with the wall clock.
    pub fn set_present(&mut self, timestamp: i64) {
        self.present_offset = timestamp - self.wall_time;
        self.tasks.iter_mut().for_each(|running| running.task.shift_present(self.present_offset));
    }

    /// Moves the wall clock, which starts at 0, and runs the punctuators that fall due.
    pub fn advance_wall_clock(&mut self, millis: i64) -> Result<(), DriverError> {
        self.wall_time += millis;
        for index in 0..self.tasks.len() {
            // An input that has had no record yet is silent too.
            self.feed(index, |_| 0);
            self.run_batch(index, 1)?;
            self.commit(index)?;
        }
        self.drain_one_by_one()
    }

    /// Ends the input, which closes every window, as the end of the files does under `run --input`.
    pub fn close(&mut self) -> Result<(), DriverError> {
        let plan = self.plan.clone();
        let (read_back, others): (Vec<_>, Vec<_>) = plan
            .layout()
            .topics
            .iter()
            .filter(|it| !it.role.is_internal())
            .partition(|it| it.role == TopicRole::Through);
        self.closed.extend(others.into_iter().map(|topic| topic.name.clone()));
        self.advance_wall_clock(0)?;
        // The layout lists each of these after those that feed it.
        read_back.into_iter().try_for_each(|topic| {
            self.closed.insert(topic.name.clone());
            self.advance_wall_clock(0)
        })
    }

    /// What has reached users' topics since the last call, dead letters included.
    pub fn take_output(&mut self) -> Vec<RecordLine> {
        let mut lines = Vec::new();
        for outbox in self.take_raw_output() {
            let formats: Vec<Formats> = outbox.topics().iter().map(|topic| self.plan.formats_of(topic)).collect();
            lines.extend(
                outbox
                    .iter()
                    .map(|(topic, _, raw)| RecordLine::from_raw(&outbox.topics()[topic], raw, &formats[topic])),
            );
        }
        lines
    }

    /// As [`Driver::take_output`], but without decoding the records.
    pub fn take_raw_output(&mut self) -> Vec<Outbox> {
        std::mem::take(&mut self.output)
    }

    /// All of a store's rows, in key order.
    pub fn store(&self, name: &str) -> Result<Vec<RecordLine>, DriverError> {
        let names = || self.layout().stores.iter().map(|store| store.name.as_str());
        let unknown = || DataError::new(format_args!("there is no store `{name}`{}", did_you_mean(name, names())));
        let index = names().position(|known| known == name).ok_or_else(unknown)?;
        Ok(StoreReader::new(&self.plan, index, self.backends[index].clone()).rows(None)?)
    }

    /// Each node that holds results back, with the event time at which its first leaves.
    pub fn pending(&self) -> Result<Vec<(String, i64)>, DriverError> {
        let mut pending = Vec::new();
        for (running, part) in self.tasks.iter().zip(&self.layout().sub_topologies) {
            pending.extend(running.task.pending()?.iter().map(|held| (part.nodes[held.node].name.clone(), held.until)));
        }
        Ok(pending)
    }

    pub fn figures(&self) -> Figures {
        let mut total = Figures::default();
        for figures in
            self.earlier_figures.iter().cloned().chain(self.tasks.iter().map(|running| running.task.figures()))
        {
            total.processed += figures.processed;
            total.skipped += figures.skipped;
            total.dead_lettered += figures.dead_lettered;
            figures.dropped.into_iter().for_each(|(reason, count)| *total.dropped.entry(reason).or_default() += count);
            total.last_error = figures.last_error.or(total.last_error);
        }
        total
    }

    fn accept(&mut self, topic: &str, record: RawRecord<'_>) -> Result<(), DriverError> {
        let is_input = |role: &TopicRole| matches!(role, TopicRole::Input { .. } | TopicRole::Through);
        let inputs =
            || self.layout().topics.iter().filter(|known| is_input(&known.role)).map(|known| known.name.as_str());
        if inputs().all(|name| name != topic) {
            return Err(DataError::new(format_args!(
                "the topology does not read `{topic}`{}",
                did_you_mean(topic, inputs())
            ))
            .into());
        }
        self.enqueue(topic, record)
    }

    fn enqueue(&mut self, topic: &str, record: RawRecord<'_>) -> Result<(), DriverError> {
        let mut buffer = RecordBuffer::default();
        buffer.push(self.queues.get(topic).map_or(Offset(0), |queue| queue.end), record);
        let globals = GlobalTables(self.plan.clone());
        for (store, _) in globals.topics().filter(|(_, name)| *name == topic) {
            let explain = |record| GlobalTables::explain(&TopicPartition::new(topic, Partition(0)), record);
            let (changes, skipped) = globals.changes(store, &buffer).map_err(explain)?;
            self.backends[store].write(&changes, &Checkpoint::default()).map_err(TaskError::from)?;
            self.earlier_figures.extend(skipped.into_iter().map(explain).map(|error| Figures {
                skipped: 1,
                last_error: Some(error.to_string()),
                ..Figures::default()
            }));
            self.tasks
                .iter_mut()
                .for_each(|running| running.task.reread_global_table(store, self.backends[store].clone()));
        }
        if let Some(queue) = self.queues.get_mut(topic) {
            (self.turns, queue.end) = (self.turns + 1, queue.end.next());
            queue.records.push_back((self.turns, buffer, self.path.clone()));
        }
        Ok(())
    }

    fn drain_one_by_one(&mut self) -> Result<(), DriverError> {
        let mut looped = 0..MAX_LOOPED_RECORDS;
        loop {
            let heads = self.queues.iter().filter_map(|(topic, queue)| {
                queue.records.front().map(|(turn, head, _)| (head.get(0).1.timestamp, *turn, topic))
            });
            let Some(topic) = heads.min().map(|(.., topic)| topic.clone()) else { break };
            let (_, _, path) = &self.queues[&topic].records[0];
            self.path = if path.contains(&topic) {
                looped.next().ok_or_else(endless)?;
                path.clone()
            } else {
                path.iter().cloned().chain([topic.clone()]).collect()
            };
            let reads_it = |running: &Running| running.inputs.iter().any(|input| input.topic == topic);
            let index = self.tasks.iter().position(reads_it).expect("a queue has a reader");
            self.feed(index, |name| usize::from(*name == *topic));
            self.run_batch(index, 1)?;
            self.commit(index)?;
        }
        self.path = Path::default();
        Ok(())
    }

    fn drain_task(&mut self, index: usize, batching: Batching) -> Result<(), DriverError> {
        let fed = self.feed(index, |_| usize::MAX);
        for batch in 1.. {
            self.tasks[index].task.limit_pieces(PieceLimit { bytes: batching.piece_bytes, time: None });
            let ran = self.run_piece(index, batching.records)?;
            let has_backlog = self.tasks[index].task.has_backlog();
            if !ran || (batch % batching.batches_per_commit == 0 && self.tasks[index].task.can_commit()) {
                self.commit(index)?;
                if batching.restarts {
                    self.restart(index, &fed)?;
                }
            }
            if !ran && !has_backlog {
                break;
            }
        }
        Ok(())
    }

    /// Gives the task up to `count` queued records of each topic.
    fn feed(&mut self, index: usize, count: impl Fn(&str) -> usize) -> Vec<RecordBuffer> {
        let mut fed = Vec::new();
        for input in &self.tasks[index].inputs {
            let queue = &mut self.queues.get_mut(&input.topic).expect("an input has a queue").records;
            let mut records = RecordBuffer::default();
            for (_, queued, _) in queue.drain(..count(&input.topic).min(queue.len())) {
                queued.iter().for_each(|(offset, record)| records.push(*offset, record));
            }
            fed.push(records);
        }
        self.deliver(index, &fed);
        fed
    }

    /// Feeds the task these records, except those before its offsets.
    fn deliver(&mut self, index: usize, fed: &[RecordBuffer]) {
        let Running { task, inputs, .. } = &mut self.tasks[index];
        for (input, all) in fed.iter().enumerate() {
            let closed = self.closed.contains(&*inputs[input].topic);
            let mut arrival = Arrival { position: task.offset(input), at_end: true, closed, ..Arrival::default() };
            for (offset, record) in all.iter().filter(|(offset, _)| **offset >= task.offset(input)) {
                arrival.records.push(*offset, record);
                arrival.position = offset.next();
            }
            task.feed(input, arrival, self.wall_time);
        }
    }

    fn restart(&mut self, index: usize, fed: &[RecordBuffer]) -> Result<(), DriverError> {
        self.earlier_figures.push(self.tasks[index].task.figures());
        self.tasks[index] = self.start(index, self.tasks[index].committed.clone())?;
        if !self.tasks[index].task.is_suspended() {
            self.run_batch(index, 1)?;
        }
        self.deliver(index, fed);
        Ok(())
    }

    fn run_batch(&mut self, index: usize, records: usize) -> Result<(), DriverError> {
        // A task leaves a record whose schema is on its way for a later turn, and here there may be none.
        DataError::blocking(|| {
            let ran = self.run_pieces(index, records);
            self.tasks[index].task.unavailable_input().filter(|_| ran.is_ok()).map_or(Ok(ran), Err)
        })?
    }

    fn run_pieces(&mut self, index: usize, records: usize) -> Result<(), DriverError> {
        while self.run_piece(index, records)? && self.tasks[index].task.is_suspended() {}
        Ok(())
    }

    /// Runs a batch or its next piece, and says whether there was anything to run.
    fn run_piece(&mut self, index: usize, records: usize) -> Result<bool, DriverError> {
        loop {
            let task = &mut self.tasks[index].task;
            match task.begin(records, self.wall_time) {
                Some(deliveries) => return self.run(index, deliveries).map(|()| true),
                None if task.wait_for_calls()? => {}
                None => return Ok(false),
            }
        }
    }

    fn run(&mut self, index: usize, mut deliveries: Vec<(usize, Delivery)>) -> Result<(), DriverError> {
        let Running { task, hosts, .. } = &mut self.tasks[index];
        while let Some((host, delivery)) = deliveries.pop() {
            let onward = hosts[host].receive(delivery).unwrap_or_default();
            deliveries.extend(hosts[host].children().zip(onward));
        }
        let (sent, mut shown) = (task.finish()?, Outbox::default());
        for (topic, route, record) in sent.iter() {
            let topic = &sent.topics()[topic];
            self.enqueue(topic, record)?;
            if self.layout().topic(topic).is_none_or(|known| !known.role.is_internal()) {
                shown.push(topic, route, record);
            }
        }
        self.output.extend((!shown.is_empty()).then_some(shown));
        Ok(())
    }

    fn commit(&mut self, index: usize) -> Result<(), DriverError> {
        self.commit_once(index)?;
        while self.tasks[index].task.has_backlog() && !self.tasks[index].task.is_suspended() {
            self.commit_once(index)?;
        }
        Ok(())
    }

    fn commit_once(&mut self, index: usize) -> Result<(), DriverError> {
        let flush = self.tasks[index].task.begin_flush(self.wall_time);
        self.run(index, flush)?;
        if !self.tasks[index].task.is_flushed() {
            self.run_batch(index, 1)?;
        }
        let running = &mut self.tasks[index];
        let sealed = running.task.seal("driver")?;
        for (store, generation, changes) in sealed.changes {
            self.backends[store].write(&changes, &Checkpoint::default()).map_err(TaskError::from)?;
            running.task.mark_committed(store, generation);
        }
        running.committed = sealed.offsets.into_iter().map(|(_, resume)| resume).collect();
        Ok(())
    }
}

fn endless() -> DriverError {
    DataError::new(format_args!("the topology feeds itself without end: over {MAX_LOOPED_RECORDS} records went round"))
        .into()
}
