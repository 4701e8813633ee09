//! `CREATE FUNCTION`.

use crate::trial::{SKIP, Trial, declare, read, run};

fn script(function: &str, query: &str) -> String {
    let stream = declare("STREAM s", "k STRING KEY, n INT, t TIMESTAMP, d DATE, name STRING");
    format!("{stream}CREATE FUNCTION {function} WITH (python = 'functions.py');\nCREATE {query};")
}

const RECORD: &str = r#"s 0 "a" {"n": 3, "t": 1500, "d": 1, "name": "float"}"#;

#[test]
fn arguments_and_results_have_their_declared_types() {
    let result =
        |function, call| run(&script(function, &format!("STREAM out AS SELECT k, {call} AS x FROM s")), &[RECORD]);
    assert_eq!(result("kind(x DOUBLE) RETURNS STRING", "kind(n)"), [r#""a" {"X":"float 3.0"}"#]);
    assert_eq!(result("kind(x DATE) RETURNS STRING", "KIND(d)"), [r#""a" {"X":"date 1970-01-02"}"#]);
    let time = r#""a" {"X":"datetime 1970-01-01 00:00:01.500000+00:00"}"#;
    assert_eq!(result("kind(x TIMESTAMP) RETURNS STRING", "kind(t)"), [time]);
    assert_eq!(result("same(x ARRAY<TIMESTAMP>) RETURNS ARRAY<TIMESTAMP>", "same(ARRAY[t])"), [r#""a" {"X":[1500]}"#]);
    assert_eq!(result("made(x STRING) RETURNS DECIMAL(4, 2)", "made(name)"), [r#""a" {"X":0.10}"#]);
    assert_eq!(result("serial() RETURNS INT", "serial() + 1"), [r#""a" {"X":2}"#]);
}

#[test]
fn it_is_called_in_keys_aggregates_and_their_results() {
    let query = "TABLE out AS SELECT inverse(n) AS g, inverse(SUM(inverse(n))) AS x FROM s GROUP BY inverse(n)";
    let script = script("inverse(x INT) RETURNS INT", query);
    assert_eq!(run(&script, &[RECORD, RECORD]), [r#"4 {"X":3}"#, r#"4 {"X":1}"#]);
}

#[test]
fn a_result_of_another_type_is_an_error_of_its_record() {
    let script = script("made(x STRING) RETURNS INT", "STREAM out AS SELECT k, made(name) AS x FROM s");
    let error = Trial::new(&script).pipe(RECORD).unwrap_err();
    assert!(error.contains("the function `made`: its result") && error.contains("not of the type INT"), "{error}");
    assert_eq!(run(&format!("{SKIP}{script}"), &[RECORD]), [r#""a" {"X":null}"#]);
}

#[test]
fn mistakes_are_found_before_anything_runs() {
    for (function, call, cause) in [
        ("same(x INT) RETURNS INT", "same(name)", "3:"),
        ("same(x INT) RETURNS INT", "same(n, n)", "SAME takes (INT"),
        ("ucase(x INT) RETURNS INT", "n", "built-in"),
        ("absent(x INT) RETURNS INT", "n", "does not define `absent`"),
        ("same(x INT)", "n", "RETURNS"),
    ] {
        let error = read(&script(function, &format!("STREAM out AS SELECT k, {call} AS x FROM s"))).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
