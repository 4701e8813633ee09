//! Internal topics as users set them up, tables that need none, and how `explain` shows both.

use rillway_log::{Cleanup, KafkaConfig, KafkaLog, Log, TopicSettings, TopicSpec};
use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, Table, brokers, eventually, last_values};

const KEYS: i64 = 20;

fn log() -> KafkaLog {
    KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap()
}

/// The cluster's topics that have a dot in their names, without the cluster's prefix.
fn internal_topics(cluster: &Cluster) -> Vec<String> {
    let (prefix, topics) = (cluster.name("$"), log().topics().unwrap().into_keys());
    topics
        .filter(|name| name.starts_with(&prefix) && name.contains('.'))
        .map(|name| name.replace(&prefix, ""))
        .collect()
}

fn create(cluster: &Cluster, name: &str, partitions: u32, cleanup: Cleanup, other: &[(&str, &str)]) {
    let other = other.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let settings = TopicSettings { cleanup: Some(cleanup), retention_ms: Some(-1), other, ..TopicSettings::default() };
    log().create_topic(&TopicSpec { name: cluster.name(name), partitions, settings }).unwrap();
}

const PRICING: &str = "
application: $app
guarantee: exactly_once
on_error: skip
max_future: none
standbys: 1
sources:
  orders: {stream: $orders, timestamp: value.at}
  prices: {table: $prices, timestamp: value.at}
pipelines:
  priced: {from: orders, steps: [join: {with: prices, type: left, value: {order: left.at, price: right.price}}], to: $out}
";

fn for_each_key(value: impl Fn(i64) -> Value) -> impl Iterator<Item = Value> {
    (0..KEYS).map(move |n| json!({"key": format!("k{n}"), "value": value(n)}))
}

fn set_prices(cluster: &Cluster, at: i64) {
    cluster.produce("$prices", for_each_key(|n| json!({"at": at, "price": at + n})));
}

fn order(cluster: &Cluster, at: i64) {
    cluster.produce("$orders", for_each_key(|_| json!({"at": at})));
}

#[track_caller]
fn await_prices(cluster: &Cluster, at: i64) {
    let rows = || last_values(&cluster.run("query $app prices").records());
    eventually("the prices are committed", rows, |rows| {
        rows.len() == KEYS as usize && rows.values().all(|row| row["at"] == at)
    });
}

#[track_caller]
fn await_priced(cluster: &Cluster, at: i64, price: impl Fn(i64) -> Option<i64>) {
    let row = |n| ((format!("k{n}"), None), json!({"order": at, "price": price(n)}));
    cluster.await_table("$out", &(0..KEYS).map(row).collect::<Table>());
}

#[test]
fn a_table_restores_from_its_compacted_topic_only_as_far_as_was_committed() {
    let mut cluster = Cluster::on_kafka(1);
    create(&cluster, "$prices", 2, Cleanup::Compact, &[]);
    cluster.create(&[("$orders", 2)]);
    set_prices(&cluster, 100);
    cluster.produce("$prices", [json!({"key": "k0", "value": null}), json!({"key": "k1", "value": {"at": "never"}})]);
    order(&cluster, 150);
    cluster.submit(PRICING);
    let first_price = |n| (n > 0).then_some(100 + n);
    await_priced(&cluster, 150, first_price);

    // The new prices are in the topic during the restore, but are later than these orders.
    cluster.stop_worker("w1", libc::SIGKILL);
    std::fs::remove_dir_all(cluster.sandbox.path("w1")).unwrap();
    set_prices(&cluster, 300);
    order(&cluster, 250);
    cluster.start_worker("w1");
    await_priced(&cluster, 250, first_price);
    await_prices(&cluster, 300);
    assert_eq!(cluster.consume("$out").len(), 2 * KEYS as usize);
    assert_eq!(internal_topics(&cluster), [""; 0]);
}

#[test]
fn a_standby_follows_a_tables_topic_only_as_far_as_was_committed() {
    let mut cluster = Cluster::with_lease(1, "6s");
    create(&cluster, "$prices", 1, Cleanup::Compact, &[]);
    cluster.create(&[("$orders", 1)]);
    cluster.submit(PRICING);
    cluster.start_worker("w2");
    cluster.await_status("$app", "w2 stands by", |status| status["tasks"][0]["standbys"][0]["warm"] == true);
    set_prices(&cluster, 100);
    await_prices(&cluster, 100);

    // Until the lease ends, the standby is offered prices that no owner has read.
    cluster.stop_worker("w1", libc::SIGKILL);
    order(&cluster, 250);
    set_prices(&cluster, 300);
    await_priced(&cluster, 250, |n| Some(100 + n));
    await_prices(&cluster, 300);
}

#[test]
fn each_table_whose_topic_may_lose_rows_gets_a_changelog() {
    let cluster = Cluster::on_kafka(1);
    create(&cluster, "$compacted", 1, Cleanup::Compact, &[]);
    create(&cluster, "$plain", 1, Cleanup::Delete, &[]);
    create(&cluster, "$both", 1, Cleanup::CompactAndDelete, &[]);
    create(&cluster, "$hasty", 1, Cleanup::Compact, &[("delete.retention.ms", "1000")]);
    let sources = ["compacted", "plain", "both", "hasty"].map(|name| format!("{name}: {{table: ${name}}}"));
    cluster.submit(&format!("application: $app\nsources: {{{}}}", sources.join(", ")));
    assert_eq!(internal_topics(&cluster), ["app.both.changelog", "app.hasty.changelog", "app.plain.changelog"]);
}

const COUNTING: &str = "
application: $app
internal_topics: {prefix: $team, replication: 1, config: {segment.ms: 600000}}
sources: {in: {stream: $in}}
pipelines:
  p:
    from: in
    steps: [group_by: value, count: {store: n, repartition: {name: by-value, partitions: 3, config: {segment.ms: 700000}}}]
    to: $out
";

#[test]
fn chosen_names_and_settings_reach_the_broker_and_a_topic_made_beforehand_is_checked() {
    let (cluster, log) = (Cluster::on_kafka(1), log());
    let (changelog, repartition) = ("$team.$app.n.changelog", "$team.$app.by-value.repartition");
    cluster.create(&[("$in", 2), ("$team.other.n.changelog", 1)]);
    let segment = ("segment.ms", "600000");
    for (partitions, setting, words) in [
        (2, segment, "exists with 2 partitions"),
        (3, ("delete.retention.ms", "1"), "would lose deletions"),
        (3, ("segment.ms", "900000"), "set segment.ms=600000"),
    ] {
        create(&cluster, changelog, partitions, Cleanup::Compact, &[setting]);
        cluster.try_submit(COUNTING, "").refused(&[&cluster.name(changelog), words]);
        log.delete_topic(&cluster.name(changelog)).unwrap();
    }
    create(&cluster, changelog, 3, Cleanup::Compact, &[segment]);
    cluster.submit(COUNTING);
    let settings = log.topic_settings(&cluster.name(repartition)).unwrap();
    assert_eq!((&*settings.other["segment.ms"], settings.retention_ms), ("700000", Some(-1)));
    assert_eq!(log.topics().unwrap()[&cluster.name(repartition)], 3);
    cluster.produce("$in", ["a", "b", "a"].map(|value| json!({"key": "k", "value": value})));
    cluster.await_table("$out", &[(("a".into(), None), json!(2)), (("b".into(), None), json!(1))].into());

    // With a prefix, two applications can arrive at one name.
    let rival = "application: $team\nsources: {a: {stream: $in}, b: {stream: $out}}\npipelines:
  n: {from: a, steps: [group_by: value]}\n  by-value: {from: b, steps: [group_by: value]}
  p: {from: [n, by-value], steps: [cogroup: {store: $app, init: 0, add: {n: acc, by-value: acc}, repartition: {partitions: 3}}]}";
    cluster.try_submit(rival, "--adopt").refused(&[&cluster.name(repartition), "only one writer"]);

    cluster.run("delete $app --yes").ok();
    assert_eq!(internal_topics(&cluster), ["team.other.n.changelog"]);
}

#[test]
fn explain_shows_rules_and_assumptions_in_every_form() {
    let sandbox = Sandbox::new();
    let file = r#"
application: app
sources: {in: {stream: in}, prices: {table: prices}}
pipelines:
  p:
    from: in
    steps:
      - filter: value.note <> '"]<script>`a`%%{init}%% direction TB'
      - join: {with: prices}
      - group_by: value.right
      - count: {store: n, repartition: {replication: 3}}
    to: out
"#;
    sandbox.write("app.yaml", file);
    let plan = sandbox.run("explain app.yaml --json").json();
    let rules: Vec<_> = plan["rewrites"].as_array().unwrap().iter().map(|rewrite| &rewrite["rule"]).collect();
    assert!(rules.contains(&&json!("pre_aggregate")) && rules.contains(&&json!("source_table")), "{rules:?}");
    assert_eq!(
        plan["repartition_topics"],
        json!([{"name": "app.n.repartition", "partitions": 1, "replication": 3, "reason": "the key has changed"}])
    );
    assert_eq!(plan["changelog_topics"], json!([{"name": "app.n.changelog", "partitions": 1, "store": "n"}]));
    assert_eq!(plan["stores"][0]["source_topic"], "prices");
    assert!(plan["assumptions"][0].as_str().unwrap().contains("`prices` is compacted"));

    let [text, chart] = ["", "--mermaid"].map(|flag| sandbox.run(&format!("explain app.yaml {flag}")).ok().stdout);
    for words in ["Sub-topology n.repartition", "the key has changed", "pre_aggregate", "source_table", "is compacted"]
    {
        assert!(text.contains(words) && chart.contains(words), "{words} is not in both:\n{text}\n{chart}");
    }
    assert!(chart.starts_with("flowchart TD\n") && chart.contains("#34;#93;#60;script#62;"), "{chart}");
    assert!(["<script", "`", "%%", "direction TB"].iter().all(|active| !chart.contains(active)), "{chart}");
    // Both inputs and the repartition topic are read; that topic and the output are written.
    assert_eq!(chart.lines().filter(|line| line.starts_with("  t") && line.contains(" --> n")).count(), 3, "{chart}");
    assert_eq!(chart.matches(" --> t").count(), 2, "{chart}");
}
