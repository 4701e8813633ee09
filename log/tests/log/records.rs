use rillway_record::{Headers, MAX_RECORD_BYTES, Offset, Outbox, RawRecord, RecordBuffer, Route, time};

use crate::fixture::*;

crate::contract!(
    records_come_back_exactly_as_sent,
    keys_land_where_java_puts_them,
    more_than_the_buffers_hold_arrives_in_order,
    the_largest_record_passes_and_a_larger_one_ends_the_producer,
    rows_arrive_in_order_among_records_and_are_stamped_with_the_present,
    a_row_that_is_too_large_keeps_its_transaction_from_committing,
    a_reader_at_the_end_is_woken_by_a_new_record,
    assigning_again_starts_afresh,
    an_unread_partition_holds_back_no_other,
);

fn records_come_back_exactly_as_sent(f: &Fixture) {
    let place = f.place("t");
    let mut headers = Headers::default();
    for (name, value) in [("same", Some(vec![0, 255])), ("same", None), ("é", Some(vec![])), ("", Some(vec![1]))] {
        headers.push(name, value);
    }
    let sent = [
        RawRecord::new(Some(b"k"), Some(b"v"), 1_357_016_400_000),
        RawRecord::new(None, None, 1),
        RawRecord::new(Some(b""), Some(b""), 0),
        RawRecord { key: Some(&[0, 255]), value: None, timestamp: 0, headers: &headers },
        RawRecord { key: None, value: Some(b"v"), timestamp: 7, headers: &headers },
    ];
    let mut records = Outbox::default();
    sent.iter().for_each(|record| records.push(&place.topic, Route::Hash(9), *record));
    f.write(&records);
    let read = f.read_all(&place);
    assert_eq!(read.iter().map(|(_, record)| record).collect::<Vec<_>>(), sent);
    assert_eq!(offsets(&read), [0, 1, 2, 3, 4]);
}

fn keys_land_where_java_puts_them(f: &Fixture) {
    // The values of Java's `Utils.murmur2`.
    let hashes = [
        ("21", -973_932_308),
        ("foobar", -790_332_482),
        ("a-little-bit-long-string", -985_981_536),
        ("a-little-bit-longer-string", -1_486_304_829),
        ("lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", -58_897_971),
        ("abc", 479_470_107),
    ];
    let places = f.topic("t", 7);
    let mut records = Outbox::default();
    for (key, _) in hashes {
        let key = Some(key.as_bytes());
        records.push(&places[0].topic, Route::by_key(key, 0), RawRecord::new(key, None, 1));
    }
    f.write(&records);
    for (place, partition) in places.iter().zip(0..) {
        let expected = hashes.iter().filter(|(_, hash)| (hash & i32::MAX) % 7 == partition);
        assert_eq!(texts(&f.read_all(place)), expected.map(|(key, _)| format!("{key}=")).collect::<Vec<_>>());
    }
}

fn numbered(count: usize, width: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0width$}")).collect()
}

fn more_than_the_buffers_hold_arrives_in_order(f: &Fixture) {
    let place = f.place("t");
    let values = numbered(30_000, 200);
    let mut producer = f.producer();
    assert_eq!(producer.written(&place), None);
    producer.send(&outbox(&place, &values.iter().map(String::as_str).collect::<Vec<_>>())).unwrap();
    producer.flush().unwrap();
    assert_eq!(producer.written(&place), Some(Offset(30_000)));
    for max_records in [7, usize::MAX] {
        let mut reader = f.reader(&place, 5);
        reader.max_records = max_records;
        let mut position = 5;
        let read = reader.until(|fetched| {
            position += fetched.records.len() as i64;
            assert_eq!(fetched.position, Offset(position));
            assert!(fetched.records.footprint() < 1_100_000);
            fetched.at_end
        });
        assert!(texts(&read.unwrap().records) == values[5..]);
    }
}

fn the_largest_record_passes_and_a_larger_one_ends_the_producer(f: &Fixture) {
    let place = f.place("t");
    let largest = "x".repeat(MAX_RECORD_BYTES);
    f.write(&outbox(&place, &[&largest, &largest, "small"]));
    assert!(texts(&f.read_all(&place)) == [&largest, &largest, "small"]);
    let mut producer = f.producer();
    assert_refused(producer.send(&outbox(&place, &[&"x".repeat(1_100_000)])), "1100000 bytes");
    assert_refused(producer.send(&outbox(&place, &["after"])), "1100000 bytes");
    assert_refused(producer.flush(), "1100000 bytes");
}

fn rows<'a>(pairs: impl IntoIterator<Item = (Option<&'a str>, Option<&'a str>)>) -> RecordBuffer {
    let mut rows = RecordBuffer::default();
    for (key, value) in pairs {
        rows.push(Offset(0), RawRecord::new(key.map(str::as_bytes), value.map(str::as_bytes), 0));
    }
    rows
}

fn rows_arrive_in_order_among_records_and_are_stamped_with_the_present(f: &Fixture) {
    // They take more than the producer's buffer.
    let (places, values, began) = (f.topic("t", 2), numbered(30_000, 200), time::now());
    let odd = [(Some("deleted"), None), (Some(""), Some("")), (None, Some("v"))];
    let sent = rows(values.iter().map(|it| (Some(&it[190..]), Some(&it[..]))).chain(odd));
    let mut producer = f.transactional("id");
    producer.send(&outbox(&places[1], &["first"])).unwrap();
    producer.send_rows(&places[1], &sent).unwrap();
    producer.send_rows(&places[0], &rows([(Some("alone"), None)])).unwrap();
    producer.commit(&[]).unwrap();
    assert_eq!(producer.written(&places[1]), Some(Offset(30_004)));
    let read = f.read_all(&places[1]);
    assert!(read.iter().skip(1).map(|(_, it)| (it.key, it.value)).eq(sent.iter().map(|(_, it)| (it.key, it.value))));
    let times = began..=time::now();
    assert!(read.iter().skip(1).all(|(_, it)| times.contains(&it.timestamp) && it.headers.is_empty()));
    assert_eq!(texts(&f.read_all(&places[0])), ["alone="]);
}

fn a_row_that_is_too_large_keeps_its_transaction_from_committing(f: &Fixture) {
    let (place, large, mut producer) = (f.place("t"), "x".repeat(1_100_000), f.transactional("id"));
    let sent = rows(["before", &large, "after"].map(|value| (None, Some(value))));
    assert_refused(producer.send_rows(&place, &sent), "1100000 bytes");
    assert_refused(producer.commit(&[]), "1100000 bytes");
}

fn a_reader_at_the_end_is_woken_by_a_new_record(f: &Fixture) {
    let place = f.place("t");
    let mut reader = f.reader(&place, 0);
    let empty = reader.until_end();
    assert_eq!((empty.records.len(), empty.position, empty.end, empty.closed), (0, Offset(0), Some(Offset(0)), false));
    let read = std::thread::scope(|scope| {
        scope.spawn(|| f.write(&outbox(&place, &["new"])));
        reader.until(|fetched| fetched.at_end && fetched.position > Offset(0)).unwrap()
    });
    assert_eq!((texts(&read.records), read.end), (vec!["new".into()], Some(Offset(1))));
    assert_eq!(reader.consumer.trouble(), None);
}

fn assigning_again_starts_afresh(f: &Fixture) {
    let place = f.place("t");
    f.write(&outbox(&place, &["a", "b", "c", "d"]));
    let mut reader = f.reader(&place, 2);
    reader.max_records = 1;
    assert_eq!(texts(&reader.until(|fetched| !fetched.records.is_empty()).unwrap().records), ["c"]);
    for from in [0, 3, 1, 4, 0] {
        reader.consumer.assign(&place, Offset(from)).unwrap();
        assert_eq!(offsets(&reader.until_end().records), (from..4).collect::<Vec<_>>());
    }
    reader.consumer.unassign(&place).unwrap();
    reader.consumer.unassign(&place).unwrap();
    assert_refused(reader.consumer.fetch(&place, 1), "not assigned");
}

fn an_unread_partition_holds_back_no_other(f: &Fixture) {
    let places = f.topic("t", 2);
    let values = numbered(10_000, 300);
    places.iter().for_each(|place| f.write(&outbox(place, &values.iter().map(String::as_str).collect::<Vec<_>>())));
    let mut reader = f.reader(&places[0], 0);
    reader.consumer.assign(&places[1], Offset(0)).unwrap();
    for place in places {
        reader.place = place;
        assert!(texts(&reader.until_end().records) == values);
    }
}
