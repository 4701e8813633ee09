//! Steps that depend on order get the input's, behind any repartition.

use rillway_engine::runtime::{Intake, TaskError};
use rillway_plan::TopicRole;
use rillway_plan::edit::{compare, may_skip_drain};
use rillway_record::{Offset, Partition, TopicPartition, Value};

use crate::script::{compacted, pipeline, plan, shown, sorted, topology};
use crate::simulator::{Simulator, seeds};

const LIST: &str = "group_by: \"'all'\", aggregate: {store: all, fields: {n: list(value)}}, map_values: value.n";

/// The values and timestamps `0..count`, dealt out to the partitions in turn.
fn deal(simulator: &mut Simulator, partitions: u32, count: i64) {
    (0..count).for_each(|n| simulator.produce_to("in", n as u32 % partitions, &n.to_string(), n));
}

fn list_of(count: i64) -> [String; 1] {
    [format!("all={:?}", Value::from(Vec::from_iter((0..count).map(Value::Int))))]
}

fn rows(simulator: &mut Simulator) -> Vec<String> {
    shown(&compacted(simulator.run().read("out")))
}

#[test]
fn a_task_that_said_it_was_at_its_end_and_then_stalled_is_waited_for() {
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(&pipeline(LIST), &[("in", 3)], seed);
        simulator.run().paused = Some(1);
        deal(&mut simulator, 3, 30);
        assert_eq!(rows(&mut simulator), [""; 0]);
        (0..simulator.tasks.len()).for_each(|index| simulator.restart(index));
        simulator.paused = None;
        assert_eq!(rows(&mut simulator), list_of(30), "seed {seed}");
    }
}

#[test]
fn a_quiet_partition_delays_nothing_and_an_idle_application_writes_nothing() {
    let mut simulator = Simulator::new(&pipeline(LIST), &[("in", 3)], 0);
    deal(&mut simulator, 1, 5);
    assert_eq!(rows(&mut simulator), list_of(5));
    let written =
        |simulator: &Simulator| ["app.all.repartition", "app.tasks.progress"].map(|it| simulator.read(it).len());
    let before = written(&simulator);
    simulator.now += 600_000;
    assert_eq!(written(simulator.run()), before);
}

#[test]
fn megabytes_that_wait_for_a_slow_task_come_back_from_disk_in_order() {
    let steps = "group_by: \"'all'\", aggregate: {store: s, init: 0, add: 'CASE WHEN value.n = acc AND length(value.pad) = 2000 THEN acc + 1 END'}";
    let mut simulator = Simulator::new(&pipeline(steps), &[("in", 2)], 1);
    for n in 0..2000 {
        let value = format!(r#"{{"n": {n}, "pad": "{n:02000}"}}"#);
        simulator.produce_to("in", u32::from(n % 100 == 0), &value, n);
    }
    simulator.paused = Some(1);
    assert_eq!(rows(&mut simulator), [""; 0]);
    (simulator.paused, simulator.stalled) = (None, Some("none"));
    assert_eq!(rows(&mut simulator), ["all=2000"]);
}

#[test]
fn a_drain_reads_as_far_as_the_fastest_task_had_and_leaves_nothing_waiting() {
    let mut simulator = Simulator::new(&pipeline(LIST), &[("in", 2)], 0);
    (simulator.restarts, simulator.paused) = (0, Some(1));
    deal(&mut simulator, 2, 11);
    simulator.run();
    (11..20).for_each(|n| simulator.produce_to("in", n as u32 % 2, &n.to_string(), n));
    simulator.tasks.iter_mut().for_each(|runner| runner.task.set_intake(Intake::Draining));
    (simulator.paused, simulator.stalled) = (None, Some("none"));
    assert_eq!(rows(&mut simulator), list_of(11));
}

#[test]
fn a_drain_also_reads_the_unordered_input_that_stands_in_its_way() {
    let file = format!(
        "sources: {{in: {{stream: in}}, other: {{stream: other}}}}
pipelines:
  listed: {{from: in, steps: [{LIST}], to: out}}
  both: {{from: [in, other], to: both}}"
    );
    let mut simulator = Simulator::new(&file, &[("in", 2), ("other", 2)], 0);
    (simulator.restarts, simulator.paused) = (0, Some(1));
    deal(&mut simulator, 2, 11);
    (0..20).for_each(|n| simulator.produce_to("other", 1, "0", n));
    simulator.run();
    (11..20).for_each(|n| simulator.produce_to("in", n as u32 % 2, &n.to_string(), n));
    simulator.tasks.iter_mut().for_each(|runner| runner.task.set_intake(Intake::Draining));
    (simulator.paused, simulator.stalled) = (None, Some("none"));
    assert_eq!(rows(&mut simulator), list_of(11));
}

#[test]
fn a_version_that_needs_no_order_repeats_none_of_the_records_that_were_taken_ahead() {
    let after = |steps: &str| plan(&pipeline(&format!("select_key: 0, repartition: {{name: r}}{steps}")), &[("in", 2)]);
    let mut simulator = Simulator::of(after(", to_table: {store: t}"), false, fastrand::Rng::with_seed(0));
    (simulator.restarts, simulator.paused) = (0, Some(1));
    (10..20).for_each(|n| simulator.produce_to("in", 0, &n.to_string(), n));
    (0..10).for_each(|n| simulator.produce_to("in", 1, &n.to_string(), n));
    simulator.produce_to("in", 1, "0", 9);
    simulator.run().paused = None;
    simulator.tasks[1].task.stop_at(&TopicPartition::new("in", Partition(1)), Offset(10));
    simulator.stalled = Some("none");
    assert_eq!(simulator.run().read("out").len(), 10);

    simulator.plan = rillway_engine::Program::link(&after("")).unwrap();
    (0..4).for_each(|task| simulator.restart(task));
    simulator.paused = Some(1);
    let values = simulator.run().read("out").into_iter().map(|line| line.record.value);
    assert_eq!(Vec::from_iter(values), Vec::from_iter((0..20).map(Value::Int)));
}

#[test]
fn a_merged_record_that_fails_is_stopped_at_with_all_before_it_done() {
    let add = "acc + CAST(CASE WHEN value = 7 THEN 'seven' ELSE '1' END AS INT)";
    let steps = format!("group_by: \"'all'\", aggregate: {{store: s, init: 0, add: \"{add}\"}}");
    let mut simulator = Simulator::new(&pipeline(&steps), &[("in", 2)], 0);
    (simulator.restarts, simulator.stalled) = (0, Some("none"));
    deal(&mut simulator, 2, 12);
    let error = simulator.try_run().unwrap_err();
    let TaskError::Record { place, offset, .. } = &error else { panic!("{error}") };
    let reader = 2 + place.partition.0 as usize;
    simulator.restart(reader);
    simulator.tasks[reader].task.stop_at(&place.clone(), *offset);
    assert_eq!(rows(&mut simulator), ["all=7"]);
    assert!(simulator.tasks[reader].task.has_stopped());
    simulator.tasks[reader].task.pass_over(error.bad_record().into_iter().collect());
    simulator.tasks[reader].task.resume();
    assert_eq!(rows(&mut simulator), ["all=11"]);
}

#[test]
fn every_update_flows_behind_to_stream_unless_only_a_sink_follows() {
    let outputs = |after: &str| {
        let file =
            format!("optimize: all\n{}", pipeline(&format!("group_by: value, count: {{store: n}}, to_stream{after}")));
        let mut simulator = Simulator::new(&file, &[("in", 1)], 1);
        (0..5).for_each(|time| simulator.produce_to("in", 0, "7", time));
        // One fetch and one commit take them all.
        simulator.stalled = Some("none");
        shown(&simulator.run().read("out"))
    };
    assert_eq!(outputs(""), ["7=5"]);
    assert_eq!(outputs(", map_values: value * 2"), ["7=10"]);
    assert_eq!(outputs(", filter: value = 1"), ["7=1"]);
    assert_eq!(outputs(", select_key: value"), ["1=1", "2=2", "3=3", "4=4", "5=5"]);
}

#[test]
fn an_aggregate_that_needs_no_order_gets_no_progress_topic() {
    let has_one = |steps: &str| {
        plan(&pipeline(steps), &[("in", 3)]).layout().topics.iter().any(|topic| topic.role == TopicRole::Progress)
    };
    assert_eq!(["group_by: value, count: {store: n}", "to_table: {store: n}", LIST].map(has_one), [false, false, true]);
}

#[test]
fn a_topic_that_is_read_back_holds_each_keys_records_in_order() {
    let steps =
        "select_key: \"'all'\", through: middle, group_by_key, aggregate: {store: all, fields: {n: list(value)}}";
    for seed in 0..seeds() {
        let file = pipeline(&format!("{steps}, map_values: value.n"));
        let mut simulator = Simulator::new(&file, &[("in", 3), ("middle", 2)], seed);
        deal(&mut simulator, 3, 30);
        assert_eq!(rows(&mut simulator), list_of(30), "seed {seed}");
    }
}

const TWO_LOOKUPS: &str = "
sources: {trips: {stream: trips}, towns: {table: towns}}
pipelines:
  p:
    from: trips
    steps:
      - join: {with: towns, foreign_key: value.a, store: from, value: {a: right, b: left.b}}
      - join: {with: towns, foreign_key: value.b, store: to, value: [left.a, right]}
    to: out";

#[test]
fn a_table_that_is_looked_up_before_and_behind_a_repartition_is_seen_as_of_each_record() {
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(TWO_LOOKUPS, &[("trips", 2), ("towns", 3)], seed);
        for year in 0..9 {
            ["x", "y"].iter().for_each(|town| simulator.produce("towns", town, &year.to_string(), 2 * year));
            simulator.produce("trips", year.to_string(), r#"{"a": "x", "b": "y"}"#, 2 * year + 1);
        }
        let expected = Vec::from_iter((0..9).map(|year| format!("{year}=[{year},{year}]")));
        assert_eq!(sorted(shown(&simulator.run().read("out"))), expected, "seed {seed}");
    }
}

#[test]
fn a_handover_keeps_the_running_topics() {
    let catalog = [("in".to_owned(), 3)].into();
    let counts = |after: &str| topology(&pipeline(&format!("group_by: value, count: {{store: n}}, to_stream{after}")));
    let (running, next) = (counts("").plan(&catalog).unwrap(), counts(", filter: value = 1"));
    let combines = |plan: &rillway_plan::Plan| plan.layout().rewrites.iter().any(|it| it.rule == "pre_aggregate");
    let handover = next.plan_handover(running.layout(), &catalog).unwrap();
    assert!(combines(&handover) && !combines(&next.plan_edit(&handover, &catalog, &[]).unwrap()));
}

#[test]
fn an_edit_before_a_repartition_leaves_its_records_to_the_next_version() {
    let layout = |steps: &str| plan(&pipeline(steps), &[("in", 3)]);
    let skips = |steps: &str| {
        let (running, next) = (layout(LIST), layout(steps));
        may_skip_drain(&running, &next, &compare(&running, &next, &[]).unwrap())
    };
    assert!(skips(&format!("filter: value > 0, {LIST}")));
    assert!(!skips(&format!("{LIST}, filter: len(value) > 0")));
}
