use rillway_plan::edit;

use crate::trial::read;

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
