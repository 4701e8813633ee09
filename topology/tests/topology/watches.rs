//! The warnings of a field that no record has, and of a join in which nothing meets.

use rillway_engine::{Driver, Observations};

use crate::script::{pipe, pipeline, topology};

/// Each record is a topic, a key and a value.
fn observations(file: &str, records: &[[&str; 3]]) -> Observations {
    let topology = topology(file);
    let mut driver = Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap();
    records.iter().for_each(|[topic, key, value]| pipe(&mut driver, topic, key, value, 0).unwrap());
    driver.program().observations()
}

fn of_values(steps: &str, values: &[&str]) -> Observations {
    observations(&pipeline(steps), &Vec::from_iter(values.iter().map(|value| ["in", "k", *value])))
}

const ORDER: &str = r#"{"id":1,"note":null,"user":{"name":"Ada"},"items":[{"sku":"a"}]}"#;

#[test]
fn a_missing_field_goes_by_its_full_path() {
    for (steps, words) in [
        ("map_values: {title: value.title}", "`p` reads `value.title`, but no record has had the field `title` there."),
        ("filter: value.user.id > 0", "`value.user.id`, but no record has had the field `id`"),
        ("map_values: value.name", "`value.name`"),
        (
            "map_values: value.usr.name",
            "`value.usr.name`, but no record has had the field `usr` there; did you mean `user`?",
        ),
        ("map_values: 'value.items[1].skew'", "`value.items.skew`"),
        ("flat_map: {each: value.items, value: item.id}", "`item.id`"),
        ("map_values: {total: value.id}, map_values: value.id", "`value.id`"),
        ("select_key: value.id, repartition, map_values: value.not", "`value.not`"),
        ("group_by: value.id, aggregate: {store: s, fields: {n: last(value.cost)}}", "`value.cost`"),
        ("group_by_key, aggregate: {store: s, fields: {n: count(DISTINCT value.cost)}}", "`value.cost`"),
        ("join: {with: in, store: j, window: {after: 1s}, value: right.idd}", "`right.idd`"),
    ] {
        let missing = of_values(steps, &[ORDER, "null"]).missing_fields();
        assert!(missing.len() == 1 && missing[0].contains(words), "{steps}: {missing:?}");
    }
}

#[test]
fn a_field_that_is_null_rare_or_made_by_a_step_is_not_missing() {
    let values = [vec![ORDER; 300], vec![r#"{"rare":1}"#]].concat();
    for steps in [
        "map_values: [value.note, value.note.inner, value.rare]",
        "select_key: value.id, repartition, map_values: value.note",
        "map_values: {made: value.id}, filter: value.made > 0",
    ] {
        assert_eq!(of_values(steps, &values).missing_fields(), [""; 0], "{steps}");
    }
}

#[test]
fn what_any_worker_has_found_is_not_missing() {
    let steps = "map_values: [value.a, value.b, value.c]";
    let mut all = Observations::default();
    [&[][..], &[r#"{"a":1}"#], &[r#"{"b":1}"#], &[]].iter().for_each(|values| all.merge(&of_values(steps, values)));
    let missing = all.missing_fields();
    assert!(missing.len() == 1 && missing[0].contains("`value.c`"), "{missing:?}");
}

#[test]
fn a_join_without_a_match_shows_a_key_of_each_side() {
    const KEYS: &str = r#"a key on its left is text ("7"), and a key on its right is text ("user-7")"#;
    for (left, right, options) in [
        ("stream", "table", ""),
        ("stream", "table", ", type: left"),
        ("stream", "table", ", foreign_key: value"),
        ("stream", "versioned: 1h, table", ""),
        ("stream", "global_table", ""),
        ("stream", "stream", ", window: {after: 1s}"),
        ("table", "table", ", type: outer"),
        ("table", "table", ", foreign_key: value"),
    ] {
        let file = format!(
            "sources: {{a: {{{left}: a}}, b: {{{right}: b}}}}\n\
             pipelines: {{p: {{from: a, steps: [join: {{with: b, store: j{options}}}], to: out}}}}"
        );
        let records = [["b", "user-7", "1"], ["a", "7", r#""7""#], ["a", "user-7", r#""user-7""#]];
        let unmatched = observations(&file, &records[..2]).unmatched_joins();
        assert!(unmatched.len() == 1 && unmatched[0].contains(KEYS), "{file}: {unmatched:?}");
        assert_eq!(observations(&file, &records).unmatched_joins(), [""; 0], "{file}");

        // Two workers may each have one side, but for a global table, which both have.
        let mut apart = observations(&file, &records[..1]);
        assert_eq!(apart.unmatched_joins(), [""; 0], "{file}");
        apart.merge(&observations(&file, &records[usize::from(right != "global_table")..2]));
        assert_eq!(apart.unmatched_joins(), unmatched, "{file}");
    }
}
