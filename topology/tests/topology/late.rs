//! Copies of late records.

use rillway_record::{Headers, RawRecord, RecordLine, Value};

use crate::model::SHAPES;
use crate::script::{driver, pipe, pipeline, sorted};
use crate::simulator::{Simulator, seeds};

fn fact(headers: &Headers, name: &str) -> String {
    String::from_utf8_lossy(headers.get(&format!("rillway.late.{name}")).unwrap_or(b"-")).into_owned()
}

#[test]
fn a_late_record_is_copied_once_with_its_bytes_place_and_node() {
    let windows = ["tumbling: 10ms", "hopping: 10ms, advance: 2ms", "sliding: 10ms", "session: 10ms"];
    let counts = windows.map(|window| format!("group_by_key, count: {{store: s, window: {{{window}, grace: 0ms}}}}"));
    let twice = format!("flat_map_values: '[1, 2]', {}", counts[0]);
    for steps in counts.iter().map(String::as_str).chain([&*twice, "to_table: {store: s, versioned: 10ms}"]) {
        let mut driver = driver(&format!("late_topic: late\n{}", pipeline(steps)));
        pipe(&mut driver, "in", "k", "1", 100).unwrap();
        let (mut headers, value) = (Headers::default(), br#"{ "spelt" : 1.0 }"#);
        headers.push("trace", Some(b"t-1".into()));
        driver.pipe("in", RawRecord { key: Some(b"k"), value: Some(value), timestamp: 15, headers: &headers }).unwrap();
        pipe(&mut driver, "in", "k", "1", 101).unwrap();

        let output = driver.take_raw_output();
        let copies = output.iter().flat_map(|sent| sent.iter().filter(|(topic, ..)| &*sent.topics()[*topic] == "late"));
        let [(_, _, copy)] = copies.collect::<Vec<_>>()[..] else { panic!("not one copy: {steps}") };
        assert_eq!((copy.key, copy.value), (Some(&b"k"[..]), Some(&value[..])), "{steps}");
        assert_eq!(copy.headers.get("trace"), Some(&b"t-1"[..]));
        let facts = ["topic", "partition", "offset", "timestamp"].map(|name| fact(copy.headers, name));
        assert_eq!(facts, ["in", "0", "1", "15"]);
        let node = fact(copy.headers, "node");
        let named = driver.layout().sub_topologies[0].nodes.iter().find(|known| known.name == node).unwrap();
        assert!(["aggregate", "to_table"].contains(&&*named.operator), "{node}");
        assert!(driver.figures().dropped["late"] > 0);
    }
}

#[test]
fn after_a_repartition_each_copy_is_whole_and_written_once_whatever_the_optimizer_would_do() {
    let file = format!("late_topic: late\n{}", pipeline(&SHAPES[0].steps("sums", 0, "final")));
    let value = |id| format!(r#"{{"id":{id},"unread":"kept"}}"#);
    let text = |line: &RecordLine| match &line.record.value {
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
        other => panic!("{other:?}"),
    };
    for seed in 0..seeds() {
        let mut simulator = Simulator::new(&file, &[("in", 3)], seed);
        for id in 10..70 {
            // Every other record of each partition is for a window that its task has left behind.
            simulator.produce_to("in", id % 3, &value(id), i64::from(if id % 2 == 1 && id > 14 { 5 } else { id * 10 }));
        }
        let copies = simulator.close().read("late");
        assert_eq!(sorted(copies.iter().map(text).collect()), Vec::from_iter((15..70).step_by(2).map(value)));
        assert_eq!(simulator.dropped("late"), copies.len() as u64);
        assert!(copies.iter().all(|line| fact(&line.record.headers, "topic").ends_with(".repartition")));
    }
}
