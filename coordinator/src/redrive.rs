//! Orders a redrive of the dead letters that none has covered yet, and ends it when every task has committed its part.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rillway_engine::runtime::Redriven;
use rillway_log::{Log, LogError, fault_points};
use rillway_plan::OnError;
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, ErrorKind, RedriveOutcome};
use rillway_proto::cluster::{AppSpec, Redrive};
use rillway_record::{Partition, TopicPartition};
use tokio::time::sleep;

use crate::cluster::{Change, Redrives};
use crate::node::{Node, log_failure};
use crate::offsets::input_places;
use crate::submit::{busy, existing_application};

const PAUSE: Duration = Duration::from_millis(100);

/// Begins a redrive, unless one is under way. Gives the application's `life`, and the redrive's number.
pub async fn begin(node: Arc<Node>, name: String) -> Result<(AppId, u32), ApiError> {
    let _turn = node.topics_lock.lock().await;
    let app = existing_application(&node, &name).await?;
    let (Redrives { open, ended, next, topic_ids, .. }, life) = (app.redrives.clone(), app.spec.life);
    let refuse = |why: &str| Err(ApiError::new(ErrorKind::Conflict, format_args!("`{name}` {why}")));
    let OnError::DeadLetter(topic) = app.spec.layout().settings.on_error.clone() else {
        return refuse("has no dead-letter topic; its `on_error` names none");
    };
    if open.is_some() {
        return Ok((life, ended + 1));
    } else if app.paused || app.halt.is_some() {
        return refuse("is paused; resume it first");
    } else if app.spec.is_outdated() {
        return refuse("is still run by an earlier release");
    } else if app.rollout.is_some() {
        return Err(busy(&app));
    }
    let measure = move |log: &dyn Log| {
        let shape = log.topic_shape(&topic)?;
        let places: Vec<_> =
            (0..shape.partitions).map(|at| TopicPartition::new(topic.as_str(), Partition(at))).collect();
        let spans = log.bounds(&places)?.into_iter().zip(places).map(|(bounds, place)| {
            let covered = next.get(&place).filter(|_| topic_ids.get(&topic) == Some(&shape.id));
            let start = covered.map_or(bounds.start, |covered| bounds.start.max(*covered));
            (place, start..bounds.end.max(start))
        });
        Ok::<_, LogError>((Redrive { number: ended + 1, letters: spans.collect() }, shape.id))
    };
    let (redrive, topic_id) = node.on_log(move |log| measure(log).map_err(log_failure)).await?;
    node.record(vec![Change::BeginRedrive { app: app.spec.id, redrive, topic_id }]).await?;
    fault_points::reach("redrive-begun");
    let app = existing_application(&node, &name).await?;
    if app.redrives.open.is_none() && app.redrives.ended == ended { Err(busy(&app)) } else { Ok((life, ended + 1)) }
}

/// Ends each redrive when it is complete, for as long as this coordinator leads.
pub async fn keep_watching(node: &Node) {
    loop {
        sleep(PAUSE).await;
        let open: Vec<_> = (node.raft.cluster().applications().filter(|app| !app.deleting))
            .filter_map(|app| Some((app.spec.clone(), app.redrives.open.as_ref()?.number)))
            .collect();
        for (spec, number) in open {
            let app = spec.id;
            match node.on_log(move |log| outcome(log, &spec, number).map_err(log_failure)).await {
                Ok(Some(outcome)) => {
                    fault_points::reach("redrive-committed");
                    _ = node.record(vec![Change::EndRedrive { app, number, outcome }]).await;
                }
                Ok(None) => {}
                Err(error) => tracing::debug!(%error, "cannot tell how far a redrive has come"),
            }
        }
    }
}

/// What came of a redrive, once all tasks have committed that they are through.
fn outcome(log: &dyn Log, spec: &AppSpec, number: u32) -> Result<Option<RedriveOutcome>, LogError> {
    let (places, mut tasks) = (input_places(spec.layout()), BTreeMap::new());
    for (place, committed) in places.iter().zip(log.committed(&spec.group(), &places)?) {
        let redriven = committed.and_then(|at| Redriven::read(&at.metadata));
        let Some(redriven) = redriven.filter(|it| it.number == number && it.next.is_none()) else { return Ok(None) };
        tasks.insert((spec.layout().reader_of(&place.topic), place.partition), redriven);
    }
    let sum = |of: fn(&Redriven) -> u64| tasks.values().map(of).sum();
    Ok(Some(RedriveOutcome { fed: sum(|it| it.fed), failed: sum(|it| it.failed), left: sum(|it| it.left) }))
}
