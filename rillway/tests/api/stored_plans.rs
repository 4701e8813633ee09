//! A Rust topology's plan travels without its code, and a worker links it with the code in its own binary.

use rillway::{Data, Format, ProcessorNode, Sink, Source, StreamsBuilder, Topology};
use rillway_engine::{Driver, Program};
use rillway_plan::Plan;
use rillway_record::RawRecord;
use rillway_record::envelope::{self, Versioned};
use serde::{Deserialize, Serialize};

use crate::fixture::{Cx, Item, assert_says, config, no_init, script};

#[derive(Serialize, Deserialize)]
struct Stored(Plan);

impl Versioned for Stored {
    const NAME: &'static str = "a plan";
}

/// A number as that many strokes.
fn tally<T: Data + From<i64>>() -> Format<T> {
    Format::custom("tally", |n: &i64| Ok(vec![b'|'; usize::try_from(*n)?]), |bytes| Ok(bytes.len() as i64))
}

fn built(add: impl FnOnce(&StreamsBuilder)) -> Topology {
    let builder = StreamsBuilder::new();
    add(&builder);
    builder.build(&config()).unwrap()
}

/// Doubles the numbers above 1, and sums each one's rise over the last of its key.
fn rises() -> Topology {
    built(|builder| {
        let store = builder.key_value_store::<char, i64>("last");
        let node = ProcessorNode::named("rise").store(&store);
        let rise = move |record: Item, cx: Cx| {
            let last = store.get(cx, &record.key)?.unwrap_or(0);
            store.put(cx, &record.key, &record.value)?;
            Ok(cx.emit(record.key, (record.value - last).max(0))?)
        };
        let numbers = builder.stream::<char, i64>(Source::topic("in").value_format(tally()));
        let doubled = numbers.filter(|_, n| *n > 1).map(|key, n| (key.to_ascii_uppercase(), 2 * n));
        let sums = script(&doubled, node, no_init, rise).group_by_key().reduce("sums", |sum, n| sum + n);
        sums.to(Sink::topic("out").value_format(tally()));
    })
}

fn plan(topology: &Topology) -> Plan {
    topology.internals().plan_lockstep(&[], false).unwrap()
}

fn read_back(plan: &Plan) -> Plan {
    envelope::open::<Stored>(&envelope::seal(&Stored(plan.clone())).unwrap()).unwrap().0
}

/// What is written to `out`, as `key=value`.
fn run(plan: &Plan) -> Vec<String> {
    let mut driver = Driver::new(plan).unwrap();
    for (key, value) in [("a", "||"), ("a", "|"), ("b", "|||"), ("A", "||||"), ("a", "||"), ("a", "|||")] {
        driver.pipe("in", RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), 0)).unwrap();
    }
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().into()).unwrap();
    let output = driver.take_raw_output();
    let records = output.iter().flat_map(|sent| sent.iter().filter(|(topic, ..)| &*sent.topics()[*topic] == "out"));
    records.map(|(_, _, record)| format!("{}={}", text(record.key), text(record.value))).collect()
}

#[test]
fn a_plan_that_is_read_back_and_given_the_code_runs_to_the_same_output() {
    let original = rises();
    let (plan, read) = (plan(&original), read_back(&plan(&original)));
    assert!(read == plan);
    assert_eq!(format!("{:?}", read.logical.graph.code), "[]");
    let expected =
        [("A", 4), ("B", 6), ("A", 8), ("A", 8), ("A", 10)].map(|(key, n)| format!("{key}={}", "|".repeat(n)));
    assert_eq!(run(&plan), expected);
    // A worker has built the topology for itself.
    for held in [original, rises()] {
        assert_eq!(run(&read.with_code_of(&held.internals().logical().graph).unwrap()), expected);
    }
}

#[test]
fn without_the_code_it_is_not_linked() {
    let error = Program::link(&read_back(&plan(&rises()))).err().expect("the code is missing");
    assert_says(error, &["this process does not have the closure `"]);
}

#[test]
fn the_code_of_another_topology_is_refused() {
    let other = built(|builder| builder.stream::<char, i64>("in").filter(|_, n| *n > 1).to("out"));
    let error = read_back(&plan(&rises())).with_code_of(&other.internals().logical().graph).err().unwrap();
    assert_says(error, &["builds another topology than the one that was submitted"]);
}
