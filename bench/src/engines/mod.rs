pub mod bare;
pub mod rillway;

use std::path::Path;

use anyhow::Result;

use crate::broker::{Broker, Reader};
use crate::process::Process;
use crate::workloads::{Oracle, Workload};

pub trait Engine {
    /// Its key in the results.
    fn name(&self) -> &'static str;

    fn start<'a>(&self, job: &'a Job<'_>) -> Result<Running<'a>>;
}

/// What an engine is to do. Both topics exist, and are empty.
pub struct Job<'a> {
    pub broker: &'a Broker,
    pub workload: &'a dyn Workload,
    pub folder: &'a Path,
    /// Every topic of the run begins with it.
    pub name: String,
    pub input: String,
    pub output: String,
}

pub struct Running<'a> {
    /// The one that handles the records comes first.
    pub processes: Vec<Process>,
    pub output: Box<dyn Output + 'a>,
}

/// Watches an engine's output topic.
pub trait Output {
    fn expect(&mut self, input: &[u8]);

    /// How many input records the output accounts for.
    fn progress(&mut self) -> Result<u64>;

    fn verify(&mut self) -> Result<()>;
}

/// The output of an engine that computes the workload.
pub struct Results {
    reader: Reader,
    oracle: Box<dyn Oracle>,
}

impl Results {
    pub fn watch(job: &Job<'_>) -> Result<Box<Self>> {
        Ok(Box::new(Self { reader: job.broker.reader(&job.output)?, oracle: job.workload.oracle() }))
    }
}

impl Output for Results {
    fn expect(&mut self, input: &[u8]) {
        self.oracle.expect(input);
    }

    fn progress(&mut self) -> Result<u64> {
        self.reader.read_some(|key, value| self.oracle.observe(key, value))?;
        Ok(self.oracle.progress())
    }

    fn verify(&mut self) -> Result<()> {
        self.reader.read_to_end(|key, value| self.oracle.observe(key, value))?;
        self.oracle.verify()
    }
}
