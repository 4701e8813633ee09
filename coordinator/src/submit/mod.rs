//! Admits an application, or its next version. Everything is checked before anything is created.
//!
//! The topology is planned for the topics as they are, and for the `partitioners` that placed their keys. After the
//! `checks`, `first` creates the topics and records the application, or `next` judges the edit and begins a rollout.

mod checks;
mod existing;
mod first;
mod holding;
mod inherit;
mod next;
mod partitioners;
mod rebuild;
mod sample;
mod scope;
mod topics;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use existing::flaw;
pub use holding::held_by_both;
pub use next::{Baseline, Edit, begin, busy, draft_of, existing as existing_application, record, replan, reset};
use rillway_plan::{Catalog, Plan, edit};
use rillway_proto::access::Caller;
use rillway_proto::admin::{ApiError, Consent, ErrorKind, Planned, Rollback, Submission, Submitted, TopologySource};
use rillway_proto::cluster::AppSpec;
use rillway_proto::release::StoredPlan;
pub use scope::check_running;
pub use topics::create_missing;

use self::partitioners::PriorState;
use crate::cluster::App;
use crate::node::Node;
use crate::planning::Draft;

/// How long an edit waits for the rows of a rebuild to be published. A new leader, or a task that has just moved, needs
/// some of it only to learn that they are.
const PUBLISHING_WAIT: Duration = Duration::from_secs(30);

pub async fn submit(node: Arc<Node>, caller: Caller, submission: Submission) -> Result<Submitted, ApiError> {
    let Submission { topology, adopt, from_group, consent } = submission;
    let draft = read(&node, &caller, topology, from_group.clone()).await?;
    let request = || submit_draft(&node, &caller, draft.clone(), (adopt, from_group.clone()), consent.clone());
    once_published(&node, draft.application(), request).await
}

/// Makes a request, and makes it again if it only had to wait for a rebuild's rows. No lock is held in between.
async fn once_published<T, F: Future<Output = Result<T, ApiError>>>(
    node: &Node,
    application: &str,
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    let deadline = Instant::now() + PUBLISHING_WAIT;
    loop {
        let refusal = match request().await {
            Err(error) if error.kind == ErrorKind::Publishing && Instant::now() < deadline => error,
            outcome => return outcome,
        };
        let published = node.wait_for(deadline.saturating_duration_since(Instant::now()), |leader, cluster, _| {
            cluster.app_named(application).is_none_or(|app| !leader.is_publishing(cluster, app)).then_some(())
        });
        published.await?.ok_or(refusal)?;
    }
}

async fn submit_draft(
    node: &Node,
    caller: &Caller,
    draft: Draft,
    (adopt, from_group): (bool, Option<String>),
    consent: Consent,
) -> Result<Submitted, ApiError> {
    let _turn = node.topics_lock.lock().await;
    node.confirm().await?;
    let running = running(node, draft.application())?;
    let draft = scope::bound(caller, draft, running.as_ref());
    match running {
        Some(app) if consent.rebuild => rebuild::submit(node, app, draft, consent, "rebuilt".into()).await,
        Some(app) => next::submit(node, app, draft, consent, "submitted".into()).await,
        None => {
            let prior = if adopt { PriorState::Adopted } else { PriorState::Nothing };
            let draft = admit(node, draft, prior, &node.catalog().await?, &consent).await?;
            first::submit(node, draft, adopt, from_group).await
        }
    }
}

pub async fn roll_back(node: Arc<Node>, caller: Caller, name: String, to: Rollback) -> Result<Submitted, ApiError> {
    once_published(&node, &name, || submit_earlier(&node, caller.clone(), &name, to.clone())).await
}

async fn submit_earlier(
    node: &Node,
    caller: Caller,
    name: &str,
    Rollback { to, consent }: Rollback,
) -> Result<Submitted, ApiError> {
    let _turn = node.topics_lock.lock().await;
    let app = next::existing(node, name).await?;
    let Some(version) = app.versions.iter().find(|version| version.number == to) else {
        let (first, last) = (app.versions[0].number, app.spec.version);
        return Err(ApiError::new(
            ErrorKind::NotFound,
            format_args!("`{name}` has the versions {first} to {last}, not {to}"),
        ));
    };
    let draft = Draft::again(node, name, &version.definition, version.logical.as_ref()).await?;
    let draft = scope::bound(&caller, draft, Some(&app));
    let draft = node.on_log(move |_| scope::check(&caller, &draft, None).map(|()| draft)).await?;
    let origin = format!("rolled back to version {to}");
    match consent.rebuild {
        true => rebuild::submit(node, app, draft, consent, format!("{origin}, and rebuilt")).await,
        false => next::submit(node, app, draft, consent, origin).await,
    }
}

/// What [`submit`] would do.
pub async fn plan(
    node: &Node,
    caller: &Caller,
    Submission { topology, consent, .. }: Submission,
) -> Result<Planned, ApiError> {
    let draft = read(node, caller, topology, None).await?;
    once_published(node, draft.application(), || plan_draft(node, caller, draft.clone(), consent.clone())).await
}

async fn plan_draft(node: &Node, caller: &Caller, draft: Draft, consent: Consent) -> Result<Planned, ApiError> {
    let (running, catalog) = (running(node, draft.application())?, node.catalog().await?);
    let draft = scope::bound(caller, draft, running.as_ref());
    if let Some(app) = running.as_ref().filter(|_| consent.rebuild) {
        return Ok(rebuild::Rebuild::judge(node, app, draft, &consent).await?.planned());
    }
    let baseline = running.as_ref().map(|app| Baseline::of(node, app)).transpose()?;
    let prior = running.as_ref().map_or(PriorState::Nothing, |app| PriorState::of(&app.spec, &consent.discard));
    let draft = admit(node, draft, prior, &catalog, &consent).await?;
    node.on_log(move |_| {
        let application = draft.application().to_owned();
        let Some(baseline) = baseline else {
            let comparison = edit::Comparison::of_first(&checked_plan(&draft, None, &catalog, &[])?);
            return Ok(Planned {
                application,
                running_version: None,
                next_version: 1,
                unchanged: false,
                refusal: None,
                comparison,
            });
        };
        let edit = next::Edit::judge(&baseline, &draft, &catalog, &consent)?;
        let (unchanged, refusal) = (edit.changes_nothing, edit.refusal(&consent));
        Ok(Planned {
            application,
            running_version: Some(baseline.spec.version),
            next_version: baseline.next_version,
            unchanged,
            refusal,
            comparison: edit.comparison,
        })
    })
    .await
}

async fn read(
    node: &Node,
    caller: &Caller,
    source: TopologySource,
    from_group: Option<String>,
) -> Result<Draft, ApiError> {
    let caller = caller.clone();
    node.on_log(move |_| {
        let draft = Draft::read(source)?;
        scope::check(&caller, &draft, from_group.as_deref()).map(|()| draft)
    })
    .await
}

/// Fits a user's topology to the topics that it shares with others.
async fn admit(
    node: &Node,
    draft: Draft,
    prior: PriorState<'_>,
    catalog: &Catalog,
    consent: &Consent,
) -> Result<Draft, ApiError> {
    draft.check_topics(catalog)?;
    let (draft, plan) = partitioners::detect(node, draft, prior, catalog).await?;
    checks::sole_writer_of_tables(&node.raft.cluster(), plan.layout(), &consent.share_output)?;
    let existing = catalog.clone();
    node.on_log(move |log| checks::timestamps_are_kept(log, &plan, &existing)).await.map(|()| draft)
}

fn running(node: &Node, name: &str) -> Result<Option<App>, ApiError> {
    match node.raft.cluster().app_named(name) {
        Some(app) if app.deleting => {
            Err(conflict(format!("application `{name}` is being deleted; wait until it is gone")))
        }
        app => Ok(app.cloned()),
    }
}

fn checked_plan(
    draft: &Draft,
    running: Option<&StoredPlan>,
    catalog: &Catalog,
    discard: &[String],
) -> Result<Plan, ApiError> {
    let plan = draft.plan(running, catalog, discard)?;
    // Whether the running version's internal topics can stay is for the comparison to say.
    let mut others = catalog.clone();
    others
        .retain(|name, _| running.and_then(|it| it.layout().topic(name)).is_none_or(|topic| !topic.role.is_internal()));
    checks::well_formed(plan.layout(), &others).map(|()| plan)
}

fn unchanged(spec: &AppSpec) -> Submitted {
    Submitted {
        application: spec.layout().settings.application.clone(),
        id: spec.id,
        version: spec.version,
        created: false,
        created_topics: Vec::new(),
        tasks: spec.layout().sub_topologies.iter().map(|sub_topology| sub_topology.tasks).sum(),
        cautions: Vec::new(),
    }
}

fn conflict(message: String) -> ApiError {
    ApiError::new(ErrorKind::Conflict, message)
}
