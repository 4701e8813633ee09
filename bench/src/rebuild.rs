//! A rebuild and then a reshard of a large store, under a steady load. It measures how long the output pauses, and fails
//! unless the store and both outputs end as in a fresh run of the last version.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::broker::{KeyedWriter, PARTITIONS, Reader, wait_for_progress};
use crate::engines::Job;
use crate::product::get;
use crate::tally::Tally;
use crate::trial;
use crate::workloads::Workload;
use crate::workloads::script::{Script, Topic};

const RATE: u32 = 20_000;
const KEYS: usize = 5_000_000;
const EVENTS: Topic = Topic { name: "events", compacted: false };
/// How long the output is watched before the first edit and after each swap.
const SETTLING_TIME: Duration = Duration::from_secs(10);
const LONGEST_CHANGE: Duration = Duration::from_secs(1800);

/// The broker shares the machine, so it is kept from compacting meanwhile.
const TOPOLOGY: &str = "\
internal_topics: {config: {min.compaction.lag.ms: 3600000}}
sources:
  events: {stream: $events}
pipelines:
  totals:
    from: events
    steps: [group_by_key, aggregate: {store: totals, fields: {events: count()}}]
    to: $totals
  ids: {from: events, steps: [map_values: value.id], to: $output}
";
/// For each edit: its name, the text that it replaces and by what, and the flags that it needs.
const EDITS: [(&str, &str, &str, &[&str]); 2] = [
    ("rebuild", "events: count()", "events: count(), ids: sum(value.id)", &["--rebuild"]),
    ("reshard", "store: totals", "store: totals, repartition: {partitions: 6}", &[]),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
struct Row {
    events: u64,
    #[serde(default)]
    ids: u64,
}

/// The first events give each account a row. Later ones are spread over all accounts.
fn account(id: usize, keys: usize) -> usize {
    if id < keys { id } else { fastrand::Rng::with_seed(id as u64).usize(..keys) }
}

fn send(writer: &KeyedWriter, id: usize, keys: usize) -> Result<()> {
    writer.send(account(id, keys).to_string().as_bytes(), format!(r#"{{"id":{id}}}"#).as_bytes())
}

/// The stream output: how often each id has come, and every gap of a partition as its end and its length.
#[derive(Default)]
struct Arrivals {
    times: Vec<u8>,
    count: usize,
    last: [Option<Instant>; PARTITIONS as usize],
    gaps: Vec<(Instant, Duration)>,
}

impl Arrivals {
    fn read_while(&mut self, reader: &Reader, goes_on: impl Fn(&Self) -> bool) -> Result<()> {
        let mut last_seen = Instant::now();
        while goes_on(self) {
            reader.read_one(Duration::from_millis(20), |partition, _, value| {
                let id: usize = serde_json::from_slice(value)?;
                self.times.resize(self.times.len().max(id + 1), 0);
                (self.times[id], self.count, last_seen) =
                    (self.times[id].saturating_add(1), self.count + 1, Instant::now());
                let gap = self.last[partition].replace(last_seen).map(|before| last_seen - before);
                self.gaps.extend(gap.filter(|gap| gap.as_millis() > 10).map(|gap| (last_seen, gap)));
                Ok(())
            })?;
            ensure!(last_seen.elapsed() < crate::broker::TIMEOUT, "the output has stopped at {} records", self.count);
        }
        Ok(())
    }

    fn longest_gap_ms(&self, from: Instant, to: Instant) -> u64 {
        let during = self.gaps.iter().filter(|(end, gap)| *end > from && *end - *gap < to);
        during.map(|(_, gap)| gap.as_millis() as u64).max().unwrap_or_default()
    }
}

pub fn run(bench: &Bench) -> Result<Value> {
    let (keys, mut script) = (bench.scale.of(KEYS), Script::default());
    script.topics.push(EVENTS);
    // That gives the worker 4 GiB, its default on a machine of 16 GB or more.
    let workload = Workload { cache_mib: 1024, ..Workload::new("rebuild", TOPOLOGY, script, Tally::stream()) };
    trial::run(&bench.broker, &workload, &mut bench.rillway(), |trial| {
        let (job, coordinator) = (trial.job, trial.engine.coordinator()?);
        let ask = |path: &str| get(coordinator, &format!("/api/v1/applications/{}{path}", job.name));
        let (writer, mut reader) = (job.broker.keyed_writer(&job.inputs()[0])?, job.broker.reader(&job.output())?);
        let (mut arrivals, done) = (Arrivals::default(), AtomicBool::new(false));
        (0..keys).try_for_each(|id| send(&writer, id, keys))?;
        writer.flush()?;
        arrivals.read_while(&reader, |arrivals| arrivals.count < keys)?;
        eprintln!("rebuild: {keys} rows are stored");

        let (mut moments, address) = (Vec::new(), coordinator.to_string());
        let mut edit_all = || {
            moments.push(Instant::now());
            thread::sleep(SETTLING_TIME);
            for (version, (name, old, new, flags)) in (2..).zip(EDITS) {
                let file = job.folder.join("topology.yaml");
                fs::write(&file, fs::read_to_string(&file)?.replace(old, new))?;
                let began = submit_when_published(bench, &file, &[&["--coordinator", &address], flags].concat())?;
                moments.push(began);
                while ask("")
                    .and_then(|status| status.parse::<Value>().ok())
                    .is_none_or(|it| it["summary"]["version"] != version)
                {
                    ensure!(began.elapsed() < LONGEST_CHANGE, "the {name} has not ended");
                    thread::sleep(Duration::from_millis(250));
                }
                eprintln!("rebuild: the {name} has taken over after {:.0?}", began.elapsed());
                thread::sleep(SETTLING_TIME);
            }
            moments.push(Instant::now());
            Ok(())
        };
        let sent = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                let (began, mut id) = (Instant::now(), keys);
                while !done.load(SeqCst) {
                    writer.pace(began, id - keys, RATE);
                    send(&writer, id, keys)?;
                    id += 1;
                }
                writer.flush().map(|()| id)
            });
            let watcher = scope.spawn(|| arrivals.read_while(&reader, |_| !done.load(SeqCst)));
            let outcome = edit_all();
            done.store(true, SeqCst);
            outcome.and(watcher.join().expect("the watcher does not panic"))?;
            sender.join().expect("the sender does not panic")
        })?;
        arrivals.read_while(&reader, |arrivals| arrivals.count < sent)?;
        let figures = |at: usize| {
            let (from, to) = (moments[at], moments[at + 1]);
            json!({ "pause_ms": arrivals.longest_gap_ms(from, to), "seconds": (to - from - SETTLING_TIME).as_secs() })
        };
        let (usual, rebuild, reshard) = (figures(0)["pause_ms"].take(), figures(1), figures(2));
        println!("With {keys} keys at {RATE} records/s, the longest gap in the output is usually {usual} ms");
        println!("A rebuild: {rebuild}\nA reshard: {reshard}");

        let mut expected = vec![Row::default(); keys];
        for id in 0..sent {
            let row = &mut expected[account(id, keys)];
            (row.events, row.ids) = (row.events + 1, row.ids + id as u64);
        }
        check_topic(job, &expected)?;
        check_store(&ask, &expected)?;
        reader.read_to_end(|_, id| Err(anyhow::anyhow!("id {} came again", id.escape_ascii())))?;
        let wrong = arrivals.times.iter().position(|times| *times != 1);
        ensure!(wrong.is_none() && arrivals.times.len() == sent, "id {wrong:?} did not come exactly once");
        println!("All {sent} records came out once, and the store and its topic have the right rows\n");
        Ok(json!({ "load": RATE, "keys": keys, "usual_gap_ms": usual, "reshard": reshard, "rebuild": rebuild }))
    })
}

/// A store cannot move until the rows of a rebuild are all published. Gives the time of the try that was accepted.
fn submit_when_published(bench: &Bench, file: &Path, flags: &[&str]) -> Result<Instant> {
    let first = Instant::now();
    loop {
        let began = Instant::now();
        let answer = bench.product.command().args(["submit", "--no-wait"]).arg(file).args(flags).output()?;
        let said = String::from_utf8_lossy(&answer.stderr);
        if answer.status.success() {
            return Ok(began);
        }
        ensure!(said.contains("since its rebuild") && first.elapsed() < LONGEST_CHANGE, "{said}");
        thread::sleep(Duration::from_secs(3));
    }
}

/// Reads the table's topic until every row is as expected, since rebuilt rows are published after the swap.
fn check_topic(job: &Job<'_>, expected: &[Row]) -> Result<()> {
    let (mut reader, mut rows) = (job.broker.reader(&job.topic("totals"))?, vec![Row::default(); expected.len()]);
    wait_for_progress("the rows of the table's topic to be right", expected.len() as u64, || {
        reader.read_to_end(|key, value| {
            rows[str::from_utf8(key)?.parse::<usize>()?] = serde_json::from_slice(value)?;
            Ok(())
        })?;
        Ok(rows.iter().zip(expected).filter(|(row, wanted)| row == wanted).count() as u64)
    })
}

fn check_store(ask: &dyn Fn(&str) -> Option<String>, expected: &[Row]) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        key: String,
        value: Row,
    }
    #[derive(Deserialize)]
    struct Page {
        rows: Vec<Line>,
        next: Option<String>,
    }
    let (mut after, mut found) = (Some(String::new()), 0);
    while let Some(place) = after {
        let page: Page =
            serde_json::from_str(&ask(&format!("/stores/totals?limit=10000{place}")).context("a query failed")?)?;
        for Line { key, value } in &page.rows {
            ensure!(expected.get(key.parse::<usize>()?) == Some(value), "the store has {value:?} for {key}");
        }
        (after, found) = (page.next.map(|next| format!("&after={next}")), found + page.rows.len());
    }
    ensure!(found == expected.len(), "the store has {found} rows, and should have {}", expected.len());
    Ok(())
}
