//! What applications on one worker cost each other, when they are busy and when they are idle.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Cluster;
use crate::bench::Bench;
use crate::process::cpu_seconds;

const IDLE_APPLICATIONS: usize = 50;
const MEASURED_FOR: Duration = Duration::from_secs(15);

/// The delays of a cheap application, on the one thread on which another works off a backlog of costly records.
pub fn costly_beside_cheap(bench: &Bench) -> Result<Value> {
    let cluster = Cluster::start(bench, &["--threads", "1"])?;
    let [backlog, costly_out] = [cluster.topic("backlog", 64)?, cluster.topic("costly", 1)?];
    let [live, cheap_out] = [cluster.topic("live", 1)?, cluster.topic("cheap", 1)?];
    let writer = bench.broker.keyed_writer(&backlog)?;
    (0..90_000).try_for_each(|key| writer.send(key.to_string().as_bytes(), b"100000")).and_then(|()| writer.flush())?;
    cluster.submit("cheap", &format!("a: {{stream: {live}}}"), "map_values: value", &cheap_out)?;
    cluster.submit(
        "costly",
        &format!("a: {{stream: {backlog}}}"),
        "map_values: list_sum(range(value))",
        &costly_out,
    )?;
    let (writer, mut reader) = (bench.broker.prompt_writer(&live)?, bench.broker.reader_of(&cheap_out, 1)?);
    let (began, mut sent, mut delays) = (Instant::now(), 0, Vec::new());
    let mut note = |_: &[u8], value: &[u8]| {
        delays.push(began.elapsed().as_millis() as u64 - std::str::from_utf8(value)?.parse::<u64>()?);
        Ok(())
    };
    while began.elapsed() < MEASURED_FOR + Duration::from_secs(2) {
        if began.elapsed() < MEASURED_FOR {
            writer.send(b"key", began.elapsed().as_millis().to_string().as_bytes())?;
            sent += 1;
        }
        writer.pause(Duration::from_millis(10));
        reader.read_some(&mut note)?;
    }
    let mut committed = 0;
    bench.broker.reader_of(&costly_out, 1)?.read_to_end(|_, _| {
        committed += 1;
        Ok(())
    })?;
    delays.sort_unstable();
    // A record that has not come out is among the slowest.
    let p99 = *delays.get(sent * 99 / 100).context("the cheap application has stood still")?;
    println!("Beside a costly application on one thread: p99 of {p99} ms, while that commits {committed} records\n");
    cluster.stop().map(|()| json!({ "p99_ms": p99, "costly_committed": committed }))
}

pub fn idle(bench: &Bench) -> Result<Value> {
    let cluster = Cluster::start(bench, &["--threads", "2"])?;
    let (sources, out) = (format!("a: {{stream: {}}}", cluster.topic("in", 2)?), cluster.topic("out", 2)?);
    for number in 0..IDLE_APPLICATIONS {
        cluster.submit(&format!("-{number}"), &sources, "group_by_key, count: {store: n}, to_stream", &out)?;
    }
    std::thread::sleep(MEASURED_FOR);
    let (worker, began) = (cluster.worker.process.pid(), Instant::now());
    let used = || Ok::<_, anyhow::Error>([cpu_seconds(worker)?, bench.broker.pid.map_or(Ok(f64::NAN), cpu_seconds)?]);
    let before = used()?;
    std::thread::sleep(MEASURED_FOR);
    let (after, elapsed) = (used()?, began.elapsed().as_secs_f64());
    let [own, broker] = [0, 1].map(|process| 100.0 * (after[process] - before[process]) / elapsed);
    let count = |folder| std::fs::read_dir(format!("/proc/{worker}/{folder}")).map(Iterator::count);
    let (threads, files) = (count("task")?, count("fd")?);
    println!(
        "{IDLE_APPLICATIONS} idle applications: {own:.1}% of a core, {threads} threads, {files} descriptors; the broker {broker:.1}%\n"
    );
    cluster
        .stop()
        .map(|()| json!({ "percent": own, "broker_percent": broker, "threads": threads, "descriptors": files }))
}
