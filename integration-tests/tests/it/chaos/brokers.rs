//! Three brokers that a test may kill.

use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tempfile::TempDir;

use crate::harness::repository;

/// What a broker logs when it has taken the end of one load of the groups for that of a later one.
const HALF_LOADED: &str = "Ignored load completion from __consumer_offsets-0";

/// Kafka 4.3 and 4.4.0 leave a partition that has no leader out of a commit (KAFKA-20734), which no client can undo.
const RELEASE: &str = "4.2.2";

pub struct Brokers {
    pub addresses: String,
    /// Stops the brokers when its input closes, and so also if the test is killed.
    undertaker: Child,
    folder: TempDir,
}

impl Brokers {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("rillway-brokers-").tempdir().unwrap();
        let mut undertaker = Command::new("sh");
        undertaker.args(["-c", r#"trap '' INT TERM HUP; read -r _; "$0" stop --dir "$1""#]);
        let undertaker = undertaker.arg(repository("scripts/kafka")).arg(folder.path()).stdin(Stdio::piped()).spawn();
        let mut brokers = Self { addresses: String::new(), undertaker: undertaker.unwrap(), folder };
        brokers.addresses = brokers.run("start", 3);
        brokers
    }

    /// Brokers are numbered from 1.
    pub fn kill(&self, numbers: &[usize]) {
        self.run_on_each("kill", numbers);
    }

    pub fn revive(&self, numbers: &[usize]) {
        self.run_on_each("revive", numbers);
    }

    /// Meanwhile restarts a broker that has forgotten offsets, as Rillway asks its operator to.
    pub fn tended(&self, work: impl FnOnce()) {
        let is_half_loaded = |number: &usize| {
            let log = std::fs::read(self.folder.path().join(format!("node-{number}/log"))).unwrap();
            String::from_utf8_lossy(&log).contains(HALF_LOADED)
        };
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                // Rillway gets time to go wrong first.
                while done.recv_timeout(Duration::from_secs(20)) == Err(RecvTimeoutError::Timeout) {
                    for number in (1..=3).filter(is_half_loaded) {
                        println!("broker {number} has forgotten offsets, and is restarted");
                        self.kill(&[number]);
                        self.revive(&[number]);
                    }
                }
            });
            work();
        });
    }

    fn run_on_each(&self, action: &str, numbers: &[usize]) {
        std::thread::scope(|scope| numbers.iter().for_each(|number| drop(scope.spawn(|| self.run(action, *number)))));
    }

    fn run(&self, action: &str, number: usize) -> String {
        let mut script = Command::new(repository("scripts/kafka"));
        // These brokers live briefly, so they start sooner and leave more CPU without the best compiler.
        script.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn128m");
        script.env("RILLWAY_KAFKA_VERSION", std::env::var("RILLWAY_KAFKA_VERSION").as_deref().unwrap_or(RELEASE));
        let output = script.args([action, &number.to_string(), "--dir"]).arg(self.folder.path()).output().unwrap();
        assert!(output.status.success(), "`kafka {action} {number}`: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        // Stopping deletes their topics and logs, which alone can tell whose fault a repeat is.
        if std::thread::panicking() {
            let kept = self.folder.path().with_extension("kept");
            _ = Command::new("cp").arg("-r").arg(self.folder.path()).arg(&kept).status();
            eprintln!("the brokers' topics and logs are kept in {}", kept.display());
        }
        _ = self.undertaker.wait();
    }
}
