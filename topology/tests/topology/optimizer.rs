//! Each rule does what it says, and none changes a final result.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rillway_plan::{Plan, Rule, TopicRole};

use crate::script::{compacted, key_of, pipeline, plan, sorted};
use crate::simulator::{Simulator, seeds};

const CATALOG: [(&str, u32); 2] = [("in", 3), ("rows", 3)];

const STATELESS: [&str; 7] = [
    "filter: value.n % 3 <> 0",
    "filter_not: value.tag = 'x'",
    "filter: 10 / (value.n % 7) > 1",
    "filter: timestamp % 2 = 0",
    "map_values: {n: value.n + 1, tag: value.tag, user: value.user, half: value.half}",
    "flat_map_values: '[value, value]'",
    "map_values: value",
];

const REKEYING: [&str; 7] = [
    "select_key: value.user",
    "select_key: value.n % 4",
    "select_key: key",
    "map: {value: value}",
    "flat_map: {each: '[value.user, value.tag]', key: item, value: value}",
    "select_key: value.user, repartition: {name: NAME, partitions: 3}",
    "select_key: value.tag, repartition: {name: NAME, partitions: 2}, filter: value.n > 20",
];

/// Each gives a table. `WINDOW` may become a window.
const AGGREGATIONS: [&str; 4] = [
    "count: {store: NAME WINDOW}",
    "aggregate: {store: NAME WINDOW, fields: {sum: sum(value.n), mean: avg(value.half), top: max(value.tag)}}",
    "aggregate: {store: NAME WINDOW, fields: {tags: count(DISTINCT value.tag), low: min(value.n) FILTER (WHERE value.n > 9)}}",
    "aggregate: {store: NAME WINDOW, init: 0, add: 'acc + coalesce(value.n, 0)', merge: left + right}",
];

const WINDOWS: [&str; 7] = [
    "",
    "",
    ", window: {tumbling: 20ms, grace: 3ms}",
    ", window: {tumbling: 25ms}, emit: final",
    ", window: {hopping: 30ms, advance: 10ms, grace: 5ms}",
    ", window: {hopping: 20ms, advance: 15ms}, emit: final",
    ", window: {session: 4ms, grace: 1s}",
];

/// Each gives a stream.
const OTHERS: [&str; 4] = [
    "join: {with: rows, store: NAME, value: {n: left.n, row: right}}",
    "join: {with: rows, type: left, store: NAME}",
    "join: {with: FROM, store: NAME, window: {before: 3ms, after: 2ms, grace: 1s}, value: '[left.n, right.n]'}",
    "map_values: value.n",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn stateless(rng: &mut Rng) -> String {
    (0..rng.usize(..3)).map(|_| format!("{}, ", pick(rng, &STATELESS))).collect()
}

/// A key change and what follows it. Gives the file, and whether each output is a table.
fn random_topology(rng: &mut Rng) -> (String, Vec<bool>) {
    let mut file = "sources: {in: {stream: in}, rows: {table: rows}}\npipelines:\n".to_owned();
    file +=
        &format!("  keyed: {{from: in, steps: [{}{}]}}\n", stateless(rng), pick(rng, &REKEYING).replace("NAME", "own"));
    let mut tables = Vec::new();
    for index in 0..rng.usize(1..=3) {
        file += &format!("  from{index}: {{from: keyed, steps: [{}]}}\n", stateless(rng));
        tables.push(rng.u8(..4) > 0);
        let mut steps = pick(rng, &OTHERS).to_owned();
        if tables[index] {
            let (aggregation, window) = (pick(rng, &AGGREGATIONS), pick(rng, &WINDOWS));
            steps = format!("group_by_key, {}", aggregation.replace(" WINDOW", window));
            if aggregation.contains("top") && window.is_empty() {
                steps +=
                    ", group_by: length(key::VARCHAR), aggregate: {store: NAME-again, fields: {sum: sum(value.sum)}}";
            }
        }
        let steps = steps.replace("NAME", &format!("store{index}")).replace("FROM", &format!("from{index}"));
        file += &format!("  to{index}: {{from: from{index}, steps: [{steps}], to: out{index}}}\n");
    }
    // Sums are combined only under `fail`, so that stays wherever no record can fail.
    let can_fail = file.contains("10 /") || file.contains("emit: final");
    (if can_fail { format!("on_error: skip\n{file}") } else { file }, tables)
}

/// The input has disorder, late records, tombstones and missing fields. Its halves sum exactly.
fn final_results(file: &str, tables: &[bool], seed: u64) -> (Vec<Vec<String>>, Plan) {
    let (mut simulator, mut rng) = (Simulator::new(file, &CATALOG, seed), Rng::with_seed(seed));
    ["u0", "u1", "k1", "k2", "x", "2"]
        .into_iter()
        .for_each(|key| simulator.produce("rows", key, &format!("\"row {key}\""), 0));
    simulator.run();
    for turn in 0..90 {
        let (n, tag) = (rng.i64(0..60), pick(&mut rng, &["x", "y", "z"]));
        let value = match rng.u8(..20) {
            0 => "null".into(),
            1 => format!(r#"{{"n": {n}}}"#),
            _ => {
                format!(r#"{{"n": {n}, "half": {n}.5, "tag": "{tag}", "user": "u{}", "unread": [1, 2]}}"#, rng.u8(..4))
            }
        };
        simulator.produce("in", format!("k{}", rng.u8(..7)), &value, 20 + turn - rng.i64(0..20));
    }
    simulator.run().close();
    let results = tables.iter().enumerate().map(|(index, is_table)| {
        let lines = simulator.read(&format!("out{index}"));
        let lines = if *is_table { compacted(lines) } else { lines };
        sorted(
            lines
                .iter()
                .map(|line| format!("{}={:?}@{}", key_of(line), line.record.value, line.record.timestamp))
                .collect(),
        )
    });
    (results.collect(), simulator.plan.plan().clone())
}

#[test]
fn random_topologies_end_alike_under_no_rule_each_rule_and_all() {
    let (mut fired, mut with_output, cases) = (BTreeMap::<String, u64>::new(), 0, 8 * seeds());
    for seed in 0..cases {
        let (file, tables) = random_topology(&mut Rng::with_seed(seed));
        let (expected, as_written) = final_results(&format!("optimize: none\n{file}"), &tables, seed);
        assert_eq!(as_written.layout().rewrites, []);
        with_output += u64::from(expected.iter().any(|lines| !lines.is_empty()));
        for choice in Rule::ALL.map(Rule::name).into_iter().map(|rule| format!("[{rule}]")).chain(["all".into()]) {
            let file = format!("optimize: {choice}\n{file}");
            if !plan(&file, &CATALOG).layout().rewrites.is_empty() {
                let (found, optimized) = final_results(&file, &tables, seed);
                assert_eq!(found, expected, "seed {seed}:\n{file}");
                rules(&optimized).into_iter().for_each(|rule| *fired.entry(rule).or_default() += 1);
            }
        }
    }
    assert!(with_output * 10 > cases * 9, "only {with_output} of {cases} topologies gave output");
    for rule in ["unchanged_key", "pre_aggregate", "share_repartition", "self_join", "filter_first", "prune_fields"] {
        assert!(fired.get(rule).is_some_and(|count| *count >= 3), "`{rule}` hardly fired: {fired:?}");
    }
}

fn rules(plan: &Plan) -> BTreeSet<String> {
    plan.layout().rewrites.iter().map(|rewrite| rewrite.rule.clone()).collect()
}

/// Each sub-topology as its operators.
fn shape(file: &str) -> Vec<String> {
    let plan = plan(file, &CATALOG);
    let parts = plan.layout().sub_topologies.iter();
    parts.map(|part| part.nodes.iter().map(|node| node.operator.as_str()).collect::<Vec<_>>().join(" ")).collect()
}

fn after_one_key_change(settings: &str, first: &str, second: &str) -> String {
    format!(
        "{settings}\nsources: {{in: {{stream: in}}}}\npipelines:\n  keyed: {{from: in, steps: [select_key: value.user]}}
  a: {{from: keyed, steps: [{first}]}}\n  b: {{from: keyed, steps: [{second}]}}"
    )
}

#[test]
fn partial_results_cross_only_for_order_free_aggregates_with_the_cache_on() {
    let fields =
        |expr: &str| pipeline(&format!("group_by: value.user, aggregate: {{store: s, fields: {{x: {expr}}}}}"));
    let crossing = |file: String| shape(&file).remove(0);
    assert_eq!(crossing(fields("sum(value.n)")), "source select_key combine bundle repartition");
    assert_eq!(crossing(fields("last(value.n)")), "source select_key project repartition");
    assert_eq!(crossing(fields("max(offset)")), "source select_key project repartition");
    assert_eq!(crossing(format!("cache: 0\n{}", fields("sum(value.n)"))), "source select_key project repartition");
    assert_eq!(crossing(fields("list(value)")), "source select_key repartition");
    let whole_letters = format!("on_error: {{dead_letter: dead}}\n{}", fields("last(value.n)"));
    assert_eq!(crossing(whole_letters), "source select_key repartition");
}

#[test]
fn all_that_follows_one_key_change_shares_one_topic() {
    let (count, other) = ("filter: value.n > 1, group_by_key, count: {store: a}", "group_by_key, count: {store: b}");
    assert_eq!(
        shape(&after_one_key_change("", count, other)),
        [
            "source select_key filter combine combine merge bundle repartition",
            "source unbundle branch aggregate aggregate"
        ]
    );
    let reduce = "filter: value.n < 0, map_values: value.tag, group_by_key, reduce: {store: b, add: value}";
    assert_eq!(
        shape(&after_one_key_change("", count, reduce)),
        ["source select_key filter project repartition", "source filter aggregate filter map_values aggregate"]
    );
    let as_written = plan(&after_one_key_change("optimize: none", count, reduce), &CATALOG);
    assert_eq!(
        as_written.layout().topics.iter().filter(|topic| matches!(topic.role, TopicRole::Repartition { .. })).count(),
        2
    );
}

#[test]
fn a_step_that_reads_where_its_record_came_from_stays_where_it_is() {
    let repartition = |condition: &str| shape(&pipeline(&format!("repartition: {{name: r}}, filter: {condition}")));
    assert_eq!(repartition("value.n > 1"), ["source filter repartition", "source sink"]);
    assert_eq!(repartition("offset > 1"), ["source repartition", "source filter sink"]);
    let by_partition = "filter: partition = 0, to_table: {store: a}";
    assert_eq!(shape(&after_one_key_change("", by_partition, "to_table: {store: b}")).len(), 3);
}

#[test]
fn filters_behind_two_repartitions_are_copied_once() {
    let file = "sources: {in: {stream: in}}\npipelines:
  moved: {from: in, steps: [repartition: a, filter: value.n > 0, repartition: b]}
  x: {from: moved, steps: [filter: value.n > 1], to: x}
  y: {from: moved, steps: [filter: value.n > 2], to: y}";
    assert_eq!(
        shape(file),
        ["source filter repartition", "source filter repartition", "source filter sink filter sink"]
    );
}

#[test]
fn a_windowed_key_is_changed_even_by_key() {
    let windowed =
        "group_by: key, count: {store: a, window: {tumbling: 1s}}, to_stream, group_by: key, count: {store: b}";
    assert_eq!(shape(&format!("optimize: [unchanged_key]\n{}", pipeline(windowed))).len(), 2);
}

#[test]
fn a_self_join_stores_each_record_once() {
    let stored = |choice: &str| {
        let join = pipeline("join: {with: in, store: pairs, window: {before: 1h, after: 1h}}");
        let mut simulator = Simulator::new(&format!("optimize: {choice}\n{join}"), &CATALOG, 0);
        (0..50).for_each(|time| simulator.produce("in", "k", "1", time));
        simulator.run().stored_entries()
    };
    assert!(stored("none") > 100 && stored("[self_join]") < 55);
}

#[test]
fn partial_results_of_many_keys_cross_in_a_few_bounded_bundles() {
    let mut simulator = Simulator::new(&pipeline("group_by: value, count: {store: n}"), &CATALOG, 1);
    simulator.restarts = 0;
    (0..12_000).for_each(|n| simulator.produce_to("in", 0, &format!("\"{:0200}\"", n % 4000), 1));
    // One fetch and one commit take them all.
    simulator.stalled = Some("none");
    let counts = compacted(simulator.run().read("out"));
    assert_eq!(counts.iter().filter(|line| line.record.value == 3.into()).count(), 4000);
    let bundles = simulator.read("app.n.repartition").len();
    assert!((20..50).contains(&bundles), "{bundles} bundles");
}
