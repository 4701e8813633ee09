use rillway::{Data, Fallible, Format, OnError, Record, Sink, Source, StreamsBuilder, TestDriver, Topology, Windowed};
use rillway_engine::Driver;
use rillway_record::{RawRecord, Route};
use serde::{Deserialize, Serialize};

use crate::fixture::{assert_says, config, drive};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Id(String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Tier {
    Gold,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Payment {
    Cash,
    Card(u8),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Trip {
    to: char,
    from: char,
}

/// Gives the key, the value and the route.
fn written(builder: &StreamsBuilder) -> (Vec<u8>, Vec<u8>, Route) {
    let mut driver =
        Driver::new(&builder.build(&config()).unwrap().internals().plan_lockstep(&[], false).unwrap()).unwrap();
    driver.pipe("in", RawRecord::new(Some(b"k"), Some(b"7"), 0)).unwrap();
    let output = driver.take_raw_output();
    let (_, route, record) = output[0].get(0);
    (record.key.unwrap().into(), record.value.unwrap().into(), route)
}

#[track_caller]
fn assert_bytes<T: Data + Clone + Send + Sync + PartialEq + std::fmt::Debug>(data: T, format: Format<T>, bytes: &[u8]) {
    let (builder, sent) = (StreamsBuilder::new(), data.clone());
    let sink = Sink::topic("out").key_format(format.clone()).value_format(format);
    builder.stream::<char, i64>("in").map(move |_, _| (sent.clone(), sent.clone())).to(sink);
    let (key, value, _) = written(&builder);
    assert_eq!((&key[..], &value[..]), (bytes, bytes));
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe("in", 'k', 7, 0).unwrap();
    assert_eq!(driver.read("out").unwrap(), [(data.clone(), data)]);
}

#[test]
fn the_default_format_follows_from_the_type() {
    assert_bytes("é".to_string(), Format::default(), "é".as_bytes());
    assert_bytes(Some(Id("42".into())), Format::default(), b"42");
    assert_bytes(Tier::Gold, Format::default(), b"Gold");
    assert_bytes(Payment::Cash, Format::default(), b"\"Cash\"");
    assert_bytes(Payment::Card(4), Format::default(), b"{\"Card\":4}");
    assert_bytes(vec![255u8, 0], Format::default(), &[255, 0]);
    assert_bytes(Some(vec![255u8]), Format::default(), &[255]);
    assert_bytes(vec![255u16], Format::default(), b"[255]");
    assert_bytes(u64::MAX, Format::default(), b"18446744073709551615");
}

#[test]
fn a_chosen_format_replaces_it() {
    assert_bytes("a".to_string(), Format::json(), b"\"a\"");
    assert_bytes(-2, Format::int(), &[255, 255, 255, 254]);
    assert_bytes(Some(1i64), Format::long(), &[0, 0, 0, 0, 0, 0, 0, 1]);
    assert_bytes(2.0, Format::double(), &[64, 0, 0, 0, 0, 0, 0, 0]);
    let trips = Format::custom(
        "trip",
        |trip: &Trip| Ok(vec![trip.from.try_into()?, trip.to.try_into()?]),
        |bytes| Ok(Trip { from: bytes[0].into(), to: bytes[1].into() }),
    );
    assert_bytes(Some(Trip { from: 'a', to: 'b' }), trips, b"ab");
}

#[test]
fn a_custom_format_that_fails_or_panics_fails_its_record() -> Fallible {
    let builder = StreamsBuilder::new();
    let first = Format::custom("first", |n: &u8| Ok(vec![*n]), |bytes| Ok(bytes[0].checked_sub(1).ok_or("zero")?));
    builder.stream::<char, u8>(Source::topic("in").value_format(first)).to("out");
    let mut driver = drive(&builder, OnError::Skip);
    for bytes in [&[][..], &[0], &[5]] {
        driver.pipe_raw("in", Record::new(Some(b"a"), Some(bytes), 0))?;
    }
    assert_eq!((driver.read("out")?, driver.skipped()), (vec![('a', 4)], 2));
    Ok(())
}

#[test]
fn a_partitioner_picks_the_partition() {
    let builder = StreamsBuilder::new();
    builder.stream("in").to(Sink::topic("out").partitioner(|record: &Record<char, u32>| record.value));
    assert_eq!(written(&builder).2.partition(5).0, 2);
}

#[test]
fn a_key_is_one_key_whether_it_was_read_or_computed() -> Fallible {
    let builder = StreamsBuilder::new();
    let computed = builder.stream::<char, char>("legs").map(|from, to| (Trip { to, from }, 0));
    builder.stream::<Trip, i64>("trips").merge(&computed).group_by_key().count("trips").to("out");
    let numbers = builder.stream::<char, i64>("values").select_key(|_, n| *n);
    builder.stream::<i64, i64>("keys").merge(&numbers).group_by_key().count("numbers").to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe_raw("trips", Record::new(Some(br#"{"from": "a", "via": "c", "to": "b"}"#), Some(b"0"), 0))?;
    driver.pipe("legs", 'a', 'b', 0)?;
    driver.pipe("keys", 42, 0, 0)?;
    driver.pipe("values", 'a', 42, 0)?;
    assert_eq!(
        (driver.store("trips")?, driver.store("numbers")?),
        (vec![(Trip { from: 'a', to: 'b' }, 2)], vec![(42, 2)])
    );
    Ok(())
}

#[test]
fn a_key_that_its_type_reads_whole_leaves_a_table_as_its_bytes() -> Fallible {
    let builder = StreamsBuilder::new();
    builder.table::<Trip, i64>("trips", "trips").to_stream().to("out");
    let mut driver = drive(&builder, OnError::Fail);
    let key = br#"{"from":"a","to":"b"}"#;
    driver.pipe_raw("trips", Record::new(Some(key), Some(b"0"), 0))?;
    let written: Vec<(serde_json::Value, i64)> = driver.read("out")?;
    assert_eq!(written[0].0.to_string().as_bytes(), key);
    Ok(())
}

#[test]
fn a_row_is_found_although_its_key_left_out_a_field() -> Fallible {
    #[derive(Serialize, Deserialize)]
    struct Seat {
        row: u8,
        letter: Option<char>,
    }
    let builder = StreamsBuilder::new();
    let (rows, seat) = (builder.stream::<char, u8>("rows"), |_: &char, row: &u8| Seat { row: *row, letter: None });
    rows.join_table_by(&builder.table::<Seat, i64>("table", "table"), "priced", seat, |_, _, price| price).to("out");
    rows.join_global(&builder.global_table::<Seat, i64>("global", "global"), seat, |_, _, price| price).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    for topic in ["table", "global"] {
        driver.pipe(topic, serde_json::json!({"row": 7}), 30, 0)?;
    }
    driver.pipe("rows", 'a', 7, 1)?;
    assert_eq!(driver.read("out")?, [('a', 30), ('a', 30)]);
    Ok(())
}

#[test]
fn the_driver_runs_yaml_and_names_what_is_wrong() -> Fallible {
    let yaml = "{application: a, sources: {s: {stream: {pattern: 'in-.*'}}}, pipelines: {p: {from: s, to: out}}}";
    let mut driver = TestDriver::with_topics(&Topology::from_yaml(yaml, "a.yaml")?, &["in-1"])?;
    assert_says(driver.pipe("in-2", 'a', 1, 0).unwrap_err(), &["does not read `in-2`", "`in-1`"]);
    assert_says(
        driver.pipe_record("in-1", Record::new(Windowed::new('a', 0, 1), 1, 0)).unwrap_err(),
        &["not windowed"],
    );
    driver.pipe("in-1", 'a', 1, 0)?;
    assert_says(driver.read::<char, i64>("oot").unwrap_err(), &["does not write `oot`", "`out`"]);
    assert_says(driver.read::<char, bool>("out").unwrap_err(), &["a record of `out`", "not a `bool`"]);
    assert_says(driver.read::<Windowed<char>, i64>("out").unwrap_err(), &["has no window"]);
    assert_eq!((driver.read("out")?, driver.read::<char, i64>("out")?), (vec![('a', 1)], vec![]));
    assert_says(driver.pipe("in-1", 'a', 1, -1).unwrap_err(), &["1970"]);
    assert_says(driver.pipe("in-1", 'a', 1, 0).unwrap_err(), &["has stopped", "1970"]);
    Ok(())
}
