//! A reader's terminal in a checkout, in which the manual's commands run as they are written.

use std::os::unix::fs::symlink;
use std::process::Command;

use rillway_log::{KafkaConfig, KafkaLog, Log};

use crate::harness::{Finished, Process, Sandbox, brokers, eventually, free_address, repository};

/// The fenced blocks of a page that are in this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

pub struct Shell {
    servers: Vec<Process>,
    /// It stands for the default address, which another test or a developer's own cluster may have.
    address: String,
    pub sandbox: Sandbox,
}

impl Shell {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        std::fs::create_dir_all(sandbox.path("target/release")).unwrap();
        symlink(repository("examples"), sandbox.path("examples")).unwrap();
        symlink(env!("CARGO_BIN_EXE_rillway-under-test"), sandbox.path("target/release/rillway")).unwrap();
        symlink(env!("CARGO_BIN_EXE_orders-under-test"), sandbox.path("target/release/orders")).unwrap();
        Self { servers: Vec::new(), address: free_address(), sandbox }
    }

    fn start(&self, line: &str) -> Process {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("PATH=$PWD/target/release:$PATH; exec {line}")]);
        bash.env("brokers", brokers()).env("RILLWAY_COORDINATOR", &self.address).env("RILLWAY_LOG_FORMAT", "json");
        if matches!(line.split(' ').nth(1), Some("dev" | "coordinator")) {
            bash.env("RILLWAY_LISTEN", &self.address);
        }
        self.sandbox.spawn(line, bash)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    /// Every command must succeed. Those that set up the binary and the broker have been done.
    #[track_caller]
    pub fn run_block(&mut self, block: &str) -> String {
        let (block, mut printed) = (block.replace("\\\n", ""), String::new());
        let is_set_up =
            |line: &&str| ["export PATH=", "brokers=", "cargo build", "alias "].iter().any(|it| line.starts_with(it));
        for line in block.lines().filter(|line| !line.is_empty() && !is_set_up(line)) {
            match line.strip_suffix(" &") {
                Some(server) => {
                    let server = self.start(server);
                    eventually("the server is ready", || server.logged("is ready"), Option::is_some);
                    self.servers.push(server);
                }
                None => printed += &self.run(line).ok().stdout,
            }
        }
        printed
    }

    #[track_caller]
    pub fn await_output(&self, line: &str, text: &str) {
        eventually(&format!("`{line}` shows {text}"), || self.run(line).stdout, |output| output.contains(text));
    }

    /// Also deletes those of the broker's topics that start with any of `topics`.
    pub fn stop_servers(&mut self, topics: &[&str]) {
        self.servers.clear();
        let log = KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap();
        let own = log.topics().unwrap().into_keys().filter(|name| topics.iter().any(|start| name.starts_with(start)));
        own.for_each(|name| log.delete_topic(&name).unwrap());
    }
}
