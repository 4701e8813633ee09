use rillway_log::{Cleanup, TopicSettings, TopicSpec};
use std::sync::Arc;
use std::time::Duration;

use rillway_plan::{Graph, Op, Settings, Work};
use rillway_proto::admin::{
    AdminClient, AppState, Consent, ErrorKind, EventsQuery, NewTopic, RowsQuery, Skip, Submission, TopologySource,
};
use rillway_proto::cluster::{Assignment, CoordinatorReply, Exactness, Heartbeat, SavedOffset, WorkerRequest};
use rillway_record::{Offset, TopicPartition};
use rillway_topology::Topology;

use crate::harness::{
    LONG_LEASE, SHORT_LEASE, Site, assert_refused, counting, first, keyed, run, submission, submit_counting, until,
    until_run_by,
};
use crate::stand_in::{StandIn, call, registration};

const CHANGELOG: &str = "app.totals.changelog";
const REPARTITION: &str = "app.totals.repartition";

async fn start_offsets(coordinator: &str) -> Vec<(TopicPartition, Offset)> {
    first_assignment(coordinator).await.specs.remove(0).start_offsets
}

/// Registers a worker, and gives the first assignment that has tasks for it.
async fn first_assignment(coordinator: &str) -> Assignment {
    let look = async || {
        let reply = call(coordinator, WorkerRequest::Register(registration("late"))).await;
        let CoordinatorReply::Registered(welcome) = reply else { panic!("{reply:?}") };
        for sequence in 1.. {
            let (cluster, incarnation) = (welcome.cluster, welcome.incarnation);
            let (producers, apps, tasks, memory_usage) = Default::default();
            let heartbeat =
                Heartbeat { cluster, incarnation, sequence, leaving: false, producers, apps, tasks, memory_usage };
            match call(coordinator, WorkerRequest::Heartbeat(heartbeat)).await {
                CoordinatorReply::Assigned(assignment) if assignment.specs.is_empty() && sequence < 100 => {}
                CoordinatorReply::Assigned(assignment) if !assignment.specs.is_empty() => return Some(assignment),
                _ => break,
            }
        }
        None
    };
    until(look, Option::is_some).await.unwrap()
}

async fn until_told(admin: &AdminClient, words: &str) {
    let events = async || admin.events(&EventsQuery::default()).await.unwrap();
    until(events, |events| events.iter().any(|event| event.message.contains(words))).await;
}

#[test]
fn submitting_creates_topics_once_and_deleting_removes_the_internal_ones() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        admin.create_topic(&NewTopic::new("app-in", 3)).await.unwrap();
        let submission = submission(&counting("app"));
        let (one, other) = tokio::join!(admin.submit(&submission), admin.submit(&submission));
        let (one, other) = (one.unwrap(), other.unwrap());
        assert_eq!((one.id, one.tasks, one.created), (other.id, 6, !other.created));
        let mut created = [one.created_topics, other.created_topics].concat();
        created.sort();
        assert_eq!(created, ["app-out", CHANGELOG, REPARTITION]);
        assert_eq!(admin.list().await.unwrap()[0].state, AppState::Waiting);
        assert_refused(admin.produce(CHANGELOG, &keyed(["k"], 1)).await, ErrorKind::Conflict, "is internal");

        let _worker = StandIn::start("a", coordinator.address(), &site.log).await;
        let summary = until_run_by(&admin, "app", "aaaaaa").await.summary;
        assert_eq!((summary.processed, summary.lag), (30, Some(12)));
        site.write_and_commit("app", "app-in", 1, Some(1));
        admin.delete("app").await.unwrap();
        assert_eq!(admin.topics().await.unwrap().into_keys().collect::<Vec<_>>(), ["app-in", "app-out"]);
        assert_eq!(site.log.committed("app", &[first("app-in")]).unwrap(), [None]);
        assert_refused(admin.delete("app").await, ErrorKind::NotFound, "there is no application `app`");
        assert_ne!(admin.submit(&submission).await.unwrap().id, one.id);
    });
}

#[test]
fn a_refused_submission_changes_nothing() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        admin.create_topic(&NewTopic::new("new-in", 2)).await.unwrap();
        admin.create_topic(&NewTopic::new("new.totals.changelog", 5)).await.unwrap();
        let everything = async || {
            (
                admin.topics().await.unwrap(),
                admin.list().await.unwrap(),
                admin.events(&EventsQuery::default()).await.unwrap(),
            )
        };
        let before = everything().await;
        for (text, kind, words) in [
            (counting("apq"), ErrorKind::Invalid, "`apq-in`"),
            (counting("new").replace("group_by", "grup_by"), ErrorKind::Invalid, "app.yaml:8"),
            (counting("app").replace("value.user", "value.shop"), ErrorKind::Conflict, "would lose state"),
            (counting("new"), ErrorKind::Conflict, "exists with 5 partitions"),
            ("#".repeat(2 << 20), ErrorKind::TooLarge, "the limit is"),
        ] {
            assert_refused(admin.submit(&submission(&text)).await, kind, words);
        }
        assert_eq!(everything().await, before);
    });
}

#[test]
fn a_plan_from_a_client_is_checked() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        admin.create_topic(&NewTopic::new("app-in", 2)).await.unwrap();
        let built = Topology::from_yaml(&counting("app"), "app").unwrap().logical().clone();
        let submit = async |spoil: fn(&mut Settings, &mut Graph)| {
            let mut plan = built.clone();
            spoil(&mut plan.settings, Arc::make_mut(&mut plan.graph));
            admin.submit(&Submission::of(TopologySource::Rust { version: "1".into(), plan: Box::new(plan) })).await
        };
        assert_refused(submit(|_, graph| graph.stores.clear()).await, ErrorKind::Invalid, "does not have");
        assert_refused(submit(|_, graph| graph.nodes[1].edges[0].from = 1).await, ErrorKind::Invalid, "does not have");
        assert_refused(
            submit(|it, _| it.internal_topics.partitions = Some(u32::MAX)).await,
            ErrorKind::Invalid,
            "from 1 to",
        );
        type Spoil = fn(&mut Settings, &mut Graph);
        let spoilt: [(Spoil, &str); 7] = [
            (|it, _| it.standbys = u32::MAX, "the limit of `standbys`"),
            (|it, _| it.idle_after = Duration::MAX, "`idle_after` is longer than the limit"),
            (|_, graph| graph.nodes = vec![graph.nodes[0].clone(); 2001], "2001 nodes, and the limit is 2000"),
            (|_, graph| graph.nodes[1].name = graph.nodes[0].name.clone(), "is listed twice"),
            (|_, graph| graph.nodes[1].edges = graph.nodes[1].edges.repeat(2), "has 2 inputs, and takes 1"),
            (|_, graph| graph.nodes[1].work = Work::Step(Op::Unbundle.into()), "only the planner adds"),
            (
                |_, graph| {
                    let op = Op::ToTable { shape: graph.stores[0].shape, of_table: false };
                    graph.nodes[1].work = Work::Step(op.into());
                },
                "lacks its store",
            ),
        ];
        for (spoil, words) in spoilt {
            assert_refused(submit(spoil).await, ErrorKind::Invalid, words);
        }
        assert_refused(submit(|it, _| it.application = "../x".into()).await, ErrorKind::Invalid, "valid name");
        assert!(submit(|_, _| {}).await.unwrap().created);
        let write_to_its_changelog = |settings: &mut Settings, _: &mut Graph| {
            (settings.application, settings.late_topic) = ("other".into(), Some(CHANGELOG.into()));
        };
        assert_refused(submit(write_to_its_changelog).await, ErrorKind::Invalid, "as the names of internal topics");
    });
}

#[test]
fn what_another_cluster_left_is_taken_over_only_when_asked() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_first, admin) = site.start("first", &[]).await;
        submit_counting(&admin, "app").await;
        let (_second, admin) = site.start("second", &[]).await;
        let plain = submission(&counting("app"));
        site.write_and_commit("app", CHANGELOG, 1, None);
        assert_refused(admin.submit(&plain).await, ErrorKind::Conflict, "was written by an earlier `app`");
        site.write_and_commit("app", "app-in", 1, Some(1));
        assert_refused(admin.submit(&plain).await, ErrorKind::Conflict, "which this cluster did not commit");

        let adopting = Submission { adopt: true, ..plain };
        site.log.delete_topic(REPARTITION).unwrap();
        let settings = TopicSettings { cleanup: Some(Cleanup::Compact), ..TopicSettings::default() };
        site.log.create_topic(&TopicSpec { name: REPARTITION.into(), partitions: 2, settings }).unwrap();
        assert_refused(admin.submit(&adopting).await, ErrorKind::Conflict, "settings that would lose records");
        site.log.delete_topic(REPARTITION).unwrap();
        assert_eq!(admin.submit(&adopting).await.unwrap().created_topics, [REPARTITION]);
    });
}

#[test]
fn start_offsets_are_fixed_at_submission() {
    for (start, expected) in [("latest", vec![3]), ("'1970-01-01T00:00:02Z'", vec![2]), ("earliest", vec![])] {
        run(async {
            let site = Site::new(LONG_LEASE);
            let (coordinator, admin) = site.start("c", &[]).await;
            admin.create_topic(&NewTopic::new("app-in", 1)).await.unwrap();
            admin.produce("app-in", &keyed(["a", "b"], 1_000)).await.unwrap();
            admin.produce("app-in", &keyed(["c"], 2_000)).await.unwrap();
            admin
                .submit(&submission(&counting("app").replace("app-in", &format!("app-in, start: {start}"))))
                .await
                .unwrap();
            admin.produce("app-in", &keyed(["d"], 3_000)).await.unwrap();
            let expected: Vec<_> = expected.iter().map(|offset| (first("app-in"), Offset(*offset))).collect();
            assert_eq!(start_offsets(coordinator.address()).await, expected);
        });
    }
}

#[test]
fn consumed_repartition_records_are_purged_and_expired_offsets_are_remembered() {
    run(async {
        let site = Site::new(SHORT_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        site.write_and_commit("app", "app-in", 9, Some(7));
        site.write_and_commit("app", REPARTITION, 5, Some(3));
        let starts = async || site.log.bounds(&[first("app-in"), first(REPARTITION)]).unwrap();
        let bounds = until(starts, |bounds| bounds[1].start > Offset(0)).await;
        assert_eq!([bounds[0].start, bounds[1].start], [Offset(0), Offset(3)]);

        site.log.delete_group("app").unwrap();
        until_told(&admin, "topic `app-in`, partition 0. It was 7.").await;
        let exact = |offset| SavedOffset { offset: Offset(offset), exactness: Exactness::Exact };
        let expected = [(first("app-in"), exact(7)), (first(REPARTITION), exact(3))];
        assert_eq!(first_assignment(coordinator.address()).await.apps[0].saved_offsets, expected.into());
    });
}

#[test]
fn an_input_that_is_made_anew_with_other_partitions_pauses_the_application() {
    run(async {
        let site = Site::new(SHORT_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        site.log.delete_topic("app-in").unwrap();
        admin.create_topic(&NewTopic::new("app-in", 4)).await.unwrap();
        let look = async || admin.list().await.unwrap().remove(0);
        let summary = until(look, |app| app.trouble.as_ref().is_some_and(|why| why.contains("created again"))).await;
        assert_eq!(summary.state, AppState::Paused);
    });
}

#[test]
fn a_query_that_waits_through_a_change_of_version_reads_the_new_versions_partitions() {
    for partitions in [1, 3] {
        run(async {
            let site = Site::new(LONG_LEASE);
            let (coordinator, admin) = site.start("c", &[]).await;
            submit_counting(&admin, "app").await;
            let store = format!("store: totals, repartition: {{partitions: {partitions}}}");
            let consent = Consent { discard: vec!["totals".into()], ..Consent::default() };
            let next = Submission { consent, ..submission(&counting("app").replace("store: totals", &store)) };
            let take_over = async {
                // Nothing shows that the query has begun to wait for an owner.
                tokio::time::sleep(Duration::from_millis(300)).await;
                admin.submit(&next).await.unwrap();
                until(async || admin.application("app").await.unwrap().summary.version, |version| *version == 2).await;
                StandIn::start("a", coordinator.address(), &site.log).await
            };
            let everything = RowsQuery::default();
            let (found, _worker) = tokio::join!(admin.query("app", "totals", &everything), take_over);
            let found = found.unwrap();
            assert_eq!((found.served.len(), found.rows.len()), (partitions, 3 * partitions));
        });
    }
}

#[test]
fn skipping_a_lost_repartition_topic_is_refused_during_a_redrive() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_coordinator, admin) = site.start("c", &[]).await;
        admin.create_topic(&NewTopic::new("app-in", 2)).await.unwrap();
        admin.submit(&submission(&(counting("app") + "on_error: {dead_letter: app-letters}\n"))).await.unwrap();
        tokio::select! {
            outcome = admin.redrive("app") => panic!("it has ended without a worker: {outcome:?}"),
            () = until_told(&admin, "are being redriven") => {}
        }
        site.log.delete_topic(REPARTITION).unwrap();
        assert_refused(admin.skip("app", &Skip::default()).await, ErrorKind::Conflict, "are being redriven");
    });
}
