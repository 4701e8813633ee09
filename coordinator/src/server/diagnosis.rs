//! The admin routes that say how an application fares, and why.

use std::sync::Arc;

use actix_web::web::{Data, Json, Path, Query};
use rillway_proto::admin::diagnosis::{AppHealth, AppLive, ClusterLive, Diagnosis, HistoryPoint, HistoryQuery};
use rillway_proto::cluster::AppSpec;

use super::api::Api;
use super::applications::find;
use super::{Answer, Refusal};
use crate::cluster::{Cluster, Millis};
use crate::diagnosis::diagnose;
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

async fn cluster_live(node: Data<Node>) -> Answer<ClusterLive> {
    let (at, workers, moves, all) = node.lead(|leader, cluster, now| {
        (now, leader.workers_live(cluster), leader.moves(cluster), figures_of_all(leader, cluster, now))
    })?;
    let health = |(live, spec): Figures| {
        let Diagnosis { application, health, headline, .. } = diagnose(&live, &spec);
        AppHealth { name: application, health, headline, rates: live.rates }
    };
    Ok(Json(ClusterLive { at, workers, moves, applications: all.into_iter().map(health).collect() }))
}

async fn live(node: Data<Node>, name: Path<String>) -> Answer<AppLive> {
    Ok(Json(figures_of(&node, &name)?.0))
}

async fn history(node: Data<Node>, name: Path<String>, query: Query<HistoryQuery>) -> Answer<Vec<HistoryPoint>> {
    node.lead(|leader, cluster, _| Ok(Json(leader.history(find(cluster, &name)?, query.after))))?
}

async fn why(node: Data<Node>, name: Path<String>) -> Answer<Diagnosis> {
    let (live, spec) = figures_of(&node, &name)?;
    Ok(Json(diagnose(&live, &spec)))
}
