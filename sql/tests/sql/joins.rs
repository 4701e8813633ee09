use crate::trial::{declare, read, run};

fn script(kinds: [&str; 2], query: &str) -> String {
    let side = |kind: &str, name: &str| {
        declare(
            &format!("{kind} {name}"),
            &format!("k STRING {}KEY, v STRING", if kind == "TABLE" { "PRIMARY " } else { "" }),
        )
    };
    format!("{}{}CREATE {} out AS {query};", side(kinds[0], "l"), side(kinds[1], "r"), kinds[0])
}

const STREAMS: [&str; 2] = ["STREAM"; 2];

#[test]
fn streams_meet_within_their_window() {
    let query = "SELECT * FROM l JOIN r WITHIN (1 SECOND, 2 SECONDS) GRACE PERIOD 1 MINUTE ON l.k = r.k";
    let records = [
        r#"l 5000 "a" {"v":"x"}"#,
        r#"r 3999 "a" {"v":"early"}"#,
        r#"r 7000 "a" {"v":"y"}"#,
        r#"r 7001 "a" {"v":"late"}"#,
    ];
    assert_eq!(run(&script(STREAMS, query), &records), [r#""a" {"L_V":"x","R_K":"a","R_V":"y"}"#]);
}

#[test]
fn a_row_without_a_partner_waits_only_if_a_grace_period_is_stated() {
    let records = [r#"l 0 "a" {"v":"x"}"#, r#"r 500 "a" {"v":"y"}"#];
    let join = |grace| {
        run(
            &script(STREAMS, &format!("SELECT l.k, r.v AS v FROM l LEFT JOIN r WITHIN 1 SECOND {grace} ON l.k = r.k")),
            &records,
        )
    };
    assert_eq!(join(""), [r#""a" {"V":null}"#, r#""a" {"V":"y"}"#]);
    assert_eq!(join("GRACE PERIOD 1 SECOND"), [r#""a" {"V":"y"}"#]);
}

#[test]
fn where_comes_before_an_inner_join_only_if_that_changes_no_result() {
    let query = |kind, test| {
        script(STREAMS, &format!("SELECT l.k, r.v AS v FROM l {kind} JOIN r WITHIN 1 SECOND ON l.k = r.k WHERE {test}"))
    };
    let records =
        [r#"r 0 "a" {"v":"1"}"#, r#"r 1 "a" {"v":"2"}"#, r#"r 2 "lone" {"v":"text"}"#, r#"l 3 "a" {"v":"x"}"#];
    assert_eq!(run(&query("INNER", "r.v <> '1' AND l.v = 'x' AND l.v <> r.v"), &records), [r#""a" {"V":"2"}"#]);
    assert_eq!(run(&query("INNER", "CAST(r.v AS INT) = 2"), &records), [r#""a" {"V":"2"}"#]);
    assert!(run(&query("LEFT", "r.v IS NULL"), &records).is_empty());

    let plan = read(&query("INNER", "r.v = '2'")).unwrap().plan_offline(1, &[]).unwrap();
    let place = |step| plan.layout().sub_topologies[0].nodes.iter().position(|node| node.name.contains(step)).unwrap();
    assert!(place("filter") < place("join"));
}

#[test]
fn a_stream_looks_up_a_table_by_any_expression() {
    let query = "SELECT r.k, l.k AS own, r.v AS v FROM l JOIN r ON LCASE(l.v) = r.k";
    let records = [
        r#"l 0 "1" {"v":"A"}"#,
        r#"r 1 "a" {"v":"found"}"#,
        r#"l 2 "2" {"v":"A"}"#,
        r#"r 3 "a" null"#,
        r#"l 4 "3" {"v":"A"}"#,
    ];
    assert_eq!(run(&script(["STREAM", "TABLE"], query), &records), [r#""a" {"OWN":"2","V":"found"}"#]);
}

#[test]
fn a_full_join_of_tables_has_a_key_of_its_own() {
    let query = "SELECT ROWKEY, l.k AS lk, r.k AS rk FROM l FULL OUTER JOIN r ON l.k = r.k";
    let records = [r#"r 0 "a" {}"#, r#"l 1 "a" {}"#, r#"r 2 "a" null"#, r#"l 3 "a" null"#];
    assert_eq!(
        run(&script(["TABLE"; 2], query), &records),
        [r#""a" {"LK":null,"RK":"a"}"#, r#""a" {"LK":"a","RK":"a"}"#, r#""a" {"LK":"a","RK":null}"#, r#""a" null"#]
    );
}

#[test]
fn a_foreign_key_follows_changes_of_both_tables() {
    let query = "SELECT l.k, r.v AS v FROM l JOIN r ON l.v = r.k";
    let records = [r#"l 0 "1" {"v":"a"}"#, r#"r 1 "a" {"v":"old"}"#, r#"r 2 "a" {"v":"new"}"#, r#"l 3 "1" {"v":"b"}"#];
    let output = run(&script(["TABLE"; 2], query), &records);
    assert_eq!(output[output.len() - 3..], [r#""1" {"V":"old"}"#, r#""1" {"V":"new"}"#, r#""1" null"#]);
}

#[test]
fn a_later_join_reads_the_columns_of_an_earlier_one() {
    let query = "SELECT t.k, l.v + r.v + t.v AS v FROM l JOIN r ON l.k = r.k JOIN t ON r.v = t.k";
    let script = declare("TABLE t", "k STRING PRIMARY KEY, v STRING") + &script(["STREAM", "TABLE"], query);
    let records = [r#"t 0 "b" {"v":"c"}"#, r#"r 0 "1" {"v":"b"}"#, r#"l 1 "1" {"v":"a"}"#];
    assert_eq!(run(&script, &records), [r#""b" {"V":"abc"}"#]);
}

#[test]
fn the_key_of_an_absent_side_matches_nothing_in_a_later_join() {
    let output = |right, joins: &str, records: &[&str]| {
        let query = format!("SELECT t.k, l.v AS own, t.v AS v FROM l {joins}");
        run(&(declare("TABLE t", "k STRING PRIMARY KEY, v STRING") + &script(["STREAM", right], &query)), records)
    };
    let (row, paired) = (r#"t 0 "a" {"v":"found"}"#, r#""a" {"OWN":"paired","V":"found"}"#);
    let records = [row, r#"l 1 "a" {"v":"alone"}"#, r#"r 2 "a" {}"#, r#"l 3 "a" {"v":"paired"}"#];
    assert_eq!(output("TABLE", "LEFT JOIN r ON l.k = r.k JOIN t ON r.k = t.k", &records), [paired]);
    assert_eq!(
        output("TABLE", "LEFT JOIN r ON l.k = r.k LEFT JOIN t ON r.k = t.k", &records),
        [r#"null {"OWN":"alone","V":null}"#, paired]
    );
    let records = [row, r#"r 1 "a" {}"#, r#"l 2 "a" {"v":"paired"}"#];
    assert_eq!(output("STREAM", "RIGHT JOIN r WITHIN 1 SECOND ON l.k = r.k JOIN t ON l.k = t.k", &records), [paired]);
}

#[test]
fn tables_are_not_joined_by_the_key_of_a_side_that_may_be_absent() {
    let check = |kind: &str, side: &str| {
        let query = format!("SELECT t.k, t.v AS v FROM l {kind} JOIN r ON l.k = r.k JOIN t ON {side}.k = t.k");
        read(&(declare("TABLE t", "k STRING PRIMARY KEY, v STRING") + &script(["TABLE"; 2], &query))).map(drop)
    };
    for (kind, present, absent) in [("LEFT", "l", "r"), ("RIGHT", "r", "l")] {
        assert_eq!(check(kind, present), Ok(()));
        assert!(check(kind, absent).unwrap_err().contains("an earlier outer join may lack"));
        assert_eq!(check("INNER", absent), Ok(()));
    }
}
