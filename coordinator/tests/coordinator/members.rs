use std::net::TcpListener;

use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_proto::admin::{AdminClient, ErrorKind, Member};
use rillway_proto::cluster::{CoordinatorReply, WorkerRequest};

use crate::harness::{LONG_LEASE, Site, assert_refused, run, submit_counting, until, until_run_by};
use crate::server::{client, send};
use crate::stand_in::{StandIn, call, registration};

/// Each joins through the one before, which need not lead.
async fn start_all<const N: usize>(site: &Site) -> ([Coordinator; N], AdminClient) {
    let mut all: Vec<Coordinator> = Vec::new();
    for index in 0..N {
        let through: Vec<_> = all.last().map(Coordinator::address).into_iter().collect();
        all.push(site.start(&format!("c{index}"), &through).await.0);
    }
    let admin = AdminClient::new([all[N - 1].address()]).unwrap();
    (all.try_into().ok().unwrap(), admin)
}

async fn until_whole(admin: &AdminClient, count: usize) -> Vec<Member> {
    let is_whole = |member: &Member| member.voter && member.reachable && member.behind == 0;
    until(async || admin.members().await.unwrap(), |members| members.len() == count && members.iter().all(is_whole))
        .await
}

async fn gauge(coordinator: &Coordinator, name: &str) -> u64 {
    let (_, text) = send(client().get(format!("http://{}/metrics", coordinator.address()))).await;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

#[test]
fn five_coordinators_lose_two_and_no_task_notices() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let ([first, second, third, _fourth, _fifth], admin) = start_all(&site).await;
        until_whole(&admin, 5).await;
        let url = |coordinator: &Coordinator| format!("http://{}/api/v1/events?limit=1", coordinator.address());
        let relayed = send(client().get(url(&third))).await;
        assert_eq!((relayed.0, relayed.1), (200, send(client().get(url(&first))).await.1));
        let (status, refusal) = send(client().get(url(&third)).header("rillway-direct", "1")).await;
        assert!(status == 503 && refusal.contains(&format!("\"leader\":\"{}\"", first.address())), "{refusal}");
        let reply = call(third.address(), WorkerRequest::Register(registration("a"))).await;
        assert!(matches!(reply, CoordinatorReply::NotLeader { leader } if leader.as_deref() == Some(first.address())));

        submit_counting(&admin, "app").await;
        let worker = StandIn::start("a", first.address(), &site.log).await;
        until_run_by(&admin, "app", "aaaa").await;
        let roles = worker.assignment.borrow().tasks.clone();
        drop((first, second));
        until_run_by(&admin, "app", "aaaa").await;
        assert_eq!((worker.expelled.get(), &worker.assignment.borrow().tasks), (false, &roles));
        submit_counting(&admin, "other").await;
        until_run_by(&admin, "other", "aaaa").await;
        assert_eq!(admin.members().await.unwrap().iter().filter(|member| member.reachable).count(), 3);
    });
}

#[test]
fn a_newcomer_catches_up_from_a_snapshot_and_can_lead_alone() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (first, admin) = site.start("first", &[]).await;
        submit_counting(&admin, "app").await;
        let register =
            async |index| call(first.address(), WorkerRequest::Register(registration(&format!("w{index}")))).await;
        for _ in 0..11 {
            futures_util::future::join_all((0..50).map(register)).await;
        }
        until(async || gauge(&first, "rillway_coordinator_raft_trimmed_index").await, |trimmed| *trimmed > 0).await;
        let before = admin.status().await.unwrap();

        let (second, _) = site.start("second", &[first.address()]).await;
        assert!(gauge(&second, "rillway_coordinator_raft_trimmed_index").await > 0);
        until_whole(&admin, 2).await;
        admin.remove_member(first.address()).await.unwrap();
        first.shutdown().await;
        second.shutdown().await;
        let refusal = Coordinator::start(site.config("first", &[])).await.err().unwrap();
        assert!(refusal.to_string().contains("was removed"), "{refusal}");

        let (_second, admin) = site.start("second", &[]).await;
        let after = admin.status().await.unwrap();
        assert_eq!((after.cluster, after.applications[0].id), (before.cluster, before.applications[0].id));
        assert_eq!((after.workers.len(), after.members.len()), (50, 1));
    });
}

#[test]
fn members_are_replaced_moved_and_removed() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let ([first, second, third], admin) = start_all(&site).await;
        let id_at =
            |members: &[Member], address: &str| members.iter().find(|at| at.address == address).unwrap().id.clone();
        let (before, address) = (until_whole(&admin, 3).await, second.address().to_owned());

        second.shutdown().await;
        let listener = until(async || TcpListener::bind(&address), Result::is_ok).await.unwrap();
        let wiped = CoordinatorConfig { listener, ..site.config("wiped", &[third.address()]) };
        let second = Coordinator::start(wiped).await.unwrap();
        assert_ne!(id_at(&until_whole(&admin, 3).await, &address), id_at(&before, &address));

        let id = id_at(&before, third.address());
        third.shutdown().await;
        let (third, _) = site.start("c2", &[]).await;
        until(async || admin.members().await.unwrap(), |all| all.iter().any(|at| at.address == third.address())).await;
        assert_eq!(id_at(&until_whole(&admin, 3).await, third.address()), id);

        third.shutdown().await;
        until(async || admin.members().await.unwrap(), |all| all.iter().any(|member| !member.reachable)).await;
        assert_refused(admin.remove_member(second.address()).await, ErrorKind::Conflict, "too few coordinators");
        assert_refused(admin.remove_member("nobody").await, ErrorKind::NotFound, "no coordinator has");
        admin.remove_member(&id).await.unwrap();
        until_whole(&admin, 2).await;

        second.shutdown().await;
        let readiness = async || send(client().get(format!("http://{}/readyz", first.address()))).await.0;
        until(readiness, |status| *status == 503).await;
        let reply = call(first.address(), WorkerRequest::Register(registration("a"))).await;
        assert!(matches!(reply, CoordinatorReply::NotLeader { leader: None }), "nothing changes without a quorum");
    });
}

#[test]
fn a_cluster_founded_by_mistake_at_a_members_address_takes_no_workers() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let ([first, _second, third], _) = start_all(&site).await;
        let admin = AdminClient::new([first.address()]).unwrap();
        until_whole(&admin, 3).await;
        let worker = StandIn::start("a", first.address(), &site.log).await;
        let address = third.address().to_owned();
        third.shutdown().await;
        let listener = until(async || TcpListener::bind(&address), Result::is_ok).await.unwrap();
        let _impostor = Coordinator::start(CoordinatorConfig { listener, ..site.config("wiped", &[]) }).await.unwrap();
        let reply = call(&address, worker.heartbeat(1)).await;
        assert!(matches!(reply, CoordinatorReply::NotLeader { leader: None }), "{reply:?}");
        let look = async || admin.members().await.unwrap();
        until(look, |members| members.iter().any(|member| member.address == address && !member.reachable)).await;
    });
}
