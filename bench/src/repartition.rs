//! What the optimizer saves of `rekey-count`'s repartition topic, under full load.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::broker::{Broker, Reader};
use crate::engines::rillway::Rillway;
use crate::engines::{Engine, Job, Output, Running};
use crate::workloads::RekeyCount;
use crate::{report, trial};

const USERS: u32 = 1000;

/// Of keys and values, before compression.
#[derive(Clone, Copy, Default)]
struct Traffic {
    records: u64,
    bytes: u64,
}

struct Metered<'a> {
    rillway: &'a Rillway,
    traffic: Rc<Cell<Traffic>>,
}

/// Reads along with the worker, since the coordinator trims what has been consumed.
struct Meter<'a> {
    output: Box<dyn Output + 'a>,
    repartition: Reader,
    traffic: Rc<Cell<Traffic>>,
}

impl Engine for Metered<'_> {
    fn name(&self) -> &'static str {
        self.rillway.name()
    }

    fn start<'a>(&self, job: &'a Job<'_>) -> Result<Running<'a>> {
        let Running { processes, output } = self.rillway.start(job)?;
        let repartition = job.broker.reader(&format!("{}.per-user.repartition", job.name))?;
        Ok(Running { processes, output: Box::new(Meter { output, repartition, traffic: self.traffic.clone() }) })
    }
}

fn count(traffic: &Cell<Traffic>, key: &[u8], value: &[u8]) -> Result<()> {
    traffic.update(|Traffic { records, bytes }| Traffic {
        records: records + 1,
        bytes: bytes + (key.len() + value.len()) as u64,
    });
    Ok(())
}

impl Output for Meter<'_> {
    fn expect(&mut self, input: &[u8]) {
        self.output.expect(input);
    }

    fn progress(&mut self) -> Result<u64> {
        self.repartition.read_some(|key, value| count(&self.traffic, key, value))?;
        self.output.progress()
    }

    fn verify(&mut self) -> Result<()> {
        self.repartition.read_to_end(|key, value| count(&self.traffic, key, value))?;
        let written = self.repartition.offsets_read();
        ensure!(
            self.traffic.get().records == written,
            "the repartition topic was trimmed before it was measured; run again"
        );
        self.output.verify()
    }
}

pub fn run(broker: &Broker, rillway: &Rillway, records: u64, out: &Path) -> Result<()> {
    let measure = |optimize| -> Result<Traffic> {
        let metered = Metered { rillway, traffic: Rc::default() };
        trial::run(broker, &RekeyCount { users: USERS, optimize }, &metered, records)?;
        Ok(metered.traffic.get())
    };
    let (none, all) = (measure("none")?, measure("all")?);
    let ratio = none.bytes as f64 / all.bytes as f64;
    println!("rekey-count's repartition topic, with {USERS} users");
    for (optimize, Traffic { records, bytes }) in [("none", none), ("all", all)] {
        println!("  optimize: {optimize:<4}  {records:>9} records  {bytes:>11} bytes");
    }
    println!("  {ratio:.0} times fewer bytes\n");
    let figures =
        json!({ "users": USERS, "bytes_unoptimized": none.bytes, "bytes_optimized": all.bytes, "ratio": ratio });
    report::save(out, [("repartition", figures)])
}
