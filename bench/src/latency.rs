//! The time from input to committed output, under a steady load, through `filter-project`.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nexmark::event::Bid;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::bench::Bench;
use crate::broker::TIMEOUT;
use crate::engines::Engine;
use crate::engines::kafka_streams::KafkaStreams;
use crate::report::quantile;
use crate::trial::{self, Trial};
use crate::workloads::{self, Scale, events};

const RATE: usize = 10_000;
/// The first third is not measured.
const RECORDS: usize = 12 * RATE;
/// Above the id of any auction in the warm-up.
const FIRST_ID: usize = 1 << 40;
/// Large batches would only hold the peer back here.
const PROMPT: [(&str, &str); 2] = [("producer.linger.ms", "5"), ("poll.ms", "10")];

#[derive(Deserialize)]
struct Output {
    auction: usize,
}

pub fn run(bench: &Bench) -> Result<Value> {
    let (mut workload, mut figures) = (workloads::filter_project(Scale(bench.scale.0 / 2.0)), Map::new());
    let mut engines: Vec<Box<dyn Engine>> = vec![Box::new(bench.rillway())];
    if !bench.alone {
        engines.push(Box::new(KafkaStreams::new(&bench.peers, bench.threads, &PROMPT)));
    }
    println!("From input to committed output, at {RATE} records/s");
    for (guarantee, exactly_once) in [("exactly_once", true), ("at_least_once", false)] {
        workload.exactly_once = exactly_once;
        for engine in &mut engines {
            let delays = trial::run(&bench.broker, &workload, &mut **engine, |trial| delays_ms(trial))?;
            let [p50, p99] = [0.5, 0.99].map(|share| quantile(delays.iter().copied(), share));
            println!("  {guarantee:<14} {:<14} p50 {p50:>6.1} ms  p99 {p99:>6.1} ms", engine.name());
            figures.entry(guarantee).or_insert(json!({}))[engine.name()] = json!({ "p50_ms": p50, "p99_ms": p99 });
        }
    }
    println!();
    Ok(figures.into())
}

fn delays_ms(trial: &mut Trial<'_, dyn Engine + '_>) -> Result<Vec<f64>> {
    trial.warm_up(&mut || Ok(()))?;
    let (job, numbered) = (trial.job, events::bids().zip(FIRST_ID..).take(RECORDS));
    let bids: Vec<_> = numbered.map(|(bid, auction)| events::json(&Bid { auction, price: 20_000, ..bid })).collect();
    let (writer, mut reader) = (job.broker.prompt_writer(&job.inputs()[0])?, job.broker.reader(&job.output())?);
    reader.read_to_end(|_, _| Ok(()))?;
    let sent_at = vec![OnceLock::new(); RECORDS];
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let began = Instant::now();
            for (index, bid) in bids.iter().enumerate() {
                writer.pace(began, index, RATE as u32);
                sent_at[index].get_or_init(Instant::now);
                writer.send(index.to_string().as_bytes(), bid)?;
            }
            writer.flush()
        });
        let (began, mut delays, mut has_come) = (Instant::now(), Vec::new(), vec![false; RECORDS]);
        while delays.len() < RECORDS - RECORDS / 3 {
            ensure!(began.elapsed() < TIMEOUT, "only {} records came out", delays.len());
            reader.read_one(Duration::from_millis(50), |_, _, value| {
                let index = serde_json::from_slice::<Output>(value)?.auction.wrapping_sub(FIRST_ID);
                let sent = sent_at.get(index).and_then(OnceLock::get).context("a record came out that was not sent")?;
                let is_first = !std::mem::replace(&mut has_come[index], true);
                delays.extend((is_first && index >= RECORDS / 3).then(|| sent.elapsed().as_secs_f64() * 1000.0));
                Ok(())
            })?;
        }
        sender.join().expect("the sender does not panic").map(|()| delays)
    })
}
