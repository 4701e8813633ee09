//! Admits an application. Everything is checked before anything is created.

mod checks;
mod existing;
mod topics;

use std::sync::Arc;

use rillway_log::Log;
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, ErrorKind, Submission, Submitted};
use rillway_proto::cluster::AppSpec;
use rillway_record::{Partition, TopicPartition};
use rillway_topology::layout::{Layout, TopicLayout};
use uuid::Uuid;

use crate::cluster::{App, Change};
use crate::node::{Node, log_failure};
use crate::planning::Draft;

pub async fn submit(node: Arc<Node>, Submission { topology, adopt }: Submission) -> Result<Submitted, ApiError> {
    let draft = node.on_log(move |_| Draft::read(topology)).await?;
    let _turn = node.topics_lock.lock().await;
    node.confirm().await?;
    if let Some(app) = node.raft.cluster().app_named(draft.application()) {
        return already_there(app, &draft);
    }

    let catalog = node.catalog().await?;
    let plan = move |log: &dyn Log| {
        let (definition, mut layout) = draft.plan(&catalog)?;
        checks::well_formed(&layout, &catalog)?;
        existing::settle_source_tables(log, &mut layout, &catalog).map_err(log_failure)?;
        // Again, for the changelogs that this may have added.
        checks::well_formed(&layout, &catalog)?;
        Ok((AppSpec { id: AppId(Uuid::new_v4()), definition, layout, start_offsets: Vec::new() }, catalog))
    };
    let (mut spec, catalog) = node.on_log(plan).await?;
    checks::fits(&node.raft.cluster(), &spec)?;

    let cluster = node.raft.cluster().id;
    let prepare = move |log: &dyn Log| {
        checks::group_is_free(log, cluster, &spec.layout.settings.application)?;
        checks::leftovers(log, &spec.layout, &catalog, adopt)?;
        spec.start_offsets = topics::start_offsets(log, &spec.layout).map_err(log_failure)?;
        let created = topics::create_missing(log, &spec.layout, &catalog)?;
        Ok((Arc::new(spec), created))
    };
    let (spec, created_topics) = node.on_log(prepare).await?;
    // If this fails the topics stay, since the entry may yet commit. A second try takes them over.
    node.record(vec![Change::Submit(spec.clone())]).await?;
    if !node.raft.cluster().apps.contains_key(&spec.id) {
        // An earlier try, whose answer was lost, got there first. The client asks again.
        return Err(node.not_leader());
    }
    Ok(Submitted { created: true, created_topics, ..unchanged(&spec) })
}

fn already_there(app: &App, draft: &Draft) -> Result<Submitted, ApiError> {
    let name = app.name();
    if app.deleting {
        Err(conflict(format!("application `{name}` is being deleted; submit it again when that has finished")))
    } else if app.spec.definition == *draft.definition() {
        Ok(unchanged(&app.spec))
    } else {
        Err(conflict(format!(
            "application `{name}` exists with another definition; delete it first, or choose another name"
        )))
    }
}

fn unchanged(spec: &AppSpec) -> Submitted {
    Submitted {
        application: spec.layout.settings.application.clone(),
        id: spec.id,
        created: false,
        created_topics: Vec::new(),
        tasks: spec.layout.sub_topologies.iter().map(|sub_topology| sub_topology.tasks).sum(),
    }
}

fn conflict(message: String) -> ApiError {
    ApiError::new(ErrorKind::Conflict, message)
}

/// The partition count that the plan was made for.
pub fn partitions_of(layout: &Layout, topic: &TopicLayout) -> u32 {
    layout.catalog.get(&topic.name).copied().filter(|_| !topic.role.is_internal()).unwrap_or(topic.partitions)
}

fn places_of(layout: &Layout, topic: &TopicLayout) -> impl Iterator<Item = TopicPartition> + use<> {
    let name: Arc<str> = topic.name.as_str().into();
    (0..partitions_of(layout, topic)).map(move |partition| TopicPartition::new(name.clone(), Partition(partition)))
}

/// The partitions for which the application commits offsets.
pub fn input_places(layout: &Layout) -> Vec<TopicPartition> {
    let is_read = |topic: &&TopicLayout| layout.sub_topologies.iter().any(|sub| sub.inputs.contains(&topic.name));
    layout.topics.iter().filter(is_read).flat_map(|topic| places_of(layout, topic)).collect()
}
