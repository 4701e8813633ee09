//! Follows what becomes of applications' inputs: added partitions, misplaced keys, topics that come
//! to match a pattern, and topics that are made anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rillway_log::{Log, LogError};
use rillway_plan::{Catalog, TopicRole};
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, ErrorKind};
use rillway_proto::cluster::AppSpec;
use rillway_proto::figures::Obstacle;
use tokio::time::sleep;

use crate::cluster::{App, Change};
use crate::node::{Node, log_failure};
use crate::submit;

/// A task that has met a misplaced key waits for about this long before the leader acts.
const PAUSE: Duration = Duration::from_millis(250);

/// What this term's leader knows of one version's inputs.
#[derive(Default)]
pub struct InputWatch {
    /// Why a topic that matches a pattern is not read.
    pub trouble: Option<String>,
    /// A new version was begun for the changed inputs. If this one still runs without a rollout, that one was given up.
    has_replanned: bool,
}

impl InputWatch {
    /// Takes up added partitions and new matches. Halts the application if it cannot read on.
    pub async fn look(&mut self, node: &Node, spec: &Arc<AppSpec>, catalog: &Catalog) -> Result<(), ApiError> {
        let own = spec.clone();
        let mismatch = node.on_log(move |log| first_mismatch(log, &own).map_err(log_failure)).await?;
        self.trouble = None;
        match (mismatch, spec.plan.current().and_then(|plan| plan.new_match(catalog))) {
            (Some((_, reason)), _) if spec.shadow.is_some() => halt(node, spec, reason).await,
            _ if spec.shadow.is_some() => Ok(()),
            (Some((false, reason)), _) => halt(node, spec, reason).await,
            (Some((true, reason)), _) => match self.replan(node, spec, "its input has more partitions").await? {
                Some(refusal) => halt(node, spec, format!("{reason}; {refusal}")).await,
                None => Ok(()),
            },
            (None, Some(topic)) => {
                let refusal = self.replan(node, spec, &format!("topic `{topic}` matches its pattern")).await?;
                self.trouble = refusal.map(|why| format!("topic `{topic}` matches a pattern, but is not read: {why}"));
                Ok(())
            }
            (None, None) => Ok(()),
        }
    }

    /// Begins a version for the inputs as they are now, unless one is under way. Gives the reason if that needs a
    /// person.
    async fn replan(&mut self, node: &Node, spec: &AppSpec, origin: &str) -> Result<Option<String>, ApiError> {
        let Some(app) = node.raft.cluster().apps.get(&spec.id).filter(|app| is_free(app)).cloned() else {
            return Ok(None);
        };
        // An earlier leader may have planned it.
        self.has_replanned |= app.rollout.as_ref().is_some_and(|rollout| rollout.origin == origin);
        // The version that was planned for this may itself be moving rows, and must not give way to its like.
        if self.has_replanned && app.rollout.is_some() {
            return Ok(None);
        }
        if let Some(reason) = app.abandoned.filter(|_| self.has_replanned) {
            return Ok(Some(format!("the version that was planned for this did not take over: {reason}")));
        }
        match submit::replan(node, spec.id, origin).await {
            Ok(has_begun) => self.has_replanned |= has_begun,
            Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Invalid | ErrorKind::TooLarge) => {
                return Ok(Some(error.message));
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

/// Replans each application that has a task waiting at a misplaced key, for as long as this coordinator leads.
pub async fn keep_placing_keys(node: &Node) {
    let mut followed = BTreeMap::<AppId, InputWatch>::new();
    loop {
        sleep(PAUSE).await;
        let waiting = node.lead(|leader, cluster, _| {
            followed.retain(|app, _| cluster.apps.contains_key(app));
            let waits =
                |app: &&App| is_free(app) && leader.obstacles(cluster, app).any(|it| it == Obstacle::MisplacedKey);
            cluster.applications().filter(waits).map(|app| app.spec.clone()).collect::<Vec<_>>()
        });
        for spec in waiting.unwrap_or_default() {
            let origin = "its input has keys on other partitions than expected";
            let outcome = match followed.entry(spec.id).or_default().replan(node, &spec, origin).await {
                Ok(Some(refusal)) => halt(node, &spec, format!("{origin}, and {refusal}")).await,
                other => other.map(drop),
            };
            if let Err(error) = outcome {
                tracing::warn!(application = spec.layout().settings.application, %error, "cannot plan for misplaced keys");
            }
        }
    }
}

/// Whether a new version may be begun. An earlier release's version must first be handed over to this release.
fn is_free(app: &App) -> bool {
    // A shadow gives way, since the running version cannot go on without the new one.
    let has_no_rollout = app.stage().is_none_or(|stage| stage.fills_stores());
    has_no_rollout && app.redrives.open.is_none() && app.halt.is_none() && !app.deleting && !app.spec.is_outdated()
}

async fn halt(node: &Node, spec: &AppSpec, reason: String) -> Result<(), ApiError> {
    if node.raft.cluster().apps.get(&spec.id).is_some_and(|app| app.halt.as_ref() != Some(&reason)) {
        node.record(vec![Change::Halt { app: spec.id, reason }]).await?;
    }
    Ok(())
}

/// Finds an input that differs from the plan: whether it has only grown, and a description. One that was made anew
/// comes first.
fn first_mismatch(log: &dyn Log, spec: &AppSpec) -> Result<Option<(bool, String)>, LogError> {
    let mut found = Vec::new();
    for topic in
        spec.layout().topics.iter().filter(|it| matches!(it.role, TopicRole::Input { .. } | TopicRole::Through))
    {
        let shape = match log.topic_shape(&topic.name) {
            Err(LogError::UnknownTopic(_)) => continue,
            shape => shape?,
        };
        let is_same = spec.topic_ids.get(&topic.name).is_none_or(|id| *id == shape.id);
        found.extend(spec.mismatch(&topic.name, shape.partitions, shape.id).map(|reason| (is_same, reason)));
    }
    Ok(found.into_iter().min())
}
