//! Feeds Rillway's own readers generated and damaged input, and looks for panics, hangs and
//! runaway memory. It needs neither a nightly compiler nor an instrumented build.

mod campaign;
mod meter;
mod readers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use rillway_fuzz::{invent, mutate, samples};

use crate::campaign::{Campaign, Limits};
use crate::readers::Kind;

/// As the threads of a worker have.
const STACK_BYTES: usize = 2 << 20;

#[derive(Parser)]
struct Flags {
    /// By default all, one after another
    readers: Vec<Kind>,
    /// For each reader
    #[arg(long, default_value = "1m", value_parser = rillway_record::time::parse_duration)]
    duration: Duration,
    /// Stop after this many inputs for each reader, however long that takes
    #[arg(long, conflicts_with = "duration")]
    inputs: Option<u64>,
    /// By default a random one
    #[arg(long)]
    seed: Option<u64>,
    /// Where failing inputs are kept
    #[arg(long, default_value = "target/fuzz")]
    findings: PathBuf,
    /// Read this one input, and show how that ends
    #[arg(long, value_name = "FILE", requires = "readers")]
    replay: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let flags = Flags::parse();
    let fuzzing = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || fuzz(flags))?;
    fuzzing.join().unwrap_or(Ok(ExitCode::FAILURE))
}

fn fuzz(flags: Flags) -> Result<ExitCode> {
    if let Some(path) = &flags.replay {
        let input = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        println!("{:?}", flags.readers[0].reader()?.read(&input));
        return Ok(ExitCode::SUCCESS);
    }
    let kinds = if flags.readers.is_empty() { Kind::value_variants() } else { &flags.readers };
    let seed = flags.seed.unwrap_or_else(|| fastrand::u64(..));
    meter::end_on_hang();
    let mut is_clean = true;
    for kind in kinds {
        let mut campaign = Campaign::new(&kind.name(), kind.reader()?, seed, &flags.findings, Limits::USUAL)?;
        let report =
            campaign.run(|inputs, elapsed| flags.inputs.map_or(elapsed < flags.duration, |most| inputs < most))?;
        println!("{}, seed {seed}: {report}", kind.name());
        is_clean &= report.findings.is_empty();
    }
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
