//! Apache Flink: `java/FlinkPeer.java`. One JVM serves all jobs, as in a session cluster.

use std::fs;

use anyhow::{Context, Result};

use super::jvm::Jvm;
use super::{Engine, Job};
use crate::broker::COMPRESSION;
use crate::java::Peers;
use crate::process::Process;

/// `docs/nexmark.md` gives the reason for each.
pub const JVM: [&str; 3] = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"];
pub const TUNING: [(&str, &str); 15] = [
    ("execution.checkpointing.mode", "EXACTLY_ONCE"),
    ("execution.checkpointing.interval", "5s"),
    ("execution.checkpointing.incremental", "true"),
    ("pipeline.object-reuse", "true"),
    ("state.backend.type", "rocksdb"),
    ("state.backend.rocksdb.use-bloom-filter", "true"),
    ("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION;NO_COMPRESSION;LZ4_COMPRESSION"),
    ("state.backend.rocksdb.timer-service.factory", "HEAP"),
    ("taskmanager.memory.managed.size", "2g"),
    ("table.exec.mini-batch.enabled", "true"),
    ("table.exec.mini-batch.allow-latency", "2s"),
    ("table.exec.mini-batch.size", "50000"),
    ("table.exec.deduplicate.mini-batch.compact-changes-enabled", "true"),
    ("table.exec.sink.upsert-materialize", "NONE"),
    ("table.optimizer.agg-phase-strategy", "TWO_PHASE"),
];
const SOURCE: [(&str, &str); 7] = [
    ("connector", "kafka"),
    ("format", "json"),
    ("scan.startup.mode", "earliest-offset"),
    ("properties.isolation.level", "read_committed"),
    ("properties.max.poll.records", "5000"),
    ("properties.receive.buffer.bytes", "-1"),
    ("properties.register.consumer.metrics", "false"),
];
const SINK: [(&str, &str); 11] = [
    ("value.format", "json"),
    ("value.json.timestamp-format.standard", "ISO-8601"),
    ("value.json.encode.decimal-as-plain-number", "true"),
    ("sink.delivery-guarantee", "exactly-once"),
    ("sink.transaction-naming-strategy", "POOLING"),
    ("properties.transaction.timeout.ms", "600000"),
    ("properties.compression.type", COMPRESSION),
    ("properties.batch.size", "524288"),
    ("properties.linger.ms", "20"),
    ("properties.buffer.memory", "67108864"),
    ("properties.send.buffer.bytes", "-1"),
];
const APPEND: [(&str, &str); 1] = [("connector", "kafka")];
/// The buffer sends only each key's last update, as Rillway's cache does.
const UPSERT: [(&str, &str); 4] = [
    ("connector", "upsert-kafka"),
    ("value.fields-include", "EXCEPT_KEY"),
    ("sink.buffer-flush.max-rows", "100000"),
    ("sink.buffer-flush.interval", "5s"),
];

pub struct Flink<'a> {
    peers: &'a Peers,
    threads: u32,
    jvm: Jvm,
}

impl<'a> Flink<'a> {
    pub fn new(peers: &'a Peers, threads: u32) -> Self {
        Self { peers, threads, jvm: Jvm::default() }
    }

    /// The workload's SQL, behind settings that its own may override. In a table's options, `$TOPIC`
    /// stands for those of an input, and `$append` or `$upsert` for those of the output.
    fn script(&self, job: &Job<'_>) -> Result<String> {
        let mut sql = job.workload.sql.context("the workload has no SQL")?.to_owned();
        let brokers = ("properties.bootstrap.servers", job.broker.address.as_str());
        for topic in &job.workload.script.topics {
            let own = [brokers, ("topic", &job.topic(topic.name)), ("properties.group.id", &job.name)];
            sql = sql.replace(&format!("${}", topic.name), &assignments(&[&SOURCE, &own]).join(", "));
        }
        let own = [brokers, ("topic", &job.output()), ("sink.transactional-id-prefix", &job.topic("flink"))];
        sql = sql.replace("$append", &assignments(&[&APPEND, &SINK, &own]).join(", "));
        sql = sql.replace("$upsert", &assignments(&[&UPSERT, &SINK, &own]).join(", "));
        let parameters = format!(r#"{{brokers: "{}", prefix: "{}"}}"#, job.broker.address, job.topic(""));
        let own = [
            ("parallelism.default", &self.threads.to_string()[..]),
            ("execution.checkpointing.dir", &format!("file://{}/checkpoints", job.folder.display())),
            ("pipeline.global-job-parameters", &parameters),
            ("table.local-time-zone", "UTC"),
            // A job that fails must fail the run.
            ("restart-strategy.type", "none"),
            ("rest.bind-address", "127.0.0.1"),
            ("jobmanager.bind-host", "127.0.0.1"),
            ("taskmanager.bind-host", "127.0.0.1"),
        ];
        Ok(format!("SET {};\n{sql}", assignments(&[&TUNING, &own]).join(";\nSET ")))
    }
}

fn assignments(lists: &[&[(&str, &str)]]) -> Vec<String> {
    lists.concat().iter().map(|(name, value)| format!("'{name}' = '{value}'")).collect()
}

impl Engine for Flink<'_> {
    fn name(&self) -> &'static str {
        "flink"
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
        let script = job.folder.join("job.sql");
        fs::write(&script, self.script(job)?)?;
        let flags = [&JVM[..], &["-Dlog4j2.level=ERROR", "-cp", self.peers.flink_class_path()?]].concat();
        self.jvm.run(self.peers, "FlinkPeer", &flags, &script.to_string_lossy())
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
}
