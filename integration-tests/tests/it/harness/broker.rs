//! A broker of a test's own, which demands a login.

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::repository;

const JAVA_OPTIONS: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn128m";

pub struct Broker {
    pub address: String,
    /// Stops the broker when its input closes, and so also if the test is killed.
    undertaker: Child,
    pub folder: TempDir,
}

impl Broker {
    /// `flags` are those of `scripts/kafka start`.
    pub fn start(flags: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("rillway-sasl-").tempdir().unwrap();
        let mut undertaker = Command::new("sh");
        undertaker.args(["-c", r#"trap '' INT TERM HUP; read -r _; "$0" stop --dir "$1""#]);
        let undertaker = undertaker.arg(repository("scripts/kafka")).arg(folder.path()).stdin(Stdio::piped()).spawn();
        let mut broker = Self { address: String::new(), undertaker: undertaker.unwrap(), folder };
        let mut script = Command::new(repository("scripts/kafka"));
        script.env("JAVA_TOOL_OPTIONS", JAVA_OPTIONS);
        let output = script.arg("start").args(flags).arg("--dir").arg(broker.folder.path()).output().unwrap();
        assert!(output.status.success(), "`kafka start`: {}", String::from_utf8_lossy(&output.stderr));
        broker.address = String::from_utf8(output.stdout).unwrap().trim().to_owned();
        broker
    }

    /// Clients carry on after some refusals, so only the broker's log shows them all.
    pub fn denials(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("node-1/log")).unwrap();
        log.lines().filter(|line| line.contains(" is Denied ")).map(String::from).collect()
    }

    /// Runs `scripts/kafka kill` or `revive` on it.
    pub fn control(&self, action: &str) {
        let mut script = Command::new(repository("scripts/kafka"));
        script.env("JAVA_TOOL_OPTIONS", JAVA_OPTIONS).args([action, "1", "--dir"]).arg(self.folder.path());
        let output = script.output().unwrap();
        assert!(output.status.success(), "`kafka {action}`: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Gives it another key and self-signed certificate from its next start on, and has its clients trust only that.
    pub fn replace_certificate(&self, key: &[u8], certificate: &[u8]) {
        fs::write(self.folder.path().join("sasl/keystore.pem"), [key, certificate].concat()).unwrap();
        fs::write(self.folder.path().join("sasl/ca.pem"), certificate).unwrap();
    }

    pub fn settings(&self, mechanism: &str) -> String {
        fs::read_to_string(self.folder.path().join(format!("sasl/{mechanism}.properties"))).unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        _ = self.undertaker.wait();
    }
}
