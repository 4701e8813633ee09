//! The eight workloads, on Rillway and on Kafka Streams.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::bench::Bench;
use crate::broker::{COMPRESSION, PARTITIONS};
use crate::engines::floor::Floor;
use crate::engines::kafka_streams::{JVM, KafkaStreams, TUNING};
use crate::engines::rillway::Rillway;
use crate::engines::{COMMIT_INTERVAL, Engine};
use crate::report::{self, Runs, geometric_mean};
use crate::{chart, workloads};

/// The workloads that also run in typed Rust, and as hand-written programs.
const TYPED: [&str; 2] = ["filter-project", "rekey-count"];

pub fn names() -> impl Iterator<Item = &'static str> {
    workloads::ALL.iter().map(|(name, _)| *name)
}

/// All workloads, if none is `chosen`.
pub fn run(bench: &Bench, chosen: &[String]) -> Result<()> {
    let mut results = Vec::new();
    for (name, make) in workloads::ALL {
        if !chosen.is_empty() && !chosen.iter().any(|wanted| wanted == name) {
            continue;
        }
        let workload = make(bench.scale);
        let mut sides: Vec<(_, Box<dyn Engine>)> = vec![(&workload, Box::new(bench.rillway()))];
        if !bench.alone {
            sides.push((&workload, Box::new(KafkaStreams::new(&bench.peers, bench.threads, &[]))));
        }
        if TYPED.contains(&name) {
            sides.push((&workload, Box::new(Rillway::typed(bench.threads)?)));
            sides.push((&workload, Box::<Floor>::default()));
        }
        sides.push((&workload, Box::new(bench.rillway().with_script(workloads::script_of(name)))));
        let runs = bench.alternate(&mut sides)?;
        println!("{}\n", report::table(name, &runs));
        results.push((name, runs));
    }
    let compared: Vec<_> = results.iter().filter(|_| !bench.alone).map(|(name, runs)| (*name, pair(runs))).collect();
    let mean = geometric_mean(compared.iter().map(|(_, [ours, theirs])| ours / theirs));
    // The file and the chart stand for all workloads.
    if results.len() < workloads::ALL.len() {
        return Ok(());
    }
    report::save(&bench.out, entries(bench, &results).into_iter().chain([("ratio_per_cpu_second", json!(mean))]))?;
    if let Some(mean) = mean {
        println!("Records per CPU-second: {mean:.2} times Kafka Streams', as a geometric mean\n");
        std::fs::write(bench.out.with_file_name("throughput.svg"), chart::draw(&compared))?;
    }
    Ok(())
}

fn pair(runs: &[Runs]) -> [f64; 2] {
    [0, 1].map(|side| runs[side].medians().records_per_cpu_second)
}

fn entries(bench: &Bench, results: &[(&str, Vec<Runs>)]) -> [(&'static str, Value); 6] {
    let of = |engines: &[&str]| -> Value {
        let entry = |(name, runs): &(&str, Vec<Runs>)| {
            let sides = runs.iter().filter(|runs| engines.contains(&runs.engine));
            let mut entry: Map<_, _> = sides.map(|runs| (runs.engine.into(), json!(runs.medians()))).collect();
            (!entry.is_empty()).then(|| entry.insert("name".into(), json!(name))).map(|_| entry)
        };
        results.iter().filter_map(entry).collect()
    };
    let runs = results.iter().flat_map(|(name, runs)| {
        runs.iter().map(move |runs| json!({ "workload": name, "engine": runs.engine, "runs": runs.singly() }))
    });
    let settings = json!({
        "scale": bench.scale.0,
        "threads": bench.threads,
        "partitions": PARTITIONS,
        "compression": COMPRESSION,
        "commit_interval_ms": COMMIT_INTERVAL.as_millis(),
        "kafka_streams": TUNING.iter().map(|(name, value)| (name.to_string(), json!(value))).collect::<Map<_, _>>(),
        "jvm": JVM,
    });
    [
        ("workloads", of(&["rillway", "kafka_streams"])),
        ("rust_dsl", of(&["rillway_rust"])),
        ("sql", of(&["rillway_sql"])),
        ("floor", of(&["floor"])),
        ("runs", runs.collect()),
        ("settings", settings),
    ]
}
