//! Where repartitions go, and what durable things are called.

use rillway_plan::{Catalog, Plan, TopicRole};

use crate::script::{pipeline, plan, sorted, topology};

fn repartitions(plan: &Plan) -> Vec<String> {
    let topics = plan.layout().topics.iter();
    let shown = topics.filter_map(|topic| match &topic.role {
        TopicRole::Repartition { reason } => Some(format!("{} x{}: {reason}", topic.name, topic.partitions)),
        _ => None,
    });
    shown.map(|line| line.replace("app.", "").replace(".repartition", "")).collect()
}

fn durable(plan: &Plan) -> Vec<String> {
    let topics = plan.layout().topics.iter().filter(|topic| topic.role.is_internal()).map(|topic| topic.name.clone());
    sorted(topics.chain(plan.layout().stores.iter().map(|store| store.name.clone())).collect())
}

#[test]
fn a_changed_key_is_repartitioned_only_where_it_meets_state() {
    let count = "group_by_key, count: {store: n}";
    let cases: [(String, &[&str]); 9] = [
        ("select_key: value, filter: true".into(), &[]),
        (format!("map_values: 1, flat_map_values: '[1]', filter: true, print, {count}"), &[]),
        (format!("select_key: value, filter: true, {count}"), &["n x4: the key has changed"]),
        ("map: {key: value}, to_table: {store: t}".into(), &["t x4: the key has changed"]),
        (format!("flat_map: {{each: value, key: item}}, {count}"), &["n x4: the key has changed"]),
        (format!("select_key: value, through: t, {count}"), &[]),
        (format!("select_key: value, repartition: {{partitions: 7}}, {count}"), &["p x7: the topology asks for it"]),
        (
            "group_by: value, count: {store: a}, suppress: {store: s, until: 1s}, to_stream, group_by_key, count: {store: b}".into(),
            &["a x4: the key has changed"],
        ),
        (format!("{count}, group_by: value, count: {{store: m}}"), &["m x4: the key has changed"]),
    ];
    for (steps, expected) in cases {
        assert_eq!(repartitions(&plan(&pipeline(&steps), &[("in", 4)])), expected, "{steps}");
    }
}

#[test]
fn inputs_that_lie_differently_are_brought_together() {
    let window = "store: j, window: {before: 1s}";
    let cases: [(_, _, _, _, &[&str]); 11] = [
        ("stream: a", "table: b", "", [6, 6], &[]),
        ("stream: a", "table: b", "", [6, 1], &["p-b.left x1: 6 partitions meet 1"]),
        ("stream: a", "stream: b", window, [2, 6], &["j.left x6: 2 partitions meet 6"]),
        ("table: a", "table: b", "store: j", [6, 2], &["j.right x6: 2 partitions meet 6"]),
        ("stream: a, key_format: long", "table: b, key_format: long", "", [3, 3], &[]),
        (
            "stream: a, key_format: int",
            "table: b, key_format: long",
            "",
            [3, 3],
            &["p-b.left x3: int keys meet long keys"],
        ),
        (
            "stream: a, key_format: json",
            "table: b",
            "",
            [3, 3],
            &["p-b.left x3: equal JSON keys may be spelt, and so placed, differently"],
        ),
        ("stream: a, key_format: json", "global_table: b", "foreign_key: value", [6, 1], &[]),
        ("stream: a", "table: b", "store: j, foreign_key: value", [6, 2], &["j.left x2: the key has changed"]),
        (
            "stream: [a, c]",
            "table: b",
            "",
            [3, 3],
            &["p-b.left x3: its topics differ in partition count or key format"],
        ),
        (
            "table: a",
            "table: b",
            "store: j, foreign_key: value",
            [6, 2],
            &["j.answers x6: the key has changed", "j.requests x2: the key has changed"],
        ),
    ];
    for (left, right, join, [a, b], expected) in cases {
        let file = format!(
            "sources: {{a: {{{left}}}, b: {{{right}}}}}\npipelines: {{p: {{from: a, steps: [join: {{with: b, {join}}}]}}}}"
        );
        assert_eq!(sorted(repartitions(&plan(&file, &[("a", a), ("b", b), ("c", 5)]))), expected, "{file}");
    }
}

const LARGE: &str = "
on_error: {dead_letter: events-bad}
sources: {a: {stream: {pattern: 'events-.*'}}, t: {table: t}, u: {table: u}, g: {global_table: g}}
pipelines:
  x: {from: a, steps: [through: events-mid, group_by: value]}
  y: {from: a, steps: [join: {with: t}, group_by: value]}
  both: {from: [x, y], steps: [cogroup: {store: both, init: 0, add: {x: acc, y: acc}}], to: events-out}
  rows: {from: t, steps: [join: {with: u}, join: {with: both, store: fk, foreign_key: value}], to: rows}";
const CATALOG: [(&str, u32); 5] = [("events-1", 6), ("events-2", 2), ("t", 3), ("u", 4), ("g", 9)];

#[test]
fn durable_names_do_not_move_when_the_file_is_edited() {
    let before = durable(&plan(LARGE, &CATALOG));
    assert!(
        ["app.both.x.repartition", "app.both.changelog", "rows-u"]
            .iter()
            .all(|name| before.contains(&name.to_string()))
    );
    for (from, to) in [
        ("steps: [", "steps: [filter: true, "),
        ("pipelines:", "pipelines:\n  new: {from: a, steps: [group_by: 1, count: {store: new}]}"),
        ("steps: [join: {with: u}", "steps: [join: {with: u, store: new}, join: {with: u}"),
        ("from: [x, y]", "from: [y, x]"),
    ] {
        let edited = LARGE.replace(from, to).replace("filter: true, cogroup", "cogroup");
        let mut after = durable(&plan(&edited, &CATALOG));
        after.retain(|name| !name.contains("new"));
        let moved = |name: &&String| !after.contains(name) && !name.contains("rows-u.");
        assert_eq!(before.iter().find(moved), None, "{to}");
        assert!(after.iter().all(|name| before.contains(name)), "{to}: {after:?}");
    }
}

#[test]
fn planning_again_gives_the_same_layout() {
    let layout = plan(LARGE, &CATALOG).layout().clone();
    assert_eq!(topology(LARGE).plan(&layout.catalog).unwrap().layout(), &layout);
    let mut created: Catalog = layout.topics.iter().map(|topic| (topic.name.clone(), topic.partitions)).collect();
    created.extend([("unrelated".into(), 50), ("events-app.s.changelog".into(), 50)]);
    assert_eq!(topology(LARGE).plan(&created).unwrap().layout(), &layout);
    assert_eq!(layout.sub_topologies[0].inputs, ["events-1", "events-2"]);
    assert_eq!(layout.topic("events-out").unwrap().partitions, 6);
    for store in layout.stores.iter().filter(|store| store.name != "g") {
        let changelog = layout.topic(store.changelog.as_ref().unwrap()).unwrap();
        assert_eq!(changelog.partitions, layout.sub_topologies[store.sub_topology.unwrap()].tasks);
    }
}

#[test]
fn a_stores_meaning_changes_with_its_contents_only() {
    let meaning = |steps: &str| plan(&pipeline(steps), &[("in", 1)]).layout().stores[0].meaning.clone();
    let base = meaning("group_by: value.a, count: {store: n, window: {tumbling: 1h}}");
    assert_eq!(meaning("filter: true, group_by: value.a, count: {store: n, window: {tumbling: 60m, grace: 1s}}"), base);
    assert_ne!(meaning("group_by: value.b, count: {store: n, window: {tumbling: 1h}}"), base);
    assert_ne!(meaning("group_by: value.a, count: {store: n, window: {tumbling: 2h}}"), base);
}

#[test]
fn what_the_log_lacks_or_cannot_carry_is_refused() {
    let refusal = |body: &str, topic: &str, partitions| {
        topology(body).plan(&Catalog::from([(topic.into(), partitions)])).err().unwrap().to_string()
    };
    assert!(
        refusal(&pipeline(""), "inn", 1)
            .starts_with("app.yaml:2:15: the input topic `in` does not exist; did you mean `inn`?")
    );
    assert!(refusal("sources: {a: {stream: {pattern: 'x.*'}}}", "ax", 1).contains("no topic matches"));
    let windowed = pipeline("group_by: value, count: {store: n, window: {tumbling: 1h}}");
    assert!(
        refusal(&windowed, "in", 2901).contains("2901 tasks would write `app.n.repartition`, and the limit is 2900")
    );
    let ordered = pipeline("group_by: value, aggregate: {store: n, fields: {last: last(value)}}");
    assert!(refusal(&ordered, "in", 561).contains("561 tasks would write `app.n.repartition`, and the limit is 560"));
}

#[test]
fn a_start_is_refused_on_a_topic_that_the_application_writes() {
    let file = "application: a\nsources: {a: {stream: t, start: latest}, b: {stream: u}}
pipelines: {p: {from: b, to: t}, q: {from: a, to: out}}";
    let error = rillway_topology::Topology::from_yaml(file, "f").unwrap_err().to_string();
    assert!(error.starts_with("f:3:") && error.contains("`t` is read from its first record"), "{error}");
}

#[test]
fn a_source_s_values_count_as_kept_wherever_state_may_hold_a_whole_one() {
    let cases = [
        ("filter: value.n > 1", false),
        ("map_values: {whole: value}", false),
        ("group_by: value.user, count: {store: s}", false),
        ("group_by_key, aggregate: {store: s, fields: {last: last(value.inner)}}", false),
        ("map_values: {n: value.n}, to_table: {store: s}", false),
        ("to_table: {store: s}", true),
        ("filter: value.n > 1, map_values: {whole: value}, to_table: {store: s}", true),
        ("group_by_key, aggregate: {store: s, fields: {last: last(value)}}", true),
        ("group_by: value, count: {store: s}", true),
    ];
    for (steps, is_kept) in cases {
        let plan = plan(&pipeline(steps), &[("in", 2)]);
        let reader = plan.sub_topologies.iter().find(|part| &*part.inputs[0].topic == "in").unwrap();
        assert_eq!(reader.keeps_values_of(reader.inputs[0].node), is_kept, "{steps}");
    }
}
