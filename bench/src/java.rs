//! Compiles the Kafka Streams programs in `java/`. A run without them needs no compiler.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const SOURCES: [(&str, &str); 3] = [
    ("FailoverPeer.java", include_str!("../java/FailoverPeer.java")),
    ("ThroughputPeer.java", include_str!("../java/ThroughputPeer.java")),
    ("Workloads.java", include_str!("../java/Workloads.java")),
];
const KAFKA_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka");

pub struct Peers {
    folder: TempDir,
    class_path: OnceCell<String>,
}

impl Peers {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir()?, class_path: OnceCell::new() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn class_path(&self) -> Result<&str> {
        if let Some(class_path) = self.class_path.get() {
            return Ok(class_path);
        }
        let jars = output_of(Command::new(KAFKA_SCRIPT).arg("classpath"))?;
        SOURCES.iter().try_for_each(|(name, source)| fs::write(self.folder().join(name), source))?;
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &jars]).current_dir(self.folder());
        output_of(javac.args(SOURCES.map(|(name, _)| name)))?;
        Ok(self.class_path.get_or_init(|| format!("{}:{jars}", self.folder().display())))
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
        super::Peers::new().unwrap().class_path().unwrap();
    }
}
