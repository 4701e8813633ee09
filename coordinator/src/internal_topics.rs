//! Knows the topics that an application writes for itself by their ids, and deals with those that
//! were deleted or created again.
//!
//! A changelog is written again by its tasks' owners, so the leader only has to provide the topic and
//! start the tasks anew. A repartition topic may have held records that exist nowhere else, so the
//! application stops until its user skips them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rillway_plan::edit::Switch;
use rillway_plan::{TopicLayout, TopicRole};
use rillway_proto::AppId;
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use uuid::Uuid;

use crate::cluster::{Change, Rollout};
use crate::node::{Node, log_failure};
use crate::topic_ids::{own_topics, shapes};
use crate::{format_level, submit};

/// What the leader's rounds have found of one version's internal topics.
#[derive(Default)]
pub struct TopicWatch {
    /// What is wrong with them, for the application's status.
    pub trouble: Option<String>,
    /// The repartition topics that were created again, so that the committed offsets do not belong to them.
    pub recreated: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl TopicWatch {
    pub async fn look(&mut self, node: &Node, spec: &Arc<AppSpec>) -> Result<(), ApiError> {
        let (own, name) = (spec.clone(), &spec.layout().settings.application);
        let shapes = node.on_log(move |log| shapes(log, own.layout())).await?;
        let missed_before = std::mem::take(self).missing;
        let (mut ids, mut to_create, mut halt) = (BTreeMap::new(), Vec::new(), None);
        for topic in own_topics(spec.layout()) {
            let (known, is_repartition) = (spec.topic_ids.get(&topic.name), is_repartition(topic));
            let trouble = match shapes.get(&topic.name) {
                None if is_repartition => Some(spec.lost_repartition(&topic.name, "has been deleted")),
                None if topic.role.is_internal() => {
                    // The pause of one round leaves time to whoever is about to create it.
                    to_create.extend(missed_before.get(&topic.name).cloned());
                    self.missing.insert(topic.name.clone());
                    Some(format!("topic `{}` has been deleted, and is about to be created again", topic.name))
                }
                None => None,
                Some(shape) if known.is_none() => {
                    ids.insert(topic.name.clone(), shape.id);
                    None
                }
                Some(_) if topic.role == TopicRole::Through => None,
                Some(shape) if is_repartition => {
                    let mismatch = spec.mismatch(&topic.name, shape.partitions, shape.id);
                    self.recreated.extend(mismatch.is_some().then(|| topic.name.clone()));
                    halt = halt.or(mismatch);
                    None
                }
                Some(shape) if shape.partitions != topic.partitions => Some(format!(
                    "the internal topic `{}` has {} partitions, not {}; delete it while the tasks of `{name}` have \
                     their stores, and it is created and filled again",
                    topic.name, shape.partitions, topic.partitions
                )),
                Some(shape) if known != Some(&shape.id) => {
                    let flaw = flaw(node, topic.clone()).await?;
                    ids.extend(flaw.is_none().then(|| (topic.name.clone(), shape.id)));
                    flaw
                }
                Some(_) => None,
            };
            self.trouble = self.trouble.take().or(trouble);
        }
        let mut changes = Vec::new();
        {
            let cluster = node.raft.cluster();
            let Some(app) = cluster.apps.get(&spec.id).filter(|app| !cluster.is_stopping(app)) else { return Ok(()) };
            changes.extend(halt.filter(|_| app.halt.is_none()).map(|reason| Change::Halt { app: spec.id, reason }));
            if !ids.is_empty() && format_level::require_current(&cluster).is_ok() {
                changes.push(Change::IdentifyTopics { app: spec.id, ids });
            }
        }
        if !changes.is_empty() {
            node.record(changes).await?;
        }
        // A worker of 0.1.0 would wipe its store at the sight of an empty changelog.
        if to_create.is_empty() || spec.is_outdated() { Ok(()) } else { create(node, spec, to_create).await }
    }
}

fn is_repartition(topic: &TopicLayout) -> bool {
    matches!(topic.role, TopicRole::Repartition { .. })
}

async fn flaw(node: &Node, topic: TopicLayout) -> Result<Option<String>, ApiError> {
    node.on_log(move |log| {
        let flaw = submit::flaw(&topic, &log.topic_settings(&topic.name).map_err(log_failure)?);
        Ok(flaw.map(|flaw| format!("the internal topic `{}` was created again, and {flaw}", topic.name)))
    })
    .await
}

async fn create(node: &Node, spec: &AppSpec, names: Vec<String>) -> Result<(), ApiError> {
    // A switch or a deletion may have removed them on purpose.
    let _turn = node.topics_lock.lock().await;
    node.confirm().await?;
    if !node.raft.cluster().is_at_work(spec.id) {
        return Ok(());
    }
    let layout = spec.layout().clone();
    let others = layout.topics.iter().filter(|topic| !names.contains(&topic.name));
    let others = others.map(|topic| (topic.name.clone(), topic.partitions)).collect();
    node.on_log(move |log| submit::create_missing(log, &layout, &others).map(drop)).await
}

/// Gives up the unread records of lost repartition topics, by a new version that reads each from its
/// start. Gives their names.
pub async fn skip_lost(node: &Node, app: AppId) -> Result<Vec<String>, ApiError> {
    let _turn = node.topics_lock.lock().await;
    let Some(app) = node.raft.cluster().apps.get(&app).cloned() else { return Ok(Vec::new()) };
    let (spec, own) = (app.spec.clone(), app.spec.clone());
    let shapes = node.on_log(move |log| shapes(log, own.layout())).await?;
    let mut switch = Switch::default();
    for topic in spec.layout().topics.iter().filter(|topic| is_repartition(topic)) {
        match shapes.get(&topic.name) {
            Some(shape) if spec.mismatch(&topic.name, shape.partitions, shape.id).is_none() => {}
            Some(shape) if shape.partitions == topic.partitions => switch.restart_inputs.push(topic.name.clone()),
            _ => switch.delete_topics.push(topic.name.clone()),
        }
    }
    let lost = [&switch.restart_inputs[..], &switch.delete_topics].concat();
    if lost.is_empty() {
        return Ok(lost);
    } else if app.rollout.is_some() {
        return Err(submit::busy(&app));
    }
    let next = Arc::new(AppSpec { id: AppId(Uuid::new_v4()), version: app.next_version(), ..AppSpec::clone(&spec) });
    let origin = format!("skipped what was lost with {}", lost.join(" and "));
    submit::record(node, &app, Rollout::new(next, switch, origin, false), None).await.map(|_| lost)
}
