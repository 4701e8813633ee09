//! Applies the changes that submit, pause, halt and delete applications, and those that save their offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_engine::runtime::BadRecord;
use rillway_proto::cluster::{AppSpec, Exactness, Revision, SavedOffset};
use rillway_proto::{AppId, TaskId};
use rillway_record::TopicPartition;

use super::cause::Cause;
use super::task::task_ids;
use super::{App, Cluster, Rollout, Task};

/// How many skips are kept. They matter only until their tasks have committed past them.
const MAX_SKIPS: usize = 100;

impl Cluster {
    pub(super) fn submit(&mut self, spec: Arc<AppSpec>) {
        let (app, name) = (spec.id, spec.layout().settings.application.clone());
        let added = match &spec.shadow {
            Some(shadow) => self.shadow_for(spec.clone(), shadow.of),
            None => self.app_named(&name).is_none().then(|| App::new(spec.clone(), self.at)),
        };
        let Some(added) = added else { return };
        self.tasks.extend(task_ids(&spec).map(|id| (id, Task::default())));
        self.apps.insert(app, added);
        self.revise_all_assignments();
        if spec.shadow.is_none() {
            self.add_event(Some(app), None, None, format!("Application {name} was submitted."));
        }
    }

    pub(super) fn delete(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id).filter(|app| !app.deleting) else { return };
        let message = format!("Application {} is being deleted.", app.name());
        let shadow = self.shadow_of(app).map(|shadow| shadow.spec.id);
        shadow.into_iter().chain([id]).for_each(|id| self.stop_for_good(id));
        self.add_event(Some(id), None, None, message);
    }

    /// Takes its tasks away and revokes its producers. The leader then deletes its topics and offsets.
    pub(super) fn stop_for_good(&mut self, id: AppId) {
        self.apps.entry(id).and_modify(|app| app.deleting = true);
        self.revoke_all(id, &Cause::default());
        self.remove_tasks(id);
    }

    fn revoke_all(&mut self, id: AppId, cause: &Cause) {
        let producers = self.workers.values().flat_map(|worker| &worker.producers).filter(|(_, app)| **app == id);
        for producer in producers.map(|(producer, _)| *producer).collect::<Vec<_>>() {
            self.revoke(producer, cause);
        }
    }

    /// Records the ids of a version's topics. A task checks its changelogs when it is granted, so if a running
    /// version's topic has a new id, all its tasks are granted anew.
    pub(super) fn identify_topics(&mut self, id: AppId, ids: BTreeMap<String, u128>) {
        for App { spec, rollout, .. } in self.apps.values_mut() {
            if let Some(Rollout { next, switch, .. }) = rollout.as_mut().filter(|rollout| rollout.next.id == id) {
                let next = Arc::make_mut(next);
                next.recreated =
                    spec.recreated.iter().filter(|it| !switch.delete_topics.contains(it)).cloned().collect();
                return next.topic_ids.extend(ids);
            }
        }
        let Some(app) = self.apps.get_mut(&id) else { return };
        let spec = Arc::make_mut(&mut app.spec);
        let is_recreated = |name: &&String| spec.topic_ids.get(*name).is_some_and(|known| *known != ids[*name]);
        let recreated: Vec<_> = ids.keys().filter(is_recreated).cloned().collect();
        spec.topic_ids.extend(ids);
        spec.recreated.extend(recreated.clone());
        for name in recreated {
            self.add_event(Some(id), None, None, format!("The internal topic {name} was created again."));
            self.revoke_all(id, &Cause::TopicRecreated);
        }
    }

    pub(super) fn remove_tasks(&mut self, id: AppId) {
        self.tasks.retain(|task, _| task.app != id);
        self.workers.values_mut().for_each(|worker| worker.roles.retain(|task, _| task.app != id));
        self.revise_all_assignments();
    }

    pub(super) fn pause(&mut self, life: AppId, paused: bool) {
        let id = self.app_living(life).filter(|app| app.paused != paused).map(|app| app.spec.id);
        let Some(app) = id.and_then(|id| self.apps.get_mut(&id)) else { return };
        app.paused = paused;
        let (id, message) =
            (app.spec.id, format!("Application {} was {}.", app.name(), if paused { "paused" } else { "resumed" }));
        self.announce(id, message);
    }

    pub(super) fn halt(&mut self, id: AppId, reason: String) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| app.halt.as_ref() != Some(&reason)) else { return };
        let message = format!("Application {} takes no more input: {reason}.", app.name());
        app.halt = Some(reason);
        self.announce(id, message);
    }

    pub(super) fn skip(&mut self, id: AppId, record: BadRecord) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if let BadRecord::Offset { place, offset } = &record {
            app.saved_offsets.insert(place.clone(), SavedOffset { offset: *offset, exactness: Exactness::Granted });
        } else if app.skips.contains(&record) {
            return;
        }
        let message = format!("Application {} was told to skip {record}.", app.name());
        app.skips.drain(..app.skips.len().saturating_sub(MAX_SKIPS - 1));
        app.skips.push(record);
        self.announce(id, message);
    }

    /// Records an event, and has every worker fetch its assignment again, after a change to an application's orders.
    pub(super) fn announce(&mut self, id: AppId, message: String) {
        self.revise_all_assignments();
        self.add_event(Some(id), None, None, message);
    }

    pub(super) fn forget(&mut self, id: AppId) {
        if let Some(app) = self.apps.get(&id).filter(|app| app.deleting) {
            if app.spec.shadow.is_none() {
                self.add_event(Some(id), None, None, format!("Application {} was deleted.", app.name()));
            }
            self.apps.remove(&id);
        }
    }

    pub(super) fn save_offsets(&mut self, id: AppId, mut offsets: Vec<(TopicPartition, SavedOffset)>) {
        // A task may have been granted while they were read.
        if !self.has_stopped(id) {
            offsets.iter_mut().for_each(|(_, saved)| saved.exactness = Exactness::AtLeast);
        }
        if let Some(app) = self.apps.get_mut(&id) {
            app.saved_offsets.extend(offsets);
        }
    }

    /// Marks the saved offsets of a task's inputs as less exact, because it has a new owner, who may commit.
    pub(super) fn outdate_offsets(&mut self, task: TaskId) {
        let Some(app) = self.apps.get_mut(&task.app) else { return };
        for topic in &app.spec.layout().sub_topologies[task.sub_topology as usize].inputs {
            if let Some(saved) = app.saved_offsets.get_mut(&TopicPartition::new(topic.as_str(), task.partition)) {
                saved.exactness =
                    if saved.exactness == Exactness::Exact { Exactness::Granted } else { Exactness::AtLeast };
            }
        }
    }

    /// Raises every worker's revision, since every assignment lists all applications.
    pub(super) fn revise_all_assignments(&mut self) {
        self.workers.values_mut().for_each(|worker| worker.revision = Revision(self.index));
    }
}
