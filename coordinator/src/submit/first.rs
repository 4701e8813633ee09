//! An application's first version.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_log::{Log, LogError};
use rillway_plan::{Catalog, Layout, Plan};
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, ErrorKind, Submitted};
use rillway_proto::cluster::AppSpec;
use uuid::Uuid;

use super::{checked_plan, checks, inherit, topics, unchanged};
use crate::cluster::Change;
use crate::node::{Node, log_failure};
use crate::offsets::places_of;
use crate::planning::Draft;
use crate::topic_ids;

pub async fn submit(node: &Node, draft: Draft, adopt: bool, from_group: Option<String>) -> Result<Submitted, ApiError> {
    if adopt && from_group.is_some() {
        return Err(ApiError::new(
            ErrorKind::Invalid,
            "an adopted application has offsets, so it takes no other group's",
        ));
    }
    let catalog = node.catalog().await?;
    let plan = move |_: &dyn Log| {
        let plan = checked_plan(&draft, None, &catalog, &[])?;
        // A cluster may have been lost before it had published the rows of a rebuild.
        let has_its_topics = |plan: &Plan| plan.layout().topics.iter().all(|topic| catalog.contains_key(&topic.name));
        let plan = adopt.then(|| plan.publishing()).filter(has_its_topics).unwrap_or(plan);
        Ok((AppSpec::first(AppId(Uuid::new_v4()), draft.definition().clone(), plan), catalog))
    };
    let (mut spec, catalog) = node.on_log(plan).await?;
    checks::fits(&node.raft.cluster(), &spec)?;

    let cluster = node.raft.cluster().id;
    let prepare = move |log: &dyn Log| {
        checks::group_is_free(log, cluster, &spec.layout().settings.application)?;
        checks::leftovers(log, spec.layout(), &catalog, adopt)?;
        spec.topic_ids = topics::input_ids(log, spec.layout()).map_err(log_failure)?;
        let mut starts = topics::start_offsets(log, spec.layout(), |_, start| Some(start)).map_err(log_failure)?;
        let goes_on = adopt || from_group.is_some();
        let cautions =
            if goes_on { Vec::new() } else { earlier_rows(log, spec.layout(), &catalog).map_err(log_failure)? };
        if let Some(group) = from_group {
            starts.extend(inherit::offsets_of_group(log, cluster, spec.layout(), &group)?);
        } else if adopt {
            inherit::adopt(log, cluster, spec.layout(), &catalog)?;
        }
        spec.start_offsets = starts.into_iter().collect();
        // What an adopted application has counted is not known, so it is taken to be everything.
        spec.counted_from = topics::counted_from(log, &spec, &BTreeMap::new(), |_| adopt).map_err(log_failure)?;
        let created = topics::create_missing(log, spec.layout(), &catalog)?;
        spec.topic_ids.extend(topic_ids::ids(log, spec.layout())?);
        Ok((Arc::new(spec), created, cautions))
    };
    let (spec, created_topics, cautions) = node.on_log(prepare).await?;
    // If this fails the topics stay, since the entry may yet commit. A second try takes them over.
    node.record(vec![Change::Submit(spec.clone())]).await?;
    if !node.raft.cluster().apps.contains_key(&spec.id) {
        // An earlier try, whose answer was lost, got there first. The client asks again.
        return Err(node.not_leader());
    }
    Ok(Submitted { created: true, created_topics, cautions, ..unchanged(&spec) })
}

/// A caution for each table's topic that has records already, as after an application of the same name was deleted.
fn earlier_rows(log: &dyn Log, layout: &Layout, catalog: &Catalog) -> Result<Vec<String>, LogError> {
    let mut cautions = Vec::new();
    for topic in layout.topics.iter().filter(|it| !it.role.is_internal() && it.options.is_compacted()) {
        let places = Vec::from_iter(places_of(layout, topic).filter(|_| catalog.contains_key(&topic.name)));
        if log.bounds(&places)?.iter().any(|bounds| bounds.start < bounds.end) {
            cautions.push(format!(
                "`{}` has records already, so its readers also see rows that this application never writes; to delete \
                 those, submit it once more with --rebuild",
                topic.name
            ));
        }
    }
    Ok(cautions)
}
