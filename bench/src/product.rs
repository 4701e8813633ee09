//! Rillway's binary, driven by its command line and its admin API.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::blocking::Client;

use crate::broker::wait_until;
use crate::process::Process;

#[derive(Clone)]
pub struct Product {
    binary: PathBuf,
    /// For the environment of each process.
    pub variables: Vec<(&'static str, String)>,
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    /// The last moment at which it is known not to have been ready.
    pub unready_at: Instant,
}

impl Product {
    pub fn at(binary: &Path) -> Result<Self> {
        let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
        Ok(Self { binary, variables: Vec::new() })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Returns when the server is ready.
    pub fn serve(&self, role: &'static str, flags: &[&str], data: &Path, logs: &Path) -> Result<Server> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = self.command();
        command.arg(role).args(flags).arg("--listen").arg(address.to_string()).arg("--data-dir").arg(data);
        let (mut unready_at, mut process) = (Instant::now(), Process::start(role, &mut command, logs)?);
        wait_until(&format!("the {role} to be ready"), || {
            process.check_alive()?;
            let (asked_at, ready) = (Instant::now(), get(address, "/readyz").is_some());
            if !ready {
                unready_at = asked_at;
            }
            Ok(ready)
        })
        .inspect_err(|_| eprint!("{}", process.log_tail()))?;
        Ok(Server { process, address, unready_at })
    }

    pub fn submit(&self, topology: &str, flags: &[&str], folder: &Path) -> Result<()> {
        fs::write(folder.join("topology.yaml"), topology)?;
        self.run(&[&["submit", "topology.yaml"], flags].concat(), folder)
    }

    /// Runs a command in `folder`, to its end.
    pub fn run(&self, arguments: &[&str], folder: &Path) -> Result<()> {
        let mut process = Process::start("command", self.command().args(arguments).current_dir(folder), folder)?;
        wait_until(arguments[0], || process.has_finished()).inspect_err(|_| eprint!("{}", process.log_tail()))
    }
}

/// The body, if the answer is 200. Each request has a new connection.
pub fn get(server: SocketAddr, path: &str) -> Option<String> {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(Duration::from_secs(2));
        client.build().expect("the settings are valid")
    });
    let answer = CLIENT.get(format!("http://{server}{path}")).send().ok()?;
    if answer.status() == 200 { answer.text().ok() } else { None }
}
