//! What users of a running application notice, under a steady load: lookups, and an upgrade.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::broker::{PARTITIONS, wait_for_progress};
use crate::engines::Job;
use crate::product::get;
use crate::report::quantile;
use crate::trial;
use crate::workloads::script::Record;
use crate::workloads::{Scale, keyed_count, rekey_count};

const RATE: u32 = 50_000;
const KEYS: usize = 100_000;
const CLIENTS: usize = 2;
const LOOKUP_TIME: Duration = Duration::from_secs(10);
/// Before each upgrade, and after the last.
const SETTLING_TIME: Duration = Duration::from_secs(3);
const UPGRADES: usize = 5;

/// Sends the workload's records again and again while `work` runs. Also gives how many it has sent.
fn under_load<T>(job: &Job<'_>, work: impl FnOnce() -> Result<T>) -> Result<(T, usize)> {
    let (writer, done) = (job.broker.prompt_writer(&job.inputs()[0])?, AtomicBool::new(false));
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let (began, mut sent) = (Instant::now(), 0);
            let records = std::iter::repeat_with(|| job.workload.script.measured.iter()).flatten();
            for Record { key, value, .. } in records.take_while(|_| !done.load(SeqCst)) {
                writer.pace(began, sent, RATE);
                let spread = sent.to_string();
                writer.send(if key.is_empty() { spread.as_bytes() } else { key }, value)?;
                sent += 1;
            }
            writer.flush().map(|()| sent)
        });
        let outcome = work();
        done.store(true, SeqCst);
        let sent = sender.join().expect("the sender does not panic");
        Ok((outcome?, sent?))
    })
}

/// Each lookup goes through the coordinator, on a new connection.
pub fn queries(bench: &Bench) -> Result<Value> {
    let workload = keyed_count(4 * KEYS, KEYS);
    trial::run(&bench.broker, &workload, &mut bench.rillway(), |trial| {
        trial.measure(&mut || Ok(()))?;
        let (job, coordinator) = (trial.job, trial.engine.coordinator()?);
        let client = |skipped: usize| {
            let (began, mut times) = (Instant::now(), Vec::new());
            for record in
                job.workload.script.measured.iter().skip(skipped).take_while(|_| began.elapsed() < LOOKUP_TIME)
            {
                let path =
                    format!("/api/v1/applications/{}/stores/counts?key={}", job.name, str::from_utf8(record.key)?);
                let asked = Instant::now();
                let page: Value = serde_json::from_str(&get(coordinator, &path).context("a lookup failed")?)?;
                times.push(asked.elapsed().as_secs_f64() * 1000.0);
                ensure!(page["rows"][0]["value"].is_u64(), "{path} found no row");
            }
            Ok(times)
        };
        let began = Instant::now();
        let (times, _) = under_load(job, || {
            thread::scope(|scope| {
                let clients: Vec<_> =
                    (0..CLIENTS).map(|number| scope.spawn(move || client(number * KEYS / 3))).collect();
                clients
                    .into_iter()
                    .map(|client| client.join().expect("a client does not panic"))
                    .collect::<Result<Vec<_>>>()
            })
        })?;
        let times = times.concat();
        let rate = times.len() as f64 / began.elapsed().as_secs_f64();
        let [p50, p99] = [0.5, 0.99].map(|share| quantile(times.iter().copied(), share));
        println!("Lookups beside {RATE} records/s: {rate:.0} a second, p50 {p50:.1} ms, p99 {p99:.1} ms\n");
        Ok(
            json!({ "clients": CLIENTS, "load": RATE, "lookups_per_second": rate.round(), "p50_ms": p50, "p99_ms": p99 }),
        )
    })
}

/// The pause is the longest time without committed output on any partition.
pub fn upgrade(bench: &Bench) -> Result<Value> {
    let workload = rekey_count(Scale(0.1));
    trial::run(&bench.broker, &workload, &mut bench.rillway(), |trial| {
        trial.warm_up(&mut || Ok(()))?;
        let (job, engine, done) = (trial.job, &*trial.engine, AtomicBool::new(false));
        let reader = job.broker.reader(&job.output())?;
        let ((arrivals, starts), sent) = under_load(job, || {
            thread::scope(|scope| {
                let watcher = scope.spawn(|| {
                    let mut arrivals = vec![Vec::new(); PARTITIONS as usize];
                    while !done.load(SeqCst) {
                        reader.read_one(Duration::from_millis(20), |partition, _, _| {
                            arrivals[partition].push(Instant::now());
                            Ok(())
                        })?;
                    }
                    anyhow::Ok(arrivals)
                });
                let upgrade = |number: usize| {
                    thread::sleep(SETTLING_TIME);
                    let edit = workload
                        .topology
                        .replace("steps:\n", &format!("steps:\n      - filter: value.price > -{number}\n"));
                    let start = Instant::now();
                    engine.submit(job, &edit).map(|()| start)
                };
                let starts: Result<Vec<_>> = (1..=UPGRADES).map(upgrade).collect();
                thread::sleep(SETTLING_TIME);
                done.store(true, SeqCst);
                Ok((watcher.join().expect("the watcher does not panic")?, starts?))
            })
        })?;
        ensure!(arrivals.iter().all(|times| times.last() > starts.last()), "the output did not resume");
        check_counts(job, sent + workload.script.warm_ups.iter().map(|records| records.len()).sum::<usize>())?;
        let pause = |start: &Instant| {
            let gaps = arrivals.iter().flat_map(|times| times.windows(2));
            let during = gaps.filter(|pair| pair[1] > *start && pair[0] < *start + SETTLING_TIME);
            during.map(|pair| (pair[1] - pair[0]).as_millis() as u64).max().unwrap_or_default()
        };
        let pauses: Vec<_> = starts.iter().map(pause).collect();
        println!("Pauses of compatible upgrades at {RATE} records/s, in ms: {pauses:?}\n");
        Ok(json!({ "load": RATE, "pauses_ms": pauses }))
    })
}

/// Fails unless the counts in the output come to add up to `records`.
fn check_counts(job: &Job<'_>, records: usize) -> Result<()> {
    let (mut reader, mut counts) = (job.broker.reader(&job.output())?, HashMap::new());
    wait_for_progress("all records to be counted", records as u64, || {
        reader.read_to_end(|key, count| {
            counts.insert(key.to_vec(), u64::from_be_bytes(count.try_into()?));
            Ok(())
        })?;
        let total = counts.values().sum();
        ensure!(total <= records as u64, "{total} records were counted, of {records}");
        Ok(total)
    })
}
