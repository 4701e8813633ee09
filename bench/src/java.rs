//! Compiles the peers' programs in `java/`. A run without them needs no compiler.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const KAFKA_STREAMS: [(&str, &str); 3] = [
    ("FailoverPeer.java", include_str!("../java/FailoverPeer.java")),
    ("ThroughputPeer.java", include_str!("../java/ThroughputPeer.java")),
    ("Workloads.java", include_str!("../java/Workloads.java")),
];
const FLINK: [(&str, &str); 2] = [
    ("FlinkFunctions.java", include_str!("../java/FlinkFunctions.java")),
    ("FlinkPeer.java", include_str!("../java/FlinkPeer.java")),
];
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts");

pub struct Peers {
    folder: TempDir,
    class_path: OnceCell<String>,
    flink_class_path: OnceCell<String>,
}

impl Peers {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir()?, class_path: OnceCell::new(), flink_class_path: OnceCell::new() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Kafka Streams'.
    pub fn class_path(&self) -> Result<&str> {
        self.compile("kafka", &KAFKA_STREAMS, &self.class_path)
    }

    pub fn flink_class_path(&self) -> Result<&str> {
        self.compile("flink", &FLINK, &self.flink_class_path)
    }

    /// Against the jars that `script` fetches.
    fn compile<'a>(&self, script: &str, sources: &[(&str, &str)], compiled: &'a OnceCell<String>) -> Result<&'a str> {
        if let Some(class_path) = compiled.get() {
            return Ok(class_path);
        }
        let jars = output_of(Command::new(Path::new(SCRIPTS).join(script)).arg("classpath"))?;
        sources.iter().try_for_each(|(name, source)| fs::write(self.folder().join(name), source))?;
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &jars]).current_dir(self.folder());
        output_of(javac.args(sources.iter().map(|(name, _)| name)))?;
        Ok(compiled.get_or_init(|| format!("{}:{jars}", self.folder().display())))
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_peers_compile_without_a_warning() {
        let peers = super::Peers::new().unwrap();
        peers.class_path().unwrap();
        peers.flink_class_path().unwrap();
    }
}
