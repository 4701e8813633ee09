//! What stores keep, what they let go, and how they are queried.

use std::ops::Bound;

use rillway_engine::query::{Keys, Paging, Selection, StoreReader};
use rillway_engine::{Batching, Driver};
use rillway_record::{RawRecord, RecordLine};

use crate::script::{compacted, driver, pipe, pipeline, plan, shown, topology};
use crate::simulator::Simulator;

#[test]
fn an_expired_row_is_absent_before_and_after_a_restart() {
    let file = pipeline("group_by_key, count: {store: n, ttl: 1h}");
    let mut simulator = Simulator::new(&file, &[("in", 1)], 0);
    simulator.produce("in", "a", "1", 0);
    simulator.produce("in", "b", "1", 7_200_000);
    assert_eq!(shown(&simulator.run().reader("n", 0).rows(None).unwrap()), ["b=1"]);
    simulator.restart(0);
    simulator.produce("in", "a", "1", 7_200_001);
    assert_eq!(shown(&simulator.run().read("out")), ["a=1", "b=1", "a=1"]);
}

#[test]
fn the_cache_loses_no_value_of_a_row_that_expires_before_the_commit() {
    for limit in ["ttl: 10ms", "max_entries: 1"] {
        let file = topology(&pipeline(&format!("group_by_key, count: {{store: n, {limit}}}")));
        let mut driver = Driver::new(&file.plan_lockstep(&[], true).unwrap()).unwrap();
        let records = [(b"a", 0), (b"a", 1), (b"b", 50), (b"c", 100), (b"b", 150), (b"b", 151)];
        let records = records.map(|(key, time)| ("in", RawRecord::new(Some(key), Some(b"1"), time)));
        driver
            .pipe_together(
                &records,
                Batching { records: 9, batches_per_commit: 9, piece_bytes: usize::MAX, restarts: false },
            )
            .unwrap();
        assert_eq!(shown(&compacted(driver.take_output())), ["a=2", "b=2", "c=1"], "{limit}");
    }
}

#[test]
fn an_expired_row_leaves_the_aggregates_of_its_table() {
    let mut driver = driver(&pipeline("to_table: {store: t, ttl: 10ms}, group_by: value, count: {store: n}"));
    [("a", 0), ("b", 5), ("c", 12)].iter().for_each(|(key, time)| pipe(&mut driver, "in", key, "7", *time).unwrap());
    assert_eq!(shown(&driver.store("n").unwrap()), ["7=2"]);
}

#[test]
fn max_entries_keeps_the_rows_written_last() {
    let mut driver = driver(&pipeline("to_table: {store: t, max_entries: 2, in_memory: true}"));
    ["a", "b", "a", "c"].iter().for_each(|key| pipe(&mut driver, "in", key, "1", 0).unwrap());
    assert_eq!(shown(&driver.store("t").unwrap()), ["a=1", "c=1"]);
}

#[test]
fn a_store_can_do_without_a_changelog_or_a_disk() {
    let plan = plan(&pipeline("to_table: {store: t, changelog: false, in_memory: true}"), &[("in", 2)]);
    assert!(plan.layout().stores[0].in_memory && plan.layout().stores[0].changelog.is_none());
    assert!(plan.layout().topics.iter().all(|topic| !topic.role.is_internal()));
}

#[test]
fn bounded_stores_do_not_grow() {
    let windows = ["tumbling: 10ms", "hopping: 10ms, advance: 5ms", "sliding: 5ms", "session: 5ms"];
    let mut bounded: Vec<_> =
        windows.map(|window| format!("group_by_key, count: {{store: s, emit: final, window: {{{window}}}}}")).into();
    bounded.extend(
        [
            "group_by_key, count: {store: s, window: {tumbling: 10ms}}, suppress: {store: h, until: window_closes}",
            "group_by_key, count: {store: s, ttl: 10ms}",
            "to_table: {store: s, max_entries: 5}",
            "join: {with: in, type: outer, store: s, window: {before: 5ms}}",
            "select_key: value % 2, to_table: {store: s, versioned: 10ms}",
        ]
        .map(String::from),
    );
    for (steps, rekey) in bounded.iter().flat_map(|steps| [(steps, ""), (steps, "select_key: value, ")]) {
        let mut simulator = Simulator::new(&pipeline(&format!("{rekey}{steps}")), &[("in", 2)], 1);
        for time in 0..400 {
            simulator.produce("in", time.to_string(), &time.to_string(), time);
        }
        let entries = simulator.run().stored_entries();
        assert!((1..200).contains(&entries), "{entries} entries: {rekey}{steps}");
    }
}

#[test]
fn retention_keeps_closed_windows_for_queries() {
    let mut driver = driver(&pipeline("group_by_key, count: {store: s, window: {tumbling: 10ms}, retention: 35ms}"));
    [0, 10, 20, 40].iter().for_each(|time| pipe(&mut driver, "in", "a", "1", *time).unwrap());
    assert_eq!(shown(&driver.store("s").unwrap()), ["a[10,20]=1", "a[20,30]=1", "a[40,50]=1"]);
}

#[test]
fn a_full_suppress_buffer_lets_the_oldest_go_or_stops_the_task() {
    let long = format!("\"{}\"", "x".repeat(400));
    for limit in ["max_records: 2", "max_bytes: 1000"] {
        let mut early =
            driver(&pipeline(&format!("to_table: {{store: t}}, suppress: {{store: s, until: 1h, {limit}}}")));
        (0..).zip(["a", "b", "a", "c"]).for_each(|(time, key)| pipe(&mut early, "in", key, &long, time).unwrap());
        assert_eq!(shown(&early.take_output()), [format!("a={long}")], "{limit}");

        let steps = format!(
            "group_by_key, reduce: {{store: t, add: value, window: {{tumbling: 1h}}}}, suppress: {{store: s, until: window_closes, {limit}}}"
        );
        let mut strict = driver(&format!("on_error: skip\n{}", pipeline(&steps)));
        ["a", "b", "a"].iter().for_each(|key| pipe(&mut strict, "in", key, &long, 0).unwrap());
        assert!(pipe(&mut strict, "in", "c", &long, 0).unwrap_err().to_string().contains("buffer is full"));
        assert_eq!(strict.take_output(), []);
    }
}

/// All that a selection finds, read in pages of this size.
fn paged(reader: &StoreReader<'_>, selection: &Selection, max_rows: u32) -> Vec<RecordLine> {
    let (mut start, mut lines) = (Some(Bound::Unbounded), Vec::new());
    while let Some(from) = start {
        let page = reader.page(selection, &Paging { start: from, max_rows, max_bytes: u32::MAX }).unwrap();
        assert!(page.rows.len() <= max_rows as usize);
        lines.extend(page.rows.iter().map(|(_, line)| RecordLine::parse(line, 0).unwrap()));
        start = page.next.map(Bound::Included);
    }
    lines
}

fn of(keys: Keys) -> Selection {
    Selection { keys, ..Selection::default() }
}

#[test]
fn pages_of_any_size_add_up_to_the_whole() {
    let windowed = "group_by_key, count: {store: s, window: {tumbling: 1ms}, retention: 1h}";
    let derived = "group_by_key, count: {store: w, window: {tumbling: 1ms}}, to_table: {store: s}";
    for (steps, rows_per_key) in
        [("to_table: {store: s}", 1), ("to_table: {store: s, versioned: 1h}", 1), (windowed, 2), (derived, 2)]
    {
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 1)], 0);
        for (time, key) in (0..2).flat_map(|time| (0..300).map(move |key| (time, key))) {
            simulator.produce("in", key.to_string(), "1", time);
        }
        let reader = simulator.run().reader("s", 0);
        let range = Keys::Range { from: Some("290".into()), to: Some("3".into()) };
        let (one, absent) = (Keys::One("29".into()), Keys::One("absent".into()));
        for (keys, count) in [(Keys::All, 300), (one, 1), (absent, 0), (Keys::Prefix("29".into()), 11), (range, 11)] {
            let whole = paged(&reader, &of(keys.clone()), u32::MAX);
            assert_eq!(whole.len(), count * rows_per_key, "{steps}, {keys:?}");
            for size in [1, 70] {
                assert_eq!(paged(&reader, &of(keys.clone()), size), whole, "{steps}, {keys:?}");
            }
        }
    }
}

#[test]
fn decimal_keys_are_found_by_value_and_in_ranges() {
    let mut simulator = Simulator::new(&pipeline("group_by: value, count: {store: s}"), &[("in", 1)], 0);
    let (low, high, fine) = ("-20000000000000000000", "100000000000000000000", "2.50000000000000000001");
    for value in ["1.50", "2.25", "3", "0.12345678901234567890123", low, high, fine] {
        simulator.produce("in", "a", value, 0);
    }
    let reader = simulator.run().reader("s", 0);
    let found = |keys| shown(&paged(&reader, &of(keys), 9));
    assert_eq!(found(Keys::One("1.5".into())), ["1.50=1"]);
    assert_eq!(found(Keys::One("0.12345678901234567890123".into())), ["0.12345678901234567890123=1"]);
    for (from, to, keys) in [
        (Some("1.5"), Some("2.99999999999999999999999"), &["1.50", "2.25", fine][..]),
        (Some("2.25000000000000000000001"), None, &["3", high, fine]),
        (None, Some("0"), &[low]),
        (Some("30000000000000000000"), Some(high), &[high]),
    ] {
        let range = Keys::Range { from: from.map(String::from), to: to.map(String::from) };
        assert_eq!(found(range), Vec::from_iter(keys.iter().map(|key| format!("{key}=1"))), "{from:?} {to:?}");
    }
}

#[test]
fn typed_text_finds_a_key_of_any_type_and_buffers_are_not_shown() {
    let steps =
        "group_by: value, aggregate: {store: s, fields: {mean: avg(value)}}, suppress: {store: held, until: 1h}";
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", 1)], 0);
    simulator.produce("in", "a", "42", 0);
    let reader = simulator.run().reader("s", 0);
    assert_eq!(shown(&paged(&reader, &of(Keys::One("42".into())), 9)), [r#"42={"mean":42.0}"#]);
    assert!(simulator.reader("held", 0).rows(None).unwrap_err().to_string().contains("cannot be queried"));
}
