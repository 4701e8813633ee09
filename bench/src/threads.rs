//! Two threads against one, on the embedded log, where no broker takes a core.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::broker::wait_until;
use crate::product::get;
use crate::report::quantile;
use crate::workloads::events;

const TOPOLOGY: &str = include_str!("../topologies/rekey-count.yaml");

pub fn run(bench: &Bench) -> Result<Value> {
    let (folder, records) = (tempfile::tempdir()?, bench.scale.of(3_000_000));
    let (folder, data) = (folder.path(), folder.path().join("data"));
    let lines: Vec<_> = events::bids().take(records).map(|bid| events::json(&bid)).collect();
    fs::write(folder.join("bids.jsonl"), lines.join(&b'\n'))?;
    let mut rates = [Vec::new(), Vec::new()];
    for run in 0..2 * bench.rounds as usize {
        // A short lease makes workers report their lag often.
        let flags = ["--threads", &(run % 2 + 1).to_string(), "--lease", "500ms"];
        let dev = bench.product.serve("dev", &flags, &data, folder)?;
        let (address, name) = (dev.address.to_string(), format!("run{run}"));
        let command =
            |line: &str| bench.product.run(&Vec::from_iter(line.split(' ').chain(["--coordinator", &address])), folder);
        if run == 0 {
            command("topics create bids --partitions 4").and_then(|()| command("produce bids bids.jsonl"))?;
        }
        let topology = format!("application: {name}\nguarantee: exactly_once\n{}", TOPOLOGY.replace('$', ""));
        let began = Instant::now();
        bench.product.submit(&topology, &["--no-wait", "--coordinator", &address], folder)?;
        wait_until("the input to be processed", || {
            let status: Value = serde_json::from_str(&get(dev.address, "/api/v1/applications").unwrap_or("[]".into()))?;
            Ok(status[0]["lag"] == 0 && status[0]["processed"].as_u64() >= Some(records as u64))
        })?;
        rates[run % 2].push(records as f64 / began.elapsed().as_secs_f64());
        command(&format!("delete {name} --yes"))?;
    }
    let [one, two] = rates.map(|rates| quantile(rates, 0.5));
    println!("On the embedded log: {one:.0} records/s with one thread, {two:.0} with two: {:.2} times\n", two / one);
    Ok(json!({ "one_thread": one.round(), "two_threads": two.round(), "ratio": two / one }))
}
