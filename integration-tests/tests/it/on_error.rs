//! A poison pill between two good records, under each form of `on_error`.

use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, eventually};

/// A line that is not JSON, and one whose expression fails.
const LINES: &str = "{\"n\":1}\n{garbage\n{\"n\":0}\n{\"n\":4}\n";

fn topology(on_error: &str) -> String {
    format!(
        "
application: $divide
guarantee: exactly_once
on_error: {on_error}
sources:
  numbers: {{stream: $numbers}}
pipelines:
  divided:
    from: numbers
    steps:
      - map_values: 2 / value.n
    to: $divided
"
    )
}

fn values<'a>(records: impl IntoIterator<Item = &'a Value>) -> Value {
    records.into_iter().map(|record| record["value"].clone()).collect()
}

fn run(on_error: &str) -> crate::harness::Finished {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", topology(on_error).replace('$', ""));
    sandbox.write("numbers.jsonl", LINES);
    sandbox.run("run t.yaml --input numbers=numbers.jsonl")
}

#[track_caller]
fn assert_dead_letters(letters: &[Value], topic: &str) {
    assert_eq!(values(letters), json!(["{garbage", "{\"n\":0}"]));
    for (letter, (offset, cause)) in letters.iter().zip([("1", "JSON"), ("2", "division by zero")]) {
        let header = |end: &str| {
            let found = letter["headers"].as_object().unwrap().iter().find(|(name, _)| name.ends_with(end));
            found.and_then(|(_, value)| value.as_str()).unwrap_or_else(|| panic!("{letter} has no {end}"))
        };
        assert_eq!([header("topic"), header("partition"), header("offset")], [topic, "0", offset]);
        assert!(header("cause").contains(cause), "{letter}");
    }
}

#[test]
fn run_fails_at_the_record() {
    let run = run("fail");
    let error = run.stderr.lines().last().unwrap_or_default();
    assert!(["error: ", "`numbers`", "offset 1", "JSON"].iter().all(|part| error.contains(part)), "{}", run.stderr);
    assert_eq!(run.status.code(), Some(1));
}

#[test]
fn run_counts_what_it_skips() {
    let run = run("skip");
    assert_eq!(values(&run.records()), json!([2.0, 0.5]));
    assert!(run.stderr.contains("skipped 2 records"), "{}", run.stderr);
}

#[test]
fn run_prints_dead_letters() {
    let run = run("{dead_letter: dead}");
    let (dead, good): (Vec<_>, Vec<_>) = run.records().into_iter().partition(|record| record["topic"] == "dead");
    assert_eq!(values(&good), json!([2.0, 0.5]));
    assert_dead_letters(&dead, "numbers");
    assert!(run.stderr.contains("dead-lettered 2 records"), "{}", run.stderr);
}

#[test]
fn on_kafka_each_form_does_its_part_and_a_failure_stops_no_other_application() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$numbers", 1)]);
    for (name, on_error) in [("fail", "fail"), ("skip", "skip"), ("letter", "{dead_letter: $dead}")] {
        cluster.submit(&topology(on_error).replace("$divide", &format!("${name}")));
    }
    cluster.sandbox.write("numbers.jsonl", LINES);
    cluster.run("produce $numbers numbers.jsonl").ok();

    let status = cluster.await_status("$fail", "the task has failed", |status| status["summary"]["state"] == "failed");
    let trouble = status["tasks"][0]["trouble"].as_str().unwrap();
    assert!(trouble.contains(&cluster.name("$numbers")) && trouble.contains("offset 1"), "{trouble}");
    assert!(cluster.run("status $fail").ok().stdout.contains(trouble));

    cluster.produce("$numbers", [json!({"value": {"n": 8}})]);
    for topic in ["$skipd", "$letterd"] {
        eventually(
            "the good records are out",
            || values(&cluster.consume(topic)),
            |found| *found == json!([2.0, 0.5, 0.25]),
        );
    }
    assert_dead_letters(&cluster.consume("$dead --value-format string"), &cluster.name("$numbers"));
    cluster.await_status("$skip", "the skipped are counted", |status| status["tasks"][0]["figures"]["skipped"] == 2);
    assert_eq!(values(&cluster.consume("$faild")), json!([2.0]), "what precedes the pill is committed, and no more");
}
