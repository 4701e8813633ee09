//! Asks DuckDB. The tests of topologies share this file.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// Evaluates each expression with its `value`, and gives the result as JSON, or as `error: MESSAGE`.
pub fn in_duckdb(cases: &[(String, String)]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut python = Command::new(root.join("scripts/registry"));
    python.arg("python").arg(root.join("integration-tests/python/duckdb_oracle.py"));
    let mut python = python.env("PYTHONUTF8", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines: String = cases.iter().map(|(value, text)| format!("{}\t{text}\n", value.replace('"', "'"))).collect();
    python.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}
