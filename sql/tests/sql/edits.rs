use rillway_plan::{Start, Work, edit};

use crate::trial::{declare, read};

const SCRIPT: &str = "CREATE STREAM src (g INT, n INT) WITH (kafka_topic = 'src', value_format = 'DELIMITED');
                      CREATE TABLE totals AS SELECT g, SUM(n) AS total FROM src WHERE n > 0 GROUP BY g;";

/// The stores that are lost if `old` is replaced by `new` in the script.
fn discards(old: &str, new: &str) -> Vec<String> {
    assert!(SCRIPT.contains(old));
    let [running, next] = [SCRIPT, &SCRIPT.replace(old, new)].map(|it| read(it).unwrap().plan_offline(2, &[]).unwrap());
    edit::compare(&running, &next, &[]).unwrap().discards
}

#[test]
fn state_outlives_edits_that_leave_its_meaning() {
    for (old, new) in [
        ("n INT)", "n INT, note STRING)"),
        ("AS total", "AS total, SUM(n) * 2 AS twice"),
        ("GROUP BY g;", "GROUP BY g HAVING SUM(n) > 5;"),
        ("CREATE STREAM", "SET 'on_error' = 'skip'; CREATE STREAM"),
        ("CREATE TABLE", "CREATE STREAM copy AS SELECT * FROM src; CREATE TABLE"),
    ] {
        assert_eq!(discards(old, new), [""; 0], "{new}");
    }
}

#[test]
fn state_that_would_mean_something_else_is_not_kept() {
    for (old, new) in [("SUM(n)", "MAX(n)"), ("g INT", "g STRING"), ("g INT, n INT", "n INT, g INT")] {
        assert_eq!(discards(old, new), ["TOTALS"], "{new}");
    }
}

#[test]
fn whole_rows_are_not_kept_when_their_topic_gains_a_column() {
    for (right, within, store) in [("TABLE b", "", "B"), ("STREAM b", "WITHIN 1 HOUR", "O-B")] {
        let key = if within.is_empty() { "k STRING PRIMARY KEY" } else { "k STRING KEY" };
        let [running, next] = ["y INT", "y INT, z INT"].map(|columns| {
            let query = format!("CREATE STREAM o AS SELECT * FROM a JOIN b {within} ON a.k = b.k;");
            let sources = declare("STREAM a", "k STRING KEY, x INT") + &declare(right, &format!("{key}, {columns}"));
            read(&(sources + &query)).unwrap().plan_offline(2, &[]).unwrap()
        });
        assert_eq!(edit::compare(&running, &next, &[]).unwrap().discards, [store]);
    }
}

/// The stores that are lost if one query over the streams `a` and `b` is replaced by another.
fn discards_of_join(old: &str, new: &str) -> Vec<String> {
    let [running, next] = [old, new].map(|query| {
        let sources = declare("STREAM a", "k STRING KEY, x INT") + &declare("STREAM b", "k STRING KEY, y INT");
        read(&format!("{sources}CREATE STREAM o AS {query};")).unwrap().plan_offline(2, &[]).unwrap()
    });
    edit::compare(&running, &next, &[]).unwrap().discards
}

#[test]
fn rows_that_wait_in_a_join_are_not_kept_when_they_lack_a_column() {
    let [plain, wider, timed] = ["a.x", "a.x, b.y", "a.x, a.ROWTIME AS sent"]
        .map(|columns| format!("SELECT a.k, {columns} FROM a JOIN b WITHIN 1 HOUR ON a.k = b.k"));
    assert_eq!(discards_of_join(&plain, &wider), [""; 0]);
    assert_eq!(discards_of_join(&timed, &timed), [""; 0]);
    assert_eq!(discards_of_join(&plain, &timed), ["O-B"]);
    assert_eq!(discards_of_join(&timed, &plain), ["O-B"]);
}

#[test]
fn unmatched_rows_that_wait_are_not_kept_by_a_join_that_no_longer_waits() {
    let [waiting, eager] = ["GRACE PERIOD 1 MINUTE", ""]
        .map(|grace| format!("SELECT a.k, a.x, b.y FROM a LEFT JOIN b WITHIN 1 HOUR {grace} ON a.k = b.k"));
    assert_eq!(discards_of_join(&waiting, &eager), ["O-B"]);
    assert_eq!(discards_of_join(&eager, &waiting), [""; 0]);
}

#[test]
fn joined_rows_of_tables_are_not_kept_when_they_lack_a_column() {
    let plan = |rest: &str| {
        let sources =
            declare("TABLE a", "k STRING PRIMARY KEY, x INT") + &declare("TABLE b", "k STRING PRIMARY KEY, y INT");
        let query = format!("CREATE TABLE o AS SELECT a.k, a.x FROM a JOIN b ON a.k = b.k {rest};");
        read(&(sources + &query)).unwrap().plan_offline(2, &[]).unwrap()
    };
    let discards = |old, new| edit::compare(&plan(old), &plan(new), &[]).unwrap().discards;
    assert_eq!(discards("WHERE b.y > 0", "WHERE b.y > 1"), [""; 0]);
    assert_eq!(discards("", "WHERE b.y > 0"), ["O"]);
}

#[test]
fn a_start_holds_for_the_declared_streams_of_later_queries() {
    let script = declare("STREAM a", "k STRING KEY, x INT")
        + &declare("TABLE b", "k STRING PRIMARY KEY, y INT")
        + "SET 'auto.offset.reset' = 'latest';
           CREATE STREAM o AS SELECT a.k, y FROM a JOIN b ON a.k = b.k;
           CREATE STREAM p AS SELECT * FROM o;";
    let topology = read(&script).unwrap();
    let late = topology.logical().graph.nodes.iter().filter_map(|node| match &node.work {
        Work::Source(source, _) if source.start == Start::Latest => Some(source.topics.names()[0].as_str()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(late), ["a"]);
    let again = script + "UNSET 'auto.offset.reset'; CREATE STREAM q AS SELECT * FROM a;";
    assert!(read(&again).err().unwrap().contains("from another start"));
}

#[test]
fn groups_of_a_joined_column_are_not_kept_when_the_join_is_by_another() {
    let [running, next] = ["origin", "dest"].map(|by| {
        let sources = declare("STREAM a", "k STRING KEY, origin STRING, dest STRING")
            + &declare("TABLE b", "k STRING PRIMARY KEY, city STRING");
        let query =
            format!("CREATE TABLE o AS SELECT b.city, COUNT(*) AS n FROM a JOIN b ON a.{by} = b.k GROUP BY b.city;");
        read(&(sources + &query)).unwrap().plan_offline(2, &[]).unwrap()
    });
    assert_eq!(edit::compare(&running, &next, &[]).unwrap().discards, ["O"]);
}
