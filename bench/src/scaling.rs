//! How Rillway's cost grows with records, keys and partitions, and what it costs at rest.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::engines::Engine;
use crate::process::{cpu_seconds, peak_rss_bytes};
use crate::report::{MIB, Medians};
use crate::trial;
use crate::workloads::{Workload, keyed_count};

const KEYS: usize = 10_000;
const IDLE_TASKS: i32 = 100;
const IDLE_TIME: Duration = Duration::from_secs(10);

pub fn run(bench: &Bench) -> Result<Value> {
    Ok(json!({ "tenfold": tenfold(bench)?, "idle": idle(bench)? }))
}

/// A count by key, whose rows all fit the cache.
fn tenfold(bench: &Bench) -> Result<Value> {
    let records = bench.scale.of(300_000);
    let cases = [
        ("base", keyed_count(records, KEYS)),
        ("records", keyed_count(10 * records, KEYS)),
        ("keys", keyed_count(records, 10 * KEYS)),
        ("partitions", Workload { partitions: 40, ..keyed_count(records, KEYS) }),
    ];
    let mut sides = cases.each_ref().map(|(_, workload)| (workload, Box::new(bench.rillway()) as Box<dyn Engine>));
    let medians: Vec<_> = bench.alternate(&mut sides)?.iter().map(|runs| runs.medians()).collect();
    println!("Ten times as many, against {records} records of {KEYS} keys in 4 partitions");
    let entry = |((case, _), its): (&(&str, Workload), &Medians)| {
        let growth = medians[0].records_per_cpu_second / its.records_per_cpu_second;
        println!("  {case:<10}  {growth:.2} times the CPU per record  {:>4.0} MiB", its.peak_rss_bytes as f64 / MIB);
        json!({ "case": case, "cpu_per_record_ratio": growth, "rillway": its })
    };
    Ok(cases.iter().zip(&medians).map(entry).collect())
}

fn idle(bench: &Bench) -> Result<Value> {
    let workload = Workload { partitions: IDLE_TASKS, ..keyed_count(1000, 1000) };
    trial::run(&bench.broker, &workload, &mut bench.rillway(), |trial| {
        trial.measure(&mut || Ok(()))?;
        let worker = trial.engine.processes()[0].pid();
        let (before, began) = (cpu_seconds(worker)?, Instant::now());
        std::thread::sleep(IDLE_TIME);
        let (cores, memory) =
            ((cpu_seconds(worker)? - before) / began.elapsed().as_secs_f64(), peak_rss_bytes(worker)?);
        println!(
            "An idle worker with {IDLE_TASKS} tasks: {:.1}% of a core, {:.0} MiB\n",
            cores * 100.0,
            memory as f64 / MIB
        );
        Ok(json!({ "tasks": IDLE_TASKS, "cores": cores, "peak_rss_bytes": memory }))
    })
}
