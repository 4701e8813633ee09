//! Apache Kafka Streams: `java/FailoverPeer.java`, in one JVM for each worker.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::cluster::{Driver, Placement, Restored, Worker};
use super::trial::Job;
use super::{Engine, TASKS};
use crate::broker::COMPRESSION;
use crate::process::Process;

/// `docs/performance.md` gives the reason for each.
pub const TUNING: [(&str, &str); 13] = [
    ("consumer.session.timeout.ms", "6000"),
    ("consumer.heartbeat.interval.ms", "200"),
    ("producer.transaction.timeout.ms", "2000"),
    ("enable.transactional.statestores", "true"),
    ("probing.rebalance.interval.ms", "60000"),
    ("max.warmup.replicas", "4"),
    ("poll.ms", "20"),
    ("retry.backoff.ms", "10"),
    ("consumer.fetch.max.wait.ms", "20"),
    ("producer.compression.type", COMPRESSION),
    ("restore.consumer.max.poll.records", "10000"),
    ("restore.consumer.max.partition.fetch.bytes", "4194304"),
    ("restore.consumer.receive.buffer.bytes", "-1"),
];

/// `acceptable.recovery.lag`, which is also what Rillway calls warm.
const WARM_LAG: u64 = 10_000;

pub struct KafkaStreams<'a> {
    job: &'a Job<'a>,
    class_path: &'a str,
    tuned: bool,
    /// Since when it has waited for nothing but its probing rebalance.
    idle_since: Option<Instant>,
}

#[derive(Default, Deserialize)]
struct Status {
    running: bool,
    active: Vec<usize>,
    /// Each one's lag, once known. Warm-up replicas are among them.
    standbys: BTreeMap<usize, Option<u64>>,
    restore: RestoreStatus,
}

#[derive(Default, Deserialize)]
struct RestoreStatus {
    nanoseconds: u64,
    records: u64,
}

impl<'a> KafkaStreams<'a> {
    pub fn new(job: &'a Job<'a>, engine: Engine) -> Result<Self> {
        Ok(Self {
            job,
            class_path: job.rig.peers.class_path()?,
            tuned: engine == Engine::KafkaStreamsTuned,
            idle_since: None,
        })
    }

    fn folder(&self, worker: &str) -> PathBuf {
        self.job.data.path().join(worker)
    }

    fn status(&self, worker: &Worker) -> Result<Status> {
        match fs::read(self.folder(&worker.name).join("status.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Status::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// Kafka Streams moves a task to a warmed-up worker only at its next probing rebalance, up to
    /// ten minutes later. Output flows meanwhile, so the benchmark starts that rebalance early.
    fn probe_if_idle(&mut self, idle: bool, workers: &mut [Worker]) -> Result<()> {
        self.idle_since = idle.then(|| self.idle_since.unwrap_or_else(Instant::now));
        // A rebalance that is under way may not show for a heartbeat, and must not be followed by a needless one.
        let quiet = Duration::from_secs(if self.tuned { 2 } else { 5 });
        match self.idle_since.take_if(|since| since.elapsed() > quiet) {
            Some(_) => workers[0].process.tell("probe"),
            None => Ok(()),
        }
    }
}

impl Driver for KafkaStreams<'_> {
    fn start_worker(&mut self, name: &str) -> Result<Process> {
        let (job, folder) = (self.job, self.folder(name));
        fs::create_dir(&folder)?;
        let mut command = Command::new("java");
        command.args(["-Xmx1g", "-Dlog4j2.level=INFO", "-cp", self.class_path]);
        // RocksDB unpacks its library there, and a killed JVM leaves it behind.
        command.arg(format!("-Djava.io.tmpdir={}", folder.display()));
        command.arg("FailoverPeer").arg(folder.join("status.json")).args([&job.input, &job.output]);
        command.args([
            format!("application.id={}", job.name),
            format!("bootstrap.servers={}", job.rig.broker.address),
            format!("state.dir={}", folder.join("state").display()),
            format!("num.standby.replicas={}", job.standbys),
            "processing.guarantee=exactly_once_v2".into(),
        ]);
        if self.tuned {
            command.args(TUNING.map(|(name, value)| format!("{name}={value}")));
        }
        Process::start("worker", &mut command, &job.logs.join(name))
    }

    fn placement(&mut self, workers: &mut [Worker]) -> Result<Placement> {
        let statuses = workers.iter().map(|worker| self.status(worker)).collect::<Result<Vec<_>>>()?;
        let mut placement = Placement::default();
        for (worker, status) in workers.iter().zip(&statuses) {
            for task in &status.active {
                *placement.owners.get_mut(*task).context("there are too many tasks")? = Some(worker.name.clone());
            }
        }
        placement.running = statuses.iter().all(|status| status.running)
            && placement.owners.iter().all(Option::is_some)
            && statuses.iter().map(|status| status.active.len()).sum::<usize>() == TASKS;
        let mut lags = statuses.iter().flat_map(|status| status.standbys.values());
        let warm = placement.running && lags.all(|lag| lag.is_some_and(|lag| lag <= WARM_LAG));
        let copies = |task| statuses.iter().filter(|status| status.standbys.contains_key(&task)).count();
        let share = TASKS / workers.len()..=TASKS.div_ceil(workers.len());
        placement.settled = warm
            && statuses.iter().all(|status| share.contains(&status.active.len()))
            && (0..TASKS).all(|task| copies(task) == self.job.standbys.min(workers.len() - 1));
        self.probe_if_idle(warm && !placement.settled, workers)?;
        Ok(placement)
    }

    fn restored(&mut self, worker: &Worker) -> Result<Restored> {
        let RestoreStatus { nanoseconds, records } = self.status(worker)?.restore;
        Ok(Restored { records, time: Duration::from_nanos(nanoseconds) })
    }
}
