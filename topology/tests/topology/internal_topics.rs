//! What users choose about internal topics.

use rillway_plan::TopicRole;
use rillway_topology::Topology;

use crate::script::{pipeline, plan, sorted};
use crate::simulator::Simulator;

/// Each as its name, its partition count, and whatever else was chosen.
fn internal(file: &str) -> Vec<String> {
    let plan = plan(file, &[("in", 4), ("rows", 3)]);
    let shown = plan.layout().topics.iter().filter(|topic| topic.role.is_internal());
    let shown = shown.filter(|topic| topic.role != TopicRole::Progress).map(|topic| {
        let replication = topic.options.replication.iter().map(|count| format!(" r{count}"));
        let config = topic.options.config.iter().map(|(name, value)| format!(" {name}={value}"));
        format!("{} x{}{}", topic.name, topic.partitions, replication.chain(config).collect::<String>())
    });
    sorted(shown.collect())
}

#[test]
fn one_repartition_overrides_what_is_chosen_for_all_under_any_rules() {
    let steps = "group_by: value.a, count: {store: n, repartition: {name: by-a, partitions: 7, config: {segment.ms: 9}}}, \
                 group_by: value, count: {store: m}, to_stream, repartition: {replication: 2}";
    let all = "{prefix: acme.eu, partitions: 5, replication: 3, config: {segment.ms: 1, retention.ms: -1}}";
    for rules in ["none", "all"] {
        assert_eq!(
            internal(&format!("optimize: {rules}\ninternal_topics: {all}\n{}", pipeline(steps))),
            [
                "acme.eu.app.by-a.repartition x7 r3 retention.ms=-1 segment.ms=9",
                "acme.eu.app.m.changelog x5 r3 retention.ms=-1 segment.ms=1",
                "acme.eu.app.m.repartition x5 r3 retention.ms=-1 segment.ms=1",
                "acme.eu.app.n.changelog x7 r3 retention.ms=-1 segment.ms=1",
                "acme.eu.app.p.repartition x5 r2 retention.ms=-1 segment.ms=1",
            ]
        );
    }
}

fn joining(options: &str) -> String {
    format!(
        "sources: {{in: {{stream: in}}, rows: {{table: rows}}}}
pipelines: {{p: {{from: in, steps: [select_key: value, join: {{with: rows, value: right, {options}}}], to: out}}}}"
    )
}

#[test]
fn a_join_keeps_its_tables_count_unless_it_has_one_of_its_own() {
    let named = format!("internal_topics: {{partitions: 9}}\n{}", joining("repartition: moved"));
    assert_eq!(internal(&named), ["app.moved.left.repartition x3", "app.rows.changelog x3"]);
    let widened = joining("store: j, repartition: {name: moved, partitions: 5}");
    assert_eq!(
        internal(&widened),
        [
            "app.j.right.copy.changelog x5",
            "app.moved.left.repartition x5",
            "app.moved.right.repartition x5",
            "app.rows.changelog x3"
        ]
    );
    let mut simulator = Simulator::new(&widened, &[("in", 4), ("rows", 3)], 0);
    (0..20).for_each(|n| simulator.produce("rows", format!("k{n}"), &n.to_string(), 0));
    simulator.run();
    (0..20).for_each(|n| simulator.produce("in", "any", &format!("\"k{n}\""), 1));
    let joined =
        simulator.run().read("out").into_iter().map(|line| format!("{}={:?}", line.record.key, line.record.value));
    assert_eq!(sorted(joined.collect()), sorted((0..20).map(|n| format!("k{n}={n}")).collect()));
}

#[test]
fn a_shared_topic_takes_the_chosen_name_and_unlike_choices_do_not_share() {
    for step in ["group_by_key, count", "to_table"] {
        let topics = |a: &str, b: &str| {
            let file = format!(
                "sources: {{in: {{stream: in}}}}\npipelines:\n  k: {{from: in, steps: [select_key: value]}}
  a: {{from: k, steps: [{step}: {{store: a, {a}}}]}}\n  b: {{from: k, steps: [{step}: {{store: b, {b}}}]}}"
            );
            let plan = plan(&file, &[("in", 4)]);
            let topics =
                plan.layout().topics.iter().filter(|topic| matches!(topic.role, TopicRole::Repartition { .. }));
            sorted(topics.map(|topic| topic.name.replace("app.", "").replace(".repartition", "")).collect())
        };
        assert_eq!(topics("", "repartition: y"), ["y"]);
        assert_eq!(topics("repartition: x", "repartition: y"), ["x", "y"]);
        assert_eq!(topics("repartition: {replication: 2}", "repartition: {replication: 2}"), ["a"]);
        assert_eq!(topics("repartition: {replication: 2}", "repartition: {replication: 3}"), ["a", "b"]);
        assert_eq!(topics("", "repartition: {partitions: 2}"), ["a", "b"]);
    }
}

#[test]
fn choices_that_would_lose_records_or_make_no_sense_are_refused() {
    let refusal =
        |body: String| Topology::from_yaml(&format!("application: app\n{body}"), "f").unwrap_err().to_string();
    for (choice, words) in [
        ("config: {retention.ms: 604800000}", "would delete a store's rows"),
        ("config: {retention.bytes: 1}", "would delete a store's rows"),
        ("config: {cleanup.policy: compact}", "would lose records"),
        ("config: {delete.retention.ms: 86399999}", "miss a deletion"),
        ("config: {message.timestamp.type: LogAppendTime}", "event time"),
        ("config: {message.timestamp.after.max.ms: 1}", "would refuse records"),
        ("config: {unclean.leader.election.enable: TRUE}", "lacks committed records"),
        ("config: {max.message.bytes: 1000}", "largest rows"),
        ("config: {'retention.ms ': 1}", "without spaces"),
        ("replication: 2, config: {min.insync.replicas: 3}", "only 2"),
        ("replication: 0", "from 1 to"),
        ("partitions: 10001", "from 1 to 10000"),
    ] {
        for body in [
            format!("internal_topics: {{{choice}}}\n{}", pipeline("")),
            pipeline(&format!("repartition: {{{choice}}}")),
            pipeline(&format!("group_by: value, count: {{store: n, repartition: {{{choice}}}}}")),
            joining(&format!("repartition: {{name: r, {choice}}}")),
        ] {
            let error = refusal(body);
            assert!(error.contains(words) && error.contains('^'), "{error}");
        }
    }
    for prefix in ["a..b", "a.", "__a"] {
        assert!(refusal(format!("internal_topics: {{prefix: {prefix}}}\n{}", pipeline(""))).contains("valid prefix"));
    }
    let twice = "group_by: value, count: {store: a}, group_by: value, count: {store: b, repartition: a}";
    assert!(refusal(pipeline(twice)).contains("two steps would share the topic `app.a.repartition`"));
    let own_input = "internal_topics: {prefix: x}\nsources: {a: {stream: x.app.n.changelog}}";
    assert!(refusal(own_input.into()).contains("names of internal topics"));
}
