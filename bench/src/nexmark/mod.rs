//! Nexmark's queries, on Rillway and on Flink. Each engine's results must equal those that plain
//! Rust works out, and so the other's.

mod expected;
mod input;
mod queries;
mod summary;

use anyhow::{Context, Result};
use serde_json::Value;

use self::queries::ALL;
use crate::bench::Bench;
use crate::engines::Engine;
use crate::engines::flink::Flink;
use crate::trial;

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|query| query.name)
}

/// All queries, if no workload is `chosen`.
pub fn run(bench: &Bench, chosen: &[String]) -> Result<Value> {
    let mut engines: Vec<Box<dyn Engine>> = vec![Box::new(bench.rillway())];
    if !bench.alone {
        engines.push(Box::new(Flink::new(&bench.peers, bench.threads)));
    }
    let mut results = Vec::new();
    for query in ALL.iter().filter(|query| chosen.is_empty() || chosen.iter().any(|name| name == query.name)) {
        let workload = query.workload(bench.scale);
        if let ([], [_, flink]) = (&results[..], &mut engines[..]) {
            trial::measure(&bench.broker, &workload, &mut **flink).context("warming up Flink's JVM")?;
        }
        let mut sides: Vec<_> = engines.into_iter().map(|engine| (&workload, engine)).collect();
        results.push((query.name, bench.alternate(&mut sides)?));
        engines = sides.into_iter().map(|(_, engine)| engine).collect();
    }
    println!("{}", summary::text(&results));
    Ok(summary::figures(bench, &results))
}
