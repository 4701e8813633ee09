//! The examples, run as their first lines say.

use serde_json::json;

use crate::harness::{Sandbox, expected_table, last_values};

#[test]
fn flight_delays_equal_duckdb_on_any_partition_count() {
    let sandbox = Sandbox::new();
    let expected = expected_table("flight-delays");
    for partitions in [1, 4, 7] {
        let run = sandbox.run(&format!(
            "run @flight-delays.yaml --input flights=@data/flights.csv --input airlines=@data/airlines.csv \
             --key airlines=carrier --partitions {partitions} --final"
        ));
        assert_eq!(last_values(&run.records()), expected, "on {partitions} partitions");
        assert_eq!((run.records().len(), run.stderr.as_str()), (expected.len(), ""));
    }
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0, "a run leaves nothing behind");
}

#[test]
fn daily_departures_equal_duckdb_with_each_window_once() {
    let sandbox = Sandbox::new();
    let expected = expected_table("daily-departures");
    for partitions in [1, 3, 8] {
        let run = sandbox
            .run(&format!("run @daily-departures.yaml --input flights=@data/flights.csv --partitions {partitions}"));
        assert_eq!(last_values(&run.records()), expected, "on {partitions} partitions");
        assert_eq!((run.records().len(), run.stderr.as_str()), (expected.len(), ""), "on {partitions} partitions");
    }
}

fn counts(sandbox: &Sandbox, arguments: &str) -> serde_json::Value {
    sandbox.run(arguments).records().iter().map(|record| json!([record["key"], record["value"]])).collect()
}

#[test]
fn word_count_counts_words() {
    let sandbox = Sandbox::new();
    sandbox.write("book.txt", "To be, or not\r\n\r\nto be\r\n");
    let found = counts(&sandbox, "run @word-count.yaml --input lines=book.txt --final");
    assert_eq!(found, json!([["be", 2], ["not", 1], ["or", 1], ["to", 2]]));
}

#[test]
fn rekey_count_counts_users() {
    let sandbox = Sandbox::new();
    sandbox.write("events.txt", "ada-login\nbob-login\nAda-logout\n");
    let found = counts(&sandbox, "run @rekey-count.yaml --input input-topic=events.txt --partitions 3 --final");
    assert_eq!(found, json!([["user-ADA", 2], ["user-BOB", 1]]));
}

#[test]
fn the_example_cases_pass() {
    assert!(Sandbox::new().run("test @flight-delays.test.yaml").ok().stdout.ends_with("3 cases passed\n"));
}

#[test]
fn explain_lists_the_internal_topics_and_stores() {
    let sandbox = Sandbox::new();
    let plan = sandbox.run("explain @word-count.yaml --partitions 3 --json").json();
    assert_eq!(
        plan["changelog_topics"],
        json!([{"name": "word-count.counts.changelog", "partitions": 3, "store": "counts"}])
    );
    assert_eq!(
        (plan["repartition_topics"].as_array().unwrap().len(), &plan["stores"][0]["name"]),
        (1, &json!("counts"))
    );
    let text = sandbox.run("explain @word-count.yaml").ok().stdout;
    assert!(text.contains(plan["repartition_topics"][0]["name"].as_str().unwrap()), "{text}");
    sandbox.run("check @word-count.yaml @rekey-count.yaml @flight-delays.yaml @daily-departures.yaml").ok();
}
