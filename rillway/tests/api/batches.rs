//! Processors and closures give the same output however their input is cut into batches and commits.

use std::collections::HashSet;

use rillway::{Clock, ProcessorNode, StreamsBuilder, TimeWindows};
use rillway_engine::{Batching, Driver};
use rillway_record::RawRecord;

use crate::fixture::{Cx, Item, config, ms, no_init, script};

const ONE_BY_ONE: Batching = Batching { records: 1, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: false };

fn run(
    builder: &StreamsBuilder,
    input: &[(char, i64, i64)],
    batching: Batching,
    cached: bool,
) -> Vec<(String, i64, i64)> {
    let texts: Vec<_> = input.iter().map(|(key, value, time)| (key.to_string(), value.to_string(), *time)).collect();
    let records = texts
        .iter()
        .map(|(key, value, time)| ("in", RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), *time)));
    let mut driver =
        Driver::new(&builder.build(&config()).unwrap().internals().plan_lockstep(&[], cached).unwrap()).unwrap();
    driver.pipe_together(&records.collect::<Vec<_>>(), batching).unwrap();
    let lines = driver.take_output().into_iter().map(|line| line.record);
    lines.map(|record| (record.key.to_string(), record.value.to_string().parse().unwrap(), record.timestamp)).collect()
}

fn random_input(seed: u64) -> Vec<(char, i64, i64)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..120).map(|turn| (rng.char('a'..='d'), rng.i64(0..20), turn * 3 + rng.i64(0..12))).collect()
}

#[track_caller]
fn assert_independent_of_batches(builder: &StreamsBuilder, restarts: bool) {
    for seed in 0..10 {
        let input = random_input(seed);
        let expected = run(builder, &input, ONE_BY_ONE, false);
        assert!(expected.iter().any(|(key, ..)| key == "t"), "no punctuator fired");
        let whole = usize::MAX;
        for (records, batches_per_commit, piece_bytes) in
            [(1, 3, whole), (7, 2, whole), (1024, 1, whole), (7, 1, 0), (50, 3, 900)]
        {
            let found = run(builder, &input, Batching { records, batches_per_commit, piece_bytes, restarts }, false);
            assert_eq!(found, expected, "seed {seed}, batches of {records}, pieces of {piece_bytes}");
        }
    }
}

#[test]
fn punctuations_keep_their_place_through_chains_diamonds_and_restarts() {
    let builder = StreamsBuilder::new();
    let summing = |stream, name: &str, interval| {
        let sums = builder.key_value_store::<char, i64>(name);
        let (node, reported) = (ProcessorNode::named(name).store(&sums), sums.clone());
        let init = move |cx: Cx| {
            let sums = reported.clone();
            cx.schedule(Clock::Stream, ms(interval), move |_, _, cx| {
                sums.for_each(cx, |cx, _, sum| Ok(cx.emit('t', sum)?))
            })?;
            Ok(())
        };
        script(stream, node, init, move |record: Item, cx: Cx| {
            let sum = sums.get(cx, &record.key)?.unwrap_or(0) + record.value;
            sums.put(cx, &record.key, &sum)?;
            Ok(cx.emit(record.key, sum)?)
        })
    };
    let input = builder.stream::<char, i64>("in").flat_map_values(|_, n| [n, 1]);
    let both = summing(&input, "left", 10).merge(&summing(&input, "right", 25));
    let init = |cx: Cx| Ok(cx.schedule(Clock::Stream, ms(15), |_, time, cx| Ok(cx.emit('u', time)?)).map(drop)?);
    script(&both, "last", init, crate::fixture::pass).merge(&input).to("out");
    assert_independent_of_batches(&builder, true);
}

#[test]
fn a_punctuator_that_is_scheduled_in_mid_batch_is_on_time() {
    let builder = StreamsBuilder::new();
    let process = |record: Item, cx: Cx| {
        if record.value == 7 {
            cx.schedule(Clock::Stream, ms(40), |_, time, cx| Ok(cx.emit('t', time)?))?;
        }
        Ok(cx.forward(record)?)
    };
    script(&builder.stream("in"), "late-starter", no_init, process).to("out");
    assert_independent_of_batches(&builder, false);
}

#[test]
fn processors_that_share_a_store_take_each_record_in_turn() {
    let builder = StreamsBuilder::new();
    let (digits, input) = (builder.key_value_store::<char, i64>("digits"), builder.stream("in"));
    for digit in 1..=3 {
        let (node, digits) = (ProcessorNode::named(format!("p{digit}")).store(&digits), digits.clone());
        let append = move |record: Item, cx: Cx| {
            let number = digits.get(cx, &record.key)?.unwrap_or(0) * 10 + digit;
            digits.put(cx, &record.key, &number)?;
            Ok(cx.emit(record.key, number)?)
        };
        script(&input, node, no_init, append).to("out");
    }
    let found = run(&builder, &[('a', 0, 0), ('a', 0, 0)], Batching { records: 1024, ..ONE_BY_ONE }, false);
    assert_eq!(found.iter().map(|(_, number, _)| *number).collect::<Vec<_>>(), [1, 12, 123, 1231, 12312, 123_123]);
}

#[test]
fn an_aggregate_in_any_order_is_merged_across_its_repartition() {
    let builder = StreamsBuilder::new();
    let grouped = builder.stream::<char, i64>("in").group_by(|_, n| n % 3);
    let (add, merge) = (|_: &i64, n: i64, sum: i64| sum + n, |_: &i64, a: i64, b: i64| a + b);
    grouped.aggregate_in_any_order("sums", || 0, add, merge).to("out");
    let windowed = StreamsBuilder::new();
    let windows = TimeWindows::tumbling(ms(1000)).grace(ms(1000));
    let grouped = windowed.stream::<char, i64>("in").group_by(|_, n| n % 3).windowed_by(windows);
    grouped.aggregate_in_any_order("sums", || 0, add, merge).to("out");

    let input = random_input(1);
    for builder in [builder, windowed] {
        let plan = builder.build(&config()).unwrap().internals().plan_offline(2, &[]).unwrap();
        assert!(plan.layout().rewrites.iter().any(|rewrite| rewrite.rule == "pre_aggregate"));
        let found = run(
            &builder,
            &input,
            Batching { records: 7, batches_per_commit: 3, piece_bytes: usize::MAX, restarts: false },
            true,
        );
        for group in 0..3 {
            let sum = input.iter().map(|(_, n, _)| *n).filter(|n| n % 3 == group).sum();
            assert_eq!(found.iter().rfind(|(key, ..)| *key == group.to_string()).map(|row| row.1), Some(sum));
        }
    }
}

#[test]
fn a_closure_that_gives_its_items_in_any_order_loses_and_repeats_none() {
    let items = |count: Option<i64>| HashSet::<i64>::from_iter(0..count.unwrap());
    let builder = StreamsBuilder::new();
    let sums = builder.stream::<char, i64>("in").group_by_key().reduce("sums", |sum, n| sum + n).to_stream();
    sums.flat_map_values(move |_, count| items(count)).to("out");
    sums.flat_map(move |_, count| items(count).into_iter().map(|item| ('b', item + 50))).to("out");
    let output = run(&builder, &[('a', 50, 0)], Batching { piece_bytes: 0, restarts: true, ..ONE_BY_ONE }, false);
    let mut values = Vec::from_iter(output.into_iter().map(|(_, value, _)| value));
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(0..100));
}
