//! Apache Kafka Streams: `java/ThroughputPeer.java`. One JVM serves all runs of a workload, so that
//! its compiler has long finished by the run that gives the median.

use std::process::Command;

use anyhow::Result;

use super::{Engine, Job};
use crate::broker::{COMPRESSION, wait_until};
use crate::java::Peers;
use crate::process::{Process, peak_rss_bytes};

/// `docs/performance.md` gives the reason for each.
pub const JVM: [&str; 2] = ["-Xmx512m", "-XX:+UseParallelGC"];
pub const TUNING: [(&str, &str); 12] = [
    ("topology.optimization", "all"),
    ("producer.compression.type", COMPRESSION),
    ("producer.batch.size", "524288"),
    ("producer.linger.ms", "100"),
    ("producer.buffer.memory", "67108864"),
    ("producer.send.buffer.bytes", "-1"),
    ("consumer.max.poll.records", "5000"),
    ("consumer.receive.buffer.bytes", "-1"),
    ("buffered.records.per.partition", "10000"),
    ("retry.backoff.ms", "10"),
    ("enable.metrics.push", "false"),
    ("rocksdb.config.setter", "ThroughputPeer$Filters"),
];

pub struct KafkaStreams<'a> {
    peers: &'a Peers,
    threads: u32,
    /// They override [`TUNING`].
    overrides: &'a [(&'a str, &'a str)],
    jvm: Vec<Process>,
    runs: u32,
    first_peak: Option<u64>,
}

impl<'a> KafkaStreams<'a> {
    pub fn new(peers: &'a Peers, threads: u32, overrides: &'a [(&'a str, &'a str)]) -> Self {
        Self { peers, threads, overrides, jvm: Vec::new(), runs: 0, first_peak: None }
    }

    fn await_line(&mut self, what: &str) -> Result<()> {
        let (line, jvm) = (format!("run {} has {what}", self.runs), &mut self.jvm[0]);
        wait_until(&format!("Kafka Streams to have {what}"), || jvm.check_alive().map(|()| jvm.has_logged(&line)))
    }
}

impl Engine for KafkaStreams<'_> {
    fn name(&self) -> &'static str {
        "kafka_streams"
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
        if self.jvm.is_empty() {
            let mut command = Command::new("java");
            command.args(JVM).args(["-Dlog4j2.level=WARN", "-cp", self.peers.class_path()?]);
            // RocksDB unpacks its library there, and a killed JVM leaves it behind.
            command.arg(format!("-Djava.io.tmpdir={}", self.peers.folder().display())).arg("ThroughputPeer");
            self.jvm.push(Process::start("jvm", &mut command, self.peers.folder())?);
        }
        let guarantee = if job.workload.exactly_once { "exactly_once_v2" } else { "at_least_once" };
        let mut words = vec![
            job.workload.name.to_owned(),
            format!("application.id={}", job.name),
            format!("bootstrap.servers={}", job.broker.address),
            format!("state.dir={}", job.folder.join("state").display()),
            format!("processing.guarantee={guarantee}"),
            format!("num.stream.threads={}", self.threads),
            format!("commit.interval.ms={}", job.workload.commit_interval.as_millis()),
            format!("statestore.cache.max.bytes={}", job.workload.cache_mib << 20),
        ];
        words.extend(TUNING.iter().chain(self.overrides).map(|(name, value)| format!("{name}={value}")));
        self.runs += 1;
        self.jvm[0].tell(&words.join("\t"))?;
        self.await_line("started")
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.jvm
    }

    /// That of the first run, so that what earlier runs left behind is not held against it.
    fn peak_rss_bytes(&mut self) -> Result<u64> {
        Ok(*self.first_peak.get_or_insert(peak_rss_bytes(self.jvm[0].pid())?))
    }

    fn stop(&mut self) -> Result<()> {
        let Some(jvm) = self.jvm.first_mut() else { return Ok(()) };
        jvm.tell("stop")?;
        self.await_line("stopped")
    }
}
