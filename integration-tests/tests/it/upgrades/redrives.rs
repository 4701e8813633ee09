//! `redrive`: dead letters go back to the steps where they failed.

use serde_json::{Value, json};

use super::{counts, eventually};
use crate::harness::Cluster;

/// `number` reads a price. A bad one fails on its way to `totals`, and a bad part behind a `flat_map` and a repartition.
fn shop(number: &str, partitions: u32) -> String {
    let [price, part] = ["value.price", "value"].map(|text| number.replace("TEXT", text));
    format!(
        "
application: $app
on_error: {{dead_letter: $dead}}
sources: {{sales: {{stream: $in}}, stock: {{table: $stock}}}}
pipelines:
  seen: {{from: sales, steps: [group_by_key, count: {{store: seen}}], to: $seen}}
  totals:
    from: sales
    steps: [map_values: \"{price}\", group_by_key, aggregate: {{store: totals, init: 0, add: acc + value}}]
    to: $totals
  parts:
    from: sales
    steps:
      - flat_map_values: value.parts
      - group_by: \"'all'\"
      - aggregate: {{store: parts, repartition: {{partitions: {partitions}}}, init: 0, add: \"acc + {part}\"}}
    to: $parts
  left: {{from: stock, steps: [map_values: \"{part}\"], to: $left}}
"
    )
}

const STRICT: &str = "CAST(TEXT AS BIGINT)";
const LENIENT: &str = "CAST(replace(TEXT, 'EUR', '') AS BIGINT)";

fn sale(key: &str, price: &str, parts: &[&str]) -> Value {
    json!({"key": key, "value": {"price": price, "parts": parts}})
}

#[test]
fn each_letter_goes_once_to_its_own_step_and_one_that_fails_again_is_a_new_letter() {
    let cluster = Cluster::on_kafka(2);
    cluster.create(&[("$in", 2), ("$stock", 1)]);
    let sales = [sale("a", "1", &["1", "20EUR", "300EUR"]), sale("a", "10EUR", &["4000"]), sale("b", "free", &[])];
    cluster.produce("$in", sales.iter().chain([&sale("b", "100EUR", &["none"])]));
    cluster.produce("$stock", [json!({"key": "a", "value": "5EUR"})]);
    cluster.submit(&shop(STRICT, 2));
    eventually("all have failed", || cluster.consume("$dead").len(), |letters| *letters == 7);
    cluster.await_table("$parts", &counts(&[("all", 4001)]));

    // The rows of `parts` move too, so its letters must follow them.
    cluster.try_submit(&shop(LENIENT, 3), "--keep parts").ok();
    let redrive = || cluster.run("redrive $app --json").json();
    assert_eq!(redrive(), json!({"fed": 6, "failed": 2, "left": 1}));
    assert_eq!(redrive(), json!({"fed": 2, "failed": 2, "left": 0}));
    cluster.await_table("$totals", &counts(&[("a", 11), ("b", 100)]));
    cluster.await_table("$parts", &counts(&[("all", 4321)]));
    cluster.await_table("$seen", &counts(&[("a", 2), ("b", 2)]));
    assert_eq!(cluster.consume("$in").len(), 4);
    let letters = cluster.consume("$dead");
    let free: Vec<_> = letters.iter().filter(|it| it["value"].to_string().contains("free")).collect();
    assert!(
        free.len() == 3
            && free
                .iter()
                .all(|it| it["headers"]["rillway.error.offset"] == free[0]["headers"]["rillway.error.offset"]),
        "{letters:?}"
    );

    // A rebuild reads those records again, so only the letters that it writes itself are left to feed.
    cluster.try_submit(&shop(LENIENT, 3), "--rebuild").ok();
    eventually("the rebuild's letters are passed on", || cluster.consume("$dead").len(), |letters| *letters == 13);
    cluster.try_submit(&shop("coalesce(TRY_CAST(replace(TEXT, 'EUR', '') AS BIGINT), 50000)", 3), "--keep parts").ok();
    assert_eq!(redrive(), json!({"fed": 2, "failed": 0, "left": 0}));
    cluster.await_table("$totals", &counts(&[("a", 11), ("b", 50100)]));
    cluster.await_table("$parts", &counts(&[("all", 54321)]));
}

#[test]
fn no_letter_goes_to_another_step_or_over_a_later_row_or_is_silently_used_up() {
    let file = |read: &str, added: &str, divisor: &str| {
        format!(
            "
application: $app
on_error: {{dead_letter: $dead}}
sources: {{in: {{stream: $in}}}}
pipelines:
  split: {{from: in, steps: [flat_map_values: value.parts, {added} map_values: value * 100, map_values: '70000 // {divisor}'], to: $out}}
  latest: {{from: in, steps: [filter: key = 'a', map_values: \"{read}\", to_table: {{store: latest}}], to: $latest}}
  once: {{from: in, steps: [filter: key = 'b', map_values: \"{read}\", deduplicate: {{store: once, within: 1h}}], to: $once}}
"
        )
    };
    let [strict, lenient] = [STRICT, LENIENT].map(|it| it.replace("TEXT", "value.price"));
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$in", 1)]);
    let record = |key, price, parts: &[u8]| json!({"key": key, "value": {"price": price, "parts": parts}});
    cluster.produce(
        "$in",
        [record("a", "1EUR", &[]), record("c", "", &[0]), record("b", "3EUR", &[]), record("a", "2", &[])],
    );
    cluster.submit(&file(&strict, "", "value"));
    cluster.await_table("$latest", &counts(&[("a", 2)]));
    eventually("all have failed", || cluster.consume("$dead").len(), |letters| *letters == 3);

    let fixed = file(&lenient, "map_values: abs(value),", "greatest(value, 1)");
    cluster.try_submit(&fixed, "--rebuild").ok();
    assert_eq!(cluster.run("redrive $app --json").json(), json!({"fed": 0, "failed": 1, "left": 1}));

    cluster.submit(&file(&strict, "", "value"));
    cluster.produce("$in", [record("a", "4EUR", &[]), record("a", "5", &[])]);
    cluster.await_table("$latest", &counts(&[("a", 5)]));
    cluster.submit(&file(&lenient, "", "greatest(value, 1)"));
    assert_eq!(cluster.run("redrive $app --json").json(), json!({"fed": 1, "failed": 0, "left": 1}));
    cluster.await_table("$out", &counts(&[("c", 70000)]));
    cluster.await_table("$latest", &counts(&[("a", 5)]));
}

#[test]
fn a_failure_that_cannot_be_fed_is_not_hidden_by_one_that_can() {
    let file = |read: &str| {
        format!(
            "
application: $app
on_error: {{dead_letter: $dead}}
cache: 0
sources: {{in: {{stream: $in}}}}
pipelines:
  before: {{from: in, steps: [filter: key = 'a', map_values: \"{read}\"], to: $before}}
  latest: {{from: in, steps: [to_table: {{store: latest}}, map_values: \"{read}\"], to: $latest}}
  later: {{from: in, steps: [filter: key = 'b', map_values: \"{read}\"], to: $later}}
"
        )
    };
    let [strict, lenient] = [STRICT, LENIENT].map(|it| file(&it.replace("TEXT", "value.price")));
    let cluster = Cluster::dev("");
    cluster.create(&[("$in", 1)]);
    cluster.produce("$in", [sale("a", "1EUR", &[]), sale("b", "2EUR", &[])]);
    cluster.submit(&strict);
    eventually("each record has two letters", || cluster.consume("$dead").len(), |letters| *letters == 4);
    cluster.submit(&lenient);
    assert_eq!(cluster.run("redrive $app --json").json(), json!({"fed": 2, "failed": 0, "left": 2}));
    cluster.await_table("$before", &counts(&[("a", 1)]));
    cluster.await_table("$later", &counts(&[("b", 2)]));
}
