//! Failures that a real broker cannot be told to have, on librdkafka's mock of one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::RDKafkaApiKey;
use rillway_record::{Offset, Outbox, Partition, RawRecord, Route, TopicPartition};

use super::fault::Code;
use super::partition_reader::PartitionReader;
use super::*;

fn start() -> (MockCluster<'static, DefaultProducerContext>, Arc<Cluster>, Outbox) {
    let mock = MockCluster::new(1).unwrap();
    mock.create_topic("t", 1, 1).unwrap();
    let cluster = Arc::new(Cluster::new(&mock.bootstrap_servers(), &KafkaConfig::default()));
    let mut records = Outbox::default();
    records.push(&"t".into(), Route::Hash(0), RawRecord::new(None, Some(b"a"), 1));
    (mock, cluster, records)
}

fn transactional(cluster: &Cluster, timeout: Duration) -> KafkaProducer {
    let transaction = Some(Transaction { id: "p".into(), group: "g".into(), timeout });
    KafkaProducer::new(cluster, &ProducerOptions { name: "test".into(), transaction, buffer_bytes: 0 }).unwrap()
}

fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + 2 * TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "never saw {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_producer_retires_after_a_commit_that_it_had_to_repeat() {
    let (mock, cluster, records) = start();
    let mut producer = transactional(&cluster, TIMEOUT);
    for failure in [Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS, Code::RD_KAFKA_RESP_ERR__TRANSPORT] {
        producer.send(&records).unwrap();
        mock.request_errors(RDKafkaApiKey::EndTxn, &[failure]);
        producer.commit(&[]).unwrap();
    }
    let outcome = producer.send(&records);
    assert!(matches!(&outcome, Err(LogError::Aborted(why)) if why.contains("repeated")), "{outcome:?}");
}

#[test]
fn an_outage_aborts_before_the_commit_request_and_is_unknown_after_it() {
    for flushed in [false, true] {
        let (mock, cluster, records) = start();
        let mut producer = transactional(&cluster, Duration::from_secs(3));
        producer.send(&records).and_then(|()| producer.flush()).unwrap();
        mock.broker_down(1).unwrap();
        if !flushed {
            producer.send(&records).unwrap();
        }
        match (flushed, producer.commit(&[])) {
            (false, Err(LogError::Aborted(_))) | (true, Err(LogError::OutcomeUnknown(_))) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_consumer_reports_an_outage_as_trouble_until_it_ends() {
    let (mock, cluster, _) = start();
    let options = ConsumerOptions { name: "test".into(), prefetch_bytes: 0, partitions: 1, waker: Arc::new(|| ()) };
    let mut consumer = KafkaConsumer::new(&cluster, Default::default(), options).unwrap();
    let place = TopicPartition::new("t", Partition(0));
    consumer.assign(&place, Offset(0)).unwrap();
    wait_for("the end", || consumer.fetch(&place, 1).unwrap().at_end);
    mock.broker_down(1).unwrap();
    wait_for("trouble", || consumer.trouble().is_some());
    assert!(consumer.fetch(&place, 1).unwrap().records.is_empty());
    mock.broker_up(1).unwrap();
    wait_for("recovery", || consumer.trouble().is_none());
}

#[test]
fn a_client_that_goes_back_hands_out_no_record_twice() {
    let (_mock, cluster, records) = start();
    let options = ProducerOptions { name: "test".into(), transaction: None, buffer_bytes: 0 };
    let mut producer = KafkaProducer::new(&cluster, &options).unwrap();
    producer.send(&records).and_then(|()| producer.flush()).unwrap();
    let client = Client::new(&cluster, Role::Consumer, "test", &[]).unwrap();
    let mut reader =
        PartitionReader::start(&client, &TopicPartition::new("t", Partition(0)), Offset(0), Arc::new(|| ())).unwrap();
    wait_for("the record", || !reader.fetch(&client, 1).unwrap().records.is_empty());

    let topic = client.topic("t").unwrap();
    // SAFETY: the topic is live.
    Fault::check(unsafe { rdkafka::bindings::rd_kafka_seek(topic.get(), 0, 0, 10_000) }).unwrap();
    wait_for("a refusal", || match reader.fetch(&client, 1) {
        Ok(fetched) => {
            assert!(fetched.records.is_empty());
            false
        }
        Err(error) => error.to_string().contains("went back to offset 0"),
    });
}

#[test]
fn a_group_request_that_was_given_up_does_no_harm_when_the_broker_returns() {
    let (mock, cluster, _) = start();
    let (groups, places) = (Groups::new(cluster), [TopicPartition::new("t", Partition(0))]);
    assert_eq!(groups.committed("g", &places, deadline()).unwrap(), [None]);
    mock.broker_down(1).unwrap();
    for _ in 0..2 {
        let fault = groups.committed("g", &places, Instant::now() + Duration::from_millis(300)).unwrap_err();
        assert_eq!(fault.kind(), Kind::Passing);
    }
    mock.broker_up(1).unwrap();
    assert_eq!(groups.committed("g", &places, deadline()).unwrap(), [None]);
}

#[test]
fn offsets_are_read_though_their_coordinator_has_moved() {
    let (mock, cluster, _) = start();
    let (groups, places) = (Groups::new(cluster), [TopicPartition::new("t", Partition(0))]);
    for refusal in [
        Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
        Code::RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
        Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
        Code::RD_KAFKA_RESP_ERR__TRANSPORT,
    ] {
        mock.request_errors(RDKafkaApiKey::OffsetFetch, &[refusal]);
        assert_eq!(groups.committed("g", &places, deadline()).unwrap(), [None]);
    }
}
