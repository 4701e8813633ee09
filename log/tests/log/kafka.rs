//! Against other clients, and against addresses where no broker is.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use rdkafka::{ClientConfig, TopicPartitionList};
use rillway_log::*;
use rillway_record::{Offset, Outbox, RawRecord, Route};

use crate::fixture::*;

fn other_client() -> ClientConfig {
    ClientConfig::from_iter([("bootstrap.servers".into(), brokers())])
}

#[test]
fn an_unreachable_broker_is_one_clear_error() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    std::thread::scope(|scope| {
        for (address, cause) in [(closed, "Connection refused"), (silent.local_addr().unwrap(), "no answer")] {
            scope.spawn(move || {
                let error = KafkaLog::connect(&address.to_string(), &KafkaConfig::default()).unwrap_err();
                let LogError::Unavailable(message) = error else { panic!("{error:?}") };
                assert!(message.starts_with(&format!("cannot reach Kafka at {address}: ")), "{message}");
                assert!(message.contains(cause), "{message}");
            });
        }
    });
    assert_refused(KafkaLog::connect(" ", &KafkaConfig::default()), "no Kafka broker was given");
}

#[test]
fn the_brokers_reason_for_a_refusal_is_shown() {
    let f = Fixture::kafka();
    let settings = TopicSettings { replication: Some(9), ..TopicSettings::default() };
    assert_refused(f.log.create_topic(&TopicSpec { name: f.name("t"), partitions: 1, settings }), "replication factor");
}

#[test]
fn keys_land_with_those_of_another_clients_murmur2() {
    let f = Fixture::kafka();
    let places = f.topic("t", 5);
    let theirs: BaseProducer =
        other_client().set("partitioner", "murmur2").set("compression.type", "zstd").create().unwrap();
    let mut ours = Outbox::default();
    for key in (0..200).map(|number| "k".repeat(number % 9) + &number.to_string()) {
        theirs.send(BaseRecord::<_, ()>::to(&places[0].topic).key(&key)).unwrap();
        let key = Some(key.as_bytes());
        ours.push(&places[0].topic, Route::by_key(key, 0), RawRecord::new(key, None, 1));
    }
    theirs.flush(DEADLINE).unwrap();
    f.write(&ours);
    for place in &places {
        let keys = texts(&f.read_all(place));
        assert!(!keys.is_empty());
        assert_eq!(keys[..keys.len() / 2], keys[keys.len() / 2..]);
    }
}

#[test]
fn reading_offsets_waits_for_the_transaction_that_holds_them() {
    let f = Fixture::kafka();
    let place = f.place("in");
    f.transactional("first").commit(&progress(&place, 1, "")).unwrap();
    let group: BaseConsumer = other_client().set("group.id", f.name("group")).create().unwrap();
    let pending: BaseProducer = other_client().set("transactional.id", f.name("pending")).create().unwrap();
    pending.init_transactions(DEADLINE).unwrap();
    pending.begin_transaction().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&place.topic, 0, rdkafka::Offset::Offset(2)).unwrap();
    pending.send_offsets_to_transaction(&offsets, &group.group_metadata().unwrap(), DEADLINE).unwrap();
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| f.committed(&place));
        // Round trips that give a reader which does not wait the time to be wrong.
        (0..20).for_each(|_| _ = f.bounds(&place));
        pending.commit_transaction(DEADLINE).unwrap();
        assert_eq!(reading.join().unwrap().unwrap().offset, Offset(2));
    });
}

#[test]
fn a_group_that_another_program_consumes_as_is_refused() {
    let f = Fixture::kafka();
    let place = f.place("in");
    let member: BaseConsumer = other_client().set("group.id", f.name("group")).create().unwrap();
    member.subscribe(&[&place.topic]).unwrap();
    let deadline = Instant::now() + DEADLINE;
    while member.assignment().unwrap().count() == 0 {
        assert!(Instant::now() < deadline, "the other consumer never joined");
        member.poll(Duration::from_millis(20));
    }
    assert_refused(f.try_transactional("p"), "another program is consuming");
    assert_refused(f.log.delete_group(&f.name("group")), "not empty");
}

#[test]
fn a_new_topic_takes_timestamps_far_from_the_brokers_clock() {
    let f = Fixture::kafka();
    let (place, times) = (f.place("t"), [1, rillway_record::time::now() + 400 * 86_400_000]);
    let mut records = Outbox::default();
    times
        .iter()
        .for_each(|time| records.push(&place.topic, Route::To(place.partition), RawRecord::new(None, None, *time)));
    f.write(&records);
    assert_eq!(f.read_all(&place).iter().map(|(_, record)| record.timestamp).collect::<Vec<_>>(), times);
}

#[test]
fn a_message_size_above_the_usual_fetch_reads_large_records() {
    const BYTES: usize = 20 << 20;
    let limit = (2 * BYTES).to_string();
    let config = KafkaConfig::parse(&format!("message.max.bytes={limit}")).unwrap();
    let f = Fixture::new(KafkaLog::connect(&brokers(), &config).unwrap(), None);
    let other = [("max.message.bytes".into(), limit.clone())].into();
    let place = f.topic_with("t", 1, TopicSettings { other, ..TopicSettings::default() }).remove(0);
    let theirs: BaseProducer = other_client().set("message.max.bytes", limit).create().unwrap();
    theirs.send(BaseRecord::<(), _>::to(&place.topic).payload(&vec![7u8; BYTES])).map_err(|(error, _)| error).unwrap();
    theirs.flush(DEADLINE).unwrap();
    let sizes: Vec<_> = f.read_all(&place).iter().map(|(_, record)| record.value.map(<[u8]>::len)).collect();
    assert_eq!(sizes, [Some(BYTES)]);
}
