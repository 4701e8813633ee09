//! The same random records go to both, and the same bytes must come out, after the same input record.

use std::collections::BTreeSet;

use rillway_plan::TopicRole;

use super::case::{self, Case, Message};
use super::java::{self, Job};
use super::{input, rules};

const SEEDS: u64 = 20;

#[test]
fn every_topology_gives_what_kafka_streams_gives() {
    let cases = Case::selected();
    let inputs = |case| input::seeds(SEEDS).map(|seed| input::random(case, seed)).collect::<Vec<_>>();
    let inputs: Vec<_> = cases.iter().map(inputs).collect();
    let mut jobs = Vec::new();
    for (case, inputs) in cases.iter().zip(&inputs) {
        // One seed in twenty runs on the default stores, to show that those in memory can stand in for them.
        let job = |(seed, input)| Job { topology: &case.name, stock: false, rocksdb: seed % 20 == 0, input };
        jobs.extend(inputs.iter().map(Vec::as_slice).enumerate().map(job));
    }
    let expected = java::outputs(&jobs);
    let each = cases.iter().zip(&inputs).zip(expected.chunks(inputs[0].len()));
    let failures: Vec<_> = each.filter_map(|((case, inputs), expected)| judge(case, inputs, expected).err()).collect();
    assert!(failures.is_empty(), "{}\n{} of {} topologies failed", failures.join("\n"), failures.len(), cases.len());
}

fn judge(case: &Case, inputs: &[Vec<Message>], expected: &[Vec<Message>]) -> Result<(), String> {
    // Nothing equals nothing, which would prove nothing.
    if let Some(seed) = expected.iter().position(Vec::is_empty) {
        return Err(format!("== {} has no output with seed {seed}", case.name));
    }
    let reached: BTreeSet<_> = expected.iter().flatten().map(|message| &message.topic).collect();
    if let Some(sink) = case.layout.topics.iter().find(|t| t.role == TopicRole::Output && !reached.contains(&t.name)) {
        return Err(format!("== {} writes nothing to `{}`", case.name, sink.name));
    }
    let differences = inputs.iter().zip(expected).enumerate().filter_map(|(seed, (input, expected))| {
        let [expected, actual] = [expected.clone(), case.one_by_one(input)].map(|side| rules::apply(case, side));
        case.difference(&expected, &actual).map(|(step, difference)| (step, seed, difference))
    });
    let differences: Vec<_> = differences.collect();
    // The earliest has the least input to read.
    let Some((step, seed, difference)) = differences.iter().min() else { return Ok(()) };
    let (name, count, input) = (&case.name, differences.len(), case.list(&inputs[*seed][..=*step]));
    Err(format!("== {name} differs with {count} seeds. With seed {seed}, after\n{input}{difference}"))
}

#[test]
fn the_topologies_cover_every_step_window_and_join() {
    let cases: Vec<_> = case::names().iter().map(|name| Case::named(name)).collect();
    assert!(cases.len() >= 60);
    assert!(cases.iter().filter(|case| case.name.starts_with("compositions/")).count() >= 10);
    let words = |case: &Case| -> BTreeSet<String> {
        let code = case.text.lines().filter(|line| !line.starts_with('#') && !line.starts_with("application:"));
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).map(String::from).collect()
    };
    let cases: Vec<_> = cases.iter().map(words).collect();
    let alone = "filter filter_not map_values select_key map flat_map_values flat_map peek print branch repartition \
        through to_table to_stream group_by group_by_key count reduce aggregate fields subtract cogroup topic_expr pattern \
        max_records max_bytes retention in_memory"
        .split(' ')
        .map(String::from);
    let windows = ["tumbling", "hopping", "sliding", "session"]
        .into_iter()
        .flat_map(|kind| ["grace", "final", "window_closes"].map(|option| format!("{kind} {option}")));
    let joins = ["before", "stream table", "versioned grace", "global_table", "table foreign_key", "users teams"];
    for together in alone.chain(windows).chain(joins.map(|kind| format!("join type {kind}"))) {
        assert!(
            cases.iter().any(|words| together.split(' ').all(|word| words.contains(word))),
            "none has `{together}`"
        );
    }
}

#[test]
fn the_comparison_sees_every_kind_of_change() {
    let case = Case::named("streams/merge");
    let input = input::random(&case, 0);
    let output = case.one_by_one(&input);
    assert_eq!(judge(&case, std::slice::from_ref(&input), std::slice::from_ref(&output)), Ok(()));
    let changes: [fn(&mut Vec<Message>); 10] = [
        |output| output[3].key = Some(b"other".into()),
        |output| output[3].value = Some(b"0".into()),
        |output| output[3].timestamp += 1,
        |output| output[3].headers.push("added", None),
        |output| output[3].step += 1,
        |output| output[3].topic = "elsewhere".into(),
        |output| output.swap(3, 4),
        |output| output.truncate(output.len() - 1),
        |output| output.extend(output.last().cloned()),
        |output| output.clear(),
    ];
    for (index, change) in changes.iter().enumerate() {
        let mut changed = output.clone();
        change(&mut changed);
        assert!(judge(&case, std::slice::from_ref(&input), &[changed]).is_err(), "change {index} went unseen");
    }
}
