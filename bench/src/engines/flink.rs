//! Apache Flink: `java/FlinkPeer.java`. One JVM serves all jobs, as in a session cluster, so that
//! the code which they share is compiled once.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Engine, Job};
use crate::broker::{COMPRESSION, wait_until};
use crate::java::Peers;
use crate::process::{Process, cpu_seconds, cpu_seconds_of_threads};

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
/// As Linux shortens their names.
const COMPILER_THREADS: [&str; 2] = ["C1 Compiler", "C2 Compiler"];

pub struct Flink<'a> {
    peers: &'a Peers,
    threads: u32,
    jvm: Vec<Process>,
    runs: u32,
}

impl<'a> Flink<'a> {
    pub fn new(peers: &'a Peers, threads: u32) -> Self {
        Self { peers, threads, jvm: Vec::new(), runs: 0 }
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

    fn await_line(&mut self, what: &str) -> Result<()> {
        let (line, jvm) = (format!("run {} has {what}", self.runs), &mut self.jvm[0]);
        wait_until(&format!("Flink to have {what}"), || jvm.check_alive().map(|()| jvm.has_logged(&line)))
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
        if self.jvm.is_empty() {
            let mut command = Command::new("java");
            // A compiler thread that ended would take its time out of `/proc`.
            command.args(JVM).args(["-XX:-UseDynamicNumberOfCompilerThreads", "-Dlog4j2.level=ERROR"]);
            command.arg(format!("-Djava.io.tmpdir={}", self.peers.folder().display()));
            command.args(["-cp", self.peers.flink_class_path()?, "FlinkPeer"]);
            self.jvm.push(Process::start("flink", &mut command, self.peers.folder())?);
        }
        let script = job.folder.join("job.sql");
        fs::write(&script, self.script(job)?)?;
        self.runs += 1;
        self.jvm[0].tell(&script.to_string_lossy())?;
        self.await_line("started")
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.jvm
    }

    /// Without the JIT compiler's, which in a job that runs for days would be next to nothing.
    fn cpu_seconds(&mut self) -> Result<f64> {
        let pid = self.jvm[0].pid();
        Ok(cpu_seconds(pid)? - cpu_seconds_of_threads(pid, &COMPILER_THREADS)?)
    }

    fn stop(&mut self) -> Result<()> {
        let Some(jvm) = self.jvm.first_mut() else { return Ok(()) };
        jvm.tell("stop")?;
        self.await_line("stopped")
    }
}
