//! How applications come and go.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_proto::cluster::{AppSpec, Revision};
use rillway_proto::{AppId, TaskId};
use rillway_record::{Offset, Partition, TopicPartition};

use super::events::Cause;
use super::{App, Cluster, Task};

impl Cluster {
    pub(super) fn submit(&mut self, spec: Arc<AppSpec>) {
        let (app, name) = (spec.id, spec.layout.settings.application.clone());
        if self.app_named(&name).is_some() {
            return;
        }
        for (sub_topology, layout) in (0..).zip(&spec.layout.sub_topologies) {
            let id = |partition| TaskId { app, sub_topology, partition: Partition(partition) };
            self.tasks.extend((0..layout.tasks).map(|partition| (id(partition), Task::default())));
        }
        self.apps.insert(app, App { spec, saved_offsets: BTreeMap::new(), deleting: false });
        self.revise_all_assignments();
        self.tell(Some(app), None, None, format!("Application {name} was submitted."));
    }

    pub(super) fn delete(&mut self, id: AppId) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| !app.deleting) else { return };
        app.deleting = true;
        let message = format!("Application {} is being deleted.", app.name());
        let producers = self.workers.values().flat_map(|worker| &worker.producers).filter(|(_, app)| **app == id);
        for producer in producers.map(|(producer, _)| *producer).collect::<Vec<_>>() {
            self.revoke(producer, &Cause::default());
        }
        self.tasks.retain(|task, _| task.app != id);
        self.workers.values_mut().for_each(|worker| worker.roles.retain(|task, _| task.app != id));
        self.revise_all_assignments();
        self.tell(Some(id), None, None, message);
    }

    pub(super) fn forget(&mut self, id: AppId) {
        if let Some(app) = self.apps.get(&id).filter(|app| app.deleting) {
            self.tell(Some(id), None, None, format!("Application {} was deleted.", app.name()));
            self.apps.remove(&id);
        }
    }

    pub(super) fn save_offsets(&mut self, id: AppId, offsets: Vec<(TopicPartition, Offset)>) {
        if let Some(app) = self.apps.get_mut(&id) {
            app.saved_offsets.extend(offsets);
        }
    }

    /// Every assignment lists the applications.
    fn revise_all_assignments(&mut self) {
        self.workers.values_mut().for_each(|worker| worker.revision = Revision(self.index));
    }
}
