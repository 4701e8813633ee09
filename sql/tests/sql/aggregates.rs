use crate::trial::{SKIP, Trial, declare, run};

fn script(query: &str) -> String {
    declare("STREAM src", "k STRING KEY, g STRING, n INT") + "CREATE TABLE out AS " + query + ";"
}

/// Each record is a timestamp and its `n`, with the key `a`.
fn on_numbers(query: &str, records: &[(i64, &str)]) -> Vec<String> {
    let lines = Vec::from_iter(records.iter().map(|(time, n)| format!(r#"src {time} "a" {{"n":{n}}}"#)));
    run(&script(query), &Vec::from_iter(lines.iter().map(String::as_str)))
}

#[test]
fn each_aggregate_has_its_own_rule_for_null() {
    for (call, expected) in [
        ("COUNT(*)", "5"),
        ("COUNT(n)", "4"),
        ("COUNT_DISTINCT(n % 3)", "3"),
        ("SUM(n)", "12"),
        ("AVG(n)", "3.0"),
        ("MAX(n) - MIN(n)", "5"),
        ("COLLECT_LIST(n)", "[1,2,6,3,null]"),
        ("TOPK(n, 2)", "[6,3]"),
        ("EARLIEST_BY_OFFSET(n)", "1"),
        ("LATEST_BY_OFFSET(n)", "3"),
        ("LATEST_BY_OFFSET(n, false)", "null"),
        ("LATEST_BY_OFFSET(n, 2)", "[6,3]"),
        ("HISTOGRAM(CAST(n % 2 AS STRING))['0']", "2"),
    ] {
        let records = [(0, "1"), (0, "2"), (0, "6"), (0, "3"), (0, "null")];
        let output = on_numbers(&format!("SELECT k, {call} AS r FROM src GROUP BY k"), &records);
        assert_eq!(output.last().unwrap(), &format!(r#""a" {{"R":{expected}}}"#), "{call}");
    }
}

#[test]
fn having_deletes_a_row_that_no_longer_passes() {
    let output = on_numbers(
        "SELECT k, COUNT(*) AS c FROM src GROUP BY k HAVING SUM(n) > 2",
        &[(0, "1"), (1, "5"), (2, "-9"), (3, "0")],
    );
    assert_eq!(output, [r#""a" {"C":2}"#, r#""a" null"#]);
}

#[test]
fn an_aggregate_reads_the_old_key_of_a_row_that_is_grouped_by_another() {
    let records = [r#"src 0 "a" {"g":"x"}"#, r#"src 0 "b" {"g":"x"}"#];
    let output = run(&script("SELECT UCASE(g), COLLECT_SET(k) AS ks FROM src GROUP BY UCASE(g)"), &records);
    assert_eq!(output, [r#""X" {"KS":["a"]}"#, r#""X" {"KS":["a","b"]}"#]);
}

#[test]
fn a_row_whose_group_is_null_is_dropped_and_counted() {
    for group in ["g", "g, n"] {
        let mut trial = Trial::new(
            &script(&format!("SELECT {group}, COUNT(*) FROM src GROUP BY {group}"))
                .replace(" out ", " out WITH (key_format = 'JSON') "),
        );
        trial.pipe(r#"src 0 "a" {"n":1}"#).unwrap();
        assert_eq!((trial.output().len(), trial.0.figures().dropped.values().sum::<u64>()), (0, 1), "{group}");
    }
}

#[test]
fn a_table_takes_back_what_its_old_row_added() {
    let script = declare("TABLE staff", "id STRING PRIMARY KEY, team STRING, pay INT")
        + "CREATE TABLE out AS SELECT team, SUM(pay) AS pay FROM staff GROUP BY team;";
    let records = [
        r#"staff 0 "1" {"team":"x","pay":5}"#,
        r#"staff 0 "2" {"team":"x","pay":7}"#,
        r#"staff 0 "1" {"team":"y","pay":6}"#,
    ];
    assert_eq!(run(&script, &records)[2..], [r#""x" {"PAY":7}"#, r#""y" {"PAY":6}"#]);
}

#[test]
fn windows_tumble_hop_and_merge() {
    let sum =
        |window, records| on_numbers(&format!("SELECT k, SUM(n) AS s FROM src WINDOW {window} GROUP BY k"), records);
    assert_eq!(
        sum(
            "TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 SECOND)",
            &[(100, "1"), (1500, "2"), (200, "4"), (2000, "8"), (300, "16")]
        ),
        [r#""a"@0..1000 {"S":1}"#, r#""a"@1000..2000 {"S":2}"#, r#""a"@0..1000 {"S":5}"#, r#""a"@2000..3000 {"S":8}"#]
    );
    assert_eq!(
        sum("HOPPING (SIZE 2 SECONDS, ADVANCE BY 1 SECOND)", &[(1500, "1")]),
        [r#""a"@0..2000 {"S":1}"#, r#""a"@1000..3000 {"S":1}"#]
    );
    assert_eq!(
        sum("SESSION (1 SECOND)", &[(0, "1"), (900, "2")]),
        [r#""a"@0..0 {"S":1}"#, r#""a"@0..0 null"#, r#""a"@0..900 {"S":3}"#]
    );
}

#[test]
fn emit_final_waits_for_the_window_to_close() {
    let query = "SELECT k, WINDOWEND AS e, COUNT(*) AS c FROM src WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT FINAL";
    assert_eq!(on_numbers(query, &[(1, "0"), (2, "0"), (1000, "0")]), [r#""a"@0..1000 {"E":1000,"C":2}"#]);
}

#[test]
fn a_null_value_is_no_row() {
    for clauses in ["", "WHERE n IS NULL", "WINDOW TUMBLING (SIZE 1 HOUR)", "WINDOW SESSION (1 HOUR)"] {
        let output = run(
            &script(&format!("SELECT k, COUNT(*) AS c FROM src {clauses} GROUP BY k")),
            &[r#"src 0 "a" null"#, r#"src 0 "a" {}"#],
        );
        assert!(matches!(&output[..], [only] if only.ends_with(r#" {"C":1}"#)), "{clauses}: {output:?}");
    }
}

#[test]
fn a_sum_beyond_its_type_fails_or_wraps_and_is_counted() {
    for (of, most, wrapped) in [("INT", i32::MAX.into(), i32::MIN.into()), ("BIGINT", i64::MAX, i64::MIN)] {
        let script = declare("STREAM src", &format!("k STRING KEY, n {of}"))
            + "CREATE TABLE out AS SELECT k, SUM(n) AS s FROM src GROUP BY k;";
        let add = |trial: &mut Trial| [most, 1].map(|n| trial.pipe(&format!(r#"src 0 "a" {{"n":{n}}}"#)).is_ok());
        assert_eq!(add(&mut Trial::new(&script)), [true, false], "{of}");
        let mut skipping = Trial::new(&format!("{SKIP}{script}"));
        assert_eq!(add(&mut skipping), [true, true], "{of}");
        assert_eq!((&skipping.output()[1], skipping.0.figures().skipped), (&format!(r#""a" {{"S":{wrapped}}}"#), 1));
    }
}

#[test]
fn large_values_that_lie_close_together_keep_their_correlation() {
    let records = [(0, "1700000001"), (0, "null"), (0, "1700000002"), (0, "1700000004")];
    let output = on_numbers("SELECT k, CORRELATION(n, 5 - n) AS r FROM src GROUP BY k", &records);
    assert_eq!(output.last().unwrap(), r#""a" {"R":-1.0}"#);
}
