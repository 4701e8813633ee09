//! Coordinators and workers as real processes, behind proxies, with all that a test may do to them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rillway_log::{KafkaConfig, KafkaLog, Log, TopicSettings, TopicSpec};
use rillway_proto::admin::{AdminClient, AdminError, AppState, AppStatus, TaskState};
use tokio::runtime::Runtime;

use super::network::{Harm, Link, Network, Rule};
use crate::harness::{Process, Sandbox, eventually, free_address};

/// Many idle consumers at the default of 10 ms would keep a small machine busy.
const KAFKA_SETTINGS: &str = "fetch.wait.max.ms=100\n";
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const POINT_TIMEOUT: Duration = Duration::from_secs(30);

/// Servers are called `c1`, `c2`, `w1` and so on, as are their folders. In every name and
/// topology, `$` stands for a prefix of this rig's own.
pub struct Rig {
    servers: BTreeMap<String, Server>,
    pub network: Network,
    pub sandbox: Sandbox,
    /// Past the proxies.
    pub log: KafkaLog,
    coordinators: String,
    prefix: String,
    runtime: Runtime,
}

struct Server {
    arguments: String,
    /// A coordinator's proxy.
    front: Option<String>,
    process: Option<Process>,
    /// How often a worker has been renamed.
    aliases: u32,
}

/// A thread of `server` waits at a fault point until this is dropped.
pub struct Held {
    pub server: String,
    file: PathBuf,
}

impl Drop for Held {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.file);
    }
}

impl Rig {
    pub fn new(brokers: &str, coordinators: usize, lease: &str) -> Self {
        let (sandbox, mut network) = (Sandbox::new(), Network::default());
        sandbox.write("kafka.properties", KAFKA_SETTINGS);
        let log = KafkaLog::connect(brokers, &KafkaConfig::parse(KAFKA_SETTINGS).unwrap());
        let brokers = network.proxy(Link::Brokers, brokers);
        let addresses: Vec<String> = (0..coordinators).map(|_| free_address()).collect();
        let fronts = network.proxy(Link::Coordinators, &addresses.join(","));
        let mut rig = Self {
            servers: BTreeMap::new(),
            network,
            sandbox,
            log: log.unwrap(),
            coordinators: fronts.clone(),
            prefix: format!("t{:08x}-", fastrand::u32(..)),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        };
        for (index, (address, front)) in addresses.iter().zip(fronts.split(',')).enumerate() {
            let name = format!("c{}", index + 1);
            let others: Vec<&str> = fronts.split(',').filter(|other| *other != front).collect();
            let join = if others.is_empty() { String::new() } else { format!(" --join {}", others.join(",")) };
            let founding =
                format!("coordinator --brokers {brokers} --lease {lease} --listen {address} --advertise {front}");
            let joining = format!("{founding}{join}");
            rig.add(&name, if index == 0 { founding } else { joining.clone() }, Some(front.into()));
            rig.servers.get_mut(&name).unwrap().arguments = joining;
        }
        rig
    }

    pub fn add_worker(&mut self, name: &str, flags: &str) {
        self.add(name, format!("worker --coordinator {} {flags}", self.coordinators), None);
    }

    fn add(&mut self, name: &str, arguments: String, front: Option<String>) {
        self.sandbox.write(&format!("{name}.properties"), format!("{KAFKA_SETTINGS}client.id={name}\n"));
        self.servers.insert(name.into(), Server { arguments, front, process: None, aliases: 0 });
        self.revive();
    }

    /// Starts every server that was stopped. As a supervisor would, it tries again after a refusal.
    pub fn revive(&mut self) {
        let mut ready: Vec<String> =
            self.servers.iter().filter(|(_, server)| server.process.is_some()).map(|(name, _)| name.clone()).collect();
        let look = || {
            for (name, server) in &mut self.servers {
                let process = server.process.get_or_insert_with(|| {
                    let alias = match (&server.front, server.aliases) {
                        (Some(_), _) => String::new(),
                        (None, 0) => format!("--name {name}"),
                        (None, number) => format!("--name {name}-{number}"),
                    };
                    let common = format!("--kafka-config {name}.properties --log-format json");
                    self.sandbox.start(&format!("{} --data-dir {name} {alias} {common}", server.arguments))
                });
                if ready.contains(name) {
                    continue;
                } else if process.logged("is ready").is_some() {
                    ready.push(name.clone());
                } else if let Some(status) = process.ended() {
                    assert_eq!(status.code(), Some(1), "{name} crashed as it started");
                    server.process = None;
                }
            }
            self.servers.keys().filter(|name| !ready.contains(name)).cloned().collect::<Vec<_>>()
        };
        eventually("every server has started", look, Vec::is_empty);
    }

    pub fn name(&self, text: &str) -> String {
        text.replace('$', &self.prefix)
    }

    pub fn servers(&self) -> Vec<String> {
        self.servers.keys().cloned().collect()
    }

    #[track_caller]
    pub fn process(&mut self, server: &str) -> &mut Process {
        self.servers.get_mut(server).and_then(|server| server.process.as_mut()).expect("the server runs")
    }

    pub fn kill(&mut self, server: &str) {
        self.servers.get_mut(server).unwrap().process = None;
    }

    /// Waits for the clean end of a server that was sent SIGTERM, unless it was killed since.
    #[track_caller]
    pub fn await_exit(&mut self, server: &str) {
        if let Some(process) = self.servers.get_mut(server).unwrap().process.take() {
            process.finish().ok();
        }
    }

    #[track_caller]
    pub fn stop(&mut self, server: &str) {
        self.process(server).signal(libc::SIGTERM);
        self.await_exit(server);
    }

    pub fn wipe(&self, server: &str) {
        fs::remove_dir_all(self.sandbox.path(server)).unwrap();
    }

    /// From its next start, the cluster takes the worker for a newcomer, and so does not damp it.
    pub fn rename(&mut self, worker: &str) {
        self.servers.get_mut(worker).unwrap().aliases += 1;
    }

    pub fn harm(&mut self, server: &str, links: &[Link], harm: Harm) {
        let process = self.process(server).id();
        let front = self.servers[server].front.as_ref().map(|front| front.parse().unwrap());
        self.network.harm(Rule { process, client_id: server.into(), front, links: links.into(), harm });
    }

    #[track_caller]
    pub fn assert_none_crashed(&mut self) {
        for (name, server) in &mut self.servers {
            assert_eq!(server.process.as_mut().and_then(Process::ended), None, "{name} ended by itself");
        }
    }

    /// Arms a fault point, or turns a switch on.
    pub fn arm(&self, point: &str) {
        self.sandbox.write(&format!("fault-points/{point}"), "");
    }

    pub fn disarm(&self, point: &str) {
        _ = fs::remove_file(self.sandbox.path(&format!("fault-points/{point}")));
    }

    /// Gives nothing, and disarms the point, if no server comes to it.
    pub fn await_point(&self, point: &str) -> Option<Held> {
        let started = Instant::now();
        self.await_point_while(point, || started.elapsed() < POINT_TIMEOUT)
    }

    pub fn await_point_while(&self, point: &str, mut may_come: impl FnMut() -> bool) -> Option<Held> {
        let armed = self.sandbox.path(&format!("fault-points/{point}"));
        while armed.exists() && may_come() {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.disarm(point);
        self.servers.iter().find_map(|(name, server)| {
            let file = armed.with_extension(server.process.as_ref()?.id().to_string());
            file.exists().then(|| Held { server: name.clone(), file })
        })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// With a new client each time, since one would keep asking a leader that is frozen.
    pub fn ask<T>(&self, call: impl AsyncFnOnce(&AdminClient) -> Result<T, AdminError>) -> Result<T, String> {
        let client = AdminClient::new([&self.coordinators]).unwrap();
        let answer = self.block_on(async { tokio::time::timeout(CALL_TIMEOUT, call(&client)).await });
        answer.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    /// Asks until `accept` takes the answer.
    #[track_caller]
    pub fn await_answer<T: Debug>(
        &self,
        what: &str,
        call: impl AsyncFn(&AdminClient) -> Result<T, AdminError>,
        accept: impl Fn(&T) -> bool,
    ) -> T {
        eventually(what, || self.ask(&call), |answer| answer.as_ref().is_ok_and(&accept)).unwrap()
    }

    #[track_caller]
    pub fn await_status(&self, application: &str, what: &str, accept: impl Fn(&AppStatus) -> bool) -> AppStatus {
        let name = self.name(application);
        let look = async |client: &AdminClient| client.application(&name).await.map(Brief);
        self.await_answer(what, look, |status| accept(&status.0)).0
    }

    /// Every task runs, none is moving, and exactly these workers own tasks.
    #[track_caller]
    pub fn await_settled(&self, application: &str, workers: &[&str]) -> AppStatus {
        self.await_status(application, &format!("the tasks have settled on {workers:?}"), |status| {
            status.summary.state == AppState::Running && status.summary.moving == 0 && owners(status) == workers
        })
    }

    #[track_caller]
    pub fn await_leader_other_than(&self, former: &str) -> String {
        let leader = async |client: &AdminClient| {
            let address = client.members().await?.into_iter().find(|member| member.leader).map(|member| member.address);
            let is_it = |server: &Server| server.front.is_some() && server.front == address;
            Ok(self.servers.iter().find(|(_, server)| is_it(server)).map(|(name, _)| name.clone()))
        };
        self.await_answer("there is a leader", leader, |name| name.as_ref().is_some_and(|name| name != former)).unwrap()
    }

    #[track_caller]
    pub fn leader(&self) -> String {
        self.await_leader_other_than("")
    }

    #[track_caller]
    pub fn create(&self, topic: &str, partitions: u32, settings: TopicSettings) {
        self.log.create_topic(&TopicSpec { name: self.name(topic), partitions, settings }).unwrap();
    }

    pub fn start_command(&self, arguments: &str) -> Process {
        self.sandbox.start(&format!("{} --coordinator {}", self.name(arguments), self.coordinators))
    }

    #[track_caller]
    pub fn submit(&self, topology: &str) {
        self.sandbox.write("topology.yaml", self.name(topology));
        self.start_command("submit topology.yaml --no-wait").finish().ok();
    }

    /// With their partition counts.
    pub fn topics(&self) -> BTreeMap<String, u32> {
        let mut topics = self.log.topics().unwrap();
        topics.retain(|name, _| name.starts_with(&self.prefix));
        topics
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.servers.clear();
        if !std::thread::panicking() {
            let (topics, log) = (self.topics(), &self.log);
            std::thread::scope(|scope| topics.keys().for_each(|name| drop(scope.spawn(|| log.delete_topic(name)))));
        }
    }
}

/// The servers that run tasks, in order.
pub fn owners(status: &AppStatus) -> Vec<&str> {
    let running = status.tasks.iter().filter(|task| task.state == TaskState::Running);
    let mut owners: Vec<&str> = running.filter_map(|task| task.owner.as_ref()?.0.split('-').next()).collect();
    owners.sort();
    owners.dedup();
    owners
}

/// Shows a status without its plan.
struct Brief(AppStatus);

impl Debug for Brief {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0.summary)?;
        self.0.tasks.iter().try_for_each(|task| write!(f, "\n{task:?}"))
    }
}
