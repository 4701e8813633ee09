//! A version whose stores are computed from the input's start, by a shadow beside the running version.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_log::{Cleanup, Log, LogError};
use rillway_plan::edit::{self, Comparison, Switch};
use rillway_plan::{Catalog, Plan, SourceKind, Start, TopicLayout, TopicRole};
use rillway_proto::admin::{ApiError, Consent, ErrorKind, Planned, Stage, Submitted};
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_record::{Offset, TopicPartition};

use super::holding::why_never_level;
use super::next::{busy, prepare_shadow, record, successor};
use super::partitioners::PriorState;
use super::{admit, checked_plan, checks, conflict, topics, unchanged};
use crate::cluster::{App, Rollout};
use crate::node::{Node, log_failure};
use crate::offsets::places_of;
use crate::planning::Draft;

/// The most partitions that a refusal lists.
const MAX_LISTED: usize = 5;

pub struct Rebuild {
    running: App,
    definition: Definition,
    plan: Plan,
    catalog: Catalog,
    history: History,
    refusal: Option<String>,
}

/// What the inputs still hold.
#[derive(Default)]
struct History {
    /// Where the shadow begins to read each partition.
    starts: BTreeMap<TopicPartition, Offset>,
    /// How many offsets each topic has from there on.
    sizes: BTreeMap<String, u64>,
    /// What the running version's stores have counted and is gone, each as a line of a refusal.
    missing: Vec<String>,
}

impl Rebuild {
    pub async fn judge(node: &Node, app: &App, draft: Draft, consent: &Consent) -> Result<Self, ApiError> {
        if !consent.discard.is_empty() || !consent.keep.is_empty() || consent.no_drain {
            let message =
                "a rebuild computes every store and always drains, so it takes no `discard`, `keep` or `no_drain`";
            return Err(ApiError::new(ErrorKind::Invalid, message));
        }
        if app.spec.is_outdated() {
            return Err(conflict(format!(
                "an earlier release still runs `{}`; rebuild it when this one does",
                app.name()
            )));
        }
        let stores = app.spec.layout().stores.iter();
        let (everything, catalog): (Vec<_>, _) =
            (stores.map(|it| edit::owner(&it.name).to_owned()).collect(), node.catalog().await?);
        let draft = admit(node, draft.for_rebuild(), PriorState::of(&app.spec, &everything), &catalog, consent).await?;
        let others =
            node.raft.cluster().applications().filter(|it| it.name() != app.name()).map(|it| it.spec.clone()).collect();
        let (running, consent, others): (_, _, Vec<_>) = (app.clone(), consent.clone(), others);
        node.on_log(move |log| {
            let plan = checked_plan(&draft, Some(&running.spec.plan), &catalog, &everything)?;
            let plan = plan.publishing().renewing(running.next_version(), |_| true);
            checks::well_formed(plan.layout(), &catalog)?;
            let history = History::of(log, &running.spec, &plan)?;
            let refusal = reads_its_own_output(&plan)
                .or_else(|| why_never_level(running.spec.plan.current()?, &plan))
                .or_else(|| shares_a_table(&plan, &others, &consent.share_output))
                .or_else(|| history.refusal().filter(|_| !consent.partial_history));
            Ok(Self { running, definition: draft.definition().clone(), plan, catalog, history, refusal })
        })
        .await
    }

    fn comparison(&self) -> Comparison {
        Comparison::of_rebuild(self.running.spec.layout(), &self.plan, |topic| match self.history.sizes.get(topic) {
            Some(offsets) if self.plan.layout().feeds_a_store(topic) => {
                format!("the rebuild reads its {offsets} offsets")
            }
            _ => "it reaches no store, so its history is not read".into(),
        })
    }

    pub fn planned(self) -> Planned {
        Planned {
            application: self.running.name().into(),
            running_version: Some(self.running.spec.version),
            next_version: self.running.next_version(),
            unchanged: false,
            comparison: self.comparison(),
            refusal: self.refusal,
        }
    }
}

pub async fn submit(
    node: &Node,
    app: App,
    draft: Draft,
    consent: Consent,
    origin: String,
) -> Result<Submitted, ApiError> {
    if let Some(rollout) = &app.rollout {
        let cluster = node.raft.cluster();
        let rebuilds = cluster.shadow_of(&app).and_then(|it| it.spec.shadow.as_ref()).is_some_and(|it| it.rebuilds);
        if rebuilds && rollout.next.definition == *draft.definition() {
            return Ok(Submitted { created: true, ..unchanged(&rollout.next) });
        } else if !matches!(rollout.stage, Stage::Rebuilding) && !cluster.admits_rollout(app.spec.id) {
            return Err(busy(&app));
        }
    }
    if app.redrives.open.is_some() {
        return Err(busy(&app));
    }
    let rebuild = Rebuild::judge(node, &app, draft, &consent).await?;
    let cautions = rebuild.comparison().cautions;
    let Rebuild { definition, plan, catalog, history, refusal, .. } = rebuild;
    refusal.map_or(Ok(()), |refusal| Err(conflict(refusal)))?;

    let stores: Vec<_> = plan.layout().stores.iter().map(|store| store.name.clone()).collect();
    let (running, mut next) = (app.spec.clone(), successor(&app, definition, plan.clone(), &stores));
    next.rebuilt_in = next.version;
    checks::fits(&node.raft.cluster(), &next)?;
    let prepare = move |log: &dyn Log| {
        checks::new_internal_topics(log, running.layout(), next.layout(), &catalog)?;
        next.start_offsets = history.starts.clone().into_iter().collect();
        next.counted_from = history.starts.into_iter().filter(|(_, start)| start.0 > 0).collect();
        next.topic_ids = topics::input_ids(log, next.layout()).map_err(log_failure)?;
        let created = topics::create_missing(log, next.layout(), &catalog)?;
        let shadow =
            prepare_shadow(log, &running, &next, plan.shadow_of_rebuild(next.version, &consent.share_output), true)?;
        Ok((Rollout::new(Arc::new(next), Switch::default(), origin, true), shadow, created))
    };
    let (rollout, shadow, created_topics) = node.on_log(prepare).await?;
    Ok(Submitted { created_topics, cautions, ..record(node, &app, rollout, Some(shadow)).await? })
}

/// What such a topic holds stems from the running version, so the stores behind it would not be the new version's.
fn reads_its_own_output(plan: &Plan) -> Option<String> {
    let topic = &plan.layout().topics.iter().find(|topic| topic.role == TopicRole::Through)?.name;
    Some(format!(
        "the topology writes `{topic}` and reads it again, which a rebuild cannot do unseen; put a `repartition` in its \
         place, give each query of a script an application of its own, or use `rillway reset`"
    ))
}

/// A rebuild deletes the rows of a table's topic that are not its own, so it must be the only writer.
fn shares_a_table(plan: &Plan, others: &[Arc<AppSpec>], shared: &[String]) -> Option<String> {
    let is_written_by = |other: &Arc<AppSpec>, topic: &str| {
        other.layout().topic(topic).is_some_and(|it| matches!(it.role, TopicRole::Output | TopicRole::Through))
    };
    let topics = || plan.unpublished().map(|(_, topic)| topic);
    let topic = topics().filter(|topic| !shared.contains(topic)).find(|topic| {
        topics().filter(|other| other == topic).count() > 1 || others.iter().any(|other| is_written_by(other, topic))
    })?;
    Some(format!(
        "`{topic}` has several writers, so a rebuild cannot tell which of its rows are gone; to write all rows and \
         delete none, pass --share-output {topic}"
    ))
}

impl History {
    fn of(log: &dyn Log, running: &AppSpec, plan: &Plan) -> Result<Self, ApiError> {
        let (mut history, layout) = (Self::default(), plan.layout());
        for topic in layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. })) {
            let shape = log.topic_shape(&topic.name).map_err(log_failure)?;
            if running.topic_ids.get(&topic.name).is_some_and(|id| *id != shape.id) {
                return Err(conflict(running.mismatch(&topic.name, shape.partitions, shape.id).unwrap_or_default()));
            }
            history.add(log, running, plan, topic).map_err(log_failure)?;
        }
        Ok(history)
    }

    fn add(&mut self, log: &dyn Log, running: &AppSpec, plan: &Plan, topic: &TopicLayout) -> Result<(), LogError> {
        let (TopicRole::Input { kind, start, .. }, name, before) = (&topic.role, &topic.name, running.layout()) else {
            return Ok(());
        };
        let (is_counted, is_needed) =
            (before.feeds_a_store(name) && before.reads(name), plan.layout().feeds_a_store(name));
        let cleanup = log.topic_settings(name)?.cleanup;
        if is_counted && is_needed && *kind == SourceKind::Stream && cleanup.is_some_and(|it| it != Cleanup::Delete) {
            self.missing.push(format!("`{name}` is compacted, so it may lack all but the last record of each key"));
        }
        let keeps_its_start = matches!(before.topic(name), Some(TopicLayout { role: TopicRole::Input { start: own, .. }, .. }) if own == start);
        let places: Vec<_> = places_of(plan.layout(), topic).collect();
        let known = log.bounds(&places)?.into_iter().zip(log.committed(&running.group(), &places)?);
        for (place, (bounds, committed)) in places.into_iter().zip(known) {
            let first = running.counted_from.get(&place).copied().unwrap_or_default();
            let wanted = match start {
                // A `reset` may have put the start of a stream later.
                _ if keeps_its_start && (*start != Start::Earliest || *kind == SourceKind::Stream) => {
                    first.max(bounds.start)
                }
                Start::Earliest => bounds.start,
                Start::Latest => bounds.end,
                Start::At(time) => log.offset_at(&place, *time)?,
            };
            // The shadow must not begin beyond the running version, or the records between would show in neither.
            let read_to = before.reads(name).then(|| committed.map_or(first.max(bounds.start), |at| at.offset));
            let from = read_to.map_or(wanted, |read_to| if is_needed { wanted.min(read_to) } else { read_to });
            // Compaction moves the start of a table's topic too, but takes none of its rows.
            if is_counted
                && is_needed
                && first < bounds.start
                && wanted == bounds.start
                && cleanup != Some(Cleanup::Compact)
            {
                self.missing.push(format!("{place} has lost the offsets {first} to {}", bounds.start.0 - 1));
            }
            *self.sizes.entry(name.clone()).or_default() += from.behind(bounds.end);
            self.starts.extend(plan.layout().reads(name).then_some((place, from)));
        }
        Ok(())
    }

    fn refusal(&self) -> Option<String> {
        let lines: String = self.missing.iter().take(MAX_LISTED).map(|line| format!("\n  {line}")).collect();
        let more = self.missing.len().checked_sub(MAX_LISTED + 1).map(|more| format!("\n  and {} more", more + 1));
        (!lines.is_empty()).then(|| {
            format!(
                "the inputs no longer have all that the stores have counted, so a rebuild would give smaller totals:\
                 {lines}{}\nto rebuild from what is left, add --partial-history",
                more.unwrap_or_default()
            )
        })
    }
}
