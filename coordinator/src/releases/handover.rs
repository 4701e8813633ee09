//! Rolls out an application that an earlier release planned, as this release plans it.
//!
//! The *handover* needs no drain, as no old worker may be left to do one: it keeps the repartition
//! topics as they are. If a fresh plan has other topics, a second, ordinary version follows.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rillway_plan::{Catalog, Layout};
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, AppState, Consent, ErrorKind};

use crate::cluster::{App, Change, Cluster};
use crate::format_level::can_be_taken_over;
use crate::leader::Leader;
use crate::node::Node;
use crate::planning::Takeover;
use crate::submit::{Baseline, Edit, begin, draft_of};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A drain that fails has kept the input waiting, so the next is not tried soon.
const DRAIN_RETRY_PAUSE: Duration = Duration::from_secs(3_600);

/// When each version may be tried again in this term. `None` means never.
#[derive(Default)]
pub struct Attempts(BTreeMap<AppId, Option<Instant>>);

impl Attempts {
    pub async fn make_those_due(&mut self, node: &Node) {
        let due = node.lead(|leader, cluster, _| {
            self.0.retain(|app, _| cluster.apps.contains_key(app));
            let may_try =
                |app: &&App| self.0.get(&app.spec.id).is_none_or(|at| at.is_some_and(|at| at <= Instant::now()));
            let due = cluster.applications().filter(may_try).filter(|app| is_due(leader, cluster, app));
            due.map(|app| app.spec.id).collect::<Vec<_>>()
        });
        for id in due.unwrap_or_default() {
            let _turn = node.topics_lock.lock().await;
            let still_due = |leader: &mut Leader, cluster: &Cluster, _| {
                cluster.apps.get(&id).filter(|app| is_due(leader, cluster, app)).cloned()
            };
            let Ok(Some(app)) = node.lead(still_due) else { continue };
            let outcome = if app.spec.is_outdated() { hand_over(node, &app).await } else { finish(node, &app).await };
            let pause = match outcome {
                Ok(pause) => pause,
                Err(error) => {
                    add_event(node, &app, format!("cannot be planned for this release yet: {}", error.message)).await;
                    Some(RETRY_PAUSE)
                }
            };
            self.0.insert(id, pause.map(|pause| Instant::now() + pause));
        }
    }
}

fn is_due(leader: &Leader, cluster: &Cluster, app: &App) -> bool {
    if app.deleting {
        false
    } else if app.spec.is_outdated() {
        // A rollout of the earlier release that waits for its workers would wait for ever.
        let is_free =
            app.rollout.as_ref().is_none_or(|it| it.next.is_outdated()) && cluster.admits_rollout(app.spec.id);
        is_free && can_be_taken_over(cluster, app)
    } else {
        app.spec.layout().has_inherited_topics
            && app.rollout.is_none()
            && leader.app_status(cluster, app).summary.state == AppState::Running
    }
}

/// Begins the handover. This and [`finish`] give the pause before another attempt, if one could be of use.
async fn hand_over(node: &Node, app: &App) -> Result<Option<Duration>, ApiError> {
    let (edit, catalog) = plan(node, app, Takeover::Handover).await?;
    if let Err(loss) = edit.comparison.allows_unasked(app.spec.layout()) {
        return Err(ApiError::new(ErrorKind::Conflict, loss));
    }
    let drains = !edit.reads_on(app.spec.layout());
    begin(node, app, edit, catalog, "planned again for a new release of Rillway".into(), drains).await?;
    Ok(Some(RETRY_PAUSE))
}

async fn finish(node: &Node, app: &App) -> Result<Option<Duration>, ApiError> {
    let (edit, catalog) = plan(node, app, Takeover::Drained).await?;
    let is_costly = !edit.comparison.moves.is_empty() || edit.comparison.allows_unasked(app.spec.layout()).is_err();
    if edit.plan.has_inherited_topics || is_costly {
        let news = format!(
            "keeps the repartition topics of the earlier release, as this release's plan could not go on from its \
             stores. After `rillway reset {}`, or a submit with --rebuild, its results would no longer depend on the pace of its tasks",
            app.name()
        );
        add_event(node, app, news).await;
        return Ok(None);
    }
    begin(node, app, edit, catalog, "moved to the new release's repartition topics".into(), true).await?;
    Ok(Some(DRAIN_RETRY_PAUSE))
}

async fn plan(node: &Node, app: &App, takeover: Takeover) -> Result<(Edit, Catalog), ApiError> {
    let (running, mut catalog) = (app.spec.clone(), node.catalog().await?);
    // Inputs are taken as the running version knew them. What has become of them is another version's matter.
    let known = running.layout().catalog.clone();
    let is_users = |topic: &String| running.layout().topic(topic).is_none_or(|topic| !topic.role.is_internal());
    catalog.extend(known.clone().into_iter().filter(|(topic, _)| is_users(topic)));
    let (draft, plan) = draft_of(node, app).await?.following(node, running.layout().clone(), known, takeover).await?;
    // The source is the same, so no store's meaning has changed, however the plans describe it.
    let consent = Consent { keep: stores_of_both(running.layout(), plan.layout()), ..Consent::default() };
    let baseline = Baseline::of(node, app)?;
    node.on_log(move |_| Ok((Edit::judge(&baseline, &draft, &catalog, &consent)?, catalog))).await
}

/// The stores that both layouts have, by the names that users gave them.
fn stores_of_both(one: &Layout, other: &Layout) -> Vec<String> {
    let common = one.stores.iter().filter(|store| other.store(&store.name).is_some());
    common.filter_map(|store| store.name.split('.').next()).map(String::from).collect()
}

/// Records an event, unless the cluster still has the same one.
async fn add_event(node: &Node, app: &App, news: String) {
    let message = format!("Version {} of {} {news}.", app.spec.version, app.name());
    if !node.raft.cluster().events.iter().any(|event| event.message == message) {
        _ = node.record(vec![Change::Note { app: Some(app.spec.id), message }]).await;
    }
}
