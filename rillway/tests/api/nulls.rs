//! What does not fit its declared type is an error of its own record.

use rillway::{Fallible, JoinWindow, OnError, RawRecord, Record, Source, StreamsBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fixture::{assert_says, drive, ms};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Price {
    cents: u32,
}

#[test]
fn a_null_needs_an_option() {
    let builder = StreamsBuilder::new();
    builder.stream::<char, i64>("in").map_values(|_, n| n).to("out");
    let place = format!("nulls.rs:{}:", line!() - 1);
    let error = drive(&builder, OnError::Fail).pipe("in", 'a', (), 0).unwrap_err();
    assert_says(error, &["offset 0", &place, "its value is null", "`Option<i64>`"]);
    let error = drive(&builder, OnError::Fail).pipe("in", (), 1, 0).unwrap_err();
    assert_says(error, &["its key is null", "`Option<char>`"]);
}

#[test]
fn a_record_that_no_closure_reads_is_checked_at_its_source() -> Fallible {
    let builder = StreamsBuilder::new();
    let prices = builder.stream::<char, Price>("in");
    prices.filter(|_, _| true).to("filtered");
    prices.group_by_key().count("counts").to("out");
    let mut driver = drive(&builder, OnError::Skip);
    driver.pipe("in", 'a', json!({"cents": -1}), 0)?;
    driver.pipe("in", 'a', json!({"cents": 1, "unknown": true}), 0)?;
    assert_eq!((driver.read("out")?, driver.skipped()), (vec![('a', 1)], 1));
    Ok(())
}

#[test]
fn a_bad_row_or_partner_fails_itself_and_not_the_records_that_would_meet_it() -> Fallible {
    let builder = StreamsBuilder::new();
    let orders = builder.stream::<char, i64>("orders");
    let cents = |_: &char, _: i64, price: Price| price.cents;
    orders.join_table(&builder.table("table", "table"), "by-table", cents).to("out");
    orders.join_global(&builder.global_table::<char, _>("global", "global"), |key, _| *key, cents).to("out");
    orders.join(&builder.stream("stream"), JoinWindow::within(ms(5)), "by-stream", cents).to("out");
    let mut driver = drive(&builder, OnError::Skip);
    for (topic, cents) in [("table", 1), ("global", 2), ("stream", 3)] {
        driver.pipe(topic, 'a', Price { cents }, 0)?;
        driver.pipe(topic, 'a', json!({"cents": "free"}), 0)?;
    }
    driver.pipe("orders", 'a', 1, 0)?;
    assert_eq!((driver.read("out")?, driver.skipped()), (vec![('a', 1), ('a', 2), ('a', 3)], 3));
    Ok(())
}

#[test]
fn a_timed_table_takes_tombstones_and_drops_null_keys() -> Fallible {
    let builder = StreamsBuilder::new();
    let source = Source::topic("in").timestamp(|record: &Record<char, Price>| i64::from(record.value.cents));
    builder.table(source, "prices").map_values(|_, price| price.cents).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe("in", 'a', Price { cents: 40 }, 0)?;
    driver.pipe("in", (), Price { cents: 90 }, 0)?;
    driver.pipe("in", 'a', (), 0)?;
    assert_eq!(driver.read_records("out")?, [Record::new('a', Some(40), 40), Record::new('a', None, 40)]);
    assert_eq!(driver.dropped("null_key"), 1);
    Ok(())
}

#[test]
fn an_aggregate_of_none_deletes_its_row() -> Fallible {
    let builder = StreamsBuilder::new();
    let add = |_: &char, n: i64, sum: Option<i64>| Some(sum.unwrap_or(0) + n).filter(|sum| *sum != 0);
    builder.stream("in").group_by_key().aggregate("open", || None, add).flatten().to("out");
    let mut driver = drive(&builder, OnError::Fail);
    for n in [5, -5, 2] {
        driver.pipe("in", 'a', n, 0)?;
    }
    assert_eq!(driver.read("out")?, [('a', Some(5)), ('a', None), ('a', Some(2))]);
    Ok(())
}

#[test]
fn a_dead_letter_has_the_bytes_and_the_cause() -> Fallible {
    let builder = StreamsBuilder::new();
    builder.stream::<char, Price>("in").flat_map_values(|_, price| std::iter::repeat(price.cents)).to("out");
    let mut driver = drive(&builder, OnError::DeadLetter("dead".into()));
    driver.pipe_raw("in", RawRecord::new(Some(b"a"), Some(b"{}"), 0))?;
    driver.pipe("in", 'b', Price { cents: 1 }, 0)?;
    let letters = driver.read_records::<char, Vec<u8>>("dead")?;
    let cause = |index: usize| String::from_utf8_lossy(letters[index].headers.get("rillway.error.cause").unwrap());
    assert_eq!((letters.len(), letters[0].key, &letters[0].value[..]), (2, 'a', &b"{}"[..]));
    assert_says(cause(0), &["its value is not a", "Price", "missing field `cents`"]);
    assert_says(cause(1), &["the limit is 1000000"]);
    Ok(())
}
