//! Avro and Protobuf beside JSON, on one workload.

use anyhow::Result;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::engines::Engine;
use crate::report;
use crate::workloads::{filter_project, filter_project_avro, filter_project_protobuf};

pub fn run(bench: &Bench) -> Result<Value> {
    let workloads = [filter_project, filter_project_avro, filter_project_protobuf].map(|make| make(bench.scale));
    let mut sides = workloads.each_ref().map(|workload| (workload, Box::new(bench.rillway()) as Box<dyn Engine>));
    let mut all = bench.alternate(&mut sides)?;
    all.iter_mut().zip(["json", "avro", "protobuf"]).for_each(|(runs, format)| runs.engine = format);
    println!("{}\n", report::table("filter-project by format", &all));
    Ok(Value::Object(all.iter().map(|runs| (runs.engine.into(), json!(runs.medians()))).collect()))
}
