//! Compiles the twins, and runs them on the real Kafka Streams.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rillway_record::Header;
use serde_json::{Value, json};

use super::case::{self, Message};

pub struct Job<'a> {
    pub topology: &'a str,
    /// Without the rules for our deliberate differences.
    pub stock: bool,
    /// Or else on stores in memory, which are many times quicker.
    pub rocksdb: bool,
    pub input: &'a [Message],
}

static CLASS_PATH: LazyLock<String> = LazyLock::new(|| {
    let jars = run(Command::new(case::folder().join("../../scripts/kafka")).arg("classpath"));
    format!("{}:{}", compile(jars.trim()).display(), jars.trim())
});

/// Each job's output, from one JVM.
pub fn outputs(jobs: &[Job<'_>]) -> Vec<Vec<Message>> {
    // The test driver syncs its stores after every record, which costs nothing in memory.
    let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let (asked, answered) = (scratch.path().join("jobs.json"), scratch.path().join("outputs.json"));
    let job = |Job { topology, stock, rocksdb, input }: &Job<'_>| {
        let input: Vec<_> = input.iter().map(write).collect();
        json!({"topology": topology, "stock": stock, "rocksdb": rocksdb, "input": input}).to_string()
    };
    fs::write(&asked, format!("[{}]", jobs.iter().map(job).collect::<Vec<_>>().join(","))).unwrap();
    let quick_and_quiet = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=OFF"];
    let mut java = Command::new("java");
    run(java.args(quick_and_quiet).args(["-cp", &CLASS_PATH, "oracle.Oracle"]).args([
        &asked,
        &answered,
        scratch.path(),
    ]));
    let output = |line: &str| serde_json::from_str::<Vec<Value>>(line).unwrap().iter().map(read).collect();
    let outputs: Vec<_> = fs::read_to_string(answered).unwrap().lines().map(output).collect();
    assert_eq!(outputs.len(), jobs.len());
    outputs
}

/// Gives the folder of the classes, which is named after the sources and so never stale.
fn compile(jars: &str) -> PathBuf {
    let (sources, mut hasher) = (case::files("java"), DefaultHasher::new());
    (jars, sources.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>()).hash(&mut hasher);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let classes = cache.join(format!("oracle-{:x}", hasher.finish()));
    if !classes.exists() {
        let fresh = tempfile::tempdir_in(cache).unwrap();
        let options = ["-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d"];
        run(Command::new("javac").args(options).arg(fresh.path()).args(sources));
        // Another run may have got there first.
        let renamed = fs::rename(fresh.path(), &classes);
        assert!(classes.exists(), "{renamed:?}");
    }
    classes
}

fn run(command: &mut Command) -> String {
    let program = command.get_program().display().to_string();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}; see scripts/setup"));
    assert!(output.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn write(message: &Message) -> Value {
    let Message { step, topic, key, value, timestamp, headers } = message;
    let bytes = |bytes: &Option<Vec<u8>>| bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes));
    let headers: Vec<_> =
        headers.iter().map(|Header { name, value }| json!({"name": name, "value": bytes(value)})).collect();
    json!({"step": step, "topic": topic, "key": bytes(key), "value": bytes(value), "timestamp": timestamp, "headers": headers})
}

fn read(message: &Value) -> Message {
    let bytes = |bytes: &Value| bytes.as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
    let header =
        |header: &Value| Header { name: header["name"].as_str().unwrap().into(), value: bytes(&header["value"]) };
    Message {
        step: message["step"].as_u64().unwrap() as usize,
        topic: message["topic"].as_str().unwrap().into(),
        key: bytes(&message["key"]),
        value: bytes(&message["value"]),
        timestamp: message["timestamp"].as_i64().unwrap(),
        headers: message["headers"].as_array().unwrap().iter().map(header).collect(),
    }
}
