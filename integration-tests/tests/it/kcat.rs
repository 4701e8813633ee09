//! What the real `kcat -J` writes is read as record lines.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, brokers};

const COPY: &str = "
application: copy
on_error: skip
sources: {in: {stream: $in}}
pipelines: {p: {from: in, steps: [map_values: 'value.city'], to: out}}
";

#[test]
fn a_dump_gives_the_topics_very_bytes() {
    let cluster = Cluster::on_kafka(0);
    cluster.create(&[("$in", 1), ("$again", 1)]);
    let records = [
        json!({"key": "ada", "value": {"city": "Zürich\r\n"}, "timestamp": 1000, "headers": {"a": "1", "none": null}}),
        json!({"key": "ada", "value": null, "timestamp": 2000}),
        // Not UTF-8, which kcat writes as it is.
        json!({"key": {"base64": "AAAAyA=="}, "value": {"base64": "AAHD/4B/Ilw="}, "timestamp": 3000}),
        json!({"key": null, "value": {"base64": ""}, "timestamp": 4000, "headers": {"bytes": {"base64": "/wA="}}}),
    ];
    cluster.produce("$in", records);
    let dump = |topic| {
        let arguments = ["-C", "-J", "-e", "-q", "-b", &brokers(), "-t", &cluster.name(topic)];
        let output = Command::new("kcat").args(arguments).output().expect("kcat is installed; see scripts/setup");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    cluster.sandbox.write("dump.jsonl", dump("$in"));

    cluster.run("produce $again dump.jsonl --records").ok();
    let without_topic = |topic| dump(topic).escape_ascii().to_string().replace(&cluster.name(topic), "");
    assert_eq!(without_topic("$again"), without_topic("$in"));
    assert_eq!(cluster.consume("$again").len(), 4);

    cluster.sandbox.write("t.yaml", cluster.name(COPY));
    let run = cluster.sandbox.run("run t.yaml --records dump.jsonl").ok();
    let first = &run.records()[0];
    assert_eq!(json!([first["key"], first["value"], first["timestamp"]]), json!(["ada", "Zürich\r\n", 1000]));
    assert!(run.stderr.contains("skipped 2"), "{}", run.stderr);

    let decoded = r#"{"topic":"t","partition":0,"offset":0,"key":null,"payload":{"n":{"int":1}},"value_schema_id":7}"#;
    cluster.sandbox.start("run t.yaml --records -").typing(decoded).finish().refused(&["line 1", "without -s"]);
}
