//! The figures of all queries, for the terminal and for the results file.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Map, Value, json};

use super::queries::COMMIT_INTERVAL;
use crate::bench::Bench;
use crate::engines::flink;
use crate::report::{Runs, geometric_mean, quantile};

/// A query's name, Rillway's runs, and Flink's unless it was left out.
type Outcome = (&'static str, Vec<Runs>);
type Rate = fn(&Runs) -> f64;

fn own_rate(runs: &Runs) -> f64 {
    runs.medians().records_per_cpu_second
}

/// Rillway repartitions and keeps its changelogs through the broker, which Flink does not.
fn rate_with_broker(runs: &Runs) -> f64 {
    quantile(runs.each.iter().map(|run| run.records as f64 / (run.cpu_seconds + run.broker_cpu_seconds)), 0.5)
}

fn ratio(runs: &[Runs], rate: Rate) -> Option<f64> {
    Some(rate(&runs[0]) / rate(runs.get(1)?))
}

fn mean(results: &[Outcome], rate: Rate) -> Option<f64> {
    let ratios: Vec<_> = results.iter().filter_map(|(_, runs)| ratio(runs, rate)).collect();
    geometric_mean(ratios.into_iter())
}

pub fn text(results: &[Outcome]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["nexmark", "records", "rillway /CPU-s", "flink /CPU-s", "ratio", "with the broker's CPU"]);
    let shown = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
    for (name, runs) in results {
        let rates = runs.iter().map(|runs| format!("{:.0}", own_rate(runs)));
        let ratios = [own_rate, rate_with_broker].map(|rate| shown(ratio(runs, rate)));
        table.add_row([name.to_string(), runs[0].each[0].records.to_string()].into_iter().chain(rates).chain(ratios));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let means = mean(results, own_rate).zip(mean(results, rate_with_broker)).map(|(own, with_broker)| {
        format!(
            "\nRecords per CPU-second: {own:.2} times Flink's, as a geometric mean; {with_broker:.2} with the broker\n"
        )
    });
    format!("{}\n{}", table.trim_fmt(), means.unwrap_or_default())
}

pub fn figures(bench: &Bench, results: &[Outcome]) -> Value {
    let query = |(name, runs): &Outcome| {
        let mut entry = json!({ "name": name, "ratio_per_cpu_second": ratio(runs, own_rate) });
        for runs in runs {
            entry[runs.engine] = json!(runs.medians());
            entry[runs.engine]["runs"] = json!(runs.singly());
        }
        entry
    };
    json!({
        "queries": results.iter().map(query).collect::<Vec<_>>(),
        "ratio_per_cpu_second": mean(results, own_rate),
        "ratio_with_broker": mean(results, rate_with_broker),
        "settings": {
            "scale": bench.scale.0,
            "threads": bench.threads,
            "commit_interval_ms": COMMIT_INTERVAL.as_millis(),
            "flink": flink::TUNING.iter().map(|(name, value)| (name.to_string(), json!(value))).collect::<Map<_, _>>(),
            "jvm": flink::JVM,
        },
    })
}
