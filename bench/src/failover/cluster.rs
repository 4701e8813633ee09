//! An engine's workers, and which of them runs which task.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::{Engine, TASKS, name};
use crate::broker::wait_until;
use crate::process::Process;

/// Well above Kafka Streams' default session, and any restore at the default sizes.
const TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Worker {
    pub name: String,
    pub process: Process,
}

#[derive(Debug, Default, Clone)]
pub struct Placement {
    /// By partition.
    pub owners: [Option<String>; TASKS],
    /// Every task runs on one of the workers that were asked about.
    pub running: bool,
    /// Also, each of them has work, the standbys are warm, and no move is planned.
    pub settled: bool,
}

pub struct Restored {
    pub records: u64,
    pub time: Duration,
}

/// What differs between engines.
pub trait Driver {
    /// On an empty folder.
    fn start_worker(&mut self, name: &str) -> Result<Process>;

    fn placement(&mut self, workers: &mut [Worker]) -> Result<Placement>;

    /// What the only worker restored. To be asked as soon as all its tasks run.
    fn restored(&mut self, worker: &Worker) -> Result<Restored>;

    /// Returns when another leads.
    fn kill_leader(&mut self) -> Result<()> {
        bail!("this engine has no leader")
    }
}

pub struct Cluster<'a> {
    pub engine: Engine,
    pub workers: Vec<Worker>,
    pub driver: Box<dyn Driver + 'a>,
    started: usize,
}

impl Placement {
    pub fn tasks_of(&self, worker: &str) -> usize {
        self.owners.iter().filter(|owner| owner.as_deref() == Some(worker)).count()
    }
}

impl<'a> Cluster<'a> {
    pub fn new(engine: Engine, driver: Box<dyn Driver + 'a>) -> Self {
        Self { engine, workers: Vec::new(), driver, started: 0 }
    }

    pub fn add_worker(&mut self) -> Result<()> {
        self.started += 1;
        let name = format!("{}-{}", name(self.engine), self.started);
        self.workers.push(Worker { process: self.driver.start_worker(&name)?, name });
        Ok(())
    }

    /// Takes the worker with the most tasks out of the cluster's care.
    pub fn take_busiest(&mut self, placement: &Placement) -> Result<Worker> {
        let busiest = (0..self.workers.len()).max_by_key(|index| placement.tasks_of(&self.workers[*index].name));
        Ok(self.workers.remove(busiest.context("there is no worker")?))
    }

    /// Returns when it has handed its tasks over and ended.
    pub fn retire_worker(&mut self) -> Result<()> {
        let mut worker = self.workers.pop().context("there is no worker")?;
        worker.process.signal(libc::SIGTERM)?;
        wait_until(&format!("{} to end", worker.name), || worker.process.has_finished())
    }

    pub fn check_alive(&mut self) -> Result<()> {
        self.workers.iter_mut().try_for_each(|worker| worker.process.check_alive().with_context(|| worker.name.clone()))
    }

    pub fn watch(&mut self, what: &str, mut done: impl FnMut(&Placement) -> Result<bool>) -> Result<Placement> {
        let began = Instant::now();
        loop {
            self.check_alive()?;
            let placement = self.driver.placement(&mut self.workers)?;
            if done(&placement)? {
                return Ok(placement);
            }
            ensure!(began.elapsed() < TIMEOUT, "gave up waiting for {what}, at {placement:?}");
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
