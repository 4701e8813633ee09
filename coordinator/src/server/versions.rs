//! The admin routes that change an application which runs.

use std::time::Duration;

use actix_web::web::{Data, Json, Path};
use rillway_engine::runtime::BadRecord;
use rillway_log::Log;
use rillway_proto::access::Caller;
use rillway_proto::admin::diagnosis::Obstacle;
use rillway_proto::admin::{
    AppSummary, ErrorKind, Planned, RedriveOutcome, Reset, Rollback, Skip, Skipped, Submission, Submitted,
};
use rillway_record::TopicPartition;

use super::api::Api;
use super::applications::find;
use super::{Answer, refuse};
use crate::cluster::{App, Change};
use crate::node::{Node, log_failure};
use crate::{internal_topics, submit};

const PAUSE_TIMEOUT: Duration = Duration::from_secs(60);
const REDRIVE_TIMEOUT: Duration = Duration::from_secs(300);

pub fn routes(api: &mut Api) {
    api.post("/plans", "Show what submitting a topology would do", plan);
    api.get(
        "/applications/{name}/versions/{number}",
        "Show a version's definition, and what it changed",
        super::definitions::of_version,
    );
    api.post("/applications/{name}/rollback", "Run an earlier version's definition again", roll_back);
    api.post("/applications/{name}/reset", "Clear all state, and process the input again", reset);
    api.post("/applications/{name}/pause", "Stop taking input", pause);
    api.post("/applications/{name}/resume", "Take input again", resume);
    api.post("/applications/{name}/redrive", "Feed new dead letters to the steps where they failed", redrive);
    api.post("/applications/{name}/skip", "Pass over the record or the loss at which a task has stopped", skip);
}

async fn redrive(node: Data<Node>, caller: Caller, name: Path<String>) -> Answer<RedriveOutcome> {
    submit::check_running(&caller, &find(&node.raft.cluster(), &name)?.spec)?;
    let (life, number) = node.run_detached(crate::redrive::begin(node.clone().into_inner(), name.clone())).await?;
    let ended = node.wait_for(REDRIVE_TIMEOUT, |_, cluster, _| {
        cluster.app_living(life).filter(|app| app.redrives.ended >= number).map(|app| app.redrives.outcome)
    });
    let late = || {
        let message = format!("the redrive of `{name}` goes on; ask again to wait for it, or see `rillway why {name}`");
        refuse(ErrorKind::Unavailable, message)
    };
    let broken_off = || refuse(ErrorKind::Conflict, format_args!("a reset of `{name}` has broken the redrive off"));
    ended.await?.ok_or_else(late)?.map(Json).ok_or_else(broken_off)
}

async fn plan(node: Data<Node>, caller: Caller, Json(submission): Json<Submission>) -> Answer<Planned> {
    Ok(Json(submit::plan(&node, &caller, submission).await?))
}

async fn roll_back(
    node: Data<Node>,
    caller: Caller,
    name: Path<String>,
    Json(rollback): Json<Rollback>,
) -> Answer<Submitted> {
    Ok(Json(
        node.run_detached(submit::roll_back(node.clone().into_inner(), caller, name.into_inner(), rollback)).await?,
    ))
}

async fn reset(node: Data<Node>, caller: Caller, name: Path<String>, Json(reset): Json<Reset>) -> Answer<Submitted> {
    submit::check_running(&caller, &find(&node.raft.cluster(), &name)?.spec)?;
    let reset = submit::reset(node.clone().into_inner(), name.into_inner(), reset.to);
    Ok(Json(node.at_most_once(node.run_detached(reset)).await?))
}

async fn pause(node: Data<Node>, name: Path<String>) -> Answer<AppSummary> {
    set_paused(&node, &name, true).await
}

async fn resume(node: Data<Node>, name: Path<String>) -> Answer<AppSummary> {
    if let Some(reason) = &find(&node.raft.cluster(), &name)?.halt {
        return Err(refuse(ErrorKind::Conflict, format_args!("`{name}` cannot go on: {reason}")));
    }
    set_paused(&node, &name, false).await
}

async fn set_paused(node: &Node, name: &str, paused: bool) -> Answer<AppSummary> {
    let life = find(&node.raft.cluster(), name)?.spec.life;
    node.record(vec![Change::Pause { life, paused }]).await?;
    let obeyed = node.wait_for(PAUSE_TIMEOUT, |leader, cluster, _| {
        let app = cluster.app_living(life).filter(|app| !cluster.is_stopping(app))?;
        let has_obeyed = if paused { leader.is_at_rest(cluster, app) } else { !leader.has_rested_task(cluster, app) };
        has_obeyed.then(|| leader.app_status(cluster, app).summary)
    });
    let late = || {
        refuse(
            ErrorKind::Unavailable,
            format_args!("not all tasks of `{name}` have obeyed yet; see `rillway why {name}`"),
        )
    };
    obeyed.await?.map(Json).ok_or_else(late)
}

async fn skip(node: Data<Node>, name: Path<String>, Json(skip): Json<Skip>) -> Answer<Skipped> {
    let (spec, stuck) = node.lead(|leader, cluster, _| {
        let of = |app: &App| (app.spec.clone(), leader.owners_details(cluster, app));
        let is_meant = |(task, ..): &(String, _, _)| skip.task.as_ref().is_none_or(|it| it == task);
        find(cluster, &name).map(|app| {
            let shadow = cluster.shadow_of(app).map(of).filter(|(_, stuck)| stuck.iter().any(is_meant));
            Some(of(app)).filter(|(_, stuck)| stuck.iter().any(is_meant)).or(shadow).unwrap_or_else(|| of(app))
        })
    })??;
    let (app, leader) = (spec.id, node.clone().into_inner());
    let lost = match skip.task {
        None if spec.shadow.is_none() => {
            let skip = async move { internal_topics::skip_lost(&leader, app).await };
            node.at_most_once(node.run_detached(skip)).await?
        }
        _ => Vec::new(),
    };
    if !lost.is_empty() {
        let readers = spec.layout().sub_topologies.iter().filter(|part| part.inputs.iter().any(|it| lost.contains(it)));
        let task = readers.map(|part| format!("{}/*", part.name)).collect::<Vec<_>>().join(", ");
        return Ok(Json(Skipped { task, skipped: format!("the unread records of {}", lost.join(" and ")) }));
    }
    let mut candidates = Vec::new();
    for (task, partition, detail) in
        stuck.into_iter().filter(|(task, ..)| skip.task.as_ref().is_none_or(|it| it == task))
    {
        let is_users = |topic: &str| spec.layout().topic(topic).is_none_or(|known| !known.role.is_internal());
        let unreadable = detail
            .inputs
            .into_iter()
            .filter(|it| detail.obstacle == Some(Obstacle::InputUnreadable) && is_users(&it.topic));
        let inputs: Vec<_> =
            unreadable.map(|input| (TopicPartition::new(input.topic, partition), input.offset)).collect();
        let find_gap = move |log: &dyn Log| {
            let bounds =
                log.bounds(&Vec::from_iter(inputs.iter().map(|(place, _)| place.clone()))).map_err(log_failure)?;
            let gap = inputs.into_iter().zip(bounds).find(|((_, from), bounds)| *from < bounds.start);
            Ok(gap.map(|((place, from), bounds)| BadRecord::Lost { place, from, to: bounds.start }))
        };
        let record = if detail.skippable.is_some() { detail.skippable } else { node.on_log(find_gap).await? };
        candidates.extend(record.map(|record| (task, record)));
    }
    if candidates.len() != 1 {
        let tasks: Vec<_> = candidates.iter().map(|(task, _)| task.as_str()).collect();
        let message = match (&tasks[..], &skip.task) {
            ([], None) => format!("no task of `{name}` has stopped at something that can be skipped"),
            ([], Some(task)) => format!("no task {task:?} of `{name}` has stopped at something that can be skipped"),
            _ => format!("the tasks {} have stopped; name one with --task", tasks.join(", ")),
        };
        return Err(refuse(ErrorKind::Conflict, message));
    }
    let (task, record) = candidates.remove(0);
    let skipped = Skipped { task, skipped: record.to_string() };
    node.at_most_once(node.record(vec![Change::Skip { app, record }])).await?;
    Ok(Json(skipped))
}
