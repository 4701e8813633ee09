//! A cluster whose servers each run one of two releases.

use std::collections::BTreeMap;
use std::process::Command;

use crate::harness::{Cluster, Process, Sandbox, brokers, eventually, free_address};

#[derive(Clone, Copy)]
pub enum Release {
    Previous,
    Current,
}

impl Release {
    pub fn rillway(self) -> Command {
        self.binary("RILLWAY_PREVIOUS_BINARY", env!("CARGO_BIN_EXE_rillway-under-test"))
    }

    /// The Rust application `$app`, which counts the words of `$in` into `$out`.
    pub fn application(self, cluster: &Cluster, version: &str) -> Command {
        let mut command = self.binary("RILLWAY_PREVIOUS_APPLICATION", env!("CARGO_BIN_EXE_versioned-under-test"));
        command.env("VERSION", version).env("PREFIX", cluster.name("$"));
        command
    }

    fn binary(self, variable: &str, current: &str) -> Command {
        Command::new(match self {
            Self::Previous => std::env::var(variable).unwrap_or_else(|_| panic!("`make upgrade` sets {variable}")),
            Self::Current => current.into(),
        })
    }
}

pub struct Servers {
    /// By the names of their folders. They end before the cluster deletes its topics.
    running: BTreeMap<String, Process>,
    addresses: Vec<String>,
    pub cluster: Cluster,
}

impl Servers {
    /// So many coordinators of the previous release, and no worker.
    pub fn found(coordinators: usize) -> Self {
        let addresses: Vec<_> = (0..coordinators).map(|_| free_address()).collect();
        let cluster = Cluster::without_servers(Sandbox::new(), addresses.join(","), true);
        let mut servers = Self { running: BTreeMap::new(), addresses, cluster };
        (0..coordinators).for_each(|number| servers.restart_coordinator(number, Release::Previous));
        servers
    }

    pub fn restart_coordinator(&mut self, number: usize, release: Release) {
        let (name, address) = (format!("c{number}"), &self.addresses[number]);
        let join = if number == 0 { String::new() } else { format!("--join {}", self.addresses[0]) };
        let arguments = format!("coordinator --brokers {} --lease 10s --listen {address} {join}", brokers());
        self.restart(&name, release.rillway(), &arguments);
        let reachable = || self.cluster.run("status --json").json()["members"].as_array().unwrap().clone();
        eventually("every coordinator is up to date", reachable, |members| {
            members.iter().all(|member| member["reachable"] == true && member["behind"] == 0)
        });
    }

    pub fn restart_worker(&mut self, name: &str, binary: Command) {
        let arguments = format!("worker --coordinator {} --name {name} --threads 1", self.cluster.address);
        self.restart(name, binary, &arguments);
    }

    fn restart(&mut self, name: &str, binary: Command, arguments: &str) {
        self.running.remove(name).map(|server| server.stop(libc::SIGTERM).ok());
        let server = self.cluster.sandbox.serve_with(binary, &format!("{arguments} --data-dir {name}"));
        self.running.insert(name.into(), server);
    }

    pub fn kill(&mut self, name: &str) {
        self.running.remove(name).expect("the server runs");
    }

    /// Runs a command of the given binary, which must succeed.
    #[track_caller]
    pub fn run(&self, binary: Command, arguments: &str) {
        let arguments = format!("{} --coordinator {}", self.cluster.name(arguments), self.cluster.address);
        self.cluster.sandbox.start_with(binary, &arguments).finish().ok();
    }

    /// Waits until a version that this release planned has taken over, and is in the given state.
    #[track_caller]
    pub fn await_handover(&self, application: &str, state: &str) {
        self.cluster.await_status(application, "the new release runs the application", |status| {
            status["summary"]["version"].as_u64() > Some(1) && status["summary"]["state"] == state
        });
    }
}
