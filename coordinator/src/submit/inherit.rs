//! Goes on from where another cluster, or another program, left off.

use std::collections::BTreeSet;

use rillway_engine::runtime::{metadata_owner, with_owner};
use rillway_log::{Committed, Log};
use rillway_plan::{Catalog, Layout, SourceKind, TopicRole};
use rillway_proto::admin::ApiError;
use rillway_record::{Offset, TopicPartition};
use uuid::Uuid;

use super::{checks, conflict};
use crate::admin_producer::AdminProducer;
use crate::node::log_failure;
use crate::offsets::{committed, input_places, places_of};

/// Reads another consumer group's offsets to start from. That is only for streams: a table needs its whole topic.
pub fn offsets_of_group(
    log: &dyn Log,
    cluster: Uuid,
    layout: &Layout,
    group: &str,
) -> Result<Vec<(TopicPartition, Offset)>, ApiError> {
    checks::group_is_free(log, cluster, group)?;
    let streams =
        layout.topics.iter().filter(|it| matches!(it.role, TopicRole::Input { kind: SourceKind::Stream, .. }));
    let places: Vec<_> = streams.flat_map(|topic| places_of(layout, topic)).collect();
    let commits = committed(log, group, places).map_err(log_failure)?;
    let offsets: Vec<_> = commits.into_iter().map(|(place, at)| (place, at.offset)).collect();
    if offsets.is_empty() {
        let group = group.escape_debug();
        return Err(conflict(format!("the consumer group `{group}` has no offsets for this topology's streams")));
    }
    Ok(offsets)
}

/// Takes over an application from a lost cluster. Workers go on without their coordinators, so the last writers are
/// fenced. Then the offsets are signed as this cluster's, after which no other starts a task from them.
pub fn adopt(log: &dyn Log, cluster: Uuid, layout: &Layout, catalog: &Catalog) -> Result<(), ApiError> {
    let (name, places) = (&layout.settings.application, input_places(layout));
    let read = || committed(log, name, places.clone()).map(Vec::from_iter);
    let owners = |offsets: &[(_, Committed)]| -> BTreeSet<String> {
        offsets.iter().filter_map(|(_, at)| metadata_owner(&at.metadata)).map(Into::into).collect()
    };
    let before = read().map_err(log_failure)?;
    let lacking =
        layout.stores.iter().find(|store| store.changelog.as_ref().is_some_and(|it| !catalog.contains_key(it)));
    if let Some(store) = lacking.filter(|_| !before.is_empty()) {
        return Err(conflict(format!(
            "the store `{}` has no changelog to go with the offsets of `{name}`; adopt the topology as it last ran, \
             or submit it under another name with --from-group {name}",
            store.name
        )));
    }
    owners(&before).iter().try_for_each(|owner| log.fence(owner)).map_err(log_failure)?;
    let mut offsets = read().map_err(log_failure)?;
    if !owners(&offsets).is_subset(&owners(&before)) {
        return Err(conflict(format!("another cluster is running `{name}`; stop its coordinators first")));
    }
    let mut admin = AdminProducer::open(log, cluster, name).map_err(log_failure)?;
    offsets.iter_mut().for_each(|(_, at)| at.metadata = with_owner(&at.metadata, &admin.id));
    admin.producer.commit(&offsets).map_err(log_failure)
}
