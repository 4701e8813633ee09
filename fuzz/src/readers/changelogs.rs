//! Restores stores from damaged changelog records, and has the tasks go on from them and from
//! damaged repartition records.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use rillway_engine::Program;
use rillway_engine::runtime::{Arrival, Resume, Task, TaskSetup};
use rillway_plan::TopicRole;
use rillway_record::envelope::{self, Versioned};
use rillway_record::{Offset, Partition, RawRecord, RecordBuffer};
use rillway_state::{Backend, Checkpoint, MemoryBackend, Row};
use rillway_topology::Topology;
use serde::{Deserialize, Serialize};

use super::{Outcome, Reader, mutate, refusal};
use crate::samples;

const NOW: i64 = 1_700_000_000_000;

/// What an application has left in its internal topics.
#[derive(Default, Serialize, Deserialize)]
struct History {
    plan: usize,
    entries: Vec<Entry>,
}

impl Versioned for History {
    const NAME: &'static str = "a history";
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    home: Home,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Home {
    Store(usize),
    Topic(String),
}

pub struct Changelogs {
    plans: Vec<Program>,
}

impl Changelogs {
    pub fn new() -> Result<Self> {
        let mut plans = Vec::new();
        for file in samples::topologies()? {
            let file = if file.contains("on_error") { file } else { format!("on_error: skip\n{file}") };
            plans.push(Program::link(&Topology::from_yaml(&file, "file")?.plan_offline(2, &[])?)?);
        }
        plans.retain(|plan| plan.layout().stores.iter().any(|store| store.sub_topology.is_some()));
        Ok(Self { plans })
    }
}

impl Reader for Changelogs {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let plan = random.usize(..self.plans.len());
        let mut rig = Rig::new(&self.plans[plan]);
        rig.add_input(random, 0);
        rig.run(false).expect("undamaged state works");
        envelope::seal(&History { plan, entries: rig.written }).expect("it is small")
    }

    fn damage(&self, input: &mut Vec<u8>, random: &mut Rng) {
        // Only an input that libFuzzer has cut short is no history.
        let Ok(mut history) = envelope::open::<History>(input) else { return *input = self.generate(random) };
        let Some(entry) = random.choice(&mut history.entries) else { return };
        match random.u8(..10) {
            0 => entry.value = None,
            1..4 => mutate(entry.key.get_or_insert_default(), random),
            4 | 5 if matches!(entry.home, Home::Store(_)) => {
                let bytes = entry.value.insert(Vec::new());
                _ = Row::new(samples::value(random, 2), samples::integer(random)).encode(bytes);
            }
            _ => mutate(entry.value.get_or_insert_default(), random),
        }
        *input = envelope::seal(&history).expect("it is small");
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let History { plan, entries } = envelope::open(input).map_err(refusal)?;
        let mut rig = Rig::new(self.plans.get(plan).ok_or("there is no such topology")?);
        for Entry { home, key, value } in &entries {
            let record = RawRecord::new(key.as_deref(), value.as_deref(), 0);
            match home {
                Home::Topic(topic) => rig.append(topic, record),
                Home::Store(store) => {
                    let mut changes = RecordBuffer::default();
                    changes.push(Offset(0), record);
                    let backend = rig.backends.get(*store).ok_or("there is no such store")?;
                    backend.write(&changes, &Checkpoint::default()).map_err(refusal)?;
                }
            }
        }
        rig.add_input(&mut Rng::with_seed(plan as u64), 10);
        rig.run(true).map_err(refusal)
    }
}

/// Runs the tasks of partition 0, one after another.
struct Rig<'a> {
    plan: &'a Program,
    backends: Vec<Arc<dyn Backend>>,
    topics: BTreeMap<String, RecordBuffer>,
    written: Vec<Entry>,
}

impl<'a> Rig<'a> {
    fn new(plan: &'a Program) -> Self {
        let backends = plan.layout().stores.iter().map(|_| Arc::new(MemoryBackend::default()) as _).collect();
        Self { plan, backends, topics: BTreeMap::new(), written: Vec::new() }
    }

    fn append(&mut self, topic: &str, record: RawRecord<'_>) {
        let records = self.topics.entry(topic.into()).or_default();
        records.push(Offset(records.len() as i64), record);
    }

    fn add_input(&mut self, random: &mut Rng, from: i64) {
        for topic in self.plan.layout().topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. })) {
            for step in 0..4 {
                let timestamp = from + step * 3 + random.i64(0..6);
                let (key, value) = samples::record(random, timestamp);
                let [key, value] = [&key, &value].map(|text| text.as_deref().map(str::as_bytes));
                self.append(&topic.name, RawRecord::new(key, value, timestamp));
            }
        }
    }

    /// The end of the input, if it is `closed`, releases all that the stores hold back.
    fn run(&mut self, closed: bool) -> Result<(), Box<dyn Error>> {
        (0..self.plan.layout().sub_topologies.len()).try_for_each(|part| self.run_task(part, closed))
    }

    fn run_task(&mut self, sub_topology: usize, closed: bool) -> Result<(), Box<dyn Error>> {
        let (plan, partition) = (self.plan, Partition(0));
        let inputs = plan.inputs(sub_topology, partition);
        let (resume, backend) = (vec![Resume::default(); inputs.len()], |store: usize| self.backends[store].clone());
        let setup = TaskSetup { plan, sub_topology, partition, resume, backend: &backend, cached: false, now: NOW };
        let (mut task, mut hosts) = Task::new(setup)?;
        for (index, input) in inputs.iter().enumerate() {
            let records = self.topics.remove(&*input.topic).unwrap_or_default();
            task.feed(
                index,
                Arrival { position: Offset(records.len() as i64), records, end: None, at_end: true, closed },
                NOW,
            );
        }
        let mut flushed = false;
        while !flushed {
            let mut deliveries = task.begin(100, NOW).unwrap_or_else(|| {
                flushed = true;
                task.begin_flush(NOW)
            });
            while let Some((host, delivery)) = deliveries.pop() {
                let onward = hosts[host].receive(delivery).unwrap_or_default();
                deliveries.extend(hosts[host].children().zip(onward));
            }
            let sent = task.finish()?;
            for (topic, _, record) in sent.iter() {
                let topic = &sent.topics()[topic];
                if plan.layout().topic(topic).is_some_and(|known| known.role.is_internal()) {
                    self.append(topic, record);
                    self.note(Home::Topic(topic.to_string()), record);
                }
            }
        }
        for (store, _, changes) in task.seal("fuzz")?.changes {
            changes.iter().for_each(|(_, record)| self.note(Home::Store(store), record));
        }
        task.figures();
        Ok(())
    }

    fn note(&mut self, home: Home, record: RawRecord<'_>) {
        self.written.push(Entry { home, key: record.key.map(Into::into), value: record.value.map(Into::into) });
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::panic;

    use rillway_record::FieldNames;
    use rillway_record::key::ordered;

    use super::*;

    /// The second is the least time that a store accepts.
    const NUMBERS: [i64; 4] = [i64::MIN, i64::MIN / 8, i64::MAX - 1, i64::MAX];

    /// The entry with `number` in each place that may hold a time or a count: its row, and both ends of its key.
    fn with_number(entry: &Entry, number: i64) -> Vec<Entry> {
        let (Home::Store(_), Some(key), Some(value)) = (&entry.home, &entry.key, &entry.value) else { return vec![] };
        let row = Row::decode(value, &FieldNames::default()).unwrap();
        let rows = [Row::new(number, row.timestamp), Row { timestamp: number, ..row }].map(|row| {
            let mut value = Vec::new();
            row.encode(&mut value).unwrap();
            Entry { value: Some(value), ..entry.clone() }
        });
        let ends = [9, key.len().saturating_sub(8), key.len()].into_iter().filter(|end| (9..=key.len()).contains(end));
        let keys = ends.map(|end| [&key[..end - 8], &ordered(number), &key[end..]].concat());
        keys.map(|key| Entry { key: Some(key), ..entry.clone() }).chain(rows).collect()
    }

    #[test]
    fn no_stored_time_or_count_overflows() {
        // A task hands a panic to `on_error`, so only a hook sees it.
        thread_local!(static PANICS: Cell<u32> = const { Cell::new(0) });
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
        let (reader, mut random) = (Changelogs::new().unwrap(), Rng::with_seed(1));
        for (plan, program) in reader.plans.iter().enumerate().cycle().take(12 * reader.plans.len()) {
            let mut rig = Rig::new(program);
            rig.add_input(&mut random, 0);
            rig.run(false).unwrap();
            for entry in &rig.written {
                for damaged in NUMBERS.into_iter().flat_map(|number| with_number(entry, number)) {
                    let history = History { plan, entries: [&rig.written[..], &[damaged]].concat() };
                    _ = reader.read(&envelope::seal(&history).unwrap());
                }
            }
        }
        assert_eq!(PANICS.get(), 0);
    }
}
