//! A later version: an edit, a rollback, a reset, or the same topology over more partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rillway_log::Log;
use rillway_plan::edit::{self, Comparison, Switch, Verdict};
use rillway_plan::{Catalog, Layout, Plan, SourceKind, Start, TopicLayout, TopicRole};
use rillway_proto::AppId;
use rillway_proto::admin::{ApiError, Consent, ErrorKind, Submitted};
use rillway_proto::cluster::{AppSpec, Definition, Shadow};
use rillway_proto::release::StoredPlan;
use uuid::Uuid;

use super::partitioners::{self, PriorState};
use super::{admit, checked_plan, checks, conflict, running, topics, unchanged};
use crate::cluster::{App, Change, Rollout};
use crate::node::{Node, log_failure};
use crate::planning::{Draft, Takeover, plan_to_judge_by};
use crate::topic_ids;

/// The running version, and what else decides how the next one is planned.
pub struct Baseline {
    pub spec: Arc<AppSpec>,
    pub next_version: u32,
    is_publishing: bool,
}

impl Baseline {
    pub fn of(node: &Node, app: &App) -> Result<Self, ApiError> {
        let is_publishing = node.lead(|leader, cluster, _| leader.is_publishing(cluster, app))?;
        Ok(Self { spec: app.spec.clone(), next_version: app.next_version(), is_publishing })
    }

    /// Refuses an edit that would lose rows of a rebuild before they are published.
    fn check_publishing(&self, running: &Plan, comparison: &Comparison) -> Result<(), ApiError> {
        let is_kept =
            |name: &String| comparison.stores.iter().any(|it| it.name == *name && it.verdict == Verdict::Kept);
        match running.unpublished().find(|(store, _)| self.is_publishing && !is_kept(store.name())) {
            Some((_, topic)) => Err(ApiError::new(
                ErrorKind::Publishing,
                format_args!(
                    "version {} is not known to have brought `{topic}` up to date since its rebuild, and this edit \
                     would end that; submit it when the tasks have run for a while, or with --rebuild",
                    self.spec.version
                ),
            )),
            None => Ok(()),
        }
    }
}

/// Gives topics of their own to the stores that move and those beside them, and to repartitions whose count changes.
/// They can then be made and filled while the running version has the old ones.
fn renew_for_moves(plan: &Plan, running: &Layout, moves: &[String], version: u32) -> Plan {
    let layout = plan.layout();
    let part_of = |store: &String| layout.store(store).and_then(|store| store.sub_topology);
    plan.renewing(version, |topic| match &topic.role {
        TopicRole::Changelog { store } => {
            moves.iter().any(|moved| part_of(moved) == part_of(store))
                && plan.unpublished().all(|(own, _)| own.name() != store)
        }
        _ => running.topic(&topic.name).is_some_and(|old| old.partitions != topic.partitions),
    })
}

pub struct Edit {
    pub comparison: Comparison,
    pub changes_nothing: bool,
    pub plan: Plan,
    running: Plan,
    definition: Definition,
}

impl Edit {
    pub fn judge(baseline: &Baseline, draft: &Draft, catalog: &Catalog, consent: &Consent) -> Result<Self, ApiError> {
        let running = &*baseline.spec;
        let mut plan = checked_plan(draft, Some(&running.plan), catalog, &consent.discard)?;
        if baseline.is_publishing {
            plan = plan.publishing();
        }
        let before = plan_to_judge_by(running, &plan);
        let compare = |plan: &Plan| edit::compare_discarding(&before, plan, &consent.keep, &consent.discard);
        let mut comparison = compare(&plan).map_err(conflict)?;
        if !comparison.moves.is_empty() {
            plan = renew_for_moves(&plan, running.layout(), &comparison.moves, baseline.next_version);
            comparison = compare(&plan).map_err(conflict)?;
        }
        baseline.check_publishing(&before, &comparison)?;
        let layout = plan.layout();
        let inputs = |layout: &Layout| -> Vec<_> {
            let read =
                layout.topics.iter().filter(|it| matches!(it.role, TopicRole::Input { .. } | TopicRole::Through));
            read.map(|topic| (topic.name.clone(), topic.partitions)).collect()
        };
        let definition = draft.definition().clone();
        // The same source may be planned otherwise than it runs only where an earlier release had a hand in that.
        let is_inherited = running.is_outdated() || running.layout().has_inherited_topics;
        let changes_nothing = definition == running.definition
            && inputs(layout) == inputs(running.layout())
            && layout.settings.partitioners == running.layout().settings.partitioners
            && layout.settings.topic_scope == running.layout().settings.topic_scope
            && (!is_inherited || consent.discard.is_empty());
        if let Definition::Rust { version } = &definition
            && changes_nothing
            && !is_inherited
            && plan.logical != before.logical
        {
            return Err(conflict(format!(
                "version {version:?} runs with another plan; declare a new version in its `Config`"
            )));
        }
        Ok(Self { comparison, changes_nothing, plan, running: before, definition })
    }

    /// Whether it goes on reading every topic that `running` has written for itself.
    pub fn reads_on(&self, running: &Layout) -> bool {
        let deleted = &self.comparison.switch.delete_topics;
        running.topics_between().all(|topic| self.plan.layout().reads(&topic.name) && !deleted.contains(&topic.name))
    }

    pub fn refusal(&self, consent: &Consent) -> Option<String> {
        let handed_over = || edit::check_handing_over(&self.running, &self.plan, &self.comparison);
        let undrained =
            consent.no_drain.then(handed_over).and_then(Result::err).map(|why| format!("it must drain: {why}"));
        self.comparison.allows(&consent.discard).err().or(undrained).filter(|_| !self.changes_nothing)
    }
}

pub async fn submit(
    node: &Node,
    mut app: App,
    draft: Draft,
    consent: Consent,
    origin: String,
) -> Result<Submitted, ApiError> {
    let mut cautions = Vec::new();
    if let Some((rollout, step)) = app.rollout.as_ref().zip(app.step()) {
        let rebuilds = rollout.next.rebuilt_in == rollout.next.version;
        let withdraws = rebuilds && app.spec.definition == *draft.definition();
        if rollout.next.definition == *draft.definition() && !rollout.next.is_outdated() && !withdraws {
            return Ok(Submitted { created: true, ..unchanged(&rollout.next) });
        }
        if app.spec.definition == *draft.definition() {
            node.record(vec![Change::Abandon { step, reason: "it was withdrawn".into() }]).await?;
            let withdrawn = rollout.next.version;
            app = existing(node, app.name()).await?;
            if app.rollout.is_none() && app.spec.version < withdrawn {
                cautions.push(format!("version {withdrawn} is withdrawn"));
            }
        }
        if !node.raft.cluster().admits_rollout(app.spec.id) {
            return Err(busy(&app));
        }
    }
    let (catalog, running) = (node.catalog().await?, Baseline::of(node, &app)?);
    if app.redrives.open.is_some() && app.spec.definition != *draft.definition() {
        return Err(busy(&app));
    }
    let draft = draft.replacing(&running.spec);
    let draft = admit(node, draft, PriorState::of(&running.spec, &consent.discard), &catalog, &consent).await?;
    let (edit, catalog, drains) = node
        .on_log(move |_| {
            let edit = Edit::judge(&running, &draft, &catalog, &consent)?;
            edit.refusal(&consent).map_or(Ok((edit, catalog, !consent.no_drain)), |why| Err(conflict(why)))
        })
        .await?;
    if edit.changes_nothing {
        Ok(Submitted { cautions, ..unchanged(&app.spec) })
    } else {
        begin(node, &app, edit, catalog, origin, drains).await
    }
}

/// Reads the definition of the version that runs again.
pub async fn draft_of(node: &Node, app: &App) -> Result<Draft, ApiError> {
    let draft = Draft::again(node, app.name(), &app.spec.definition, app.spec.plan.current().map(|plan| &plan.logical));
    Ok(draft.await?.with_topic_scope(app.spec.layout().settings.topic_scope.clone()))
}

/// Begins a version of the same definition for its inputs as they are now. Says whether one was needed.
pub async fn replan(node: &Node, running: AppId, origin: &str) -> Result<bool, ApiError> {
    let _turn = node.topics_lock.lock().await;
    node.confirm().await?;
    let is_free = |app: &&App| app.stage().is_none_or(|stage| stage.fills_stores()) && app.redrives.open.is_none();
    let Some(app) = node.raft.cluster().apps.get(&running).filter(is_free).cloned() else { return Ok(false) };
    let (spec, catalog) = (app.spec.clone(), node.catalog().await?);
    let takeover = Takeover::of_same_steps(spec.layout());
    let (draft, _) =
        draft_of(node, &app).await?.following(node, spec.layout().clone(), catalog.clone(), takeover).await?;
    let (draft, _) = partitioners::detect(node, draft, PriorState::of(&spec, &[]), &catalog).await?;
    let (known, baseline) = (catalog.clone(), Baseline::of(node, &app)?);
    let edit = node.on_log(move |_| Edit::judge(&baseline, &draft, &known, &Consent::default())).await?;
    if edit.changes_nothing {
        return Ok(false);
    }
    edit.comparison.allows_unasked(app.spec.layout()).map_err(conflict)?;
    // A task that waits for one input works off no other, so it cannot drain. Nor need it, as no step changes.
    let is_held_up = node.lead(|leader, cluster, _| leader.obstacles(cluster, &app).next().is_some())?;
    let drains = !is_held_up || !edit.reads_on(app.spec.layout());
    begin(node, &app, edit, catalog, origin.into(), drains).await.map(|_| true)
}

pub async fn begin(
    node: &Node,
    app: &App,
    Edit { comparison, plan, running, definition, .. }: Edit,
    catalog: Catalog,
    origin: String,
    drains: bool,
) -> Result<Submitted, ApiError> {
    let drains = drains && !edit::may_skip_drain(&running, &plan, &comparison);
    let Comparison { mut switch, cautions, moves, .. } = comparison;
    let shadow = (!moves.is_empty()).then(|| plan.shadow_of_reshard(app.next_version(), &running, &moves));
    if shadow.is_some() {
        // The others are deleted with the shadow, so that the input does not wait for that.
        switch.delete_topics.retain(|topic| plan.layout().topic(topic).is_some());
    }
    let (running, mut next) =
        (app.spec.clone(), successor(app, definition, plan, &[&switch.clear_stores[..], &moves].concat()));
    checks::fits(&node.raft.cluster(), &next)?;
    // The rest of a batch is finished before any input is read, so it would meet a table that has yet to be loaded.
    let is_new = |topic: &TopicLayout| next.layout().reads(&topic.name) && !running.layout().reads(&topic.name);
    let starts_input = !switch.restart_inputs.is_empty() || next.layout().topics.iter().any(is_new);
    let drains = drains && (starts_input || running.layout().topics_between().next().is_some());
    let prepare = move |log: &dyn Log| {
        checks::new_internal_topics(log, running.layout(), next.layout(), &catalog)?;
        let plan = next.plan.clone();
        let goes_on = |topic: &str| {
            running.layout().reads(topic)
                && plan.layout().reads(topic)
                && !switch.restart_inputs.iter().any(|it| it == topic)
        };
        // A topic that is new to an unchanged definition has come to match a pattern, and none of it may be missed.
        let is_edited = next.definition != running.definition;
        let choose = |topic: &TopicLayout, start| {
            (!goes_on(&topic.name) && (is_edited || running.layout().reads(&topic.name))).then_some(start)
        };
        let mut starts = topics::start_offsets(log, next.layout(), choose).map_err(log_failure)?;
        starts.extend(running.start_offsets.iter().filter(|(place, _)| goes_on(&place.topic)).cloned());
        next.start_offsets = starts.into_iter().collect();
        next.topic_ids = topics::input_ids(log, next.layout()).map_err(log_failure)?;
        // Offsets that go on belong to the topic as it was, even if it has been made anew since.
        next.topic_ids.extend(running.topic_ids.clone().into_iter().filter(|(topic, _)| goes_on(topic)));
        next.counted_from = topics::counted_from(log, &next, &running.counted_from, goes_on).map_err(log_failure)?;
        let created = topics::create_missing(log, next.layout(), &catalog)?;
        let shadow = shadow.map(|plan| prepare_shadow(log, &running, &next, plan, false)).transpose()?;
        Ok((Rollout::new(Arc::new(next), switch, origin, drains), shadow, created))
    };
    let (rollout, shadow, created_topics) = node.on_log(prepare).await?;
    Ok(Submitted { created_topics, cautions, ..record(node, app, rollout, shadow).await? })
}

/// Makes the shadow that has this plan, and creates its topics. Those of `next` must exist.
pub(super) fn prepare_shadow(
    log: &dyn Log,
    running: &AppSpec,
    next: &AppSpec,
    plan: Plan,
    rebuilds: bool,
) -> Result<AppSpec, ApiError> {
    let (layout, catalog) = (plan.layout(), log.topics().map_err(log_failure)?);
    checks::well_formed(layout, &catalog)?;
    let read = layout.topics.iter().filter(|topic| !topic.role.is_internal() && layout.reads(&topic.name));
    let (copied, inputs): (BTreeSet<_>, BTreeSet<_>) =
        read.map(|topic| topic.name.clone()).partition(|topic| !next.layout().reads(topic));
    let trailed = inputs.into_iter().filter(|topic| running.layout().reads(topic)).collect();
    topics::create_missing(log, layout, &catalog)?;
    let mut topic_ids = next.topic_ids.clone();
    topic_ids.extend(running.topic_ids.clone().into_iter().filter(|(topic, _)| copied.contains(topic)));
    topic_ids.extend(topic_ids::ids(log, layout)?);
    let shadow = Some(Shadow { of: running.id, rebuilds, trailed, copied });
    Ok(AppSpec { id: AppId(Uuid::new_v4()), plan: StoredPlan::Current(plan), topic_ids, shadow, ..next.clone() })
}

/// Begins a version that clears all state and reads its streams from `to`. A table is always read from its start, since
/// it would otherwise lack rows.
pub async fn reset(node: Arc<Node>, name: String, to: Start) -> Result<Submitted, ApiError> {
    let _turn = node.topics_lock.lock().await;
    let (app, catalog) = (existing(&node, &name).await?, node.catalog().await?);
    if app.rollout.is_some() {
        return Err(busy(&app));
    }
    let (running, before) = (app.spec.clone(), app.clone());
    let everything: Vec<String> = running.layout().stores.iter().map(|store| store.name.clone()).collect();
    let draft = draft_of(&node, &app).await?;
    let (draft, _) = partitioners::detect(&node, draft, PriorState::of(&running, &everything), &catalog).await?;
    let prepare = move |log: &dyn Log| {
        let plan = checked_plan(&draft, Some(&running.plan), &catalog, &everything)?;
        let layout = plan.layout();
        let names = |layout: &Layout, is_wanted: &dyn Fn(&TopicLayout) -> bool| {
            layout.topics.iter().filter(|topic| is_wanted(topic)).map(|topic| topic.name.clone()).collect()
        };
        let switch = Switch {
            clear_stores: layout.stores.iter().map(|store| store.name.clone()).collect(),
            delete_topics: names(running.layout(), &|topic| topic.role.is_internal()),
            restart_inputs: names(layout, &|topic| !topic.role.is_internal() && layout.reads(&topic.name)),
            ..Switch::default()
        };
        let mut next = successor(&before, running.definition.clone(), plan, &switch.clear_stores);
        let is_stream = |topic: &TopicLayout| matches!(topic.role, TopicRole::Input { kind: SourceKind::Stream, .. });
        let starts = topics::start_offsets(log, next.layout(), |topic, _| is_stream(topic).then_some(to));
        next.start_offsets = starts.map_err(log_failure)?.into_iter().collect();
        next.topic_ids = topics::input_ids(log, next.layout()).map_err(log_failure)?;
        next.counted_from = topics::counted_from(log, &next, &BTreeMap::new(), |_| false).map_err(log_failure)?;
        next.reset_in = next.version;
        Ok(Rollout::new(Arc::new(next), switch, format!("reset to {to}"), false))
    };
    let rollout = node.on_log(prepare).await?;
    checks::fits(&node.raft.cluster(), &rollout.next)?;
    record(&node, &app, rollout, None).await
}

/// The next version. Workers must not use what they have of the `cleared` stores.
pub(super) fn successor(app: &App, definition: Definition, plan: Plan, cleared: &[String]) -> AppSpec {
    let (running, version) = (&app.spec, app.next_version());
    let mut cleared_in = running.cleared_in.clone();
    cleared_in.retain(|store, _| plan.layout().store(store).is_some());
    cleared_in.extend(cleared.iter().map(|store| (store.clone(), version)));
    let AppSpec { life, rebuilt_in, reset_in, .. } = **running;
    AppSpec {
        life,
        version,
        cleared_in,
        rebuilt_in,
        reset_in,
        ..AppSpec::first(AppId(Uuid::new_v4()), definition, plan)
    }
}

/// Records a rollout. One that waits for workers gives way only here, so that a refused edit leaves it in place.
pub async fn record(
    node: &Node,
    app: &App,
    mut rollout: Rollout,
    shadow: Option<AppSpec>,
) -> Result<Submitted, ApiError> {
    if let Some(shadow) = &shadow {
        checks::fits(&node.raft.cluster(), shadow)?;
        (rollout.shadow, rollout.drains) = (Some(shadow.id), true);
    }
    let next = rollout.next.clone();
    let replaced = app.step().map(|step| Change::Abandon { step, reason: "another was submitted in its place".into() });
    let begun = Change::RollOut { app: app.spec.id, rollout: Box::new(rollout) };
    let shadow = shadow.map(|spec| Change::Submit(Arc::new(spec)));
    node.record(replaced.into_iter().chain([begun]).chain(shadow).collect()).await?;
    let is_it = |app: &App| app.spec.id == next.id || app.rollout.as_ref().is_some_and(|it| it.next.id == next.id);
    if node.raft.cluster().apps.values().any(is_it) {
        Ok(Submitted { created: true, ..unchanged(&next) })
    } else {
        Err(busy(app))
    }
}

pub async fn existing(node: &Node, name: &str) -> Result<App, ApiError> {
    node.confirm().await?;
    running(node, name)?
        .ok_or_else(|| ApiError::new(ErrorKind::NotFound, format_args!("there is no application `{name}`")))
}

pub fn busy(app: &App) -> ApiError {
    if app.redrives.open.is_some() {
        return conflict(format!(
            "the dead letters of `{}` are being redriven; try again when that has ended",
            app.name()
        ));
    }
    let withdrawal =
        app.stage().filter(|it| it.fills_stores()).map(|_| ", or withdraw it by submitting the one that runs");
    let name = app.name();
    conflict(format!(
        "another version of `{name}` is taking over; try again when it has{}",
        withdrawal.unwrap_or_default()
    ))
}
