//! A coordinator and one stock worker, with default settings.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Engine, Job, Results, Running};
use crate::broker::wait_until;
use crate::process::Process;

pub struct Rillway {
    binary: PathBuf,
    threads: u32,
}

impl Rillway {
    pub fn new(binary: &Path, threads: u32) -> Result<Self> {
        let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
        Ok(Self { binary, threads })
    }

    /// Returns when the server is ready.
    fn serve(&self, role: &'static str, flags: &[&str], job: &Job<'_>) -> Result<(Process, SocketAddr)> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new(&self.binary);
        command.arg(role).args(flags).arg("--listen").arg(address.to_string());
        let mut server = Process::start(role, command.arg("--data-dir").arg(job.folder.join(role)), job.folder)?;
        wait_until(&format!("the {role} to be ready"), || server.check_alive().map(|()| is_ready(address)))
            .inspect_err(|_| eprint!("{}", server.log_tail()))?;
        Ok((server, address))
    }

    fn submit(&self, coordinator: &str, job: &Job<'_>) -> Result<()> {
        let file = job.folder.join("topology.yaml");
        fs::write(&file, job.workload.topology(&job.name, &job.input, &job.output)?)?;
        let mut command = Command::new(&self.binary);
        command.arg("submit").arg(file).args(["--coordinator", coordinator]);
        let mut submit = Process::start("submission", &mut command, job.folder)?;
        wait_until("the submission", || {
            let status = submit.status()?;
            ensure!(status.is_none_or(|status| status.success()), "the submission failed");
            Ok(status.is_some())
        })
        .inspect_err(|_| eprint!("{}", submit.log_tail()))
    }
}

impl Engine for Rillway {
    fn name(&self) -> &'static str {
        "rillway"
    }

    fn start<'a>(&self, job: &'a Job<'_>) -> Result<Running<'a>> {
        let (coordinator, address) = self.serve("coordinator", &["--brokers", &job.broker.address], job)?;
        let (address, threads) = (address.to_string(), self.threads.to_string());
        let (worker, _) = self.serve("worker", &["--coordinator", &address, "--threads", &threads], job)?;
        self.submit(&address, job).inspect_err(|_| eprint!("{}{}", coordinator.log_tail(), worker.log_tail()))?;
        Ok(Running { processes: vec![worker, coordinator], output: Results::watch(job)? })
    }
}

fn is_ready(server: SocketAddr) -> bool {
    let ask = || {
        let mut connection = TcpStream::connect(server)?;
        connection.set_read_timeout(Some(Duration::from_secs(2)))?;
        connection
            .write_all(format!("GET /readyz HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\n\r\n").as_bytes())?;
        let mut status = [0; 12];
        connection.read_exact(&mut status).map(|()| status)
    };
    ask().is_ok_and(|status| status.ends_with(b" 200"))
}
