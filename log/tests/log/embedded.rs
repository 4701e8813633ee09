use std::fs;

use rillway_log::*;
use rillway_record::{Offset, Outbox, RawRecord, Route, time};
use tempfile::TempDir;

use crate::fixture::*;

const DAY: i64 = 24 * 60 * 60 * 1000;

fn open() -> (EmbeddedLog, Fixture) {
    let folder = TempDir::new().unwrap();
    let log = EmbeddedLog::open(&folder).unwrap();
    (log.clone(), Fixture::new(log, Some(folder)))
}

fn compacted() -> TopicSettings {
    TopicSettings { cleanup: Some(Cleanup::Compact), ..TopicSettings::default() }
}

#[test]
fn a_topic_that_is_made_again_after_a_restart_has_another_id() {
    let folder = TempDir::new().unwrap();
    let [first, second] = [(); 2].map(|()| {
        let log = EmbeddedLog::open(&folder).unwrap();
        log.create_topic(&TopicSpec { name: "t".into(), partitions: 1, settings: TopicSettings::default() }).unwrap();
        let id = log.topic_shape("t").unwrap().id;
        log.delete_topic("t").map(|()| id).unwrap()
    });
    assert_ne!(first, second);
}

#[test]
fn a_crash_keeps_what_was_committed_and_aborts_the_rest() {
    let (folder, image) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let f = Fixture::new(EmbeddedLog::open(&folder).unwrap(), None);
    let place = f.place("t");
    let mut producer = f.transactional("p");
    producer.send(&outbox(&place, &["trimmed", "committed"])).unwrap();
    producer.commit(&progress(&place, 1, "note")).unwrap();
    f.log.delete_before(&[(place.clone(), Offset(1))]).unwrap();
    producer.send(&outbox(&place, &["open"])).unwrap();
    f.write(&outbox(&place, &["plain"]));

    // The files of a live log are what a killed process leaves.
    fs::create_dir(image.path().join("db")).unwrap();
    let files = fs::read_dir(folder.path().join("db")).unwrap().map(|file| file.unwrap().path());
    for file in files.chain([folder.path().join("FORMAT")]) {
        fs::copy(&file, image.path().join(file.strip_prefix(&folder).unwrap())).unwrap();
    }
    let after = Fixture::new(EmbeddedLog::open(&image).unwrap(), None);
    assert_eq!(after.bounds(&place), Bounds { start: Offset(1), end: Offset(4) });
    assert_eq!(texts(&after.read_all(&place)), ["committed", "plain"]);
    let committed = after.log.committed(&f.name("group"), std::slice::from_ref(&place)).unwrap();
    assert_eq!(committed, [Some(Committed { offset: Offset(1), metadata: "note".into() })]);
    assert_eq!(after.read_all(&after.place("new")).len(), 0);
}

#[test]
fn a_folder_in_use_or_of_another_format_is_refused() {
    let folder = TempDir::new().unwrap();
    let first = EmbeddedLog::open(&folder).unwrap();
    assert_refused(EmbeddedLog::open(&folder), "in use");
    drop(first);
    drop(EmbeddedLog::open(&folder).unwrap());
    fs::write(folder.path().join("FORMAT"), "rillway embedded log 2\n").unwrap();
    assert_refused(EmbeddedLog::open(&folder), "\"rillway embedded log 2\"");
    assert_refused(EmbeddedLog::open(folder.path().join("FORMAT")), "cannot open the embedded log");
}

#[test]
fn a_closed_topic_is_reported_only_at_its_true_end() {
    let (log, f) = open();
    let place = f.place("t");
    let mut producer = f.transactional("p");
    producer.send(&outbox(&place, &["a", "b"])).unwrap();
    log.close_topic(&place.topic).unwrap();
    let mut reader = f.reader(&place, 0);
    reader.max_records = 1;
    assert!(!reader.until_end().closed);
    producer.commit(&[]).unwrap();
    assert_eq!(texts(&reader.until(|fetched| fetched.closed).unwrap().records), ["a", "b"]);
    assert_refused(producer.send(&outbox(&place, &["c"])), "input has ended");
    assert!(matches!(log.close_topic("missing"), Err(LogError::UnknownTopic(_))));
}

#[test]
fn closing_wakes_a_waiting_reader() {
    let (log, f) = open();
    let place = f.place("t");
    let mut reader = f.reader(&place, 0);
    let mut fetches = 0;
    // The first wake is the assignment's.
    let closed = reader.until(|fetched| {
        fetches += 1;
        if fetches == 2 {
            log.close_topic(&place.topic).unwrap();
        }
        fetched.closed
    });
    assert!(closed.unwrap().at_end);
}

#[test]
fn a_reader_of_a_recreated_topic_does_not_read_on() {
    let (_, f) = open();
    let place = f.place("t");
    let mut reader = f.reader(&place, 0);
    reader.until_end();
    f.log.delete_topic(&place.topic).unwrap();
    f.write(&outbox(&f.place("t"), &["a"]));
    assert!(matches!(reader.failure(), LogError::OutOfRange { .. }));
}

#[test]
fn compaction_keeps_each_keys_last_record_and_tombstones_for_a_day() {
    let (log, f) = open();
    let place = &f.topic_with("t", 1, compacted())[0];
    f.write(&outbox(place, &["a=1", "b=1", "c=1"]));
    f.write(&outbox(place, &["a=2"]));
    f.write(&outbox(place, &["a=3", "b="]));
    let now = time::now();
    log.clean(now).unwrap();
    let read = f.read_all(place);
    assert_eq!((texts(&read).join(" "), offsets(&read)), ("c=1 a=3 b=".into(), vec![2, 4, 5]));
    log.clean(now + DAY + 1).unwrap();
    assert_eq!(texts(&f.read_all(place)), ["c=1", "a=3"]);
    assert_eq!(f.bounds(place), Bounds { start: Offset(0), end: Offset(6) });
}

#[test]
fn an_uncommitted_record_replaces_nothing() {
    let (log, f) = open();
    let place = &f.topic_with("t", 1, compacted())[0];
    f.write(&outbox(place, &["a=committed"]));
    let mut producer = f.transactional("p");
    producer.send(&outbox(place, &["a=aborted"])).unwrap();
    log.clean(time::now()).unwrap();
    drop(producer);
    log.clean(time::now()).unwrap();
    assert_eq!(texts(&f.read_all(place)), ["a=committed"]);
}

#[test]
fn more_keys_than_fit_in_memory_are_compacted_in_passes() {
    let (log, f) = open();
    let place = &f.topic_with("t", 1, compacted())[0];
    for value in [b"old", b"new"] {
        let mut records = Outbox::default();
        for number in 0..50u8 {
            records.push(&place.topic, Route::Hash(0), RawRecord::new(Some(&vec![number; 800_000]), Some(value), 1));
        }
        f.write(&records);
    }
    log.clean(time::now()).unwrap();
    assert_eq!(offsets(&f.read_all(place)), (50..100).collect::<Vec<_>>());
}

#[test]
fn retention_by_time_follows_timestamps_and_spares_open_transactions() {
    let (log, f) = open();
    let place = &f.topic_with("t", 1, TopicSettings { retention_ms: Some(100), ..Default::default() })[0];
    let kept = f.place("kept");
    f.write(&outbox(&kept, &["at 1"]));
    f.write(&outbox(place, &["at 1"]));
    f.write(&outbox(place, &["at 1", "at 2"]));
    let mut producer = f.transactional("p");
    producer.send(&outbox(place, &["open"])).unwrap();
    let start_at = |now| log.clean(now).map(|()| f.bounds(place).start.0).unwrap();
    assert_eq!([101, 102, 103, DAY].map(start_at), [0, 1, 3, 3]);
    producer.commit(&[]).unwrap();
    assert_eq!(start_at(DAY), 4);
    assert_eq!(f.read_all(&kept).len(), 1);
}

#[test]
fn retention_by_size_keeps_at_least_the_limit() {
    let (log, f) = open();
    let place = &f.topic_with("t", 1, TopicSettings { retention_bytes: Some(2500), ..Default::default() })[0];
    (0..10).for_each(|_| f.write(&outbox(place, &[&"x".repeat(1000)])));
    let mut overtaken = f.reader(place, 0);
    log.clean(time::now()).unwrap();
    assert_eq!(offsets(&f.read_all(place)), [7, 8, 9]);
    assert!(matches!(overtaken.failure(), LogError::OutOfRange { .. }));
}
