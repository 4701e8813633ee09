//! Each stateful operator with one hot key, or with all its state due at once, at one and at ten times the size.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Cluster, now};
use crate::bench::Bench;
use crate::broker::wait_for_progress;
use crate::process::{cpu_seconds, peak_rss_bytes};
use crate::product::get;
use crate::tally::Tally;
use crate::workloads::script::Record;

const FLAGS: [&str; 4] = ["--threads", "1", "--memory", "64MiB"];
/// The budget, and what the process may take beside it. A worker that goes beyond it is killed.
const CAP: u64 = (64 + 64) << 20;

#[derive(Clone, Copy, PartialEq)]
enum Keys {
    Many,
    /// All records have one key, and each its own millisecond.
    Hot,
}

/// What must come out for each record of `a`, whose values count from 1.
#[derive(Clone, Copy)]
enum Expected {
    /// So many records with the value 1.
    Ones(u64),
    /// A row of its key, with this value.
    Rows(&'static str),
    /// Nothing, but the row of the key `hot` counts them all.
    Count,
}

struct Case {
    name: &'static str,
    /// The kinds of the sources `a` and `b`, with their options.
    sources: &'static [(&'static str, &'static str)],
    steps: &'static str,
    keys: Keys,
    /// How many records of the key `hot` come to `b` behind those of `a`.
    others: u64,
    expected: Expected,
}

const STREAM: &[(&str, &str)] = &[("stream", "")];
const STREAMS: &[(&str, &str)] = &[("stream", ""), ("stream", "")];
const TABLES: &[(&str, &str)] = &[("table", ""), ("table", "")];

const fn case(name: &'static str, steps: &'static str, keys: Keys, expected: Expected) -> Case {
    Case { name, sources: STREAM, steps, keys, others: 0, expected }
}

const CASES: [Case; 22] = {
    use Expected::*;
    use Keys::*;
    [
        case("count", "group_by_key, count: {store: s}", Many, Rows("1")),
        case("window", "group_by_key, count: {store: s, emit: final, window: {tumbling: 1m}}", Many, Ones(1)),
        case(
            "hopping",
            "group_by_key, count: {store: s, emit: final, window: {hopping: 2m, advance: 1m}}",
            Many,
            Ones(2),
        ),
        case("sliding", "group_by_key, count: {store: s, emit: final, window: {sliding: 1m}}", Many, Ones(1)),
        case("sessions", "group_by_key, count: {store: s, emit: final, window: {session: 1m}}", Many, Ones(1)),
        case(
            "hot-windows",
            "group_by_key, count: {store: s, emit: final, window: {tumbling: 1ms, grace: 8h}}",
            Hot,
            Ones(1),
        ),
        case(
            "hot-distinct",
            "group_by_key, aggregate: {store: s, fields: {n: count(DISTINCT value)}}, map_values: value.n",
            Hot,
            Count,
        ),
        case(
            "hot-median",
            "group_by_key, aggregate: {store: s, fields: {n: 'quantile_disc(value, 0.5)'}}, map_values: 2 * value.n",
            Hot,
            Count,
        ),
        Case {
            sources: &[("table", "")],
            ..case(
                "table-max",
                "group_by: \"'hot'\", aggregate: {store: s, fields: {n: max(value)}}, map_values: value.n",
                Many,
                Count,
            )
        },
        case("deduplicate", "deduplicate: {store: s, within: 1m, grace: 1m}, map_values: 1", Many, Ones(1)),
        case("sort", "sort: {store: s, grace: 1m}, map_values: 1", Many, Ones(1)),
        case("hot-over", "group_by_key, over: {store: s, range: 8h, grace: 0s, value: min(value)}", Hot, Ones(1)),
        case(
            "match",
            "group_by_key, match: {store: s, pattern: a b?, within: 1m, grace: 0s, value: len(a)}",
            Many,
            Ones(1),
        ),
        case("suppress", "group_by_key, count: {store: s}, suppress: {store: held, until: 1m}", Many, Ones(1)),
        case("ttl", "map_values: 1, to_table: {store: s, ttl: 1m}", Many, Rows("1")),
        case("flat-map", "filter: value % 10000 = 0, flat_map_values: range(50000), map_values: 1", Many, Ones(5)),
        Case {
            sources: STREAMS,
            ..case("unmatched", "join: {with: b, type: left, store: s, window: {before: 1m}, value: 1}", Many, Ones(1))
        },
        Case {
            sources: STREAMS,
            others: 3,
            ..case(
                "hot-join",
                "join: {with: b, store: s, window: {before: 8h, after: 8h, grace: 0s}, value: 1}",
                Hot,
                Ones(3),
            )
        },
        Case {
            sources: TABLES,
            others: 3,
            ..case(
                "hot-foreign-key",
                "join: {with: b, store: s, foreign_key: \"'hot'\", value: right}",
                Many,
                Rows("3"),
            )
        },
        Case { sources: TABLES, ..case("tables", "join: {with: b, type: left, store: s, value: 1}", Many, Rows("1")) },
        Case {
            sources: &[("stream", ""), ("table", ", versioned: 2d")],
            ..case("waiting", "join: {with: b, type: left, grace: 8h, store: s, value: 1}", Many, Ones(1))
        },
        Case { sources: &[("table", ", versioned: 8h")], ..case("hot-versions", "map_values: value", Hot, Count) },
    ]
};

/// Writes the input, and gives the sources and the results that must come out.
fn load(cluster: &Cluster<'_>, case: &Case, size: u64) -> Result<(String, Tally)> {
    let names = &["a", "b"][..case.sources.len()];
    let topics = names.iter().map(|name| cluster.topic(name, 1)).collect::<Result<Vec<_>>>()?;
    let (mut writer, end) = (cluster.bench.broker.writer(topics.clone(), 1)?, now());
    let (start, hour) = (end - 24 * 3_600_000, 3_600_000);
    let mut send = |topic, key: &str, value: u64, timestamp| {
        writer.send(&Record { topic, key: key.as_bytes(), value: value.to_string().as_bytes(), timestamp })
    };
    let mut expected = if let Expected::Ones(_) = case.expected { Tally::stream() } else { Tally::table() };
    for number in 1..=size {
        let (key, at) =
            if case.keys == Keys::Hot { ("hot".into(), number as i64) } else { (format!("key-{number}"), 0) };
        send(0, &key, number, start + at)?;
        match case.expected {
            Expected::Ones(count) => (0..count).for_each(|_| expected.add(b"", b"1")),
            Expected::Rows(value) => expected.add(key.as_bytes(), value.as_bytes()),
            Expected::Count => expected.add(b"hot", number.to_string().as_bytes()),
        }
    }
    (1..=case.others).try_for_each(|number| send(1, "hot", number, start + 6 * hour + number as i64))?;
    // These close every window, and let all state expire.
    names.iter().enumerate().try_for_each(|(topic, name)| send(topic, &format!("last-{name}"), 1, end))?;
    writer.release()?;
    let source = |((name, topic), (kind, options))| format!("{name}: {{{kind}: {topic}{options}}}");
    Ok((Vec::from_iter(names.iter().zip(&topics).zip(case.sources.iter().copied()).map(source)).join(", "), expected))
}

/// The worker's CPU for each record, in microseconds, and its peak memory. For `count`, that covers a restore too.
fn measure(bench: &Bench, case: &Case, size: u64) -> Result<(f64, u64)> {
    let mut cluster = Cluster::start(bench, &FLAGS)?;
    let ((sources, expected), out) = (load(&cluster, case, size)?, cluster.topic("out", 1)?);
    let (mut reader, mut tally) = (bench.broker.reader_of(&out, 1)?, expected.emptied());
    let (worker, progress) = (cluster.worker.process.pid(), bench.broker.progress(&cluster.name, 1)?);
    let before = cpu_seconds(worker)?;
    cluster.submit("", &sources, case.steps, &out)?;
    let peak_of = |pid| {
        let peak = peak_rss_bytes(pid)?;
        ensure!(peak <= CAP, "{}: the worker has reached {} MiB, and its cap is {}", case.name, peak >> 20, CAP >> 20);
        Ok(peak)
    };
    let (mut cpu, mut idle_rounds, inputs) = (before, 0, [format!("{}-a", cluster.name)]);
    // Rows may still be expiring when all results have come out, so it waits until the worker is idle.
    while idle_rounds < 3 || !progress.has_consumed(&inputs)? {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let used = cpu_seconds(worker)? - cpu;
        (cpu, idle_rounds) = (cpu + used, if used < 0.01 { idle_rounds + 1 } else { 0 });
        peak_of(worker)?;
        ensure!(idle_rounds < 600, "{}: the worker has stopped:\n{}", case.name, cluster.worker.process.log_tail());
    }
    reader.read_to_end(|key, value| {
        if !key.starts_with(b"last") {
            tally.add(if let Expected::Ones(_) = case.expected { b"" } else { key }, value);
        }
        Ok(())
    })?;
    tally.check_against(&expected)?;
    let mut peak = peak_of(worker)?;
    if case.name == "count" {
        cluster.worker.process.signal(libc::SIGKILL)?;
        cluster.worker = Cluster::worker(bench, &cluster.coordinator, &FLAGS, &cluster.folder.path().join("next"))?;
        let last = format!("/api/v1/applications/{}/stores/s?key=key-{size}", cluster.name);
        wait_for_progress("the restore", 1, || {
            let page = get(cluster.coordinator.address, &last).and_then(|page| page.parse::<Value>().ok());
            peak = peak.max(peak_of(cluster.worker.process.pid())?);
            Ok(page.is_some_and(|page| page["rows"][0]["value"] == 1).into())
        })?;
    }
    cluster.stop().map(|()| ((cpu - before) * 1e6 / size as f64, peak))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    CASES.into_iter().map(|case| case.name)
}

pub fn run(bench: &Bench, is_wanted: impl Fn(&str) -> bool) -> Result<Value> {
    let (size, mut all) = (bench.scale.of(100_000).next_multiple_of(10_000) as u64, Vec::new());
    println!("Bursts with --memory 64MiB, of {size} records and of ten times as many");
    for case in CASES.iter().filter(|case| is_wanted(case.name)) {
        let [small, large] = [measure(bench, case, size)?, measure(bench, case, 10 * size)?];
        let (growth, peaks) = (large.0 / small.0, [small.1 >> 20, large.1 >> 20]);
        println!(
            "  {:<16} {:>5.1} and {:>5.1} µs for each record, {growth:.2} times; {peaks:?} MiB",
            case.name, small.0, large.0
        );
        all.push(json!({ "case": case.name, "cpu_micros": [small.0, large.0], "peak_rss_bytes": [small.1, large.1] }));
    }
    println!();
    Ok(all.into())
}
