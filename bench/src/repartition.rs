//! What the optimizer saves of the repartition topic of `examples/rekey-count.yaml`, under full load.

use anyhow::Result;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::trial;
use crate::workloads::dashed_users;

const USERS: u32 = 1000;

/// The records of the repartition topic, and the bytes of their keys and values before compression.
fn traffic(bench: &Bench, optimize: &str) -> Result<(u64, usize)> {
    trial::run(&bench.broker, &dashed_users(bench.scale, USERS, optimize)?, &mut bench.rillway(), |trial| {
        let mut reader = bench.broker.reader(&format!("{}.per-user.repartition", trial.job.name))?;
        let (mut records, mut bytes) = (0, 0);
        let mut count = |key: &[u8], value: &[u8]| {
            (records, bytes) = (records + 1, bytes + key.len() + value.len());
            Ok(())
        };
        // Along with the worker, since the coordinator trims what has been consumed.
        trial.measure(&mut || reader.read_some(&mut count))?;
        reader.read_to_end(&mut count)?;
        Ok((records, bytes))
    })
}

pub fn run(bench: &Bench) -> Result<Value> {
    let (none, all) = (traffic(bench, "none")?, traffic(bench, "all")?);
    let ratio = none.1 as f64 / all.1 as f64;
    println!("The repartition topic of examples/rekey-count.yaml, with {USERS} users");
    for (optimize, (records, bytes)) in [("none", none), ("all", all)] {
        println!("  optimize: {optimize:<4}  {records:>9} records  {bytes:>11} bytes");
    }
    println!("  {ratio:.0} times fewer bytes\n");
    Ok(json!({ "users": USERS, "bytes_unoptimized": none.1, "bytes_optimized": all.1, "ratio": ratio }))
}
