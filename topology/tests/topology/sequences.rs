//! What `deduplicate`, `sort`, `over`, `match` and rankings of windows keep, refuse, and take over in an edit.

use rillway_plan::edit::{Verdict, compare};
use rillway_topology::Topology;

use crate::script::{driver, pipe, pipeline, plan, shown};
use crate::simulator::{Simulator, seeds};

const MATCH: &str =
    "group_by: value.k, match: {store: s, pattern: a+ b, define: {b: value.n < 0}, within: 50ms, grace: 5ms}";

#[test]
fn state_is_freed_as_event_time_passes() {
    for steps in [
        "deduplicate: {store: s, by: value.n, within: 300ms, grace: 5ms}",
        "sort: {store: s, grace: 300ms}",
        "group_by: value.k, over: {store: s, range: 300ms, grace: 5ms, value: min(value)}",
        "group_by: value.k, over: {store: s, rows: 200, ttl: 1s, value: [lag(value.n), median(value.pad)]}",
        &MATCH.replace("50ms", "300ms"),
        "group_by: value.n, aggregate: {store: w, fields: {pad: max(value.pad)}, window: {tumbling: 1s, grace: 5ms}}, \
         group_by: window.start, aggregate: {store: s, fields: {top: 'max(value.pad, 2)'}}",
    ] {
        for seed in 0..seeds() / 4 {
            let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], seed);
            let produce = |simulator: &mut Simulator, key: i64, n: i64, time| {
                let value = format!(r#"{{"k": {key}, "n": {n}, "pad": "{n:0100}"}}"#);
                simulator.produce("in", format!("k{n}"), &value, time);
            };
            (0..200).for_each(|n| produce(&mut simulator, 0, n, n));
            let most = simulator.run().stored_entries();
            for round in 1..4 {
                // Enough keys to reach each task.
                (0..4).for_each(|n| produce(&mut simulator, 1 + n, 200 + n, 100_000 * round));
                simulator.run();
            }
            let left = simulator.stored_entries();
            assert!(most >= 190 && left <= 40, "{most} entries, and then {left}: seed {seed}: {steps}");
        }
    }
}

#[test]
fn a_late_record_is_an_error_unless_a_grace_agrees_to_its_loss() {
    const DAY: i64 = 86_400_000;
    for steps in [
        "deduplicate: {store: s, within: 1sGRACE}",
        "group_by_key, over: {store: s, range: 1s, value: count(*)GRACE}",
        "group_by_key, match: {store: s, pattern: a, within: 1sGRACE}",
    ] {
        let [mut unstated, mut stated] =
            ["", ", grace: 1s"].map(|grace| driver(&pipeline(&steps.replace("GRACE", grace))));
        pipe(&mut unstated, "in", "a", "1", 2 * DAY).unwrap();
        let error = pipe(&mut unstated, "in", "b", "1", 0).unwrap_err().to_string();
        assert!(error.contains("state a `grace`"), "{steps}: {error}");
        [2 * DAY, 2 * DAY - 1000, 0]
            .into_iter()
            .for_each(|time| pipe(&mut stated, "in", &time.to_string(), "1", time).unwrap());
        assert_eq!(stated.figures().dropped.get("late"), Some(&1), "{steps}");
    }
}

#[test]
fn records_pass_with_their_keys_windows_and_tombstones() {
    let steps = "group_by_key, count: {store: c, window: {session: 5ms}}, to_stream, \
                 deduplicate: {store: s, by: value, within: 1s}, sort: {store: held, grace: 0ms}, map_values: [value]";
    let mut driver = driver(&pipeline(steps));
    [("a", 0), ("b", 0), ("a", 0), ("b", 9)]
        .into_iter()
        .for_each(|(key, time)| pipe(&mut driver, "in", key, "1", time).unwrap());
    assert_eq!(shown(&driver.take_output()), ["a[0,0]=[1]", "a[0,0]=[2]"]);
    let mut driver = crate::script::driver(&pipeline("deduplicate: {store: s, by: value.id, within: 1s}"));
    [("a", "null"), ("a", "null"), ("null", r#"{"id":1}"#), ("b", r#"{"id":1.0}"#)]
        .into_iter()
        .for_each(|(key, value)| pipe(&mut driver, "in", key, value, 0).unwrap());
    assert_eq!(shown(&driver.take_output()), ["a=null", "a=null", r#"null={"id":1}"#]);
}

#[test]
fn queries_show_what_each_step_holds() {
    for (steps, rows) in [
        ("deduplicate: {store: s, by: value.k, within: 1s}", &["7=true"][..]),
        ("sort: {store: s, grace: 1s}, map_values: 0", &[r#"a={"k":7,"n":2}"#, r#"a={"k":7,"n":1}"#]),
        ("group_by_key, over: {store: s, range: 1s, value: [value.n, count(*)]}", &["a=[2,1]"]),
        (MATCH, &[r#"7={"k":7,"n":2}"#, r#"7={"k":7,"n":1}"#]),
    ] {
        let mut driver = driver(&pipeline(steps));
        pipe(&mut driver, "in", "a", r#"{"k":7,"n":1}"#, 3).unwrap();
        pipe(&mut driver, "in", "a", r#"{"k":7,"n":2}"#, 1).unwrap();
        assert_eq!(shown(&driver.store("s").unwrap()), rows, "{steps}");
    }
}

#[test]
fn a_large_move_of_a_frame_is_cut_into_pieces() {
    for seed in 0..seeds() / 4 {
        let steps = "group_by_key, over: {store: s, range: 1s, value: [count(*), min(value)]}";
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 1)], seed);
        (0..1000).for_each(|time| simulator.produce("in", "k", &time.to_string(), time));
        simulator.run();
        (simulator.piece_bytes, simulator.restarts) = (Some(0), 20);
        [1900, 950, 1990].into_iter().for_each(|time| simulator.produce("in", "k", "5000", time));
        assert_eq!(
            shown(&simulator.run().read("out"))[1000..],
            ["k=[101,900]", "k=[952,0]", "k=[12,990]"],
            "seed {seed}"
        );
    }
}

#[test]
fn an_edit_keeps_a_store_only_if_its_rows_stay_right() {
    let (seen, over) = (
        "deduplicate: {store: s, by: value.id, within: 1h}",
        "group_by_key, over: {store: s, rows: 3, value: sum(value)}",
    );
    let counted = "deduplicate: {store: d, by: value.id, within: 1h}, group_by_key, count: {store: s}";
    let days = "group_by_key, count: {store: s, window: {calendar: day, zone: Europe/Berlin}}";
    for (steps, from, to, verdict) in [
        (seen, "1h", "2h, grace: 5m", Verdict::Kept),
        (seen, "value.id", "value.other", Verdict::Incompatible),
        ("sort: {store: s, grace: 1s}", "1s", "1m", Verdict::Kept),
        (over, "rows: 3", "rows: 3, ttl: 1d", Verdict::Kept),
        (over, "rows: 3", "rows: 4", Verdict::Incompatible),
        (over, "sum", "max", Verdict::Incompatible),
        (MATCH, "< 0}, within: 50ms", "< 1}, value: len(a), within: 1h", Verdict::Kept),
        (MATCH, "a+ b", "a+  B", Verdict::Kept),
        (MATCH, "a+ b", "a* b", Verdict::Incompatible),
        (counted, "value.id", "value.other", Verdict::Kept),
        (days, "Europe/Berlin", "europe/berlin", Verdict::Kept),
        (days, "Berlin", "London", Verdict::Incompatible),
    ] {
        let [old, new] = [steps, &steps.replace(from, to)].map(|steps| plan(&pipeline(steps), &[("in", 2)]));
        let comparison = compare(&old, &new, &[]).unwrap();
        let finding = comparison.stores.iter().find(|it| it.name == "s").unwrap();
        assert_eq!(finding.verdict, verdict, "{from} to {to}: {}", finding.reason);
    }
}

#[test]
fn mistakes_name_their_cause() {
    let windowed = |first: &str, second: &str| {
        format!(
            "group_by_key, count: {{store: a, window: {{{first}}}}}, group_by_key, count: {{store: b, window: {{{second}}}}}"
        )
    };
    let matching = |rest: &str| format!("group_by_key, match: {{store: s, within: 1s, {rest}}}");
    for (steps, message) in [
        (windowed("tumbling: 7m", "tumbling: 1h"), "cannot be rolled up"),
        (windowed("hopping: 10m, advance: 5m", "tumbling: 1h"), "cannot be rolled up"),
        (windowed("tumbling: 10m", "tumbling: 1h, offset: 5m"), "cannot be rolled up"),
        (windowed("tumbling: 1h", "calendar: day, zone: Asia/Kolkata"), "cannot be rolled up"),
        (windowed("calendar: week", "calendar: month"), "cannot be rolled up"),
        (windowed("calendar: day, zone: Europe/Berlim", "calendar: month"), "did you mean `Europe/Berlin`"),
        (windowed("tumbling: 1d, zone: UTC", "calendar: month"), "only for calendar windows"),
        (windowed("session: 1d, offset: 1h", "calendar: month"), "only for tumbling and hopping"),
        (matching("pattern: a*"), "at least one record"),
        (matching("pattern: (a b"), "unclosed group"),
        (matching("pattern: a+* b"), "follows another quantifier"),
        (matching("pattern: a.b"), "found `.`"),
        (matching("pattern: 'a{9999999}'"), "too large"),
        (matching("pattern: value"), "choose another name"),
        (matching("pattern: small, define: {smal: true}"), "did you mean `small`"),
        (matching("pattern: a b, define: {b: a.n > 1}"), "`a[-1].n`"),
        ("over: {store: s, value: 1}".into(), "put `group_by` or `group_by_key` before it"),
        ("to_table: {store: t}, group_by_key, over: {store: s, value: 1}".into(), "needs a grouped stream"),
        ("group_by_key, over: {store: s, rows: 2, range: 1s, value: 1}".into(), "does not go with `range`"),
        ("group_by_key, over: {store: s, rows: 2, value: approx_count_distinct(value)}".into(), "use an exact one"),
        ("group_by_key, aggregate: {store: s, fields: {a: lag(value)}}".into(), "the `value` of an `over` step"),
        ("group_by_key, aggregate: {store: s, fields: {a: 'max(value, value)'}}".into(), "constant whole number"),
        ("group_by_key, aggregate: {store: s, fields: {a: 'quantile_cont(value, 95)'}}".into(), "from 0 to 1"),
        ("sort: {store: s}".into(), "`grace` is missing"),
    ] {
        let error = Topology::from_yaml(&format!("application: a\n{}", pipeline(&steps)), "f")
            .map(drop)
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{steps}: {error}");
    }
}

#[test]
fn a_match_that_waits_for_its_time_is_not_late_for_the_next_step() {
    let steps = "group_by_key, match: {store: s, pattern: a b?, define: {a: value = 1, b: value = 2}, within: 30ms}, \
                 group_by: 1, count: {store: c, window: {tumbling: 5ms}, emit: final}";
    let input = [("a", "1", 0), ("b", "1", 20), ("b", "2", 21), ("c", "1", 28), ("c", "2", 29), ("d", "1", 40)];
    let expected = ["1[0,5]=1", "1[20,25]=1", "1[25,30]=1", "1[40,45]=1"];
    let mut driver = driver(&pipeline(steps));
    input.iter().for_each(|(key, value, time)| pipe(&mut driver, "in", key, value, *time).unwrap());
    driver.close().unwrap();
    assert_eq!(shown(&driver.take_output()), expected);
    for (seed, partitions) in (0..seeds()).zip([1, 3].into_iter().cycle()) {
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", partitions)], seed);
        input.iter().for_each(|(key, value, time)| simulator.produce("in", key, value, *time));
        assert_eq!(shown(&simulator.close().read("out")), expected, "seed {seed}");
    }
}

#[test]
fn a_key_keeps_its_order_through_deduplicate() {
    for seed in 0..seeds() {
        let steps = "deduplicate: {store: s, by: value // 2, within: 1h}, map_values: value // 2";
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 4)], seed);
        (0..80).for_each(|n| simulator.produce("in", "a", &n.to_string(), n));
        assert_eq!(
            shown(&simulator.run().read("out")),
            Vec::from_iter((0..40).map(|n| format!("a={n}"))),
            "seed {seed}"
        );
    }
}

#[test]
fn windows_that_expire_from_a_table_leave_their_ranking() {
    let counts =
        "group_by_key, count: {store: c, window: {tumbling: 10ms, grace: 0ms}}, to_table: {store: t, ttl: 100ms}";
    let mut driver = driver(&pipeline(&format!(
        "{counts}, group_by: window.start, aggregate: {{store: s, fields: {{m: max(value)}}}}"
    )));
    [0, 50, 90, 120].into_iter().for_each(|time| pipe(&mut driver, "in", "a", "1", time).unwrap());
    assert_eq!(shown(&driver.store("s").unwrap()), [r#"50={"m":1}"#, r#"90={"m":1}"#, r#"120={"m":1}"#]);
    let file = pipeline(&format!("{counts}, group_by_key, count: {{store: s, window: {{tumbling: 1s}}}}"));
    let error = Topology::from_yaml(&format!("application: a\n{file}"), "f").map(drop).unwrap_err().to_string();
    assert!(error.contains("give it `expiry: silent`"), "{error}");
}
