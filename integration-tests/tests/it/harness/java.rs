//! Runs Java programs, and reads topics with Java's own clients and serdes.

use std::process::Command;

use serde_json::Value;

use super::{Cluster, Sandbox, brokers, repository};

pub struct JavaRecord {
    /// As a record line, without a timestamp.
    pub line: Value,
    pub partition: u64,
    /// Where Java's producer put the same key, without its window, in a topic as wide.
    pub java_partition: u64,
}

/// The command for a program in `integration-tests/java`, with Kafka's clients.
pub fn java(sandbox: &Sandbox, program: &str) -> Command {
    let mut script = Command::new(repository("scripts/kafka"));
    script.arg("classpath");
    let classpath = sandbox.spawn("kafka classpath", script).finish().ok().stdout;
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", classpath.trim()]);
    java.arg(repository(&format!("integration-tests/java/{program}.java")));
    java
}

/// Each topic is `NAME`, `NAME:session`, or `NAME:SIZE` for time windows. All have as many
/// partitions as the topic `scratch`, to which Java's producer writes their keys.
pub fn read_with_java(cluster: &Cluster, scratch: &str, topics: &[&str]) -> Vec<JavaRecord> {
    let mut java = java(&cluster.sandbox, "ReadTopics");
    java.arg(brokers()).arg(cluster.name(scratch));
    java.args(topics.iter().map(|topic| cluster.name(topic)));
    let record = |line: Value| JavaRecord {
        partition: line["partition"].as_u64().unwrap(),
        java_partition: line["java_partition"].as_u64().unwrap(),
        line,
    };
    cluster.sandbox.spawn("java ReadTopics", java).finish().records().into_iter().map(record).collect()
}
