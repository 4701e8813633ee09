//! How long it takes to work off, or to refuse, a record or a file that is as costly as it can be.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::bench::Bench;

fn topology(steps: &str) -> String {
    format!(
        "application: a\non_error: skip\nsources: {{a: {{stream: in}}}}\npipelines: {{p: {{from: a, steps: [{steps}], to: out}}}}"
    )
}

pub fn run(bench: &Bench) -> Result<Value> {
    let texts = json!({"a": "a".repeat(400_000), "b": "b".repeat(400_000) + "a"});
    let patterns = (0..300).map(|number| format!(r#"{{filter: "regexp_matches(value, '\\pL{{60}}{number}')"}}"#));
    let patterns = Vec::from_iter(patterns).join(", ");
    let cases = [
        (
            "two flat_maps",
            "flat_map_values: range(value), flat_map_values: range(100000), filter: value < 0",
            json!(100_000),
        ),
        (
            "nested lambda",
            r#"map_values: "list_transform(range(value), lambda x: list_sum(range(value)))""#,
            json!(1_000_000),
        ),
        ("all matches", r#"map_values: "regexp_extract_all(value, '.*[^A-Z]|[A-Z]')""#, json!("A".repeat(200_000))),
        ("trim", r#"map_values: "trim(value.a, value.b)""#, texts),
        ("300 patterns", &patterns, json!("")),
    ];
    let (folder, mut all) = (tempfile::tempdir()?, Map::new());
    println!("Seconds for one costly record, or file");
    for (name, steps, value) in cases {
        fs::write(folder.path().join("t.yaml"), topology(steps))?;
        fs::write(folder.path().join("in.jsonl"), json!({"topic": "in", "key": "k", "value": value}).to_string())?;
        let (mut command, began) = (bench.product.command(), Instant::now());
        let output = command.args(["run", "t.yaml", "--records", "in.jsonl"]).current_dir(&folder).output()?;
        let (seconds, message) = (began.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success() || message.contains("when compiled"), "{name}: {message}");
        println!("  {name:<16} {seconds:.2}");
        all.insert(name.into(), seconds.into());
    }
    println!();
    Ok(all.into())
}
