//! The admin routes about applications.

use std::time::{Duration, Instant};

use actix_web::web::{Data, Json, Path};
use rillway_proto::AppId;
use rillway_proto::access::Caller;
use rillway_proto::admin::{AppStatus, AppSummary, ErrorKind, Submission, Submitted};

use super::api::Api;
use super::{Answer, Refusal, refuse};
use crate::cluster::{App, Change, Cluster};
use crate::leader::Leader;
use crate::node::Node;

const DELETE_TIMEOUT: Duration = Duration::from_secs(300);
/// A deletion that has met an error gives up waiting after this long.
const TROUBLE_TIMEOUT: Duration = Duration::from_secs(15);

pub fn routes(api: &mut Api) {
    api.get("/applications", "List the applications", list);
    api.post("/applications", "Submit a topology, or its next version", submit);
    api.get("/applications/{name}", "Show an application and its tasks", status);
    api.delete("/applications/{name}", "Delete an application, with its internal topics and offsets", delete);
}

pub async fn list(node: Data<Node>, caller: Caller) -> Answer<Vec<AppSummary>> {
    Ok(Json(node.lead(|leader, cluster, _| summaries(leader, cluster, &caller))?))
}

pub fn summaries(leader: &Leader, cluster: &Cluster, caller: &Caller) -> Vec<AppSummary> {
    leader.app_summaries(cluster).into_iter().filter(|app| caller.has_application(&app.name)).collect()
}

pub async fn submit(node: Data<Node>, caller: Caller, Json(submission): Json<Submission>) -> Answer<Submitted> {
    Ok(Json(node.run_detached(crate::submit::submit(node.clone().into_inner(), caller, submission)).await?))
}

pub async fn status(node: Data<Node>, name: Path<String>) -> Answer<AppStatus> {
    node.lead(|leader, cluster, _| Ok(Json(leader.app_status(cluster, find(cluster, &name)?))))?
}

pub async fn delete(node: Data<Node>, name: Path<String>) -> Answer<()> {
    let life = find(&node.raft.cluster(), &name)?.spec.life;
    // Another version may take over before the entry is applied.
    while let Some(id) = undeleted(&node, life) {
        node.record(vec![Change::Delete(id)]).await?;
    }
    let started = Instant::now();
    let outcome = node.wait_for(DELETE_TIMEOUT, |leader, cluster, _| match cluster.app_living(life) {
        Some(app) => {
            leader.app_status(cluster, app).summary.trouble.filter(|_| started.elapsed() > TROUBLE_TIMEOUT).map(Err)
        }
        None => Some(Ok(())),
    });
    outcome.await?.unwrap_or_else(|| Err("it takes long".into())).map(Json).map_err(|cause| {
        refuse(
            ErrorKind::Unavailable,
            format_args!("`{name}` is not deleted yet, and the cluster keeps trying: {cause}"),
        )
    })
}

fn undeleted(node: &Node, life: AppId) -> Option<AppId> {
    node.raft.cluster().app_living(life).filter(|app| !app.deleting).map(|app| app.spec.id)
}

pub fn find<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a App, Refusal> {
    cluster
        .app_named(name)
        .ok_or_else(|| refuse(ErrorKind::NotFound, format_args!("there is no application `{}`", name.escape_debug())))
}
