//! A coordinator and its workers, on the real broker or under `dev`.

use std::collections::BTreeMap;
use std::fmt::Display;

use rillway_log::{KafkaConfig, KafkaLog, Log};
use serde_json::Value;

use super::ports::free_address;
use super::{Finished, Process, Sandbox, Table, eventually, last_values};

pub fn brokers() -> String {
    std::env::var("RILLWAY_TEST_BROKERS").expect("RILLWAY_TEST_BROKERS names a broker; `make test` starts one")
}

/// Tests share a broker, so in every argument and topology `$` stands for a prefix of this cluster's own.
pub struct Cluster {
    workers: BTreeMap<String, Process>,
    coordinator: Option<Process>,
    coordinator_command: String,
    on_kafka: bool,
    prefix: String,
    pub address: String,
    pub sandbox: Sandbox,
}

impl Cluster {
    /// With workers named `w1`, `w2` and so on.
    pub fn on_kafka(workers: usize) -> Self {
        Self::with_lease(workers, "10s")
    }

    /// The test's own way to the broker.
    pub fn log(&self) -> KafkaLog {
        KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap()
    }

    pub fn with_lease(workers: usize, lease: &str) -> Self {
        let mut cluster = Self::new(format!("coordinator --brokers {} --lease {lease}", brokers()), true);
        (1..=workers).for_each(|number| cluster.start_worker(&format!("w{number}")));
        cluster
    }

    pub fn dev(flags: &str) -> Self {
        Self::new(format!("dev {flags}"), flags.contains("--brokers"))
    }

    /// On the data folder `coordinator` that the sandbox has already.
    pub fn dev_in(sandbox: Sandbox) -> Self {
        Self::within(sandbox, "dev".into(), false)
    }

    fn new(command: String, on_kafka: bool) -> Self {
        Self::within(Sandbox::new(), command, on_kafka)
    }

    fn within(sandbox: Sandbox, command: String, on_kafka: bool) -> Self {
        let mut cluster = Self::without_servers(sandbox, free_address(), on_kafka);
        cluster.coordinator_command = format!("{command} --data-dir coordinator --listen {}", cluster.address);
        cluster.coordinator = Some(cluster.sandbox.serve(&cluster.coordinator_command));
        cluster
    }

    /// For a test that starts the coordinators at `address` itself.
    pub fn without_servers(sandbox: Sandbox, address: String, on_kafka: bool) -> Self {
        let prefix = format!("t{:08x}-", fastrand::u32(..));
        let (workers, coordinator, coordinator_command) = Default::default();
        Self { workers, coordinator, coordinator_command, on_kafka, prefix, address, sandbox }
    }

    pub fn name(&self, text: &str) -> String {
        text.replace('$', &self.prefix)
    }

    /// Servers get `flags` beside the usual ones. It has one worker.
    pub fn with_flags(flags: &str) -> Self {
        let mut cluster = Self::new(format!("coordinator --brokers {} --lease 10s {flags}", brokers()), true);
        cluster.start_worker_with("w1", flags);
        cluster
    }

    pub fn start_worker(&mut self, name: &str) {
        self.start_worker_with(name, "");
    }

    pub fn start_worker_with(&mut self, name: &str, flags: &str) {
        let command =
            format!("worker --coordinator {} --data-dir {name} --name {name} --threads 2 {flags}", self.address);
        self.workers.insert(name.to_owned(), self.sandbox.serve(&command));
    }

    pub fn worker(&mut self, name: &str) -> &mut Process {
        self.workers.get_mut(name).expect("the worker runs")
    }

    pub fn stop_worker(&mut self, name: &str, signal: i32) -> Finished {
        self.workers.remove(name).expect("the worker runs").stop(signal)
    }

    pub fn coordinator(&self) -> &Process {
        self.coordinator.as_ref().expect("the coordinator runs")
    }

    pub fn kill_coordinator(&mut self) {
        self.coordinator = None;
    }

    pub fn stop_coordinator(&mut self, signal: i32) -> Finished {
        self.coordinator.take().expect("the coordinator runs").stop(signal)
    }

    /// Gives how the old process ended.
    pub fn restart_coordinator(&mut self, signal: i32) -> Finished {
        let ended = self.stop_coordinator(signal);
        self.coordinator = Some(self.sandbox.serve(&self.coordinator_command));
        ended
    }

    pub fn start(&self, arguments: &str) -> Process {
        self.sandbox.start(&format!("{} --coordinator {}", self.name(arguments), self.address))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    #[track_caller]
    pub fn create(&self, topics: &[(&str, u32)]) {
        for (topic, partitions) in topics {
            self.run(&format!("topics create {topic} --partitions {partitions}")).ok();
        }
    }

    /// Record lines, which need not name the topic.
    #[track_caller]
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = impl Display>) {
        self.sandbox.write("records.jsonl", records.into_iter().map(|line| format!("{line}\n")).collect::<String>());
        self.run(&format!("produce {topic} records.jsonl --records")).ok();
    }

    pub fn try_submit(&self, topology: &str, flags: &str) -> Finished {
        self.sandbox.write("topology.yaml", self.name(topology));
        self.run(&format!("submit topology.yaml {flags}"))
    }

    #[track_caller]
    pub fn submit(&self, topology: &str) {
        self.try_submit(topology, "").ok();
    }

    #[track_caller]
    pub fn consume(&self, topic: &str) -> Vec<Value> {
        self.run(&format!("consume {topic}")).records()
    }

    #[track_caller]
    pub fn await_table(&self, topic: &str, expected: &Table) {
        let difference = || {
            let found = last_values(&self.consume(topic));
            let wrong = found.keys().chain(expected.keys()).filter(|key| found.get(*key) != expected.get(*key));
            let shown = |key| format!("{key:?} is {:?}, not {:?}", found.get(key), expected.get(key));
            wrong.take(5).map(shown).collect::<Vec<_>>()
        };
        eventually(&format!("{topic} holds the expected rows"), difference, Vec::is_empty);
    }

    /// Waits for a `status APP --json` that `accept` takes.
    #[track_caller]
    pub fn await_status(&self, application: &str, what: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let look = || {
            let mut status = self.run(&format!("status {application} --json")).json();
            status.as_object_mut().unwrap().retain(|name, _| name == "summary" || name == "tasks");
            status
        };
        eventually(what, look, accept)
    }

    /// All tasks run, none is moving, and each of the live workers has some. Gives the tasks.
    #[track_caller]
    pub fn await_settled(&self, application: &str) -> Vec<Value> {
        let status = self.await_status(application, "the tasks have settled on the live workers", |status| {
            let owners = status["tasks"].as_array().unwrap().iter().filter_map(|task| task["owner"].as_str());
            let owners: std::collections::BTreeSet<&str> = owners.collect();
            status["summary"]["state"] == "running"
                && status["summary"]["moving"] == 0
                && owners.into_iter().eq(self.workers.keys())
        });
        status["tasks"].as_array().unwrap().clone()
    }

    /// The worker has processed more than when this was called, so a fault now hits live work.
    #[track_caller]
    pub fn await_busy(&self, application: &str, worker: &str) {
        let processed = |status: &Value| -> u64 {
            let owned = status["tasks"].as_array().unwrap().iter().filter(|task| task["owner"] == worker);
            owned.filter_map(|task| task["figures"]["processed"].as_u64()).sum()
        };
        let before = processed(&self.await_status(application, "it answers", |_| true));
        self.await_status(application, &format!("{worker} processes records"), |status| processed(status) > before);
    }

    fn delete_topics(&self) -> Result<(), rillway_log::LogError> {
        let log = self.log();
        let own: Vec<String> = log.topics()?.into_keys().filter(|name| name.starts_with(&self.prefix)).collect();
        std::thread::scope(|scope| {
            own.iter().for_each(|name| drop(scope.spawn(|| log.delete_topic(name))));
        });
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.workers.clear();
        self.coordinator = None;
        if self.on_kafka && !std::thread::panicking() {
            self.delete_topics().unwrap();
        }
    }
}
