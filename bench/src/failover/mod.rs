//! How long committed output stops when workers come and go, and how fast state is restored.
//!
//! Every engine counts by key, exactly-once, with no repartition. So a task is an output partition.

mod cluster;
mod events;
mod input;
mod kafka_streams;
mod output;
mod report;
mod restore;
mod rillway;
mod trial;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use self::report::Report;
use self::trial::Rig;
use crate::bench::Bench;
use crate::broker::PARTITIONS;

const TASKS: usize = PARTITIONS as usize;

#[derive(clap::Args)]
pub struct Options {
    /// Measure only these events, and no throughput.
    #[arg(long = "event", value_name = "EVENT", value_delimiter = ',')]
    events: Vec<Event>,
    /// Measure only these engines, and no throughput.
    #[arg(long = "engine", value_name = "ENGINE", value_delimiter = ',')]
    engines: Vec<Engine>,
    /// Keys of state during the events.
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1000..=100_000_000))]
    keys: u32,
    /// Keys to restore [default: five times --keys].
    #[arg(long, value_name = "KEYS", value_parser = clap::value_parser!(u32).range(1000..=500_000_000))]
    restore_keys: Option<u32>,
    /// Input records a second during the events.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(500..=100_000))]
    rate: u32,
}

/// In the order in which they run, which leaves each the workers that it needs.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    /// Nothing happens. It is measured along with any event but a restore.
    Baseline,
    LeaderKilled,
    Killed,
    Added,
    Drained,
    Frozen,
    Restore,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Engine {
    Rillway,
    KafkaStreams,
    KafkaStreamsTuned,
}

impl Options {
    pub fn is_narrowed(&self) -> bool {
        !self.events.is_empty() || !self.engines.is_empty()
    }

    fn restore_keys(&self) -> u32 {
        self.restore_keys.unwrap_or(self.keys * 5)
    }
}

pub fn run(Bench { broker, product, peers, out, alone, .. }: &Bench, options: &Options) -> Result<Value> {
    let (mut events, mut engines) = (chosen(&options.events), chosen(&options.engines));
    engines.retain(|engine| !alone || *engine == Engine::Rillway);
    let restores = events.pop_if(|event| *event == Event::Restore).is_some();
    let rig = Rig { broker, product, peers, logs: out.with_file_name("logs") };
    let mut report = Report::new(options);
    for &engine in &engines {
        let applies = |event: &Event| *event != Event::LeaderKilled || engine == Engine::Rillway;
        let events: Vec<_> = events.iter().copied().filter(applies).collect();
        if !events.is_empty() {
            report.gaps.extend(events::run(&rig, engine, &events, options).with_context(|| name(engine))?);
        }
    }
    if restores {
        // Both settings of Kafka Streams restore the same changelog, which saves loading it twice.
        for family in engines.chunk_by(|one, _| *one != Engine::Rillway) {
            report.restores.extend(restore::run(&rig, family, options.restore_keys())?);
        }
    }
    ensure!(!report.gaps.is_empty() || !report.restores.is_empty(), "only Rillway has a leader to kill");
    println!("{report}");
    Ok(report.to_json())
}

/// All, if none was named.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|each| named.is_empty() || named.contains(each)).cloned().collect()
}

/// As on the command line.
fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
