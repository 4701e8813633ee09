//! The leader's regular work on the log: trimming repartition topics, copying committed offsets,
//! noticing changed topics, and clearing away deleted applications.

use std::collections::{BTreeMap, BTreeSet};

use rillway_engine::runtime::has_records_ahead;
use rillway_log::{Committed, Log};
use rillway_plan::{Catalog, Layout, TopicRole};
use rillway_proto::AppId;
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::{AppSpec, Exactness, SavedOffset};
use rillway_record::{Offset, TopicPartition};
use tokio::time::sleep;

use crate::cluster::{App, Change};
use crate::inputs::InputWatch;
use crate::internal_topics::TopicWatch;
use crate::node::{Node, log_failure};
use crate::offsets::{committed, input_places};
use crate::switch::shadow;

/// The time between rounds, in leases.
const INTERVAL: u32 = 3;
/// A running application's offsets are copied in one round of so many; a stopped one's in each.
const ROUNDS_PER_COPY: u64 = 6;

/// What earlier rounds of this leader's term did and found for one application.
#[derive(Default)]
struct AppMaintenance {
    trimmed: BTreeMap<TopicPartition, Offset>,
    told_of_loss: bool,
    inputs: InputWatch,
    internal_topics: TopicWatch,
}

pub async fn keep_maintaining(node: &Node) {
    let mut done = BTreeMap::<AppId, AppMaintenance>::new();
    for round in 0.. {
        if round > 0 {
            sleep(node.settings.lease * INTERVAL).await;
        }
        let specs: Vec<_> =
            node.raft.cluster().apps.values().filter(|app| !app.deleting).map(|app| app.spec.clone()).collect();
        done.retain(|app, _| specs.iter().any(|spec| spec.id == *app));
        if specs.is_empty() {
            continue;
        }
        // The troubles stand meanwhile: one of them keeps the only copy of a lost changelog's rows.
        let Ok(catalog) = &node.catalog().await.inspect_err(|error| tracing::warn!(%error, "cannot list the topics"))
        else {
            continue;
        };
        let mut troubles = BTreeMap::new();
        for spec in &specs {
            let AppMaintenance { inputs, internal_topics: watch, .. } = done.entry(spec.id).or_default();
            if let Err(error) = inputs.look(node, spec, catalog).await {
                tracing::warn!(application = spec.layout().settings.application, %error, "cannot check its input topics");
            }
            if let Err(error) = watch.look(node, spec).await {
                let application = &spec.layout().settings.application;
                tracing::warn!(application, %error, "cannot check its internal topics");
            }
            let trouble =
                missing_input(spec.layout(), catalog).or_else(|| watch.trouble.clone().or(inputs.trouble.clone()));
            troubles.extend(trouble.map(|trouble| (spec.id, trouble)));
        }
        node.inform(|leader, _| leader.set_topic_troubles(troubles));
        for spec in specs {
            let application = &spec.layout().settings.application;
            if let Err(error) = maintain(node, &spec, done.entry(spec.id).or_default(), round).await {
                tracing::warn!(application, %error, "cannot copy its offsets or trim its repartition topics");
            }
        }
    }
}

fn missing_input(layout: &Layout, catalog: &Catalog) -> Option<String> {
    let mut inputs = layout.topics.iter().filter(|it| matches!(it.role, TopicRole::Input { .. } | TopicRole::Through));
    inputs
        .find(|topic| !catalog.contains_key(&topic.name))
        .map(|topic| format!("topic `{}` has been deleted", topic.name))
}

async fn maintain(node: &Node, spec: &AppSpec, done: &mut AppMaintenance, round: u64) -> Result<(), ApiError> {
    let (app, group) = (spec.id, spec.group());
    let places = input_places(spec.layout());
    let (is_stopped, saved) = {
        let cluster = node.raft.cluster();
        let Some(known) = cluster.apps.get(&app) else { return Ok(()) };
        (cluster.has_stopped(app), known.saved_offsets.clone())
    };
    let mut committed = node.on_log(move |log| committed(log, &group, places).map_err(log_failure)).await?;
    committed.retain(|place, at| !saved.get(place).is_some_and(|saved| saved.supersedes(at.offset, &at.metadata)));

    let lost = saved.iter().find(|(place, _)| !committed.contains_key(place));
    if let Some((place, SavedOffset { offset, exactness })) = lost.filter(|_| !done.told_of_loss) {
        let message = format!(
            "The brokers no longer have the last offset of {place}. It was {}{offset}.",
            if *exactness == Exactness::Exact { "" } else { "at least " }
        );
        node.record(vec![Change::Note { app: Some(app), message }]).await?;
    }
    done.told_of_loss = lost.is_some();

    // A task that has taken later records ahead of their turn would repeat them from the offset alone.
    let copy_of = |at: &Committed| {
        let is_exact = is_stopped && !has_records_ahead(&at.metadata);
        SavedOffset { offset: at.offset, exactness: if is_exact { Exactness::Exact } else { Exactness::AtLeast } }
    };
    let is_due = is_stopped || round.is_multiple_of(ROUNDS_PER_COPY);
    let copies = committed.iter().map(|(place, at)| (place.clone(), copy_of(at)));
    // A copy that is missing or too high would mislead a worker, so it cannot wait.
    let is_wanted = |(place, copy): &(TopicPartition, SavedOffset)| {
        saved.get(place).is_none_or(|old| old != copy && (is_due || old.offset > copy.offset))
    };
    let offsets: Vec<_> = copies.filter(is_wanted).collect();
    if !offsets.is_empty() {
        node.record(vec![Change::SaveOffsets { app, offsets }]).await?;
    }

    let repartitions = spec.layout().topics.iter().filter(|topic| matches!(topic.role, TopicRole::Repartition { .. }));
    let repartitions = repartitions.filter(|topic| !done.internal_topics.recreated.contains(&topic.name));
    let repartitions: BTreeSet<_> = repartitions.map(|topic| topic.name.as_str()).collect();
    let mut consumed: Vec<_> = committed.into_iter().map(|(place, at)| (place, at.offset)).collect();
    consumed.retain(|(place, offset)| repartitions.contains(&*place.topic) && done.trimmed.get(place) != Some(offset));
    if !consumed.is_empty() {
        // The offsets must not be applied to the topics of a later application of the same name.
        let _turn = node.topics_lock.lock().await;
        node.confirm().await?;
        if node.raft.cluster().is_at_work(app) {
            let trim = move |log: &dyn Log| log.delete_before(&consumed).map(|()| consumed).map_err(log_failure);
            done.trimmed.extend(node.on_log(trim).await?);
        }
    }
    Ok(())
}

/// Deletes the internal topics and offsets of an application or a shadow whose producers are all fenced.
pub async fn clean_up(node: &Node, app: AppId) -> Result<(), ApiError> {
    let _turn = node.topics_lock.lock().await;
    let Some(app) = node.raft.cluster().apps.get(&app).cloned() else { return Ok(()) };
    let heir = node.raft.cluster().app_living(app.spec.life).filter(|heir| heir.spec.id != app.spec.id).cloned();
    let mut topics = internal_topics(&app);
    if let Some(heir) = &heir {
        shadow::pass_on_dead_letters(node, &app.spec, heir).await?;
        topics = &topics - &internal_topics(heir);
    }
    for name in topics {
        // A later leader may have finished this, and given the name to another application.
        node.confirm().await?;
        node.on_log(move |log| log.delete_topic(&name).map_err(log_failure)).await?;
    }
    node.confirm().await?;
    node.on_log(move |log| log.delete_group(&app.spec.group()).map_err(log_failure)).await
}

fn internal_topics(App { spec, rollout, leftovers, .. }: &App) -> BTreeSet<String> {
    let topics = [spec].into_iter().chain(rollout.as_ref().map(|it| &it.next)).flat_map(|spec| &spec.layout().topics);
    topics.filter(|topic| topic.role.is_internal()).map(|topic| &topic.name).chain(leftovers).cloned().collect()
}
