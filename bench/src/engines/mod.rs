pub mod flink;
pub mod floor;
mod jvm;
pub mod kafka_streams;
pub mod rillway;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::broker::Broker;
use crate::process::{Process, cpu_seconds, peak_rss_bytes};
use crate::workloads::Workload;

/// Both engines' default under exactly-once.
pub const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// One value serves all runs of one workload.
pub trait Engine {
    /// Its key in the results.
    fn name(&self) -> &'static str;

    fn start(&mut self, job: &Job<'_>) -> Result<()>;

    /// All of them count as the engine.
    fn processes(&mut self) -> &mut [Process];

    fn process_ids(&mut self) -> Vec<u32> {
        self.processes().iter().map(Process::pid).collect()
    }

    fn cpu_seconds(&mut self) -> Result<f64> {
        self.process_ids().into_iter().map(cpu_seconds).sum()
    }

    fn peak_rss_bytes(&mut self) -> Result<u64> {
        self.process_ids().into_iter().map(peak_rss_bytes).sum()
    }

    fn stop(&mut self) -> Result<()>;
}

/// What an engine is to do. The inputs and the output exist, and are empty.
pub struct Job<'a> {
    pub broker: &'a Broker,
    pub workload: &'a Workload,
    pub folder: &'a Path,
    /// The application, and so the consumer group. Every topic of the run begins with it.
    pub name: String,
}

impl Job<'_> {
    pub fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    pub fn inputs(&self) -> Vec<String> {
        self.workload.script.topics.iter().map(|topic| self.topic(topic.name)).collect()
    }

    /// The inputs for which the group commits offsets.
    pub fn committed_inputs(&self) -> Vec<String> {
        let topics = self.workload.script.topics.iter().filter(|topic| !self.workload.global_tables.contains(topic));
        topics.map(|topic| self.topic(topic.name)).collect()
    }

    pub fn output(&self) -> String {
        self.topic("output")
    }
}
