//! What every part of the benchmark works with.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::broker::Broker;
use crate::engines::Engine;
use crate::engines::rillway::Rillway;
use crate::java::Peers;
use crate::product::Product;
use crate::report::Runs;
use crate::trial;
use crate::workloads::{Scale, Workload};

pub struct Bench {
    pub broker: Broker,
    pub product: Product,
    pub peers: Peers,
    pub scale: Scale,
    pub threads: u32,
    pub rounds: u32,
    /// Whether the peers are left out.
    pub alone: bool,
    pub out: PathBuf,
}

impl Bench {
    pub fn rillway(&self) -> Rillway {
        Rillway::stock(&self.product, self.threads)
    }

    /// The sides take turns, so that a warming broker or a busy machine favours none.
    pub fn alternate(&self, sides: &mut [(&Workload, Box<dyn Engine + '_>)]) -> Result<Vec<Runs>> {
        let mut all: Vec<_> =
            sides.iter().map(|(_, engine)| Runs { engine: engine.name(), each: Vec::new() }).collect();
        for round in 1..=self.rounds {
            for ((workload, engine), runs) in sides.iter_mut().zip(&mut all) {
                let run = format!("{}, {}, run {round} of {}", workload.name, runs.engine, self.rounds);
                let measured = trial::measure(&self.broker, workload, &mut **engine).context(run.clone())?;
                let (per_second, per_cpu_second) = (measured.records_per_second(), measured.records_per_cpu_second());
                eprintln!("{run}: {per_second:.0} records/s, {per_cpu_second:.0} per CPU-second");
                runs.each.push(measured);
            }
        }
        Ok(all)
    }
}
