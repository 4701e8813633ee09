//! The `match` step beside Flink's streaming MATCH_RECOGNIZE, on the same random input.

mod patterns;

use std::process::Command;

use serde_json::{Value, json};

use self::patterns::ALL;
use crate::harness::{Sandbox, repository};

const CARDS: u64 = 8;
const EVENTS_PER_CARD: usize = 300;
const GRACE_MS: u64 = 50;

struct Event {
    card: u64,
    amount: u64,
    millis: u64,
}

/// In order of arrival. A card's times all differ, as SQL leaves the order of equal ones open. They
/// are multiples of 10 ms, so that many runs of events last exactly as long as a pattern may.
fn events(seed: u64) -> Vec<Event> {
    let (mut random, mut events) = (fastrand::Rng::with_seed(seed), Vec::new());
    for card in 0..CARDS {
        let mut millis = 1_700_000_000_000;
        for _ in 0..EVENTS_PER_CARD {
            millis += [10, 10, 10, 20, 30][random.usize(..5)];
            events.push(Event { card, amount: random.u64(..10), millis });
        }
    }
    events.sort_by_cached_key(|event| event.millis + random.u64(..GRACE_MS));
    events
}

fn flink_matches(sandbox: &Sandbox, events: &[Event]) -> Vec<String> {
    let line = |(id, Event { card, amount, millis }): (usize, &Event)| format!("{id},{card},{amount},{millis}\n");
    sandbox.write("events.csv", events.iter().enumerate().map(line).collect::<String>());
    let queries: Vec<_> = ALL.iter().enumerate().map(|(number, pattern)| pattern.query(number)).collect();
    sandbox.write("matches.sql", queries.join("\nUNION ALL\n"));

    let run = |title, command| sandbox.spawn(title, command).finish().ok().stdout;
    let [mut script, mut javac, mut java] =
        [repository("scripts/flink"), "javac".into(), "java".into()].map(Command::new);
    script.arg("classpath");
    let class_path = format!(".:{}", run("flink classpath", script).trim());
    javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &class_path, "-d", "."]);
    javac.arg(repository("integration-tests/java/FlinkMatches.java"));
    run("javac", javac);
    java.args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=OFF"]);
    java.arg(format!("-Djava.io.tmpdir={}", sandbox.path("tmp").display()));
    java.args(["-cp", &class_path, "FlinkMatches", "matches.sql", "events.csv", &GRACE_MS.to_string()]);
    run("java FlinkMatches", java).lines().map(String::from).collect()
}

fn rillway_matches(sandbox: &Sandbox, events: &[Event], partitions: u32) -> Vec<String> {
    let line = |(id, Event { card, amount, millis }): (usize, &Event)| {
        format!("{}\n", json!({"id": id, "card": card, "amount": amount, "millis": millis}))
    };
    sandbox.write("events.jsonl", events.iter().enumerate().map(line).collect::<String>());
    let mut topology =
        json!({"application": "matches", "sources": {"events": {"stream": "events", "timestamp": "value.millis"}}});
    for (number, pattern) in ALL.iter().enumerate() {
        let steps = json!([{"group_by": "value.card"}, pattern.step(number, GRACE_MS)]);
        topology["pipelines"][format!("pattern-{number}")] = json!({"from": "events", "steps": steps, "to": "matches"});
    }
    sandbox.write("matches.yaml", format!("{topology:#}"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let records =
        sandbox.run(&format!("run matches.yaml --input events=events.jsonl --partitions {partitions}")).records();
    records.iter().map(|it| format!("{} {} {}", text(&it["value"]), text(&it["key"]), it["timestamp"])).collect()
}

/// One pattern's matches, sorted and without its number.
fn of_pattern(matches: &[String], number: usize) -> Vec<&str> {
    let mut own: Vec<_> = matches.iter().filter_map(|line| line.strip_prefix(&format!("{number} "))).collect();
    own.sort_unstable();
    own
}

#[test]
fn match_equals_match_recognize() {
    let seed = std::env::var("RILLWAY_TEST_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (sandbox, events) = (Sandbox::new(), events(seed));
    let flink = flink_matches(&sandbox, &events);
    assert_ne!(of_pattern(&flink, 0), of_pattern(&flink, 1), "no match lasts exactly as long as `within`");
    for partitions in [1, 3] {
        let rillway = rillway_matches(&sandbox, &events, partitions);
        for (number, pattern) in ALL.iter().enumerate() {
            let (ours, theirs) = (of_pattern(&rillway, number), of_pattern(&flink, number));
            let case = format!("pattern {number}, `{}`, with seed {seed} on {partitions} partitions", pattern.terms);
            assert!(theirs.len() >= 20, "{case} matches too seldom to tell");
            let missing: Vec<_> = theirs.iter().filter(|line| !ours.contains(line)).collect();
            let extra: Vec<_> = ours.iter().filter(|line| !theirs.contains(line)).collect();
            assert!(ours == theirs, "{case}: Rillway lacks {missing:?}, and Flink lacks {extra:?}");
        }
    }
}
