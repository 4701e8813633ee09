//! Runs every task of a plan over in-memory partitions, in an order that a seed picks.
//!
//! As under `exactly_once`, a task's output reaches the log when it commits, and a restart loses
//! all that it did since.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use rillway_engine::Program;
use rillway_engine::query::StoreReader;
use rillway_engine::runtime::{
    Arrival, Delivery, GlobalTables, Host, PieceLimit, ProgressReader, Resume, Task, TaskError, TaskSetup, input_ended,
    progress_records,
};
use rillway_plan::Plan;
use rillway_record::{Offset, Outbox, Partition, RawRecord, RecordBuffer, RecordLine, Route, TopicPartition, key_hash};
use rillway_state::{Backend, Checkpoint, MemoryBackend, Space};

use crate::script::plan;

/// How many seeds each case runs with. `RILLWAY_TEST_SEEDS` asks for a longer search.
pub fn seeds() -> u64 {
    std::env::var("RILLWAY_TEST_SEEDS").map_or(12, |count| count.parse().unwrap())
}

pub struct Simulator {
    pub plan: Program,
    log: BTreeMap<String, Vec<RecordBuffer>>,
    backends: BTreeMap<(usize, u32), Arc<dyn Backend>>,
    pub tasks: Vec<Runner>,
    rng: Rng,
    cached: bool,
    pub now: i64,
    /// The present when `now` is 0: the real one, unless a test says otherwise.
    pub epoch: i64,
    /// A task that takes no turns, as if its worker had stalled.
    pub paused: Option<usize>,
    /// Bytes for each task's rows, and as many for what a mark releases into one commit.
    pub budget: Option<usize>,
    /// The bytes after which a node pauses. If it is `None`, each piece gets a random limit.
    pub piece_bytes: Option<usize>,
    /// How many commits fell in the middle of a batch.
    pub commits_between_pieces: usize,
    /// The most that a task has held in rows and unsent output, as a commit began.
    pub peak_bytes: usize,
    /// The users' topics will get no more records.
    pub closed: bool,
    /// How many more times a task may be restarted.
    pub restarts: u32,
    /// A topic whose fetches bring nothing, although it has records.
    pub stalled: Option<&'static str>,
    /// The drops that replaced tasks had committed.
    earlier_drops: Vec<Drops>,
}

type Drops = BTreeMap<&'static str, u64>;

pub struct Runner {
    pub task: Task,
    hosts: Vec<Host>,
    sub_topology: usize,
    partition: Partition,
    inputs: Vec<TopicPartition>,
    committed: Vec<Resume>,
    committed_drops: Drops,
    unsent: Vec<Outbox>,
    /// How far it has read the progress topic.
    heard: usize,
    progress: ProgressReader,
    /// The chance that it takes a turn, so that some tasks run far ahead of others.
    speed: f64,
}

impl Simulator {
    /// Odd seeds run with the cache. The seed also turns the optimizer on or off, unless the file does.
    pub fn new(file: &str, catalog: &[(&str, u32)], seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let setting = if rng.bool() || file.contains("optimize:") { "" } else { "optimize: none\n" };
        Self::of(plan(&format!("{setting}{file}"), catalog), seed % 2 == 1, rng)
    }

    pub fn of(plan: Plan, cached: bool, rng: Rng) -> Self {
        let functions = rillway_functions::Settings::allowing(&plan.logical.graph.functions);
        let (layout, plan) = (plan.layout().clone(), Program::link_with(&plan, &functions).unwrap());
        let empty = |partitions| vec![RecordBuffer::default(); partitions as usize];
        let mut this = Self {
            plan,
            log: layout.topics.iter().map(|topic| (topic.name.clone(), empty(topic.partitions))).collect(),
            backends: BTreeMap::new(),
            tasks: Vec::new(),
            rng,
            cached,
            now: 0,
            epoch: rillway_record::time::now(),
            paused: None,
            budget: None,
            piece_bytes: None,
            commits_between_pieces: 0,
            peak_bytes: 0,
            closed: false,
            restarts: 8,
            stalled: None,
            earlier_drops: Vec::new(),
        };
        for (store, _) in GlobalTables(this.plan.clone()).topics() {
            this.backends.insert((store, 0), Arc::new(MemoryBackend::default()));
        }
        for (index, part) in layout.sub_topologies.iter().enumerate() {
            for partition in (0..part.tasks).map(Partition) {
                for store in this.plan.stores(index) {
                    this.backends.insert((store, partition.0), Arc::new(MemoryBackend::default()));
                }
                let runner =
                    this.start(index, partition, vec![Resume::default(); this.plan.inputs(index, partition).len()]);
                this.tasks.push(runner);
            }
        }
        this
    }

    fn start(&mut self, sub_topology: usize, partition: Partition, committed: Vec<Resume>) -> Runner {
        let (mut task, hosts) = Task::new(TaskSetup {
            plan: &self.plan,
            sub_topology,
            partition,
            resume: committed.clone(),
            backend: &|store| self.backends.get(&(store, partition.0)).unwrap_or(&self.backends[&(store, 0)]).clone(),
            cached: self.cached,
            now: self.now,
        })
        .unwrap();
        let (inputs, speed) = (self.plan.inputs(sub_topology, partition), [0.1, 0.4, 1.0][self.rng.usize(..3)]);
        let (committed_drops, unsent) = Default::default();
        let heard = self.plan.progress_topic().map_or(0, |place| self.partition(&place).len());
        let ends = self.plan.marked_partitions().into_iter().map(|place| end_of(self.partition(&place)));
        let progress = ProgressReader::new(&self.plan, ends);
        task.listen(&progress);
        Runner {
            task,
            hosts,
            sub_topology,
            partition,
            inputs,
            committed,
            committed_drops,
            unsent,
            heard,
            progress,
            speed,
        }
    }

    pub fn append(&mut self, topic: &str, route: Route, record: RawRecord<'_>) {
        let partitions = self.log.get_mut(topic).expect("the plan knows the topic");
        let index = route.partition(partitions.len() as u32).0 as usize;
        let end = end_of(&partitions[index]);
        partitions[index].push(end, record);
        let globals = GlobalTables(self.plan.clone());
        for (store, _) in globals.topics().filter(|(_, name)| *name == topic) {
            let (mut one, backend) = (RecordBuffer::default(), &self.backends[&(store, 0)]);
            one.push(end, record);
            backend.write(&globals.changes(store, &one).unwrap().0, &Checkpoint::default()).unwrap();
            self.tasks.iter_mut().for_each(|runner| runner.task.reread_global_table(store, backend.clone()));
        }
    }

    /// A record without a key.
    pub fn produce_to(&mut self, topic: &str, partition: u32, value: &str, timestamp: i64) {
        self.append(topic, Route::To(Partition(partition)), RawRecord::new(None, Some(value.as_bytes()), timestamp));
    }

    /// Places the record as Java's producer would. The value `null` is a tombstone.
    pub fn produce(&mut self, topic: &str, key: impl AsRef<[u8]>, value: &str, timestamp: i64) {
        let (key, value) = (key.as_ref(), (value != "null").then_some(value.as_bytes()));
        self.append(topic, Route::Hash(key_hash(key)), RawRecord::new(Some(key), value, timestamp));
    }

    pub fn run(&mut self) -> &mut Self {
        self.try_run().unwrap();
        self
    }

    /// Takes random steps until no task has anything left to do.
    pub fn try_run(&mut self) -> Result<(), TaskError> {
        for _ in 0..5000 {
            let is_held_up = self.stalled.is_some() || self.paused.is_some();
            if is_held_up || self.tasks.iter().all(|runner| !self.is_behind(runner)) {
                break;
            }
            (0..20).try_for_each(|_| self.step())?;
        }
        // Marks still have to pass through every hop.
        for _ in 0..100 {
            let mut busy = false;
            let paused = self.paused;
            for index in (0..self.tasks.len()).filter(|index| Some(*index) != paused) {
                self.try_catch_up(index)?;
                if self.tasks[index].task.is_dirty(self.now) {
                    self.commit(index)?;
                    busy = true;
                }
            }
            if !busy {
                return Ok(());
            }
        }
        panic!("the tasks never come to rest");
    }

    /// Has one task process all that there is for it, without a commit.
    pub fn catch_up(&mut self, index: usize) {
        self.try_catch_up(index).unwrap();
    }

    fn try_catch_up(&mut self, index: usize) -> Result<(), TaskError> {
        self.fetch(index, usize::MAX);
        while self.batch(index, 1000)? | self.fetch(index, usize::MAX) {}
        Ok(())
    }

    pub fn close(&mut self) -> &mut Self {
        self.closed = true;
        self.run()
    }

    fn partition(&self, place: &TopicPartition) -> &RecordBuffer {
        &self.log[&*place.topic][place.partition.0 as usize]
    }

    /// As in `run --input`, a topic that is read back ends once all that is before its writers has.
    fn has_ended(&self, topic: &str) -> bool {
        if !self.closed || topic.ends_with(".repartition") {
            return false;
        }
        let parts = &self.plan.layout().sub_topologies;
        let writes = |runner: &&Runner| {
            parts[runner.sub_topology].nodes.iter().any(|node| node.writes.as_deref() == Some(topic))
        };
        let behind = self.plan.layout().topics_behind(topic);
        let is_done = |runner: &Runner| {
            let others = runner.inputs.iter().zip(&runner.committed).filter(|(it, _)| !behind.contains(&&*it.topic));
            others.into_iter().all(|(_, resume)| input_ended(&resume.metadata))
        };
        self.tasks.iter().filter(writes).all(is_done)
    }

    fn is_behind(&self, runner: &Runner) -> bool {
        runner.task.is_suspended()
            || runner
                .inputs
                .iter()
                .zip(&runner.committed)
                .any(|(place, resume)| resume.offset < end_of(self.partition(place)))
    }

    fn step(&mut self) -> Result<(), TaskError> {
        let index = self.rng.usize(..self.tasks.len());
        if self.rng.f64() > self.tasks[index].speed {
            return Ok(());
        }
        let size = [1, 2, 7, 50][self.rng.usize(..4)];
        match self.rng.u32(..40) {
            0 if self.restarts > 0 => {
                self.restarts -= 1;
                self.restart(index);
            }
            0..10 => self.flush_and_commit(index, true)?,
            10..22 => {
                let most = self.rng.usize(..=size);
                self.fetch(index, most);
            }
            _ => _ = self.batch(index, size)?,
        }
        Ok(())
    }

    pub fn restart(&mut self, index: usize) {
        let Runner { sub_topology, partition, committed, committed_drops, .. } = self.tasks.remove(index);
        self.earlier_drops.push(committed_drops);
        let runner = self.start(sub_topology, partition, committed);
        self.tasks.insert(index, runner);
    }

    /// Says whether any record arrived.
    fn fetch(&mut self, index: usize, most: usize) -> bool {
        self.tasks[index].task.shift_present(self.epoch);
        let (mut probes, mut arrived) = (RecordBuffer::default(), false);
        if let Some(place) = self.plan.progress_topic() {
            let unheard = self.partition(&place).iter().skip(self.tasks[index].heard);
            unheard.take(most).for_each(|(offset, record)| probes.push(*offset, record));
        }
        let Runner { task, heard, progress, .. } = &mut self.tasks[index];
        *heard += probes.len();
        progress.receive(&probes);
        task.hear(progress);
        for (input, place) in self.tasks[index].inputs.clone().iter().enumerate() {
            let (task, all) = (&self.tasks[index].task, self.partition(place));
            if !task.wants(input) {
                continue;
            }
            let most = if self.stalled == Some(&*place.topic) { 0 } else { most };
            let mut arrival = Arrival { position: task.position(input), end: Some(end_of(all)), ..Arrival::default() };
            for (offset, record) in all.iter().skip(task.position(input).0 as usize).take(most) {
                arrival.records.push(*offset, record);
                arrival.position = offset.next();
            }
            arrival.at_end = arrival.position == end_of(all);
            arrival.closed = arrival.at_end && self.has_ended(&place.topic);
            arrived |= !arrival.records.is_empty();
            self.tasks[index].task.feed(input, arrival, self.now);
        }
        arrived || !probes.is_empty()
    }

    /// Has one task fetch, and run one batch or one piece of it. Says whether there was anything to do.
    pub fn one_piece(&mut self, index: usize) -> Result<bool, TaskError> {
        Ok(self.fetch(index, 64) | self.batch(index, 64)?)
    }

    fn batch(&mut self, index: usize, records: usize) -> Result<bool, TaskError> {
        self.limit_pieces(index);
        // Answers come only here, so that a seed always gives the same run.
        let has_waited = self.tasks[index].task.wait_for_calls().unwrap();
        let Some(deliveries) = self.tasks[index].task.begin(records, self.now) else { return Ok(has_waited) };
        self.deliver(index, deliveries).map(|()| true)
    }

    fn limit_pieces(&mut self, index: usize) {
        let bytes = self.piece_bytes.unwrap_or_else(|| [0, 2000, 1 << 20, 1 << 20][self.rng.usize(..4)]);
        self.tasks[index].task.limit_pieces(PieceLimit { bytes, time: None });
    }

    /// In any order, as actors may.
    fn deliver(&mut self, index: usize, mut deliveries: Vec<(usize, Delivery)>) -> Result<(), TaskError> {
        let Runner { task, hosts, unsent, .. } = &mut self.tasks[index];
        while !deliveries.is_empty() {
            let (host, delivery) = deliveries.swap_remove(self.rng.usize(..deliveries.len()));
            let onward = hosts[host].receive(delivery).unwrap_or_default();
            deliveries.extend(hosts[host].children().zip(onward));
        }
        unsent.push(task.finish()?);
        Ok(())
    }

    pub fn commit(&mut self, index: usize) -> Result<(), TaskError> {
        self.flush_and_commit(index, false)
    }

    /// `may_interrupt` lets the commit fall in the middle of its own flush.
    fn flush_and_commit(&mut self, index: usize, may_interrupt: bool) -> Result<(), TaskError> {
        self.budget.into_iter().for_each(|bytes| self.tasks[index].task.limit_release(bytes));
        while !self.tasks[index].task.can_commit() {
            self.batch(index, 0)?;
        }
        self.limit_pieces(index);
        let flush = self.tasks[index].task.begin_flush(self.now);
        self.deliver(index, flush)?;
        while !self.tasks[index].task.is_flushed() || !self.tasks[index].task.can_commit() {
            if may_interrupt && self.tasks[index].task.can_commit() && self.rng.u32(..4) == 0 {
                let flush = self.tasks[index].task.begin_flush(self.now);
                self.deliver(index, flush)?;
            } else {
                self.batch(index, 0)?;
            }
        }
        let with_end = |place| (end_of(self.partition(&place)), place);
        let ends_before: Vec<_> = self.plan.marked_partitions().into_iter().map(with_end).collect();
        let runner = &mut self.tasks[index];
        self.commits_between_pieces += usize::from(runner.task.is_suspended());
        let rows = runner.task.footprint().max(runner.task.uncommitted_bytes());
        self.peak_bytes = self.peak_bytes.max(rows + runner.unsent.iter().map(Outbox::footprint).sum::<usize>());
        let sealed = runner.task.seal("simulator")?;
        for (store, generation, changes) in sealed.changes {
            let checkpoint = Checkpoint::default();
            self.backends[&(store, runner.partition.0)].write(&changes, &checkpoint)?;
            runner.task.mark_committed(store, generation);
        }
        if self.rng.bool() {
            runner.task.trim(0);
        }
        self.budget.into_iter().for_each(|bytes| runner.task.trim(bytes));
        runner.committed = sealed.offsets.into_iter().map(|(_, resume)| resume).collect();
        runner.committed_drops = runner.task.figures().dropped;
        std::mem::take(&mut runner.unsent).iter().for_each(|outbox| self.append_all(outbox));
        let after = |(before, place): (Offset, TopicPartition)| {
            Some(end_of(self.partition(&place))).filter(|end| *end > before).map(|end| (place, end))
        };
        let ends: Vec<_> = ends_before.into_iter().filter_map(after).collect();
        self.append_all(&progress_records(&self.plan, &ends, [&sealed.announcement].into_iter(), self.now));
        Ok(())
    }

    fn append_all(&mut self, outbox: &Outbox) {
        outbox.iter().for_each(|(topic, route, record)| self.append(&outbox.topics()[topic], route, record));
    }

    /// How many records a topic has.
    pub fn records_in(&self, topic: &str) -> usize {
        self.log[topic].iter().map(RecordBuffer::len).sum()
    }

    /// A topic's records, one partition after another.
    pub fn read(&self, topic: &str) -> Vec<RecordLine> {
        let (formats, records) = (self.plan.formats_of(topic), self.log[topic].iter().flat_map(RecordBuffer::iter));
        records.map(|(_, raw)| RecordLine::from_raw(topic, raw, &formats)).collect()
    }

    pub fn dropped(&self, reason: &str) -> u64 {
        let all = self.earlier_drops.iter().chain(self.tasks.iter().map(|runner| &runner.committed_drops));
        all.filter_map(|drops| drops.get(reason)).sum()
    }

    pub fn all_ended(&self) -> bool {
        self.tasks.iter().flat_map(|runner| &runner.committed).all(|resume| input_ended(&resume.metadata))
    }

    /// The committed entries of all stores, timers included.
    pub fn stored_entries(&self) -> usize {
        self.backends.values().map(|backend| backend.scan(&[0], &[u8::MAX], usize::MAX).unwrap().len()).sum()
    }

    /// The committed rows of a store, in all its partitions.
    pub fn rows_in(&self, store: &str) -> usize {
        let index = self.plan.layout().stores.iter().position(|known| known.name == store).unwrap();
        let (rows, backends) = (Space::Rows as u8, self.backends.range((index, 0)..=(index, u32::MAX)));
        backends.map(|(_, backend)| backend.scan(&[rows], &[rows + 1], usize::MAX).unwrap().len()).sum()
    }

    pub fn reader(&self, store: &str, partition: u32) -> StoreReader<'_> {
        let index = self.plan.layout().stores.iter().position(|known| known.name == store).unwrap();
        StoreReader::new(&self.plan, index, self.backends[&(index, partition)].clone())
    }
}

fn end_of(partition: &RecordBuffer) -> Offset {
    Offset(partition.len() as _)
}
