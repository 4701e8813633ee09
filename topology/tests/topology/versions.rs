//! Runs one version of a file after another on the same stores.

use std::sync::Arc;

use rillway_engine::runtime::{Arrival, Delivery, Figures, Host, Program, Resume, Task, TaskError, TaskSetup};
use rillway_record::{Offset, Partition, RawRecord, RecordLine};
use rillway_state::{Backend, Cell, Checkpoint, MemoryBackend, Store};

use crate::script::{pipeline, program, shown};

const DAY: i64 = 86_400_000;

/// The stores of one task, which versions of a file take turns at.
pub struct Versions(pub [Arc<dyn Backend>; 2]);

impl Versions {
    pub fn new() -> Self {
        Self([(); 2].map(|()| Arc::new(MemoryBackend::default()) as _))
    }

    /// Runs a version over records of the key `a`, and commits.
    pub fn run(&self, steps: &str, times: &[i64]) -> Result<(Vec<String>, Figures), TaskError> {
        self.run_file(&pipeline(steps), times)
    }

    pub fn run_file(&self, file: &str, times: &[i64]) -> Result<(Vec<String>, Figures), TaskError> {
        self.run_program(program(file, &[("in", 1)]), times)
    }

    pub fn run_program(&self, plan: Program, times: &[i64]) -> Result<(Vec<String>, Figures), TaskError> {
        let backend = &|store: usize| self.0[store].clone();
        let (partition, resume, now) = (Partition(0), vec![Resume::default()], 3 * DAY);
        let setup = TaskSetup { plan: &plan, sub_topology: 0, partition, resume, backend, cached: false, now };
        let (mut task, mut hosts) = Task::new(setup)?;
        let mut arrival = Arrival { at_end: true, ..Arrival::default() };
        for time in times {
            arrival.records.push(arrival.position, RawRecord::new(Some(b"a"), Some(b"1"), *time));
            arrival.position = Offset::next(arrival.position);
        }
        task.feed(0, arrival, now);
        let mut lines = Vec::new();
        while let Some(batch) = task.begin(100, now) {
            deliver(&mut hosts, batch);
            lines.extend(
                task.finish()?.iter().map(|(.., raw)| RecordLine::from_raw("out", raw, &plan.formats_of("out"))),
            );
        }
        deliver(&mut hosts, task.begin_flush(now));
        task.finish()?;
        task.seal("test")?
            .changes
            .iter()
            .try_for_each(|(store, _, changes)| self.0[*store].write(changes, &Checkpoint::default()))?;
        Ok((shown(&lines), task.figures()))
    }

    /// Leaves the store as 0.1.0 would have, which noted no grace.
    pub fn forget_grace(&self) {
        let mut store = Store::open(self.0[0].clone(), Default::default()).unwrap();
        store.set_cell(Cell::GRACE, -1);
        self.0[0].write(&store.seal().unwrap().1, &Checkpoint::default()).unwrap();
    }
}

pub fn deliver(hosts: &mut [Host], mut deliveries: Vec<(usize, Delivery)>) {
    while let Some((host, delivery)) = deliveries.pop() {
        let onward = hosts[host].receive(delivery).unwrap_or_default();
        deliveries.extend(hosts[host].children().zip(onward));
    }
}
