//! Each kind of edit: what `plan` says of it, and what then becomes of the state.

use serde_json::{Value, json};

use crate::harness::{Cluster, eventually};

const COUNT: &str = "group_by_key, count: {store: s}";
const BY_CITY: &str = "group_by: value.city, count: {store: s}";
const SUM: &str = "group_by_key, aggregate: {store: s, fields: {n: sum(value.n)}}";
const HOURLY: &str = "group_by_key, count: {store: s, window: {tumbling: 1h}}";
const PAIRS: &str = "join: {with: others, store: s, window: {before: 1h, after: 1h}, value: right.m}";
const TIER: &str = "join: {with: s, value: right.tier}";

/// A version is the steps of its main pipeline. After a `|` come settings, and after another, more pipelines.
struct Edit {
    before: &'static str,
    after: &'static str,
    /// Of the store `s`.
    verdict: &'static str,
    /// Without these it is refused.
    consent: &'static str,
    /// What the record that follows the edit gives.
    result: Value,
}

fn kept(before: &'static str, after: &'static str, result: Value) -> Edit {
    Edit { before, after, verdict: "kept", consent: "", result }
}

fn lost(before: &'static str, after: &'static str, result: Value) -> Edit {
    Edit { verdict: "incompatible", consent: "--discard s", ..kept(before, after, result) }
}

/// The key `a` has had the numbers 1, 2 and 3 in the city `x`, and then gets 4.
#[rustfmt::skip]
fn edits() -> Vec<Edit> {
    vec![
        kept(COUNT, "filter: value.n > 0, group_by_key, count: {store: s}", json!(4)),
        kept("filter: value.n > 1, group_by_key, count: {store: s}", COUNT, json!(3)),
        kept("filter: value.n > 1, group_by_key, count: {store: s}", "filter: value.n > 3, group_by_key, count: {store: s}", json!(3)),
        kept(COUNT, "group_by_key, count: {store: s}, map_values: value * 10", json!(40)),
        kept(COUNT, "group_by_key, count: {store: s} | | copy: {from: events, to: $copy}", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s} | | more: {from: others, steps: [group_by: value.m, count: {store: t}]}", json!(4)),
        kept("group_by_key, count: {store: s} | | copy: {from: events, to: $copy}", COUNT, json!(4)),
        kept(COUNT, "group_by_key, count: {store: s} | guarantee: exactly_once", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s} | cache: 0", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s} | standbys: 1", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s} | on_error: {dead_letter: $dead}", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s, in_memory: true}", json!(4)),
        kept(COUNT, "group_by_key, count: {store: s, ttl: 1h}", json!(4)),
        kept(BY_CITY, "select_key: value.city, group_by_key, count: {store: s}", json!(4)),
        kept(BY_CITY, "select_key: value.city, repartition: {name: r}, group_by_key, count: {store: s}", json!(4)),
        kept(BY_CITY, "group_by: value.city, count: {store: s} | optimize: none", json!(4)),
        kept(BY_CITY, "group_by: value.city, count: {store: s} | internal_topics: {partitions: 3}", json!(4)),
        kept(SUM, "map_values: {n: value.n * 100}, group_by_key, aggregate: {store: s, fields: {n: sum(value.n)}}", json!({"n": 406})),
        kept(HOURLY, "group_by_key, count: {store: s, window: {tumbling: 1h}, retention: 1d}", json!(4)),
        kept(PAIRS, "join: {with: others, store: s, window: {before: 1h, after: 1h}, value: {m: right.m, new: right.extra}}", json!({"m": 7, "new": "kept"})),
        kept(TIER, "join: {with: s, type: left, value: upper(right.tier)}", json!("GOLD")),
        kept(TIER, "join: {with: s, value: right.tier} | optimize: none", json!("gold")),
        Edit { verdict: "new", ..kept("map_values: value.n", COUNT, json!(1)) },
        Edit { verdict: "new", ..kept("map_values: value.n", TIER, json!("gold")) },
        Edit { verdict: "dropped", ..lost(COUNT, "map_values: value.n * 2", json!(8)) },
        Edit { verdict: "dropped", ..lost(COUNT, "group_by_key, count: {store: renamed}", json!(1)) },
        lost(COUNT, BY_CITY, json!(1)),
        lost(BY_CITY, "group_by: upper(value.city), count: {store: s}", json!(1)),
        Edit { consent: "--keep s", ..lost(BY_CITY, "group_by: lower(value.city), count: {store: s}", json!(4)) },
        lost(COUNT, SUM, json!({"n": 4})),
        lost(SUM, "group_by_key, aggregate: {store: s, fields: {n: max(value.n)}}", json!({"n": 4})),
        lost(COUNT, HOURLY, json!(1)),
        lost(HOURLY, "group_by_key, count: {store: s, window: {tumbling: 2h}}", json!(1)),
        lost(HOURLY, "group_by_key, count: {store: s, window: {session: 1h}}", json!(1)),
    ]
}

fn topology(number: usize, version: &str) -> String {
    let mut parts = version.split('|').map(str::trim);
    let [steps, settings, more] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let others = if version.contains("others") { "others: {stream: $others}," } else { "" };
    let table = if version.contains("with: s") { "s: {table: $tiers}," } else { "" };
    format!(
        "application: e{number}\n{settings}\nsources: {{{others} {table} events: {{stream: $events}}}}\n\
         pipelines:\n  {more}\n  main: {{from: events, steps: [{steps}], to: $out{number}}}\n"
    )
}

fn event(n: i64) -> Value {
    json!({"key": "a", "value": {"city": "x", "n": n}, "timestamp": 1000 * n})
}

#[test]
fn each_edit_has_its_verdict_and_state_carries_over_as_it_says() {
    let (cluster, edits) = (Cluster::dev("--workers 2 --threads 1 --lease 60s"), edits());
    cluster.create(&[("$events", 2), ("$others", 2)]);
    cluster.run("topics create $tiers --partitions 2 --compact").ok();
    cluster.produce("$tiers", [json!({"key": "a", "value": {"tier": "gold"}, "timestamp": 1})]);
    cluster.produce("$others", [json!({"key": "a", "value": {"m": 7, "extra": "kept"}, "timestamp": 1})]);
    cluster.produce("$events", (1..=3).map(event));
    for (number, edit) in edits.iter().enumerate() {
        cluster.try_submit(&topology(number, edit.before), "--no-wait").ok();
    }
    for (number, edit) in edits.iter().enumerate() {
        cluster.await_status(&format!("e{number}"), "it has read all", |status| status["summary"]["lag"] == 0);
        assert_eq!(cluster.try_submit(&topology(number, edit.before), "--json").json()["created"], false);
        cluster.sandbox.write("edit.yaml", cluster.name(&topology(number, edit.after)));
        let plan = cluster.run("plan edit.yaml --json");
        let stores = serde_json::from_str::<Value>(&plan.stdout).expect(&plan.stderr)["stores"].clone();
        let store = stores.as_array().unwrap().iter().find(|store| store["name"] == "s").unwrap();
        assert_eq!(store["verdict"], edit.verdict, "{}: {store}", edit.after);
        assert_eq!(plan.status.success(), edit.consent.is_empty(), "{}: {}", edit.after, plan.stderr);
        if !edit.consent.is_empty() {
            cluster.run("submit edit.yaml").refused(&["would lose state", "--discard s"]);
        }
        assert_eq!(cluster.run(&format!("submit edit.yaml --json {}", edit.consent)).json()["version"], 2);
    }
    cluster.produce("$events", [event(4)]);
    for (number, edit) in edits.iter().enumerate() {
        let look = || cluster.consume(&format!("$out{number}")).into_iter().find(|record| record["timestamp"] == 4000);
        let record = eventually(&format!("`{}` has an output", edit.after), look, Option::is_some).unwrap();
        assert_eq!(record["value"], edit.result, "from `{}` to `{}`", edit.before, edit.after);
    }
}
