//! Internal topics as users set them up, and how `explain` shows them.

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rillway_log::{Cleanup, KafkaConfig, KafkaLog, Log, TopicSettings, TopicSpec};
use rillway_record::{Offset, Partition, TopicPartition};
use serde_json::json;

use crate::harness::{Cluster, Sandbox, brokers, eventually};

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

#[test]
fn a_table_restores_a_row_that_compaction_has_removed_from_its_topic() {
    let mut cluster = Cluster::on_kafka(1);
    create(&cluster, "$prices", 1, Cleanup::Compact, &[]);
    cluster.create(&[("$orders", 1)]);
    let record = |value: i64, timestamp: i64| [json!({"key": "tea", "value": value, "timestamp": timestamp})];
    cluster.produce("$prices", record(3, 100));
    cluster.submit(
        "application: $app
optimize: [source_table]
sources: {orders: {stream: $orders}, prices: {table: $prices}}
pipelines: {priced: {from: orders, steps: [join: {with: prices, type: left, value: left * right}], to: $out}}",
    );
    assert_eq!(internal_topics(&cluster), ["app.prices.changelog"]);
    eventually("the price is committed", || cluster.run("query $app prices").records().len(), |rows| *rows == 1);

    cluster.stop_worker("w1", libc::SIGTERM).ok();
    std::fs::remove_dir_all(cluster.sandbox.path("w1")).unwrap();
    cluster.produce("$orders", record(10, 200));
    cluster.produce("$prices", record(4, 300));
    // Trimming stands in for compaction, which cannot be had on demand.
    let (admin, prices) =
        (AdminClient::from_config(ClientConfig::new().set("bootstrap.servers", brokers())), cluster.name("$prices"));
    let admin: AdminClient<DefaultClientContext> = admin.unwrap();
    let policy = AlterConfig::new(ResourceSpecifier::Topic(&prices))
        .set("cleanup.policy", "compact,delete")
        .set("retention.ms", "-1");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admin.alter_configs([&policy], &AdminOptions::new())).unwrap();
    let first = [(TopicPartition::new(prices.as_str(), Partition(0)), Offset(1))];
    eventually("the first price is gone", || log().delete_before(&first), Result::is_ok).unwrap();
    cluster.start_worker("w1");
    cluster.await_table("$out", &[(("tea".into(), None), json!(30))].into());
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
    let plan = sandbox.run("explain app.yaml --partitions 2 --json").json();
    let rules: Vec<_> = plan["rewrites"].as_array().unwrap().iter().map(|rewrite| &rewrite["rule"]).collect();
    assert!(rules.contains(&&json!("pre_aggregate")), "{rules:?}");
    assert_eq!(
        plan["repartition_topics"],
        json!([{"name": "app.n.repartition", "partitions": 2, "replication": 3, "reason": "the key has changed"}])
    );
    let changelog = |store| json!({"name": format!("app.{store}.changelog"), "partitions": 2, "store": store});
    assert_eq!(plan["changelog_topics"], json!(["prices", "n"].map(changelog)));
    assert!(plan["assumptions"][0].as_str().unwrap().contains("the keys of `in` lie"));

    let [text, chart] =
        ["", "--mermaid"].map(|flag| sandbox.run(&format!("explain app.yaml --partitions 2 {flag}")).ok().stdout);
    for words in ["Sub-topology n.repartition", "the key has changed", "pre_aggregate", "This assumes"] {
        assert!(text.contains(words) && chart.contains(words), "{words} is not in both:\n{text}\n{chart}");
    }
    assert!(chart.starts_with("flowchart TD\n") && chart.contains("#34;#93;#60;script#62;"), "{chart}");
    assert!(["<script", "`", "%%", "direction TB"].iter().all(|active| !chart.contains(active)), "{chart}");
    // Both inputs and the repartition topic are read; that topic and the output are written.
    assert_eq!(chart.lines().filter(|line| line.starts_with("  t") && line.contains(" --> n")).count(), 3, "{chart}");
    assert_eq!(chart.matches(" --> t").count(), 2, "{chart}");
}
