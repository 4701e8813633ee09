//! How a table's deletions and expired rows reach later steps.

use crate::script::{driver, pipe, pipeline, shown};

/// What these steps make of a table that gets these changes, 10 ms apart.
fn after(options: &str, steps: &str, changes: &[(&str, &str)]) -> Vec<String> {
    let mut driver = driver(&pipeline(&format!("to_table: {{store: t, {options}}}, {steps}")));
    (0..).zip(changes).for_each(|(turn, (key, value))| pipe(&mut driver, "in", key, value, turn * 10).unwrap());
    shown(&Vec::from_iter(driver.take_output().into_iter().filter(|line| line.topic == "out")))
}

#[test]
fn a_deletion_passes_through_the_mappings_of_a_stream_unless_one_tests_for_it() {
    for (steps, expected) in [
        ("map_values: [value.n]", ["a=[1]", "a=null"]),
        ("map: {key: upper(key), value: [value.n]}", ["A=[1]", "A=null"]),
        ("select_key: upper(key), repartition, peek: key, map_values: 'coalesce(value.n, 0)'", ["A=1", "A=null"]),
        ("through: between, map_values: [value.n]", ["a=[1]", "a=null"]),
        ("map_values: [value IS NULL]", ["a=[false]", "a=[true]"]),
        ("map: {value: 'if(value IS NOT NULL, value.n, -1)'}", ["a=1", "a=-1"]),
        ("map_values: value.n, map_values: 'coalesce(value, 0)'", ["a=1", "a=0"]),
    ] {
        let found = after("", &format!("to_stream, {steps}"), &[("a", r#"{"n":1}"#), ("a", "null")]);
        assert_eq!(found, expected, "{steps}");
    }
}

#[test]
fn a_null_value_of_a_plain_stream_is_mapped_like_any_other() {
    let mut driver = driver(&pipeline("map_values: [key]"));
    pipe(&mut driver, "in", "a", "null", 0).unwrap();
    assert_eq!(shown(&driver.take_output()), [r#"a=["a"]"#]);
}

#[test]
fn a_group_of_fields_goes_with_its_last_row_and_not_before() {
    let changes =
        [("a", r#"{"g":1,"n":5}"#), ("b", r#"{"g":1}"#), ("a", "null"), ("b", r#"{"g":1}"#), ("b", r#"{"g":2}"#)];
    for total in ["sum(value.n)", "sum(value.n) + 0 * count(*)"] {
        let steps =
            format!("group_by: value.g, aggregate: {{store: s, fields: {{n: {total}}}}}, map_values: [value.n]");
        assert_eq!(
            after("", &steps, &changes),
            ["1=[5]", "1=[5]", "1=[null]", "1=[null]", "1=null", "2=[null]"],
            "{total}"
        );
    }
}

#[test]
fn a_silent_expiry_leaves_later_totals_alone() {
    let (total, changes) = ("group_by: 0, count: {store: s}", [("a", "1"), ("b", "1"), ("c", "1")]);
    for limit in ["ttl: 15ms", "max_entries: 2"] {
        assert_eq!(after(&format!("{limit}, expiry: silent"), total, &changes), ["0=1", "0=2", "0=3"]);
        assert_eq!(after(&format!("{limit}, expiry: retract"), total, &changes).last().unwrap(), "0=2");
    }
}
