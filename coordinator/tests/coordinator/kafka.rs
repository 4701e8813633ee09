//! On a real broker, whose address is in `RILLWAY_TEST_BROKERS`.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rillway_log::{Cleanup, KafkaConfig, KafkaLog};
use rillway_proto::admin::{ErrorKind, NewTopic, Submission};
use rillway_record::Offset;
use uuid::Uuid;

use crate::harness::{
    LONG_LEASE, SHORT_LEASE, Site, assert_refused, counting, first, run, submission, submit_counting, until,
    until_run_by,
};
use crate::stand_in::StandIn;
use crate::{topics, workers};

fn brokers() -> String {
    std::env::var("RILLWAY_TEST_BROKERS").expect("set RILLWAY_TEST_BROKERS to what `scripts/kafka start` prints")
}

/// With a name that no other test has.
fn site(lease: Duration) -> (Site, String) {
    let log = Arc::new(KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap());
    (Site { log, lease, folder: tempfile::tempdir().unwrap() }, format!("t{}", Uuid::new_v4().simple()))
}

#[test]
fn records_come_back_as_they_were_written() {
    run(async {
        let (site, topic) = site(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        topics::check_round_trip(&admin, &topic).await;
    });
}

#[test]
fn internal_topics_keep_everything_until_it_is_consumed() {
    run(async {
        let (site, name) = site(SHORT_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        admin.create_topic(&NewTopic::new(format!("{name}-in"), 1)).await.unwrap();
        let text = counting(&name).replace("-in}", "-in, timestamp: value.at}");
        admin.submit(&submission(&text.replace("totals}", "totals, window: {tumbling: 1h}}"))).await.unwrap();
        let repartition = format!("{name}.totals.repartition");
        for (topic, cleanup) in [
            (&repartition, Cleanup::Delete),
            (&format!("{name}.totals.changelog"), Cleanup::Compact),
            (&format!("{name}-out"), Cleanup::Delete),
        ] {
            let settings = site.log.topic_settings(topic).unwrap();
            assert_eq!((settings.cleanup, settings.retention_ms), (Some(cleanup), Some(-1)), "{topic}");
            let limit = ["after", "difference"].map(|it| settings.other.get(&format!("message.timestamp.{it}.max.ms")));
            assert_eq!(limit[0].or(limit[1]), Some(&i64::MAX.to_string()), "{topic}");
        }
        site.write_and_commit(&name, &repartition, 5, Some(3));
        until(async || site.log.bounds(&[first(&repartition)]).unwrap()[0].start, |start| *start == Offset(3)).await;

        admin.delete(&name).await.unwrap();
        assert!(!admin.topics().await.unwrap().keys().any(|topic| topic.starts_with(&format!("{name}."))));
        assert!(admin.submit(&submission(&counting(&name))).await.unwrap().created);
        let changelog = site.log.topic_settings(&format!("{name}.totals.changelog")).unwrap();
        assert_eq!(changelog.cleanup, Some(Cleanup::Compact));
    });
}

#[test]
fn a_restarted_workers_old_producer_is_fenced() {
    run(async {
        let (site, name) = site(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, &name).await;
        let zombie = StandIn::start("a", coordinator.address(), &site.log).await;
        until_run_by(&admin, &name, "aaaa").await;
        let _successor = StandIn::start("a", coordinator.address(), &site.log).await;
        until_run_by(&admin, &name, "aaaa").await;
        workers::assert_fenced(&zombie, &format!("{name}-in"));
    });
}

#[test]
fn a_group_with_members_is_refused() {
    run(async {
        let (site, name) = site(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        admin.create_topic(&NewTopic::new(format!("{name}-in"), 1)).await.unwrap();
        let member: BaseConsumer =
            ClientConfig::new().set("bootstrap.servers", brokers()).set("group.id", &name).create().unwrap();
        member.subscribe(&[&format!("{name}-in")]).unwrap();
        let assigned =
            async || (member.poll(Duration::from_millis(50)).is_some(), member.assignment().unwrap().count());
        until(assigned, |(_, partitions)| *partitions > 0).await;
        let adopting = Submission { adopt: true, ..submission(&counting(&name)) };
        assert_refused(admin.submit(&adopting).await, ErrorKind::Conflict, "another program is consuming as group");
        assert_eq!(admin.topics().await.unwrap().keys().filter(|topic| topic.starts_with(&name)).count(), 1);
    });
}

#[test]
fn a_topic_that_the_broker_refuses_leaves_no_other_behind() {
    run(async {
        let (site, name) = site(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        // To Kafka, names that differ only in `.` and `_` collide.
        for topic in [format!("{name}-in"), format!("{name}_totals_changelog")] {
            admin.create_topic(&NewTopic::new(topic, 1)).await.unwrap();
        }
        let refused = admin.submit(&submission(&counting(&name))).await;
        assert_refused(refused, ErrorKind::Invalid, &format!("topic `{name}.totals.changelog`"));
        assert_eq!(admin.topics().await.unwrap().keys().filter(|topic| topic.starts_with(&name)).count(), 2);
        assert_eq!(admin.list().await.unwrap(), []);
    });
}
