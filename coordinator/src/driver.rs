//! Carries out what the leader decides, for as long as this coordinator leads.
//!
//! Each turn asks [`Leader`](crate::leader::Leader) for its decisions, writes the changes to Raft, and starts the jobs,
//! such as fences. The leader's other loops run beside it, and all are dropped when the term ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use rillway_log::fault_points;
use rillway_proto::admin::Stage;
use rillway_proto::release::FormatLevel;
use rillway_record::time;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::cluster::{Change, Command};
use crate::leader::Job;
use crate::node::Node;
use crate::{inputs, maintenance, members, redrive, refill, releases, switch};

const TICK: Duration = Duration::from_millis(25);
const CONFIRM_INTERVAL: Duration = Duration::from_millis(200);
/// The most fences that run at once. Each takes a thread and a Kafka client.
const MAX_FENCES_AT_ONCE: usize = 256;

pub async fn follow_leadership(node: Arc<Node>) {
    loop {
        let term = node.raft.elected().await;
        tokio::select! {
            () = lead(&node) => sleep(TICK).await,
            () = node.raft.deposed(term) => tracing::info!("no longer the leader"),
        }
        node.end_term();
    }
}

async fn lead(node: &Arc<Node>) {
    let (id, write) = (Uuid::new_v4(), |change| node.raft.write(Command { at: time::now(), changes: vec![change] }));
    if write(Change::Lead { cluster: id, address: node.settings.address.clone() }).await.is_ok() {
        let has_founded = node.raft.cluster().id == id;
        if has_founded && write(Change::Raise(FormatLevel::CURRENT)).await.is_err() {
            return;
        }
        node.begin_term();
        while node.confirm().await.is_err() {
            sleep(TICK).await;
        }
        tokio::join!(
            keep_confirming(node),
            keep_deciding(node),
            maintenance::keep_maintaining(node),
            crate::brokers::keep_watching(node),
            inputs::keep_placing_keys(node),
            members::keep_members_current(node),
            redrive::keep_watching(node),
            refill::keep_watching(node),
            releases::keep_upgrading(node)
        );
    }
}

async fn keep_confirming(node: &Node) {
    loop {
        let pause = if node.confirm().await.is_ok() { CONFIRM_INTERVAL } else { TICK };
        sleep(pause).await;
    }
}

async fn keep_deciding(node: &Arc<Node>) {
    let fences = Arc::new(Semaphore::new(MAX_FENCES_AT_ONCE));
    // Dropped with the term, so that no job reports to a later leader.
    let mut jobs = JoinSet::new();
    let mut logged = node.raft.cluster().last_event() - 1;
    loop {
        while jobs.try_join_next().is_some() {}
        logged = log_events(node, logged);
        let effects = node.lead(|leader, cluster, now| leader.decide(cluster, now)).unwrap_or_default();
        _ = node.lead(|leader, cluster, now| leader.sample(cluster, now));
        for job in effects.jobs {
            jobs.spawn(run(node.clone(), job, fences.clone()));
        }
        let before = node.raft.cluster().index;
        let steps: Vec<_> = effects.changes.iter().filter_map(fault_point_after).collect();
        let is_idle = effects.changes.is_empty() || node.record(effects.changes).await.is_err();
        steps.into_iter().for_each(fault_points::reach);
        if is_idle && node.raft.cluster().index == before {
            // A wake and a tick both only mean that it is time to look again.
            _ = timeout(TICK, node.wake.notified()).await;
        }
    }
}

fn fault_point_after(change: &Change) -> Option<&'static str> {
    match change {
        Change::Fenced(_) => Some("fence-recorded"),
        Change::Release { .. } => Some("handover-ordered"),
        Change::Released { .. } => Some("handover-recorded"),
        Change::Advance { to: Stage::Draining, .. } => Some("rollout-draining"),
        Change::Advance { to: Stage::Stopping, .. } => Some("rollout-stopping"),
        Change::Advance { to: Stage::Switching, .. } => Some("rollout-switching"),
        Change::Switched(_) => Some("rollout-switched"),
        _ => None,
    }
}

async fn run(node: Arc<Node>, job: Job, fences: Arc<Semaphore>) {
    let outcome = match job {
        Job::Fence(producer) => {
            let _permit = fences.acquire().await;
            let Ok(log) = node.log() else { return };
            let id = producer.transactional_id(node.raft.cluster().id);
            let fenced = spawn_blocking(move || {
                fault_points::reach("fence-begun");
                let outcome = log.fence(&id);
                fault_points::reach("fence-returned");
                outcome.map_err(|error| error.to_string())
            });
            let fenced = fenced.await;
            fenced.unwrap_or_else(|error| Err(error.to_string()))
        }
        Job::CleanUp(app) => maintenance::clean_up(&node, app).await.map_err(|error| error.message),
        Job::CatchUp(step) => switch::catch_up(&node, step).await.map_err(|error| error.message),
        Job::AwaitDrain(step) => switch::await_drain(&node, step).await.map_err(|error| error.message),
        Job::ConfirmDrain(step) => switch::confirm_drain(&node, step).await.map_err(|error| error.message),
        Job::Switch(step) => {
            let switched = refill::begin(&node, step).and_then(|()| switch::switch(&node, step)).await;
            fault_points::reach("rollout-offsets-written");
            switched.map_err(|error| error.message)
        }
    };
    if let Err(cause) = &outcome {
        tracing::warn!(?job, cause, "a job failed, and will be tried again");
    }
    node.inform(|leader, now| leader.job_ended(job, now, outcome));
    node.wake.notify_one();
}

/// Logs the events after `logged`, and gives the last one's sequence.
fn log_events(node: &Node, logged: u64) -> u64 {
    let fresh: Vec<_> =
        node.raft.cluster().events.iter().rev().take_while(|event| event.sequence > logged).cloned().collect();
    for event in fresh.iter().rev() {
        let worker = event.worker.as_ref().map(|worker| worker.0.as_str());
        tracing::info!(application = event.application, task = event.task, worker, "{}", event.message);
    }
    fresh.first().map_or(logged, |event| event.sequence)
}
