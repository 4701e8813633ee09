use crate::trial::{SKIP, Trial, declare};

const COLUMNS: &str = "i INT, b BIGINT, d DOUBLE, m DECIMAL(5, 2), t STRING, n STRING, a ARRAY<INT>, p MAP<STRING, INT>, \
                       s STRUCT<x INT, y STRING>, at TIMESTAMP";
const ROW: &str = r#"src 0 null {"i":7,"b":3000000000,"d":2.5,"m":12.5,"t":"it's Tea","a":[3,1,2],"p":{"k":1},"s":{"x":4},"at":86400000}"#;

fn trial(settings: &str, expression: &str) -> Trial {
    Trial::new(&format!(
        "{settings}{}CREATE STREAM out AS SELECT {expression} AS r FROM src;",
        declare("STREAM src", COLUMNS)
    ))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(expression, expected)| {
        let mut trial = trial("", expression);
        let found = trial.pipe(ROW).map(|()| trial.output());
        (found != Ok(vec![format!(r#"null {{"R":{expected}}}"#)])).then(|| format!("{expression} gave {found:?}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn arithmetic_has_the_type_of_its_operands() {
    check(&[
        ("i / 2", "3"),
        ("-i / 2", "-3"),
        ("-i % 4", "-3"),
        ("i / 2e0", "3.5"),
        ("i + b", "3000000007"),
        ("m", "12.50"),
        ("m * 2", "25.00"),
        ("m + 0.001", "12.501"),
        ("d * i", "17.5"),
        ("ROUND(d)", "3"),
        ("CAST(CEIL(99.99) AS STRING)", r#""100.00""#),
        ("ROUND(-d)", "-2"),
        ("CAST(d AS INT)", "2"),
        ("CAST(i AS DECIMAL(4, 1))", "7.0"),
        ("CAST(b * 1e0 AS STRING)", r#""3.0E9""#),
    ]);
}

#[test]
fn a_comparison_with_null_is_false() {
    check(&[
        ("n = 'a'", "false"),
        ("n <> 'a'", "false"),
        ("n IS DISTINCT FROM t", "true"),
        ("n IS NULL", "true"),
        ("i BETWEEN 7 AND 8", "true"),
        ("i IN (1, 7)", "true"),
        ("CASE WHEN n = 'a' THEN 1 END", "null"),
        ("UCASE(n)", "null"),
        ("a[9] + 1", "null"),
        ("a[9] + 1 > i AND i > 1", "null"),
        ("CAST(n AS BOOLEAN) AND i < 1", "null"),
        ("COALESCE(n, t)", r#""it's Tea""#),
        ("at > '1970-01-01T12:00:00'", "true"),
    ]);
}

#[test]
fn text_stays_text() {
    check(&[
        (r"'a''b\' + ') OR (''c'", r#""a'b\\) OR ('c""#),
        ("t LIKE 'it_s %'", "true"),
        ("t LIKE 'it.s %'", "false"),
        ("SUBSTRING(t, -3)", r#""Tea""#),
        ("UCASE('straße') + LCASE('ΟΔΟΣ')", r#""STRASSEοδος""#),
        ("REPLACE('abc', '', '-')", r#""-a-b-c-""#),
        (r"REGEXP_REPLACE('a++b', '\++\p{L}+', '[&&]')", r#""a[&&]""#),
        ("PARSE_TIME('11:30', 'hh:mm')", "41400000"),
        ("CONCAT(t, n, '!')", r#""it's Tea!""#),
        ("MASK(t)", r#""xx-x-Xxx""#),
        ("SPLIT(t, ' ')", r#"["it's","Tea"]"#),
        (r"REGEXP_EXTRACT('(\w+)$', t, 1)", r#""Tea""#),
        (r#"EXTRACTJSONFIELD('{"a": [5, 6]}', '$.a[1]')"#, r#""6""#),
        (r#"STRUCT(`a"b.c'` := i)->`a"b.c'`"#, "7"),
        ("FORMAT_TIMESTAMP(at, 'yyyy-MM-dd HH:mm', 'Asia/Tokyo')", r#""1970-01-02 09:00""#),
        ("TIMESTAMPADD(HOURS, 1, at)", "90000000"),
    ]);
}

#[test]
fn collections_count_from_one_and_take_lambdas() {
    check(&[
        ("a[1]", "3"),
        ("a[-1]", "2"),
        ("a[9]", "null"),
        ("p['k'] + s->x", "5"),
        ("s", r#"{"X":4,"Y":null}"#),
        ("ARRAY[i, b]", "[7,3000000000]"),
        ("ARRAY_SORT(a, 'DESC')", "[3,2,1]"),
        ("TRANSFORM(a, x => x + i)", "[10,8,9]"),
        ("FILTER(a, x => x > 1)", "[3,2]"),
        ("REDUCE(a, 0, (total, x) => total * 10 + x)", "312"),
        ("TRANSFORM(p, (k, v) => UCASE(k), (k, v) => v * 2)", r#"{"K":2}"#),
    ]);
}

#[test]
fn what_ksqldb_hides_fails_or_is_counted() {
    for (expression, hidden) in [
        ("i / (i - 7)", "null"),
        ("CAST(t AS INT)", "null"),
        ("i * 2147483647", "2147483641"),
        ("PARSE_DATE(t, 'yyyy')", "null"),
        ("PARSE_TIME(CONCAT('14:30', n), 'hh:mm')", "null"),
        ("PARSE_TIME(CONCAT('99:30', n), 'kk:mm')", "null"),
        ("PARSE_TIMESTAMP(CONCAT('+01:99', n), 'XXX')", "null"),
        ("DATEADD(DAYS, 2147483647, FROM_DAYS(i))", "null"),
        ("COALESCE(a[9] + 1, i)", "null"),
        ("CAST(n AS BOOLEAN) OR i > 1", "null"),
        ("REGEXP_EXTRACT(CONCAT('[a-z&&[^a]]+', n), t)", "null"),
        ("REGEXP_EXTRACT(CONCAT('a++a', n), t)", "null"),
    ] {
        assert!(trial("", expression).pipe(ROW).is_err(), "{expression}");
        let mut skipping = trial(SKIP, expression);
        skipping.pipe(ROW).unwrap();
        assert_eq!(skipping.output(), [format!(r#"null {{"R":{hidden}}}"#)], "{expression}");
        assert_eq!(skipping.0.figures().skipped, 1, "{expression}");
    }
}

#[test]
fn nested_lists_are_checked_once() {
    let nested = (0..16).fold("i".to_owned(), |inner, _| format!("ARRAY[{inner}][1]"));
    let tested = (0..30).fold("(i = 7)".to_owned(), |inner, _| format!("({inner} IN (true))"));
    check(&[(&nested, "7"), (&tested, "true")]);
}
