//! Takes a cluster from an earlier release to this one.
//!
//! Until its format level is raised, the cluster records only what 0.1.0 reads, so any coordinator
//! can still go back. Afterwards each application is planned again and handed to the new workers.
//! [`rillway_proto::release`] says how to extend a format.

mod handover;

use std::time::Duration;

use futures_util::future::join_all;
use rillway_proto::admin::ApiError;
use rillway_proto::release::FormatLevel;
use tokio::time::sleep;

use crate::cluster::Change;
use crate::format_level::workers_are_ready;
use crate::node::Node;

const PAUSE: Duration = Duration::from_millis(200);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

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

/// Asks a coordinator for its release's format level. Gives `None` if it does not answer.
pub async fn level_of(node: &Node, address: &str) -> Option<FormatLevel> {
    node.settings.peer.level_of(address, PROBE_TIMEOUT).await
}

#[cfg(test)]
mod tests;
