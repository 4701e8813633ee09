//! Apache Kafka Streams: `java/ThroughputPeer.java`. One JVM serves all runs of a workload.

use anyhow::Result;

use super::jvm::Jvm;
use super::{Engine, Job};
use crate::broker::COMPRESSION;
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
    jvm: Jvm,
    first_peak: Option<u64>,
}

impl<'a> KafkaStreams<'a> {
    pub fn new(peers: &'a Peers, threads: u32, overrides: &'a [(&'a str, &'a str)]) -> Self {
        Self { peers, threads, overrides, jvm: Jvm::default(), first_peak: None }
    }
}

impl Engine for KafkaStreams<'_> {
    fn name(&self) -> &'static str {
        "kafka_streams"
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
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
        let flags = [&JVM[..], &["-Dlog4j2.level=WARN", "-cp", self.peers.class_path()?]].concat();
        self.jvm.run(self.peers, "ThroughputPeer", &flags, &words.join("\t"))
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.jvm.processes
    }

    fn cpu_seconds(&mut self) -> Result<f64> {
        self.jvm.cpu_seconds()
    }

    fn stop(&mut self) -> Result<()> {
        self.jvm.stop()
    }

    /// That of the first run, so that what earlier runs left behind is not held against it.
    fn peak_rss_bytes(&mut self) -> Result<u64> {
        Ok(*self.first_peak.get_or_insert(peak_rss_bytes(self.jvm.processes[0].pid())?))
    }
}
