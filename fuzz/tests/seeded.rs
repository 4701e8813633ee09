//! A short run of each reader, which is the same every time.

use std::process::Command;

fn fuzz(reader: &str, inputs: u32) {
    let findings = tempfile::tempdir().unwrap().keep();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rillway-fuzz"));
    command.args([reader, "--seed", "1", "--inputs", &inputs.to_string(), "--findings"]).arg(&findings);
    let output = command.output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{report}{errors}the inputs are in {}", findings.display());
    std::fs::remove_dir(findings).unwrap();

    // A generator that has gone stale would only ever reach the first check.
    let accepted: u32 = report.split(" accepted").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!((inputs / 10..inputs * 19 / 20).contains(&accepted), "{report}");
}

#[test]
fn values() {
    fuzz("values", 3000);
}

#[test]
fn expressions() {
    fuzz("expressions", 2000);
}

#[test]
fn topologies() {
    fuzz("topologies", 500);
}

#[test]
fn frames() {
    fuzz("frames", 3000);
}

#[test]
fn changelogs() {
    fuzz("changelogs", 500);
}
