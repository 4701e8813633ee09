//! The topics, folders and clients of one loaded application.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Engine;
use super::cluster::{Cluster, Driver};
use super::input::Input;
use super::kafka_streams::KafkaStreams;
use super::output::Output;
use super::rillway::Rillway;
use crate::broker::{Broker, wait_for_progress};
use crate::java::Peers;
use crate::product::Product;
use crate::trial::unique_name;

pub struct Rig<'a> {
    pub broker: &'a Broker,
    pub product: &'a Product,
    pub peers: &'a Peers,
    pub logs: PathBuf,
}

pub struct Job<'a> {
    pub rig: &'a Rig<'a>,
    /// Every topic of the trial begins with it.
    pub name: String,
    pub input: String,
    pub output: String,
    pub standbys: usize,
    pub data: TempDir,
    /// They outlive the run, to explain its figures.
    pub logs: PathBuf,
}

impl Rig<'_> {
    /// Fails unless the output's final counts are those of all that `measure` sent.
    pub fn trial<T>(
        &self,
        label: &str,
        (keys, standbys): (u32, usize),
        measure: impl FnOnce(&Job<'_>, &Input, &Output) -> Result<T>,
    ) -> Result<T> {
        let (name, logs) = (unique_name()?, self.logs.join(label));
        if logs.exists() {
            fs::remove_dir_all(&logs)?;
        }
        fs::create_dir_all(&logs)?;
        let (input, output) = (format!("{name}-input"), format!("{name}-output"));
        let job = Job { rig: self, name, input, output, standbys, data: tempfile::tempdir()?, logs };
        let run = || -> Result<T> {
            self.broker.create_topic(&job.input)?;
            self.broker.create_topic(&job.output)?;
            let input = Input::new(self.broker.keyed_writer(&job.input)?, keys);
            let output = Output::watch(self.broker.reader(&job.output)?, keys);
            let measured = measure(&job, &input, &output)?;
            output.verify(&input.into_counts())?;
            Ok(measured)
        };
        let measured = run().with_context(|| format!("the trial failed; its logs are in {}", job.logs.display()));
        let deleted = self.broker.delete_topics(&job.name);
        measured.and_then(|measured| deleted.map(|()| measured))
    }
}

impl Job<'_> {
    /// It has no workers yet.
    pub fn cluster(&self, engine: Engine) -> Result<Cluster<'_>> {
        let driver: Box<dyn Driver> = match engine {
            Engine::Rillway => Box::new(Rillway::start(self)?),
            Engine::KafkaStreams | Engine::KafkaStreamsTuned => Box::new(KafkaStreams::new(self, engine)?),
        };
        Ok(Cluster::new(engine, driver))
    }
}

/// Returns when the output accounts for all that had been sent before the call.
pub fn catch_up(cluster: &mut Cluster<'_>, input: &Input, output: &Output) -> Result<()> {
    wait_for_progress("the output to catch up", input.sent(), || {
        cluster.check_alive()?;
        output.total()
    })
}
