use std::time::Duration;

use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_log::{Committed, LogError};
use rillway_proto::admin::{AdminClient, ErrorKind, EventsQuery, Rows, RowsQuery, WorkerState};
use rillway_proto::cluster::{CoordinatorReply, Registration, WorkerRequest};
use rillway_record::Offset;

use crate::harness::{LONG_LEASE, Site, assert_refused, first, run, submit_counting, until, until_run_by};
use crate::stand_in::{StandIn, call, registration};

pub fn assert_fenced(zombie: &StandIn, topic: &str) {
    let (_, mut producer) = zombie.producers.take().into_values().next().unwrap();
    let outcome = producer.commit(&[(first(topic), Committed { offset: Offset(0), metadata: String::new() })]);
    assert!(matches!(outcome, Err(LogError::Fenced(_))), "{outcome:?}");
}

async fn story(admin: &AdminClient) -> String {
    admin.events(&EventsQuery::default()).await.unwrap().into_iter().map(|event| event.message + "\n").collect()
}

#[test]
fn a_killed_worker_is_fenced_long_before_its_lease_ends() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let a = StandIn::start("a", coordinator.address(), &site.log).await;
        let _b = StandIn::start("b", coordinator.address(), &site.log).await;
        until_run_by(&admin, "app", "aabb").await;
        // Between two watches there is no connection to close, so let one open.
        let watching =
            WorkerRequest::Watch { incarnation: a.welcome.incarnation, known: a.assignment.borrow().revision };
        a.kill();
        let cut_short = tokio::time::timeout(Duration::from_millis(500), call(coordinator.address(), watching)).await;
        assert!(!matches!(cut_short, Ok(CoordinatorReply::Changed)));
        until_run_by(&admin, "app", "bbbb").await;
        assert_fenced(&a, "app-in");
        assert!(story(&admin).await.contains("because worker a lost its connection."));
    });
}

#[test]
fn a_frozen_worker_is_fenced_and_expelled() {
    run(async {
        let site = Site::new(Duration::from_secs(3));
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let a = StandIn::start("a", coordinator.address(), &site.log).await;
        until_run_by(&admin, "app", "aaaa").await;
        a.frozen.set(true);
        let _b = StandIn::start("b", coordinator.address(), &site.log).await;
        until_run_by(&admin, "app", "bbbb").await;
        until(async || a.expelled.get(), |expelled| *expelled).await;
        assert_fenced(&a, "app-in");
        assert!(story(&admin).await.contains("Worker a was silent for a whole lease."));
    });
}

#[test]
fn draining_moves_every_task_unless_nobody_can_take_them() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let a = StandIn::start("a", coordinator.address(), &site.log).await;
        until_run_by(&admin, "app", "aaaa").await;
        assert_refused(admin.drain("a").await, ErrorKind::Conflict, "no other worker can run application `app`");
        assert_refused(admin.drain("nobody").await, ErrorKind::NotFound, "there is no worker");

        let _b = StandIn::start("b", coordinator.address(), &site.log).await;
        let drained = admin.drain("a").await.unwrap();
        assert_eq!((drained.state, drained.tasks), (WorkerState::Drained, 0));
        until_run_by(&admin, "app", "bbbb").await;
        let left = call(coordinator.address(), WorkerRequest::Leave { incarnation: a.welcome.incarnation }).await;
        assert!(matches!(left, CoordinatorReply::Left));
        let last = admin.events(&EventsQuery { limit: Some(1), ..EventsQuery::default() }).await.unwrap();
        assert_eq!((last.len(), last[0].message.as_str()), (1, "Worker a left."));
        assert_eq!(
            admin.events(&EventsQuery { after: Some(last[0].sequence), ..EventsQuery::default() }).await.unwrap(),
            []
        );
    });
}

#[test]
fn queries_reach_every_owner_and_page_through_all_rows() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let _a = StandIn::start("a", coordinator.address(), &site.log).await;
        let _b = StandIn::start("b", coordinator.address(), &site.log).await;
        let by_key = async |key: &str| {
            admin.query("app", "totals", &RowsQuery { key: Some(key.into()), ..RowsQuery::default() }).await.unwrap()
        };
        let names = |page: &Rows| Vec::from_iter(page.rows.iter().map(|row| row.get().trim_matches('"').to_owned()));
        assert_eq!(names(&by_key("1-2").await), ["1-2"], "a query waits for the task to run");
        assert!(by_key("absent").await.rows.is_empty());
        for limit in 1..8 {
            let (mut query, mut lines) = (RowsQuery { limit: Some(limit), ..RowsQuery::default() }, Vec::new());
            while lines.is_empty() || query.after.is_some() {
                let page = admin.query("app", "totals", &query).await.unwrap();
                assert!(page.rows.len() <= limit as usize);
                lines.extend(names(&page));
                query.after = page.next;
            }
            assert_eq!(lines, ["0-0", "0-1", "0-2", "1-0", "1-1", "1-2"]);
        }
        let all = RowsQuery::default();
        assert_refused(admin.query("app", "total", &all).await, ErrorKind::NotFound, "did you mean `totals`?");
        let lost = RowsQuery { after: Some("x".into()), ..all };
        assert_refused(admin.query("app", "totals", &lost).await, ErrorKind::Invalid, "`after` must be");
    });
}

#[test]
fn wrong_registrations_are_refused() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let coordinator =
            Coordinator::start(CoordinatorConfig { brokers: None, ..site.config("c", &[]) }).await.unwrap();
        let good = Registration { embedded_log_key: coordinator.embedded_log_key(), ..registration("a") };
        for (wrong, words) in [
            (registration("a"), "only workers in its own process"),
            (registration("../a"), "not a valid name"),
            (Registration { threads: 0, ..good.clone() }, "threads"),
            (Registration { address: "127.0.0.1:1/path".into(), ..good.clone() }, "HOST:PORT"),
        ] {
            let reply = call(coordinator.address(), WorkerRequest::Register(wrong)).await;
            assert!(matches!(&reply, CoordinatorReply::Refused { reason } if reason.contains(words)), "{reply:?}");
        }
        let reply = call(coordinator.address(), WorkerRequest::Register(good)).await;
        assert!(matches!(reply, CoordinatorReply::Registered(welcome) if welcome.brokers.is_none()));
    });
}
