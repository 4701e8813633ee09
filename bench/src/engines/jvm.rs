//! A peer's JVM, which runs one job after another, so that the code which they share is compiled once.

use std::process::Command;

use anyhow::Result;

use crate::broker::wait_until;
use crate::java::Peers;
use crate::process::{Process, cpu_seconds, cpu_seconds_of_threads};

/// As Linux shortens their names.
const COMPILER_THREADS: [&str; 2] = ["C1 Compiler", "C2 Compiler"];

#[derive(Default)]
pub struct Jvm {
    /// None before the first job, and then one.
    pub processes: Vec<Process>,
    runs: u32,
}

impl Jvm {
    /// Hands a job to the class, which is started with `flags` for the first.
    pub fn run(&mut self, peers: &Peers, class: &'static str, flags: &[&str], job: &str) -> Result<()> {
        if self.processes.is_empty() {
            let mut command = Command::new("java");
            // A compiler thread that ended would take its time out of `/proc`.
            command.args(flags).arg("-XX:-UseDynamicNumberOfCompilerThreads");
            // RocksDB unpacks its library there, and a killed JVM leaves it behind.
            command.arg(format!("-Djava.io.tmpdir={}", peers.folder().display())).arg(class);
            self.processes.push(Process::start(class, &mut command, peers.folder())?);
        }
        self.runs += 1;
        self.tell(job, "started")
    }

    pub fn stop(&mut self) -> Result<()> {
        if self.processes.is_empty() { Ok(()) } else { self.tell("stop", "stopped") }
    }

    fn tell(&mut self, order: &str, outcome: &str) -> Result<()> {
        let (line, jvm) = (format!("run {} has {outcome}", self.runs), &mut self.processes[0]);
        jvm.tell(order)?;
        wait_until(&format!("the peer to have {outcome}"), || jvm.check_alive().map(|()| jvm.has_logged(&line)))
    }

    /// Without the JIT compiler's, which in a job that runs for days would be next to nothing.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let pid = self.processes[0].pid();
        Ok(cpu_seconds(pid)? - cpu_seconds_of_threads(pid, &COMPILER_THREADS)?)
    }
}
