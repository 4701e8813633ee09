//! The work on the log between two versions, while no task of either runs.
//!
//! It deletes and creates internal topics, fills new changelogs, and commits the offsets at which the new version
//! starts. All of it can be repeated after a failure.

mod catch_up;
mod drain;
mod reading;
pub mod shadow;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use catch_up::catch_up;
pub use drain::{await_drain, confirm_drain};
use rillway_engine::runtime::{metadata_owner, metadata_without_times, with_owner};
use rillway_log::{Committed, Log, LogError};
use rillway_plan::edit::Switch;
use rillway_plan::{TopicLayout, TopicRole};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::{AppSpec, Definition, SavedOffset};
use rillway_record::{Outbox, RawRecord, Route, TopicPartition, time};

use crate::admin_producer::AdminProducer;
use crate::cluster::{Change, Step};
use crate::node::{Node, log_failure};
use crate::offsets::{committed, input_places, places_of};
use crate::planning::TableDecoder;
use crate::submit::create_missing;
use crate::topic_ids;

/// The running version, the next one, and what lies between them.
#[derive(Clone)]
struct Transition {
    old: Arc<AppSpec>,
    new: Arc<AppSpec>,
    shadow: Option<Arc<AppSpec>>,
    switch: Switch,
    saved_offsets: BTreeMap<TopicPartition, SavedOffset>,
}

impl Transition {
    fn at(node: &Node, step: Step) -> Result<Self, ApiError> {
        let cluster = node.raft.cluster();
        let (app, rollout) = cluster.at_step(step).ok_or_else(|| node.not_leader())?;
        Ok(Self {
            old: app.spec.clone(),
            new: rollout.next.clone(),
            shadow: cluster.shadow_of(app).map(|shadow| shadow.spec.clone()),
            switch: rollout.switch.clone(),
            saved_offsets: app.saved_offsets.clone(),
        })
    }

    fn rebuild(&self) -> Option<&Arc<AppSpec>> {
        self.shadow.as_ref().filter(|spec| spec.shadow.as_ref().is_some_and(|it| it.rebuilds))
    }

    /// Each comes with whether it is read afresh, or only forgets its times.
    fn inputs_with_fresh_offsets(&self) -> impl Iterator<Item = (&TopicLayout, bool)> {
        let (layout, Switch { restart_inputs, delete_topics, forget_times, .. }) = (self.new.layout(), &self.switch);
        layout.topics.iter().filter(|topic| layout.reads(&topic.name)).filter_map(move |topic| {
            let is_new = topic.role.is_internal() && !self.old.layout().reads(&topic.name);
            let restarts = is_new || restart_inputs.iter().chain(delete_topics).any(|name| *name == topic.name);
            (restarts || forget_times.contains(&topic.name)).then_some((topic, restarts))
        })
    }

    /// The offsets and times that the new version must not go on from, and what replaces them.
    /// Their metadata has only the changelogs' ends, and which later records are processed already. After a rebuild they
    /// are all the shadow's, metadata and all.
    fn fresh_offsets(&self, log: &dyn Log) -> Result<Vec<(TopicPartition, Committed)>, LogError> {
        if let Some(rebuild) = self.rebuild() {
            return Ok(committed(log, &rebuild.group(), input_places(self.new.layout()))?.into_iter().collect());
        }
        let (layout, mut offsets) = (self.new.layout(), Vec::new());
        for (topic, restarts) in self.inputs_with_fresh_offsets() {
            let places: Vec<_> = places_of(layout, topic).collect();
            let known = log.committed(&layout.settings.application, &places)?.into_iter().zip(log.bounds(&places)?);
            for (place, (committed, bounds)) in places.into_iter().zip(known) {
                let start = self.new.start_offsets.iter().find(|(at, _)| *at == place).map(|(_, offset)| *offset);
                let kept = committed.as_ref().filter(|_| !restarts);
                let metadata = kept.map_or_else(String::new, |at| metadata_without_times(&at.metadata));
                let offset = match committed {
                    // The application will write all of it again.
                    _ if restarts && topic.role == TopicRole::Through => bounds.end,
                    Some(_) if restarts => start.unwrap_or(bounds.start),
                    Some(committed) => committed.offset,
                    None => continue,
                };
                offsets.push((place, Committed { offset, metadata }));
            }
        }
        Ok(offsets)
    }

    /// Fills a table's new changelog with the rows that the old version had made of its topic.
    fn seed(&self, node: &Node, log: &dyn Log, admin: &mut AdminProducer, name: &str) -> Result<(), ApiError> {
        let (old, new) = (self.old.layout(), self.new.layout());
        // The workers that held the old version of a Rust topology may all be gone.
        let reader = if let Definition::Rust { .. } = self.old.definition { &self.new } else { &self.old };
        let decoder = TableDecoder::new(&reader.definition, &old.settings.application)?;
        let source = old.store(name).and_then(|store| old.topic(store.source_topic.as_ref()?));
        let changelog = new.store(name).and_then(|store| store.changelog.as_deref()).map(Arc::<str>::from);
        let (source, changelog) = source.zip(changelog).expect("it goes from the one to the other");
        let places: Vec<_> = places_of(old, source).collect();
        let committed = log.committed(&old.settings.application, &places).map_err(log_failure)?;
        let bounds = log.bounds(&places).map_err(log_failure)?;
        for ((place, committed), bounds) in places.iter().zip(committed).zip(bounds) {
            // Brokers that have forgotten the offset must not cost the table its rows.
            let forgotten =
                |saved: &&SavedOffset| committed.as_ref().is_none_or(|at| saved.supersedes(at.offset, &at.metadata));
            let end = self.saved_offsets.get(place).filter(forgotten).map(|saved| saved.offset);
            let end = end.or(committed.map(|at| at.offset)).unwrap_or_default();
            reading::read(log, place, bounds.start..end.min(bounds.end), |records| {
                let (mut rows, timestamp) = (Outbox::default(), time::now());
                for (_, change) in decoder.decode(node, place, &records)?.iter() {
                    rows.push(&changelog, Route::To(place.partition), RawRecord { timestamp, ..change });
                }
                admin.producer.send(&rows).and_then(|()| admin.producer.commit(&[])).map_err(log_failure)
            })?;
        }
        Ok(())
    }
}

pub async fn switch(node: &Arc<Node>, step: Step) -> Result<(), ApiError> {
    let _turn = node.topics_lock.lock().await;
    // A later leader may have finished this, so that the new version runs.
    let still_due = async || node.confirm().await.and_then(|()| Transition::at(node, step));
    for topic in Transition::at(node, step)?.switch.delete_topics {
        still_due().await?;
        node.on_log(move |log| log.delete_topic(&topic).map_err(log_failure)).await?;
    }
    let Transition { old, new, switch, .. } = Transition::at(node, step)?;
    let (app, is_outdated) = (new.id, new.is_outdated());
    let create = move |log: &dyn Log| {
        // A reset, which restarts every input, leaves even its new topics until now.
        if !switch.delete_topics.is_empty() || !switch.restart_inputs.is_empty() {
            create_missing(log, new.layout(), &log.topics().map_err(log_failure)?)?;
        }
        topic_ids::ids_after(log, &old, new.layout(), &switch)
    };
    let ids = node.on_log(create).await?;
    if !ids.is_empty() && !is_outdated {
        node.record(vec![Change::IdentifyTopics { app, ids }]).await?;
    }
    let (work, cluster) = (Transition::at(node, step)?, node.raft.cluster().id);
    if work.rebuild().is_none()
        && work.inputs_with_fresh_offsets().next().is_none()
        && work.switch.seed_stores.is_empty()
    {
        return Ok(());
    }
    let prepare = move |log: &dyn Log| {
        // Opening it comes first, as an earlier leader's open transaction would hold up the reading of offsets.
        let admin = AdminProducer::open(log, cluster, &work.new.layout().settings.application)?;
        Ok((admin, work.fresh_offsets(log)?))
    };
    let (mut admin, mut offsets) = node.on_log(move |log| prepare(log).map_err(log_failure)).await?;
    // Checked after the producer is open, so that a leader which is elected after this will fence it.
    let (work, own) = (still_due().await?, node.clone());
    node.on_log(move |log| {
        work.switch.seed_stores.iter().try_for_each(|store| work.seed(&own, log, &mut admin, store))?;
        for (_, Committed { metadata, .. }) in &mut offsets {
            *metadata =
                with_owner(metadata, &admin.id) + if metadata_owner(metadata).is_some() { "" } else { metadata };
        }
        admin.producer.commit(&offsets).map_err(log_failure)
    })
    .await
}
