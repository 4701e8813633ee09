//! Measures Rillway beside its peers, Kafka to Kafka. It knows the product only by its command line.
//!
//! A workload is a file in `workloads/`, and a peer a file in `engines/`. `failover/` measures gaps
//! in the output, and restores.

mod broker;
mod engines;
mod failover;
mod process;
mod product;
mod repartition;
mod report;
mod trial;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};

use crate::broker::Broker;
use crate::engines::{Engine, bare};
use crate::product::Product;
use crate::report::Comparison;

/// The allocator that Rillway has, so that the bare loop is not held back by a slower one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 3;

/// Measures throughput beside a bare rdkafka loop, and failover beside Kafka Streams. Run it under `scripts/kafka with`.
#[derive(Parser)]
#[command(subcommand_negates_reqs = true)]
struct Arguments {
    /// The binary to measure; a release build.
    #[arg(long, value_name = "PATH", required_unless_present = "bare_only")]
    rillway: Option<PathBuf>,
    /// Run one part.
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Measure only the bare loop's throughput.
    #[arg(long, conflicts_with_all = ["rillway", "only", "events", "engines"])]
    bare_only: bool,
    /// Input records in each run for throughput.
    #[arg(long, default_value_t = 3_000_000, value_parser = clap::value_parser!(u64).range(1000..=100_000_000))]
    records: u64,
    /// The worker's threads, for throughput.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    threads: u32,
    #[arg(long, env = "RILLWAY_TEST_BROKERS", required = true)]
    brokers: Option<String>,
    /// The broker's process, if it runs on this machine, for showing its CPU.
    #[arg(long, env = "RILLWAY_TEST_BROKER_PID")]
    broker_pid: Option<u32>,
    #[arg(long, value_name = "PATH", default_value = "bench/out/results.json")]
    out: PathBuf,
    #[command(flatten, next_help_heading = "Failover")]
    failover: failover::Options,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Throughput,
    Repartition,
    Failover,
}

#[derive(Subcommand)]
enum Child {
    /// The bare loop's own process.
    #[command(hide = true)]
    BareLoop(bare::Arguments),
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Child::BareLoop(arguments)) = &arguments.child {
        return bare::run(arguments);
    }
    let product = arguments.rillway.as_deref().map(Product::at).transpose()?;
    let broker = Broker::connect(arguments.brokers.as_ref().context("no broker was given")?, arguments.broker_pid)?;
    let only = arguments.only.or(arguments.failover.is_narrowed().then_some(Part::Failover));
    let runs = |part| only.is_none_or(|only| only == part);
    if runs(Part::Throughput) {
        throughput(&arguments, &broker, product.as_ref())?;
    }
    if let Some(product) = product.clone().filter(|_| runs(Part::Repartition)) {
        let rillway = engines::rillway::Rillway { product, threads: arguments.threads };
        repartition::run(&broker, &rillway, arguments.records, &arguments.out)?;
    }
    match product {
        Some(product) if runs(Part::Failover) => failover::run(&arguments.failover, &broker, &product, &arguments.out),
        _ => Ok(()),
    }
}

fn throughput(arguments: &Arguments, broker: &Broker, product: Option<&Product>) -> Result<()> {
    let mut engines: Vec<Box<dyn Engine>> = vec![Box::new(bare::Bare)];
    if let Some(product) = product {
        engines.insert(0, Box::new(engines::rillway::Rillway { product: product.clone(), threads: arguments.threads }));
    }
    let mut comparisons = Vec::new();
    for workload in workloads::all() {
        let mut runs: Vec<_> = engines.iter().map(|engine| (engine.name(), Vec::new())).collect();
        // Engines alternate, so that a warming broker or a busy machine favours none.
        for round in 1..=ROUNDS {
            for (engine, (name, measurements)) in engines.iter().zip(&mut runs) {
                let run = format!("{}, {name}, run {round} of {ROUNDS}", workload.name());
                let measured = trial::run(broker, workload, engine.as_ref(), arguments.records).context(run.clone())?;
                eprintln!("{run}: {:.0} records/s", measured.records_per_second());
                measurements.push(measured);
            }
        }
        comparisons.push(Comparison { workload: workload.name(), runs });
    }
    comparisons.iter().for_each(|comparison| println!("{comparison}"));
    report::write(&arguments.out, &comparisons, arguments.records, arguments.threads)
}
