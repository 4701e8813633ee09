//! Wrong files: each gets one error that points at its cause.

use rillway_topology::Topology;

use crate::script::pipeline;

/// In `marked`, `«` stands before the text that the error must point at, and `»`, if given, after it.
fn problem(marked: &str, message: &str) -> Option<String> {
    let (before, rest) = marked.split_once('«').expect("the case marks a place");
    let (line, column) = (before.split('\n').count(), before.rsplit('\n').next()?.chars().count() + 1);
    let Err(error) = Topology::from_yaml(&marked.replace(['«', '»'], ""), "f.yaml") else {
        return Some(format!("{marked}\nis accepted"));
    };
    let shown = error.to_string();
    let lines: Vec<_> = shown.lines().collect();
    let underlined = rest.split_once('»').map(|(text, _)| text.chars().count());
    let right = lines.len() == 3
        && lines[0].starts_with(&format!("f.yaml:{line}:{column}: "))
        && lines[0].contains(message)
        && underlined.is_none_or(|length| lines[2].matches('^').count() == length);
    (!right).then(|| format!("{marked}\nshould say {message:?} at {line}:{column}, but says\n{shown}"))
}

fn check(file: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    let problems: Vec<_> = cases.iter().filter_map(|(case, message)| problem(&file(case), message)).collect();
    assert!(problems.is_empty(), "{}", problems.join("\n\n"));
}

#[test]
fn an_error_shows_the_line_with_the_text_underlined() {
    let file = "application: app\r\nsources: {in: {stream: in}}\r\npipelines:\r\n  p: {from: in, steps: [filter: \"'é' = vlaue\"]}\r\n";
    let error = Topology::from_yaml(&format!("\u{feff}{file}"), "f.yaml").unwrap_err().to_string();
    let lines: Vec<_> = error.lines().collect();
    assert!(lines[0].starts_with("f.yaml:4:40: ") && lines[0].ends_with("did you mean `value`?"), "{error}");
    assert_eq!(
        lines[1..],
        ["4 |   p: {from: in, steps: [filter: \"'é' = vlaue\"]}", "  |                                        ^^^^^"]
    );
}

#[test]
fn in_the_document() {
    check(
        str::to_owned,
        &[
            ("«- application: a", "expected a mapping, found a list"),
            ("«sources: {in: {stream: in}}", "`application` is missing"),
            ("«application: a", "`sources` is missing"),
            ("application: «a.b»", "not a valid name"),
            ("«application»:\nsources: {}", "expected a name, found nothing"),
            ("application: a\n«application»: b", "given twice"),
            ("application: a\nsources: «{}", "needs a `stream` or a `table`"),
            ("application: a\nsources: «{g: {global_table: g}}", "needs a `stream` or a `table`"),
            ("application: a\nsources:\n  «- stream: in", "expected a mapping, found a list"),
            ("application: a\n---\n«application: b", "second document"),
            ("application: «*nowhere", "not valid YAML"),
            ("application: a\nsources: {in: «{stream: in]", "not valid YAML"),
        ],
    );
    for empty in ["", "# nothing\n", "---\n"] {
        assert_eq!(Topology::from_yaml(empty, "f.yaml").unwrap_err().to_string(), "f.yaml: the file is empty");
    }
}

#[test]
fn in_settings() {
    check(
        |setting| format!("application: app\n{setting}\n{}", pipeline("")),
        &[
            ("«garantee»: exactly_once", "did you mean `guarantee`?"),
            ("guarantee: «exactly-once»", "did you mean `exactly_once`?"),
            ("commit_interval: «100»", "duration"),
            ("commit_interval: «1h»", "the limit is 5m"),
            ("cache: «lots»", "not a size"),
            ("standbys: «-1»", "not a whole number"),
            ("standbys: «17»", "the limit is 16"),
            ("optimize: [«merge»]", "unknown rule `merge`"),
            ("on_error: «ignore»", "the choices are fail, skip, dead_letter"),
            ("on_error: «dead_letter»", "name the topic"),
            ("on_error: {«deadletter»: x}", "did you mean `dead_letter`?"),
            ("on_error: «{dead_letter: in}", "also an input or output"),
            ("on_error: «{dead_letter: app.counts.changelog}", "internal topics"),
        ],
    );
}

#[test]
fn in_sources() {
    check(
        |source| format!("application: app\nsources:\n  first: {{stream: first}}\n  s: {source}\n"),
        &[
            ("«flights»", "expected a mapping"),
            ("{«steam»: a}", "did you mean `stream`?"),
            ("«{stream: a, table: a}", "exactly one of stream, table, global_table"),
            ("{stream: «my topic»}", "not a valid topic name"),
            ("{stream: «logs-.*»}", "{pattern: 'REGEX'}"),
            ("{stream: {pattern: «'a('»}}", "not a valid pattern"),
            ("«{stream: []}", "at least one topic"),
            ("«{table: first}", "read twice"),
            ("«{stream: app.p.repartition}", "internal topics"),
            ("{stream: a, value_format: «jsno»}", "did you mean `json`?"),
            ("{stream: a, start: «lastest»}", "did you mean `latest`?"),
            ("{stream: a, start: «2024-13-01»}", "not an ISO 8601 time"),
            ("{stream: a, versioned: «1d»}", "is for tables"),
            ("{stream: a, timestamp: «valeu».at}", "did you mean `value`?"),
            ("«{table: a, retention: 1d}", "`retention` does not apply"),
            ("«{table: a, ttl: 0s}", "must be above 0"),
            ("{table: a, in_memory: «yes»}", "true, false"),
            ("«{global_table: a, versioned: 1d}", "cannot be versioned"),
            ("«{global_table: [a, b]}", "exactly one topic"),
        ],
    );
}

const SOURCES: &str =
    "application: app\nsources: {in: {stream: in}, other: {stream: b}, rows: {table: c}, codes: {global_table: d}}";

#[test]
fn in_pipelines() {
    check(
        |pipelines| format!("{SOURCES}\npipelines:\n  {pipelines}\n"),
        &[
            ("p: «{to: out}", "`from` is missing"),
            ("p: {from: «ohter»}", "did you mean `other`?"),
            ("p: {from: in, «step»: []}", "did you mean `steps`?"),
            ("p: {from: in, steps: «{filter: true}}", "expected a list"),
            ("p:\n    from: in\n    «to»:\n  q: {from: in}", "found nothing"),
            ("p: {from: in, to: «null»}", "found nothing"),
            ("p: {from: in, to: «x.changelog»}", "internal topics"),
            ("p: {from: in, to: «{topic: a, topic_expr: key}}", "exactly one of"),
            ("p: {from: in, steps: [group_by_key], to: «out»}", "grouped records"),
            ("p: {from: codes, to: «out»}", "a global table"),
            ("«in»: {from: other}", "already names"),
            ("p: {from: q}\n  q: {from: «p»}", "depends on itself"),
            ("p: {from: [in, «rows»]}", "this is a table"),
            ("p: {from: in, steps: [branch: [name: a]]}\n  q: {from: «p»}", "ends in a branch"),
            ("p: {from: in, steps: [group_by_key]}\n  q: {from: [p, p], steps: [«count: {store: s}]}", "`cogroup`"),
        ],
    );
}

fn steps(from: &'static str) -> impl Fn(&str) -> String {
    move |steps| {
        format!(
            "{SOURCES}\npipelines:\n  p:\n    from: {from}\n    steps:\n      - {}\n",
            steps.replace("; ", "\n      - ")
        )
    }
}

#[test]
fn in_steps() {
    check(
        steps("in"),
        &[
            ("«fliter»: true", "did you mean `filter`?"),
            ("«mapValues»: value", "did you mean `map_values`?"),
            ("«filter»", "expected an expression, found nothing"),
            ("filter: true\n        «map_values»: value", "a step has one key"),
            ("filter: «uper»(value) = 'A'", "did you mean `upper`?"),
            ("filter: \"«acc» > 1\"", "acc"),
            ("filter: «window».start > 1", "window"),
            ("filter: >-\n          «vlaue» > 1", "did you mean `value`?"),
            ("filter: >-\n          value.a > 1 AND\n          «vlaue».b > 1", "did you mean `value`?"),
            ("filter: |\n          value.a > 1 AND\n          «vlaue».b > 1", "did you mean `value`?"),
            ("filter: value.a > 1 AND\n          «vlaue».b > 1", "did you mean `value`?"),
            ("filter: 'key = ''a'' AND «vlaue» > 1'", "did you mean `value`?"),
            ("map_values: {a: concat(«key», value)}", "needs quotes"),
            ("map_values: {a: value.items«[1]}", "need quotes"),
            ("map: {«vaule»: 1}", "did you mean `value`?"),
            ("flat_map: «{key: item}", "`each` is missing"),
            ("print: «value»", "takes nothing"),
            ("branch: [{name: a}, «{name: b}]", "no record can reach"),
            ("branch: [{name: a}]; «print»", "last step"),
            ("«repartition: {partitions: 0}", "from 1 to 10000"),
            ("repartition; «repartition»", "would share the topic"),
            ("«through: {topic_expr: key}", "fixed name"),
            ("«to_stream»", "needs a table"),
            ("«count: {store: s}", "put `group_by` or `group_by_key` before it"),
            ("«to_table: {store: rows}", "already named `rows`"),
        ],
    );
    check(
        steps("rows"),
        &[
            ("«select_key: value", "put `to_stream` before it"),
            ("filter: «offset» > 1", "offset"),
            ("«suppress: {store: s, until: window_closes}", "needs a windowed aggregation"),
            ("suppress: {store: s, until: «window_close»}", "did you mean `window_closes`?"),
            ("group_by_key; «reduce: {store: s, add: acc + value}", "needs `subtract`"),
            ("group_by_key; aggregate: {store: s, fields: {m: «approx_count_distinct(value)}}", "use an exact one"),
            ("group_by_key; «count: {store: s, window: {tumbling: 1s}}", "can be windowed only if"),
            ("join: {with: «in»}", "put `to_stream` before the join"),
        ],
    );
}

#[test]
fn in_aggregations() {
    check(
        |step| steps("in")(&format!("group_by_key; {step}")),
        &[
            ("«count»", "`store` is missing"),
            ("count: «counts»", "expected a mapping, found a single value; its keys are "),
            ("count: {store: «a.b»}", "not a valid name"),
            ("count: {store: s, emit: «final»}", "only with a `window`"),
            ("count: {store: s, window: {«tumble»: 1s}}", "tumbling"),
            ("count: {store: s, window: {tumbling: «1 hour»}}", "duration"),
            ("count: {store: s, window: «{hopping: 1s}}", "`advance` is missing"),
            ("count: {store: s, window: {sliding: 1s, advance: «1s»}}", "only for hopping"),
            ("«count: {store: s, window: {tumbling: 0s}}", "above 0"),
            ("«count: {store: s, window: {hopping: 1s, advance: 2s}}", "at most the window's size"),
            ("«count: {store: s, window: {hopping: 1d, advance: 1ms}}", "the limit is 10000"),
            ("«count: {store: s, window: {tumbling: 1h}, retention: 1m}", "must cover the window"),
            ("aggregate: «{store: s, add: acc}", "`init` is missing"),
            ("aggregate: {store: s, fields: {n: «cuont»(*)}}", "did you mean `count`?"),
            ("aggregate: {store: s, fields: {n: «cuont»(DISTINCT value)}}", "did you mean `count`?"),
            ("aggregate: {store: s, fields: {n: count(*)}, init: «0»}", "does not go with `fields`"),
            ("«aggregate: {store: s, init: 0, add: acc, window: {session: 1s}}", "need `merge`"),
            ("reduce: {store: s, add: acc, subtract: «acc»}", "grouped tables"),
            ("cogroup: {store: s, init: 0, add: {«q»: acc}}", "unknown key `q`"),
        ],
    );
}

#[test]
fn in_joins() {
    check(
        steps("in"),
        &[
            ("join: {with: rows, «on»: left.id = right.id}", "set those with `select_key`"),
            ("filter: «left».id > 1", "write `value.left`"),
            ("join: {with: «row»}", "did you mean `rows`?"),
            ("join: {with: rows, type: «right»}", "the choices are inner, left, outer"),
            ("«join: {with: rows, type: outer}", "does not apply"),
            ("«join: {with: rows, grace: 1s, store: s}", "needs a versioned table"),
            ("«join: {with: rows, foreign_key: value.id}", "needs a `store`"),
            ("join: {with: codes, foreign_key: «right».id}", "right"),
            ("join: {with: codes, ttl: «1h»}", "keeps no state"),
            ("select_key: value; «join: {with: rows}", "needs a `store`"),
            ("«join: {with: other, store: s}", "needs `window"),
            ("«join: {with: other, window: {before: 1s}}", "needs a `store`"),
            ("join: {with: other, store: s, window: «{grace: 1s}}", "`before`, `after` or both"),
        ],
    );
}
