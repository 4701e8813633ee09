//! Keeps queries from a store that was cleared, until it has read as much as the old one had.
//!
//! Before the switch, Raft records how far the inputs were read. The refill ends once the new version has committed
//! those offsets, and the records have crossed each repartition topic on their way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rillway_engine::runtime::has_records_in_flight;
use rillway_log::{Log, LogError};
use rillway_plan::{StoreLayout, TopicRole};
use rillway_proto::AppId;
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use tokio::time::sleep;

use crate::cluster::{Change, Refill, Step};
use crate::node::{Node, log_failure};
use crate::offsets::{Offsets, ends, places_between, places_of};

const PAUSE: Duration = Duration::from_millis(100);

/// Records how far the inputs were read. It comes before the switch, which rewinds them.
pub async fn begin(node: &Node, step: Step) -> Result<(), ApiError> {
    let (app, rollout, earlier) = {
        let cluster = node.raft.cluster();
        let (app, rollout) = cluster.at_step(step).ok_or_else(|| node.not_leader())?;
        (app.clone(), rollout.clone(), cluster.refills.get(&app.spec.life).cloned().unwrap_or_default())
    };
    let (life, next, switch) = (app.spec.life, rollout.next, rollout.switch);
    if switch.restart_inputs.is_empty() || earlier.version == next.version || next.is_outdated() {
        return Ok(());
    }
    let measure = move |log: &dyn Log| {
        let is_read_again = |topic: &String| switch.restart_inputs.contains(topic);
        let is_refilled = |store: &&StoreLayout| {
            store.sub_topology.is_some()
                && switch.clear_stores.contains(&store.name)
                && store.inputs.iter().any(is_read_again)
        };
        let mut refill = Refill { version: next.version, ..earlier };
        refill.stores.extend(next.layout().stores.iter().filter(is_refilled).map(|store| store.name.clone()));
        let inputs = next.layout().topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. }));
        let places: Vec<_> = inputs
            .filter(|topic| is_read_again(&topic.name))
            .flat_map(|topic| places_of(next.layout(), topic))
            .collect();
        let known = log.committed(app.name(), &places)?.into_iter().zip(log.bounds(&places)?);
        for (place, (committed, bounds)) in places.into_iter().zip(known) {
            let read = committed.map(|at| at.offset).max(app.saved_offsets.get(&place).map(|saved| saved.offset));
            // The offsets of a topic that was deleted say nothing about the one that has its name now.
            let is_same = app.spec.topic_ids.get(&*place.topic) == next.topic_ids.get(&*place.topic);
            let goal = if is_same { read.max(refill.offsets.get(&place).copied()) } else { Some(bounds.end) };
            refill.offsets.extend(goal.map(|goal| (place, goal.min(bounds.end))));
        }
        Ok(refill)
    };
    let refill = node.on_log(move |log| measure(log).map_err(log_failure)).await?;
    node.record(vec![Change::BeginRefill { life, refill }]).await.map(drop)
}

/// What a refill waits for next.
#[derive(Clone)]
struct Progress {
    offsets: Offsets,
    /// How many more times records may have to cross a topic that the application writes for itself.
    hops: usize,
}

/// Ends each refill when it is complete, for as long as this coordinator leads.
pub async fn keep_watching(node: &Node) {
    let mut watched = BTreeMap::<AppId, Progress>::new();
    loop {
        sleep(PAUSE).await;
        let refills: Vec<(AppId, Refill, Option<Arc<AppSpec>>)> = {
            let cluster = node.raft.cluster();
            watched.retain(|app, _| cluster.apps.contains_key(app));
            let spec = |life| cluster.app_living(life).map(|app| app.spec.clone());
            cluster.refills.iter().map(|(life, refill)| (*life, refill.clone(), spec(*life))).collect()
        };
        for (life, Refill { version, offsets, .. }, spec) in refills {
            if let Some(spec) = spec {
                let (id, hops) = (spec.id, spec.layout().topics_between().count());
                if spec.version < version {
                    continue;
                }
                // A store is written just after its offsets are committed, so the end comes a pause later.
                let progress = watched.entry(id).or_insert(Progress { offsets, hops }).clone();
                if !progress.offsets.is_empty() {
                    match node.on_log(move |log| advance(log, &spec, progress).map_err(log_failure)).await {
                        Ok(progress) => _ = watched.insert(id, progress),
                        Err(error) => tracing::debug!(%error, "cannot tell how far its stores are filled again"),
                    }
                    continue;
                }
            }
            _ = node.record(vec![Change::EndRefill { life, version }]).await;
        }
    }
}

fn advance(log: &dyn Log, spec: &AppSpec, Progress { mut offsets, hops }: Progress) -> Result<Progress, LogError> {
    let layout = spec.layout();
    offsets.retain(|place, _| layout.reads(&place.topic));
    let places: Vec<_> = offsets.keys().cloned().collect();
    let known = log.committed(&layout.settings.application, &places)?.into_iter().zip(log.bounds(&places)?);
    for (place, (committed, bounds)) in places.iter().zip(known) {
        let is_unfinished = committed.as_ref().is_some_and(|at| has_records_in_flight(&at.metadata));
        if !is_unfinished && committed.map_or(bounds.start, |at| at.offset) >= offsets[place] {
            offsets.remove(place);
        }
    }
    if offsets.is_empty() && hops > 0 {
        return Ok(Progress { offsets: ends(log, places_between(layout))?, hops: hops - 1 });
    }
    Ok(Progress { offsets, hops })
}
