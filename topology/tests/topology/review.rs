//! What `check`, `run` and `submit` point out or refuse in a topology that can be planned.

use crate::script::{pipeline, topology};

#[test]
fn each_surprise_has_one_note_and_its_remedy_removes_it() {
    const WINDOWS: &str = "group_by_key, count: {store: w, window: {tumbling: 1s}}";
    const SUM: &str = "to_stream, group_by: 0, aggregate: {store: s, fields: {n: sum(value)}}";
    let graced = ("1s}", "1s, grace: 0s}");
    let suppressed = format!("{WINDOWS}, suppress: {{store: h, until: window_closes}}");
    let expiring = "to_table: {store: t, ttl: 1h}, filter: value > 0, group_by: value, count: {store: s}";
    let read_back = "through: other, group_by: value, reduce: {store: s, add: value}";
    for (steps, note, (from, to)) in [
        (WINDOWS.replace("}}", "}, emit: final}"), "`w` states no `grace`", graced),
        (format!("{suppressed}, {SUM}"), "`w` states no `grace`", graced),
        (
            "join: {with: in, type: left, store: j, window: {after: 1s}}".into(),
            "`j` states no `grace`",
            ("left", "inner"),
        ),
        (expiring.into(), "expires in `t`", ("1h", "1h, expiry: silent")),
        (expiring.into(), "is taken out of `s`", ("1h", "1h, expiry: retract")),
        (format!("{WINDOWS}, {SUM}"), "`emit: final`", ("1s}", "1s, grace: 0s}, emit: final")),
        (format!("{WINDOWS}, {SUM}"), "adds up every update", ("sum", "max")),
        (
            "to_table: {store: t}, to_stream, group_by: 0, count: {store: s}".into(),
            "the table itself",
            ("to_stream,", ""),
        ),
        (read_back.into(), "`other` is written and read back", ("through: other", "repartition")),
        (read_back.into(), "only each key's own order", ("group_by: value", "group_by_key")),
    ] {
        let notes = topology(&pipeline(&steps)).review().unwrap();
        assert!(
            notes.len() == 1 && notes[0].starts_with("app.yaml:3:") && notes[0].contains(note),
            "{steps}: {notes:?}"
        );
        assert_eq!(topology(&pipeline(&steps.replace(from, to))).review().unwrap(), [""; 0], "{steps}");
    }
}

#[test]
fn a_loop_is_refused_only_if_nothing_in_it_can_stop_a_record() {
    let review = |steps: &str| topology(&pipeline(steps).replace("to: out", "to: in")).review();
    for endless in [
        "",
        "map_values: value + 1",
        "select_key: value, through: other, repartition",
        "group_by_key, count: {store: s}",
    ] {
        let error = review(endless).unwrap_err().to_string();
        assert!(error.contains("without end") && error.contains("`filter`"), "{endless}: {error}");
    }
    for bounded in [
        "filter: value > 0, map_values: value - 1",
        "through: other, flat_map_values: value.parts",
        "group_by_key, count: {store: s}, map_values: 'nullif(value, 9)'",
    ] {
        assert!(review(bounded).is_ok(), "{bounded}");
    }
}
