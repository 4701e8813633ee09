//! Takes a cluster from an earlier release to this one.
//!
//! Until its format level is raised, the cluster records only what 0.1.0 reads, so any coordinator
//! can still go back. Afterwards each application is planned again and handed to the new workers.
//! [`rillway_proto::release`] says how to extend a format.

mod handover;

use std::time::Duration;

use futures_util::future::join_all;
use rillway_plan::{Plan, StoreLayout};
use rillway_proto::admin::{ApiError, ErrorKind};
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_proto::release::FormatLevel;
use rillway_record::envelope;
use tokio::time::sleep;

use crate::cluster::{App, Change, Cluster};
use crate::node::Node;
use crate::planning;

const PAUSE: Duration = Duration::from_millis(200);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many variants of [`Change`] 0.1.0 has.
const FIRST_CHANGES: u8 = 23;

/// Raises the format level when it can, and then hands applications over, for as long as this coordinator leads.
pub async fn keep_upgrading(node: &Node) {
    let mut attempts = handover::Attempts::default();
    loop {
        if node.raft.cluster().level >= FormatLevel::CURRENT {
            attempts.make_those_due(node).await;
        } else if let Err(error) = raise(node).await {
            tracing::debug!(%error, "the format level is not raised yet");
        }
        sleep(PAUSE).await;
    }
}

async fn raise(node: &Node) -> Result<(), ApiError> {
    if !workers_are_ready(&node.raft.cluster()) {
        return Ok(());
    }
    // No coordinator may join between the count and the entry.
    let _turn = node.members_lock.lock().await;
    let members = node.raft.member_list().addresses();
    let others = members.iter().filter(|address| **address != node.settings.address);
    let levels = join_all(others.map(|address| level_of(node, address))).await;
    if levels.into_iter().all(|level| level >= Some(FormatLevel::CURRENT)) {
        node.record(vec![Change::Raise(FormatLevel::CURRENT)]).await?;
    }
    Ok(())
}

/// Whether the level may rise, which is as soon as new workers can carry an application. Waiting for the last old
/// worker would leave it the whole load, and would stop a Rust topology whose own workers are all new.
fn workers_are_ready(cluster: &Cluster) -> bool {
    cluster.workers.values().all(|worker| worker.level() >= FormatLevel::CURRENT)
        || cluster.apps.values().any(|app| can_be_taken_over(cluster, app))
}

fn can_be_taken_over(cluster: &Cluster, app: &App) -> bool {
    cluster.workers_wanted_by(&app.spec, FormatLevel::CURRENT, &app.spec).is_none()
}

/// The running version's plan. Release 0.1.0 stored none, so a file is planned again. Of a Rust topology the
/// code may be gone, and then `next` speaks for the stores that both describe alike.
pub fn plan_to_judge_by(running: &AppSpec, next: &Plan) -> Plan {
    let layout = running.layout();
    running.plan.current().cloned().unwrap_or_else(|| {
        let again = planning::plan_again(&running.definition, layout);
        let is_alike = |old: &&StoreLayout| {
            let new = next.layout().store(&old.name).filter(|_| matches!(running.definition, Definition::Rust { .. }));
            again.is_some() || new.is_some_and(|new| (&new.meaning, &new.inputs) == (&old.meaning, &old.inputs))
        };
        let alike = layout.stores.iter().filter(is_alike).map(|store| store.name.clone()).collect();
        again.as_ref().unwrap_or(next).standing_in_for(layout.clone(), alike)
    })
}

/// Asks a coordinator for its release's format level. Gives `None` if it does not answer.
pub async fn level_of(node: &Node, address: &str) -> Option<FormatLevel> {
    node.settings.peer.level_of(address, PROBE_TIMEOUT).await
}

/// Refuses what needs this release's formats, while the cluster keeps to an earlier one's.
pub fn require_current(cluster: &Cluster) -> Result<(), ApiError> {
    if cluster.level >= FormatLevel::CURRENT {
        return Ok(());
    }
    let waits_for = match cluster.workers.values().find(|worker| worker.level() < FormatLevel::CURRENT) {
        Some(old) if !workers_are_ready(cluster) => format!("then the workers, such as {}", old.id),
        _ => "remove any that is lost with `rillway members remove`".into(),
    };
    Err(ApiError::new(
        ErrorKind::Conflict,
        format_args!(
            "the cluster is being upgraded, and its servers of the earlier release could not read this; \
             restart every coordinator with the new release, and {waits_for}"
        ),
    ))
}

/// Refuses changes that some coordinator may be unable to read.
pub fn check_readable(cluster: &Cluster, changes: &[Change]) -> Result<(), ApiError> {
    let is_readable = |change: &Change| {
        let is_old = |sealed: Vec<u8>| matches!(sealed[..], [1, variant, ..] if variant < FIRST_CHANGES);
        matches!(change, Change::Raise(_)) || envelope::seal_preferring(change, FormatLevel::FIRST.0).is_ok_and(is_old)
    };
    require_current(cluster).or_else(|refusal| if changes.iter().all(is_readable) { Ok(()) } else { Err(refusal) })
}

#[cfg(test)]
mod tests;
