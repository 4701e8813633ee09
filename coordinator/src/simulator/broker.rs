//! A model of Kafka's fencing and offsets, which also checks that no task has two writers.

use std::collections::{BTreeMap, BTreeSet};

use rillway_proto::{Epoch, ProducerId, TaskId};

#[derive(Default)]
pub struct Broker {
    pub fenced: BTreeSet<ProducerId>,
    /// Each task's committed input offset.
    pub offsets: BTreeMap<TaskId, u64>,
    /// The producer that last started each task, until it releases it. Its worker's death changes nothing here.
    writers: BTreeMap<TaskId, (Epoch, ProducerId)>,
    /// Starts that followed a fence, and starts that followed a release.
    pub takeovers: u64,
    pub releases: u64,
    pub violations: Vec<String>,
}

impl Broker {
    /// Starts a task for a producer, and gives the offset to start from.
    pub fn start(&mut self, task: TaskId, epoch: Epoch, producer: ProducerId) -> u64 {
        if !self.fenced.contains(&producer)
            && let Some((_, earlier)) = self.writers.insert(task, (epoch, producer))
        {
            self.takeovers += 1;
            if !self.fenced.contains(&earlier) {
                self.violations.push(format!("a second unfenced owner: {producer:?} joins {earlier:?} on {task:?}"));
            }
        }
        self.offsets.get(&task).copied().unwrap_or(0)
    }

    pub fn release(&mut self, task: TaskId, epoch: Epoch) {
        if self.writers.get(&task).is_some_and(|(writing, _)| *writing == epoch) {
            self.writers.remove(&task);
            self.releases += 1;
        }
    }

    /// Commits the processing of the record at `offset`, unless the producer is fenced.
    pub fn commit(&mut self, task: TaskId, producer: ProducerId, offset: u64) -> bool {
        if self.fenced.contains(&producer) {
            return false;
        }
        let expected = self.offsets.insert(task, offset + 1).unwrap_or(0);
        if offset != expected {
            self.violations.push(format!("{producer:?} committed record {offset} of {task:?}, not {expected}"));
        }
        true
    }
}
