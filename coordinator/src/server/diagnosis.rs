//! The admin routes that say how an application fares, and why.

use std::sync::Arc;

use actix_web::web::{Data, Json, Path, Query};
use rillway_proto::access::Caller;
use rillway_proto::admin::diagnosis::{AppHealth, AppLive, ClusterLive, Diagnosis, HistoryPoint, HistoryQuery};
use rillway_proto::cluster::AppSpec;

use super::api::Api;
use super::applications::find;
use super::{Answer, Refusal};
use crate::cluster::{Cluster, Millis};
use crate::diagnosis::{concerns, diagnose};
use crate::leader::Leader;
use crate::node::Node;

/// All that a diagnosis needs, so that it is made without holding up the leader.
pub type Figures = (AppLive, Arc<AppSpec>);

pub fn routes(api: &mut Api) {
    api.get("/live", "Show workers' load, moves in progress and each application's health", cluster_live);
    api.get("/applications/{name}/live", "Show an application's graph and tasks with live figures", live);
    api.get("/applications/{name}/history", "Show throughput, lag and commit latency over time", history);
    api.get("/applications/{name}/why", "Explain why an application has no output", why);
}

pub fn figures_of_all(leader: &Leader, cluster: &Cluster, now: Millis) -> Vec<Figures> {
    let mut all: Vec<_> =
        cluster.applications().map(|app| (leader.app_live(cluster, app, now), app.spec.clone())).collect();
    all.sort_by(|(a, _), (b, _)| a.summary.name.cmp(&b.summary.name));
    all
}

fn figures_of(node: &Node, name: &str) -> Result<Figures, Refusal> {
    node.lead(|leader, cluster, now| {
        find(cluster, name).map(|app| (leader.app_live(cluster, app, now), app.spec.clone()))
    })?
}

async fn cluster_live(node: Data<Node>, caller: Caller) -> Answer<ClusterLive> {
    let (at, mut workers, mut moves, mut all) = node.lead(|leader, cluster, now| {
        (now, leader.workers_live(cluster), leader.moves(cluster), figures_of_all(leader, cluster, now))
    })?;
    let concerns = node.lead(|leader, cluster, now| concerns(cluster, leader.outage.as_deref(), now))?;
    workers.iter_mut().for_each(|worker| worker.tasks.retain(|name, _| caller.has_application(name)));
    moves.retain(|task| caller.has_application(&task.application));
    all.retain(|(live, _)| caller.has_application(&live.summary.name));
    let health = |(live, spec): Figures| {
        let rates = live.rates;
        let Diagnosis { application, health, headline, .. } = diagnose_for(&caller, live, &spec);
        AppHealth { name: application, health, headline, rates }
    };
    Ok(Json(ClusterLive { at, workers, moves, applications: all.into_iter().map(health).collect(), concerns }))
}

async fn live(node: Data<Node>, name: Path<String>) -> Answer<AppLive> {
    Ok(Json(figures_of(&node, &name)?.0))
}

async fn history(node: Data<Node>, name: Path<String>, query: Query<HistoryQuery>) -> Answer<Vec<HistoryPoint>> {
    node.lead(|leader, cluster, _| Ok(Json(leader.history(find(cluster, &name)?, query.after))))?
}

async fn why(node: Data<Node>, caller: Caller, name: Path<String>) -> Answer<Diagnosis> {
    let (live, spec) = figures_of(&node, &name)?;
    Ok(Json(diagnose_for(&caller, live, &spec)))
}

/// A diagnosis that names no application which the caller may not see.
fn diagnose_for(caller: &Caller, mut live: AppLive, spec: &AppSpec) -> Diagnosis {
    let neighbours = live.tasks.iter_mut().filter_map(|task| task.neighbour.as_mut());
    neighbours.filter(|it| !caller.has_application(&it.application)).for_each(|it| it.application.clear());
    diagnose(&live, spec)
}
