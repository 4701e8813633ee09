//! The calls that workers make.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::{Bytes, Data};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::{CoordinatorReply, Heartbeat, Registration, RegistrationReply, Revision, WorkerRequest};
use rillway_proto::release::FormatLevel;
use rillway_proto::{Incarnation, wire};
use rillway_record::check_name;
use tokio::time::sleep;

use crate::cluster::{Change, EndReason, MAX_WORKERS, Worker};
use crate::leader::Leader;
use crate::node::Node;

/// The longest that a watch stays unanswered, unless the lease is shorter.
const LONGEST_WATCH: Duration = Duration::from_secs(2);
const MAX_THREADS: u32 = 1_024;
const MAX_RACK_BYTES: usize = 100;
/// The most bytes for the names and versions of all the topologies that one worker holds.
const MAX_HOLDS_BYTES: usize = 4_096;

pub async fn answer(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let request = wire::receive(&body)?;
    let level = level_of_sender(&node, &request);
    let mut reply = match request {
        WorkerRequest::Register(registration) => register(&node, registration).await,
        WorkerRequest::Heartbeat(heartbeat) => node.lead(|leader, cluster, now| {
            if heartbeat.cluster != cluster.id && node.raft.may_be_mistaken() {
                // If the worker were expelled, it would register here and delete its state, though its own cluster
                // lives.
                return CoordinatorReply::NotLeader { leader: None };
            }
            let reply = leader.heartbeat(cluster, now, heartbeat);
            if leader.has_news() {
                node.wake.notify_one();
            }
            reply
        }),
        WorkerRequest::Watch { incarnation, known } => watch(&node, incarnation, known).await,
        WorkerRequest::Leave { incarnation } => {
            let end = Change::End { worker: incarnation, ending: EndReason::Left };
            node.record(vec![end]).await.map(|_| CoordinatorReply::Left)
        }
    };
    if let Ok(CoordinatorReply::Assigned(assignment)) = &mut reply {
        assignment.coordinators = node.raft.member_list().addresses();
    }
    Ok(wire::reply_at(level, &reply.unwrap_or_else(|error| CoordinatorReply::NotLeader { leader: error.leader })))
}

fn level_of_sender(node: &Node, request: &WorkerRequest) -> FormatLevel {
    match request {
        WorkerRequest::Register(registration) => FormatLevel::of_worker(&registration.holds),
        WorkerRequest::Heartbeat(Heartbeat { incarnation, .. })
        | WorkerRequest::Watch { incarnation, .. }
        | WorkerRequest::Leave { incarnation } => {
            node.raft.cluster().workers.get(incarnation).map(Worker::level).unwrap_or_default()
        }
    }
}

async fn register(node: &Node, mut registration: Registration) -> Result<CoordinatorReply, ApiError> {
    if let Err(reason) = check(node, &registration) {
        return Ok(CoordinatorReply::Refused { reason });
    }
    registration.embedded_log_key = None;
    let incarnation = Incarnation(node.record(vec![Change::Register(registration)]).await?);
    let coordinators = node.raft.member_list().addresses();
    let cluster = node.raft.cluster();
    if !cluster.workers.contains_key(&incarnation) && cluster.workers.len() >= MAX_WORKERS {
        return Ok(CoordinatorReply::Refused { reason: format!("the cluster has its limit of {MAX_WORKERS} workers") });
    }
    let (brokers, lease) = (node.settings.brokers.clone(), node.settings.lease);
    Ok(CoordinatorReply::Registered(RegistrationReply {
        cluster: cluster.id,
        incarnation,
        brokers,
        lease,
        coordinators,
    }))
}

fn check(node: &Node, registration: &Registration) -> Result<(), String> {
    check_name(&registration.worker.0).map_err(|error| format!("the worker's id is wrong: {error}"))?;
    let holds: usize = registration.holds.iter().map(|held| held.application.len() + held.version.len() + 2).sum();
    if node.embedded_log_key.is_some() && registration.embedded_log_key != node.embedded_log_key {
        Err("this cluster runs on the embedded log, which only workers in its own process can reach".into())
    } else if !wire::is_address(&registration.address) {
        Err("the worker's address must be HOST:PORT".into())
    } else if !(1..=MAX_THREADS).contains(&registration.threads) {
        Err(format!("a worker has from 1 to {MAX_THREADS} threads, not {}", registration.threads))
    } else if registration.rack.as_ref().is_some_and(|rack| rack.len() > MAX_RACK_BYTES) {
        Err(format!("a rack's name may take at most {MAX_RACK_BYTES} bytes"))
    } else if holds > MAX_HOLDS_BYTES {
        Err(format!("the names and versions of a worker's topologies may take at most {MAX_HOLDS_BYTES} bytes"))
    } else {
        Ok(())
    }
}

/// Tells the leader how a watch ended. It is dropped unanswered when its connection closes.
struct OpenWatch<'a> {
    node: &'a Node,
    worker: Incarnation,
    answered: bool,
}

impl Drop for OpenWatch<'_> {
    fn drop(&mut self) {
        self.node.inform(|leader, now| leader.watch_ended(self.worker, now, self.answered));
    }
}

async fn watch(node: &Node, worker: Incarnation, known: Revision) -> Result<CoordinatorReply, ApiError> {
    let (mut changes, mut is_leader) = (node.raft.changes(), node.is_leader.subscribe());
    node.lead(|leader, _, now| leader.watch_opened(worker, now))?;
    let mut open = OpenWatch { node, worker, answered: false };
    let changed = async {
        loop {
            let reply = {
                let cluster = node.raft.cluster();
                match cluster.workers.get(&worker) {
                    Some(registered) => (registered.revision != known).then_some(CoordinatorReply::Changed),
                    None => Some(Leader::reply_to_unknown_worker(&cluster, worker)),
                }
            };
            match reply {
                Some(reply) => return reply,
                None => changes.changed().await.expect("the node holds the sender"),
            }
        }
    };
    let reply = tokio::select! {
        reply = changed => Ok(reply),
        () = sleep(node.settings.lease.min(LONGEST_WATCH)) => Ok(CoordinatorReply::Changed),
        _ = is_leader.changed() => Err(node.not_leader()),
    };
    open.answered = true;
    reply
}
