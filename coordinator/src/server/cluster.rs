//! The admin routes about coordinators, workers and events.

use std::time::Duration;

use actix_web::web::{Data, Json, Path, Query};
use rillway_proto::access::Caller;
use rillway_proto::admin::{ClusterStatus, ErrorKind, Event, EventsQuery, Leadership, Member, WorkerStatus};
use rillway_proto::{Incarnation, TaskId};
use rillway_record::did_you_mean;

use super::{Answer, Refusal, applications, refuse};
use crate::cluster::{Change, Cluster, Duty};
use crate::members;
use crate::node::Node;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);

pub async fn leadership(node: Data<Node>) -> Json<Leadership> {
    let (member_list, leading) = (node.raft.member_list(), node.is_leading());
    let leader = if leading { Some(node.settings.address.clone()) } else { node.not_leader().leader };
    Json(Leadership { leading, leader, coordinators: member_list.addresses() })
}

pub async fn status(node: Data<Node>, caller: Caller) -> Answer<ClusterStatus> {
    let members = members::list(&node.raft.member_list());
    Ok(Json(node.lead(|leader, cluster, now| ClusterStatus {
        cluster: cluster.id,
        brokers: node.settings.brokers.clone(),
        members,
        workers: visible(leader.worker_statuses(cluster, now), &caller),
        applications: applications::summaries(leader, cluster, &caller),
    })?))
}

pub async fn events(node: Data<Node>, caller: Caller, Query(query): Query<EventsQuery>) -> Json<Vec<Event>> {
    let is_wanted = |event: &&Event| {
        let is_relevant =
            query.application.is_none() || event.application.is_none() || event.application == query.application;
        // What is about neither an application nor a worker, such as a new token, is for those who run the cluster.
        let is_visible = match &event.application {
            Some(name) => caller.has_application(name),
            None => caller.scope().is_none() || (event.worker.is_some() && event.task.is_none()),
        };
        let is_within = Some(event.sequence) > query.after && query.before.is_none_or(|end| event.sequence < end);
        is_within && is_relevant && is_visible
    };
    let limit = query.limit.map_or(usize::MAX, |limit| limit as usize);
    let mut events: Vec<_> = node.raft.cluster().events.iter().rev().filter(is_wanted).take(limit).cloned().collect();
    events.reverse();
    Json(events)
}

pub async fn members(node: Data<Node>) -> Json<Vec<Member>> {
    Json(members::list(&node.raft.member_list()))
}

pub async fn remove_member(node: Data<Node>, member: Path<String>) -> Answer<()> {
    Ok(Json(node.run_detached(members::remove(node.clone().into_inner(), member.into_inner())).await?))
}

pub async fn workers(node: Data<Node>, caller: Caller) -> Answer<Vec<WorkerStatus>> {
    Ok(Json(visible(node.lead(|leader, cluster, now| leader.worker_statuses(cluster, now))?, &caller)))
}

/// Workers are shared, but the Rust topologies that they hold are not.
fn visible(mut workers: Vec<WorkerStatus>, caller: &Caller) -> Vec<WorkerStatus> {
    workers.iter_mut().for_each(|worker| worker.holds.retain(|held| caller.has_application(&held.application)));
    workers
}

pub async fn drain(node: Data<Node>, name: Path<String>) -> Answer<WorkerStatus> {
    let worker = drainable(&node.raft.cluster(), &name)?;
    node.record(vec![Change::SetDuty { worker, duty: Duty::Draining }]).await?;
    let drained = node.wait_for(DRAIN_TIMEOUT, |leader, cluster, now| {
        let is_busy = cluster.workers.get(&worker).is_some_and(|worker| worker.owned().next().is_some());
        (!is_busy).then(|| leader.worker_statuses(cluster, now).into_iter().find(|status| status.incarnation == worker))
    });
    match drained.await? {
        Some(Some(status)) => Ok(Json(status)),
        Some(None) => {
            Err(refuse(ErrorKind::NotFound, format_args!("worker `{name}` stopped while it was being drained")))
        }
        None => Err(refuse(
            ErrorKind::Unavailable,
            format_args!("worker `{name}` still has tasks, and the drain goes on; see `rillway status`"),
        )),
    }
}

fn drainable(cluster: &Cluster, name: &str) -> Result<Incarnation, Refusal> {
    let Some((incarnation, worker)) = cluster.worker_named(name) else {
        let hint = did_you_mean(name, cluster.workers.values().map(|worker| worker.id.0.as_str()));
        return Err(refuse(ErrorKind::NotFound, format_args!("there is no worker {name:?}{hint}")));
    };
    let others = || cluster.workers.values().filter(|other| other.id != worker.id && other.duty == Duty::Serving);
    let is_stranded = |task: &TaskId| !others().any(|other| other.can_run(&cluster.apps[&task.app].spec));
    match worker.owned().find(is_stranded) {
        Some(task) => Err(refuse(
            ErrorKind::Conflict,
            format_args!("no other worker can run application `{}`; start one first", cluster.apps[&task.app].name()),
        )),
        None => Ok(incarnation),
    }
}
