//! Aggregates, windows, `deduplicate`, `sort` and `over` give what DuckDB gives, on several partitions and with restarts.

use std::collections::BTreeMap;

use fastrand::Rng;
use rillway_record::{RecordLine, Value, json};

use crate::duckdb::in_duckdb;
use crate::script::{compacted, pipeline};
use crate::simulator::{Simulator, seeds};

const MINUTE: i64 = 60_000;
/// 2024-03-01, so that a few weeks cross changes of the clocks.
const START: i64 = 1_709_251_200_000;
const PARTITIONS: usize = 3;

/// Aggregates as both write them. `$` is `value.` here, and nothing in DuckDB.
const EXACT: [&str; 27] = [
    "count(DISTINCT $s)",
    "sum($d)",
    "min($s)",
    "max($d)",
    "max({n: $n, u: $u})",
    "max($n, 3)",
    "min($s, 4)",
    "arg_max($s, $u)",
    "arg_min($n, $u, 5) FILTER (WHERE $n > 0)",
    "median($n)",
    "median($s)",
    "quantile_cont($u, 0.9)",
    "quantile_cont($n, [0, 0.25, 1])",
    "quantile_disc($d, 0.35)",
    "quantile_disc($s, 0.7)",
    "stddev($n)",
    "variance($d)",
    "var_pop($u)",
    "histogram($k || ($u % 3))",
    "bool_and($n > -9)",
    "bool_or($n > 8)",
    "first($s ORDER BY $n DESC, $u)",
    "last($u ORDER BY $n NULLS FIRST, $d DESC, $u)",
    "list($n ORDER BY $u DESC)",
    "list(DISTINCT $n ORDER BY $n DESC)",
    "string_agg($n, '|' ORDER BY $s, $u)",
    "string_agg(DISTINCT $k || $n ORDER BY $k || $n)",
];

/// Those for which DuckDB must be told the order, which is `?` here.
const IN_ORDER: [&str; 4] = ["first($n?)", "last($s?)", "list($n?)", "string_agg($n, '-'?)"];

struct Row {
    /// The record's own key, which names a table's row.
    id: usize,
    time: i64,
    /// `k`, `n`, `d`, `s` and `u`, as JSON. A tombstone has none.
    fields: Option<[String; 5]>,
}

/// Records in the order in which one task would read them. They lie `step` apart, and up to five steps out of order.
fn input(seed: u64, step: i64, is_table: bool) -> Vec<Row> {
    let mut rng = Rng::with_seed(seed);
    let mut rows = Vec::from_iter((0..260).map(|turn: i64| {
        let fields = [
            format!("\"k{}\"", rng.usize(..6).saturating_sub(3)),
            if rng.usize(..8) == 0 { "null".into() } else { rng.i8(-10..10).to_string() },
            format!("{}.{:02}", rng.i16(-300..300), rng.u8(1..100)),
            // So long that a few of them leave the row.
            format!("\"{}{}\"", rng.usize(..70), "x".repeat(120)),
            ((turn * 7919 + 13) % 1009 - 500).to_string(),
        ];
        // Pauses end sessions, and empty frames.
        let time = START + (turn + turn / 48 * 30) * step;
        Row { id: rng.usize(..90), time, fields: (!is_table || rng.usize(..7) > 0).then_some(fields) }
    }));
    rows.chunks_mut(6).for_each(|near| rng.shuffle(near));
    let mut newest = [0; PARTITIONS];
    let mut stamped = Vec::from_iter(rows.into_iter().map(|row| {
        let own = &mut newest[partition_of(&row)];
        *own = row.time.max(*own);
        (*own, row)
    }));
    stamped.sort_by_key(|(stamp, _)| *stamp);
    stamped.into_iter().map(|(_, row)| row).collect()
}

fn partition_of(row: &Row) -> usize {
    rillway_record::partition_for(format!("r{}", row.id).as_bytes(), PARTITIONS as u32).0 as usize
}

struct Case {
    steps: String,
    /// Gives a `key`, the `start` of a window or NULL, and a `value`. `input` has the records, with their time `t` and
    /// their place `a`, and `latest` has a table's rows.
    query: String,
    source: &'static str,
    step: i64,
    /// Every record counts, and not only each key's last.
    gives_stream: bool,
}

fn case(steps: impl ToString, query: impl ToString) -> Case {
    Case { steps: steps.to_string(), query: query.to_string(), source: "stream", step: MINUTE, gives_stream: false }
}

/// The same fields for a topology and for DuckDB, which gets `order` where one is needed and `suffix` after each.
fn fields(aggregates: &[&str], order: &str, suffix: &str) -> [String; 2] {
    let object = |field: &dyn Fn(&str) -> String| {
        let named = aggregates.iter().enumerate().map(|(index, text)| format!("f{index}: {}", field(text)));
        format!("{{{}}}", Vec::from_iter(named).join(", "))
    };
    [
        object(&|text| format!("{:?}", text.replace('$', "value.").replace('?', ""))),
        object(&|text| text.replace('$', "").replace('?', &format!(" ORDER BY {order}")) + suffix),
    ]
}

fn aggregations() -> Vec<Case> {
    let (both, mut cases) = ([&EXACT[..], &IN_ORDER].concat(), Vec::new());
    let aggregate =
        |fields: &str, options: &str| format!("group_by: value.k, aggregate: {{store: s, fields: {fields}{options}}}");
    // Those that need no order are combined before their repartition.
    for aggregates in [&EXACT[..], &IN_ORDER] {
        let [ours, theirs] = fields(aggregates, "a", "");
        cases.push(case(aggregate(&ours, ""), format!("SELECT k, NULL, {theirs} FROM input GROUP BY k")));
    }
    let [ours, theirs] = fields(&both, "t", "");
    cases.push(Case {
        source: "table",
        ..case(aggregate(&ours, ""), format!("SELECT k, NULL, {theirs} FROM latest GROUP BY k"))
    });
    let [ours, theirs] = fields(&EXACT, "", "");
    let sessions = "SELECT *, sum(opens) OVER (PARTITION BY k ORDER BY t) AS session FROM \
                    (SELECT *, coalesce(t - lag(t) OVER (PARTITION BY k ORDER BY t) > 240000, true)::INT AS opens FROM input)";
    cases.push(case(
        aggregate(&ours, ", window: {session: 4m}"),
        format!("SELECT k, min(t), {theirs} FROM ({sessions}) GROUP BY k, session"),
    ));
    let hops =
        "SELECT *, (t - 420000) // 1800000 * 1800000 + 420000 - back * 1800000 AS w FROM input, range(2) r(back)";
    let window = ", window: {hopping: 1h, advance: 30m, offset: 7m}";
    cases.push(case(aggregate(&ours, window), format!("SELECT k, w, {theirs} FROM ({hops}) GROUP BY k, w")));
    let [ours, theirs] = fields(&["count(*)", "arg_max($n, $u)", "variance($n)", "bool_or($n > 8)"], "", "");
    cases.push(case(aggregate(&ours, window), format!("SELECT k, w, {theirs} FROM ({hops}) GROUP BY k, w")));
    let [ours, theirs] = fields(&["mode($n)", "mode($s)"], "", "");
    let theirs = theirs.replace("(n)", "(n ORDER BY n)").replace("(s)", "(s ORDER BY s)");
    for (source, rows) in [("stream", "input"), ("table", "latest")] {
        cases.push(Case {
            source,
            ..case(aggregate(&ours, ""), format!("SELECT k, NULL, {theirs} FROM {rows} GROUP BY k"))
        });
    }
    cases
}

fn windows() -> Vec<Case> {
    let local = |unit: &str, zone: &str| {
        format!("epoch_ms(timezone('{zone}', date_trunc('{unit}', timezone('{zone}', to_timestamp(t / 1000)))))")
    };
    let mut cases = Vec::new();
    for (unit, zone, hours) in [
        ("day", "America/New_York", 1),
        ("day", "Australia/Lord_Howe", 3),
        ("week", "Europe/Berlin", 5),
        ("month", "Asia/Kathmandu", 11),
        ("quarter", "America/Santiago", 29),
        ("year", "UTC", 41),
    ] {
        let steps = format!(
            "group_by: value.k, count: {{store: s, window: {{calendar: {unit}, zone: {zone}, grace: 9d}}, emit: final}}"
        );
        let query = format!("SELECT k, {} AS w, count(*) FROM input GROUP BY ALL", local(unit, zone));
        cases.push(Case { step: hours * 60 * MINUTE, gives_stream: true, ..case(steps, query) });
    }
    let small = "(SELECT k, t // 600000 AS w, sum(u) AS u, min(t) AS t FROM input GROUP BY ALL)";
    let [ours, theirs] = fields(&["count(*)", "sum($u)", "min($u)", "median($u)", "list($u?)"], "w", "");
    for [first, second] in [["", ""], [", emit: final", ""], ["", ", emit: final"]] {
        let sums = format!(
            "group_by: value.k, aggregate: {{store: small, fields: {{u: sum(value.u)}}, window: {{tumbling: 10m, grace: 6m}}{first}}}"
        );
        let query = format!("SELECT k, w // 6 * 3600000, {theirs} FROM {small} GROUP BY ALL");
        let steps =
            format!("{sums}, group_by_key, aggregate: {{store: s, fields: {ours}, window: {{tumbling: 1h}}{second}}}");
        cases.push(Case { gives_stream: !second.is_empty(), ..case(steps, query) });
        let top = "{top: 'arg_max(value.k, value.u, 2)'}";
        let query = |key, start| {
            format!("SELECT {key}, {start}, {{top: list(k ORDER BY u DESC, k)[:2]}} FROM {small} GROUP BY w")
        };
        let ranked = format!("{sums}, map_values: {{k: key, u: value.u}}");
        let steps = format!(
            "{ranked}, group_by: \"'all'\", aggregate: {{store: s, fields: {top}, window: {{tumbling: 10m}}{second}}}"
        );
        cases.push(case(steps, query("'all'", "w * 600000")));
        let steps = format!("{ranked}, group_by: window.start, aggregate: {{store: s, fields: {top}}}");
        cases.push(case(steps, query("(w * 600000)::TEXT", "NULL")));
    }
    let steps = "group_by: value.k, count: {store: small, window: {tumbling: 30m}}, group_by: value % 2, \
                 count: {store: s, window: {calendar: day, zone: Asia/Kolkata}}, filter: value > 0";
    let counts = "(SELECT min(t) AS t, count(*) AS n FROM input GROUP BY k, t // 1800000)";
    let query = format!("SELECT (n % 2)::TEXT, {}, count(*) FROM {counts} GROUP BY ALL", local("day", "Asia/Kolkata"));
    cases.push(Case { step: 13 * MINUTE, ..case(steps, query) });
    cases
}

fn sequences() -> Vec<Case> {
    let (both, mut cases) = ([&EXACT[..], &IN_ORDER, &["count(*)"]].concat(), Vec::new());
    let mut over = |before: &str, frame: &str, aggregates: &[&str], order: &str, others: &str| {
        let [ours, theirs] = fields(aggregates, order, "");
        let steps = format!(
            "{before}group_by: value.k, over: {{store: s{frame}, value: [value.u, 'lag(value.u, 2)', {ours}]}}"
        );
        let place = if before.is_empty() { "a" } else { "t" };
        let numbered = format!(
            "SELECT *, row_number() OVER w AS i, lag(u, 2) OVER w AS l FROM input WINDOW w AS (PARTITION BY k ORDER BY {place})"
        );
        let query = format!(
            "WITH r AS ({numbered}), own AS (SELECT k AS k0, i AS i0, t AS t0, u AS u0, l AS l0 FROM r) \
             SELECT k0, NULL, {{a: u0, b: l0, c: {theirs}}} FROM own JOIN r ON k = k0 AND i <= i0 {others} GROUP BY k0, u0, l0"
        );
        cases.push(Case {
            gives_stream: true,
            ..case(steps + ", map_values: {a: 'value[1]', b: 'value[2]', c: 'value[3]'}", query)
        });
    };
    over("", "", &["count(*)", "median($u)", "last($n?)", "max($n, 2)"], "i", "");
    over("", ", rows: 12", &both, "i", "AND i > i0 - 12");
    over("", ", range: 25m", &both, "t", "AND t BETWEEN t0 - 1500000 AND t0");
    over("", ", range: 2m", &["sum($u)", "min($s)"], "t", "AND t BETWEEN t0 - 120000 AND t0");
    over(
        "sort: {store: held, grace: 6m}, ",
        ", range: 9m",
        &["sum($u)", "list($u?)"],
        "t",
        "AND t BETWEEN t0 - 540000 AND t0",
    );
    for (by, column) in [("by: value.n, ", "n"), ("", "id")] {
        let steps = format!("deduplicate: {{store: s, {by}within: 40m}}, map_values: value.u");
        let passes =
            format!("len(list_filter(passed, lambda p: p.b = {column}::TEXT AND abs(p.t - t) <= 2400000)) = 0");
        let query = format!(
            "WITH RECURSIVE r(i, passed) AS (SELECT 0, []::STRUCT(b TEXT, t BIGINT, a INT)[] UNION ALL SELECT i + 1, \
             CASE WHEN {passes} THEN list_append(passed, {{b: {column}::TEXT, t: t, a: a}}) ELSE passed END FROM r JOIN input ON a = i) \
             SELECT id, NULL, u FROM input WHERE a IN (SELECT unnest(passed).a FROM r WHERE i = 260)"
        );
        cases.push(Case { gives_stream: true, ..case(steps, query) });
    }
    cases
}

fn as_table(rows: &[Row]) -> String {
    let values = rows.iter().enumerate().map(|(place, Row { id, time, fields })| {
        let fields = fields.as_ref().map_or(["NULL"; 5].join(", "), |it| it.join(", ").replace('"', "'"));
        format!("({place}, 'r{id}', {time}, {fields})")
    });
    format!(
        "input(a, id, t, k, n, d, s, u) AS (VALUES {}), latest AS (FROM \
         (FROM input QUALIFY a = max(a) OVER (PARTITION BY id)) WHERE k IS NOT NULL)",
        Vec::from_iter(values).join(", ")
    )
}

fn run(case: &Case, rows: &[Row], seed: u64) -> Vec<RecordLine> {
    let file = pipeline(&case.steps).replace("{stream: in}", &format!("{{{}: in}}", case.source));
    let mut simulator = Simulator::new(&file, &[("in", PARTITIONS as u32)], seed);
    for Row { id, time, fields } in rows {
        let value = fields.as_ref().map(|[k, n, d, s, u]| format!(r#"{{"k":{k},"n":{n},"d":{d},"s":{s},"u":{u}}}"#));
        simulator.produce("in", format!("r{id}"), value.as_deref().unwrap_or("null"), *time);
    }
    let lines = simulator.close().read("out");
    if case.gives_stream { lines } else { compacted(lines) }
}

/// Where two results differ. Numbers may differ in their last digits if one is a `DOUBLE`.
fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    let first = |ours: Vec<(String, Value)>, theirs: Vec<(String, Value)>| {
        if ours.len() != theirs.len() {
            return Some(format!(" has {} items, not {}", ours.len(), theirs.len()));
        }
        let inner = |((name, a), (other, b)): (&(String, Value), &(String, Value))| {
            if name == other {
                difference(a, b).map(|it| format!(".{name}{it}"))
            } else {
                Some(format!(" has {name}, not {other}"))
            }
        };
        ours.iter().zip(&theirs).find_map(inner)
    };
    let parts = |value: &Value| match value {
        Value::List(items) => Some(items.iter().enumerate().map(|(at, item)| (at.to_string(), item.clone())).collect()),
        Value::Object(it) => {
            Some(it.entries().unwrap().into_iter().map(|(name, field)| (name.into(), field)).collect())
        }
        _ => None,
    };
    match (parts(ours).zip(parts(theirs)), ours.to_float().zip(theirs.to_float())) {
        (Some((ours, theirs)), _) => first(ours, theirs),
        (_, Some((a, b))) if matches!(theirs.plain(), Value::Float(_)) && (a - b).abs() <= 1e-9 * (1.0 + b.abs()) => {
            None
        }
        _ => (ours != theirs).then(|| format!(" is {ours:?}, not {theirs:?}")),
    }
}

fn check(cases: &[Case]) {
    let runs = Vec::from_iter((0..seeds() / 6).flat_map(|seed| cases.iter().map(move |case| (seed, case))));
    let inputs = Vec::from_iter(runs.iter().map(|(seed, case)| input(*seed, case.step, case.source == "table")));
    let queries = runs.iter().zip(&inputs).map(|((_, case), rows)| {
        let all = format!("(WITH {} SELECT list(r) FROM ({}) r(key, start, value))", as_table(rows), case.query);
        ("NULL".to_owned(), all)
    });
    let answers = in_duckdb(&Vec::from_iter(queries));
    assert_eq!(answers.len(), runs.len());
    let mut wrong = Vec::new();
    for (((seed, case), rows), answer) in runs.iter().zip(&inputs).zip(answers) {
        let Ok(Value::List(expected)) = json::parse(&answer) else { panic!("{answer} for {}", case.query) };
        let expected = expected.iter().map(|row| {
            let Value::Object(row) = row else { panic!("{row:?}") };
            Vec::from_iter(row.entries().unwrap().into_iter().map(|(_, field)| field))
        });
        let found = run(case, rows, *seed).into_iter().map(|RecordLine { record, window, .. }| {
            vec![record.key, window.map(|window| window.start).into(), record.value]
        });
        // A stream's results for one key are told apart by their first field.
        let by_key = |rows: Vec<Vec<Value>>| {
            let mut sorted = BTreeMap::<_, Vec<_>>::new();
            for row in rows {
                let start = format!("{:?}", row[2]).split(',').next().filter(|_| case.gives_stream).map(String::from);
                sorted.entry(format!("{} {:?} {start:?}", row[0], row[1])).or_default().push(row[2].clone());
            }
            Value::Object(sorted.into_iter().map(|(key, values)| (key, values.into())).collect())
        };
        let found = difference(&by_key(found.collect()), &by_key(expected.collect()));
        wrong.extend(found.map(|difference| format!("seed {seed}: the result{difference}\n  in {}", case.steps)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn aggregates_of_streams_tables_and_windows_equal_duckdb() {
    check(&aggregations());
}

#[test]
fn calendar_windows_and_roll_ups_equal_duckdb() {
    check(&windows());
}

#[test]
fn over_sort_and_deduplicate_equal_duckdb() {
    check(&sequences());
}
