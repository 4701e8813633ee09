//! Medians, tables and the results file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::{Value, json};

use crate::trial::Measurement;

const VERSION: u32 = 1;
pub const MIB: f64 = (1 << 20) as f64;

/// One engine's runs of one workload.
pub struct Runs {
    pub engine: &'static str,
    pub each: Vec<Measurement>,
}

#[derive(Serialize)]
pub struct Medians {
    pub records_per_second: f64,
    pub records_per_cpu_second: f64,
    pub peak_rss_bytes: u64,
    pub cpu_seconds: f64,
    pub broker_cpu_seconds: f64,
}

/// The figure that this share of `figures` does not exceed.
pub fn quantile(figures: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut figures: Vec<_> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures.get((figures.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = ratios.len();
    (count > 0).then(|| (ratios.map(f64::ln).sum::<f64>() / count as f64).exp())
}

impl Medians {
    fn of(runs: &[Measurement]) -> Self {
        let median = |figure: fn(&Measurement) -> f64| quantile(runs.iter().map(figure), 0.5);
        Self {
            records_per_second: median(Measurement::records_per_second).round(),
            records_per_cpu_second: median(Measurement::records_per_cpu_second).round(),
            peak_rss_bytes: median(|run| run.peak_rss_bytes as f64) as u64,
            cpu_seconds: median(|run| run.cpu_seconds),
            broker_cpu_seconds: median(|run| run.broker_cpu_seconds),
        }
    }
}

impl Runs {
    pub fn medians(&self) -> Medians {
        Medians::of(&self.each)
    }

    pub fn singly(&self) -> Vec<Medians> {
        self.each.chunks(1).map(Medians::of).collect()
    }
}

/// The first is compared with the others.
pub fn table(title: &str, runs: &[Runs]) -> String {
    let medians: Vec<_> = runs.iter().map(|runs| (runs.engine, runs.medians())).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header([title, "records/s", "records/CPU-s", "peak MiB", "CPU-s", "broker's CPU-s"]);
    for (engine, its) in &medians {
        table.add_row([
            engine.to_string(),
            format!("{:.0}", its.records_per_second),
            format!("{:.0}", its.records_per_cpu_second),
            format!("{:.0}", its.peak_rss_bytes as f64 / MIB),
            format!("{:.2}", its.cpu_seconds),
            format!("{:.2}", its.broker_cpu_seconds),
        ]);
    }
    let (first, ours) = &medians[0];
    for (peer, theirs) in &medians[1..] {
        table.add_row([
            format!("{first} / {peer}"),
            format!("{:.2}", ours.records_per_second / theirs.records_per_second),
            format!("{:.2}", ours.records_per_cpu_second / theirs.records_per_cpu_second),
            format!("{:.2}", ours.peak_rss_bytes as f64 / theirs.peak_rss_bytes as f64),
        ]);
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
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
