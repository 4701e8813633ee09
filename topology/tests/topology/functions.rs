//! Python functions. `reference` also runs random topologies with calls in every step.

use rillway_engine::{Batching, Driver, DriverError};
use rillway_functions::Settings;
use rillway_plan::edit::{self, Verdict};
use rillway_record::RawRecord;
use rillway_topology::Topology;

use crate::script::{pipe, pipeline, plan, shown, topology};
use crate::simulator::Simulator;

const FUNCTIONS: &str = "
functions:
  same: {python: functions.py}
  kind: {python: functions.py}
  made: {python: functions.py}
  serial: {python: functions.py}
  grown: {python: functions.py}
  inverse: {python: functions.py}
  inverses: {python: functions.py, batch: true}
  fatal: {python: functions.py, timeout: 300ms}
  secret: {python: functions.py}
  by_name: {python: functions.py, batch: true}
  large: {python: functions.py}
  picky: {python: functions.py, timeout: 300ms}
";
const TOGETHER: Batching = Batching { records: 100, batches_per_commit: 1000, piece_bytes: 1 << 20, restarts: false };

fn driver(body: &str) -> Driver {
    let plan = topology(&format!("{FUNCTIONS}{body}")).plan_lockstep(&[], false).unwrap();
    // In one process, `serial` counts all calls.
    let settings = Settings { processes: 1, ..Settings::allowing(&plan.logical.graph.functions) };
    Driver::with_functions(&plan, &settings).unwrap()
}

/// The values that these give, as one batch.
fn run(driver: &mut Driver, values: &[&str]) -> Result<Vec<String>, DriverError> {
    let records = Vec::from_iter(values.iter().map(|it| ("in", RawRecord::new(Some(b"k"), Some(it.as_bytes()), 5))));
    driver.pipe_together(&records, TOGETHER)?;
    Ok(driver.take_output().iter().map(|line| line.record.value.to_string()).collect())
}

fn mapped(expression: &str, values: &[&str]) -> Vec<String> {
    run(&mut driver(&pipeline(&format!("map_values: \"{expression}\""))), values).unwrap()
}

#[test]
fn values_are_pythons_own_on_the_way_there_and_back() {
    let given = ["1", "1.50", "1e0", "123456789012345678901234567890", "\"é\\n\"", "true", "{\"a\":\n[0.5]}"];
    let kinds = "int 1|Decimal 1.50|float 1.0|int 123456789012345678901234567890|str é\n|bool True|dict {'a': [Decimal('0.5')]}";
    assert_eq!(mapped("kind(value)", &given).join("|"), kinds);
    let computed = "[kind(to_timestamp(value)), kind(DATE '2024-03-09'), kind(value / 2), kind(CAST(value AS DECIMAL(5, 0))), kind(NULL)]";
    let kinds = r#"["datetime 1970-01-01 00:00:03+00:00","date 2024-03-09","float 1.5","Decimal 3","NoneType None"]"#;
    assert_eq!(mapped(computed, &["3"]), [kinds]);

    let names = ["decimal", "float", "nan", "time", "date", "big", "nested"].map(|name| format!("\"{name}\""));
    let again = "Decimal 1.50|float 0.1|float nan|datetime 2024-03-09 00:02:03.000004+00:00|date 2024-03-09|\
                 int 1180591620717411303424|dict {'a': [1, None, b'x']}";
    assert_eq!(mapped("kind(made(value))", &names.each_ref().map(String::as_str)).join("|"), again);
    assert_eq!(mapped("grown(value)", &["1", "2"]), ["[1]", "[1,2]"]);
}

#[test]
fn only_the_records_that_reach_a_call_make_it_and_each_once() {
    let steps = "filter: value > 0, map_values: 'CASE WHEN value % 2 = 0 THEN serial() ELSE 0 END'";
    assert_eq!(run(&mut driver(&pipeline(steps)), &["2", "-2", "1", "2", "4"]).unwrap(), ["1", "0", "2", "3"]);
    assert_eq!(mapped("coalesce(try(inverse(value)), -serial())", &["1", "0", "2", "0"]), ["12", "-1", "6", "-2"]);
}

#[test]
fn items_and_timers_have_calls_of_their_own() {
    let mut items = driver(&pipeline("flat_map: {each: value, value: serial()}"));
    assert_eq!(run(&mut items, &["[0,0,0]"]).unwrap(), ["1", "2", "3"]);
    let step = "match: {store: s, pattern: a+, within: 10ms, grace: 0ms, value: serial()}";
    let mut timers = driver(&pipeline(&format!("group_by_key, {step}")));
    [("a", 0), ("b", 0), ("c", 99)].into_iter().for_each(|(key, at)| pipe(&mut timers, "in", key, "0", at).unwrap());
    assert_eq!(shown(&timers.take_output()), ["a=1", "b=2"]);
}

#[test]
fn a_guess_that_hangs_holds_no_record_up() {
    let mut driver = driver(&pipeline("group_by_key, aggregate: {store: s, init: 0, add: 'picky(acc, value)'}"));
    assert_eq!(run(&mut driver, &["1", "2", "3"]).unwrap(), ["1", "2", "3"]);
}

#[test]
fn large_answers_come_a_few_at_a_time_up_to_a_limit() {
    assert_eq!(mapped("len(large(value))", &["1"; 45]), ["500000"; 45]);
    let mut driver = driver(&pipeline("map_values: 'list_transform(range(value), lambda x: len(large(x)))'"));
    assert!(run(&mut driver, &["200"]).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn the_calls_of_a_batch_are_made_together_wherever_they_stand() {
    assert_eq!(mapped("inverses(value)", &["1", "2", "3"]), ["12 among 3", "6 among 3", "4 among 3"]);
    assert_eq!(
        mapped("list_transform(value, lambda x: inverses(x))", &["[1,2]", "[3]"]).concat(),
        r#"["12 among 3","6 among 3"]["4 among 3"]"#
    );
    let folded = pipeline("group_by_key, aggregate: {store: s, fields: {all: list(inverses(value))}}");
    assert_eq!(run(&mut driver(&folded), &["1", "2"]).unwrap()[1], r#"{"all":["12 among 2","6 among 2"]}"#);
    let joined = pipeline("join: {with: in, store: s, window: {before: 1s, after: 1s}, value: inverses(left * right)}");
    assert!(run(&mut driver(&joined), &["1", "2"]).unwrap().iter().all(|it| !it.ends_with("among 1")));
}

#[test]
fn a_hot_key_whose_arguments_depend_on_answers_takes_about_one_call_a_record() {
    let mut driver = driver(&pipeline("group_by_key, reduce: {store: s, add: 'serial(acc, value)'}"));
    let last: u32 = run(&mut driver, &["0"; 100]).unwrap()[99].parse().unwrap();
    assert!((99..=200).contains(&last), "{last}");
}

#[test]
fn an_exception_fails_its_record_alone_and_names_its_line() {
    for step in ["map_values: inverse(value)", "map_values: inverses(value)"] {
        let mut skipping = driver(&format!("on_error: skip\n{}", pipeline(step)));
        let values = run(&mut skipping, &["1", "0", "2", "3"]).unwrap();
        assert_eq!(Vec::from_iter(values.iter().map(|it| it.split(' ').next().unwrap())), ["12", "6", "4"]);
        let error = skipping.figures().last_error.unwrap();
        assert!(error.contains("offset 1") && error.contains("ZeroDivisionError"), "{error}");
        let line: usize = error.split("(functions.py, line ").nth(1).unwrap().trim_end_matches(')').parse().unwrap();
        assert!(include_str!("functions.py").lines().nth(line - 1).unwrap().contains("12 // x"), "{error}");
    }
    let error = run(&mut driver(&pipeline("map_values: made(value)")), &["\"set\""]).unwrap_err().to_string();
    assert!(error.contains("cannot hold the set"), "{error}");
    let error = run(&mut driver(&pipeline("map_values: by_name(value)")), &["1"]).unwrap_err().to_string();
    assert!(error.contains("it returned a dict"), "{error}");
}

#[test]
fn a_record_that_kills_the_process_each_time_is_found() {
    for (poison, cause) in [("\"exit\"", "ended with status 3"), ("\"memory\"", "ran out of its 2048 MiB")] {
        let mut driver = driver(&format!("on_error: skip\n{}", pipeline("map_values: fatal(value)")));
        assert_eq!(run(&mut driver, &[poison, "1", "2", poison, "3"]).unwrap(), ["1", "2", "3"]);
        let (skipped, error) = (driver.figures().skipped, driver.figures().last_error.unwrap());
        assert!(skipped == 2 && error.contains("offset 3") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_lone_record_that_kills_the_process_is_an_outage_until_another_call_has_succeeded() {
    let start = || driver(&format!("on_error: skip\n{}", pipeline("map_values: fatal(value)")));
    let error = run(&mut start(), &["\"exit\""]).unwrap_err().to_string();
    assert!(error.contains("the function `fatal` fails: its process ended with status 3"), "{error}");

    let mut proven = start();
    assert_eq!(run(&mut proven, &["1"]).unwrap(), ["1"]);
    assert!(run(&mut proven, &["\"exit\""]).unwrap().is_empty());
    assert_eq!(proven.figures().skipped, 1);
}

#[test]
fn no_record_is_bad_for_a_timeout_or_where_every_call_is_fatal() {
    let outage = |values: &'static [&str]| {
        let mut driver = driver(&format!("on_error: skip\n{}", pipeline("map_values: fatal(value)")));
        let error = run(&mut driver, values).unwrap_err().to_string();
        (error, driver.figures().skipped)
    };
    let [slow, dying] =
        [&["1", "\"loop\""], &["\"exit\"", "\"memory\""]].map(|it| std::thread::spawn(move || outage(it)));
    let ((slow, skipped), (dying, also_skipped)) = (slow.join().unwrap(), dying.join().unwrap());
    assert!(slow.contains("did not return within 300ms") && dying.contains("its process"), "{slow}\n{dying}");
    assert_eq!((skipped, also_skipped), (0, 0));
}

#[test]
fn python_gets_only_some_variables_and_runs_only_where_allowed() {
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok());
    assert_eq!(mapped("secret(value) IS NULL", &["\"CARGO_MANIFEST_DIR\"", "\"PATH\""]), ["true", "false"]);
    let plan = topology(&format!("{FUNCTIONS}{}", pipeline("map_values: same(value)"))).plan_lockstep(&[], false);
    let error = pipe(&mut Driver::new(&plan.unwrap()).unwrap(), "in", "k", "1", 0).unwrap_err().to_string();
    assert!(error.contains("--python"), "{error}");
}

#[test]
fn a_timestamp_and_a_stores_rows_can_call_too() {
    let body = pipeline("group_by_key, aggregate: {store: s, fields: {t: inverse(max(timestamp))}}");
    let mut driver = driver(&body.replace("stream: in", "stream: in, timestamp: inverse(value)"));
    assert_eq!(run(&mut driver, &["6", "3"]).unwrap(), [r#"{"t":6}"#, r#"{"t":3}"#]);
    assert_eq!(shown(&driver.store("s").unwrap()), [r#"k={"t":3}"#]);
}

#[test]
fn a_task_without_stores_commits_while_it_waits_and_repeats_nothing() {
    let file = format!(
        "{FUNCTIONS}{}  q: {{from: in, to: copy}}\n",
        "sources: {in: {stream: in}}\npipelines:\n  p: {from: in, steps: [map_values: same(value)], to: out}\n"
    );
    let mut simulator = Simulator::new(&file, &[("in", 1)], 1);
    simulator.produce("in", "k", "1", 1);
    simulator.catch_up(0);
    simulator.produce("in", "k", "2", 2);
    simulator.one_piece(0).unwrap();
    simulator.commit(0).unwrap();
    let read = |simulator: &Simulator| ["out", "copy"].map(|topic| shown(&simulator.read(topic)).join(" "));
    assert_eq!((simulator.commits_between_pieces, read(&simulator)), (1, ["k=1", "k=1"].map(String::from)));
    simulator.restart(0);
    assert_eq!(read(simulator.run()), ["k=1 k=2", "k=1 k=2"]);
}

#[test]
fn a_store_that_depends_on_a_changed_function_is_in_doubt() {
    let version = |steps: &str, address: &str| {
        plan(&format!("functions: {{f: {{http: 'http://127.0.0.1:1/{address}'}}}}\n{}", pipeline(steps)), &[("in", 1)])
    };
    for (steps, verdict) in [
        ("group_by: f(value), count: {store: s}", Verdict::Incompatible),
        ("group_by_key, aggregate: {store: s, fields: {n: sum(f(value))}}", Verdict::Incompatible),
        ("map_values: f(value), to_table: {store: s}", Verdict::Kept),
        ("map_values: f(value), group_by_key, count: {store: s}", Verdict::Kept),
    ] {
        let judged =
            |address, keep: &[String]| edit::compare(&version(steps, "a"), &version(steps, address), keep).unwrap();
        let found = judged("b", &[]).stores.remove(0);
        assert_eq!(found.verdict, verdict, "{steps}");
        assert_eq!(found.reason.contains("the function `f` has changed"), verdict != Verdict::Kept, "{}", found.reason);
        assert_eq!([judged("a", &[]), judged("b", &["s".into()])].map(|it| it.stores[0].verdict), [Verdict::Kept; 2]);
    }
}

#[test]
fn a_tables_filter_changes_only_with_the_functions_that_it_calls() {
    for (condition, refiltered) in [("value > 1", vec![]), ("f(value) > 1", vec!["out"])] {
        let body = pipeline(&format!("group_by_key, count: {{store: s}}, filter: {condition}"));
        let [old, new] = ["a", "b"].map(|path| {
            let file = format!("application: a\nfunctions: {{f: {{http: 'http://127.0.0.1:1/{path}'}}}}\n{body}");
            Topology::from_yaml(&file, "f").unwrap().logical().graph.clone()
        });
        let found = edit::refiltered(&old, &new, false);
        assert_eq!(Vec::from_iter(found.iter().map(String::as_str)), refiltered, "{condition}");
    }
}

#[test]
fn a_service_is_never_asked_about_a_tables_old_row() {
    let read = |steps: &str| {
        let body = pipeline(steps).replace("stream: in", "table: in");
        Topology::from_yaml(&format!("application: a\nfunctions: {{f: {{http: 'http://127.0.0.1:1'}}}}\n{body}"), "f")
    };
    for steps in [
        "group_by: f(value), count: {store: s}",
        "map_values: f(value), group_by: value, count: {store: s}",
        "group_by: value, aggregate: {store: s, fields: {n: sum(f(value))}}",
        "map_values: f(value), join: {with: in}",
    ] {
        assert!(read(steps).unwrap_err().to_string().contains("to_table"), "{steps}");
    }
    read("map_values: f(value), to_table: {store: kept}, group_by: value, count: {store: s}").unwrap();
}

#[test]
fn a_wrong_declaration_is_refused_at_its_place() {
    for (declared, cause) in [
        ("lower: {http: 'http://a'}", "built-in"),
        ("f: {http: 'http://me:secret@a'}", "no login"),
        ("f: {http: 'ftp://a'}", "must start with http"),
        ("f: {http: 'http://a', batch: true}", "is for Python"),
        ("f: {http: 'http://a', timeout: 0s}", "from 1ms"),
        ("f: {python: missing.py}", "was not given"),
        ("f: {python: other.py}", "does not define `f`"),
    ] {
        let text = format!("application: a\nfunctions: {{{declared}}}\n{}", pipeline(""));
        let error =
            Topology::from_files(&text, "f", &[("other.py".into(), "x = 1".into())].into()).unwrap_err().to_string();
        assert!(error.starts_with("f:2:") && error.contains(cause), "{error}");
    }
}
