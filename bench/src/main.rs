//! Measures Rillway beside its peers, Kafka to Kafka. It knows the product only by its command line
//! and its admin API. Each part is a module, and writes its own keys of the results.

mod bench;
mod bounds;
mod broker;
mod chart;
mod engines;
mod failover;
mod formats;
mod functions;
mod java;
mod latency;
mod live;
mod nexmark;
mod process;
mod product;
mod rebuild;
mod repartition;
mod report;
mod scaling;
mod tally;
mod threads;
mod throughput;
mod trial;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand, ValueEnum};

use crate::bench::Bench;
use crate::broker::Broker;
use crate::engines::floor;
use crate::java::Peers;
use crate::product::Product;
use crate::workloads::Scale;

/// The allocator that Rillway has, so that the floors are not held back by a slower one.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Measures Rillway beside Kafka Streams, Flink and hand-written rdkafka programs. Run it under `scripts/kafka with`.
#[derive(Parser)]
#[command(subcommand_negates_reqs = true)]
struct Arguments {
    /// The binary to measure; a release build.
    #[arg(long, value_name = "PATH", required = true)]
    rillway: Option<PathBuf>,
    /// Run only these parts.
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,
    /// Measure only the throughput of these workloads, or these queries of Nexmark.
    #[arg(long = "workload", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(throughput::names().chain(nexmark::names())))]
    workloads: Vec<String>,
    /// Run only these cases of `bounds`, such as `idle` or `hot-join`.
    #[arg(long = "case", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(bounds::names()))]
    cases: Vec<String>,
    /// Leave Kafka Streams and Flink out.
    #[arg(long)]
    alone: bool,
    /// Multiplies the number of records in each run; at most 20.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Runs of each engine on each workload.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Each engine's threads.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=4))]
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
    Latency,
    Scaling,
    Threads,
    Formats,
    Functions,
    Queries,
    Upgrade,
    Rebuild,
    Repartition,
    Failover,
    Bounds,
    Nexmark,
}

#[derive(Subcommand)]
enum Child {
    /// A floor's own process.
    #[command(hide = true)]
    Floor(floor::Arguments),
}

fn main() -> Result<()> {
    let Arguments {
        rillway,
        mut only,
        workloads,
        cases,
        alone,
        scale,
        rounds,
        threads,
        brokers,
        broker_pid,
        out,
        failover,
        child,
    } = Arguments::parse();
    if let Some(Child::Floor(arguments)) = &child {
        return floor::run(arguments);
    }
    ensure!(scale > 0.0 && scale <= 20.0, "--scale must be above 0, and at most 20");
    let is_chosen = |name: &str| workloads.iter().any(|chosen| chosen == name);
    only.extend(throughput::names().any(is_chosen).then_some(Part::Throughput));
    only.extend(nexmark::names().any(is_chosen).then_some(Part::Nexmark));
    only.extend((!cases.is_empty()).then_some(Part::Bounds));
    only.extend(failover.is_narrowed().then_some(Part::Failover));
    let product = Product::at(&rillway.context("no binary was given")?)?;
    let broker = Broker::connect(&brokers.context("no broker was given")?, broker_pid)?;
    let bench = Bench { broker, product, peers: Peers::new()?, scale: Scale(scale), threads, rounds, alone, out };
    for part in Part::value_variants().iter().filter(|part| only.is_empty() || only.contains(part)) {
        let save = |key, figures| report::save(&bench.out, [(key, figures)]);
        match part {
            Part::Throughput => throughput::run(&bench, &workloads)?,
            Part::Latency => save("latency", latency::run(&bench)?)?,
            Part::Scaling => save("scaling", scaling::run(&bench)?)?,
            Part::Threads => save("threads", threads::run(&bench)?)?,
            Part::Formats => save("formats", formats::run(&bench)?)?,
            Part::Functions => save("functions", functions::run(&bench)?)?,
            Part::Queries => save("queries", live::queries(&bench)?)?,
            Part::Upgrade => save("upgrade", live::upgrade(&bench)?)?,
            Part::Rebuild => save("rebuild", rebuild::run(&bench)?)?,
            Part::Repartition => save("repartition", repartition::run(&bench)?)?,
            Part::Bounds => save("bounds", bounds::run(&bench, &cases)?)?,
            Part::Nexmark => save("nexmark", nexmark::run(&bench, &workloads)?)?,
            Part::Failover => save("failover", failover::run(&bench, &failover)?)?,
        }
    }
    Ok(())
}
