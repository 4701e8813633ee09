//! A short run of each reader, which is the same every time.

use std::process::Command;

fn fuzz(reader: &str, inputs: u32) {
    let folder = tempfile::tempdir().unwrap().keep();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rillway-fuzz"));
    command.args([format!("--reader={reader}"), format!("--folder={}", folder.display()), format!("-runs={inputs}")]);
    // What the program compares depends on the order of hash maps, so libFuzzer may not learn from that.
    let output = command.args(["-seed=1", "-mutate_depth=3", "-use_cmp=0", "-reload=0"]).output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{report}{errors}the input is in {}", folder.display());
    std::fs::remove_dir_all(folder).unwrap();

    // A generator that has gone stale would only ever reach the first check.
    let accepted: u32 = report.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!((inputs / 10..inputs * 19 / 20).contains(&accepted), "{report}");
}

#[test]
fn values() {
    fuzz("values", 10_000);
}

#[test]
fn schemas() {
    fuzz("schemas", 3000);
}

#[test]
fn expressions() {
    fuzz("expressions", 3000);
}

#[test]
fn topologies() {
    fuzz("topologies", 1500);
}

#[test]
fn scripts() {
    fuzz("scripts", 1000);
}

#[test]
fn plans() {
    fuzz("plans", 1500);
}

#[test]
fn frames() {
    fuzz("frames", 4000);
}

#[test]
fn changelogs() {
    fuzz("changelogs", 1200);
}
