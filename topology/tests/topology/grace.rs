//! The default `grace`, records that are later still, and edits of it.

use rillway_state::Space;

use crate::script::{compacted, driver, pipe, pipeline, shown};
use crate::simulator::{Simulator, seeds};
use crate::versions::Versions;

const DAY: i64 = 86_400_000;
const WINDOWS: [&str; 4] = ["tumbling: 10ms", "hopping: 10ms, advance: 5ms", "sliding: 10ms", "session: 10ms"];

fn count(window: &str, options: &str) -> String {
    format!("group_by_key, count: {{store: s, window: {{{window}}}, {options}}}")
}

/// The last rows of `out`, or the error, after records of the key `a` at these times.
fn outcome(file: &str, times: &[i64]) -> Result<Vec<String>, String> {
    let mut driver = driver(file);
    times.iter().try_for_each(|time| pipe(&mut driver, "in", "a", "1", *time)).map_err(|error| error.to_string())?;
    assert_eq!(driver.figures().dropped.get("late"), None);
    Ok(shown(&compacted(driver.take_output())))
}

#[test]
fn a_day_of_disorder_changes_no_window() {
    for file in WINDOWS.map(|window| pipeline(&count(window, ""))) {
        let in_order = outcome(&file, &[101, 104, 109, DAY + 50]).unwrap();
        assert_eq!(outcome(&file, &[104, DAY + 50, 109, 101]), Ok(in_order), "{file}");
    }
}

#[test]
fn a_record_past_the_default_is_an_error_or_copied_and_only_a_stated_grace_drops_it() {
    for window in WINDOWS {
        let suppressed =
            format!("{}, filter: value > 0, suppress: {{store: h, until: window_closes}}", count(window, ""));
        let cases = [
            (count(window, ""), 2 * DAY),
            (count(window, "retention: 1h"), 7_200_000),
            (count(window, "emit: final"), 200),
            (suppressed, 200),
        ];
        for (steps, clock) in cases {
            let error = outcome(&pipeline(&steps), &[100, clock, 101]).unwrap_err();
            assert!(error.contains("offset 2") && error.contains("`grace`"), "{steps}: {error}");

            let stated = steps.replace(window, &format!("{window}, grace: 0ms"));
            for (file, copies) in [(format!("late_topic: late\n{}", pipeline(&steps)), 1), (pipeline(&stated), 0)] {
                let mut driver = driver(&file);
                [100, clock, 101].iter().for_each(|time| pipe(&mut driver, "in", "a", "1", *time).unwrap());
                assert_eq!(driver.take_output().iter().filter(|line| line.topic == "late").count(), copies, "{file}");
                assert!(driver.figures().dropped["late"] > 0, "{file}");
            }
        }
    }
}

#[test]
fn a_retention_shortens_the_default_to_what_it_keeps() {
    let file = pipeline(&count(WINDOWS[0], "retention: 50ms"));
    assert_eq!(outcome(&file, &[1, 49, 2]).unwrap(), ["a[0,10]=2", "a[40,50]=1"]);
    assert!(outcome(&file, &[1, 50, 2]).is_err());
}

#[test]
fn a_record_that_misses_only_some_windows_is_reported_once_and_counts_in_the_others() {
    let steps = count("hopping: 30ms, advance: 10ms", "emit: final");
    let mut driver = driver(&format!("on_error: skip\n{}", pipeline(&steps)));
    [40, 25, 500].iter().for_each(|time| pipe(&mut driver, "in", "a", "1", *time).unwrap());
    assert_eq!(shown(&driver.take_output()), ["a[20,50]=2", "a[30,60]=1", "a[40,70]=1"]);
    assert_eq!(driver.figures().skipped, 1);
}

#[test]
fn a_record_whose_session_has_left_starts_no_second_one() {
    let mut driver = driver(&pipeline(&count("session: 10ms", "emit: final")));
    pipe(&mut driver, "in", "a", "1", 100).unwrap();
    pipe(&mut driver, "in", "b", "1", 119).unwrap();
    assert!(pipe(&mut driver, "in", "a", "1", 110).unwrap_err().to_string().contains("`grace`"));
}

#[test]
fn an_inner_join_waits_a_day_and_a_left_join_refuses_what_contradicts_it() {
    let joined = |kind: &str, records: &[(&str, &str, i64)]| {
        let mut driver = driver(&format!(
            "sources: {{l: {{stream: l}}, r: {{stream: r}}}}
pipelines: {{p: {{from: l, steps: [join: {{with: r, type: {kind}, store: s, window: {{after: 5ms}}, value: [left, right]}}], to: out}}}}"
        ));
        let piped = records.iter().try_for_each(|(topic, key, at)| pipe(&mut driver, topic, key, &at.to_string(), *at));
        piped.map(|()| shown(&driver.take_output())).map_err(|error| error.to_string().contains("`grace`"))
    };
    let after = |clock| [("l", "a", 100), ("l", "b", clock), ("r", "a", 103)];
    assert_eq!(joined("inner", &after(DAY)).unwrap(), ["a=[100,103]"]);
    assert_eq!(joined("inner", &after(2 * DAY)), Err(true));
    assert_eq!(joined("left", &after(106)), Err(true));
    // Both ends of the window are included.
    assert_eq!(joined("left", &[("l", "a", 100), ("l", "b", 105), ("r", "a", 105)]).unwrap(), ["a=[100,105]"]);
}

#[test]
fn what_a_quiet_partition_sends_for_a_closed_window_is_never_dropped_in_silence() {
    for seed in 0..seeds() {
        let steps = "group_by: value, count: {store: s, window: {tumbling: 10ms, grace: 5ms}, emit: final}";
        let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], seed);
        simulator.restarts = 0;
        simulator.produce_to("in", 0, "7", 1);
        simulator.produce_to("in", 1, "7", 2);
        simulator.run().now += 2 * DAY;
        simulator.run().produce_to("in", 0, "7", 500);
        simulator.run().now += 2 * DAY;
        assert_eq!(shown(&simulator.run().read("out")), ["7[0,10]=2"], "seed {seed}");
        simulator.produce_to("in", 1, "7", 3);
        let error = simulator.try_run().unwrap_err().to_string();
        assert!(error.contains("quiet") && error.contains("`grace`"), "seed {seed}: {error}");
    }
}

#[test]
fn nor_is_what_it_sends_after_the_other_partitions_have_closed_its_window() {
    for window in WINDOWS {
        let steps = count(&format!("{window}, grace: 0ms"), "emit: final");
        let mut simulator = Simulator::new(&pipeline(&steps), &[("in", 2)], 0);
        simulator.restarts = 0;
        let produce = |simulator: &mut Simulator, keys: &[&str], time| {
            keys.iter().for_each(|key| simulator.produce("in", key, "1", time));
        };
        // The two keys lie in different partitions.
        produce(&mut simulator, &["a", "d"], 101);
        for time in [500, 600] {
            simulator.run().now += DAY;
            produce(&mut simulator, &["d"], time);
        }
        assert!(shown(&simulator.run().read("out")).iter().any(|row| row.starts_with("a[")), "{window}");
        produce(&mut simulator, &["a"], 102);
        assert!(simulator.try_run().unwrap_err().to_string().contains("quiet"), "{window}");
    }
}

#[test]
fn a_longer_grace_reopens_no_window_and_holds_for_those_that_are_open() {
    for window in WINDOWS {
        let (versions, with) = (Versions::new(), |grace| count(&format!("{window}, grace: {grace}"), ""));
        versions.run(&with("5ms"), &[101, 102, 501]).unwrap();
        let (rows, figures) = versions.run(&with("1h"), &[103]).unwrap();
        assert!(rows.is_empty() && figures.dropped["late"] > 0, "{window}: {rows:?}");
        let (rows, figures) = versions.run(&with("1h"), &[900, 104, 502]).unwrap();
        assert!(rows.last().unwrap().ends_with("=2") && figures.dropped["late"] > 0, "{window}: {rows:?}");
    }
}

#[test]
fn an_edit_of_a_cogroup_neither_reopens_nor_closes_the_windows_of_its_slower_input() {
    let file = |grace: &str, retention: &str| {
        let window = format!("window: {{tumbling: 10ms, grace: {grace}}}, retention: {retention}");
        format!(
            "on_error: skip
sources: {{in: {{stream: in}}}}
pipelines:
  slow: {{from: in, steps: [filter: timestamp < 200, group_by_key]}}
  fast: {{from: in, steps: [filter: timestamp >= 200, group_by_key]}}
  p: {{from: [slow, fast], steps: [cogroup: {{store: s, init: 0, add: {{slow: acc + 1, fast: acc + 1}}, {window}}}], to: out}}"
        )
    };
    for (old, new, rows) in [
        (file("0ms", "100ms"), file("0ms", "1h"), vec![]),
        (file("0ms", "1h"), file("5ms", "1h"), vec!["a[100,110]=3"]),
    ] {
        let versions = Versions::new();
        versions.run_file(&old, &[101, 102, 500]).unwrap();
        assert_eq!(versions.run_file(&new, &[103]).unwrap().0, rows, "{new}");
    }
}

#[test]
fn a_store_of_the_first_release_keeps_its_windows_closed_under_the_new_default() {
    let (versions, by_default) = (Versions::new(), count(WINDOWS[0], ""));
    versions.run(&count("tumbling: 10ms, grace: 0ms", ""), &[101, 102, 501]).unwrap();
    versions.forget_grace();
    assert_eq!(versions.run(&by_default, &[900, 502]).unwrap().0, ["a[900,910]=1", "a[500,510]=2"]);
    assert!(versions.run(&by_default, &[103]).unwrap_err().to_string().contains("`grace`"));

    let (versions, stated) = (Versions::new(), count("tumbling: 10ms, grace: 1s", ""));
    versions.run(&stated, &[101, 501]).unwrap();
    versions.forget_grace();
    assert_eq!(versions.run(&stated, &[102]).unwrap().0, ["a[100,110]=2"]);
}

#[test]
fn a_join_that_kept_every_window_lets_go_of_its_earlier_rows_too() {
    let file = |options: &str| {
        let counts = count("tumbling: 10ms, grace: 0ms", "");
        let join = format!("join: {{with: counts, store: j, {options}}}");
        let pipelines =
            format!("counts: {{from: in, steps: [{counts}]}}, p: {{from: counts, steps: [{join}], to: out}}");
        format!("sources: {{in: {{stream: in}}}}\npipelines: {{{pipelines}}}")
    };
    let versions = Versions::new();
    let rows = || versions.0[1].scan(&[Space::Rows as u8], &[Space::Expiry as u8], usize::MAX).unwrap().len();
    // As in 0.1.0, these rows get no timers.
    versions.run_file(&file("max_entries: 1000"), &Vec::from_iter((0..200).map(|window| window * 10))).unwrap();
    assert_eq!(rows(), 200);
    versions.run_file(&file(""), &[5000]).unwrap();
    assert_eq!(rows(), 1);
}
