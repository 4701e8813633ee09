//! The data folder that each release wrote goes on as if it had never stopped.

mod fractions;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use rillway_record::time;
use rillway_state::{Changes, Checkpoint, Database, DiskBudget};
use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, eventually, last_values, repository};

/// The events that a release's folder has seen, and those that follow.
const BEFORE: Range<i64> = 0..40;
const AFTER: Range<i64> = 40..80;
const BAD_EVENT: i64 = 30;
/// Two repartitions lie before it, so only its last values are certain.
const UNORDERED: &str = "referred";

fn topology() -> String {
    fs::read_to_string(repository("fixtures/folders/stored.yaml")).unwrap()
}

fn names() -> impl Iterator<Item = Value> {
    ["a", "b", "é"].map(|key| json!({"topic": "names", "key": key, "value": key.repeat(3), "timestamp": 1})).into_iter()
}

fn events(ids: Range<i64>) -> impl Iterator<Item = Value> {
    const KEYS: [&str; 5] = ["a", "b", "c", "é", "a"];
    ids.map(|id| {
        let digits = if id == BAD_EVENT { "none".into() } else { id.to_string() };
        let (key, other) = (KEYS[(id * id / 3 % 5) as usize], KEYS[(id / 2 % 5) as usize]);
        let value = json!({"id": id, "n": id * 7 % 10, "ref": other, "digits": digits});
        json!({"topic": "events", "key": key, "value": value, "timestamp": 1000 + id * 5 - id % 3 * 4})
    })
}

fn tar(arguments: &[&str], archive: &Path, sandbox: &Sandbox) {
    let mut command = Command::new("tar");
    assert!(command.arg("-f").arg(archive).args(arguments).current_dir(sandbox.path("")).status().unwrap().success());
}

fn await_failure(cluster: &Cluster) {
    cluster.await_status("stored", "one task has failed, and the others have caught up", |status| {
        let tasks = status["tasks"].as_array().unwrap();
        let (failed, others): (Vec<_>, Vec<_>) = tasks.iter().partition(|task| task["state"] == "failed");
        failed.len() == 1 && others.iter().all(|task| task["state"] == "running" && task["figures"]["lag"] == 0)
    });
}

fn write_folder(archive: &Path) {
    let mut cluster = Cluster::dev("");
    let outputs = topology().lines().filter_map(|line| line.strip_prefix("    to: ")).collect::<Vec<_>>().join(" ");
    for topic in outputs.split(' ').chain(["events", "names"]) {
        cluster.run(&format!("topics create {topic} --retention forever")).ok();
    }
    cluster.produce("names", names());
    cluster.produce("events", events(BEFORE));
    cluster.try_submit(&topology(), "--no-wait").ok();
    await_failure(&cluster);
    cluster.stop_coordinator(libc::SIGTERM).ok();
    pack(archive, &cluster.sandbox);
}

fn pack(archive: &Path, sandbox: &Sandbox) {
    tar(&["-cz", "--exclude=LOG*", "--owner=0", "--group=0", "--numeric-owner", "coordinator"], archive, sandbox);
}

fn archives() -> Vec<PathBuf> {
    let folder = repository("fixtures/folders");
    let current = folder.join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    if !current.exists() {
        write_folder(&current);
        panic!("{} was missing, and is now written", current.display());
    }
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "gz")).collect()
}

fn unpacked(archive: &Path) -> Sandbox {
    let sandbox = Sandbox::new();
    tar(&["-xz"], archive, &sandbox);
    sandbox
}

/// A store that is over a day old would be rebuilt, and so never be read.
fn make_stores_recent(folder: &Path) {
    if !folder.join("CURRENT").exists() {
        return folder.read_dir().into_iter().flatten().for_each(|entry| make_stores_recent(&entry.unwrap().path()));
    }
    let database = Database::open(folder, &DiskBudget::new(1 << 20)).unwrap();
    for (store, partition) in database.backends().unwrap() {
        let backend = database.backend(&store, partition);
        let checkpoint = Checkpoint { fresh_at: time::now(), ..backend.checkpoint().unwrap().unwrap() };
        backend.write(&Changes::default(), &checkpoint).unwrap();
    }
    database.flush().unwrap();
}

/// Gives how many changelog records it restored.
fn resume(sandbox: Sandbox) -> u64 {
    let lines: String = names().chain(events(BEFORE.start..AFTER.end)).map(|line| format!("{line}\n")).collect();
    sandbox.write("all.jsonl", lines);
    sandbox.write("whole.yaml", topology() + "on_error: skip\n");
    let whole = sandbox.run("run whole.yaml --records all.jsonl").records();

    let cluster = Cluster::dev_in(sandbox);
    await_failure(&cluster);
    let status = cluster.run("status stored --json").json();
    cluster.run("skip stored").ok();
    cluster.produce("events", events(AFTER));
    for topic in topology().lines().filter_map(|line| line.strip_prefix("    to: ")) {
        let expected: Vec<_> = whole.iter().filter(|record| record["topic"] == topic).cloned().collect();
        assert!(!expected.is_empty(), "nothing reaches {topic}");
        if topic == UNORDERED {
            cluster.await_table(topic, &last_values(&expected));
            continue;
        }
        let gist = |records: &[Value]| -> Vec<_> {
            let bounds = |record: &Value| record["window"]["start"].clone();
            records
                .iter()
                .map(|it| [it["key"].clone(), bounds(it), it["value"].clone(), it["timestamp"].clone()])
                .collect()
        };
        let found = eventually("all output is there", || cluster.consume(topic), |found| found.len() >= expected.len());
        assert_eq!(gist(&found), gist(&expected), "in {topic}");
    }
    status["tasks"].as_array().unwrap().iter().map(|task| task["figures"]["restored"].as_u64().unwrap_or(0)).sum()
}

#[test]
fn a_released_folder_goes_on_from_its_stores_or_from_its_changelogs() {
    for archive in archives() {
        let (with_stores, without) = (unpacked(&archive), unpacked(&archive));
        make_stores_recent(&with_stores.path("coordinator/worker-1"));
        fs::remove_dir_all(without.path("coordinator/worker-1")).unwrap();
        // Only the store that is kept in memory has to be restored.
        let (few, all) = (resume(with_stores), resume(without));
        assert!(few * 4 < all, "{few} records were restored with the stores, and {all} without");
    }
}

#[test]
fn a_later_releases_folder_is_refused_and_left_untouched() {
    let archive = repository("fixtures/folders/0.1.0.tar.gz");
    for (file, refusal) in [("rillway.lock", "another version of Rillway"), ("log/FORMAT", "rillway embedded log 9")] {
        let sandbox = unpacked(&archive);
        let path = sandbox.path("coordinator").join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace('1', "9")).unwrap();
        let contents = || {
            tar(&["-c", "--sort=name", "--mtime=@0", "coordinator"], &sandbox.path("contents.tar"), &sandbox);
            fs::read(sandbox.path("contents.tar")).unwrap()
        };
        let before = contents();
        sandbox.run("dev --data-dir coordinator --listen 127.0.0.1:0").refused(&[refusal]);
        assert!(contents() == before, "the folder with a later {file} was changed");
    }
}
