//! Compares a shadow's commits with those of the running version, and passes on what the shadow leaves.

use std::sync::Arc;

use rillway_engine::runtime::{Released, has_records_in_flight};
use rillway_log::{Committed, Log, LogError};
use rillway_plan::OnError;
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use rillway_record::{Offset, Outbox, Route, TopicPartition};

use super::reading::{self, unavailable};
use crate::admin_producer::AdminProducer;
use crate::cluster::App;
use crate::leader::WINDOWS_DIFFER;
use crate::node::{Node, log_failure};
use crate::offsets::{Commits, Offsets, committed, ends, input_places, places_of};
use crate::submit::held_by_both;

/// How far the shadow has to read the running version's inputs, and what that version has written, to be level with it.
pub(super) fn goals(log: &dyn Log, running: &AppSpec, spec: &AppSpec) -> Result<Offsets, LogError> {
    let Some(shadow) = &spec.shadow else { return Ok(Offsets::new()) };
    let [trailed, copied] = [&shadow.trailed, &shadow.copied]
        .map(|topics| Vec::from_iter(input_places(spec.layout()).into_iter().filter(|it| topics.contains(&*it.topic))));
    let mut goals: Offsets =
        committed(log, &running.group(), trailed)?.into_iter().map(|(place, at)| (place, at.offset)).collect();
    goals.extend(ends(log, copied)?);
    Ok(goals)
}

/// Fails unless the shadow has reached its [`goals`], and has an offset for each input to hand on.
pub(super) fn is_level(log: &dyn Log, running: &AppSpec, shadow: &AppSpec) -> Result<(), ApiError> {
    let (goals, places) = (goals(log, running, shadow).map_err(log_failure)?, input_places(shadow.layout()));
    let commits = committed(log, &shadow.group(), places.clone()).map_err(log_failure)?;
    let is_behind = |place: &&TopicPartition| {
        commits.get(place).is_none_or(|at| Some(&at.offset) < goals.get(place) || has_records_in_flight(&at.metadata))
    };
    let behind = places.iter().find(is_behind);
    behind.map_or(Ok(()), |place| Err(unavailable(format_args!("version {} is behind in {place}", shadow.version))))
}

/// Fails if a step that holds results back has released some in one version and not in the other. After the swap those
/// would be missing, or come again.
pub(super) fn has_released_alike(log: &dyn Log, running: &AppSpec, shadow: &AppSpec) -> Result<(), ApiError> {
    let (Some(old), Some(new)) = (running.plan.current(), shadow.plan.current()) else { return Ok(()) };
    let stores: Vec<_> = held_by_both(old, new).map(|(store, _)| store).collect();
    if stores.is_empty() {
        return Ok(());
    }
    let commits = |spec: &AppSpec| committed(log, &spec.group(), input_places(spec.layout())).map_err(log_failure);
    let (of_running, of_shadow) = (commits(running)?, commits(shadow)?);
    for store in stores {
        let (old, new) = (released(running, &of_running, store)?, released(shadow, &of_shadow, store)?);
        let agree = if old.len() == new.len() && is_in_place(running, store) == is_in_place(shadow, store) {
            old.iter().zip(&new).all(|(old, new)| old.agrees_with(*new))
        } else {
            // A key of any old task may be in any new one.
            old.iter().all(|old| new.iter().all(|new| old.clock == new.clock || old.is_abreast_of(*new)))
        };
        if !agree {
            return Err(unavailable(WINDOWS_DIFFER));
        }
    }
    Ok(())
}

/// Whether the store's tasks read only users' topics.
fn is_in_place(spec: &AppSpec, store: &str) -> bool {
    let layout = spec.layout();
    let part = layout.store(store).and_then(|it| layout.sub_topologies.get(it.sub_topology?));
    part.into_iter().flat_map(|it| &it.inputs).all(|it| layout.topic(it).is_none_or(|it| !it.role.is_internal()))
}

/// What each task that has the store has committed of it.
fn released(spec: &AppSpec, commits: &Commits, store: &str) -> Result<Vec<Released>, ApiError> {
    let layout = spec.layout();
    let Some(part) = layout.store(store).and_then(|it| layout.sub_topologies.get(it.sub_topology?)) else {
        return Ok(Vec::new());
    };
    let mut tasks = vec![None; part.tasks as usize];
    for (place, at) in commits.iter().filter(|(place, _)| part.inputs.iter().any(|input| **input == *place.topic)) {
        tasks[place.partition.0 as usize] = Released::read(&at.metadata, store);
    }
    let unknown = || unavailable(format_args!("a task of `{store}` has not committed since the swap began"));
    tasks.into_iter().collect::<Option<_>>().ok_or_else(unknown)
}

/// Copies the dead letters that a rebuild has kept to the application's topic, if the rebuild has taken over. It goes
/// on from offsets that it commits with them, so each is copied once.
pub async fn pass_on_dead_letters(node: &Node, shadow: &Arc<AppSpec>, heir: &App) -> Result<(), ApiError> {
    let settings = [shadow, &heir.spec].map(|spec| spec.layout().settings.on_error.clone());
    let [OnError::DeadLetter(from), OnError::DeadLetter(to)] = settings else { return Ok(()) };
    if heir.versions.iter().all(|version| version.number != shadow.version) {
        return Ok(());
    }
    let (shadow, cluster, to) = (shadow.clone(), node.raft.cluster().id, Arc::<str>::from(to));
    // Without their topic the copy fails until somebody makes it again, which must not hold a deletion up.
    let is_deleted = heir.deleting;
    node.confirm().await?;
    node.on_log(move |log| {
        let (layout, existing) = (shadow.layout(), log.topics().map_err(log_failure)?);
        let is_wanted = !is_deleted || existing.contains_key(&*to);
        let topic = layout.topic(&from).filter(|_| is_wanted && existing.contains_key(&from));
        let places: Vec<_> = topic.into_iter().flat_map(|topic| places_of(layout, topic)).collect();
        let mut admin = AdminProducer::open(log, cluster, &shadow.group()).map_err(log_failure)?;
        let copied = committed(log, &shadow.group(), places.clone()).map_err(log_failure)?;
        for (place, end) in ends(log, places).map_err(log_failure)? {
            reading::read(log, &place, copied.get(&place).map_or(Offset(0), |at| at.offset)..end, |letters| {
                let Some((last, _)) = letters.iter().next_back() else { return Ok(()) };
                let mut records = Outbox::default();
                letters.iter().for_each(|(_, it)| records.push(&to, Route::Hash(place.partition.0), it));
                let done = [(place.clone(), Committed { offset: last.next(), metadata: String::new() })];
                admin.producer.send(&records).and_then(|()| admin.producer.commit(&done)).map_err(log_failure)
            })?;
        }
        Ok(())
    })
    .await
}
