//! What the cluster may record while some of its servers are of an earlier release, and when that ends.

use rillway_proto::admin::{ApiError, ErrorKind};
use rillway_proto::release::FormatLevel;
use rillway_record::envelope;

use crate::cluster::{App, Change, Cluster};

/// How many variants of [`Change`] 0.1.0 has.
const FIRST_CHANGES: u8 = 23;

/// Whether the level may rise, which is as soon as new workers can carry an application. Waiting for the last old
/// worker would leave it the whole load, and would stop a Rust topology whose own workers are all new.
pub fn workers_are_ready(cluster: &Cluster) -> bool {
    cluster.workers.values().all(|worker| worker.level() >= FormatLevel::CURRENT)
        || cluster.apps.values().any(|app| can_be_taken_over(cluster, app))
}

pub fn can_be_taken_over(cluster: &Cluster, app: &App) -> bool {
    cluster.workers_wanted_by(&app.spec, FormatLevel::CURRENT, &app.spec).is_none()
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
