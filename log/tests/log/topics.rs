use rillway_log::*;
use rillway_record::{Offset, Partition, TopicPartition};

use crate::fixture::*;

crate::contract!(
    topics_are_created_listed_and_deleted,
    settings_are_kept,
    bad_topics_are_refused,
    missing_topics_and_partitions_are_errors_and_are_never_created,
    offsets_are_found_by_time,
    deleted_records_are_out_of_range,
    compacted_topics_need_keys_and_cannot_be_trimmed,
    a_reader_notices_that_its_topic_is_deleted,
);

fn topics_are_created_listed_and_deleted(f: &Fixture) {
    let places = f.topic("t", 3);
    f.write(&outbox(&places[2], &["a"]));
    let again = TopicSpec { name: f.name("t"), partitions: 5, settings: TopicSettings::default() };
    assert_eq!(f.log.create_topic(&again).unwrap(), Created::AlreadyThere);
    let topics = f.log.topics().unwrap();
    assert_eq!(topics[&again.name], 3);
    assert!(!topics.keys().any(|name| name.starts_with("__")));
    let asked = [2, 0, 2].map(|index| places[index].clone());
    assert_eq!(f.log.bounds(&asked).unwrap().iter().map(|bounds| bounds.end.0).collect::<Vec<_>>(), [1, 0, 1]);
    assert_eq!(f.log.bounds(&[]).unwrap(), []);

    f.log.delete_topic(&again.name).unwrap();
    f.log.delete_topic(&again.name).unwrap();
    assert!(!f.log.topics().unwrap().contains_key(&again.name));
    let places = f.topic("t", 5);
    assert_eq!(f.log.bounds(&places).unwrap(), [Bounds { start: Offset(0), end: Offset(0) }; 5]);
}

fn settings_are_kept(f: &Fixture) {
    let given = TopicSettings {
        cleanup: Some(Cleanup::CompactAndDelete),
        retention_ms: Some(-1),
        retention_bytes: Some(1 << 33),
        replication: Some(1),
        other: [("delete.retention.ms".into(), "1234".into())].into(),
    };
    f.topic_with("set", 1, given.clone());
    let mut found = f.log.topic_settings(&f.name("set")).unwrap();
    found.other.retain(|name, _| given.other.contains_key(name));
    assert_eq!(found, given);

    f.topic_with("plain", 1, TopicSettings::default());
    let found = f.log.topic_settings(&f.name("plain")).unwrap();
    assert_eq!((found.cleanup, found.retention_bytes), (Some(Cleanup::Delete), Some(-1)));
}

fn bad_topics_are_refused(f: &Fixture) {
    let create = |name: &str, partitions| {
        f.log.create_topic(&TopicSpec { name: name.into(), partitions, settings: TopicSettings::default() })
    };
    assert_refused(create("../up", 1), "not a valid topic name");
    assert_refused(create(&f.name("t"), 0), "1 to 10000 partitions");
    assert_refused(create(&f.name("t"), u32::MAX), "1 to 10000 partitions");
}

fn missing_topics_and_partitions_are_errors_and_are_never_created(f: &Fixture) {
    let missing = TopicPartition::new(f.name("missing"), Partition(0));
    let mut producer = f.producer();
    for error in [
        f.log.bounds(std::slice::from_ref(&missing)).unwrap_err(),
        f.log.offset_at(&missing, 0).unwrap_err(),
        f.log.topic_settings(&missing.topic).unwrap_err(),
        f.log.delete_before(&[(missing.clone(), Offset(0))]).unwrap_err(),
        producer.send(&outbox(&missing, &["a"])).unwrap_err(),
        f.reader(&missing, 0).failure(),
    ] {
        assert!(matches!(&error, LogError::UnknownTopic(name) if *name == *missing.topic), "{error:?}");
    }
    assert_eq!(f.committed(&missing), None);
    assert!(!f.log.topics().unwrap().contains_key(&*missing.topic));

    let beyond = TopicPartition { partition: Partition(1), ..f.place("t") };
    assert_refused(f.log.bounds(std::slice::from_ref(&beyond)), "has no partition 1");
    assert_refused(f.producer().send(&outbox(&beyond, &["a"])), "has no partition 1");
    assert_refused(f.reader(&beyond, 0).until(|_| false), "has no partition 1");
}

fn offsets_are_found_by_time(f: &Fixture) {
    let place = f.place("t");
    assert_eq!(f.log.offset_at(&place, 5).unwrap(), Offset(0));
    f.write(&outbox(&place, &["at 1", "at 2"]));
    f.write(&outbox(&place, &["at 1", "at 2", "at 3"]));
    assert_eq!([-1, 0, 1, 2, 3, 4].map(|time| f.log.offset_at(&place, time).unwrap().0), [0, 0, 0, 1, 4, 5]);
}

fn deleted_records_are_out_of_range(f: &Fixture) {
    let place = f.place("t");
    f.write(&outbox(&place, &["a", "b", "c"]));
    let trim = |offset| f.log.delete_before(&[(place.clone(), Offset(offset))]);
    trim(2).unwrap();
    trim(1).unwrap();
    for beyond in [4, -1] {
        assert!(matches!(trim(beyond), Err(LogError::OutOfRange { .. })));
    }
    assert_eq!(f.bounds(&place), Bounds { start: Offset(2), end: Offset(3) });
    assert_eq!(texts(&f.read_all(&place)), ["c"]);
    assert_eq!(f.log.offset_at(&place, 0).unwrap(), Offset(2));
    for from in [1, 4] {
        let mut reader = f.reader(&place, from);
        for error in [reader.failure(), reader.failure()] {
            assert!(matches!(error, LogError::OutOfRange { offset, .. } if offset.0 == from), "{error:?}");
        }
        reader.consumer.assign(&place, Offset(2)).unwrap();
        assert_eq!(texts(&reader.until_end().records), ["c"]);
    }
}

fn compacted_topics_need_keys_and_cannot_be_trimmed(f: &Fixture) {
    let place = &f.topic_with("t", 1, TopicSettings { cleanup: Some(Cleanup::Compact), ..Default::default() })[0];
    f.write(&outbox(place, &["k=a"]));
    assert_refused(f.log.delete_before(&[(place.clone(), Offset(1))]), "cannot trim");
    let mut producer = f.producer();
    assert_refused(producer.send(&outbox(place, &["no key"])).and_then(|()| producer.flush()), "key");
}

fn a_reader_notices_that_its_topic_is_deleted(f: &Fixture) {
    let place = f.place("t");
    let mut reader = f.reader(&place, 0);
    reader.until_end();
    f.log.delete_topic(&place.topic).unwrap();
    let error = reader.failure();
    assert!(matches!(error, LogError::UnknownTopic(_)), "{error:?}");
}
