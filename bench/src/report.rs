use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Map, Value, json};

use crate::broker::{COMPRESSION, PARTITIONS};
use crate::trial::Measurement;

const VERSION: u32 = 1;

/// One workload's runs, by engine. The first engine is compared with the others.
pub struct Comparison {
    pub workload: &'static str,
    pub runs: Vec<(&'static str, Vec<Measurement>)>,
}

/// Each figure's median over an engine's runs.
struct Medians {
    per_second: f64,
    per_cpu_second: f64,
    peak_rss_bytes: f64,
    cpu_seconds: f64,
    other_cpu_seconds: Vec<(&'static str, f64)>,
}

impl Medians {
    fn of(runs: &[Measurement]) -> Self {
        let median = |figure: &dyn Fn(&Measurement) -> f64| {
            let mut figures: Vec<_> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        let others = runs[0].other_cpu_seconds.iter().enumerate();
        Self {
            per_second: median(&Measurement::records_per_second),
            per_cpu_second: median(&Measurement::records_per_cpu_second),
            peak_rss_bytes: median(&|run| run.peak_rss_bytes as f64),
            cpu_seconds: median(&|run| run.cpu_seconds),
            other_cpu_seconds: others
                .map(|(index, (role, _))| (*role, median(&|run| run.other_cpu_seconds[index].1)))
                .collect(),
        }
    }

    fn to_json(&self) -> Value {
        let others = self.other_cpu_seconds.iter().map(|(role, seconds)| (role.to_string(), json!(seconds)));
        json!({
            "records_per_second": self.per_second.round(),
            "records_per_cpu_second": self.per_cpu_second.round(),
            "peak_rss_bytes": self.peak_rss_bytes as u64,
            "cpu_seconds": self.cpu_seconds,
            "other_cpu_seconds": others.collect::<Map<_, _>>(),
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let medians: Vec<_> = self.runs.iter().map(|(engine, runs)| (engine, Medians::of(runs))).collect();
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header([self.workload, "records/s", "records/CPU-s", "peak MiB", "CPU-s", "other CPU-s"]);
        for (engine, its) in &medians {
            let others = its.other_cpu_seconds.iter().map(|(role, seconds)| format!("{role} {seconds:.2}"));
            table.add_row([
                engine.to_string(),
                format!("{:.0}", its.per_second),
                format!("{:.0}", its.per_cpu_second),
                format!("{:.0}", its.peak_rss_bytes / f64::from(1 << 20)),
                format!("{:.2}", its.cpu_seconds),
                others.collect::<Vec<_>>().join(", "),
            ]);
        }
        let (first, ours) = &medians[0];
        for (peer, theirs) in &medians[1..] {
            table.add_row([
                format!("{first} / {peer}"),
                format!("{:.2}", ours.per_second / theirs.per_second),
                format!("{:.2}", ours.per_cpu_second / theirs.per_cpu_second),
                format!("{:.2}", ours.peak_rss_bytes / theirs.peak_rss_bytes),
            ]);
        }
        table.column_iter_mut().skip(1).take(4).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        f.write_str(&table.trim_fmt())
    }
}

pub fn write(path: &Path, comparisons: &[Comparison], records: u64, threads: u32) -> Result<()> {
    let (mut workloads, mut all_runs) = (Vec::new(), Vec::new());
    for Comparison { workload, runs } in comparisons {
        let mut entry = json!({ "name": workload });
        for (engine, runs) in runs {
            entry[engine] = Medians::of(runs).to_json();
            let each: Vec<_> = runs.chunks(1).map(|run| Medians::of(run).to_json()).collect();
            all_runs.push(json!({ "workload": workload, "engine": engine, "runs": each }));
        }
        workloads.push(entry);
    }
    let settings =
        json!({ "records": records, "threads": threads, "partitions": PARTITIONS, "compression": COMPRESSION });
    save(path, [("workloads", json!(workloads)), ("settings", settings), ("runs", json!(all_runs))])
}

/// Replaces these top-level keys, and keeps those that another part of the benchmark wrote.
pub fn save(path: &Path, entries: impl IntoIterator<Item = (&'static str, Value)>) -> Result<()> {
    let earlier = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let mut results = earlier.filter(|earlier| earlier["version"] == VERSION).unwrap_or(json!({ "version": VERSION }));
    entries.into_iter().for_each(|(key, value)| results[key] = value);
    fs::create_dir_all(path.parent().unwrap_or(Path::new("")))
        .and_then(|()| fs::write(path, format!("{results:#}\n")))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_part_keeps_the_results_of_another() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out/results.json");
        save(&path, [("workloads", json!(1)), ("failover", json!(2))]).unwrap();
        save(&path, [("failover", json!(3))]).unwrap();
        let saved: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        assert_eq!(saved, json!({ "version": 1, "workloads": 1, "failover": 3 }));
    }
}
