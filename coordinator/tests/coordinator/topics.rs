use rillway_proto::admin::{AdminClient, Base64, Consume, ErrorKind, NewTopic, Position, Produce};
use rillway_record::{Offset, Partition, partition_for};

use crate::harness::{LONG_LEASE, Site, assert_refused, keyed, run};

/// Also run on Kafka.
pub async fn check_round_trip(admin: &AdminClient, topic: &str) {
    assert!(admin.create_topic(&NewTopic::new(topic, 3)).await.unwrap().created);
    assert!(!admin.create_topic(&NewTopic::new(topic, 3)).await.unwrap().created);
    assert_refused(admin.create_topic(&NewTopic::new(topic, 4)).await, ErrorKind::Conflict, "exists with 3 partitions");
    let empty = admin.consume(topic, &Consume::default()).await.unwrap();
    assert!(empty.at_end && empty.records.is_empty() && empty.next.len() == 3);

    let mut batch = keyed(0..50, rillway_record::time::now());
    batch.records[7].value = None;
    batch.records[8].headers = vec![("trace".into(), Some(Base64(vec![0xff])))];
    assert_eq!(admin.produce(topic, &batch).await.unwrap().records, 50);
    let (mut request, mut read) = (Consume { limit: Some(20), ..Consume::default() }, Vec::new());
    while read.len() < 50 {
        let page = admin.consume(topic, &request).await.unwrap();
        assert!((1..=20).contains(&page.records.len()));
        read.extend(page.records);
        request.from = page.next;
    }
    assert!(read.iter().all(|read| read.partition == partition_for(&read.record.key.as_ref().unwrap().0, 3)));
    assert!(batch.records.iter().all(|sent| read.iter().any(|read| read.record == *sent)));
    let ends: Vec<_> = admin.topic(topic).await.unwrap().partitions.iter().map(|bounds| bounds.end).collect();
    assert_eq!(request.from.iter().map(|position| position.offset).collect::<Vec<_>>(), ends);

    let (waiting, late) = (Consume { wait_ms: 10_000, ..request }, keyed(["late"], rillway_record::time::now()));
    let (page, _) = tokio::join!(admin.consume(topic, &waiting), admin.produce(topic, &late));
    assert_eq!(page.unwrap().records[0].record, late.records[0]);
}

#[test]
fn records_come_back_as_they_were_written() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        check_round_trip(&admin, "orders").await;
    });
}

#[test]
fn a_wrong_request_is_refused_and_writes_nothing() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        assert_refused(
            admin.create_topic(&NewTopic::new("a/b", 1)).await,
            ErrorKind::Invalid,
            "not a valid topic name",
        );
        assert_refused(admin.create_topic(&NewTopic::new("orders", 0)).await, ErrorKind::Invalid, "from 1 to 10000");
        admin.create_topic(&NewTopic { compact: true, ..NewTopic::new("orders", 1) }).await.unwrap();
        assert_refused(admin.produce("order", &keyed(["k"], 1)).await, ErrorKind::NotFound, "did you mean `orders`?");

        let produce = async |spoil: fn(&mut Produce)| {
            let mut batch = keyed(["good", "bad"], 1);
            spoil(&mut batch);
            admin.produce("orders", &batch).await
        };
        let huge = |batch: &mut Produce| batch.records[1].value = Some(Base64(vec![0; 1 << 20]));
        assert_refused(produce(huge).await, ErrorKind::TooLarge, "record 2 of the batch takes");
        assert_refused(produce(|batch| batch.records[1].timestamp = -5).await, ErrorKind::Invalid, "before 1970");
        assert_refused(produce(|batch| batch.records[1].key = None).await, ErrorKind::Invalid, "has no key");
        assert_eq!(admin.topic("orders").await.unwrap().partitions[0].end, Offset(0));

        for (partition, offset, words) in [(1, 0, "has no partition 1"), (0, 9, "offset 9 is outside")] {
            let from = vec![Position { partition: Partition(partition), offset: Offset(offset) }];
            assert_refused(
                admin.consume("orders", &Consume { from, ..Consume::default() }).await,
                ErrorKind::Invalid,
                words,
            );
        }
    });
}
