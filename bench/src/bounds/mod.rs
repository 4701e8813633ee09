//! Uneven load: bursts within a small memory budget, a costly neighbour, idle applications, and costly records.

mod bursts;
mod costly;
mod neighbours;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bench::Bench;
use crate::product::Server;

/// A coordinator and a worker. All their topics and applications begin with `name`.
struct Cluster<'a> {
    bench: &'a Bench,
    name: String,
    worker: Server,
    coordinator: Server,
    folder: TempDir,
}

impl<'a> Cluster<'a> {
    fn start(bench: &'a Bench, flags: &[&str]) -> Result<Self> {
        let (folder, name) = (tempfile::tempdir()?, format!("bounds{}", now()));
        let path = folder.path();
        let coordinator =
            bench.product.serve("coordinator", &["--brokers", &bench.broker.address], &path.join("c"), path)?;
        let worker = Self::worker(bench, &coordinator, flags, &path.join("w"))?;
        Ok(Self { bench, name, worker, coordinator, folder })
    }

    fn worker(bench: &Bench, coordinator: &Server, flags: &[&str], folder: &Path) -> Result<Server> {
        let address = coordinator.address.to_string();
        bench.product.serve("worker", &[&["--coordinator", &address], flags].concat(), &folder.join("data"), folder)
    }

    fn topic(&self, name: &str, partitions: i32) -> Result<String> {
        let topic = format!("{}-{name}", self.name);
        self.bench.broker.create_topic_with(&topic, partitions, false).map(|()| topic)
    }

    /// Submits an application with one pipeline, from the source `a` to its topic `out`, and returns when it runs.
    fn submit(&self, application: &str, sources: &str, steps: &str, out: &str) -> Result<()> {
        let topology = format!(
            "application: {}{application}\nsources: {{{sources}}}\npipelines: {{p: {{from: a, steps: [{steps}], to: {out}}}}}",
            self.name
        );
        self.bench.product.submit(
            &topology,
            &["--coordinator", &self.coordinator.address.to_string()],
            self.folder.path(),
        )
    }

    fn stop(self) -> Result<()> {
        drop((self.worker, self.coordinator));
        self.bench.broker.delete_topics(&self.name)
    }
}

/// Epoch milliseconds.
fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ["costly", "neighbour", "idle"].into_iter().chain(bursts::names())
}

pub fn run(bench: &Bench, only: &[String]) -> Result<Value> {
    let is_wanted = |name: &str| only.is_empty() || only.iter().any(|wanted| wanted == name);
    let part = |name, run: fn(&Bench) -> Result<Value>| is_wanted(name).then(|| run(bench)).transpose();
    Ok(json!({
        "costly": part("costly", costly::run)?,
        "neighbour": part("neighbour", neighbours::costly_beside_cheap)?,
        "idle": part("idle", neighbours::idle)?,
        "bursts": bursts::run(bench, is_wanted)?,
    }))
}
